"""`mnist_lit.explain` and `mnist_lit.backprop`: see inside a network."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import torch

from mnist_lit.api.test import Tested
from mnist_lit.config.request import Request
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.output import checked_output, write_output, write_whole
from mnist_lit.core.signatures import spelled_out
from mnist_lit.data.splits import Split
from mnist_lit.explaining.backprop import Backprop, trace
from mnist_lit.explaining.explanation import MOST_CASES, Case, Sections
from mnist_lit.formats.image_set import Array
from mnist_lit.inference.predictor import PredictOptions, Predictor
from mnist_lit.models.classifier import Classifier
from mnist_lit.report.pages import for_notebook, template
from mnist_lit.runs import folder
from mnist_lit.runs.loading import Ensemble, load_model
from mnist_lit.runs.run import Run
from mnist_lit.training.process import restoring_global_state


@dataclass(frozen=True)
class Explanation:
    page: Path
    attributions: list[Array] = field(repr=False)  # (H, W) for each image that was explained
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        return for_notebook(self.html)


def backprop(model: Classifier | Run, images: Any, labels: Any) -> Backprop:
    """Each layer's values and gradients in one training step, which changes no weight.

    `images` are what the module's `forward` takes, in 0..1, or bytes in 0..255. `labels` are the
    classes' numbers.
    """
    if not isinstance(model, Classifier):
        model = load_model(Run(model).first)
    try:
        images, labels = (torch.as_tensor(x, device=model.device) for x in (images, labels))
    except (TypeError, ValueError) as error:
        raise UserError("give the images and the classes' numbers as arrays of numbers.") from error
    is_bytes = images.dtype == torch.uint8 or (not images.is_floating_point() and images.max() > 1)
    images = images / 255 if is_bytes else images
    shape, classes = model.input_format.shape, len(model.image_format.class_names)
    labels = labels.reshape(-1)
    require(
        images.numel() == len(labels) * math.prod(shape) > 0
        and (shape[0] == 1 or images.shape[-3:] == shape),
        f"{len(labels)} labels need images of the shape {(len(labels), *shape)}, "
        f"not {tuple(images.shape)}.",
    )
    require(
        bool(((labels >= 0) & (labels < classes) & (labels == labels.long())).all()),
        f"labels must be whole numbers from 0 to {classes - 1}.",
    )
    return trace(model, images.reshape(-1, *shape).to(model.dtype), labels.long())


@spelled_out(Predictor.predict)
def explain(
    run: str | os.PathLike[str],
    inputs: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    model: type | str | None = None,
    **options: Unpack[PredictOptions],
) -> Explanation:
    """Write a page on what a run's network has learnt, and why it answers as it does.

    Args:
        run: A run folder or a checkpoint. Of several models, the first is explained.
        inputs: As for `predict`. By default the worst mistakes are explained.
        out: The page. By default explain.html in the run folder.
        model: The class of a network or an activation of one's own.
    """
    require(Path(run).suffix.lower() != ".onnx", "explain needs gradients. Name the run itself.")
    whole = Run(run, model)
    # A link that came with the run is replaced, and not followed.
    write = write_output if out else write_whole
    out = out or (whole.run_dir or Path()) / folder.EXPLANATION
    require(Path(out).suffix.lower() in (".html", ".htm"), f"--out must end in .html, not {out}.")
    page = checked_output(out, whole.files())
    with restoring_global_state():
        torch.manual_seed(0)
        module = load_model(whole.first)
        sections = Sections(module, *_splits(whole.first, module))
        if whole.first is not whole:
            sections.left_out.append(f"Of the run's models, only {whole.first.path.name} is shown.")
        cases = None if inputs is None else _cases(module, inputs, options, sections.left_out)
        content = sections.all(cases)
    html = template("explain.html").render(
        **content,
        name=whole.path.absolute().name,
        model=type(module).__name__,
        given=inputs is not None,
    )
    write(page, html)
    return Explanation(page, [case["parts"] for case in content["cases"]], html)


def _splits(run: Run, model: Classifier) -> tuple[Split | None, Split | None]:
    """The training split and one to judge on, as far as they are at hand."""
    train = judged = None
    with suppress(UserError):
        tested = Tested(run, Request())
        tested.data.use_format(model.image_format)
        if data := tested.training_data(run):
            train, judged = data.split("train"), data.split("held_out" if data.fold else "val")
        is_left_out = run.settings.get("trainer", {}).get("limit_test_batches") == 0
        if tested.data.has_test_labels and not is_left_out:
            judged = tested.data.split("test")
    return train, judged


def _cases(model: Classifier, inputs: Any, options: Any, left_out: list[str]) -> list[Case]:
    prediction = Ensemble([([model], 1)]).predict(inputs, **options)
    if prediction.failures:
        raise UserError(prediction.failures[0])
    cases = []
    for image, (n, _) in zip(prediction.seen_with_channels, prediction.seen_as, strict=True):
        name = Path(prediction.sources[n]).name
        name = f"{Path(file).name}, {name}" if (file := prediction.files[n]) else name
        if (label := prediction.labels[n]) not in (None, *prediction.class_names):
            name += f", read as {label}"
        if prediction.notes[n]:
            left_out.append(f"{name}: {prediction.notes[n]}.")
        else:
            cases.append(Case(torch.from_numpy(image), name))
    if len(cases) > MOST_CASES:
        left_out.append(f"Only the first {MOST_CASES} images are explained.")
    return cases[:MOST_CASES]
