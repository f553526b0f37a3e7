"""Find near-duplicates: resized, recompressed, mirrored or slightly changed copies of an image.

Two images are near-duplicates if their thumbnails are far closer to each other than either is to
its other neighbours. So the measure adapts to data in which all images look alike. Neighbours are
sought within the leaves of random projection trees, which takes time in proportion to N log N.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mnist_lit.formats.image_set import Array, Scale, in_blocks

_SIDE = 8
_LEAF, _TREES = 128, 3
_ALL_PAIRS = 4096  # Up to so many images, every pair is compared.
_NEIGHBOUR = 12  # The distance to this neighbour says how crowded an image's surroundings are.
# Of an image with many copies, that neighbour is a copy too. So a share of a further one counts.
_FAR_NEIGHBOUR, _FAR_SHARE = 64, 0.4
# Shares of that distance. Under the first, a pair is reported: recompressed and resized photos give
# under 0.15, and one MNIST digit in a thousand has a neighbour so close. Under the second, it is
# kept on one side of a split, where a false pair does no harm.
REPORTED, RELATED = 0.25, 0.55
_SAME = 0.04  # Thumbnails this close are related however many there are.
_FLAT = 0.004  # A thumbnail with less contrast than this shows only noise.


@dataclass(frozen=True)
class Pairs:
    """The closest come first."""

    indices: Array  # (M, 2)
    ratios: Array  # (M,) their distance, as a share of the distance to their other neighbours

    @classmethod
    def among(cls, sources: Sequence[tuple[Array, Scale]]) -> Self:
        """For images (N, C, H, W) of one size, numbered through all the sources."""
        small = np.concatenate([thumbnails(pixels, scale) for pixels, scale in sources])
        usable = np.flatnonzero(small.any(1))
        if len(usable) < 4:
            return cls(np.empty((0, 2), int), np.empty(0))
        first, second, distance, spacing = _close_pairs(small[usable])
        ratios = distance / np.minimum(spacing[first], spacing[second]).clip(1e-6)
        ratios = np.where(distance < _SAME, np.minimum(ratios, 0.99 * RELATED), ratios)
        order = np.argsort(ratios, kind="stable")[: np.count_nonzero(ratios < RELATED)]
        return cls(usable[np.column_stack([first, second])[order]], ratios[order])

    @property
    def reported(self) -> Array:
        return self.indices[self.ratios < REPORTED]


def thumbnails(pixels: Array, scale: Scale) -> Array:
    """(N, 64) grey, with mean 0 and length 1, so that brightness and contrast do not count."""
    down, across = (_averaging(side) for side in pixels.shape[2:])
    parts = [(down @ (block @ across.T).sum(1)) for block in in_blocks(pixels)]
    small = np.concatenate(parts).reshape(len(pixels), -1) / np.float32(
        pixels.shape[1] * (scale[1] - scale[0])
    )
    small -= small.mean(1, keepdims=True)
    lengths = np.linalg.norm(small, axis=1, keepdims=True)
    return np.asarray(
        small * np.where(lengths > _FLAT * _SIDE, 1 / lengths.clip(1e-9), 0), np.float32
    )


def _averaging(side: int) -> Array:
    """(8, side) each pixel's share of each cell."""
    edges = np.linspace(0, side, _SIDE + 1)
    shares = np.diff((edges[:, None] - np.arange(side)).clip(0, 1), axis=0)
    return np.asarray(shares / shares.sum(1, keepdims=True), np.float32)


def _close_pairs(small: Array) -> tuple[Array, Array, Array, Array]:
    """Candidate pairs with their distances, and for each image the distance to its neighbours."""
    images = small.reshape(-1, _SIDE, _SIDE)
    left, right = images[..., : _SIDE // 2], images[..., : _SIDE // 2 - 1 : -1]
    # Mirroring keeps the first part, and changes the sign of the second.
    even, odd = (
        (left + way * right).reshape(len(small), -1) * np.float32(0.5**0.5) for way in (1, -1)
    )
    rng, spacing, found = np.random.default_rng(0), np.full(len(small), 2, np.float32), []
    for _ in range(1 if len(small) <= _ALL_PAIRS else _TREES):
        leaves = _leaves(even, rng)
        for batch in np.array_split(leaves, -(-leaves.size * leaves.shape[1] // 2**19))[
            : len(leaves)
        ]:
            a, b = even[batch], odd[batch]
            similarity = a @ a.swapaxes(1, 2) + np.abs(b @ b.swapaxes(1, 2))  # (leaves, n, n)
            # The nearest is the image itself.
            ranks = [-min(n, batch.shape[1] // 2) - 1 for n in (_NEIGHBOUR, _FAR_NEIGHBOUR)]
            ranked = _distance(np.sort(similarity, axis=2)[..., ranks])
            near = np.maximum(ranked[..., 0], _FAR_SHARE * ranked[..., 1])
            spacing[batch] = np.minimum(spacing[batch], near)
            least = 1 - np.maximum(RELATED * near, _SAME) ** 2 / 2
            leaf, i, j = np.unravel_index(
                np.flatnonzero(similarity > least[..., None]), similarity.shape
            )
            # Of a crowd of equal images, a chain of pairs is enough.
            is_kept = (batch[leaf, i] != batch[leaf, j]) & (i < j)
            leaf, i, j = leaf[is_kept], i[is_kept], j[is_kept]
            place = leaf * batch.shape[1] + i
            is_kept = np.arange(len(place)) - np.searchsorted(place, place) < _NEIGHBOUR
            leaf, i, j = leaf[is_kept], i[is_kept], j[is_kept]
            found.append((batch[leaf, i], batch[leaf, j], _distance(similarity[leaf, i, j])))
    first, second, distance = map(np.concatenate, zip(*found, strict=True))
    return first, second, distance, spacing


def _leaves(points: Array, rng: np.random.Generator) -> Array:
    """(leaves, n) indices. Each level halves a node along the line between two of its points."""
    levels = 0 if len(points) <= _ALL_PAIRS else int(np.ceil(np.log2(len(points) / _LEAF)))
    nodes = np.resize(rng.permutation(len(points)), -(-len(points) // 2**levels) * 2**levels)[None]
    for _ in range(levels):
        ends = points[
            np.take_along_axis(nodes, rng.integers(nodes.shape[1], size=(len(nodes), 2)), 1)
        ]
        along = (points[nodes] @ (ends[:, 0] - ends[:, 1])[..., None])[..., 0]
        halves = np.argpartition(along, nodes.shape[1] // 2, axis=1)
        nodes = np.take_along_axis(nodes, halves, 1).reshape(2 * len(nodes), -1)
    return nodes


def _distance(similarity: Array) -> Array:
    return np.asarray(np.sqrt((2 - 2 * similarity).clip(0)))
