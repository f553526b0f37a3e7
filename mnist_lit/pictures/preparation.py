"""Make a picture look like the images that a model was trained on."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from mnist_lit.core.image_format import ImageFormat
from mnist_lit.core.image_set import Array, to_unit
from mnist_lit.core.matching import with_channels
from mnist_lit.pictures import decoding
from mnist_lit.pictures.ink import find_ink

_OVERSAMPLING = 8  # Strokes are thickened at this multiple of the final size.
_FLAT = 0.02  # A picture with less contrast than this is blank.


@dataclass(frozen=True)
class Prepared:
    lines: list[list[Array]] = field(
        default_factory=list
    )  # Images (C, H, W) in 0..1, in reading order.
    note: str = ""  # Why there are none.

    def tempered(self, probabilities: Array) -> Array:
        return probabilities

    def spelled(self, names: list[str]) -> str | None:
        """The images' class names as one label, with a space between lines."""
        rest = iter(names)
        return " ".join("".join(next(rest) for _ in line) for line in self.lines) or None


def prepare(picture: decoding.Picture, name: str, image_format: ImageFormat) -> Prepared:
    look = image_format.look
    if look.kind == "scene" or image_format.resized or image_format.channels > 1:
        pixels = decoding.read_at_size(picture, name, image_format.shape[1:])[0][None]
        pixels = (
            pixels
            if pixels.shape[1] == image_format.channels
            else with_channels(pixels, image_format.channels)
        )
        return (
            Prepared([[to_unit(pixels[0], (0, 255))]]) if np.ptp(pixels) else Prepared(note="blank")
        )
    grey = decoding.read_grey(picture, name)
    if np.ptp(grey) < _FLAT:
        return Prepared(note="blank")
    if _is_in_format(grey, image_format):
        return Prepared([[grey[None]]])
    figure = find_ink(grey) if look.kind == "ink" else _find_object(grey)
    if figure is None:
        return Prepared(note="blank")
    framed = _framed(figure, image_format)[None]
    return Prepared([[1 - framed if look.light_ground else framed]])


def _is_in_format(grey: Array, image_format: ImageFormat) -> bool:
    """The model's size, on the model's ground."""
    if grey.shape != image_format.shape[1:]:
        return False
    corners = np.sort(grey[[0, 0, -1, -1], [0, -1, 0, -1]])
    ground = 1 - corners[-2] if image_format.look.light_ground else corners[1]
    return bool(ground < 0.1)


def _resized(image: Array, height: float, width: float) -> Array:
    size = max(1, round(width)), max(1, round(height))
    method = cv2.INTER_AREA if size[1] < image.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(image.astype(np.float32), size, interpolation=method)


def _find_object(grey: Array) -> Array | None:
    """A solid thing on a plain ground, as Fashion-MNIST shows it: bright on 0, shading kept."""
    y, x = np.mgrid[-1 : 1 : grey.shape[0] * 1j, -1 : 1 : grey.shape[1] * 1j]
    terms = np.stack([np.ones_like(x), x, y], axis=-1)
    edge = (np.abs(x) == 1) | (np.abs(y) == 1)
    # The ground is a plane fitted to the frame's edge, less any part that the object covers.
    offset = np.abs(grey - np.median(grey[edge]))
    edge &= offset <= np.percentile(offset[edge], 80)
    ground = terms @ np.linalg.lstsq(terms[edge], grey[edge])[0]
    contrast = np.abs(grey - ground).astype(np.float32)
    smooth = cv2.blur(contrast, (side := max(1, max(grey.shape) // 150), side))
    least = max(_FLAT, 0.08 * float(smooth.max()), 3 * float(np.median(contrast[edge])))
    _, parts, boxes, _ = cv2.connectedComponentsWithStats((smooth > least).astype(np.uint8))
    areas = np.r_[0, boxes[1:, cv2.CC_STAT_AREA]]
    if areas.max() < 0.005 * grey.size:
        return None
    figure: Array = contrast * (areas > 0.05 * areas.max())[parts]
    return figure


def _framed(figure: Array, image_format: ImageFormat) -> Array:
    """Crop to the figure, size it as in the training data, and centre it."""
    look, (height, width) = image_format.look, image_format.shape[1:]
    left, top, across, down = cv2.boundingRect((figure > 0.02).astype(np.uint8))
    figure = figure[top : top + down, left : left + across]
    if look.kind == "ink":
        box = look.extent * max(height, width)
        # The training images' stroke width: their ink over a length of about 2.3 boxes.
        figure = _thickened(figure, look.brightness * height * width / (2.3 * box) / box)
    down, across = figure.shape
    factor = look.extent * min(height / down, width / across)
    small = _resized(figure, min(height, down * factor), min(width, across * factor))
    small /= small.max()

    centre = (np.array(small.shape) - 1) / 2
    target = (np.array([height, width]) - 1) / 2
    if look.kind == "ink" and look.extent < 0.9:  # By mass, on the pixel that MNIST takes.
        centre = np.array([np.average(axis, weights=small) for axis in np.indices(small.shape)])
        target = np.array([height // 2, width // 2])
    room = np.array([height, width]) - small.shape
    top, left = np.clip(np.round(target - centre), 0, room).astype(int)
    framed = np.zeros((height, width), np.float32)
    framed[top : top + small.shape[0], left : left + small.shape[1]] = small
    return framed


def _thickened(figure: Array, share: float) -> Array:
    """Widen strokes that are thinner than `share` of the figure's longer side."""
    factor = 20 * _OVERSAMPLING / max(figure.shape)
    figure = _resized(figure, figure.shape[0] * factor, figure.shape[1] * factor)
    figure = np.pad(figure / figure.max(), margin := 4 * _OVERSAMPLING)
    solid = (figure > 0.3).astype(np.uint8)
    outline = sum(
        cv2.arcLength(c, True)
        for c in cv2.findContours(solid, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    )
    stroke = 2 * solid.sum() / max(outline, 1)  # A long ribbon's area over half its outline.
    side = min(margin, round(share * 20 * _OVERSAMPLING - stroke))
    if side > 1:
        nib = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
        figure = np.minimum(1, 1.5 * cv2.dilate(figure, nib))
    left, top, across, down = cv2.boundingRect((figure > 0.1).astype(np.uint8))
    return figure[top : top + down, left : left + across]
