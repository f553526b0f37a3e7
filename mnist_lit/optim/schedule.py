"""The learning rate as a function of the step."""

import math
from typing import Any, Literal

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from mnist_lit.core.errors import require

Shape = Literal["constant", "linear", "cosine"]


class Schedule(LRScheduler):
    """The rate follows from the step, so a new rate or a longer run takes effect on resume.

    A rate that is set on the optimizer holds, and the schedule goes on in proportion to it.
    """

    def __init__(
        self, optimizer: Optimizer, shape: Shape, warmup: float, steps: float, start: int = 0
    ) -> None:
        require(
            shape == "constant" or 0 <= steps < math.inf,
            f"a {shape} schedule needs to know the run's length. "
            "Set trainer.max_epochs or trainer.max_steps, or use --model.schedule=constant.",
        )
        self.peak: float = optimizer.param_groups[0]["lr"]
        self.shares = [group["lr"] / self.peak for group in optimizer.param_groups]
        self.shape, self.warmup, self.steps = shape, warmup, steps
        # LRScheduler's own __init__ would wrap the optimizer's step, to warn of their order.
        self.optimizer, self.factor = optimizer, 1.0
        self._go_to(start)

    @property
    def current_rate(self) -> float:
        return float(self.optimizer.param_groups[0]["lr"])

    def set_peak(self, peak: float) -> None:
        if peak != self.peak:
            self.peak, self.factor = peak, 1.0
            self._go_to(self.last_epoch)

    def rate(self, step: int) -> float:
        peak = self.peak * self.factor
        if self.shape == "constant":
            return peak
        rising = round(self.warmup * self.steps)
        if step < rising:
            return peak * (step + 1) / (rising + 1)
        left = max(0.0, (self.steps - step) / max(1, self.steps - rising))
        return peak * (left if self.shape == "linear" else math.sin(left * math.pi / 2) ** 2)

    def advance(self, count: int) -> list[float]:
        """Move on by `count` steps, and return the rates of the steps passed."""
        self._follow_optimizer()
        rates = [self.rate(self.last_epoch + n) for n in range(count)]
        self._go_to(self.last_epoch + count)
        return rates

    def step(self, epoch: int | None = None) -> None:
        self._follow_optimizer()
        self._go_to(self.last_epoch + 1)

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.last_epoch, "factor": self.factor}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.factor = state_dict.get("factor", 1.0)
        self._go_to(state_dict["step"])

    def _follow_optimizer(self) -> None:
        if self.current_rate != self._last_lr[0]:
            self.factor = 1.0
            self.factor = self.current_rate / (self.rate(self.last_epoch) or self.peak)

    def _go_to(self, step: int) -> None:
        self.last_epoch = step  # PyTorch's name for the step.
        rate = self.rate(step)
        self._last_lr = [rate * share for share in self.shares]
        for group, own in zip(self.optimizer.param_groups, self._last_lr, strict=False):
            group["lr"] = own
