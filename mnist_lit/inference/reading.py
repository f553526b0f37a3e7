"""Read a picture with a line reader."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.inference import ctc
from mnist_lit.inference.prediction import Answer
from mnist_lit.pictures import BLANK, FRAME_WIDTH, LINE_HEIGHT, MARKS, NO_WRITING
from mnist_lit.pictures.ink import Page
from mnist_lit.pictures.lines import coarse_then_whole, proposals, views

Frames = Callable[[Array], Array]  # From lines (n, H, W) to (models · n, frames, symbols)
_SURE = 0.95  # Then no other crop is tried.


@dataclass(frozen=True)
class _Stretch:
    """What a part of a line says."""

    text: str
    height: int  # In the picture.
    probabilities: Array  # Of that text, in each view by each model.
    characters: list[tuple[Array, Array]]  # As in an Answer. Marks are left out.

    @property
    def worth(self) -> float:
        """About how many more of its characters are right than wrong."""
        each: float = float(self.probabilities.mean()) ** (1 / max(1, len(self.text)))
        return len(self.characters) * (2 * each - 1)


_Reading = list[list[_Stretch]]  # Line by line.


def read_picture(grey: Array, frames_of: Frames, class_names: tuple[str, ...]) -> Answer:
    for page in map(Page.of, coarse_then_whole(grey)):
        tried = list(_readings(page, frames_of, class_names))
        readings = [own for own in tried if _characters(own)]
        best = max(readings, key=lambda own: sum(part.worth for part in chain(*own)), default=[])
        if best and min(own.height for own in chain(*best)) >= LINE_HEIGHT and _is_sure(best):
            break
    if not best:
        return Answer(note=NO_WRITING if tried else BLANK)
    lines = ("".join(own.text for own in line) for line in best if _characters([line]))
    return Answer(" ".join(lines), _confidence(best), characters=_characters(best))


def _readings(page: Page, frames_of: Frames, names: tuple[str, ...]) -> Iterator[_Reading]:
    for crops, is_whole in proposals(page) if page.strokes.any() else ():
        reading = [
            [
                _read(views(page, line, n), own.height, frames_of, names)
                for n, own in enumerate(line)
            ]
            for line in crops
        ]
        yield reading
        if is_whole and _is_sure(reading):
            return


def _is_sure(reading: _Reading) -> bool:
    return bool(_characters(reading)) and _confidence(reading) > _SURE


def _confidence(reading: _Reading) -> float:
    """By the most doubtful view, since people's hands vary more than composed lines do."""
    return math.prod(min(1, float(own.probabilities.min())) for own in chain(*reading))


def _characters(reading: _Reading) -> list[tuple[Array, Array]]:
    return [character for own in chain(*reading) for character in own.characters]


def _read(lines: Array, height: int, frames_of: Frames, class_names: tuple[str, ...]) -> _Stretch:
    """Each view proposes a text, and the likeliest over all of them is taken."""
    frames, classes = frames_of(lines), len(class_names)
    paths = [ctc.best_path(own) for own in frames]
    each = {text: ctc.probabilities(frames, text) for text in {text for text, _ in paths}}
    n = max(range(len(paths)), key=lambda n: each[paths[n][0]].mean())
    text, places = paths[n]
    places = places[np.array(text) < classes]
    # A character is shown as the square around its frame. The model's own margin is one frame.
    padded = np.pad(lines[n % len(lines)], ((0, 0), (LINE_HEIGHT, LINE_HEIGHT)))
    starts = places * FRAME_WIDTH + (LINE_HEIGHT - FRAME_WIDTH) // 2
    squares = [padded[None, :, start : start + LINE_HEIGHT] for start in starts]
    rows = np.exp(frames[n, places, :classes])
    return _Stretch(
        "".join([*class_names, *MARKS][symbol] for symbol in text),
        height,
        each[text],
        list(zip(squares, rows / rows.sum(1, keepdims=True), strict=True)),
    )
