"""How a picture becomes a model's input. It is decided once, from the training data."""

from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from mnist_lit.formats.image_set import Array, Scale, in_blocks, to_unit
from mnist_lit.formats.style import ImageStyle, corners, extents, mass_offsets

Method = Literal["resize", "figure", "characters", "lines"]
Depth = Literal["8-bit", "integer", "float"]
_METHODS = {
    "resize": "the whole picture, resized",
    "figure": "the figure is cropped, scaled and centred",
    "characters": "each character is cropped, scaled and centred",
    "lines": "each line is cropped, and read as a whole",
}
# In MNIST, EMNIST, Kannada-MNIST and Fashion-MNIST, 99% of the figures are within 8% of the usual
# size and 5% of the middle. In sets that nobody normalised, most are far outside these limits.
_SHARE_NORMALISED, _SIZE_TOLERANCE, _PLACE_TOLERANCE = 0.95, 0.15, 0.1
FLAT = 0.02  # A picture with less contrast than this is blank.
_OPPOSITE = 0.7  # Corners this far from the training images' background belong to a negative.


@dataclass(frozen=True)
class Preprocessing:
    """The defaults describe MNIST."""

    method: Method = "characters"
    depth: Depth = "8-bit"  # Pictures of this depth are on the format's scale as they are.
    inverts: bool = True  # A picture on the opposite background is inverted.
    # A picture of the model's size is left alone if its figure is within these limits: its size
    # against the usual one, and how far its mass lies from the middle, as a share of the frame.
    sizes: tuple[float, float] = (0.8, 1.25)
    drift: float = 0.03
    transposes: bool = False  # The training pictures were transposed, so later ones are too.
    # Checkpoint formats 1 and 2 cropped to the middle, and scaled each deep picture on its own.
    legacy: bool = False
    # The training pictures are far larger than the images that they became.
    shrinks: bool = field(default=False, compare=False)

    @classmethod
    def of(
        cls,
        pixels: Array,
        scale: Scale,
        style: ImageStyle,
        depth: Depth,
        centre: bool | None,
        resized: bool = False,
    ) -> Self:
        """One that leaves the training images (N, C, H, W) as they are. `centre` is the option."""
        blocks = in_blocks(pixels)
        is_plain = style.kind != "scene"
        inverts = is_plain and not any(
            are_negatives(to_unit(corners(block), scale).mean(1), style).any() for block in blocks
        )
        may_centre = is_plain and pixels.shape[1] == 1 and not resized
        if centre is False or not (may_centre or centre):
            return cls("resize", depth, inverts)
        signed = (scale[1], scale[0]) if style.light_background else scale
        size, mass, box = np.hstack([_geometry(to_unit(b, signed).mean(1)) for b in blocks])
        is_usual = np.abs(size - np.median(size)) <= _SIZE_TOLERANCE * np.median(size)
        is_usual &= (size > 0.4) & (np.minimum(mass, box) <= _PLACE_TOLERANCE)
        if not centre and is_usual.mean() < _SHARE_NORMALISED:
            return cls("resize", depth, inverts)
        size /= style.extent
        return cls(
            "figure" if style.kind == "object" else "characters",
            depth,
            inverts,
            (
                min(cls.sizes[0], 0.99 * float(size.min())),
                max(cls.sizes[1], 1.01 * float(size.max())),
            ),
            max(cls.drift, 1.2 * float(mass.max())),
        )

    def leaves_alone(self, images: Array, style: ImageStyle) -> Array:
        """(n,) which pictures (n, C, H, W) in 0..1, of the model's size, are ready as they are."""
        if self.method == "resize":
            return ~(are_negatives(corners(images).mean(1), style) & self.inverts)
        figures = (1 - images if style.light_background else images).mean(1)
        is_ready = stand_out(figures)
        if style.kind == "object":
            return np.asarray(is_ready)
        size, mass, _ = _geometry(figures)
        is_sized = (self.sizes[0] <= size / style.extent) & (size / style.extent <= self.sizes[1])
        return np.asarray(is_ready & is_sized & (mass <= self.drift))

    def __str__(self) -> str:
        return _METHODS[self.method]


def stand_out(figures: Array) -> Array:
    """(n,) which images (n, H, W) show something on a background of 0."""
    return np.asarray((np.sort(corners(figures))[:, 1] <= 0.1) & (np.ptp(figures, (1, 2)) >= FLAT))


def are_negatives(corner_values: Array, style: ImageStyle) -> Array:
    """(n,) from the corners (n, 4) of images in 0..1."""
    return np.asarray(np.abs(np.median(corner_values, -1) - style.light_background) > _OPPOSITE)


def _geometry(images: Array) -> Array:
    """(3, n) each figure's size, and how far its mass and its box lie from the middle."""
    size, box = extents(images > np.maximum(0.1, 0.2 * images.max((1, 2), keepdims=True)))
    return np.stack([size, np.abs(mass_offsets(images) / images.shape[1:]).max(1), box])
