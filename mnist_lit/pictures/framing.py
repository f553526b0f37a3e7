"""Size and centre a figure as the training images' figures are."""

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.formats.style import ImageStyle, mass_offsets

_THICKENED_SIDE = 120  # Strokes are thickened at this size.


def framed(figure: Array, size: tuple[int, int], style: ImageStyle, thickens: bool = True) -> Array:
    """(height, width) from a figure of any size that is bright on 0."""
    (height, width), figure = size, cropped(figure, 0.02)
    if style.kind == "ink" and thickens:
        box = style.extent * max(height, width)
        # The training images' stroke width: their ink over a length of about 2.3 boxes.
        figure = _thickened(figure, style.brightness * height * width / (2.3 * box) / box)
    down, across = figure.shape
    factor = style.extent * min(height / down, width / across)
    small = _resized(figure, min(height, down * factor), min(width, across * factor))
    small /= small.max()

    room = np.array(size) - small.shape
    corner = room / 2
    if style.kind == "ink" and style.extent < 0.9:  # By mass, on the pixel that MNIST takes.
        corner = np.array(size) // 2 - np.array(small.shape) // 2 - mass_offsets(small[None])[0]
    top, left = np.clip(np.round(corner), 0, room).astype(int)
    frame = np.zeros(size, np.float32)
    frame[top : top + small.shape[0], left : left + small.shape[1]] = small
    return frame


def cropped(figure: Array, least: float) -> Array:
    left, top, across, down = cv2.boundingRect((figure > least).astype(np.uint8))
    return figure[top : top + down, left : left + across]


def stroke_width(solid: Array) -> float:
    """A long ribbon's area over half its outline."""
    contours = cv2.findContours(solid.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    return 2 * int(np.count_nonzero(solid)) / max(sum(cv2.arcLength(c, True) for c in contours), 2)


def _resized(image: Array, height: float, width: float) -> Array:
    size = max(1, round(width)), max(1, round(height))
    method = cv2.INTER_AREA if size[1] < image.shape[0] else cv2.INTER_LINEAR
    return cv2.resize(image.astype(np.float32), size, interpolation=method)


def _thickened(figure: Array, share: float) -> Array:
    """Widen strokes that are thinner than `share` of the figure's longer side."""
    factor, margin = _THICKENED_SIDE / max(figure.shape), _THICKENED_SIDE // 5
    figure = _resized(figure, figure.shape[0] * factor, figure.shape[1] * factor)
    figure = np.pad(figure / figure.max(), margin)
    side = min(margin, round(share * _THICKENED_SIDE - stroke_width(figure > 0.3)))
    if side > 1:
        nib = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
        figure = np.minimum(1, 1.5 * cv2.dilate(figure, nib))
    return cropped(figure, 0.1)
