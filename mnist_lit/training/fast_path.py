"""Make the updates that nothing watches without the Trainer, whose overhead exceeds their maths.

After each ordinary step, the fast path takes more batches from the same loader, learns them with
the module's own gradients, optimizer and schedule, and moves the Trainer's counters to match. It
stops short of any batch at which the Trainer validates, saves, stops or ends the epoch.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Self

import torch
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, Timer
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor

from mnist_lit import trainer_loop
from mnist_lit.data.batches import Batches
from mnist_lit.models.products import small_products_on_one_thread
from mnist_lit.training.cuda_graphs import Graphed
from mnist_lit.training.optimizers import FusedOptimizer, Rate
from mnist_lit.training.schedule import Schedule

if TYPE_CHECKING:
    from mnist_lit.models.classifier import Classifier

Learner = Callable[[Tensor, Tensor], tuple[Tensor, Sequence[Tensor]]]
_SECONDS = 0.1  # Then the Trainer gets a step, for the progress bar, max_time and signals.
_LONGEST_CHUNK = 32
_STEP_HOOKS = (
    "on_train_batch_start",
    "on_train_batch_end",
    "on_before_backward",
    "on_after_backward",
    "on_before_optimizer_step",
    "on_before_zero_grad",
)
_MODULE_HOOKS = (
    "training_step",
    "backward",
    "optimizer_step",
    "optimizer_zero_grad",
    "lr_scheduler_step",
    "configure_gradient_clipping",
)
_TRANSFER_HOOKS = (
    "on_before_batch_transfer",
    "transfer_batch_to_device",
    "on_after_batch_transfer",
)


class FastPath:
    def __init__(
        self, model: "Classifier", loader: Batches, optimizer: FusedOptimizer, schedule: Schedule
    ) -> None:
        self.model, self.loader, self.optimizer, self.schedule = model, loader, optimizer, schedule
        self.parameters: list[Tensor] = list(model.parameters())
        self.learn = model.learner()
        self.mixed = "mixed" in model.trainer.precision
        self.updates: Callable[[Tensor, Tensor, list[float]], Tensor] = self._updates
        if self.parameters[0].is_cuda:
            self.updates = Graphed(self._updates, model.dropout.generator)

    @classmethod
    def if_unwatched(cls, model: "Classifier") -> Self | None:
        """None where an option, a callback or a subclass has to see every step."""
        trainer = model.trainer
        loader, optimizer = trainer.train_dataloader, trainer.optimizers[0]
        schedule = next((config.scheduler for config in trainer.lr_scheduler_configs), None)
        known = (ModelCheckpoint, ProgressBar, Timer)  # These need only the steps they get.
        watched = (
            not isinstance(trainer.strategy, SingleDeviceStrategy)
            or not isinstance(trainer.profiler, PassThroughProfiler)  # type: ignore[attr-defined]
            or trainer.accumulate_grad_batches != 1
            or trainer.gradient_clip_val
            or trainer.precision == "16-mixed"  # The gradient scaler decides on each step.
            or trainer_loop.detects_anomalies(trainer)
            or any(
                _overrides(c, _STEP_HOOKS, trusted=isinstance(c, known))
                for c in trainer.callbacks  # type: ignore[attr-defined]
            )
            or _overrides(model, _STEP_HOOKS + _MODULE_HOOKS + _TRANSFER_HOOKS, trusted=True)
            or _overrides(trainer.datamodule, _TRANSFER_HOOKS, trusted=True)  # type: ignore[attr-defined]
            or not all(parameter.requires_grad for parameter in model.parameters())
        )
        ours = isinstance(loader, Batches) and isinstance(optimizer, FusedOptimizer)
        if watched or not ours or not isinstance(schedule, Schedule):
            return None
        return cls(model, loader, optimizer, schedule)  # type: ignore[arg-type]

    def run(self) -> None:
        trainer, epoch = self.model.trainer, self.loader.current
        assert epoch is not None
        room = 0 if trainer.should_stop else trainer_loop.batches_until_event(trainer) - 1
        deadline = time.perf_counter() + _SECONDS
        while room > 0 and time.perf_counter() < deadline:
            count = min(room, epoch.left_in_block, _LONGEST_CHUNK)
            if isinstance(self.updates, Graphed):  # Powers of two need only six graphs.
                count = 1 << count.bit_length() - 1
            images, labels = epoch.next_batches(count)
            logits = self.updates(images, labels, self.schedule.advance(count))
            self.model.history.add_updates(trainer, logits, labels)
            trainer_loop.count_updates(trainer, count)
            room -= count

    def _updates(self, images: Tensor, labels: Tensor, rates: Sequence[Rate]) -> Tensor:
        """Learn batches (steps, N, 1, H, W) in turn. Return their logits (steps, N, classes)."""
        all_logits = []
        precision = (
            self.model.trainer.precision_plugin.forward_context if self.mixed else nullcontext
        )
        with nullcontext() if self.mixed else small_products_on_one_thread(images):
            for x, y, lr in zip(self.model.network_input(images), labels, rates, strict=True):
                with precision():
                    logits, gradients = self.learn(x, y)
                all_logits.append(logits)
                if self.mixed or self.model.automatic_optimization:
                    gradients = list(map(_laid_out_like, self.parameters, gradients))
                with torch.no_grad():
                    self.optimizer.apply(self.parameters, list(gradients), lr)
        return torch.stack(all_logits)


def _laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """What assigning to `.grad` ensures, and fused kernels assume."""
    if gradient.stride() == parameter.stride() and gradient.dtype is parameter.dtype:
        return gradient
    return torch.empty_like(parameter).copy_(gradient)


def _overrides(owner: object, hooks: Sequence[str], trusted: bool) -> bool:
    """Whether any hook does something. A `trusted` owner's count only if a user wrote them."""
    idle = ("lightning.", "mnist_lit.") if trusted else ("lightning.pytorch.callbacks.callback",)
    methods = (getattr(owner, hook) for hook in hooks if owner is not None)
    return any(not str(getattr(m, "__module__", "")).startswith(idle) for m in methods)
