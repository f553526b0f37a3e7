"""Find sequences: video frames, or shots of one object, that follow each other in a class."""

import re
from pathlib import PurePath

import numpy as np

from mnist_lit.formats.duplicates import thumbnails
from mnist_lit.formats.image_set import Array, ImageSet

_CHANCE = 0.05  # Two images of a class are close if only this share of random pairs is closer.
# The share of neighbours that are close is about 0.7 for frames, and under 0.15 in unordered sets.
_IN_SEQUENCE = 0.25
_WINDOW = 4  # Frames on each side of a cut that are compared.


def find_sequences(images: ImageSet) -> Array | None:
    """(N,) a number for each image's sequence, or None if the order of the images means nothing."""
    assert images.labels is not None
    order = np.argsort(images.labels.codes, kind="stable")
    classes, small = (
        images.labels.codes[order],
        thumbnails(images.pixels, images.value_range)[order],
    )
    shuffled = np.lexsort((np.random.default_rng(0).random(len(order)), classes))

    def similarity(lag: int, of: Array = small) -> Array:
        """(N - lag,) of each image and the one `lag` later, or NaN if that is of another class."""
        return np.where(
            classes[lag:] == classes[:-lag], np.einsum("ij,ij->i", of[lag:], of[:-lag]), np.nan
        )

    if (pairs := np.count_nonzero(classes[1:] == classes[:-1])) < 20:
        return None
    close = np.nanquantile(similarity(1, small[shuffled]), 1 - _CHANCE)

    def share_close(lag: int) -> float:
        return float(np.count_nonzero(similarity(lag) > close) / pairs)

    if (first := share_close(1)) < _IN_SEQUENCE:
        return None
    starts = np.r_[True, classes[1:] != classes[:-1]]
    if (cuts := _starts_by_name(images, order, starts)) is None:
        # A sequence is about as long as the lag at which four fifths of the likeness are gone.
        lags = (2**power for power in range(1, 20) if 2**power < len(order))
        length = next((lag for lag in lags if share_close(lag) - _CHANCE < 0.2 * first), len(order))
        across = np.full(len(order), -1.0)  # Before each image, the closest pair that a cut parts.
        for lag in range(1, _WINDOW + 1):
            for offset in range(1, lag + 1):
                parted = across[offset : len(order) - lag + offset]
                np.fmax(parted, similarity(lag), out=parted)
        cuts = _cut(starts, across, length)
    (sequences := np.empty(len(order), np.int64))[order] = cuts.cumsum()
    return sequences


def _starts_by_name(images: ImageSet, order: Array, class_starts: Array) -> Array | None:
    """Where names such as video7_frame12.jpg change before their last number."""
    if images.place_kind:
        return None
    names = np.array(
        [re.sub(r"\d+\D*$", "", str(PurePath(p).with_suffix(""))) for p in images.positions[order]]
    )
    starts = class_starts | np.r_[True, names[1:] != names[:-1]]
    return starts if 2 * class_starts.sum() <= starts.sum() <= len(order) / 2 else None


def _cut(class_starts: Array, across: Array, length: int) -> Array:
    """Cut each class at its largest changes, into pieces of about four sequences.

    A cut may miss a sequence's end, so cuts are few. Five pieces still allow five folds.
    """
    starts, edges = class_starts.copy(), np.r_[np.flatnonzero(class_starts), len(across)]
    for low, high in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
        gap = max(1, min(length, (high - low) // 10))
        cuts_left = max((high - low) // (4 * length), 5) - 1
        is_free = np.arange(high - low + 1) >= gap
        is_free[high - low - gap + 1 :] = False
        for place in np.argsort(across[low:high], kind="stable").tolist():
            if cuts_left and is_free[place]:
                starts[low + place], cuts_left = True, cuts_left - 1
                is_free[max(0, place - gap + 1) : place + gap] = False
    return starts
