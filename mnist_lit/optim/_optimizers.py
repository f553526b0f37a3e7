"""SGD, AdamW and Muon, with an entry that skips the 20 µs that torch.optim adds to a step.

`step` and the eager engines go through `updater`, which calls PyTorch's own fused kernels. Those
cannot be compiled, so `rule` spells the same update out for one weight.

The file is private so that LightningCLI's `--optimizer=SGD` means only torch's class.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from mnist_lit.core.errors import require

_EPSILON = 1e-8
Rate = float | Tensor  # A CUDA graph has to read the rate from memory.
# Takes gradients, each laid out like its parameter, and the learning rate.
Update = Callable[[list[Tensor], Rate], None]


class FusedOptimizer(torch.optim.Optimizer, ABC):
    STEP_VALUES = 1  # Numbers in a row of `advance`.

    @abstractmethod
    def updater(self, parameters: list[Tensor]) -> Update:
        """A function that makes one update, with the state and the options looked up once."""

    @abstractmethod
    def buffers(self, parameters: list[Tensor]) -> list[list[Tensor]]:
        """For each kind of state, such as the momentum buffer, one tensor a parameter."""

    @abstractmethod
    def rule(self, w: Tensor, dw: Tensor, state: list[Tensor], step: list[Tensor]) -> list[Tensor]:
        """The new weight and state. `step` is one row of `advance`."""

    def advance(self, rates: list[float]) -> list[tuple[float, ...]]:
        """Count steps that `rule` is about to make, and return what it needs to know of each."""
        return [(rate,) for rate in rates]

    @property
    def options(self) -> str:
        """What an updater takes as fixed."""
        return repr([v for name, v in self.param_groups[0].items() if name not in ("params", "lr")])

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        require(len(self.param_groups) == 1, "this optimizer takes a single group of parameters.")
        group = self.param_groups[0]
        if parameters := [p for p in group["params"] if p.grad is not None]:
            lr = group["lr"]
            if parameters[0].is_cuda:  # Rounded as in a graph.
                lr = parameters[0].new_full((), lr, dtype=torch.float32)
            self.updater(parameters)([p.grad for p in parameters], lr)
        return loss

    def _state(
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
        if not (momentum or weight_decay or weights[0].is_cuda):  # No threads for small tensors.
            return lambda gradients, lr: torch._foreach_add_(weights, gradients, alpha=-float(lr))
        momentum_buffers = self.buffers(parameters)[0] if momentum else []
        return lambda gradients, lr: torch._fused_sgd_(
            weights,
            gradients,
            momentum_buffers,
            weight_decay=weight_decay,
            momentum=momentum,
            lr=lr,
            dampening=0.0,
            nesterov=group["nesterov"] and momentum > 0,
            maximize=False,
            is_first_step=False,
        )

    def buffers(self, parameters: list[Tensor]) -> list[list[Tensor]]:
        has_momentum = self.param_groups[0]["momentum"]
        return (
            [self._state("momentum_buffer", parameters, torch.zeros_like)] if has_momentum else []
        )

    def rule(self, w: Tensor, dw: Tensor, state: list[Tensor], step: list[Tensor]) -> list[Tensor]:
        group, (lr,) = self.param_groups[0], step
        if group["weight_decay"]:
            dw = dw + w * group["weight_decay"]
        if not state:
            return [w - lr * dw]
        momentum_buffer = state[0] * group["momentum"] + dw
        return [
            w
            - lr
            * (dw + momentum_buffer * group["momentum"] if group["nesterov"] else momentum_buffer),
            momentum_buffer,
        ]


class AdamW(FusedOptimizer):
    STEP_VALUES = 3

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
        steps, (means, squares) = self._steps(parameters), self.buffers(parameters)

        def update(gradients: list[Tensor], lr: Rate) -> None:
            torch._foreach_add_(steps, 1)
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
                eps=_EPSILON,
                amsgrad=False,
                maximize=False,
            )

        return update

    def buffers(self, parameters: list[Tensor]) -> list[list[Tensor]]:
        return [
            self._state(name, parameters, torch.zeros_like) for name in ("exp_avg", "exp_avg_sq")
        ]

    def rule(self, w: Tensor, dw: Tensor, state: list[Tensor], step: list[Tensor]) -> list[Tensor]:
        (beta1, beta2), (decay, size, unbias) = self.param_groups[0]["betas"], step
        mean = state[0] * beta1 + dw * (1 - beta1)
        square = state[1] * beta2 + dw * dw * (1 - beta2)
        return [w * decay - size * mean / (square.sqrt() * unbias + _EPSILON), mean, square]

    def advance(self, rates: list[float]) -> list[tuple[float, ...]]:
        group = self.param_groups[0]
        (beta1, beta2), steps = group["betas"], self._steps(group["params"])
        first = int(steps[0]) + 1
        torch._foreach_add_(steps, len(rates))
        return [
            (1 - lr * group["weight_decay"], lr / (1 - beta1**t), (1 - beta2**t) ** -0.5)
            for t, lr in enumerate(rates, first)
        ]

    def _steps(self, parameters: list[Tensor]) -> list[Tensor]:
        return self._state("step", parameters, lambda p: p.new_zeros((), dtype=torch.float32))


class Muon(AdamW):
    """Convolution kernels move by their momentum made orthogonal, and all else by AdamW.

    The method is Keller Jordan's. It gives every direction of a kernel the same step size.
    """

    GAIN = 8  # The kernels' rate, as a multiple of AdamW's.

    def updater(self, parameters: list[Tensor]) -> Update:
        group, is_kernel = self.param_groups[0], [p.ndim == 4 for p in parameters]
        kernels = list(compress(parameters, is_kernel))
        others = [p for p in parameters if p.ndim != 4]
        momentum_buffers = self._state("momentum_buffer", kernels, torch.zeros_like)
        adamw, momentum = super().updater(others) if others else None, group["betas"][0]

        @torch.no_grad()
        def update(gradients: list[Tensor], lr: Rate) -> None:
            if adamw:
                adamw([g for g in gradients if g.ndim != 4], lr)
            rate = self.GAIN * lr
            for kernel, momentum_buffer, dk in zip(
                kernels, momentum_buffers, compress(gradients, is_kernel), strict=True
            ):
                ahead = dk.add(momentum_buffer.mul_(momentum).add_(dk), alpha=momentum).permute(
                    0, 2, 3, 1
                )
                move = _orthogonal(ahead.flatten(1)).reshape(ahead.shape).permute(0, 3, 1, 2)
                kernel.mul_(1 - rate * group["weight_decay"]).sub_(move.mul_(rate))

        return update


def laid_out_like(parameter: Tensor, gradient: Tensor) -> Tensor:
    """With the parameter's strides and type, as autograd ensures and fused kernels assume."""
    if gradient.stride() == parameter.stride() and gradient.dtype is parameter.dtype:
        return gradient
    return torch.empty_like(parameter).copy_(gradient)


def _orthogonal(matrix: Tensor) -> Tensor:
    """Push the singular values towards 1, by three steps of a Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T
    x: Tensor = matrix / (matrix.norm() + 1e-7)
    for _ in range(3):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
