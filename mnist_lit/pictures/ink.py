"""Find the ink in a picture of a page, a board or a screen."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array

FAINTEST_INK = 0.06  # Of the paper's brightness.
_COARSE_SIDE = 96  # The paper and the polarity are judged on a picture this large.
_SMALLEST_RULED = 64  # Pixels. In a smaller picture, the strokes themselves are as straight.
_CROSSES = 0.85  # A printed line covers this share of the picture's side.


@dataclass(frozen=True)
class Page:
    grey: Array  # (H, W) dark on light
    ink: Array  # (H, W) how much darker each pixel is than the paper around it
    strokes: Array  # (H, W) uint8: 1 where there is ink
    is_ruled: bool = False  # It has lost more lines than the strokes of a tight crop could make.

    @classmethod
    def of(cls, grey: Array) -> Self:
        grey = 1 + grey.min() - grey if _is_ink_light(_shrunk(grey, _COARSE_SIDE)) else grey
        smooth = cv2.blur(grey, (3, 3)) if min(grey.shape) >= 100 else grey
        # A closing removes strokes but keeps shadows.
        small = _shrunk(smooth, 2 * _COARSE_SIDE)
        paper = closed(small, max(small.shape) // 12 * 2 + 3)
        lightest, paper = paper.max(), cv2.resize(paper, grey.shape[::-1])
        # What is much darker than the rest, over a wide area, lies beside the sheet.
        ink = (1 - smooth / (paper + 1e-6)) * (paper > 0.3 * lightest)
        stride = max(1, min(grey.shape) // 64)
        ink = np.maximum(ink - np.float32(np.percentile(ink[::stride, ::stride], 30)), 0)
        return cls(grey, ink, _strokes(ink))

    def without_ruling(self) -> "Page | None":
        """If straight lines cross it. They would join all characters into one."""
        faint = (self.ink > max(0.4 * FAINTEST_INK, 0.15 * _peak(self.ink))).view(np.uint8)
        across, down = _crossing(faint), np.zeros_like(faint)
        # The walls of a form's boxes reach only from its first line to its last.
        rows = np.flatnonzero(across[:, across.shape[1] // 2])
        band = (
            np.s_[rows[0] : rows[-1]] if len(rows) and np.ptp(rows) > _SMALLEST_RULED else np.s_[:]
        )
        down[band] = _crossing(np.ascontiguousarray(faint[band].T)).T
        if not (lines := across | down).any():
            return None
        strength = np.median(cv2.dilate(self.ink, _square(5))[(lines & faint) > 0])
        is_darker = self.ink > 1.35 * strength
        rest = self.ink * ((lines == 0) | is_darker)
        # Where a stroke crosses a line, it goes on at both sides.
        bridged = cv2.morphologyEx(rest, cv2.MORPH_CLOSE, _square(max(rest.shape) // 50 * 2 + 7))
        ink = np.minimum(self.ink, bridged)
        # What is as faint and touches the edge is a line that leaves the picture early.
        count, parts = cv2.connectedComponents((ink > 0.4 * strength).view(np.uint8))
        is_line = np.isin(range(count), [*parts[[0, -1]].flat, *parts[:, [0, -1]].flat])
        is_line[0] = is_line[parts[is_darker]] = False
        ink = (ink - 0.4 * strength).clip(0) * ~is_line[parts]
        count = sum(cv2.connectedComponents(own)[0] - 1 for own in (across, down))
        return Page(self.grey, ink, _strokes(ink), count > 2)


def closed(grey: Array, side: int) -> Array:
    """Without what is dark and narrower than `side`, also where that lies along the edge."""
    padded = cv2.copyMakeBorder(grey, side, side, side, side, cv2.BORDER_REFLECT)
    return cv2.morphologyEx(padded, cv2.MORPH_CLOSE, _square(side))[side:-side, side:-side]


def _strokes(ink: Array) -> Array:
    """A faint stretch counts if it goes on from a dark one."""
    stride, peak = max(1, min(ink.shape) // 64), _peak(ink)
    noise = float(np.median(np.abs(np.diff(ink[::stride, ::stride].ravel(), append=0))))
    if peak < max(FAINTEST_INK, 6 * noise):
        return np.zeros(ink.shape, np.uint8)
    count, parts = cv2.connectedComponents((ink > max(0.3 * peak, 3 * noise)).view(np.uint8))
    is_kept = np.bincount(parts[ink > 0.55 * peak], minlength=count) > 0
    return np.asarray(is_kept.view(np.uint8).take(np.asarray(parts, np.int32)))


def _peak(ink: Array) -> float:
    """The level that a short stroke reaches, away from the edge if there is any there."""

    def of(part: Array) -> float:
        dark, count = part[part >= 0.5 * part.max()], max(2, max(ink.shape) // 6)
        return float(np.sort(dark)[-min(count, len(dark))])

    down, across = (side // 12 for side in ink.shape)
    inner = of(ink[down : ink.shape[0] - down, across : ink.shape[1] - across])
    return inner if inner > 0.3 * (whole := of(ink)) else whole


def _crossing(mask: Array) -> Array:
    """(H, W) 1 along the thin lines that run from the left edge to the right."""
    (height, width), lines = mask.shape, np.zeros_like(mask)
    if min(height, width) < _SMALLEST_RULED or mask.any(0).mean() < _CROSSES or mask.mean() > 0.4:
        return lines
    slack = max(mask.shape) // 200 + 1  # For lines that are a little bent.
    thick = cv2.dilate(mask, np.ones((2 * slack + 1, 1), np.uint8))
    tilt = np.radians([0.25, 80, 100])
    found = cv2.HoughLines(thick, 1, tilt[0], int(_CROSSES * width), None, 0, 0, tilt[1], tilt[2])
    for distance, angle in () if found is None else found.reshape(-1, 2):
        left, right = ((distance - x * np.cos(angle)) / np.sin(angle) for x in (0, width))
        cv2.line(lines, (0, round(left)), (width, round(right)), 1, 4 * slack + 1)
    return lines


def _is_ink_light(grey: Array) -> bool:
    side = max(grey.shape) // 6 * 2 + 1  # Wider than any stroke.
    edge = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    low, paper, high = np.percentile(edge, [15, 50, 85])
    offset = grey - np.float32(paper)
    figure = np.abs(offset) > 0.15  # Uneven light is no figure.
    # An even frame is the paper, unless a whole sheet lies on it.
    if high - low < 0.05 and abs((offset * figure).mean()) > 0.03 and figure.mean() < 0.4:
        return bool((offset * figure).mean() > 0)
    # Otherwise ink is what is narrow and departs from the median of its surroundings.
    departure = grey - cv2.medianBlur((grey * 255).astype(np.uint8), side) / np.float32(255)
    light, dark = (
        np.clip(sign * departure, 0, cv2.morphologyEx(grey, narrow, _square(side // 4 * 2 + 1)))
        for sign, narrow in ((1, cv2.MORPH_TOPHAT), (-1, cv2.MORPH_BLACKHAT))
    )
    if np.median(grey) > 0.5 and light.max() < FAINTEST_INK:  # A glint on paper.
        return False
    middle = np.outer(*(np.hanning(length + 4)[2:-2] for length in grey.shape))
    return bool((middle * (light**3 - dark**3)).sum() > 0)


def _square(side: int) -> Array:
    return np.ones((side, side), np.uint8)


def _shrunk(image: Array, side: int) -> Array:
    factor = min(1, side / max(image.shape))
    size = [max(1, round(length * factor)) for length in image.shape[::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
