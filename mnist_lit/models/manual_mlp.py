"""The MLP trained with the gradients of backprop.py, and no autograd."""

from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch import Callback
from lightning.pytorch.core.optimizer import LightningOptimizer
from torch import Tensor
from torch.optim.lr_scheduler import LRScheduler

from mnist_lit import trainer_loop
from mnist_lit.data.batches import Batch
from mnist_lit.errors import require
from mnist_lit.models import backprop
from mnist_lit.models.mlp import MLP
from mnist_lit.models.products import small_products_on_one_thread
from mnist_lit.training.fast_path import Learner


class ManualMLP(MLP):
    def __init__(self, *args: Any, **options: Any) -> None:
        """The same network and options as MLP, with hand-derived gradients."""
        super().__init__(*args, **options)
        self.automatic_optimization = False

    def learner(self, rows: float | None = None) -> Learner:
        layers = [(w.detach(), b.detach()) for w, b in self.network.weights()]
        dropout, smoothing, dtype = self.dropout, self.label_smoothing, layers[0][0].dtype

        def learn(x: Tensor, labels: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
            masks = dropout.masks(x)
            logits, inputs = backprop.forward(x.flatten(1), layers, masks)
            logits = logits.to(dtype)  # Under mixed precision the products come out in bfloat16.
            dz = backprop.cross_entropy_backward(logits, labels, smoothing, rows or x.shape[0])
            return logits, backprop.backward(dz, layers, inputs, masks)

        return learn

    def training_step(self, batch: Batch, batch_idx: int) -> None:
        images, labels = batch
        learn = self.learner(self.rows_per_process(labels))
        with small_products_on_one_thread(images):
            logits, gradients = learn(self.network_input(images), labels)
        self.history.add_updates(self.trainer, logits[None], labels[None])
        for parameter, gradient in zip(self.parameters(), self._averaged(gradients), strict=True):
            parameter.grad = gradient.to(parameter.dtype) if parameter.requires_grad else None
        # Through Lightning's wrapper, which counts global_step. Nothing else steps the schedule.
        optimizer, schedule = self.optimizers(), self.lr_schedulers()
        assert isinstance(optimizer, LightningOptimizer) and isinstance(schedule, LRScheduler)
        optimizer.step()
        schedule.step()

    def _averaged(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        """The mean over processes, in one all-reduce. DDP averages only what autograd makes."""
        if self.trainer.world_size == 1:
            return gradients
        flat = torch.cat([gradient.flatten() for gradient in gradients]).to(self.dtype)
        parts = self.trainer.strategy.reduce(flat, reduce_op="mean").split(
            [g.numel() for g in gradients]
        )
        return [part.view_as(gradient) for part, gradient in zip(parts, gradients, strict=True)]

    def configure_callbacks(self) -> Sequence[Callback]:
        # The first hook to run: it comes before the Trainer's own, more cryptic refusals.
        trainer = self.trainer
        if trainer.state.fn == "fit":
            for flag, is_set in (
                ("gradient_clip_val", bool(trainer.gradient_clip_val)),
                ("accumulate_grad_batches", trainer.accumulate_grad_batches != 1),
                ("precision=16-mixed", trainer.precision == "16-mixed"),
                ("detect_anomaly", trainer_loop.detects_anomalies(trainer)),
            ):
                require(
                    not is_set,
                    f"ManualMLP cannot use trainer.{flag}: Lightning applies it only to autograd "
                    "under automatic optimization. Use --model=MLP.",
                )
        return []
