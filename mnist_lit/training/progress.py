"""What the terminal shows while a run trains. All of it goes to standard error."""

import math
import sys
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar

from mnist_lit.core.bars import tqdm
from mnist_lit.core.text import note, printable
from mnist_lit.data.base import ImageDataModule
from mnist_lit.models.classifier import Classifier
from mnist_lit.report.terminal import epoch_line


class Bar(ProgressBar):
    """One bar for the whole run."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: tqdm | None = None
        self._enabled = True

    def enable(self) -> None:
        self._enabled = True

    def disable(self) -> None:
        self._enabled = False

    def print(self, *args: Any, **kwargs: Any) -> None:
        tqdm.write(" ".join(map(str, args)), sys.stderr)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        steps = trainer.estimated_stepping_batches
        self._bar = tqdm(
            total=steps if 0 < steps < math.inf else None,
            initial=trainer.global_step,
            desc="Training",
            unit="step",
            leave=False,
            disable=not self._enabled,
            dynamic_ncols=True,
        )

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            self._bar.update(trainer.global_step - self._bar.n)

    def on_train_end(self, *_: Any, **__: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    on_exception = on_train_end


class EpochLines(Callback):
    """A line for each epoch, after its checkpoint, if it has one."""

    def __init__(self, prefix: str = "") -> None:
        self.prefix = prefix
        self._shown_at = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._shown_at = trainer.global_step

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero and trainer.global_step > self._shown_at:
            tqdm.write(self.prefix + epoch_line(pl_module.history.epochs[-1]), sys.stderr)
        self._shown_at = trainer.global_step

    on_train_end = on_train_epoch_start


def describe(model: Classifier, data: ImageDataModule, trainer: Trainer) -> None:
    """Say what was read, and what is about to be trained."""
    sources = {
        "Train": data.dataset.train,
        "Val": data.has_own_validation and data.dataset.images("val"),
        "Test": data.test_images,
    }
    for name, images in sources.items():
        if images:
            note(f"{name:<6} {printable(images.summary())}")
    is_split = data.fold or (data.val_fraction and not data.has_own_validation)
    if is_split and (found := data.groups.description):
        note(f"Groups {printable(found)}: related images stay on one side of the split")
        if data.val_fraction and not len(data.split("val")):
            note("The groups are too few to hold one out. Try a higher --data.val_fraction.")
    device = trainer.strategy.root_device.type
    weights = sum(parameter.numel() for parameter in model.parameters())
    note(
        f"{type(model).__name__} with {weights:,} weights on {device}: "
        f"{len(data.split('train')):,} training and {len(data.split('val')):,} validation images"
    )
