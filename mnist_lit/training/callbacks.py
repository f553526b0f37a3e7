"""The callbacks that fill a run folder."""

import math
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping

from mnist_lit import trainer_loop
from mnist_lit.backbones import files
from mnist_lit.data import seeds
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.splits import Samples
from mnist_lit.formats.labels import is_uneven
from mnist_lit.models.pretrained import Pretrained
from mnist_lit.report import REPORT_FILES
from mnist_lit.runs import folder
from mnist_lit.runs.settings import write_config
from mnist_lit.runs.status import RUN_KEY, Status
from mnist_lit.training.metrics_file import MetricsFile

SAVE_EVERY = 1.0  # Seconds. A checkpoint can take as long as a short epoch.
_FEWEST_IMAGES_TO_CHOOSE_BY = 100  # With fewer, the best epoch is the luckiest.


class RunState(Callback):
    """Keep the settings in the folder and in each checkpoint, and note how far training came."""

    def __init__(self, settings: dict[str, Any], configs: dict[Path, dict[str, Any]]) -> None:
        """`configs` are the folders that get a config file when training starts."""
        self.settings, self.configs = settings, configs
        self.status: Status | None = None

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        for path, settings in self.configs.items() if trainer.is_global_zero else ():
            write_config(path, settings)
        if isinstance(trainer.logger, MetricsFile):
            trainer.logger.open(trainer.global_step)

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        # A network of one's own may draw from the global generator, as nn.Dropout does.
        place = trainer.global_step, trainer.global_rank
        torch.manual_seed(seeds.mixed(pl_module.seed, seeds.GLOBAL, *place))

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.status = _status(trainer)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        status = _status(trainer)
        checkpoint[RUN_KEY] = {
            "settings": self.settings,
            "stopped": status.stopped,
            "timed_out": status.timed_out,
        }

    def on_load_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        """Lightning would restore the old patience over the one that the settings give."""
        for callback in trainer.callbacks:  # type: ignore[attr-defined]
            if (
                isinstance(callback, EarlyStopping)
                and callback.state_key in checkpoint["callbacks"]
            ):
                checkpoint["callbacks"][callback.state_key]["patience"] = callback.patience


class BackboneCopy(Callback):
    """Keep a pretrained backbone in the run folder, so that the run stands alone."""

    def __init__(self, run_dir: Path) -> None:
        self.target = run_dir / folder.BACKBONE

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if isinstance(pl_module, Pretrained) and trainer.is_global_zero:
            files.copy(pl_module.weights.folder, self.target)


class BestAndLast(Checkpoint):
    """Keep best.ckpt by validation accuracy, then loss, and last.ckpt at the end of an epoch.

    A ModelCheckpoint would forget its best score once the folder had been moved.
    """

    def __init__(self, path: Path, reported_in: Sequence[Path]) -> None:
        self.path, self.reported_in = path, reported_in
        self.best: tuple[float, float] | None = None
        self._chooses = self._improved = False
        self._saved_at = -math.inf

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.strategy.broadcast((self.path / folder.BEST).exists()):
            self.best = None
        self._chooses = self.best is not None or _can_choose(trainer.datamodule)  # type: ignore[attr-defined]

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if (
            trainer.state.fn == "fit"
            and not trainer.sanity_checking
            and pl_module.history.validation
        ):
            self._compare(pl_module.history.validation)
            # At an epoch's end it waits for that epoch's line of the history.
            if trainer_loop.position(trainer)[1] < trainer.num_training_batches:
                self._save_best(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        history, data = pl_module.history, trainer.datamodule  # type: ignore[attr-defined]
        is_left_out = (
            trainer_loop.is_last_epoch(trainer) and history.validated_at != trainer.global_step
        )
        if is_left_out and len(samples := data.validation_samples()):
            history.validate_now(pl_module, samples)
            self._compare(history.validation)
        is_due = self._improved or trainer.should_stop or trainer_loop.is_last_epoch(trainer)
        if is_due or trainer.strategy.broadcast(time.monotonic() > self._saved_at + SAVE_EVERY):
            # Best first: after a kill between the two, the epoch is redone and both are right.
            self._save_best(trainer)
            self._save(trainer, folder.LAST)
            self._saved_at = time.monotonic()

    def _compare(self, figures: dict[str, float]) -> None:
        score = validation_score(figures), -figures["val_loss"]
        if self._chooses and (self.best is None or score > self.best):
            self.best, self._improved = score, True

    def _save_best(self, trainer: Trainer) -> None:
        if self._improved:
            self._improved = False
            self._save(trainer, folder.BEST)

    def _save(self, trainer: Trainer, name: Path) -> None:
        trainer.save_checkpoint(self.path / name, weights_only=False)
        if trainer.is_global_zero:  # An extended run's report is of weights that are now gone.
            for stale in product(self.reported_in, (*REPORT_FILES, folder.ENSEMBLE)):
                Path(*stale).unlink(missing_ok=True)


def validation_score(figures: dict[str, float]) -> float:
    """Balanced accuracy is there only if the classes are uneven."""
    return figures.get("val_balanced_accuracy", figures["val_accuracy"])


def effective_size(samples: Samples) -> float:
    """How many images would make plain accuracy as noisy as `validation_score` is on these."""
    counts = samples.labels[samples.indices].unique(return_counts=True)[1].cpu().numpy()
    is_balanced = len(counts) and is_uneven(counts.tolist())
    return float(len(counts) ** 2 / np.sum(1 / counts)) if is_balanced else len(samples)


def _can_choose(data: ImageDataModule) -> bool:
    return data.choose_epoch and effective_size(data.split("val")) >= _FEWEST_IMAGES_TO_CHOOSE_BY


def _status(trainer: Trainer) -> Status:
    stopped = trainer_loop.stops_early(trainer)
    timed_out = stopped and trainer_loop.seconds_left(trainer) <= 0
    return Status(trainer_loop.resume_position(trainer)[0], trainer.global_step, stopped, timed_out)
