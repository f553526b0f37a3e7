"""What the terminal shows while a run trains. All of it goes to standard error."""

import math
import sys
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm

from mnist_lit.data.base import ImageDataModule
from mnist_lit.report.terminal import epoch_line
from mnist_lit.text import note, printable


class Bar(ProgressBar):
    """One bar for the whole run."""

    def __init__(self) -> None:
        super().__init__()
        self._bar: tqdm[Any] | None = None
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


class Lines(Callback):
    """Say what data was read, then a line for each epoch once its checkpoint is safe."""

    def __init__(self, describe_data: bool) -> None:
        self.describe_data = describe_data
        self._shown_at = 0

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._shown_at = trainer.global_step
        data: ImageDataModule = trainer.datamodule  # type: ignore[attr-defined]
        if self.describe_data and trainer.is_global_zero:
            note(f"Train  {printable(data.train_images.summary())}")
            if data.test_images is not None:
                note(f"Test   {printable(data.test_images.summary())}")
            weights = sum(parameter.numel() for parameter in pl_module.parameters())
            note(
                f"{type(pl_module).__name__} with {weights:,} weights on {pl_module.device.type}: "
                f"{len(data.rows['train']):,} training and "
                f"{len(data.rows['val']):,} validation rows"
            )

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero and trainer.global_step > self._shown_at:
            tqdm.write(epoch_line(pl_module.history.epochs[-1]), sys.stderr)
        self._shown_at = trainer.global_step

    on_train_end = on_train_epoch_start
