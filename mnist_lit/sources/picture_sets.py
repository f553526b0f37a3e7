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
    from mnist_lit.pictures.tiny import read_tiny  # OpenCV takes a while to import.

    limits.check_rows(path, len(pictures))
    trained, usual = reading.trained, _usual_size(pictures)
    size = trained.shape[1:] if trained else reading.image_shape or _working_size(usual)
    limits.check_pixels(path, size[0] * size[1])
    limits.check_unpacked_size(path, 3 * len(pictures) * size[0] * size[1])
    pixels = np.empty((len(pictures), 3, *size), np.uint8)
    is_tiny = usual == size and max(size) <= _LARGEST_KEPT

    def decode(start: int) -> tuple[bool, bool]:
        """Whether any of a chunk's pictures was resized, and whether any has colour."""
        chunk, resized = pictures[start : start + _CHUNK], False
        block = np.empty((len(chunk), *size, 3), np.uint8)
        for n, (name, picture) in enumerate(chunk):
            image = read_tiny(picture, size) if is_tiny and isinstance(picture, str) else None
            if image is None:
                image, was_resized = decoding.read_at_size(picture, name, size)
                resized |= was_resized
            block[n] = image
        (planes := pixels[start : start + _CHUNK])[:] = block.transpose(0, 3, 1, 2)
        return resized, bool((planes[:, 1:] != planes[:, :1]).any())

    # Half of a tiny picture's time is spent under Python's lock, so more threads would only wait.
    pool = ThreadPoolExecutor(2 if max(usual) <= _LARGEST_KEPT else usable_cores())
    bar = tqdm(desc="Reading", total=len(pictures), unit="picture", leave=False, delay=0.5)
    resized = coloured = False
    try:
        with bar, decoding.quietly():
            for was_resized, has_colour in pool.map(decode, range(0, len(pictures), _CHUNK)):
                resized, coloured = resized or was_resized, coloured or has_colour
                bar.update(min(_CHUNK, len(pictures) - bar.n))
    finally:
        pool.shutdown(cancel_futures=True)
    channels = trained.channels if trained else 3 if coloured else 1
    pixels = with_channels(pixels, channels) if coloured else pixels[:, :channels]
    return ImageSet(
        path, np.ascontiguousarray(pixels), None, layout, scale=(0, 255), resized=resized
    )


def _usual_size(pictures: Sequence[tuple[str, decoding.Picture]]) -> tuple[int, int]:
    sample = pictures[:: max(1, len(pictures) // 50)]
    with decoding.quietly():
        sizes = [decoding.size_of(picture, name) for name, picture in sample]
    height, width = np.median(sizes, axis=0)
    return round(height), round(width)


def _working_size(usual: tuple[int, int]) -> tuple[int, int]:
    """The usual size, or the same proportions at a size that trains quickly."""
    height, width = usual
    factor = _WORKING_SIDE / np.sqrt(height * width) if height * width > _LARGEST_KEPT**2 else 1
    return max(1, round(height * factor)), max(1, round(width * factor))
