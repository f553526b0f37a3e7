"""The one training step, and what an engine is given to run it many times."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Protocol

import torch
from lightning.pytorch import Trainer
from torch import Tensor, nn

from mnist_lit.data.splits import Rows
from mnist_lit.engines.optimizers import FusedOptimizer, Rate


class Learner(Protocol):
    """A module, as the engines see it."""

    @property
    def trainer(self) -> Trainer: ...

    @property
    def network(self) -> nn.Module: ...

    @property
    def automatic_optimization(self) -> bool: ...

    def parameters(self) -> Iterator[nn.Parameter]: ...

    def noise(self, steps: int, rows: int) -> list[Tensor]:
        """For the next steps, each dropout layer's noise (steps, rows, width)."""

    def gradients(
        self, images: Tensor, labels: Tensor, noise: Sequence[Tensor], rows: float
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """A batch's logits, and the gradient of each parameter."""


@dataclass(frozen=True)
class Steps:
    """Batches of one size, one after another."""

    batches: Rows
    noise: list[Tensor]  # (steps, N, width) for each dropout layer
    rates: list[float]  # (steps,)


class Eager:
    """Run the step operation by operation, as the Trainer's own steps do."""

    name = "eager"
    is_exact = True  # It gives the bits of the Trainer's own steps.

    def __init__(self, model: Learner, optimizer: FusedOptimizer) -> None:
        self.model, self.optimizer = model, optimizer

    def how_many(self, most: int) -> int:
        """How many steps to take between two looks at the clock."""
        return min(most, 16)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Around calls of `run`. The weights and the optimizer's state are current afterwards."""
        yield

    def close(self) -> None:
        """Give back whatever threads it holds."""

    def run(self, steps: Steps) -> Tensor:
        """Learn the batches in turn, and return their logits (steps, N, classes)."""
        return self.updates(*self.batches(steps), steps.rates, *steps.noise)

    def batches(self, steps: Steps) -> tuple[Tensor, Tensor]:
        """Images (steps, N, C, H, W) and labels (steps, N)."""
        images, labels = (t.unflatten(0, (len(steps.rates), -1)) for t in steps.batches.gather())
        return images.to(next(self.model.parameters()).dtype), labels

    def updates(
        self, images: Tensor, labels: Tensor, rates: Sequence[Rate], *noise: Tensor
    ) -> Tensor:
        parameters: list[Tensor] = list(self.model.parameters())
        update, logits = self.optimizer.updater(parameters), []
        for n, rate in enumerate(rates):
            with self._precision():
                z, gradients = self.model.gradients(
                    images[n], labels[n], [part[n] for part in noise], len(labels[n])
                )
            update(list(map(laid_out_like, parameters, gradients)), rate)
            logits.append(z)
        return torch.stack(logits)

    def _precision(self) -> AbstractContextManager[object]:
        trainer = self.model.trainer
        return (
            trainer.precision_plugin.forward_context()
            if "mixed" in trainer.precision
            else nullcontext()
        )


def laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """What autograd ensures of `.grad`, and fused kernels assume."""
    if gradient.stride() == parameter.stride() and gradient.dtype is parameter.dtype:
        return gradient
    return torch.empty_like(parameter).copy_(gradient)
