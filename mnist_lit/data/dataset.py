"""A data module's sources, read once, and all that follows from them. Jobs share one."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from mnist_lit.core.errors import require
from mnist_lit.data.groups import Groups
from mnist_lit.data.splits import stratified_folds, stratified_split
from mnist_lit.formats.copies import first_copies
from mnist_lit.formats.duplicates import Pairs
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import Array, ImageSet
from mnist_lit.formats.labels import Labels

Part = Literal["train", "val", "test"]
SplitName = Literal["train", "val", "test", "held_out"]
T = TypeVar("T")


@dataclass(frozen=True)
class SplitOptions:
    val_fraction: float
    seed: int
    fold: tuple[int, int] | None
    groups: Groups | None  # None where nothing is held out.


class Dataset:
    def __init__(self, read: Callable[[Part], ImageSet | None]) -> None:
        self._read, self._cache = read, dict[Hashable, Any]()

    def cached(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]  # type: ignore[no-any-return]

    def images(self, part: Part) -> ImageSet | None:
        return self.cached(("images", part), lambda: _checked(part, self._read(part)))

    @property
    def train(self) -> ImageSet:
        images = self.images("train")
        assert images is not None
        return images

    @property
    def labels(self) -> Labels:
        assert self.train.labels is not None
        return self.train.labels

    @property
    def copies(self) -> Array:
        """(N,) for each training image, the index of the first that is the same."""
        return self.cached("copies", lambda: first_copies(self.train.pixels))

    def near_duplicates(self, transpose: bool | None) -> Pairs:
        pixels = self.train.pixels.swapaxes(2, 3) if transpose else self.train.pixels
        return self.cached("pairs", lambda: Pairs.among([(pixels, self.train.value_range)]))

    def indices(self, options: SplitOptions) -> dict[SplitName, Array]:
        """Into the training source: for training, for validation, and of the fold set aside."""
        return self.cached(options, lambda: self._divide(options))

    def check_folds(self, count: int, groups: Groups) -> None:
        labels, free = self.labels, np.delete(np.arange(len(self.train)), groups.trained_on)
        classes = np.unique(np.column_stack([labels.codes, groups.first])[free], axis=0)[:, 0]
        counts = np.bincount(classes, minlength=len(labels.names))
        kind = (
            "that the --init_from run has not trained on" if len(groups.trained_on) else "or groups"
        )
        require(
            counts.min() >= count,
            f"the class {labels.names[counts.argmin()]!r} has {counts.min()} different images "
            f"{kind}, too few for {count} folds. Use fewer folds, or add images of it.",
        )

    def fingerprint(self, part: Part, image_format: ImageFormat) -> str:
        """Of the images, and of their labels as the format's classes."""
        images, names = self.images(part), image_format.class_names
        assert images is not None and images.labels is not None
        if images.labels.names == names or None in image_format.known_classes(images.labels.names):
            return images.fingerprint
        labels = Labels(names, image_format.class_indices(images))
        return self.cached((part, names), lambda: replace(images, labels=labels).fingerprint)

    def _divide(self, options: SplitOptions) -> dict[SplitName, Array]:
        codes, groups = self.labels.codes, options.groups
        indices, is_aside = np.arange(len(codes)), np.zeros(len(codes), bool)
        is_kept = np.isin(indices, groups.trained_on if groups else [])
        if groups and options.fold:
            (fold, count), free = options.fold, ~is_kept
            is_aside[free] = fold == stratified_folds(
                codes[free], groups.first[free], count, options.seed, groups.counts_images
            )
        rest = indices[~is_aside]
        is_val = np.zeros(len(rest), bool)
        if groups and options.val_fraction:
            is_val = stratified_split(
                codes[rest],
                groups.first[rest],
                options.val_fraction,
                options.seed,
                is_kept[rest],
                groups.counts_images,
            )
        return {"train": rest[~is_val], "val": rest[is_val], "held_out": indices[is_aside]}


def _checked(part: Part, images: ImageSet | None) -> ImageSet | None:
    if images is None or part == "test":
        return images
    job = "train" if part == "train" else "validate"
    require(
        images.labels is not None, f"{images.path} has no labels to {job} on ({images.layout})."
    )
    assert images.labels is not None
    if part == "train":
        images.labels.check_are_classes(images.path)
        require(
            len(images.labels.names) > 1,
            f"{images.path} has a single class, {images.labels.names[0]!r} ({images.layout}). "
            "Training needs two or more.",
        )
    return images
