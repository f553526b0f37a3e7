"""Start a new model from another run's weights: of several models, the first's."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mnist_lit.config.parser import parse
from mnist_lit.config.request import Request
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import note
from mnist_lit.data.base import ImageDataModule
from mnist_lit.formats.copies import content_digests
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.matching import match
from mnist_lit.models.checkpoint import KEY, class_name
from mnist_lit.models.classifier import Classifier
from mnist_lit.runs import trust
from mnist_lit.runs.loading import import_activation, load_model, model_class, stored_options
from mnist_lit.runs.run import Run
from mnist_lit.runs.status import RUN_KEY
from mnist_lit.training.leaks import near_duplicates_in


def source_format(run: Run) -> ImageFormat:
    return ImageFormat.from_dict(run.first.chosen[KEY]["image_format"])


def model_settings(run: Run) -> dict[str, Any]:
    """The source's class and options, vetted like any stored settings."""
    name = class_name(model_class(run.first))
    import_activation(run.first)
    path = name if "." in name else f"mnist_lit.{name}"
    options = {**stored_options(run.first), "mirror": False}  # That suited its own data.
    options = {
        k: v for k, v in options.items() if k not in ("num_classes", "image_shape", "priors")
    }
    return trust.vetted(
        {"model": {"class_path": path, "init_args": options}}, "Train without --init_from", [path]
    )


def keep_known_images(run: Run, data: ImageDataModule) -> None:
    """What the source run trained on cannot be held out: it would flatter the new one."""
    source, stored = _training_data(run), run.first.chosen.get(RUN_KEY, {}).get("trained_on")
    if stored is None and source is None:
        note(f"The training data of {run} is not at hand, so some of it may be held out here.")
        return
    # The digests also cover the runs that the source itself started from.
    data.earlier_digests = np.asarray(trained_on(source) if source and stored is None else stored)
    is_known = np.isin(content_digests(data.dataset.train.pixels), data.earlier_digests)
    if source and source.finds_related:
        is_known |= near_duplicates_in(data.whole("train"), source.split("train")) >= 0
    if is_known.any():
        data.keep_for_training(is_known)
        note(f"{run} trained on {is_known.sum():,} of these images, so those are not held out.")


def trained_on(data: ImageDataModule) -> Tensor:
    """Digests of the images that a model has trained on, here or before, for its checkpoint."""
    every = data.dataset.cached("digests", lambda: content_digests(data.dataset.train.pixels))
    earlier = every[:0] if data.earlier_digests is None else data.earlier_digests
    return torch.from_numpy(np.union1d(every[data.indices["train"]], earlier))


def _training_data(run: Run) -> ImageDataModule | None:
    """Of a run's first model, if it is still there and unchanged."""
    try:
        settings = trust.vetted({"data": run.first.settings.get("data")}, "")
        data = parse(Request(), [settings]).build_data()
        if not data.finds_related and "trained_on" in run.first.chosen.get(RUN_KEY, {}):
            return None  # Its digests are enough, and reading it could mean a download.
        data.restore_from(run.first.chosen)
    except UserError:
        return None
    return data


def start_from(run: Run, model: Classifier, data: ImageDataModule) -> None:
    source, images = load_model(run.first), data.dataset.train
    known, own = source.image_format, data.image_format
    require(
        model.hparams.get("backbone") == source.hparams.get("backbone"),
        f"the weights of {run} go with its own backbone. Leave out --model.backbone.",
    )
    require(
        model.encoder is None or source.encoder is not None,
        f"{run} has trained its backbone, which cannot be frozen again. Leave out --model.frozen.",
    )
    if known.reads_lines and not own.reads_lines:
        note("This data has one character to an image, so the new run will read no lines.")
    matched = match(
        images, replace(known, transposed=False), data.pixel_range or own.scale, data.transpose
    )
    is_inverted = matched.scale[0] > matched.scale[1]
    if images.picture_format:
        is_plain = "scene" not in (own.style.kind, known.style.kind)
        is_inverted = is_plain and own.style.light_background != known.style.light_background
    model.set_format(
        replace(
            own,
            channels=known.channels,
            mean=known.mean,
            std=known.std,
            inverted=is_inverted,
            style=replace(own.style, light_background=own.style.light_background != is_inverted),
            class_means=() if is_inverted else own.class_means,
        )
    )
    data.use_format(model.image_format, is_from_this_data=True)

    old, new = source.state_dict(), model.state_dict()
    if source.encoder is not None:  # A frozen backbone lies in no checkpoint.
        old |= {name: t for name, t in new.items() if name.startswith("network.backbone.")}
    # The last layer has a row for each class. Classes that both runs know keep theirs.
    *_, last = (name for name, layer in model.named_modules() if list(layer.parameters(False)))
    shared = enumerate(known.known_classes(own.class_names))
    pairs = [(ours, theirs) for ours, theirs in shared if theirs is not None]
    for name, tensor in new.items():
        is_output = name.rpartition(".")[0] == last and tensor.shape[:1] == (len(own.class_names),)
        require(
            old.keys() == new.keys() and old[name].shape[is_output:] == tensor.shape[is_output:],
            f"the network of {run} has other layers or sizes. Leave the model's options as they "
            "were.",
        )
        with torch.no_grad():
            for ours, theirs in pairs if is_output else [(..., ...)]:
                tensor[ours] = old[name][theirs]
