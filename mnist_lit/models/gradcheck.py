"""Compare the hand-derived gradients with autograd's and with finite differences, in float64."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mnist_lit.models.manual_mlp import ManualMLP

AUTOGRAD_TOLERANCE = 1e-10
DIFFERENCE_TOLERANCE = 1e-5
_PROBES = 12  # Entries of each parameter that are nudged.
# A nudge that crosses a ReLU's corner spoils the difference; a smaller one then misses it.
_STEPS = (1e-5, 1e-6, 1e-7)


@dataclass(frozen=True)
class Check:
    """Largest errors of one parameter's gradient, as shares of its largest entry."""

    name: str
    shape: tuple[int, ...]
    autograd_error: float
    difference_error: float

    @property
    def passed(self) -> bool:
        return (
            self.autograd_error <= AUTOGRAD_TOLERANCE
            and self.difference_error <= DIFFERENCE_TOLERANCE
        )


def check_gradients(model: ManualMLP, images: Tensor, labels: Tensor) -> list[Check]:
    """Check the very function that training calls. The model is converted to float64."""
    model.double()
    model.dropout.start(images.device, rank=0, processes=1)
    x = model.network_input(images.double())

    def loss() -> Tensor:
        model.dropout.reseed(0, 0)  # The same masks every time.
        return model.loss(x, labels, len(labels))[0]

    with torch.no_grad():
        for _, bias in model.network.weights():  # A zero bias can put a unit right on the corner.
            bias.add_(torch.randn_like(bias), alpha=0.01)
    model.dropout.reseed(0, 0)
    _, by_hand = model.learner()(x, labels)
    by_autograd = torch.autograd.grad(loss(), list(model.parameters()))

    @torch.no_grad()
    def slope(entry: Tensor, step: float) -> float:
        value = entry.clone()
        entry.copy_(value + step)
        above = loss()
        entry.copy_(value - step)
        below = loss()
        entry.copy_(value)
        return float(above - below) / (2 * step)

    checks = []
    for (name, parameter), hand, auto in zip(
        model.named_parameters(), by_hand, by_autograd, strict=True
    ):
        # Below this size, the rounding of the loss itself would pass for an error.
        size = max(float(auto.abs().max()), 1e-4)
        entries, claimed = parameter.detach().view(-1), hand.flatten()
        probes = [int(claimed.abs().argmax()), *torch.randperm(len(entries))[:_PROBES].tolist()]
        difference = max(
            min(abs(slope(entries[n], step) - float(claimed[n])) for step in _STEPS) for n in probes
        )
        error = float((hand - auto).abs().max())
        checks.append(Check(name, tuple(parameter.shape), error / size, difference / size))
    return checks
