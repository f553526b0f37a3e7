"""Tell images that are unlike the training data, by distance in the network's own features."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

FLAGGED = 0.02  # The share of validation images that are called unfamiliar.
_CENTRES, _DIRECTIONS, _WIDEST = 128, 64, 512


@dataclass(frozen=True)
class Familiarity:
    """Cluster centres of the training images' features. More images do not make it larger."""

    mean: Tensor  # (F,)
    scale: Tensor  # (F,)
    directions: Tensor  # (F, D) the principal components
    stretch: Tensor  # (D,) how much more each counts than all other directions do
    centres: Tensor  # (K, D)
    threshold: Tensor  # ()

    @classmethod
    def of(cls, training: Tensor, held_out: Tensor) -> Self:
        """From features (N, F). The held-out ones set the threshold."""
        mean, spread = training.mean(0), training.std(0, correction=0)
        scale = 1 / (spread + 0.1 * spread.mean() + 1e-12)
        standard = (training - mean) * scale
        variances, vectors = torch.linalg.eigh(standard.T @ standard / len(standard))
        count = min(_DIRECTIONS, len(training) // 4 + 1, len(mean))
        # Whitening, in which the minor directions share their mean variance.
        rest = variances[:-count].mean() if count < len(mean) else variances.min()
        stretch = ((rest.clamp(min=0) + 1e-4) / (variances[-count:].clamp(min=0) + 1e-4)).sqrt()
        directions = vectors[:, -count:].contiguous()
        centres = _k_means(standard @ directions * stretch, min(_CENTRES, len(training) // 8 + 1))
        distances = cls(mean, scale, directions, stretch, centres, mean[0]).distances(held_out)
        rank = min(math.ceil((len(distances) + 1) * (1 - FLAGGED)), len(distances))
        return cls(
            mean, scale, directions, stretch, centres, 1.001 * distances.kthvalue(rank).values
        )

    def distances(self, features: Tensor) -> Tensor:
        """(N,) the squared Mahalanobis distance to the nearest centre, up to a factor."""
        standard = (features - self.mean) * self.scale
        major = standard @ self.directions
        minor = standard.square().sum(1) - major.square().sum(1)
        return minor + _squared_distances(major * self.stretch, self.centres).amin(1)

    def is_unfamiliar(self, features: Tensor) -> Tensor:
        return self.distances(features) > self.threshold


def layers_with_weights(network: nn.Module) -> list[nn.Module]:
    return [m for m in network.modules() if any(p.ndim > 1 for p in m.parameters(recurse=False))]


@contextmanager
def recording_features(network: nn.Module) -> Iterator[list[Tensor]]:
    """Collect the output (N, width) of each layer that has parameters, as the network runs.

    Early layers see colour and texture, and late ones shape, so all of them count.
    """
    found: list[Tensor] = []
    thread = threading.get_ident()  # Others may run the same network meanwhile.

    def record(module: nn.Module, inputs: object, output: object) -> None:
        if not isinstance(output, Tensor) or threading.get_ident() != thread:
            return
        if output.ndim == 4:
            found.extend([output.mean((2, 3)), output.square().mean((2, 3)).add(1e-12).sqrt()])
        else:
            found.append(output.flatten(1)[:, :_WIDEST])

    layers = layers_with_weights(network)
    handles = [layer.register_forward_hook(record) for layer in layers[:: 1 + len(layers) // 12]]
    try:
        yield found
    finally:
        for handle in handles:
            handle.remove()


def _squared_distances(points: Tensor, centres: Tensor) -> Tensor:
    return points.square().sum(1, keepdim=True) - 2 * points @ centres.T + centres.square().sum(1)


def _k_means(points: Tensor, count: int) -> Tensor:
    centres = points[torch.linspace(0, len(points) - 1, count).long()]
    for _ in range(5):
        nearest = _squared_distances(points, centres).argmin(1)
        sums, sizes = centres.index_add(0, nearest, points), nearest.bincount(minlength=count)
        centres = sums / (sizes[:, None] + 1)  # A centre counts once itself, so none is empty.
    return centres
