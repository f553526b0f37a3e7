"""Find the ink in a picture of a page, a board or a screen."""

import cv2
import numpy as np

from mnist_lit.files.image_set import Array

_GROUND_SIDE = 96  # The ground is estimated on a picture this large.
_FAINTEST_INK = 0.08  # Of the ground's brightness.
_RULING_ANGLES = np.arange(-12, 12.1, 0.5)


def find_ink(grey: Array) -> Array | None:
    """(H, W) from 0 on the ground to 1 in a stroke, or None if the page is blank."""
    if min(grey.shape) >= 100:
        grey = cv2.GaussianBlur(grey, (0, 0), 0.8)
    ink = _contrast(grey, _is_ink_light(grey))
    ink = _without_ruling(ink)
    level = float(np.median(ink))
    noise = 1.5 * float(np.median(np.abs(ink - level)))
    ink = np.maximum(ink - level, 0)
    # The level that at least a short stroke reaches.
    peak = float(np.partition(ink.ravel(), -(count := max(2, max(grey.shape) // 6)))[-count])
    if peak < max(_FAINTEST_INK, 7 * noise):
        return None
    strokes = _main_strokes(ink > max(0.4 * peak, 4 * noise), ink)
    if strokes is None:
        return None
    full = float(np.percentile(ink[strokes], 70))
    near = cv2.dilate(strokes.astype(np.uint8), np.ones((3, 3), np.uint8))
    return np.clip((ink / full - 0.2) / 0.6, 0, 1) * near


def _small(image: Array, side: int) -> Array:
    factor = min(1, side / max(image.shape))
    size = [max(1, round(length * factor)) for length in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _is_ink_light(grey: Array) -> bool:
    """Ink is what departs from the median of its surroundings, and the frame's edge is ground."""
    small = _small(grey, _GROUND_SIDE)
    edge = np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]])
    low, high = np.percentile(edge, [15, 85])
    if high - low < 0.03 and abs(small.mean() - np.median(edge)) > 0.03:  # An even ground.
        return bool(small.mean() > np.median(edge))
    levels = (small * 255).astype(np.uint8)
    departure = levels.astype(np.float32) - cv2.medianBlur(levels, max(small.shape) // 6 * 2 + 1)
    return bool((departure**3).sum() > 0)


def _contrast(grey: Array, light_ink: bool) -> Array:
    """How far each pixel is from the local ground. A closing removes strokes but keeps shadows."""
    dark_on_light = 1 - grey if light_ink else grey
    small = _small(dark_on_light, 2 * _GROUND_SIDE)
    side = max(small.shape) // 6 * 2 + 1  # Wider than any stroke.
    padded = cv2.copyMakeBorder(small, side, side, side, side, cv2.BORDER_REPLICATE)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    ground = cv2.resize(closed[side:-side, side:-side], grey.shape[::-1])
    # Light scales paper and ink alike, so dark ink is measured as a share of the ground.
    return (ground - dark_on_light) / (1 if light_ink else np.maximum(ground, 0.1))  # type: ignore[no-any-return]


def _without_ruling(ink: Array) -> Array:
    """Remove thin straight lines that cross the whole picture, across and then down."""
    if min(ink.shape) < 64:
        return ink
    across = _ruling(ink)
    down = _ruling(np.ascontiguousarray(ink.T)).T
    lines = np.maximum(across, down)
    if not lines.any():
        return ink
    cleaned = np.maximum(ink - 1.15 * lines, np.median(ink))
    # Where a stroke crosses a line, it goes on at both sides.
    reach = max(ink.shape) // 100 * 2 + 5
    bridged = cv2.morphologyEx(cleaned, cv2.MORPH_CLOSE, np.ones((reach, reach), np.uint8))
    return np.where(lines > 0, np.minimum(ink, bridged), ink)


def _ruling(ink: Array) -> Array:
    """(H, W) the strength of lines that run roughly along the rows."""
    height, width = ink.shape
    narrow = cv2.resize(ink, (32, height), interpolation=cv2.INTER_AREA)
    thickest = max(ink.shape) // 80 * 2 + 3
    narrow = cv2.morphologyEx(narrow, cv2.MORPH_TOPHAT, np.ones((2 * thickest + 1, 1), np.uint8))

    def sheared(image: Array, degrees: float) -> Array:
        slope = np.tan(np.radians(degrees)) * width / image.shape[1]
        shear = np.array([[1, 0, 0], [slope, 1, -slope * (image.shape[1] - 1) / 2]])
        return cv2.warpAffine(image, shear, image.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    def profile(degrees: float) -> Array:
        """(H,) what most of each row reaches. Handwriting leaves much of a row blank."""
        return np.sort(sheared(narrow, degrees), axis=1)[:, 6]

    def sharpness(degrees: float) -> float:
        return float(np.square(profile(degrees)).sum())

    rough = max(_RULING_ANGLES, key=sharpness)
    angle = max(rough + np.arange(-0.4, 0.41, 0.1), key=sharpness)
    is_line = profile(angle) > 0.025
    lines = np.count_nonzero(np.diff(is_line, prepend=False) & is_line)
    # A tightly cropped 1 or 7 has such a line too, but then little else.
    if not lines or (lines < 2 and ink[~is_line].max() < 0.5 * ink.max()):
        return np.zeros_like(ink)
    level = sheared(ink, angle)
    typical = cv2.dilate(np.median(level, axis=1).astype(np.float32), np.ones((3, 1), np.uint8))
    on_line = cv2.dilate(is_line.astype(np.uint8), np.ones((5, 1), np.uint8))
    return sheared(np.repeat((typical * on_line).reshape(-1, 1), width, axis=1), -angle)


def _main_strokes(is_ink: Array, ink: Array) -> Array | None:
    """Keep the figure and the loose strokes near it. Drop specks, and marks at the frame's edge."""
    count, parts, boxes, _ = cv2.connectedComponentsWithStats(is_ink.astype(np.uint8))
    left, top, width, height = (boxes[:, n].astype(float) for n in range(4))
    right, bottom, size = left + width, top + height, np.maximum(width, height)
    mass = np.bincount(parts.ravel(), ink.ravel(), count)
    mass[0] = 0  # The ground.
    at_edge = (left == 0) | (top == 0) | (right == is_ink.shape[1]) | (bottom == is_ink.shape[0])
    off_centre = np.maximum(
        np.abs((left + right) / is_ink.shape[1] - 1), np.abs((top + bottom) / is_ink.shape[0] - 1)
    )
    mass[at_edge & (off_centre > 0.6)] *= 0.05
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
    return kept[parts]  # type: ignore[no-any-return]
