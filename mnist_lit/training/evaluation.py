"""Measure a model, and write its report. `fit` and `test` share this."""

import shlex
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch import Trainer
from torch import Tensor

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.output import write_whole
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.splits import Split
from mnist_lit.layers.dense import Dense
from mnist_lit.models.classifier import Classifier
from mnist_lit.report import REPORT
from mnist_lit.report.document import Report
from mnist_lit.report.schema import Metadata, ReportContent
from mnist_lit.report.scores import Evaluation
from mnist_lit.runs import folder
from mnist_lit.runs.run import Run
from mnist_lit.runs.status import unfinished
from mnist_lit.training.leaks import leak_notes
from mnist_lit.training.process import lightning_refusals

_CPU = torch.device("cpu")


def evaluate(
    trainer: Trainer,
    model: Classifier,
    data: ImageDataModule,
    training: ImageDataModule | None,
    metadata: Metadata,
    unfinished_reason: str | None,
    validation_logits: Tensor | None = None,
) -> Report:
    """Report on the test split and the validation split, as far as there are any.

    `training` is the data that the model was trained on, if it is at hand.
    """
    evaluations, notes = {}, [unfinished(unfinished_reason)] if unfinished_reason else []
    on_test = data.has_test_labels and trainer.limit_test_batches != 0
    if data.has_test_labels and not on_test:
        notes.append("The test split was left out, because trainer.limit_test_batches is 0.")
    if is_fold := data is training and bool(data.fold):
        evaluations["validation"] = held_out(model, data)
    on_validation = (
        data is training and not is_fold and trainer.limit_val_batches and len(data.split("val"))
    )
    if on_test or on_validation:
        with lightning_refusals():
            (trainer.test if on_test else trainer.validate)(model, datamodule=data, verbose=False)
        split, name = (data.split("test"), "test") if on_test else (data.split("val"), "validation")
        logits, model.history.logits = model.history.logits, None
        evaluations[name] = _evaluation(model, logits, split, name)
        notes += split.notes
        if training is None:
            notes.append(
                "The training data is not at hand, so test images were not checked against it."
            )
        elif trainer.is_global_zero:
            notes += leak_notes(training, split, name)
    if on_test and on_validation:
        evaluations["validation"] = _evaluation(
            model, validation_logits, data.split("val"), "validation"
        )

    if "validation" in evaluations and (is_fold or not data.has_own_validation):
        evaluations["validation"] = replace(evaluations["validation"], groups=data.groups.first)

    sources = {"train": training and training.dataset.train, "test": data.test_images}
    metadata = {
        "finished": unfinished_reason is None,
        "history": model.history.epochs,
        "train_seconds": sum(epoch["train_seconds"] for epoch in model.history.epochs),
        "engine": model.history.engine,
        "model": type(model).__name__,
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "temperature": model.temperature,
        "data": {name: {"summary": images.summary()} for name, images in sources.items() if images},
        "versions": {name: version(name) for name in ("torch", "lightning")},
        **metadata,
    }
    return Report(metadata, evaluations, notes, _softmax_weights(model), is_fold)


def held_out(model: Classifier, data: ImageDataModule) -> Evaluation:
    return _evaluation(model, None, data.split("held_out"), "validation")


def settings_metadata(settings: dict[str, Any], run: Path | None) -> Metadata:
    command = (
        shlex.join(["mnist-lit", "fit", "--config", str(run / folder.CONFIG)]) if run else None
    )
    return {"settings": settings, "command": command}


def weights_metadata(checkpoint: dict[str, Any], path: Path) -> Metadata:
    which = "best on validation data" if path.name == folder.BEST.name else path.name
    return {"weights": f"from epoch {checkpoint['epoch'] + 1} ({which})"}


def publish(report: Report, run_dir: Path) -> Path:
    """Write a report in its run's folder, unless that holds one on other images. Return where."""
    try:
        old: ReportContent = Run(run_dir).report if (run_dir / REPORT).is_file() else {}
    except UserError:  # A damaged report is written again.
        old = {}
    if "search" in old:
        report.metadata.setdefault("search", old["search"])
    is_other = old and old.get("rows_fingerprint") != report.content.get("rows_fingerprint")
    return write_report(report, folder.claim(run_dir, "test") if is_other else run_dir)


def write_report(report: Report, path: Path) -> Path:
    for name, text in report.files().items():
        write_whole(path / name, text)
    return path


def _evaluation(model: Classifier, logits: Tensor | None, split: Split, name: str) -> Evaluation:
    logits = model.logits_of(split) if logits is None else logits
    log_probabilities, split = logits.float(), split.to(_CPU)
    with torch.inference_mode():
        for block in log_probabilities.split(1024):  # In place, since they can be gigabytes.
            block.copy_(block.log_softmax(1))
    require(
        bool(log_probabilities.sum().isfinite()),
        "the model's outputs are not finite: its training diverged.",
    )
    indices = split.indices[: len(logits)].numpy()
    return Evaluation(
        split=name,
        class_names=model.image_format.class_names,
        log_probabilities=log_probabilities.numpy(),
        labels=split.labels.numpy()[indices],
        indices=indices,
        available=len(split),
        source=split.source,
        pixels=split.pixels.numpy(),
        scale=split.scale,
        priors=model.hparams["priors"],
        prior_shift=None if model.prior_shift is None else model.prior_shift.cpu().numpy(),
    )


def _softmax_weights(model: Classifier) -> Any:
    layers = list(model.network.children())
    if len(layers) != 2 or not isinstance(layers[1], Dense):
        return None
    weights = layers[1].weight.detach().float().cpu()
    return weights.view(-1, *model.image_format.shape).mean(1).numpy()
