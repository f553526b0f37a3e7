"""A split's tensors, and the seeded choice of its rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mnist_lit.files.image_set import Array, ImageSet, Scale


@dataclass(frozen=True)
class Split:
    source: ImageSet
    pixels: Tensor  # (all rows of the file, 1, H, W), upright and as compact as in the file
    labels: Tensor  # (all rows of the file,)
    rows: Tensor  # (N,) the rows that belong to this split
    scale: Scale

    def __len__(self) -> int:
        return len(self.rows)

    def to(self, device: torch.device) -> Self:
        pixels, labels, rows = (t.to(device) for t in (self.pixels, self.labels, self.rows))
        return replace(self, pixels=pixels, labels=labels, rows=rows)

    def gather(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Images (n, 1, H, W) in 0..1 and labels (n,) for rows of the file."""
        return to_unit(self.pixels.index_select(0, rows), self.scale), self.labels[rows]


def to_unit(pixels: Tensor, scale: Scale) -> Tensor:
    """Bring pixels from their scale to float32 in 0..1."""
    low, high = scale
    images = pixels.to(torch.float32, copy=True)
    return (images.sub_(low) if low else images).div_(high - low)


def stratified_split(labels: Array, fraction: float, seed: int) -> tuple[Array, Array]:
    """Return training and validation rows. Every class keeps at least one training row."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    counts = np.bincount(labels)
    # Rounding the running total keeps the whole at `fraction` even where classes are tiny.
    wanted = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0)
    rank_in_class = np.arange(len(labels)) - np.repeat(np.cumsum(counts) - counts, counts)
    held_out = np.zeros(len(labels), bool)
    held_out[by_class] = rank_in_class < np.repeat(np.minimum(wanted, counts - 1), counts)
    return np.flatnonzero(~held_out), np.flatnonzero(held_out)
