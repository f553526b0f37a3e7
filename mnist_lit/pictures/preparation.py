"""Apply a model's preprocessing to a picture. Data sets and `predict` both come through here."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import Array, Scale, to_unit
from mnist_lit.formats.matching import with_channels
from mnist_lit.formats.preprocessing import FLAT, Depth, are_negatives, stand_out
from mnist_lit.formats.style import corners
from mnist_lit.pictures import BLANK, decoding
from mnist_lit.pictures.characters import find_characters
from mnist_lit.pictures.framing import framed
from mnist_lit.pictures.objects import find_object
from mnist_lit.pictures.tiny import read_tiny


@dataclass(frozen=True)
class Prepared:
    # Images (C, H, W) in 0..1, as the model sees them, in reading order.
    lines: list[list[Array]] = field(default_factory=list)
    note: str = ""  # Why there are none.
    is_wide: Sequence[bool] = ()  # For each character that was cut out: it may be two.

    def spelled(self, names: list[str]) -> str | None:
        """The images' class names as one label, with a space between lines."""
        rest = iter(names)
        return " ".join("".join(next(rest) for _ in line) for line in self.lines) or None


def decode(
    picture: decoding.Picture, size: tuple[int, int], legacy: bool = False
) -> tuple[Array, Depth, bool]:
    """(H, W, 1 or 3) with the file's own values, its depth, and whether it was resized."""
    if (pixels := read_tiny(picture, size)) is not None:
        return pixels, "8-bit", False
    return decoding.read_at_size(picture, size, legacy)


def scale_of(pixels: Array, depth: Depth, image_format: ImageFormat) -> Scale:
    """Black and white in a picture: the training data's, or else the usual ones of its depth."""
    if depth == image_format.preprocessing.depth:
        return image_format.scale
    if depth == "float" and pixels.max() < 2:
        return 0, 1
    return (0, 65535) if depth == "integer" else (0, 255)


def prepare(picture: decoding.Picture, image_format: ImageFormat, is_one: bool = True) -> Prepared:
    """`is_one`: it holds one figure, as each picture of a data set does."""
    preprocessing, style, size = image_format.preprocessing, image_format.style, image_format.size
    if preprocessing.method == "resize" or decoding.size_of(picture) == size:
        pixels, depth, _ = decode(picture, size, preprocessing.legacy)
        scale = scale_of(pixels, depth, image_format)
        planes = with_channels(pixels.transpose(2, 0, 1)[None], image_format.channels)
        images = to_unit(planes, scale[::-1] if image_format.inverted else scale)
        if preprocessing.leaves_alone(images, style)[0]:
            return Prepared([[images[0]]])
        if preprocessing.method == "resize":
            return Prepared([[1 - images[0]]])
        if (image := _from_its_own_frame(images, image_format)) is not None:
            return Prepared([[image]])
    return _centred(decoding.read_grey(picture), image_format, is_one)


def _from_its_own_frame(images: Array, image_format: ImageFormat) -> Array | None:
    """For (1, C, H, W) that is a negative of a training image, or ink on a clean background."""
    style, preprocessing = image_format.style, image_format.preprocessing
    is_negative = are_negatives(corners(images).mean(1), style)[0]
    figure = (1 - images if style.light_background != is_negative else images)[0].mean(0)
    if style.kind == "object" or not stand_out(figure[None])[0]:
        return None
    if not is_negative:
        return _finished(figure, image_format)
    # A negative is only inverted if it is as clean as the training images.
    is_clean = figure.max() > 0.95 and np.median(figure) == 0
    return 1 - images[0] if is_clean and preprocessing.leaves_alone(1 - images, style)[0] else None


def _centred(grey: Array, image_format: ImageFormat, is_one: bool) -> Prepared:
    if np.ptp(grey) < FLAT:
        return Prepared(note=BLANK)
    if image_format.style.kind == "object":
        figure = find_object(grey)
        return (
            Prepared(note=BLANK)
            if figure is None
            else Prepared([[_finished(figure, image_format)]])
        )
    lines = find_characters(grey, is_one or image_format.preprocessing.method == "figure")
    if isinstance(lines, str):
        return Prepared(note=lines)
    images = [[_finished(figure, image_format) for figure in line] for line in lines]
    return Prepared(images, is_wide=[own.shape[1] > len(own) for line in lines for own in line])


def _finished(figure: Array, image_format: ImageFormat) -> Array:
    """(C, H, W) from a figure of any size that is bright on 0, in a data set's 256 levels."""
    image = (255 * framed(figure, image_format.size, image_format.style)).round() / 255
    image = 1 - image if image_format.style.light_background else image
    return np.repeat(image[None], image_format.channels, 0)
