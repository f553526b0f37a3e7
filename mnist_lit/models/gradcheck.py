"""Compare the hand-derived gradients with autograd's and with finite differences, in float64."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from mnist_lit.data import seeds
from mnist_lit.layers import ACTIVATIONS
from mnist_lit.layers.batch_norm import BatchNorm
from mnist_lit.layers.convolution import Convolution
from mnist_lit.layers.cross_entropy import CrossEntropy
from mnist_lit.layers.dense import Dense
from mnist_lit.layers.dropout import Dropout
from mnist_lit.layers.flatten import Flatten
from mnist_lit.layers.layer import Layer
from mnist_lit.layers.max_pool import MaxPool
from mnist_lit.layers.mean_pool import MeanPool
from mnist_lit.layers.network import Network
from mnist_lit.models.manual import ManualClassifier
from mnist_lit.models.manual_support import check_backward_is_complete, check_shapes

AUTOGRAD_TOLERANCE = 1e-10
DIFFERENCE_TOLERANCE = 1e-5
_PROBES = 12  # Entries of each parameter that are perturbed.
# A step that crosses a corner, of a ReLU or a maximum, spoils the difference; a smaller one then
# misses it.
_STEPS = (1e-5, 1e-6, 1e-7)


@dataclass(frozen=True)
class Check:
    """Largest errors of one gradient, as shares of its largest entry."""

    name: str
    shape: tuple[int, ...]
    autograd_error: float
    difference_error: float
    layer: str = ""  # Where it is of one layer alone.

    @property
    def passed(self) -> bool:
        return (
            self.autograd_error <= AUTOGRAD_TOLERANCE
            and self.difference_error <= DIFFERENCE_TOLERANCE
        )


def check_gradients(model: ManualClassifier, images: Tensor, labels: Tensor) -> list[Check]:
    """Hold the function that trains against the module's own `forward`."""
    model.double().train()
    check_backward_is_complete(model)
    # Blank pooling windows tie. A maximum has no slope there, so the ties are broken.
    images = images.double() + 1e-2 * torch.rand_like(images)
    seeds.set_dropout_noise(model, [part[0] for part in seeds.dropout_noise(model, 1, len(labels))])
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.ndim == 1:  # A zero bias can put a unit right on the corner.
                parameter.add_(torch.randn_like(parameter), alpha=0.01)
    named = {
        name.removeprefix("network."): parameter for name, parameter in model.named_parameters()
    }
    return _compare(
        lambda: model.loss(model(images), labels), named, model.backpropagate(images, labels)[1]
    )


def check_own_layers(model: ManualClassifier, images: Tensor) -> list[Check]:
    """Each kind of layer that is not of this package, alone, at the size that it has here."""
    check_backward_is_complete(model)
    network = cast(Network, model.network)
    with torch.no_grad(), network.recording() as tape:
        model(images[:8].to(model.dtype))
    own = {
        type(layer).__name__: (copy.deepcopy(layer), tuple(x.shape))
        for layer, x in zip(network, tape, strict=False)
        if not type(layer).__module__.startswith("mnist_lit.")
    }
    return [check for name, part in own.items() for check in _check_layer(name, *part)]


def check_layers() -> list[Check]:
    """Each kind of layer alone, on small random inputs: its dX and its parameters' gradients."""
    rows, images, dropout = (4, 6), (3, 2, 7, 6), Dropout(0.3, 6)
    dropout.noise = torch.randint(-(2**15), 2**15, rows, dtype=torch.int16)
    layers: dict[str, tuple[Layer, tuple[int, ...]]] = {
        "dense": (Dense(6, 5), rows),
        **{name: (activation(), rows) for name, activation in ACTIVATIONS.items()},
        "dropout": (dropout, rows),
        "flatten": (Flatten(channels_last=True), images),
        "convolution": (Convolution(2, 3, 3), images),
        "strided convolution": (Convolution(2, 3, 5, stride=2), images),
        "max pooling": (MaxPool(), images),
        "mean pooling": (MeanPool(), images),
        "batch norm": (BatchNorm(2), images),
    }
    z = _random(rows)
    labels = torch.randint(rows[1], rows[:1])
    loss = CrossEntropy(0.1)
    return [
        *(
            check
            for name, (layer, shape) in layers.items()
            for check in _check_layer(name, layer, shape)
        ),
        *_compare(
            lambda: loss.forward(z, labels, 4),
            {"cross-entropy: input": z},
            [loss.backward(z.detach(), labels, 4)],
        ),
    ]


def _random(shape: Sequence[int]) -> Tensor:
    return torch.randn(*shape, dtype=torch.float64, requires_grad=True)


def _check_layer(name: str, layer: Any, shape: tuple[int, ...]) -> list[Check]:
    # Some values are large, for a layer that is cut off somewhere.
    x = (_random(shape) * (1 + 9 * (torch.rand(shape) < 0.2))).detach().requires_grad_()
    with torch.no_grad():
        for parameter in layer.double().parameters():
            parameter.normal_()
        dy = _random((y := layer(x)).shape)
        own, dx = layer.parameter_gradients(dy.clone(), x), layer.backward(dy.clone(), x, y)
    check_shapes(layer, own, dx, x)
    by_hand = [*own, dx]
    named = {
        f"{name}: {part}": tensor for part, tensor in (*layer.named_parameters(), ("input", x))
    }
    checks = _compare(lambda: (layer(x) * dy).sum(), named, by_hand)
    return [replace(check, layer=name) for check in checks]


def _compare(
    loss: Callable[[], Tensor], named: Mapping[str, Tensor], by_hand: Sequence[Tensor]
) -> list[Check]:
    @torch.no_grad()
    def slope(entry: Tensor, step: float) -> float:
        value = entry.clone()
        entry.copy_(value + step)
        above = loss()
        entry.copy_(value - step)
        below = loss()
        entry.copy_(value)
        return float(above - below) / (2 * step)

    checks, by_autograd = [], torch.autograd.grad(loss(), list(named.values()))
    for (name, tensor), hand, auto in zip(named.items(), by_hand, by_autograd, strict=True):
        # Below this size, the rounding of the loss itself would pass for an error.
        size = max(float(auto.abs().max()), 1e-4)
        claimed = hand.detach().flatten()
        difference = 0.0
        for n in (int(claimed.abs().argmax()), *torch.randperm(len(claimed))[:_PROBES].tolist()):
            entry, least = tensor.detach()[np.unravel_index(n, tensor.shape)], math.inf
            for step in _STEPS:
                if least > 0.01 * DIFFERENCE_TOLERANCE * size:
                    least = min(least, abs(slope(entry, step) - float(claimed[n])))
            difference = max(difference, least)
        error = float((hand.detach() - auto).abs().max())
        checks.append(Check(name, tuple(tensor.shape), error / size, difference / size))
    return checks
