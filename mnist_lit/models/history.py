"""Each epoch's figures. They are read and logged once an epoch, so that no step waits for them."""

import math
import time

import torch
import torch.nn.functional as F
from lightning.pytorch import Trainer
from torch import Tensor, nn

from mnist_lit.core.errors import Diverged
from mnist_lit.data.splits import Rows
from mnist_lit.models.image_model import ImageModel
from mnist_lit.models.tally import Tally


def require_finite(is_finite: bool, what: str, trainer: Trainer) -> None:
    if not is_finite:
        raise Diverged(
            f"training diverged: {what} stopped being finite by step {trainer.global_step}. "
            "Start again with a lower --model.lr."
        )


def gather_rows(mine: Tensor, processes: int) -> Tensor:
    """Undo the loader's sharding: all processes' rows, in the split's order, on the CPU."""
    parts = [mine.cpu()] * processes
    if processes > 1:
        torch.distributed.all_gather_object(parts, parts[0])
    rows = parts[0].new_empty(sum(map(len, parts)), *mine.shape[1:])
    for rank, part in enumerate(parts):
        rows[rank::processes] = part
    return rows


class History(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.epochs: list[dict[str, float]] = []
        self.engine = "eager"  # The one that made the latest steps.
        self.validated_at = -1  # The step of the weights that were validated last.
        self.updates, self.evaluation = Tally(), Tally()
        self.validation: dict[str, float] = {}
        self._steps_to_log: dict[int, tuple[Tensor, Tensor]] = {}
        self._seconds, self._clock = 0.0, 0.0

    def start_epoch(self) -> None:
        self.updates.reset()
        self.validation, self._steps_to_log = {}, {}
        self._seconds, self._clock = 0.0, time.perf_counter()

    def add_updates(self, trainer: Trainer, logits: Tensor, labels: Tensor) -> None:
        """Count the logits (steps, N, classes) of the steps from `trainer.global_step` on."""
        self.updates.add(logits.flatten(0, 1), labels.flatten())
        first, every = trainer.global_step, trainer.log_every_n_steps  # type: ignore[attr-defined]
        if every and trainer.loggers and labels.numel():
            for n in range((-first - 1) % every, len(logits), every):
                self._steps_to_log[first + n] = logits[n], labels[n]

    def start_evaluation(self, trainer: Trainer) -> None:
        self.evaluation.reset()
        self._pause(trainer)

    def end_evaluation(self, model: ImageModel, split: str) -> None:
        figures = self._evaluated(model.trainer)
        model.log_dict(
            {f"{split}/{name}": value for name, value in figures.items()}, sync_dist=True
        )
        self._clock = time.perf_counter()

    def validate_now(self, model: ImageModel, rows: Rows) -> None:
        """After an epoch that the Trainer did not end with a validation."""
        self._count(model, rows)
        self._evaluated(model.trainer)
        self.epochs[-1] |= self.validation

    def end_epoch(self, model: ImageModel) -> None:
        trainer = model.trainer
        loss, accuracy = self.updates.result()
        self._pause(trainer)
        require_finite(math.isfinite(loss), "the loss", trainer)
        model.log_dict({"train/loss": loss, "train/accuracy": accuracy}, sync_dist=True)
        epoch = trainer.current_epoch + 1
        figures = {"epoch": epoch, "train_loss": loss, "train_accuracy": accuracy}
        figures |= {"train_seconds": self._seconds, **self.validation}
        if getattr(trainer.datamodule, "test_each_epoch", False):  # type: ignore[attr-defined]
            # Kept out of `self.log`, so that no callback can select by it.
            self._count(model, trainer.datamodule.split("test"))  # type: ignore[attr-defined]
            figures["test_accuracy"] = self.evaluation.result()[1]
        if self.epochs and self.epochs[-1]["epoch"] == epoch:  # The rest of an epoch cut short.
            figures["train_seconds"] += self.epochs.pop()["train_seconds"]
        self.epochs.append(figures)

    def _count(self, model: ImageModel, rows: Rows) -> None:
        trainer = model.trainer
        mine = rows.only(rows.rows[trainer.global_rank :: trainer.world_size])
        self.evaluation.reset()
        self.evaluation.add(
            model.logits_of(mine).to(model.device), mine.labels[mine.rows].to(model.device)
        )

    def _evaluated(self, trainer: Trainer) -> dict[str, float]:
        loss, accuracy = self.evaluation.result()
        figures = {"loss": loss, "accuracy": accuracy}
        if (balanced := self.evaluation.balanced_accuracy()) is not None:
            figures["balanced_accuracy"] = balanced
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            require_finite(math.isfinite(loss), "the loss", trainer)
            self.validation = {f"val_{name}": value for name, value in figures.items()}
            self.validated_at = trainer.global_step
        return figures

    def _pause(self, trainer: Trainer) -> None:
        """Log the steps that log_every_n_steps asks for, and stop the training clock."""
        for step, (logits, labels) in self._steps_to_log.items():
            loss = float(F.cross_entropy(logits.float(), labels))
            for logger in trainer.loggers:
                logger.log_metrics({"epoch": trainer.current_epoch, "train/step_loss": loss}, step)
        self._steps_to_log = {}
        if torch.accelerator.is_available() and trainer.strategy.root_device.type != "cpu":
            torch.accelerator.synchronize()
        now = time.perf_counter()
        self._seconds, self._clock = self._seconds + now - self._clock, now
