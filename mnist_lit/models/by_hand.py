"""Training with the layers' own backward passes, and no autograd."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from lightning.pytorch import Callback
from lightning.pytorch.core.optimizer import LightningOptimizer
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

from mnist_lit import trainer_loop
from mnist_lit.core.errors import require
from mnist_lit.engines.step import laid_out_like
from mnist_lit.engines.watchers import has_gradient_hooks, has_hooks
from mnist_lit.layers.batch_norm import BatchNorm
from mnist_lit.layers.layer import Layer
from mnist_lit.layers.max_pool import MaxPool
from mnist_lit.layers.network import Network
from mnist_lit.models.classifier import Classifier

_CURE = "Write the change as a layer with a backward pass, or start from MLP or ConvNet."


class ByHand(Classifier):
    @property  # type: ignore[misc]
    def automatic_optimization(self) -> bool:
        return False

    @torch.no_grad()
    def gradients(
        self, images: Tensor, labels: Tensor, noise: Sequence[Tensor], rows: float
    ) -> tuple[Tensor, Sequence[Tensor]]:
        network, tape = self.network, list[Tensor]()
        assert isinstance(network, Network)
        with self.dropping(noise):
            network.tape = tape
            try:
                logits = self(images).to(images.dtype)  # Mixed precision gives 16 bits.
            finally:
                network.tape = None
            return logits, network.backward(self.criterion.backward(logits, labels, rows), tape)

    def hand_over(self, step: tuple[Tensor, Tensor, Sequence[Tensor], float] | None) -> None:
        if step is not None:
            self.check_it_can_follow()
            with _only_watching([self, self.network, *self.network.children()]):
                logits, gradients = self.gradients(*step)
            self.record(logits[None], step[1][None])
            for parameter, gradient in zip(
                self.parameters(), self._averaged(gradients), strict=True
            ):
                _set_gradient(parameter, laid_out_like(parameter, gradient))
        # Through Lightning's wrapper, which counts global_step. Nothing else steps the schedule.
        optimizer, schedule = self.optimizers(), self.lr_schedulers()
        assert isinstance(optimizer, LightningOptimizer)
        optimizer.step()
        if isinstance(schedule, LRScheduler):
            schedule.step()

    def check_it_can_follow(self) -> None:
        """The backward passes are of the layers alone, so nothing else may be in the way."""
        name, network = type(self).__name__, self.network
        for method in ("forward", "loss"):
            require(
                getattr(getattr(self, method), "__func__", None) is getattr(Classifier, method),
                f"{name} overrides {method}, which hand-derived gradients cannot follow. {_CURE}",
            )
        require(
            type(network) is Network and all(isinstance(layer, Layer) for layer in network),
            f"{name} needs a Network of layers that have hand-derived gradients. {_CURE}",
        )
        require(
            not any(
                has_hooks(m, "backward")
                for m in (nn.modules.module, self, network, *network.children())
            ),
            f"{name} runs no autograd, so a module's backward hook would never be called. "
            "Hook its parameters instead.",
        )
        require(
            all(
                layer.training
                for layer in network.children()
                if isinstance(layer, BatchNorm | MaxPool)
            ),
            f"{name} derives batch norm and pooling as they are in training. Call train() on it.",
        )

    def _averaged(self, gradients: Sequence[Tensor]) -> Sequence[Tensor]:
        """The mean over processes, in one all-reduce. DDP averages only what autograd makes."""
        if self.trainer.world_size == 1:
            return gradients
        flat = torch.cat([gradient.flatten() for gradient in gradients]).to(self.dtype)
        mean = self.trainer.strategy.reduce(flat, reduce_op="mean")
        parts = mean.split([gradient.numel() for gradient in gradients])
        return [part.view(gradient.shape) for part, gradient in zip(parts, gradients, strict=True)]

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
                    f"{type(self).__name__} cannot use trainer.{flag}: Lightning applies it only "
                    "to autograd under automatic optimization. Use MLP or ConvNet.",
                )
        return []

    def on_fit_start(self) -> None:
        self.check_it_can_follow()


@contextmanager
def _only_watching(modules: list[nn.Module]) -> Iterator[None]:
    """Refuse a forward hook that replaces a value, which the backward passes would not know of."""

    def watching(hook: Callable[..., object]) -> Callable[..., None]:
        def call(*args: object) -> None:
            require(
                hook(*args) is None,
                "a forward hook replaces a value, and hand-derived gradients cannot follow that. "
                f"{_CURE}",
            )

        return call

    tables = [t for m in modules for t in (m._forward_pre_hooks, m._forward_hooks) if t]
    before = [dict(table) for table in tables]
    for table in tables:
        table.update({key: watching(hook) for key, hook in table.items()})
    try:
        yield
    finally:
        for table, hooks in zip(tables, before, strict=True):
            table.update({key: hook for key, hook in hooks.items() if key in table})


def _set_gradient(parameter: Tensor, gradient: Tensor) -> None:
    parameter.grad = None
    if parameter.requires_grad and has_gradient_hooks(parameter):
        parameter.backward(gradient)  # Nothing is derived: this only calls the hooks.
    elif parameter.requires_grad:
        parameter.grad = gradient
