"""A split's tensors, and the seeded choice of its images."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mnist_lit.formats.copies import rows_in
from mnist_lit.formats.image_set import Array, ImageSet, Scale, to_unit

# A class of few groups gives one, though that is more than was asked, up to this share of it.
_LARGEST_SHARE = 0.35


@dataclass(frozen=True)
class Samples:
    """Images that have not been gathered yet."""

    pixels: Tensor  # (all of the source, C, H, W), upright and as compact as in the source
    scale: Scale
    labels: Tensor  # (all of the source,)
    indices: Tensor  # (N,) the images that are meant
    # From indices to what a model takes in place of those pixels, such as a backbone's features.
    load: Callable[[Tensor], Tensor] | None = field(default=None, kw_only=True)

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
        return rows_in(known.as_stored(), self.as_stored())

    def as_stored(self) -> tuple[Array, Scale]:
        pixels = self.pixels if len(self) == len(self.pixels) else self.pixels[self.indices]
        return pixels.cpu().numpy(), self.scale

    def gather(self) -> tuple[Tensor, Tensor]:
        """Images (N, C, H, W) in 0..1, and labels (N,)."""
        labels = self.labels[self.indices]
        if self.load:
            return self.load(self.indices), labels
        return to_unit(self.pixels.index_select(0, self.indices), self.scale), labels


@dataclass(frozen=True)
class Split(Samples):
    source: ImageSet
    notes: tuple[str, ...] = ()  # What was converted.


def stratified_split(
    labels: Array,
    groups: Array,
    fraction: float,
    seed: int,
    is_kept: Array | None = None,
    counts_images: bool = True,
) -> Array:
    """(N,) which images are held out. Groups stay whole, and every class keeps one for training.

    `is_kept` marks images that may not be held out.
    """
    group, strata, sizes = _strata(labels, groups, counts_images)
    by_class, counts = _shuffled_by_class(strata, seed)
    is_free = np.bincount(group, is_kept) == 0 if is_kept is not None else np.ones(len(sizes), bool)
    # Rounding the running total keeps the whole at `fraction` even where classes are tiny.
    wanted = np.diff(np.round(np.cumsum(np.bincount(strata, sizes)) * fraction), prepend=0)
    is_held_out = np.zeros(len(sizes), bool)
    for own, share in zip(np.split(by_class, np.cumsum(counts)[:-1]), wanted, strict=True):
        fits = sizes[own] <= max(2 * share, _LARGEST_SHARE * sizes[own].sum())
        free = own[is_free[own] & fits][: len(own) - 1]
        count = np.count_nonzero(np.cumsum(sizes[free]) - sizes[free] / 2 <= share)
        is_held_out[free[: max(count, int(share > 0))]] = True
    if counts_images:  # A class's images may all lie in groups of other classes.
        is_lost = np.bincount(labels, ~is_held_out[group]) == 0
        is_held_out[group[is_lost[labels]]] = False
    return is_held_out[group]


def stratified_folds(
    labels: Array, groups: Array, count: int, seed: int, counts_images: bool = True
) -> Array:
    """(N,) each image's fold. Groups stay whole, and each class is spread evenly."""
    group, strata, sizes = _strata(labels, groups, counts_images)
    order, folds = _shuffled_by_class(strata, seed)[0], np.empty(len(sizes), np.int64)
    if sizes.max() == 1:
        folds[order] = np.arange(len(sizes)) % count
        return folds[group]
    totals, of_class = [0] * count, defaultdict[int, list[int]](lambda: [0] * count)
    order = order[np.argsort(-sizes[order], kind="stable")]
    for n, stratum, size in zip(
        order.tolist(), strata[order].tolist(), sizes[order].tolist(), strict=True
    ):
        folds[n] = fold = min(zip(of_class[stratum], totals, range(count), strict=True))[2]
        of_class[stratum][fold] += size
        totals[fold] += size
    return folds[group]


def _strata(labels: Array, groups: Array, counts_images: bool) -> tuple[Array, Array, Array]:
    """Each image's group from 0, and each group's rarest class and its size."""
    _, firsts, group, sizes = np.unique(groups, True, True, True)
    if not counts_images:
        return group, labels[firsts], np.ones_like(sizes)
    order = np.lexsort((np.bincount(labels)[labels], group))
    return group, labels[order[np.cumsum(sizes) - sizes]], sizes


def _shuffled_by_class(labels: Array, seed: int) -> tuple[Array, Array]:
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return shuffled[np.argsort(labels[shuffled], kind="stable")], np.bincount(labels)
