"""Each epoch's figures. They are read and logged once an epoch, so that no step waits for them."""

import math
import time
from typing import Any

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, Trainer
from torch import Tensor

from mnist_lit.core.errors import Diverged
from mnist_lit.data.splits import Samples
from mnist_lit.models.tally import Tally


def require_finite(is_finite: bool, what: str, trainer: Trainer) -> None:
    if not is_finite:
        raise Diverged(
            f"training diverged: {what} stopped being finite by step {trainer.global_step}. "
            "Start again with a lower --model.lr."
        )


class History(Callback):
    """A step that gives it no logits, as a subclass's own may not, gets no figures."""

    def __init__(self) -> None:
        self.epochs: list[dict[str, float]] = []
        self.engine = "eager"  # The one that made the latest steps.
        self.validation: dict[str, float] = {}  # Of the latest validation in this epoch.
        self.validated_at = -1  # Its step.
        self.logits: Tensor | None = None  # (N, classes) of the last `test` or `validate`.
        self._training, self._evaluation = Tally(), Tally()
        self._kept: Tensor | None = None  # Has room for all logits, since they can be gigabytes.
        self._count = self._room = 0  # The rows that are kept, and the batches to make room for.
        self._steps_to_log: dict[int, tuple[Tensor, Tensor]] = {}
        self._step = self._log_every = 0
        self._seconds = self._clock = 0.0

    def add_training(self, logits: Tensor, labels: Tensor) -> None:
        """Count one step's logits (N, classes)."""
        self.add_steps(logits.detach()[None], labels[None], self._step)

    def add_losses(self, losses: Tensor) -> None:
        """Count a step's -log p (N,) of the right answers. Those with p > 1/2 count as right."""
        right = -losses.detach().clamp(min=1e-6)
        logits = torch.stack([right, (-right.expm1()).log()], 1)
        self.add_training(logits, torch.zeros_like(right, dtype=torch.int64))

    def add_steps(self, logits: Tensor, labels: Tensor, first: int) -> None:
        """Count the logits (steps, N, classes) of the steps from `first` on."""
        self._training.add(logits.flatten(0, 1), labels.flatten())
        if self._log_every and labels.numel():
            for n in range((-first - 1) % self._log_every, len(logits), self._log_every):
                self._steps_to_log[first + n] = logits[n], labels[n]

    def add_evaluation(self, logits: Tensor, labels: Tensor) -> None:
        self._evaluation.add(logits, labels)
        if not self._room:
            return
        if self._kept is None or self._count + len(logits) > len(self._kept):
            room = 2 * self._count + self._room * len(logits)
            before, self._kept = self._kept, torch.empty(room, logits.shape[1], dtype=logits.dtype)
            self._kept[: self._count] = 0 if before is None else before[: self._count]
        self._kept[self._count : self._count + len(logits)] = logits
        self._count += len(logits)

    def validate_now(self, model: Any, samples: Samples) -> None:
        """After an epoch that the Trainer did not end with a validation."""
        self._note_validation(model.trainer, self._measure(model, samples))
        self.epochs[-1] |= self.validation

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._training.reset(pl_module.device)
        self.validation, self._steps_to_log, self.engine = {}, {}, "eager"
        self._log_every = trainer.log_every_n_steps if trainer.loggers else 0  # type: ignore[attr-defined]
        self._seconds, self._clock = 0.0, time.perf_counter()

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self._step = trainer.global_step

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        training, epoch = self._training.result(), trainer.current_epoch + 1
        training.pop("balanced_accuracy", None)
        self._pause(trainer)
        require_finite(math.isfinite(training.get("loss", 0)), "the loss", trainer)
        pl_module.log_dict({f"train/{name}": v for name, v in training.items()}, sync_dist=True)
        figures = {"epoch": epoch, **{f"train_{name}": v for name, v in training.items()}}
        figures |= {"train_seconds": self._seconds, **self.validation}
        if getattr(data := trainer.datamodule, "test_each_epoch", False):  # type: ignore[attr-defined]
            # Kept out of `self.log`, so that no callback can select by it.
            figures["test_accuracy"] = self._measure(pl_module, data.split("test"))["accuracy"]
        if self.epochs and self.epochs[-1]["epoch"] == epoch:  # The rest of an epoch cut short.
            figures["train_seconds"] += self.epochs.pop()["train_seconds"]
        self.epochs.append(figures)

    def on_validation_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._evaluation.reset(pl_module.device)
        batches = sum(trainer.num_test_batches if trainer.testing else trainer.num_val_batches)
        self.logits, self._kept, self._count = None, None, 0
        self._room = 0 if trainer.state.fn == "fit" else int(batches) if batches < math.inf else 1
        self._pause(trainer)

    def on_validation_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        figures, split = self._evaluation.result(), "test" if trainer.testing else "val"
        if figures and trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._note_validation(trainer, figures)
        pl_module.log_dict({f"{split}/{name}": v for name, v in figures.items()}, sync_dist=True)
        if self._kept is not None:
            self.logits = _gathered(self._kept[: self._count], trainer.world_size)
        self._kept, self._room, self._clock = None, 0, time.perf_counter()

    on_test_epoch_start = on_validation_epoch_start
    on_test_epoch_end = on_validation_epoch_end

    def _measure(self, model: Any, samples: Samples) -> dict[str, float]:
        mine = samples.only(samples.indices[model.global_rank :: model.trainer.world_size])
        self._evaluation.reset(model.device)
        labels = mine.labels[mine.indices].to(model.device)
        self._evaluation.add(model.logits_of(mine).to(model.device), labels)
        return self._evaluation.result()

    def _note_validation(self, trainer: Trainer, figures: dict[str, float]) -> None:
        require_finite(math.isfinite(figures["loss"]), "the loss", trainer)
        self.validation = {f"val_{name}": value for name, value in figures.items()}
        self.validated_at = trainer.global_step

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


def _gathered(mine: Tensor, processes: int) -> Tensor:
    """Undo the loader's sharding: all processes' logits, in the split's order."""
    if processes == 1:
        return mine
    parts = [mine] * processes
    torch.distributed.all_gather_object(parts, mine.clone())
    logits = parts[0].new_empty(sum(map(len, parts)), *mine.shape[1:])
    for rank, part in enumerate(parts):
        logits[rank::processes] = part
    return logits
