"""SGD and AdamW on PyTorch's own fused kernels, with an entry that skips `step`'s overhead.

`step` and the fast path both go through `apply`, so they give the same weights bit for bit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Rate = float | Tensor  # A CUDA graph has to read the rate from memory.


class FusedOptimizer(torch.optim.Optimizer, ABC):
    @abstractmethod
    def apply(self, parameters: list[Tensor], gradients: list[Tensor], lr: Rate) -> None:
        """Update once, under `torch.no_grad()`. Each gradient is laid out like its parameter."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        (group,) = self.param_groups
        if parameters := [p for p in group["params"] if p.grad is not None]:
            device = parameters[0].device
            lr = (
                torch.full((), group["lr"], device=device) if parameters[0].is_cuda else group["lr"]
            )
            with torch.no_grad():
                self.apply(parameters, [p.grad for p in parameters], lr)
        return loss

    def _buffers(self, name: str, parameters: list[Tensor]) -> list[Tensor]:
        """One tensor of state for each parameter, zero at first."""
        states = [self.state[parameter] for parameter in parameters]
        for parameter, state in zip(parameters, states, strict=True):
            if name not in state:
                is_count = name == "step"
                state[name] = (
                    torch.zeros((), device=parameter.device)
                    if is_count
                    else torch.zeros_like(parameter)
                )
        return [state[name] for state in states]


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

    def apply(self, parameters: list[Tensor], gradients: list[Tensor], lr: Rate) -> None:
        group = self.param_groups[0]
        momentum, weight_decay = group["momentum"], group["weight_decay"]
        if not (momentum or weight_decay or isinstance(lr, Tensor)):
            torch._foreach_add_(parameters, gradients, alpha=-lr)  # Wakes no threads for a bias.
            return
        torch._fused_sgd_(
            parameters,
            gradients,
            self._buffers("momentum_buffer", parameters) if momentum else [],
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

    def apply(self, parameters: list[Tensor], gradients: list[Tensor], lr: Rate) -> None:
        group, steps = self.param_groups[0], self._buffers("step", parameters)
        torch._foreach_add_(steps, 1)
        torch._fused_adamw_(
            parameters,
            gradients,
            self._buffers("exp_avg", parameters),
            self._buffers("exp_avg_sq", parameters),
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
