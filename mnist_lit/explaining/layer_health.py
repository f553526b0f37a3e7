"""How activations and gradients are spread over the layers, and which units have stopped."""

from dataclasses import dataclass

import torch

from mnist_lit.explaining.backprop import Backprop, Step
from mnist_lit.layers import ACTIVATIONS

_MOST_VALUES = 20_000
_FLAT = 0.05  # Of an activation's steepest slope. Where it is flatter, little gradient passes.
VANISHES = 100  # A gradient this many times smaller than the last layer's moves its weights little.


@dataclass(frozen=True)
class LayerHealth:
    name: str
    shape: str
    quantiles: list[float]  # Of its output: 1%, 25%, 50%, 75% and 99%.
    gradient_quantiles: list[float]  # The same of the size of the gradient that reaches it.
    gradient: float  # The length of that gradient, for the mean image.
    has_weights: bool
    flat: float | None  # For an activation, the share of values where it has hardly any slope.
    dead: float | None  # The share of units for which that is so on every image.


def layer_health(steps: Backprop, activation: str | None) -> list[LayerHealth]:
    return [_health(step, activation) for step in steps if step.incoming_gradient is not None]


def shrinkage(layers: list[LayerHealth]) -> float:
    """How many times smaller the gradient is at the first weights than at the last."""
    own = [layer.gradient for layer in layers if layer.has_weights] or [1]
    return own[-1] / max(own[0], 1e-30)


def _health(step: Step, activation: str | None) -> LayerHealth:
    dy, dx, cls = step.incoming_gradient, step.outgoing_gradient, type(step.layer)
    assert dy is not None
    is_activation = (
        cls in ACTIVATIONS.values()
        or cls.__module__ == "torch.nn.modules.activation"
        or f"{cls.__module__}.{cls.__name__}" == activation
    )
    flat = dead = None
    if is_activation and dx is not None and dx.shape == dy.shape and dy.ndim > 1 and dy.any():
        slope, is_known = (dx / dy).nan_to_num(0, 0, 0).abs(), dy != 0
        # A sigmoid's steepest slope is 1/4, whether or not any value lies there.
        is_flat = slope < _FLAT * max(0.25, float(slope.max()))
        flat = float(is_flat[is_known].float().mean())
        by_unit = is_flat.movedim(1 if dy.ndim == 4 else -1, 0).flatten(1)
        dead = float(by_unit.all(1).float().mean())
    shares = torch.tensor([0.01, 0.25, 0.5, 0.75, 0.99])
    values, sizes = (
        own[torch.randint(len(own), (_MOST_VALUES,))].float().quantile(shares).tolist()
        for own in (
            step.output.flatten(),
            (dy[dy != 0] if dy.any() else dy).abs().flatten() * len(dy),
        )
    )
    shape = "×".join(map(str, step.output.shape[1:]))
    length = float(dy.double().norm()) * len(dy) ** 0.5  # The loss is a mean over the images.
    has_weights = any(parameter.ndim > 1 for parameter in step.layer.parameters())
    return LayerHealth(step.name, shape, values, sizes, length, has_weights, flat, dead)
