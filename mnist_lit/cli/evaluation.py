"""Evaluate a model through the Trainer, and publish its report. `fit` and `test` share this."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Trainer

from mnist_lit.cli.trainer import lightning_refusals
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.splits import Split
from mnist_lit.errors import require
from mnist_lit.files.image_set import count_shared_images
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.mlp import MLP
from mnist_lit.report import terminal
from mnist_lit.report.document import Report, versions
from mnist_lit.report.scores import Evaluation
from mnist_lit.runs import folder
from mnist_lit.text import printable


def evaluate(
    trainer: Trainer,
    model: Classifier,
    data: ImageDataModule,
    trained_on: Split | None,
    facts: dict[str, Any],
) -> Report:
    """Report on the test split, or on the validation split where there are no test labels."""
    evaluation, notes = None, []
    if data.has_test_labels and trainer.limit_test_batches == 0:
        notes.append("The test split was left out, because trainer.limit_test_batches is 0.")
    on_test = data.has_test_labels and not notes
    if on_test or (trained_on is not None and len(data.rows["val"]) and trainer.limit_val_batches):
        with lightning_refusals():
            (trainer.test if on_test else trainer.validate)(model, datamodule=data, verbose=False)
        split = data.split("test" if on_test else "val").to(torch.device("cpu"))
        evaluation = _evaluation(model, split, "test" if on_test else "validation")
        if trained_on is not None and trainer.is_global_zero:
            notes += _leak_notes(trained_on.to(torch.device("cpu")), split, evaluation.split)

    files = {"train": trained_on and trained_on.source, "test": data.test_images}
    facts = {
        "history": model.history.epochs,
        "train_seconds": sum(epoch["train_seconds"] for epoch in model.history.epochs),
        "model": type(model).__name__,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "data": {name: {"summary": file.summary()} for name, file in files.items() if file},
        "versions": versions(),
        **facts,
    }
    weights = None
    if isinstance(model, MLP) and not model.hparams["hidden"]:
        matrix = model.network.weights()[0][0].detach().float().cpu()
        weights = matrix.view(-1, *model.image_format.shape).numpy()
    return Report(facts, evaluation, notes, weights)


def settings_facts(settings: dict[str, Any], run: Path | None) -> dict[str, Any]:
    command = run and shlex.join(["mnist-lit", "fit", "--config", str(run / folder.CONFIG)])
    return {"settings": settings, "command": command}


def weights_fact(checkpoint: dict[str, Any], path: Path) -> dict[str, str]:
    which = "best on validation data" if path.name == folder.BEST.name else path.name
    return {"weights": f"from epoch {checkpoint['epoch'] + 1} ({which})"}


def publish(report: Report, run: Path) -> None:
    content = report.write(run)
    print(terminal.render(content))
    print(f"Weights: {printable(content['weights'])}")
    print(f"Run folder: {printable(str(run))}", flush=True)


def _evaluation(model: Classifier, split: Split, name: str) -> Evaluation:
    logits = model.evaluated_logits.float()
    require(
        bool(logits.isfinite().all()), "the model's outputs are not finite: its training diverged."
    )
    rows = split.rows[: len(logits)].numpy()
    return Evaluation(
        split=name,
        class_names=model.image_format.class_names,
        log_probabilities=logits.log_softmax(1).numpy(),
        labels=split.labels.numpy()[rows],
        rows=rows,
        available=len(split),
        source=split.source,
        pixels=split.pixels[:, 0].numpy(),
        scale=split.scale,
    )


def _leak_notes(train: Split, measured: Split, name: str) -> list[str]:
    # Validation rows chose the weights, so a test row among them counts too.
    known = train.pixels.numpy() if name == "test" else train.pixels.numpy()[train.rows.numpy()]
    pixels = np.take(measured.pixels.numpy(), measured.rows.numpy(), axis=0)
    if shared := count_shared_images((known, train.scale), (pixels, measured.scale)):
        return [
            f"{shared:,} of the {len(measured):,} {name} rows also occur in the training data, "
            "so the accuracy may be too high."
        ]
    return []
