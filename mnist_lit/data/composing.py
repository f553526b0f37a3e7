"""Write lines of numbers with MNIST's digits and with pen strokes, as bright ink on 0."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mnist_lit.data.strokes import DIGITS, SHAPES, scribble, varied
from mnist_lit.formats.image_set import Array
from mnist_lit.pictures import LINE_HEIGHT

HEIGHT = 2 * LINE_HEIGHT  # Lines are drawn at twice their size, so that thin strokes are smooth.
_ROOM = 96  # The width of the patch that one character is drawn on.
_DRAWN_DIGITS = "0011123445567789901"  # Zeros fill amounts, and these others vary the most.


@dataclass(frozen=True)
class Hand:
    """What the characters of one number share. Lengths are in pixels."""

    height: float
    middle: float
    width: float  # Against the usual one.
    gap: float  # Between characters. Under 0, they overlap.
    pen: int
    thinning: float  # The share of its width that an MNIST stroke loses.
    from_mnist: float  # The share of the digits.
    joins: bool  # The pen is not always lifted between digits.

    @classmethod
    def of(cls, rng: np.random.Generator, is_boxed: bool) -> Self:
        uniform = rng.uniform
        is_small = is_boxed or rng.random() < 0.15
        height = HEIGHT * (uniform(0.4, 0.68) if is_small else uniform(0.6, 0.98))
        gap = uniform(-0.11, 0.2) if rng.random() < 0.6 else uniform(0.1, 0.8)
        return cls(
            height,
            HEIGHT / 2 + uniform(-0.4, 0.4) * (HEIGHT - height),
            float(np.exp(rng.normal(-0.03, 0.2))),
            gap * height,
            max(1, round(height * np.exp(uniform(-3.5, -2)))),
            max(0, uniform(-0.35, 0.65)),
            (0.15, 0.7, 1)[rng.integers(3)],
            gap < 0.2 and rng.random() < 0.3,
        )


class Composer:
    def __init__(self, images: Array, labels: Array, rng: np.random.Generator) -> None:
        """Its lines take their real digits from `images` (N, 28, 28) in 0..1, in turn."""
        self.images, self.labels, self.rng, self.used = images, labels, rng, 0

    def line(self, width: int) -> tuple[Array, str]:
        """Ink (HEIGHT, width) in 0..255, and what it says."""
        rng = self.rng
        ink: Array = np.zeros((HEIGHT, width), np.uint8)
        kind, slant = rng.random(), float(np.clip(rng.normal(0.08, 0.2), -0.35, 0.6))
        if kind < 0.01:
            return ink, ""
        if kind < 0.07:
            return self._without_digits(ink), ""
        if kind < 0.15:
            return self._boxed(ink)
        text, x = "", round(abs(slant) * HEIGHT / 3)
        room = ink[:, : width - x]  # The slant moves strokes sideways.
        while x < room.shape[1]:
            start = x + int(rng.integers(12))
            x, number = self._number(room, start, Hand.of(rng, False), int(rng.integers(1, 9)))
            text, x = text + number, x + int(rng.integers(14, 40))
        shear = np.array([[1, -slant, slant * HEIGHT / 2], [0, 1, 0]])
        ink = cv2.warpAffine(ink, shear, (width, HEIGHT))
        if rng.random() < 0.15:  # The line above or below reaches in.
            reach = int(rng.integers(2, 9))
            top, bottom = np.s_[:reach], np.s_[-reach - 8 : -8]
            own, other = (top, bottom) if rng.choice([1, -1]) > 0 else (bottom, top)
            ink[own] = np.maximum(ink[own], ink[other, ::-1])
        return ink, text

    def plain_line(self, width: int) -> tuple[Array, str]:
        """(LINE_HEIGHT, width) in 0..1, of real digits at their own size."""
        ink, text, x = np.zeros((LINE_HEIGHT, width), np.float32), "", 0
        while x + LINE_HEIGHT <= width + 6:
            n, self.used = self.used % len(self.labels), self.used + 1
            _paste(ink, self.images[n, :, 3:], x)
            text, x = text + str(self.labels[n]), x + int(self.rng.integers(18, 25))
        return ink, text

    def _number(self, ink: Array, x: int, hand: Hand, digits: int) -> tuple[int, str]:
        """Write as much as fits, from x on. Return where it ends, and what it says."""
        rng, text, pen_at = self.rng, "", None
        for symbol in _pattern(digits, rng):
            last = text[-1:]
            if symbol == "#":
                repeats = last.isdigit() and rng.random() < (0.4 if last == "0" else 0.1)
                patch, symbol = self._digit(hand, last if repeats else None)
            else:
                patch = self._mark(hand, symbol)
            gap = round(hand.gap + rng.normal(0, 0.05) * hand.height) if text else 0
            may_touch = (last + symbol).isdigit() and last + symbol != "11"
            start = x + max(gap, -(patch.shape[1] // 3) if may_touch else 3)
            if start + patch.shape[1] > ink.shape[1]:
                return ink.shape[1], text
            x, text = _paste(ink, patch, max(0, start)), text + symbol
            top = (start + x) // 2, cv2.boundingRect(patch // 64)[1] + int(rng.integers(2, 8))
            if pen_at and symbol == "0":  # Only some digits end, or start, at the top.
                cv2.line(ink, pen_at, top, 230, max(1, hand.pen - 1), cv2.LINE_AA)
            pen_at = top if hand.joins and symbol in "05" else None
        return x, text

    def _digit(self, hand: Hand, wanted: str | None = None) -> tuple[Array, str]:
        rng, image = self.rng, None
        if rng.random() < hand.from_mnist:
            n = self.used % len(self.labels)
            if wanted is not None and len(same := np.flatnonzero(self.labels == int(wanted))):
                n = same[rng.integers(len(same))]
            image, digit, self.used = self.images[n], str(self.labels[n]), self.used + 1
        else:
            digit = wanted or _DRAWN_DIGITS[rng.integers(len(_DRAWN_DIGITS))]
        size, stretch, slant, turn, drop = rng.normal(size=5)
        is_small_zero = digit == "0" and rng.random() < 0.3
        height = min(hand.height * np.exp(0.09 * size) * (0.7 if is_small_zero else 1), HEIGHT)
        width = height * hand.width * np.exp(0.12 * stretch) * (1.2 if is_small_zero else 1)
        # From a character's own square, around 0, to the patch.
        matrix = np.array([[width, 0.09 * slant * height], [0.07 * turn * width, height]])
        slack = (HEIGHT - height) / 2 + 2
        y = np.clip(hand.middle + 0.05 * drop * height, HEIGHT / 2 - slack, HEIGHT / 2 + slack)
        if image is not None:
            return _trimmed(_scanned(image, matrix, y, hand.thinning)), digit
        styles = DIGITS[int(digit)]
        strokes = varied(styles[rng.integers(len(styles))], rng)
        if rng.random() < 0.04:  # Gone over twice.
            strokes += [stroke + rng.normal(0, 0.03, 2) for stroke in strokes]
        return _penned(strokes, matrix * [0.72, 0.93], y, hand.pen), digit

    def _mark(self, hand: Hand, mark: str) -> Array:
        uniform = self.rng.uniform
        if mark == "-":
            start, move = uniform(-0.12, 0.18), (uniform(0.3, 0.8), uniform(-0.08, 0.05))
        elif mark == ",":
            start, move = uniform(0.28, 0.42), (uniform(-0.16, 0.02), uniform(0.2, 0.35))
        else:
            start, move = uniform(0.3, 0.48), (uniform(-0.05, 0.05), uniform(0, 0.05))
        stroke = np.array([[0, 0], move]) + np.array([0, start])
        lowest = HEIGHT - 2 - hand.height * (start + 0.7 * move[1])
        pen = max(hand.pen + int(uniform(0, 3)), 3) if mark == "." else hand.pen
        return _penned([stroke], hand.height * np.eye(2), min(hand.middle, lowest), pen)

    def _boxed(self, ink: Array) -> tuple[Array, str]:
        """The cells of a form or a table, each with up to two digits."""
        rng, text, width = self.rng, "", ink.shape[1]
        hand, level, pen = Hand.of(rng, True), int(rng.integers(90, 256)), int(rng.integers(1, 5))
        top = int(hand.middle - hand.height / 2 - rng.integers(2, 16))
        bottom = int(hand.middle + hand.height / 2 + rng.integers(2, 16))
        x, parted = int(rng.integers(-6, 10)), int(rng.integers(3, 12)) * (rng.random() < 0.4)
        while x < width - 16:
            start = max(0, x + pen + int(rng.integers(2, 18)))
            end, number = self._number(ink, start, hand, rng.choice([0, 1, 1, 1, 1, 1, 2, 2]))
            end = max(end + pen + int(rng.integers(2, 18)), x + int(0.8 * (bottom - top)))
            cv2.rectangle(ink, (x, top), (end, bottom), level, pen)
            text, x = text + number, end + parted
        return ink, text

    def _without_digits(self, ink: Array) -> Array:
        rng, x = self.rng, int(self.rng.integers(10))
        if (kind := rng.random()) < 0.15:  # Blots, grain or a scene, at any scale.
            rows = int(rng.integers(3, 24))
            field: Array = rng.normal(size=(rows, rows * ink.shape[1] // HEIGHT + 1))
            field = cv2.resize(field, ink.shape[::-1], interpolation=cv2.INTER_CUBIC)
            return np.asarray(np.clip(field * rng.uniform(50, 400), 0, 255), np.uint8)
        if kind < 0.3:  # Two lines that were taken for one.
            both = np.vstack([self.line(2 * ink.shape[1])[0] for _ in range(2)])
            return cv2.resize(both, ink.shape[::-1], interpolation=cv2.INTER_AREA)
        while x < ink.shape[1] - 30:
            hand, is_shape = Hand.of(rng, False), rng.random() < 0.6
            strokes = varied(SHAPES[rng.integers(len(SHAPES))], rng) if is_shape else scribble(rng)
            across = min(hand.width * hand.height, ink.shape[1] - x)
            matrix = np.array([[across, rng.normal(0, 4)], [rng.normal(0, 4), hand.height]])
            x = _paste(ink, _penned(strokes, 0.93 * matrix, hand.middle, hand.pen), x)
            x += int(rng.integers(4, 40))
        return ink


def _pattern(digits: int, rng: np.random.Generator) -> str:
    """Such as `-#.##`, with a # for each digit."""
    before, *after = rng.random(digits + 1).tolist()
    pattern = "-" if before < 0.1 else "." if before < 0.11 else ""
    pattern += "".join(
        "#." if chance < 0.09 else "#," if chance < 0.15 else "#" for chance in after
    )
    return pattern + "-" * (before > 0.96) if digits else ""


def _scanned(image: Array, matrix: Array, y: float, thinning: float) -> Array:
    matrix = matrix / 20  # MNIST's digits fill 20 pixels, around pixel 14.
    affine = np.column_stack([matrix, np.array([_ROOM / 2, y]) - 14 * matrix.sum(1)])
    patch = cv2.warpAffine(image, affine, (_ROOM, HEIGHT))
    if thinning:  # Keep what lies deepest in each stroke.
        depth = cv2.distanceTransform((patch > 0.4).view(np.uint8), cv2.DIST_L2, 3)
        patch = 0.9 * (depth - thinning * cv2.dilate(depth, np.ones((7, 7), np.uint8)))
    return np.asarray(255 * patch.clip(0, 1), np.uint8)


def _penned(strokes: list[Array], matrix: Array, y: float, pen: int) -> Array:
    patch = np.zeros((HEIGHT, _ROOM), np.uint8)
    curves = [(16 * (own @ matrix.T + (_ROOM / 2, y))).astype(np.int32) for own in strokes]
    cv2.polylines(patch, curves, False, 255, pen, cv2.LINE_AA, shift=4)
    return _trimmed(patch)


def _trimmed(patch: Array) -> Array:
    left, _, width, _ = cv2.boundingRect(patch // 64)
    return patch[:, left : left + max(1, width)]


def _paste(ink: Array, patch: Array, x: int) -> int:
    """Return where it ends."""
    window = ink[:, x : x + patch.shape[1]]
    np.maximum(window, patch[:, : window.shape[1]], out=window)
    return x + int(patch.shape[1])
