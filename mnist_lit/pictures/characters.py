"""Cut out the characters that stand apart, for a model that classifies one at a time."""

import cv2
import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures import BLANK, JOINED, MARKED, NO_WRITING
from mnist_lit.pictures.ink import Page
from mnist_lit.pictures.layout import Figure, Layout

_WIDEST = 1.35  # Of its height. Few characters are wider, and most touching pairs are.
_THICKEST = 0.45  # Of its height. More is a blot.
_BUSIEST = 0.15  # Paper varies by less than this share of the ink's contrast, and scenes by more.


def find_characters(grey: Array, is_one: bool) -> list[list[Array]] | str:
    """Each line's characters, bright on 0, or why there are none. `is_one`: there is only one."""
    page = Page.of(grey)
    # In a tight crop a stroke crosses the picture too, but then little else is left.
    cleaned = page.without_ruling()
    if cleaned and (cleaned.is_ruled or not _is_one_piece(page)):
        page = cleaned
    layout = Layout.of(page)
    if not (figures := [figure for line in layout.lines for figure in line]):
        return NO_WRITING if np.std(page.ink) > _BUSIEST else BLANK
    if is_one:
        return [[_cut_out(page, layout, sum(figures[1:], figures[0]))]]
    if not _is_on_paper(page, max(figures, key=lambda figure: figure.mass)):
        return NO_WRITING
    if any(figure.width > _WIDEST * figure.height for figure in figures):
        return JOINED
    if any(_is_mark(own, line) for own in layout.loose for line in layout.lines):
        return MARKED
    return [[_cut_out(page, layout, figure) for figure in line] for line in layout.lines]


def _is_one_piece(page: Page) -> bool:
    return cv2.connectedComponents(page.strokes)[0] == 2  # The paper counts too.


def _is_mark(stroke: Figure, line: list[Figure]) -> bool:
    """A point between characters or a dash before them, which would change the number."""
    first = line[0]
    is_low = any(own.bottom > stroke.top > own.bottom - own.height / 3 for own in line)
    is_between = is_low and first.right <= stroke.left and stroke.right <= line[-1].left
    is_before = 0 < first.left - stroke.right < first.height and stroke.width > 2 * stroke.height
    is_heavy = stroke.mass > 0.03 * np.median([figure.mass for figure in line])
    return bool(is_heavy and (is_between or (is_before and stroke.gaps(first)[1] < 0)))


def _is_on_paper(page: Page, figure: Figure) -> bool:
    """Whether it is of narrow strokes, on a background that is even around them."""
    margin = figure.height // 2
    around = np.s_[
        max(0, figure.top - margin) : figure.bottom + margin,
        max(0, figure.left - margin) : figure.right + margin,
    ]
    strokes, grey, ink = page.strokes[around], page.grey[around], page.ink[around]
    is_paper = cv2.dilate(strokes, np.ones((5, 5), np.uint8)) == 0
    if not is_paper.any():
        return False
    contrast = np.median(ink[strokes > 0])
    unevenness = np.ptp(np.percentile(grey[is_paper], [25, 75])) / np.mean(grey[is_paper])
    thickest = 2 * cv2.distanceTransform(strokes, cv2.DIST_L2, 3).max() / figure.height
    return bool(
        np.percentile(ink[is_paper], 75) < _BUSIEST * contrast
        and unevenness < 2 * _BUSIEST * contrast
        and thickest < _THICKEST
    )


def _cut_out(page: Page, layout: Layout, figure: Figure) -> Array:
    window = np.s_[
        max(0, figure.top - 1) : figure.bottom + 1, max(0, figure.left - 1) : figure.right + 1
    ]
    own, ink = np.isin(layout.parts[window], figure.parts), page.ink[window]
    near = cv2.dilate(own.view(np.uint8), np.ones((3, 3), np.uint8))
    full = np.percentile(ink[own], 70)  # Each character has its own darkness.
    return np.asarray(np.clip((ink / full - 0.2) / 0.6, 0, 1) * near)
