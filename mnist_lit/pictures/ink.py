"""Find the ink in a picture of a page, a board or a screen."""

import cv2
import numpy as np

from mnist_lit.core.image_set import Array
from mnist_lit.pictures.ruling import without_ruling

_GROUND_SIDE = 96  # The ground is estimated on a picture this large.
_FAINTEST_INK = 0.08  # Of the ground's brightness.


def find_ink(grey: Array) -> Array | None:
    """(H, W) from 0 on the ground to 1 in a stroke, or None if the page is blank."""
    if min(grey.shape) >= 100:
        grey = cv2.GaussianBlur(grey, (0, 0), 0.8)
    ink, ruling = without_ruling(_contrast(grey, _is_ink_light(grey)))
    stride = max(1, min(grey.shape) // 100)
    sample = ink[::stride, ::stride]
    noise = float(np.median(np.abs(np.diff(sample.ravel(), append=0))))
    ink = np.maximum(ink - np.float32(np.percentile(sample, 30)), 0)
    # The level that at least a short stroke reaches.
    dark, count = ink[ink >= 0.2 * ink.max()], max(2, max(grey.shape) // 6)
    peak = float(np.sort(dark)[-min(count, len(dark))])
    if peak < max(_FAINTEST_INK, 7 * noise, min(ruling, 2 * _FAINTEST_INK)):
        return None

    # Lines that were too bent to remove run off the picture, and are mostly fainter than ink.
    floor = max(4 * noise, min(ruling, 0.6 * peak))
    figures = (_main_strokes(ink > max(share * peak, floor), ink) for share in (0.4, 0.6, 0.75))
    strokes = next(figures)
    if strokes is not None and _touches_edge(strokes):
        strokes = next((f for f in figures if f is not None and not _touches_edge(f)), strokes)
    if strokes is None or _jump(strokes, grey) <= max(0.04, _FAINTEST_INK * grey.mean()):
        return None
    if ruling and _jump(strokes, ink) <= _FAINTEST_INK:  # Those were the edges of the lines.
        return None
    full = float(np.percentile(ink[strokes], 70))
    near = cv2.dilate(strokes.astype(np.uint8), _square(3))
    return np.clip((ink / full - 0.2) / 0.6, 0, 1) * near


def _square(side: int) -> Array:
    return np.ones((side, side), np.uint8)


def _touches_edge(strokes: Array) -> bool:
    return bool(strokes[[0, -1]].any() or strokes[:, [0, -1]].any())


def _jump(strokes: Array, image: Array) -> float:
    """Brightness jumps at the outline of a stroke, but not around a dip in the lighting."""
    outline = cv2.morphologyEx(strokes.astype(np.uint8), cv2.MORPH_GRADIENT, _square(3)) > 0
    jump = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _square(max(image.shape) // 120 * 2 + 3))
    return float(np.median(jump[outline])) if outline.any() else 0.0


def _small(image: Array, side: int) -> Array:
    factor = min(1, side / max(image.shape))
    size = [max(1, round(length * factor)) for length in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _is_ink_light(grey: Array) -> bool:
    small = _small(grey, _GROUND_SIDE)
    side = max(small.shape) // 6 * 2 + 1  # Wider than any stroke.
    edge = np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]])
    low, ground, high = np.percentile(edge, [15, 50, 85])
    offset = small - np.float32(ground)
    offset[np.abs(offset) <= 0.15] = 0  # Uneven light is no figure.
    # An even frame is the ground, unless a whole sheet lies on it.
    if high - low < 0.05 and abs(offset.mean()) > 0.03 and not _is_sheet(offset != 0, side):
        return bool(offset.mean() > 0)
    # Otherwise ink is what is narrow and departs from the median of its surroundings.
    departure = small - cv2.medianBlur((small * 255).astype(np.uint8), side) / np.float32(255)
    light, dark = (
        np.clip(sign * departure, 0, cv2.morphologyEx(small, narrow, _square(side // 4 * 2 + 1)))
        for sign, narrow in ((1, cv2.MORPH_TOPHAT), (-1, cv2.MORPH_BLACKHAT))
    )
    if np.median(small) > 0.5 and light.max() < _FAINTEST_INK:  # A glint on paper.
        return False
    middle = np.outer(*(np.hanning(length + 4)[2:-2] for length in small.shape))
    return bool((middle * (light**3 - dark**3)).sum() > 0)


def _is_sheet(figure: Array, least_side: int) -> bool:
    """Whether a figure is wide and fills its convex hull, as no character does."""
    if (points := cv2.findNonZero(figure.astype(np.uint8))) is None:
        return False
    is_wide = min(cv2.minAreaRect(points)[1]) > least_side
    return is_wide and len(points) > 0.88 * cv2.contourArea(cv2.convexHull(points))


def _contrast(grey: Array, light_ink: bool) -> Array:
    """How far each pixel is from the local ground. A closing removes strokes but keeps shadows."""
    dark_on_light = 1 - grey if light_ink else grey
    small = _small(dark_on_light, 2 * _GROUND_SIDE)
    side = max(small.shape) // 6 * 2 + 1  # Wider than any stroke.
    padded = cv2.copyMakeBorder(small, side, side, side, side, cv2.BORDER_REPLICATE)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, _square(side))
    ground = cv2.resize(closed[side:-side, side:-side], grey.shape[::-1])
    # Light scales paper and ink alike, so dark ink is measured as a share of the ground.
    return (ground - dark_on_light) / (1 if light_ink else np.maximum(ground, 0.1))  # type: ignore[no-any-return]


def _main_strokes(is_ink: Array, ink: Array) -> Array | None:
    """Keep the figure and the loose strokes near it. Drop specks, and marks at the frame's edge."""
    count, parts, boxes, _ = cv2.connectedComponentsWithStats(is_ink.astype(np.uint8))
    left, top, width, height = (boxes[:, n].astype(float) for n in range(4))
    right, bottom, size = left + width, top + height, np.maximum(width, height)
    mass = np.bincount(parts[is_ink], ink[is_ink], count)
    at_edge = (left == 0) | (top == 0) | (right == is_ink.shape[1]) | (bottom == is_ink.shape[0])
    off_centre = np.maximum(
        np.abs((left + right) / is_ink.shape[1] - 1), np.abs((top + bottom) / is_ink.shape[0] - 1)
    )
    mass[at_edge & (off_centre > 0.6)] *= 0.05
    mass[at_edge & (off_centre > 0.85)] = 0
    main = int(mass.argmax())
    if main == 0 or size[main] < 0.025 * max(is_ink.shape):
        return None
    kept = np.arange(count) == main
    for _ in range(4):  # A broken stroke joins piece by piece.
        box = left[kept].min(), top[kept].min(), right[kept].max(), bottom[kept].max()
        span = max(box[2] - box[0], box[3] - box[1])
        gap = np.max([box[0] - right, left - box[2], box[1] - bottom, top - box[3]], axis=0)
        share = mass / mass[main]
        kept |= ((share > 0.02) & (gap < 0.15 * span)) | ((share > 0.15) & (gap < 0.6 * span))
    return kept.take(parts)  # type: ignore[no-any-return]
