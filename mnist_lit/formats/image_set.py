"""Images and labels as one source holds them."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from mnist_lit.formats.labels import Labels

if TYPE_CHECKING:
    from mnist_lit.formats.image_format import ImageFormat

Array = NDArray[Any]
Scale = tuple[float, float]  # The values that stand for 0 and for 1. High first inverts.


@dataclass(frozen=True)
class Arrangement:
    """How a table or a flat array holds its images. Later data is read the same way."""

    columns: tuple[str, ...] = ()  # The header's name for each pixel, in the image's order.
    label: str = ""  # The header's name for the label.
    label_first: bool | None = None
    planar: bool = False  # Colours come as three planes, and not pixel by pixel.


@dataclass(frozen=True)
class ImageSet:
    path: Path
    pixels: Array  # (N, C, H, W): uint8 where that is exact, else float32
    labels: Labels | None
    layout: str  # What the reader understood, in words.
    places: Array | None = None  # (N,) line numbers, indices or paths. By default 0 to N - 1.
    place_kind: str = "index"
    arrangement: Arrangement = field(default_factory=Arrangement)
    ids: tuple[str, Array] | None = None  # A table's own id column: its name, and (N,) cells.
    groups: dict[str, Array] = field(default_factory=dict)  # (N,) cells, such as of patient_id
    pictures: Array | None = None  # (N,) the path or the content of each, if they are pictures
    picture_format: "ImageFormat | None" = None  # How those became `pixels`.

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, rows: Array) -> Self:
        return replace(
            self,
            pixels=self.pixels[rows],
            labels=self.labels and Labels.from_codes(self.labels.names, self.labels.codes[rows]),
            places=self.positions[rows],
            ids=self.ids and (self.ids[0], self.ids[1][rows]),
            groups={name: cells[rows] for name, cells in self.groups.items()},
            pictures=None if self.pictures is None else self.pictures[rows],
        )

    @cached_property
    def derived(self) -> dict[Any, Any]:
        """What has been computed from these images, such as a backbone's features."""
        return {}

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
        """(N,) where each image is: a line from 1, an index from 0, or a picture's path."""
        return np.arange(len(self)) if self.places is None else self.places

    def place(self, row: int) -> str:
        return f"{self.place_kind} {row if self.places is None else self.places[row]}".lstrip()

    def short_place(self, row: int) -> str:
        """For a caption: a picture's folder and name, without the way to them."""
        return "/".join(re.split(r"[/\\]", self.place(row))[-2:])

    def place_in_file(self, row: int) -> str:
        """For a caption beside another source's images."""
        is_named = self.places is not None and not self.place_kind
        return self.place(row) if is_named else f"{self.place(row)} of {self.path.name}"

    def summary(self) -> str:
        low, high = self.value_range
        classes = "" if self.labels is None else f", {len(self.labels.names)} classes"
        return (
            f"{self.path.name or self.path}: {len(self):,} images of "
            f"{size_text(self.pixels.shape[1:])}, pixels {low:g}..{high:g}{classes} ({self.layout})"
        )


def size_text(shape: tuple[int, ...]) -> str:
    channels, height, width = shape
    return f"{height}x{width}{' in colour' if channels > 1 else ''}"


def compact(values: Array) -> Array:
    """Return the values as uint8 if that loses nothing, else as float32."""
    if values.dtype == np.uint8:
        return values
    with np.errstate(invalid="ignore", over="ignore"):
        small = values.astype(np.uint8)
        return small if np.array_equal(small, values) else values.astype(np.float32)


def to_unit(pixels: Any, scale: Scale) -> Any:
    """Bring an array or a tensor from its scale to float32 in 0..1."""
    images = pixels - (np.float32 if isinstance(pixels, np.ndarray) else float)(scale[0])
    images /= scale[1] - scale[0]
    return images


def in_blocks(pixels: Array) -> list[Array]:
    """Of about a million values, so that work on them in float32 takes little memory."""
    return np.array_split(pixels, 1 + pixels.size // 2**20)[: len(pixels)]


def spaced_indices(pixels: Array, rows: Array | None = None, size: int = 2**21) -> Array:
    """Indices for about `size` pixels, from all over a source that may be sorted."""
    rows = np.arange(len(pixels)) if rows is None else rows
    return rows[:: max(1, min(len(rows) * pixels[0].size // size, len(rows) // 32))]
