"""Make the updates that nothing watches without the Trainer, whose overhead exceeds their maths.

After each ordinary step, the fast path takes more batches from the same loader, learns them with
the module's own gradients, optimizer and schedule, and moves the Trainer's counters to match. It
stops short of any batch at which the Trainer validates, saves, stops or ends the epoch.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

import torch
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar, Timer
from lightning.pytorch.profilers import PassThroughProfiler
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor

from mnist_lit import trainer_loop
from mnist_lit.data.batches import Batches
from mnist_lit.models.products import small_products_on_one_thread
from mnist_lit.training.cuda_graphs import Graphs, Updates
from mnist_lit.training.optimizers import FusedOptimizer, Rate
from mnist_lit.training.schedule import Schedule

if TYPE_CHECKING:
    from mnist_lit.models.classifier import Classifier

Learner = Callable[[Tensor, Tensor], tuple[Tensor, Sequence[Tensor]]]
_SECONDS = 0.1  # Then the Trainer gets a step, for the progress bar, max_time and signals.
_LONGEST_CHUNK = 32  # Steps between looks at the clock.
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
    def __init__(self, model: "Classifier") -> None:
        self.model, self.is_open = model, False
        self.graphs = Graphs(model.dropout.generator) if model.device.type == "cuda" else None

    def start_epoch(self) -> None:
        self.is_open = not _is_watched(self.model)

    def run(self) -> None:
        model, trainer = self.model, self.model.trainer
        if not self.is_open or trainer.should_stop:
            return
        if (room := trainer_loop.batches_until_event(trainer) - 1) <= 0:
            return
        epoch = trainer.train_dataloader.current  # type: ignore[union-attr]
        optimizer, schedule = trainer.optimizers[0], trainer.lr_scheduler_configs[0].scheduler
        assert isinstance(optimizer, FusedOptimizer) and isinstance(schedule, Schedule)
        updates = _updates(model, optimizer)
        if self.graphs:
            updates = self.graphs.replaying(updates, optimizer.options)
        deadline = time.perf_counter() + _SECONDS
        while room > 0 and time.perf_counter() < deadline:
            count = min(room, epoch.left_in_block, _LONGEST_CHUNK)
            if self.graphs:  # Powers of two need only six graphs.
                count = 1 << count.bit_length() - 1
            images, labels = epoch.next_batches(count)
            logits = updates(images, labels, schedule.advance(count))
            model.history.add_updates(trainer, logits, labels)
            trainer_loop.count_updates(trainer, count)
            room -= count


def _updates(model: "Classifier", optimizer: FusedOptimizer) -> Updates:
    """A function that learns batches in turn."""
    parameters: list[Tensor] = list(model.parameters())
    learn, update = model.learner(), optimizer.updater(parameters)
    mixed, by_hand = "mixed" in model.trainer.precision, not model.automatic_optimization
    precision = model.trainer.precision_plugin.forward_context if mixed else nullcontext

    def step(x: Tensor, labels: Tensor, lr: Rate) -> Tensor:
        with precision():
            logits, gradients = learn(x, labels)
        if mixed or not by_hand:
            gradients = list(map(_laid_out_like, parameters, gradients))
        update(list(gradients), lr)
        return logits

    def updates(images: Tensor, labels: Tensor, rates: Sequence[Rate]) -> Tensor:
        with (
            torch.inference_mode() if by_hand else nullcontext(),  # Not even views are tracked.
            nullcontext() if mixed else small_products_on_one_thread(images),
        ):
            logits = list(map(step, model.network_input(images), labels, rates))
        return torch.stack(logits)

    return updates


def _is_watched(model: "Classifier") -> bool:
    """Whether an option, a callback or a subclass has to see every step."""
    trainer = model.trainer
    schedules = [type(config.scheduler) for config in trainer.lr_scheduler_configs]
    known = (ModelCheckpoint, ProgressBar, Timer)  # These need only the steps they get.
    return (
        not isinstance(trainer.train_dataloader, Batches)
        or not isinstance(trainer.optimizers[0], FusedOptimizer)
        or schedules != [Schedule]
        or not isinstance(trainer.strategy, SingleDeviceStrategy)
        or not isinstance(trainer.profiler, PassThroughProfiler)  # type: ignore[attr-defined]
        or trainer.accumulate_grad_batches != 1
        or bool(trainer.gradient_clip_val)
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
