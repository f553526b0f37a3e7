"""Decode many pictures, of any sizes and modes, into images of one size."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from mnist_lit.core import limits
from mnist_lit.core.bars import tqdm
from mnist_lit.core.cores import usable_cores
from mnist_lit.core.image_set import ImageSet
from mnist_lit.core.matching import with_channels
from mnist_lit.pictures import decoding
from mnist_lit.sources.reading import Reading

_LARGEST_KEPT, _WORKING_SIDE = 64, 48  # Pictures with a side over the first get the second.
_CHUNK = 64


def decode_all(
    path: Path, pictures: Sequence[tuple[str, decoding.Picture]], reading: Reading, layout: str
) -> ImageSet:
    """`pictures` are pairs of a name for messages and a file."""
    limits.check_rows(path, len(pictures))
    trained = reading.trained
    size = (
        (trained.height, trained.width)
        if trained
        else reading.image_shape or _working_size(pictures)
    )
    limits.check_pixels(path, size[0] * size[1])
    limits.check_unpacked_size(path, 3 * len(pictures) * size[0] * size[1])
    pixels = np.empty((len(pictures), 3, *size), np.uint8)

    # A tiny picture takes less time to decode than to pass Python's lock to another thread.
    with decoding.quietly():
        is_tiny = max(decoding.size_of(pictures[0][1], pictures[0][0])) <= _LARGEST_KEPT

    def decode(start: int) -> tuple[bool, bool]:
        resized = False
        for n, (name, picture) in enumerate(pictures[start : start + _CHUNK], start):
            pixels[n], was_resized = decoding.read_at_size(picture, name, size)
            resized |= was_resized
        block = pixels[start : start + _CHUNK]
        return resized, bool((block[:, 1:] != block[:, :1]).any())

    starts = range(0, len(pictures), _CHUNK)
    pool = ThreadPoolExecutor(1 if is_tiny else usable_cores())
    try:
        with decoding.quietly():
            progress = tqdm(
                pool.map(decode, starts),
                "Reading",
                len(starts),
                leave=False,
                unit="picture",
                unit_scale=_CHUNK,
                delay=0.5,
            )
            resized, coloured = zip(*progress, strict=True)
    finally:
        pool.shutdown(cancel_futures=True)
    if not any(coloured) and (trained is None or trained.channels == 1):
        pixels = np.ascontiguousarray(pixels[:, :1])
    elif trained is not None and trained.channels == 1:
        pixels = with_channels(pixels, 1)
    return ImageSet(path, pixels, None, layout, scale=(0, 255), resized=any(resized))


def _working_size(pictures: Sequence[tuple[str, decoding.Picture]]) -> tuple[int, int]:
    """The usual size of the pictures, or the same proportions at a size that trains quickly."""
    sample = pictures[:: max(1, len(pictures) // 50)]
    with decoding.quietly():
        sizes = [decoding.size_of(picture, name) for name, picture in sample]
    height, width = np.median(sizes, axis=0)
    factor = _WORKING_SIDE / np.sqrt(height * width) if height * width > _LARGEST_KEPT**2 else 1
    return max(1, round(height * factor)), max(1, round(width * factor))
