"""Find the ink in a picture of a page, a board or a screen."""

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures import BLANK, NO_WRITING
from mnist_lit.pictures.boxes import without_boxes
from mnist_lit.pictures.ruling import without_ruling

_GROUND_SIDE = 96  # The ground is estimated on a picture this large.
_FAINTEST_INK = 0.06  # Of the ground's brightness.


def find_ink(grey: Array) -> tuple[Array, Array] | str:
    """How dark each pixel is against its ground, and which are strokes. Or why there are none."""
    if min(grey.shape) >= 100:
        grey = cv2.GaussianBlur(grey, (0, 0), 0.8)
    ink, ruling = without_ruling(_contrast(grey, _is_ink_light(grey)))
    stride = max(1, min(grey.shape) // 100)
    sample = ink[::stride, ::stride]
    noise = float(np.median(np.abs(np.diff(sample.ravel(), append=0))))
    ink = np.maximum(ink - np.float32(np.percentile(sample, 30)), 0)
    ink = _without_shadows(ink)
    peak = _peak(ink)
    if peak < max(_FAINTEST_INK, 7 * noise, min(ruling, 2 * _FAINTEST_INK)):
        return NO_WRITING if noise > 0.15 else BLANK

    # Lines that were too bent to remove run off the picture, and are mostly fainter than ink.
    floor = max(4 * noise, min(ruling, 0.6 * peak))
    levels = ((0.3, 0.5), (0.45, 0.55), (0.6, 0.6), (0.75, 0.75))
    figures = (
        without_boxes(_strokes(ink, max(weak * peak, floor), strong * peak))
        for weak, strong in levels
    )
    strokes = next(figures)
    if _mostly_runs_off(strokes):
        clear = (other for other in figures if other.any() and not _mostly_runs_off(other))
        strokes = next((other for other in clear if ruling or _is_in_one_piece(other)), strokes)
    is_only_ruling = ruling and _jump(strokes, ink) <= _FAINTEST_INK  # The edges of its lines.
    if not strokes.any() or is_only_ruling:
        return BLANK
    # The grain of paper or a board is as faint as pencil, but it is everywhere.
    is_everywhere = strokes.mean() > 0.06 and min(grey.shape) >= 100
    if _jump(strokes, grey) <= (0.1 if is_everywhere else max(0.03, 0.04 * grey.mean())):
        return BLANK
    return ink, strokes


def _peak(ink: Array) -> float:
    """The level that at least a short stroke reaches, away from the edge if there is any there."""

    def of(part: Array) -> float:
        dark, count = part[part >= 0.2 * part.max()], max(2, max(ink.shape) // 6)
        return float(np.sort(dark)[-min(count, len(dark))])

    down, across = (side // 12 for side in ink.shape)
    inner = of(ink[down : ink.shape[0] - down, across : ink.shape[1] - across])
    return inner if inner > 0.3 * (whole := of(ink)) else whole


def _without_shadows(ink: Array) -> Array:
    """Once the strokes are known to be thin, whatever is much wider is a shadow."""
    _, parts, boxes, _ = cv2.connectedComponentsWithStats((ink > 0.5 * _peak(ink)).astype(np.uint8))
    areas, is_inside = boxes[:, cv2.CC_STAT_AREA], np.ones(len(boxes), bool)
    is_inside[np.concatenate([[0], parts[0], parts[-1], parts[:, 0], parts[:, -1]])] = False
    share = areas[is_inside].sum() / max(1, areas[1:].sum())
    if share < (0.2 if is_inside.sum() > 9 else 0.7):
        return ink
    depth = cv2.distanceTransform(
        is_inside.take(np.asarray(parts, np.int32)).astype(np.uint8), cv2.DIST_L2, 3
    )
    side = 2 * round(3 * float(depth.max())) + 5
    return (
        cv2.morphologyEx(ink, cv2.MORPH_TOPHAT, _square(side)) if side < max(ink.shape) / 5 else ink
    )


def _strokes(ink: Array, weak: float, strong: float) -> Array:
    """A faint stretch counts if it goes on from a dark one."""
    count, parts = cv2.connectedComponents((ink > weak).astype(np.uint8))
    is_kept = np.bincount(parts[ink > max(weak, strong)], minlength=count) > 0
    return np.asarray(is_kept.take(np.asarray(parts, np.int32)))


def _is_in_one_piece(strokes: Array) -> bool:
    areas = cv2.connectedComponentsWithStats(strokes.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return bool(areas.max() > 0.75 * areas.sum())


def _mostly_runs_off(strokes: Array) -> bool:
    """Whether most of the ink is in parts that reach two edges of the picture."""
    count, parts, boxes, _ = cv2.connectedComponentsWithStats(strokes.astype(np.uint8))
    edges = sum(
        np.bincount(edge, minlength=count) > 0
        for edge in (parts[0], parts[-1], parts[:, 0], parts[:, -1])
    )
    areas = boxes[1:, cv2.CC_STAT_AREA]
    return bool(areas[np.asarray(edges)[1:] > 1].sum() > 0.7 * areas.sum())


def _square(side: int) -> Array:
    return np.ones((side, side), np.uint8)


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

    def against(ground: Array) -> Array:
        # Light scales paper and ink alike, so dark ink is measured as a share of the ground.
        return np.asarray((ground - dark_on_light) / (1 if light_ink else np.maximum(ground, 0.1)))

    def closed(side: int, border: int, level: float = 0) -> Array:
        padded = cv2.copyMakeBorder(small, side, side, side, side, border, value=(level,))
        ground = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, _square(side))[side:-side, side:-side]
        return cv2.resize(ground, grey.shape[::-1])

    paper = np.percentile(small, 80).astype(np.float32)
    is_paper = np.abs(small - paper) < 0.01
    if (
        is_paper.mean() > 0.45
        and is_paper[[0, -1]].mean() > 0.7
        and is_paper[:, [0, -1]].mean() > 0.7
    ):
        # A drawing or a clean scan, however thick.
        return against(np.full_like(grey, paper)).clip(0)
    ink = against(closed(side, cv2.BORDER_REPLICATE))
    # In a tight crop, strokes run along the edge, where they would pass for shadows from outside.
    _, _, boxes, _ = cv2.connectedComponentsWithStats((ink > 0.4 * ink.max()).astype(np.uint8))
    down, across = (boxes[1:, n].max(initial=0) for n in (cv2.CC_STAT_HEIGHT, cv2.CC_STAT_WIDTH))
    if down > 0.7 * len(ink) and across > 0.55 * ink.shape[1] and len(boxes) < 8:
        return against(
            closed(side * 3 // 2 | 1, cv2.BORDER_CONSTANT, float(np.percentile(small, 60)))
        )
    return ink
