"""The learning rate as a function of the step."""

import math
from typing import Any, Literal, get_args

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from mnist_lit.errors import require

Shape = Literal["constant", "linear", "cosine"]


class Schedule(LRScheduler):
    """Its only state is the step, so a new rate or a longer run takes effect on resume."""

    SHAPES = get_args(Shape)

    def __init__(self, optimizer: Optimizer, shape: Shape, warmup: float, steps: float) -> None:
        require(
            shape == "constant" or 0 <= steps < math.inf,
            f"a {shape} schedule needs to know the run's length. "
            "Set trainer.max_epochs or trainer.max_steps, or use --model.schedule=constant.",
        )
        self.peak: float = optimizer.param_groups[0]["lr"]
        self.shape, self.warmup, self.steps = shape, warmup, steps
        super().__init__(optimizer)

    def rate(self, step: int) -> float:
        if self.shape == "constant":
            return self.peak
        rising = round(self.warmup * self.steps)
        if step < rising:
            return self.peak * (step + 1) / (rising + 1)
        left = max(0.0, (self.steps - step) / max(1, self.steps - rising))
        return self.peak * (left if self.shape == "linear" else math.sin(left * math.pi / 2) ** 2)

    def advance(self, count: int) -> list[float]:
        """Move on by `count` steps, and return the rates of the steps passed."""
        rates = [self.rate(self.last_epoch + n) for n in range(count)]
        self._go_to(self.last_epoch + count)
        return rates

    def step(self, epoch: int | None = None) -> None:
        self._go_to(self.last_epoch + 1)

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.last_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._go_to(state_dict["step"])

    def _go_to(self, step: int) -> None:
        self.last_epoch = step  # PyTorch's name for the step.
        self.optimizer.param_groups[0]["lr"] = rate = self.rate(step)
        self._last_lr = [rate]
