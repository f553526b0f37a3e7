"""Images and labels as one file holds them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnist_lit.files.labels import Labels

Array = NDArray[Any]
Scale = tuple[float, float]  # The values that stand for black and for white.


@dataclass(frozen=True)
class ImageSet:
    path: Path
    pixels: Array  # (N, H, W): uint8 where that is exact, else float32
    labels: Labels | None
    layout: str  # What the reader understood, in words.
    lines: Array | None = None  # (N,) line numbers in a text file
    columns: tuple[str, ...] = ()  # The header's name for each pixel.

    def __len__(self) -> int:
        return len(self.pixels)

    @cached_property
    def row_ranges(self) -> tuple[Array, Array]:
        """(N,) each image's lowest value, and its highest."""
        rows = self.pixels.reshape(len(self), -1)
        return rows.min(1), rows.max(1)

    @property
    def value_range(self) -> tuple[float, float]:
        return float(self.row_ranges[0].min()), float(self.row_ranges[1].max())

    @property
    def pixel_sum(self) -> float:
        """The sum of the values as the file spells them, to the 7 digits that float32 keeps."""
        if self.pixels.dtype == np.uint8:
            return float(self.pixels.sum(dtype=np.int64))
        values, counts = np.unique(self.pixels, return_counts=True)
        if len(values) > 2**16:  # Such rounding errors are many, and cancel out.
            return float(self.pixels.sum(dtype=float))
        return round(float(values.astype(str).astype(float) @ counts), 9)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the content, the same from any layout of the same rows."""
        digest = hashlib.sha256(np.ascontiguousarray(self.pixels).data)
        if self.labels is not None:
            digest.update(repr(self.labels.names).encode() + self.labels.codes.tobytes())
        return digest.hexdigest()[:16]

    @property
    def positions(self) -> Array:
        """(N,) where each image is in its file: a line from 1, or an index from 0."""
        return np.arange(len(self)) if self.lines is None else self.lines

    def place(self, row: int) -> str:
        return f"index {row}" if self.lines is None else f"line {self.lines[row]}"

    def summary(self) -> str:
        rows, height, width = self.pixels.shape
        low, high = self.value_range
        classes = "" if self.labels is None else f", {len(self.labels.names)} classes"
        return (
            f"{self.path.name}: {rows:,} images of {height}x{width}, "
            f"pixels {low:g}..{high:g}{classes} ({self.layout})"
        )


def compact(values: Array) -> Array:
    """Return the values as uint8 if that loses nothing, else as float32."""
    if values.dtype == np.uint8:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        small = values.astype(np.uint8)
        return small if np.array_equal(small, values) else values.astype(np.float32)


def count_shared_images(first: tuple[Array, Scale], second: tuple[Array, Scale]) -> int:
    """Count the images of `second` that also occur in `first`, at 256 levels if scales differ."""
    alike = first[1] == second[1] and first[0].dtype == second[0].dtype

    def digests(pixels: Array, scale: Scale) -> Iterator[int]:
        for block in np.array_split(pixels, 1 + pixels.size // 2**22):
            if not alike:
                levels = (block.astype(np.float32) - scale[0]) * (255 / (scale[1] - scale[0]))
                block = levels.round().astype(np.int16)
            yield from (hash(image.tobytes()) for image in block)

    known = set(digests(*first))
    return sum(digest in known for digest in digests(*second))
