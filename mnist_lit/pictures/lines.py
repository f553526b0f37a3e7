"""Crop a picture's lines for a line reader. Rules propose crops, and the model judges them."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise, product

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures import LINE_HEIGHT
from mnist_lit.pictures.ink import FAINTEST_INK, Page, closed
from mnist_lit.pictures.layout import Figure, Layout

Crops = list[list[Figure]]  # For each line, its stretches from left to right.
# The share of a line's height that the writing fills in each view, and how much it is widened.
_VIEWS = (0.9, 1.0), (0.8, 1.25), (0.7, 1.0)
_WIDEST_STROKE = 15  # Pixels of a line. What is wider is a shadow.
_BOLDER = 0.8  # Pixels of a line. A fine pen's decimal point would fade as the picture shrinks.
_COARSE_SIDE = 120
_SMALLEST = 0.15  # Of the largest writing. What is lower is never read on its own.
_MARGIN = 3  # Pixels before a line. At its very start, a 1 would pass for the wall of a box.
_LEVEL = 1.35  # A stretch is at most this much higher than its highest figure.
_LONGEST = 150  # Heights. Anything longer is a rule, and no writing.


def coarse_then_whole(grey: Array) -> Iterator[Array]:
    """A drawing's strokes are found as well in a small picture, many times faster."""
    factor, sample = min(grey.shape) // _COARSE_SIDE, grey[::8, ::8]
    # In a photo, a faint stroke could be lost.
    if factor > 1 and np.mean(sample == sample[0, 0]) > 0.5:
        yield cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    yield grey


def proposals(page: Page) -> Iterator[tuple[Crops, bool]]:
    """Ways to divide the page, the finest first, and whether each has had all the ink to go by."""
    seen: list[Crops] = []
    for crops, is_whole in _ways(page):
        boxes = [[replace(own, parts=(), mass=0) for own in line] for line in crops]
        if boxes not in seen and not _overlap(boxes):
            seen.append(boxes)
            yield boxes, is_whole


def _overlap(crops: Crops) -> bool:
    """Whether a crop lies in one of the next line's, or around it, and would be read twice."""
    return any(
        a.gaps(b)[0] < 0 and -a.gaps(b)[1] > 0.7 * min(a.height, b.height)
        for above, below in pairwise(crops)
        for a, b in product(above, below)
    )


def _ways(page: Page) -> Iterator[tuple[Crops, bool]]:
    if (cleaned := page.without_ruling()) and cleaned.is_ruled and not cleaned.strokes.any():
        return
    # A line or two may have been strokes.
    for own in filter(None, (cleaned, page) if cleaned and cleaned.is_ruled else (page, cleaned)):
        if (layout := Layout.of(own)).lines:
            figures = [figure for line in layout.lines for figure in line]
            least = max(LINE_HEIGHT / 2, _SMALLEST * max(figure.height for figure in figures))
            # Smaller writing, or else commas and stains.
            if any(mark.height > max(least, mark.width / 1.5) for mark in layout.loose):
                finer = Layout.of(own, _SMALLEST)
                yield [_stretches(line, finer.loose) for line in finer.lines], False
            yield [_stretches(line, layout.loose) for line in layout.lines], own is page
            yield [[sum(figures + layout.loose, figures[0])]], own is page
    yield [[Figure((), 0, 0, page.grey.shape[1], len(page.grey))]], True


def views(page: Page, line: list[Figure], n: int) -> Array:
    """(views, LINE_HEIGHT, W) of a line's nth stretch, with more or less room above and below."""
    own, (rows, columns) = line[n], page.grey.shape
    height = max(own.height, own.width / _LONGEST)
    # It reaches no further than halfway to its neighbours.
    before = min(own.left, (line[n - 1].right + own.left) // 2) if n else 0
    after = max(own.right, (own.right + line[n + 1].left) // 2) if line[n + 1 :] else columns
    left, right = max(own.left - int(height / 4), before), min(own.right + int(height / 4), after)
    widths = [max(2, round((right - left) * a * b * LINE_HEIGHT / height)) for a, b in _VIEWS]
    result = np.zeros((len(_VIEWS), LINE_HEIGHT, _MARGIN + max(widths)), np.float32)
    for view, (share, _), width in zip(result, _VIEWS, widths, strict=True):
        scale = share * LINE_HEIGHT / height
        start = (own.top + own.bottom - LINE_HEIGHT / scale) / 2
        top, bottom = max(0, round(start)), min(rows, round(start + LINE_HEIGHT / scale))
        first = min(max(0, round((top - start) * scale)), LINE_HEIGHT - 1)
        size = width, min(max(1, round((bottom - top) * scale)), LINE_HEIGHT - first)
        crop = page.grey[top:bottom, left:right]
        if (bolder := round(_BOLDER / scale)) > 1:
            crop = cv2.erode(crop, np.ones((bolder, bolder), np.uint8))
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        view[first : first + size[1], _MARGIN : _MARGIN + width] = as_ink(
            cv2.resize(crop, size, interpolation=method)
        )
    return result


def as_ink(grey: Array) -> Array:
    """From dark on light to bright on 0, as a line reader takes lines, in training too."""
    ink = 1 - grey / np.maximum(closed(grey, _WIDEST_STROKE), 0.1)
    levels = np.sort(ink, axis=None)
    grain, peak = levels[len(levels) // 3], levels[-1 - len(levels) // 150]
    return np.asarray((ink - grain) / max(peak - grain, FAINTEST_INK)).clip(0, 1)


def _stretches(line: list[Figure], loose: list[Figure]) -> list[Figure]:
    """A line that wanders is cut at its gaps. Points and dashes go with the figure beside them."""
    stretches, highest = list[Figure](), 0
    for figure in line:
        marks = (
            mark
            for mark in loose
            if (gaps := mark.gaps(figure))[0] < 0.9 * figure.height
            and gaps[1] < 0.1 * figure.height
        )
        own, last = sum(marks, figure), stretches[-1] if stretches else None
        highest = max(highest, figure.height)
        # Characters of unlike heights are read together only if they are close.
        reach = (
            highest if min(figure.height, (last or figure).height) > 0.6 * highest else highest / 3
        )
        if last and (
            (gap := last.gaps(own)[0]) < 0.05 * highest
            or (gap < reach and (last + own).height < _LEVEL * highest)
        ):
            stretches[-1] += own
        else:
            stretches, highest = [*stretches, own], figure.height
        while stretches[1:] and stretches[-2].right > stretches[-1].left:  # As a frame does.
            stretches[-2:] = [stretches[-2] + stretches[-1]]
    return stretches
