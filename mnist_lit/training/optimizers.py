"""SGD and AdamW on PyTorch's own fused kernels, with an entry that skips `step`'s overhead.

`step` and the fast path both go through `updater`, so they give the same weights bit for bit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Rate = float | Tensor  # A CUDA graph has to read the rate from memory.
# Takes gradients, each laid out like its parameter, and the learning rate.
Update = Callable[[list[Tensor], Rate], None]


class FusedOptimizer(torch.optim.Optimizer, ABC):
    @abstractmethod
    def updater(self, parameters: list[Tensor]) -> Update:
        """A function that makes one update, with the state and the options looked up once."""

    @property
    def options(self) -> str:
        """What an updater takes as fixed."""
        return repr([v for name, v in self.param_groups[0].items() if name not in ("params", "lr")])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        (group,) = self.param_groups
        if parameters := [p for p in group["params"] if p.grad is not None]:
            lr = group["lr"]
            if parameters[0].is_cuda:  # Rounded as in a graph.
                lr = parameters[0].new_full((), lr, dtype=torch.float32)
            self.updater(parameters)([p.grad for p in parameters], lr)
        return loss

    def _buffers(
        self, name: str, parameters: list[Tensor], zero: Callable[[Tensor], Tensor]
    ) -> list[Tensor]:
        """One tensor of state for each parameter."""
        for parameter in parameters:
            if name not in self.state[parameter]:
                self.state[parameter][name] = zero(parameter)
        return [self.state[parameter][name] for parameter in parameters]


class SGD(FusedOptimizer):
    def __init__(
        self,
        parameters: Sequence[Tensor],
        lr: float,
        momentum: float,
        nesterov: bool,
        weight_decay: float,
    ) -> None:
        options = {"momentum": momentum, "nesterov": nesterov, "weight_decay": weight_decay}
        super().__init__(parameters, {"lr": lr, **options})

    def updater(self, parameters: list[Tensor]) -> Update:
        group, weights = self.param_groups[0], [p.detach() for p in parameters]
        momentum, weight_decay = group["momentum"], group["weight_decay"]
        if not (momentum or weight_decay or weights[0].is_cuda):  # It wakes no threads for a bias.
            return lambda gradients, lr: torch._foreach_add_(weights, gradients, alpha=-float(lr))
        speeds = self._buffers("momentum_buffer", parameters, torch.zeros_like) if momentum else []
        return lambda gradients, lr: torch._fused_sgd_(
            weights,
            gradients,
            speeds,
            weight_decay=weight_decay,
            momentum=momentum,
            lr=lr,
            dampening=0.0,
            nesterov=group["nesterov"] and momentum > 0,
            maximize=False,
            is_first_step=False,
        )


class AdamW(FusedOptimizer):
    def __init__(
        self,
        parameters: Sequence[Tensor],
        lr: float,
        betas: tuple[float, float],
        weight_decay: float,
    ) -> None:
        # `capturable` makes load_state_dict put the step counts on the parameters' device.
        options = {"betas": betas, "weight_decay": weight_decay, "capturable": True}
        super().__init__(parameters, {"lr": lr, **options})

    def updater(self, parameters: list[Tensor]) -> Update:
        group, weights = self.param_groups[0], [p.detach() for p in parameters]
        steps = self._buffers("step", parameters, lambda p: p.new_zeros((), dtype=torch.float32))
        means = self._buffers("exp_avg", parameters, torch.zeros_like)
        squares = self._buffers("exp_avg_sq", parameters, torch.zeros_like)
        ones = [torch.ones_like(steps[0])] * len(steps)  # A plain 1 is wrapped anew for each count.

        def update(gradients: list[Tensor], lr: Rate) -> None:
            torch._foreach_add_(steps, ones)
            torch._fused_adamw_(
                weights,
                gradients,
                means,
                squares,
                [],
                steps,
                lr=lr,
                beta1=group["betas"][0],
                beta2=group["betas"][1],
                weight_decay=group["weight_decay"],
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )

        return update
