"""Groups of related images, which a split must keep on one side."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from mnist_lit.core.errors import UserError, require
from mnist_lit.formats.duplicates import Pairs
from mnist_lit.formats.image_set import Array, ImageSet
from mnist_lit.formats.sequences import find_sequences

# Chains of look-alikes could swallow a class, so a group of near-duplicates stops growing at this
# share of its class, or at this many images if that is more.
_LARGEST_SHARE, _LARGEST_COUNT = 0.1, 12


@dataclass(frozen=True, eq=False)
class Groups:
    first: Array  # (N,) for each image, the lowest index in its group
    # Indices that are never held out, since the run that this one starts from trained on them.
    trained_on: Array = field(default_factory=lambda: np.empty(0, np.int64))
    counts_images: bool = True  # The splits of checkpoint format 2 counted a group as one image.
    description: str = ""

    @classmethod
    def from_state(cls, state: dict[str, Any], size: int) -> Self:
        (first := np.arange(size))[state["members"].numpy()] = state["first"].numpy()
        trained_on = np.flatnonzero(np.unpackbits(state["trained_on"].numpy()))
        return cls(first, trained_on, state["counts_images"])

    def state(self) -> dict[str, Any]:
        """For a checkpoint, so that its split never depends on finding the groups again."""
        members = np.flatnonzero(self.first != np.arange(len(self.first)))
        arrays = {
            "members": members.astype(np.int32),
            "first": self.first[members].astype(np.int32),
            "trained_on": np.packbits(np.bincount(self.trained_on).astype(bool)),
        }
        return {
            "counts_images": self.counts_images,
            **{k: torch.from_numpy(v) for k, v in arrays.items()},
        }

    def with_trained_on(self, is_trained_on: Array) -> Self:
        return replace(
            self, trained_on=np.flatnonzero(np.isin(self.first, self.first[is_trained_on]))
        )


def find_groups(images: ImageSet, copies: Array, pairs: Pairs, named: dict[str, Array]) -> Groups:
    """From exact `copies`, near-duplicate `pairs`, and `named` groups or else sequences."""
    assert images.labels is not None
    codes, size, partitions, found = images.labels.codes, len(images), [], []
    for name, values in named.items():
        require(len(values) == size, f"there are {size:,} images, but {len(values):,} groups.")
        partitions.append(_numbered(values))
        found.append(f"{len(np.unique(partitions[-1])):,} groups by {name}")
    if not named and (sequences := find_sequences(images)) is not None:
        partitions.append(sequences)
        found.append(f"{len(np.unique(sequences)):,} sequences")
    before = connected(partitions) if partitions else np.arange(size)
    # Among groups even copies have a limit, or a few blank images would tie them all into one.
    same = np.column_stack([copies, np.arange(size)])[copies != np.arange(size)]
    most = max(_LARGEST_SHARE * size, 2 * np.bincount(before).max())
    first = _joined(
        before if partitions else copies, np.r_[same, pairs.reported], np.full(size, most)
    )
    limits = np.maximum(_LARGEST_COUNT, _LARGEST_SHARE * np.bincount(codes))[codes]
    first = _joined(first, pairs.indices, limits)
    if count := len(np.unique(before)) - len(np.unique(first)):
        found.append(f"{count:,} links between look-alikes")
    return Groups(first, description=", ".join(found))


def named_groups(images: ImageSet, pattern: str | None, given: Any) -> dict[str, Array]:
    """(N,) values by name: those from Python, a pattern's matches, or a table's columns."""
    if given is not None:
        require(
            not isinstance(given, str),
            "`groups` has a value for each image. A column's name goes in data.group_column.",
        )
        return {"`groups`": np.asarray(given).ravel()}
    if pattern is None:
        return dict(images.groups)
    require(
        not images.place_kind, f"--data.group_pattern is for paths, and {images.path} has none."
    )
    root = images.path if images.path.is_dir() else images.path.parent
    paths = [
        str(path)
        .replace("\\", "/")
        .removeprefix(f"{root.absolute().as_posix()}/")
        .removeprefix(f"{root.as_posix()}/")
        for path in images.positions
    ]
    try:
        matches = list(map(re.compile(pattern).search, paths))
    except re.error as error:
        raise UserError(f"--data.group_pattern is no regular expression: {error}.") from error
    if None in matches:
        raise UserError(f"--data.group_pattern does not match {paths[matches.index(None)]}.")
    found = np.array([str(match.groups() or match[0]) for match in matches if match])
    return {**images.groups, "--data.group_pattern": found}


def connected(partitions: list[Array]) -> Array:
    """(N,) the lowest index that each image is linked to, by a shared number in any partition."""
    first = np.arange(len(partitions[0]))
    while True:
        before = first
        for numbers in partitions:
            lowest = np.full(numbers.max() + 1, len(first))
            np.minimum.at(lowest, numbers, first)
            first = lowest[numbers]
        if np.array_equal(first := first[first], before):
            return first


def _numbered(values: Array) -> Array:
    """An image with no value is in a group of its own."""
    text = values.astype(str)
    numbers = np.unique(text, return_inverse=True)[1]
    is_missing = np.isin(text, ("", "nan", "None", "NA", "<NA>"))
    return np.where(is_missing, len(text) + np.arange(len(text)), numbers)


def _joined(first: Array, pairs: Array, limits: Array) -> Array:
    """Union-find over `pairs` (M, 2), in order, while a group stays within its image's limit."""
    parent, size = first.tolist(), np.bincount(first, minlength=len(first)).tolist()
    limit = limits.tolist()

    def root(n: int) -> int:
        while parent[n] != n:
            parent[n] = parent[parent[n]]
            n = parent[n]
        return n

    for a, b in pairs.tolist():
        a, b = sorted((root(a), root(b)))
        if a != b and size[a] + size[b] <= limit[a]:
            parent[b], size[a] = a, size[a] + size[b]
    return np.array(list(map(root, range(len(parent)))))
