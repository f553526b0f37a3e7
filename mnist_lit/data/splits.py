"""A split's tensors, and the seeded choice of its images."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mnist_lit.formats.copies import rows_in
from mnist_lit.formats.image_set import Array, ImageSet, Scale, to_unit


@dataclass(frozen=True)
class Samples:
    """Images that have not been gathered yet."""

    pixels: Tensor  # (all of the source, C, H, W), upright and as compact as in the source
    scale: Scale
    labels: Tensor  # (all of the source,)
    indices: Tensor  # (N,) the images that are meant

    def __len__(self) -> int:
        return len(self.indices)

    def to(self, device: torch.device) -> Self:
        pixels, labels, indices = (t.to(device) for t in (self.pixels, self.labels, self.indices))
        return replace(self, pixels=pixels, labels=labels, indices=indices)

    def only(self, indices: Tensor) -> Self:
        return replace(self, indices=indices)

    def sample(self, values: int) -> Self:
        """Images of all classes, with no more than about so many values together."""
        by_class = self.indices[self.labels[self.indices].argsort(stable=True)]
        return self.only(by_class[:: 1 + len(self) * self.pixels[0].numel() // values])

    def indices_in(self, known: "Samples") -> Array:
        """(N,) for each image, its index among `known`, or else -1."""
        return rows_in(known._as_stored(), self._as_stored())

    def _as_stored(self) -> tuple[Array, Scale]:
        pixels = self.pixels if len(self) == len(self.pixels) else self.pixels[self.indices]
        return pixels.cpu().numpy(), self.scale

    def gather(self) -> tuple[Tensor, Tensor]:
        """Images (N, C, H, W) in 0..1, and labels (N,)."""
        return to_unit(self.pixels.index_select(0, self.indices), self.scale), self.labels[
            self.indices
        ]


@dataclass(frozen=True)
class Split(Samples):
    source: ImageSet
    notes: tuple[str, ...] = ()  # What was converted.


def stratified_split(labels: Array, copies: Array, fraction: float, seed: int) -> Array:
    """(N,) which images are held out. Every class keeps one, and copies follow their first."""
    firsts, group = np.unique(copies, return_inverse=True)
    by_class, counts = _shuffled_by_class(labels[firsts], seed)
    # Rounding the running total keeps the whole at `fraction` even where classes are tiny.
    wanted = np.diff(np.round(np.cumsum(counts) * fraction), prepend=0)
    rank_in_class = np.arange(len(firsts)) - np.repeat(np.cumsum(counts) - counts, counts)
    held_out = np.zeros(len(firsts), bool)
    held_out[by_class] = rank_in_class < np.repeat(np.minimum(wanted, counts - 1), counts)
    return held_out[group]


def stratified_folds(labels: Array, copies: Array, count: int, seed: int) -> Array:
    """(N,) each image's fold. Each class is dealt round, and copies follow their first."""
    firsts, group = np.unique(copies, return_inverse=True)
    folds = np.empty(len(firsts), np.int64)
    folds[_shuffled_by_class(labels[firsts], seed)[0]] = np.arange(len(firsts)) % count
    return folds[group]


def _shuffled_by_class(labels: Array, seed: int) -> tuple[Array, Array]:
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return shuffled[np.argsort(labels[shuffled], kind="stable")], np.bincount(labels)
