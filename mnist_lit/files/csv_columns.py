"""The rules for which column is what. docs/data.md lists them in the same order."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np

from mnist_lit.errors import UserError, require
from mnist_lit.files.csv_cells import Cells
from mnist_lit.files.csv_lines import Head
from mnist_lit.files.image_set import Array
from mnist_lit.files.labels import number
from mnist_lit.text import listing

_LABEL_NAME = re.compile(
    r"y?(true)?(labels?|class(es)?|targets?|digit|category|character|letter|y)(id|name)?"
)
_ID_NAME = re.compile(r"(image|img|row|sample)?(id|idx|index)|unnamed0|(file|image)?(name|path)")
# A count of fewer rows than this may be one example of each class.
_SHORTEST_INDEX = 13
_CURE = "Name the label with --data.label_column (a name, a number from 0, first, last or none)"


@dataclass(frozen=True)
class Columns:
    pixels: list[int]
    label: list[int]  # None, one, or a one-hot block.
    left_out: list[int]
    shape: tuple[int, int]


def columns_to_keep_as_text(head: Head, label_column: str | int | None) -> set[int]:
    """The columns that the first rows or the header show to be no pixels."""
    rows = [row for row in head.sample[:5] if len(row) == head.width]
    wordy = {c for c in range(head.width) if rows and all(number(r[c]) is None for r in rows)}
    return wordy | set(_odd_names(head)) | set(_chosen(head, label_column) or [])


def is_image(count: int, shape: tuple[int, int] | None) -> bool:
    """Whether so many columns make an image of the given shape, or else a square one."""
    return count == math.prod(shape) if shape else count > 1 and math.isqrt(count) ** 2 == count


def assign(cells: Cells, label_column: str | int | None, shape: tuple[int, int] | None) -> Columns:
    head, fits = cells.head, partial(is_image, shape=shape)

    # 1. The option names the label.
    label = _chosen(head, label_column)
    # 2. Empty columns and columns named like an id are left out.
    rest = [
        column
        for column in range(head.width)
        if column not in (label or []) and not _is_empty(cells, column)
        if not _ID_NAME.fullmatch(_plain_name(head, column))
    ]
    require(
        len(rest) > 2,
        f"{cells.path} has only {head.width} columns, so it holds no images. "
        "Is it a submission file or a list of labels?",
    )
    # 3. A name such as "label" marks the label.
    if label is None:
        named = [c for c in rest if _LABEL_NAME.fullmatch(_plain_name(head, c))]
        names = listing([head.column(column) for column in named])
        require(len(named) < 2, f"{cells.path}: {names} could each be the label. {_CURE}.")
        label, rest = named or None, [column for column in rest if column not in named]
    # 4. Leading columns that number the rows are left out.
    while len(rest) > 2:
        is_needed = fits(len(rest)) or (label is None and fits(len(rest) - 1))
        if not _is_index(cells, rest[0], is_surplus=not is_needed):
            break
        rest = rest[1:]
    # 5. A block at either end with a single 1 in each row is a one-hot label.
    if label is None and (len(cells) > 4 or not (fits(len(rest)) or fits(len(rest) - 1))):
        sizes = [size for size in range(2, len(rest) - 3) if fits(len(rest) - size)]
        blocks = (block for size in sizes for block in (rest[:size], rest[-size:]))
        label = next((block for block in blocks if _is_one_hot(cells, block)), None)
    # 6. One column too many is the label: the one with an odd name, or words, or unlike a pixel.
    odd = [column for column in _odd_names(head) if column in rest]
    if label is None and fits(len(rest) - 1):
        label = odd if len(odd) == 1 else [_end_with_label(cells, rest)]
    pixels = [column for column in rest if column not in (label or [])]
    # 7. Beside a known label, columns that are not named like the pixels are left out.
    if label is not None and fits(len(set(pixels) - set(odd))):
        pixels = [column for column in pixels if column not in odd]
    # 8. What is left is the image.
    if not fits(len(pixels)) or any(_plain_name(head, c) for c in odd if c in pixels):
        wanted = f"a {shape[0]}x{shape[1]} image" if shape else "a square image"
        raise UserError(
            f"{cells.path}: of its {head.width:,} columns, {len(pixels) - len(odd):,} could be "
            f"pixels, and that is not {wanted} with a label that can be told.\n"
            f"{_CURE}, or the size with --data.image_shape=[HEIGHT,WIDTH]."
        )
    left_out = sorted(set(range(head.width)) - set(pixels) - set(label or []))
    side = math.isqrt(len(pixels))
    return Columns(_in_name_order(head, pixels), label or [], left_out, shape or (side, side))


def _plain_name(head: Head, column: int) -> str:
    return re.sub(r"[\W_]", "", head.names[column].lower()) if head.names else ""


def _pattern(name: str) -> str:
    return re.sub(r"\d+(\.\d+)?", "#", name.lower())


def _odd_names(head: Head) -> list[int]:
    """The columns not named like most others, such as `y` among `pixel1`, `pixel2`, …"""
    if head.names is None:
        return []
    patterns = [_pattern(name) for name in head.names]
    usual, count = Counter(patterns).most_common(1)[0]
    return [c for c, pattern in enumerate(patterns) if pattern != usual and count > head.width / 2]


def _chosen(head: Head, choice: str | int | None) -> list[int] | None:
    if choice is None:
        return None
    word = str(choice).strip().lower()
    names = [name.lower() for name in head.names or []]
    if re.fullmatch(r"-?\d+", word):
        require(
            -head.width <= int(word) < head.width,
            f"label_column {word} is outside the table's {head.width} columns, counted from 0.",
        )
        return [int(word) % head.width]
    if word in names:
        return [names.index(word)]
    places = {"first": [0], "last": [head.width - 1], "none": []}
    require(word in places, f"the table has no column named {choice!r}. {_CURE}.")
    return places[word]


def _is_empty(cells: Cells, column: int) -> bool:
    return column in cells.text and not any(cells.text[column].values)


def _is_index(cells: Cells, column: int, is_surplus: bool) -> bool:
    """Whether a column tells rows apart. `is_surplus`: no pixel or label has to be there."""
    if column not in cells.text or len(cells.text[column].values) < len(cells):
        return False
    if cells.head.names is not None and not cells.head.names[column]:
        return True
    values = cells.numbers(column)
    if len(cells) >= _SHORTEST_INDEX and (np.diff(values) == 1).all():
        return True
    is_id = (np.diff(values) > 0).all() or np.isnan(values).all() or values.max() > 255
    return is_surplus and bool(is_id) and len(cells) > 1


def _is_one_hot(cells: Cells, block: list[int]) -> bool:
    def one_in_each_row(values: Array) -> bool:
        return bool(((values == 0) | (values == 1)).all() and (values.sum(1) == 1).all())

    first = np.array([[number(cells.head.sample[0][column]) for column in block]], float)
    return one_in_each_row(first) and one_in_each_row(cells.matrix(block))


def _end_with_label(cells: Cells, columns: list[int]) -> int:
    """A corner pixel takes values like its neighbour's or the far corner's. A label does not."""
    ends = (columns[0], columns[-1])
    values = [cells.numbers(column) for column in ends]
    wordy = [bool(np.isnan(end).mean() > 0.5) for end in values]
    if wordy[0] != wordy[1]:
        return ends[wordy[1]]
    inner = [cells.numbers(columns[1]), cells.numbers(columns[-2])]
    # distance[e][i]: how unlike end e is to the column inside end i
    distance = [[_distance(end, pixel) for pixel in inner] for end in values]
    found = []
    for end, other in ((0, 1), (1, 0)):
        own, rival = distance[end][end], min(distance[other])
        noise = 1 / math.sqrt(len(cells)) if rival else 0
        clear = own >= max(0.3, 2 * rival, rival + noise) and min(distance[end]) >= 0.2
        # Where the corners never vary, even a class of a few rows shows.
        alone = own > 0 and np.ptp([values[other], *inner]) == 0
        whole = not (values[end] % 1 > 0).any()
        if whole and (clear or alone):
            found.append(ends[end])
    require(
        len(found) == 1,
        f"{cells.path}: cannot tell whether the label is the first or the last column.\n{_CURE}.",
    )
    return found[0]


def _distance(first: Array, second: Array) -> float:
    """The Kolmogorov-Smirnov distance of two columns' values, from 0 (alike) to 1."""
    levels = np.union1d(first, second)
    below = [np.searchsorted(np.sort(values), levels, "right") for values in (first, second)]
    return float(np.abs(below[0] - below[1]).max() / len(first))


def _in_name_order(head: Head, pixels: list[int]) -> list[int]:
    """Order pixels by the numbers in their names, where they are all named alike."""
    names = head.names
    if names is None or len({re.sub(r"\d+", "#", names[c].lower()) for c in pixels}) > 1:
        return pixels
    keys = {c: [int(n) for n in re.findall(r"\d{1,9}", names[c])] for c in pixels}
    if pixels == sorted(pixels, key=lambda c: keys[c][::-1]):  # Named by x, then y.
        return pixels
    return sorted(pixels, key=keys.__getitem__)
