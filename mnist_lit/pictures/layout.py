"""Group a page's strokes into figures, and the figures into lines in reading order."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures.ink import Page

MOST_STROKES = 2000
_SMALL = 0.45  # Of the usual height. Less is a piece of a character, a mark, or a speck.


@dataclass(frozen=True)
class Figure:
    """Strokes that belong together, and the box around them."""

    parts: tuple[int, ...]
    left: int
    top: int
    right: int
    bottom: int
    mass: float = 0

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def height(self) -> int:
        return self.bottom - self.top

    def gaps(self, other: Self) -> tuple[int, int]:
        """Across and down. An overlap is negative."""
        return (
            max(self.left, other.left) - min(self.right, other.right),
            max(self.top, other.top) - min(self.bottom, other.bottom),
        )

    def __add__(self, other: "Figure") -> "Figure":
        corner = min(self.left, other.left), min(self.top, other.top)
        far = max(self.right, other.right), max(self.bottom, other.bottom)
        return Figure(self.parts + other.parts, *corner, *far, self.mass + other.mass)


@dataclass(frozen=True)
class Layout:
    parts: Array  # (H, W) the number of each pixel's stroke
    lines: list[list[Figure]]
    loose: list[Figure]  # Too small for a character, and part of none: points, dashes and specks.

    @classmethod
    def of(cls, page: Page, smallest: float = _SMALL) -> Self:
        """`smallest` is the least height of a character, as a share of the usual one."""
        parts, strokes = _strokes(page)
        if not 0 < len(strokes) <= MOST_STROKES:
            return cls(parts, [], [])
        figures, loose = _joined(strokes, smallest)
        return cls(parts, _lines(figures), loose)


def _strokes(page: Page) -> tuple[Array, list[Figure]]:
    """The connected strokes, less specks, a box around others, and what reaches in from outside."""
    count, parts, boxes, _ = cv2.connectedComponentsWithStats(page.strokes)
    left, top, width, height = boxes[:, :4].T
    (rows, columns), right, bottom = parts.shape, left + width, top + height
    y, x = np.nonzero(page.strokes)
    own = parts[y, x]
    mass = np.bincount(own, page.ink[y, x], count)
    # From 0 in the middle to 1 at the edge, for a stroke that touches that edge.
    off_centre = np.maximum(
        np.abs((left + right) / columns - 1) * ((left == 0) | (right == columns)),
        np.abs((top + bottom) / rows - 1) * ((top == 0) | (bottom == rows)),
    )
    # A box lies along its own bounds, and around another stroke.
    depth = np.min([x - left[own], right[own] - x, y - top[own], bottom[own] - y], 0)
    inside = np.bincount(own, depth > 0.12 * np.minimum(width, height)[own], count)
    is_box = (inside < 0.05 * boxes[:, 4]) & (boxes[:, 4] > 2 * (width + height))
    for n in np.flatnonzero(is_box).tolist():
        is_box[n] = not np.isin(parts[top[n] : bottom[n], left[n] : right[n]], (0, n)).all()
    size = np.maximum(width, height)
    weight = mass * np.where(off_centre > 0.6, 0.02, 1) * (size >= max(4, 0.012 * max(parts.shape)))
    if not (weight := weight * ~is_box).any():
        return parts, []
    # The usual stroke is the one in the middle of all the ink.
    order = np.argsort(size)
    usual = order[np.searchsorted(weight[order].cumsum(), weight.sum() / 2)]
    is_alike = (np.abs(height / height[usual] - 1) < 0.4) & (mass > 0.15 * mass[usual])
    is_level = np.abs(top + bottom - top[usual] - bottom[usual]) < height[usual] / 2
    is_dash = is_level & (width > 2 * height) & (width < height[usual])
    is_kept = ((off_centre <= 0.6) | is_alike | is_dash) & (mass > 0.01 * mass[usual]) & ~is_box
    sides = np.column_stack([left, top, right, bottom]).tolist()
    return parts, [
        Figure((n,), a, b, c, d, mass[n]) for n, (a, b, c, d) in enumerate(sides) if is_kept[n]
    ]


def _joined(strokes: list[Figure], smallest: float) -> tuple[list[Figure], list[Figure]]:
    """Each stroke joins a taller one, or stands alone. Return the figures, and what is loose."""
    strokes = sorted(strokes, key=lambda stroke: stroke.height)
    masses = np.cumsum([stroke.mass for stroke in strokes])
    usual = strokes[np.searchsorted(masses, 0.6 * masses[-1])]
    figures, loose = list[Figure](), list[Figure]()
    for stroke in reversed(strokes):
        costs = [_cost_of_joining(stroke, other, usual.height) for other in figures]
        if min(costs, default=1) < 1:
            figures[int(np.argmin(costs))] += stroke
        elif stroke.height / usual.height > min(
            smallest, 0.3 if stroke.mass > 0.3 * usual.mass else 1
        ):
            figures.append(stroke)
        else:
            loose.append(stroke)
    return figures, loose


def _cost_of_joining(piece: Figure, other: Figure, usual: int) -> float:
    """Under 1 if the piece can be part of the same character."""
    (across, down), height = piece.gaps(other), max(usual, other.height)
    if max(across, down) > _SMALL * height:
        return np.inf
    if piece.height < _SMALL * height:  # A 5's bar, a 1's foot, or a crumb of a faint stroke.
        if across > 0.06 * height and piece.top > other.top + 0.35 * height:
            return np.inf  # A point or a dash.
        reach = (_SMALL if piece.mass > 0.1 * other.mass else 0.15) * height
        return float(np.hypot(max(across, 0), max(down, 0)) / reach + 0.01 * across / height)
    if (both := piece + other).height > 1.6 * height or both.width > 1.3 * both.height:
        return np.inf
    # One lies over the other, or they are close together and one is short, as in an open 4.
    is_over = -across > 0.55 * min(piece.width, other.width) and piece.height < 0.85 * both.height
    is_short = piece.height < 0.75 * both.height and both.width < 0.95 * both.height
    is_beside = across < 0.12 * height and is_short
    return 0.9 if (is_over or is_beside) and down < 0.15 * height else np.inf


def _level(figure: Figure, line: list[Figure]) -> float:
    """How much of their height they share. A line may wander, so its last few figures count."""
    is_beside = -figure.gaps(line[-1])[0] < figure.width / 2
    shares = [-figure.gaps(own)[1] / min(figure.height, own.height) for own in line[-3:]]
    return max(shares[-1], max(shares) - 0.2 if is_beside else 0)


def _lines(figures: list[Figure]) -> list[list[Figure]]:
    """From the left, each figure goes on the line that is most level with it."""
    lines: list[list[Figure]] = []
    for figure in sorted(figures, key=lambda own: own.left + own.right):
        overlaps = [_level(figure, line) for line in lines]
        if max(overlaps, default=0) > 0.25:
            lines[int(np.argmax(overlaps))].append(figure)
        else:
            lines.append([figure])
    return sorted(lines, key=lambda line: np.mean([own.top + own.bottom for own in line]))
