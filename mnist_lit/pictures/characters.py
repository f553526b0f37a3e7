"""Group strokes into characters, and characters into lines in reading order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures.framing import cropped

MOST_STROKES = 2000
Confidence = Callable[[Array], float]  # How sure the model is of a figure that is bright on 0.


@dataclass(frozen=True)
class Mark:
    """Strokes that belong together, and the box around them."""

    parts: tuple[int, ...]
    left: int
    top: int
    right: int
    bottom: int
    mass: float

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

    def __add__(self, other: Self) -> "Mark":
        corner = min(self.left, other.left), min(self.top, other.top)
        far = max(self.right, other.right), max(self.bottom, other.bottom)
        return Mark(self.parts + other.parts, *corner, *far, self.mass + other.mass)


@dataclass(frozen=True)
class Character:
    figure: Array  # Bright on 0.
    top: int
    left: int


def find_characters(
    ink: Array, strokes: Array, confidence: Confidence, is_one: bool
) -> list[list[Character]]:
    """Each line's characters. `is_one`: the picture is known to hold only one."""
    parts, marks = _marks(ink, strokes)
    if not marks or len(marks) > MOST_STROKES:
        return []

    def cut_out(mark: Mark) -> Character:
        top, left = max(0, mark.top - 1), max(0, mark.left - 1)
        window = np.s_[top : mark.bottom + 1, left : mark.right + 1]
        own = np.isin(parts[window], mark.parts)
        near = cv2.dilate(own.astype(np.uint8), np.ones((3, 3), np.uint8))
        full = np.percentile(ink[window][own], 70)  # Each character has its own darkness.
        return Character(np.clip((ink[window] / full - 0.2) / 0.6, 0, 1) * near, top, left)

    characters = _characters(marks)
    if is_one:
        return [[cut_out(sum(characters[1:], characters[0]))]]
    if _may_be_one(characters):
        whole = sum(characters[1:], characters[0])
        apart = float(np.prod([confidence(cut_out(mark).figure) for mark in characters]))
        if confidence(cut_out(whole).figure) > min(0.9, apart):
            characters = [whole]
    return [
        [part for mark in line for part in _parted(cut_out(mark), confidence)]
        for line in _lines(characters)
    ]


def _may_be_one(pieces: list[Mark]) -> bool:
    """Whether they lie close together in one character's box, and are not all as tall as it."""
    whole = sum(pieces[1:], pieces[0])
    if not 1 < len(pieces) < 9 or whole.width > 1.2 * whole.height:
        return False
    gaps = [
        min(max(piece.gaps(other)) for other in pieces if other is not piece) for piece in pieces
    ]
    return (
        max(gaps) < 0.15 * whole.height
        and min(piece.height for piece in pieces) < 0.7 * whole.height
    )


def _marks(ink: Array, strokes: Array) -> tuple[Array, list[Mark]]:
    """The connected strokes, less specks and what reaches in from the picture's edge."""
    count, parts, boxes, _ = cv2.connectedComponentsWithStats(strokes.astype(np.uint8))
    left, top, width, height = (boxes[:, n] for n in range(4))
    right, bottom, size = left + width, top + height, np.maximum(width, height)
    mass = np.bincount(parts[strokes], ink[strokes], count)
    at_sides = (left == 0) | (right == ink.shape[1])
    at_ends = (top == 0) | (bottom == ink.shape[0])
    off_across = np.abs((left + right) / ink.shape[1] - 1)
    off_down = np.abs((top + bottom) / ink.shape[0] - 1)
    off_centre = np.maximum(off_across * at_sides, off_down * at_ends)
    weight = (
        mass
        * np.where(off_centre > 0.85, 0, np.where(off_centre > 0.6, 0.05, 1))
        * (size >= max(4, 0.012 * max(ink.shape)))
    )
    if not weight.any():
        return parts, []
    # The usual stroke is the one in the middle of all the ink.
    order = np.argsort(size)
    usual = order[np.searchsorted(weight[order].cumsum(), weight.sum() / 2)]
    # A number that fills its picture touches the edges, with characters like the others.
    is_alike = (
        (np.abs(height / height[usual] - 1) < 0.3)
        & (width > 0.2 * height)
        & (width < 1.5 * height)
        & (mass > 0.25 * mass[usual])
    )
    kept = np.flatnonzero(
        ((off_centre <= 0.6) | is_alike | (np.arange(count) == usual)) & (mass > 0.01 * mass[usual])
    )
    return parts, [Mark((int(n),), left[n], top[n], right[n], bottom[n], mass[n]) for n in kept]


def _characters(marks: list[Mark]) -> list[Mark]:
    by_size = sorted(marks, key=lambda mark: mark.height)
    masses = np.cumsum([mark.mass for mark in by_size])
    usual = by_size[np.searchsorted(masses, 0.6 * masses[-1])]
    height, whole, loose = usual.height, list[Mark](), list[Mark]()
    for mark in reversed(by_size):  # Each piece joins a taller one, or stands alone.
        near = [
            (cost, n)
            for n, other in enumerate(whole)
            if (cost := _cost_of_joining(mark, other, height)) < 1
        ]
        if near:
            whole[min(near)[1]] += mark
        elif mark.height > 0.45 * height and mark.mass > 0.12 * usual.mass:
            whole.append(mark)
        else:
            loose.append(mark)
    for mark in loose * 2:  # A broken stroke joins piece by piece.
        cost, n = min((_cost_of_joining(mark, other, height), n) for n, other in enumerate(whole))
        if cost < 1 and not any(mark.parts[0] in other.parts for other in whole):
            whole[n] += mark
    return whole


def _cost_of_joining(piece: Mark, other: Mark, usual: int) -> float:
    """Under 1 if the piece can be part of the same character."""
    (across, down), height = piece.gaps(other), max(usual, other.height)
    if max(across, down) > 0.6 * height:
        return np.inf
    both = piece + other
    if piece.height < 0.45 * height:  # A 5's bar, a 1's foot, or a crumb of a faint stroke.
        reach = (0.45 if piece.mass > 0.1 * other.mass else 0.15) * height
        return float(np.hypot(max(across, 0), max(down, 0)) / reach + 0.01 * across / height)
    if both.height > 1.6 * height or both.width > 1.3 * both.height:
        return np.inf
    narrower = min(piece.width, other.width)
    if -across > 0.55 * narrower:  # One lies over, or in, the other.
        is_part = piece.height < 0.85 * both.height or -across > 0.9 * narrower
        return 0.5 if is_part and down < 0.2 * height else np.inf
    # The two strokes of a 4: close together, no wider than one character, and one of them short.
    is_short = piece.height < 0.75 * both.height and both.width < 0.95 * both.height
    return 0.9 if is_short and across < 0.12 * height and down < 0.1 * height else np.inf


def _lines(characters: list[Mark]) -> list[list[Mark]]:
    """From the left, each character goes on the line whose last one is level with it."""
    lines: list[list[Mark]] = []
    for mark in sorted(characters, key=lambda mark: mark.left + mark.right):
        overlaps = [-mark.gaps(line[-1])[1] / min(mark.height, line[-1].height) for line in lines]
        if overlaps and max(overlaps) > 0.25:
            lines[int(np.argmax(overlaps))].append(mark)
        else:
            lines.append([mark])
    return sorted(lines, key=lambda line: np.mean([mark.top + mark.bottom for mark in line]))


def _parted(character: Character, confidence: Confidence) -> list[Character]:
    """Cut a wide figure where one stroke joins two that the model is much surer of."""
    height, width = (figure := character.figure).shape
    if width < 1.05 * height or width > 8 * height:
        return [character]
    solid, margin = figure > 0.3, max(1, round(0.15 * height))
    crossings = np.count_nonzero(np.diff(solid, axis=0, prepend=False) & solid, axis=0)
    costs = np.where(crossings <= 1 + (width > 1.6 * height), solid.sum(0), np.inf)
    costs = costs[margin : min(width - margin, round(1.2 * height))]
    best, cut = 0.0, 0
    for start in range(0, len(costs), step := max(1, height // 6)):
        at = margin + start + int(costs[start : start + step].argmin())
        sides = figure[:, :at], figure[:, at:]
        are_tall = all(len(cropped(side, 0.3)) - 1 > 0.65 * height for side in sides)
        if np.isfinite(costs[at - margin]) and are_tall:
            is_one_left = width - at < 1.3 * height  # Otherwise there may be several more.
            score = confidence(sides[0]) * (confidence(sides[1]) if is_one_left else 0.97)
            best, cut = max((best, cut), (score, at))
    if best < 0.8 or (width < 1.6 * height and confidence(figure) > min(best, 0.95)):
        return [character]
    rest = Character(figure[:, cut:], character.top, character.left + cut)
    return [replace(character, figure=figure[:, :cut]), *_parted(rest, confidence)]
