"""The eager engine, and what every engine is given to run a module's step many times."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mnist_lit.data import seeds
from mnist_lit.data.splits import Samples
from mnist_lit.optim._optimizers import FusedOptimizer, Rate, laid_out_like


@dataclass(frozen=True)
class Steps:
    """Batches of one size, one after another."""

    batches: Samples
    noise: list[Tensor]  # (steps, N, width) for each dropout layer
    rates: list[float]  # (steps,)


class Eager:
    """Run the step operation by operation, as the Trainer's own steps do."""

    name = "eager"
    is_exact = True  # It gives the bits of the Trainer's own steps.

    def __init__(self, model: Any, optimizer: FusedOptimizer) -> None:
        self.model, self.optimizer = model, optimizer

    def prepare(self, batch: Samples) -> None:
        """Get ready for batches of this size."""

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
                z, gradients = self.gradients(images[n], labels[n], [part[n] for part in noise])
            update(list(map(laid_out_like, parameters, gradients)), rate)
            logits.append(z)
        return torch.stack(logits)

    def gradients(
        self, images: Tensor, labels: Tensor, noise: Sequence[Tensor]
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """The logits and the gradients of the module's `training_step`."""
        model = self.model
        seeds.set_dropout_noise(model, noise)
        if not model.automatic_optimization:
            return model.backpropagate(images, labels)  # type: ignore[no-any-return]
        loss = model.loss(logits := model(images), labels)
        with torch.autocast(images.device.type, enabled=False):
            parameters = list(model.parameters())
            return logits.detach(), torch.autograd.grad(loss, parameters, materialize_grads=True)

    def _precision(self) -> AbstractContextManager[object]:
        trainer = self.model.trainer
        return (
            trainer.precision_plugin.forward_context()
            if "mixed" in trainer.precision
            else nullcontext()
        )
