"""The callbacks that fill a run folder."""

from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from mnist_lit import trainer_loop
from mnist_lit.runs import folder
from mnist_lit.runs.metrics_file import MetricsFile
from mnist_lit.runs.stored_settings import write_config
from mnist_lit.training import saved_state


class RunFolder(Callback):
    """Claim the folder once the data has been read, and keep the settings in it."""

    def __init__(
        self, settings: dict[str, Any], path: Path | None, group: dict[str, Any] | None = None
    ) -> None:
        """`path` is the folder if it is known. With `group` settings, the run is one seed in it."""
        self.settings, self.group = settings, group
        self._top = path

    @property
    def is_claimed(self) -> bool:
        return self._top is not None

    @property
    def has_started(self) -> bool:
        return self.is_claimed and (self.top / folder.CONFIG).exists()

    @property
    def top(self) -> Path:
        assert self._top is not None
        return self._top

    @property
    def path(self) -> Path:
        return (
            folder.seed_folder(self.top, self.settings["seed_everything"])
            if self.group
            else self.top
        )

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        if self._top is None:
            logs = Path(self.settings["trainer"]["default_root_dir"] or "") / folder.LOGS
            claimed = folder.claim(logs, "version") if trainer.is_global_zero else None
            self._top = trainer.strategy.broadcast(claimed)
        if isinstance(trainer.logger, MetricsFile):
            trainer.logger.folder = self.path

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.is_global_zero:
            if self.group:
                write_config(self.top, self.group)
            write_config(self.path, self.settings)
        if isinstance(trainer.logger, MetricsFile):
            trainer.logger.open(trainer.global_step)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        checkpoint[saved_state.RUN_KEY] = {
            "settings": self.settings,
            "stopped": trainer.should_stop,
        }

    def discard_if_empty(self) -> None:
        """Leave nothing behind where training never started."""
        if self._top is not None:
            with suppress(OSError):
                self._top.rmdir()


class BestAndLast(Checkpoint):
    """Keep best.ckpt by validation accuracy, then loss, and last.ckpt after every epoch.

    A ModelCheckpoint would forget its best score once the folder had been moved.
    """

    def __init__(self, run: RunFolder) -> None:
        self.run = run
        self.best: tuple[float, float] | None = None
        self._improved = False

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.strategy.broadcast((self.run.path / folder.BEST).exists()):
            self.best = None

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if trainer.state.fn != "fit" or trainer.sanity_checking:
            return
        metrics = trainer.callback_metrics
        score = float(metrics["val/accuracy"]), -float(metrics["val/loss"])
        if self.best is None or score > self.best:
            self.best, self._improved = score, True
        # At an epoch's end it waits for that epoch's line of the history.
        if trainer_loop.position(trainer)[1] < trainer.num_training_batches:
            self._save_best(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Best first: after a kill between the two, the epoch is redone and both are right.
        self._save_best(trainer)
        self._save(trainer, folder.LAST)

    def _save_best(self, trainer: Trainer) -> None:
        if self._improved:
            self._improved = False
            self._save(trainer, folder.BEST)

    def _save(self, trainer: Trainer, name: Path) -> None:
        trainer.save_checkpoint(self.run.path / name, weights_only=False)
        if trainer.is_global_zero:  # An extended run's report is of weights that are now gone.
            for stale in product((self.run.path, self.run.top), folder.REPORT_FILES):
                Path(*stale).unlink(missing_ok=True)
