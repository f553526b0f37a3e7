"""Make a picture look like the images that a model was trained on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from mnist_lit.core.image_format import ImageFormat
from mnist_lit.core.image_set import Array, to_unit
from mnist_lit.core.look import Look, corners, mass_offsets
from mnist_lit.core.matching import with_channels
from mnist_lit.pictures import BLANK, NO_WRITING, decoding
from mnist_lit.pictures.characters import find_characters
from mnist_lit.pictures.framing import cropped, framed
from mnist_lit.pictures.ink import find_ink
from mnist_lit.pictures.objects import find_object
from mnist_lit.pictures.writing import is_writing

_FLAT = 0.02  # A picture with less contrast than this is blank.


@dataclass(frozen=True)
class Prepared:
    lines: list[list[Array]] = field(default_factory=list)  # Images (C, H, W), in reading order.
    note: str = ""  # Why there are none.

    def spelled(self, names: list[str]) -> str | None:
        """The images' class names as one label, with a space between lines."""
        rest = iter(names)
        return " ".join("".join(next(rest) for _ in line) for line in self.lines) or None


def prepare(
    picture: decoding.Picture,
    name: str,
    image_format: ImageFormat,
    classify: Callable[[Array], Array],
) -> Prepared:
    """`classify` gives probabilities for images (n, C, H, W), to judge where characters part."""
    look, (channels, *_), size = image_format.look, image_format.shape, image_format.shape[1:]
    if look.kind == "scene" or image_format.resized or channels > 1:
        planes = decoding.read_at_size(picture, name, size)[0].transpose(2, 0, 1)
        (pixels,) = with_channels(planes[None], channels)
        return Prepared([[to_unit(pixels, (0, 255))]]) if np.ptp(pixels) else Prepared(note=BLANK)

    def on_its_ground(image: Array) -> Array:
        return (1 - image if look.light_ground else image)[None]

    def finished(figure: Array) -> Array:
        return on_its_ground(framed(figure, size, look))

    def confidence(figure: Array) -> float:
        return float(classify(finished(figure)[None]).max())

    grey = decoding.read_grey(picture, name)
    if np.ptp(grey) < _FLAT:
        return Prepared(note=BLANK)
    if grey.shape == size and (image := _as_it_is(grey, look)) is not None:
        return Prepared([[on_its_ground(image)]])
    if look.kind == "object":
        figure = find_object(grey)
        return Prepared(note=BLANK) if figure is None else Prepared([[finished(figure)]])
    if isinstance(found := find_ink(grey), str):
        return Prepared(note=found)
    lines = find_characters(*found, confidence)
    if not lines:
        return Prepared(note=NO_WRITING if found[1].mean() > 0.02 else BLANK)
    if not is_writing(grey, found[0], list(chain(*lines)), confidence):
        return Prepared(note=NO_WRITING)
    return Prepared([[finished(character.figure) for character in line] for line in lines])


def _as_it_is(grey: Array, look: Look) -> Array | None:
    """A picture of the model's size, bright on 0, if it needs no more than centring."""
    is_light = bool(np.median(corners(grey)) > 0.5)
    image = 1 - grey if is_light else grey
    is_alike = is_light == look.light_ground
    if np.sort(corners(image))[1] > 0.1:
        return None
    if look.kind == "object":
        return image if is_alike else None
    extent = max(np.array(cropped(image, 0.1 * image.max()).shape) / image.shape)
    # A scan on the other ground is taken as it is only if it is as clean as the training images.
    is_clean = is_alike or (image.max() > 0.95 and np.median(image) == 0)
    if not (is_clean and 0.8 < extent / look.extent < 1.25):
        return None
    offset = mass_offsets(image[None])[0]
    if np.abs(offset / image.shape).max() <= look.drift:
        return image
    return framed(image, image.shape, look, thickens=False) if is_alike else None
