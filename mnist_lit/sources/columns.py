"""The rules for which column is what. docs/data.md lists them in the same order."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.limits import MAX_CLASSES
from mnist_lit.core.text import quoted
from mnist_lit.formats.image_set import Arrangement, Array
from mnist_lit.formats.labels import number
from mnist_lit.sources import naming
from mnist_lit.sources.cells import Cells, Head
from mnist_lit.sources.reading import Reading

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


def columns_to_keep_as_text(head: Head, reading: Reading) -> set[int]:
    """The columns that the first rows or the header show to be no pixels, and the edges."""
    rows = [row for row in head.sample[:5] if len(row) == head.width]
    wordy = {c for c in range(head.width) if rows and all(number(r[c]) is None for r in rows)}
    return (
        wordy
        | head.edges
        | {*_odd_names(head), *group_columns(head, reading), *(stated_label(head, reading) or [])}
    )


def assign(cells: Cells, reading: Reading) -> Columns:
    head, trained = cells.head, reading.trained.arrangement if reading.trained else Arrangement()
    # 1. The option names the label.
    label = stated_label(head, reading)
    # 2. Empty columns, ids and a column that names each row's split are left out.
    aside = {*(label or []), *id_columns(head), split_column(cells)}
    groups = [
        c
        for c in group_columns(head, reading)
        if head.names and head.names[c].lower() != trained.label
    ]
    # The only column beside the pixels is the label, whatever it is called.
    if (
        reading.group_column
        or reading.trained
        or label is not None
        or {*_odd_names(head)} - aside - {*groups}
    ):
        aside |= set(groups)
    rest = [c for c in range(head.width) if c not in aside and not _is_empty(cells, c)]
    require(
        len(rest) > 2,
        f"{cells.path} has only {head.width} columns, so it holds no images. "
        "Is it a submission file or a list of labels?",
    )
    # 3. The training table's name for it, or a name such as "label", marks the label.
    if label is None:
        label = named_label(cells.path, head, rest, trained.label) or None
        rest = [column for column in rest if column not in (label or [])]
    # 4. Columns with the training table's names for its pixels are the pixels.
    by_name = {head.names[column].lower(): column for column in rest} if head.names else {}
    # Further columns that are named like them would make an image of another size.
    more = {_pattern(name) for name in set(by_name) - set(trained.columns)}
    if (
        trained.columns
        and set(trained.columns) <= set(by_name)
        and _pattern(trained.columns[0]) not in more
    ):
        pixels = [by_name[name] for name in trained.columns]
        if label is not None or trained.label:
            return Columns(pixels, label or [])
        others = sorted(set(rest) - set(pixels))
        if len(others) < 2:
            return Columns(pixels, others)
    for channels in (1, 3):
        fits = partial(is_image, size=reading.size, channels=channels)
        if found := _by_count(cells, rest, label, fits, trained.label_first):
            return found
    size = "a {}x{} image".format(*reading.size) if reading.size else "a square image"
    is_free = reading.trained and not reading.image_shape
    if is_free and (found := _by_count(cells, rest, label, partial(is_image, size=None), None)):
        return found  # Its size is refused later, beside the model's.
    raise UserError(
        f"{cells.path}: of its {head.width:,} columns, {len(set(rest) - set(_odd_names(head))):,} "
        f"could be pixels, and that is not {size} with a label that can be told.\n"
        f"{_CURE}, or the size with --data.image_shape=[HEIGHT,WIDTH]."
    )


def _by_count(
    cells: Cells,
    rest: list[int],
    label: list[int] | None,
    fits: Callable[[int], bool],
    label_was_first: bool | None,
) -> Columns | None:
    head = cells.head
    # 5. Leading columns that number the rows are left out.
    while len(rest) > 2:
        is_needed = fits(len(rest)) or (label is None and fits(len(rest) - 1))
        if not _is_index(cells, rest[0], is_surplus=not is_needed):
            break
        rest = rest[1:]
    # 6. A block at either end with a single 1 in each row is a one-hot label.
    is_plain = fits(len(rest)) or fits(len(rest) - 1)
    if label is None and (len(cells) > 4 or not is_plain):
        sizes = [n for n in range(2, min(len(rest) - 3, MAX_CLASSES + 1)) if fits(len(rest) - n)]
        blocks = (block for size in sizes for block in (rest[:size], rest[-size:]))
        label = next((block for block in blocks if _is_one_hot(cells, block, is_plain)), None)
    # 7. One column too many is the label: the one with an odd name, or words, or unlike a pixel.
    odd = sorted(set(_odd_names(head)) & set(rest))
    if label is None and fits(len(rest) - 1):
        label = odd if len(odd) == 1 else [_end_with_label(cells, rest, label_was_first)]
    pixels = set(rest) - set(label or [])
    # 8. Beside a known label, columns that are not named like the pixels are left out.
    if label is not None and fits(len(pixels - set(odd))):
        pixels -= set(odd)
    if not fits(len(pixels)) or any(plain_name(head, c) for c in odd if c in pixels):
        return None
    return Columns(_in_name_order(head, sorted(pixels)), label or [])


def is_image(count: int, size: tuple[int, int] | None, channels: int = 1) -> bool:
    """Whether so many values make an image of the given size, or else a square one."""
    side = math.isqrt(count // channels)
    is_square = side > 2 * channels - 1 and channels * side**2 == count
    return count == channels * math.prod(size) if size else is_square


def named_label(path: Path, head: Head, columns: list[int], trained: str = "") -> list[int]:
    named = [c for c in columns if trained and head.names and head.names[c].lower() == trained]
    named = named or [c for c in columns if _LABEL_NAME.fullmatch(plain_name(head, c))]
    names = quoted([head.column(column) for column in named])
    require(len(named) < 2, f"{path}: {names} could each be the label. {_CURE}.")
    return named


def label_among(
    cells: Cells, reading: Reading, files: Collection[int] = (), classes: Collection[str] = ()
) -> list[int]:
    """The label's column, if any, in a table that holds no pixels.

    The columns `files` name pictures, and `classes` are those that are known from elsewhere.
    """
    head, no_pixels = cells.head, replace(reading, image_shape=(0, 0), labels_file=None)
    if (stated := stated_label(head, no_pixels)) is not None:
        return stated
    aside = {*id_columns(head), split_column(cells), *files}
    rest = [column for column in range(head.width) if column not in aside]
    others = [column for column in rest if column not in group_columns(head, reading)]
    rest = others if others or reading.group_column or reading.labels != "expected" else rest
    agreeing = [c for c in rest if set(cells.text[c].values) <= set(classes)]
    if len(agreeing) == 1 and not set(cells.text[agreeing[0]].values) <= {"0", "1"}:
        return agreeing
    if named := named_label(cells.path, head, rest):
        return named
    if len(rest) > 1 and _is_index(cells, rest[0], is_surplus=True):
        rest = rest[1:]
    if len(rest) > 1 and all(set(cells.text[c].values) <= {"0", "1", "0.0", "1.0"} for c in rest):
        is_one_hot = bool((cells.matrix(rest).sum(1) == 1).all())
        require(is_one_hot, f"{cells.path}: its labels are not one-hot. {_CURE}.")
        return rest
    require(len(rest) < 2, f"{cells.path}: cannot tell which column is the label. {_CURE}.")
    return rest


def group_columns(head: Head, reading: Reading) -> list[int]:
    wanted = (reading.group_column or "").lower()
    names = [name.lower() for name in head.names or ()]
    if wanted:
        return [c for c, name in enumerate(names) if name == wanted]
    return [
        c for c, name in enumerate(names) if not name[-1:].isdigit() and naming.means_group(name)
    ]


def id_columns(head: Head) -> list[int]:
    return [c for c in range(head.width) if _ID_NAME.fullmatch(plain_name(head, c))]


def split_column(cells: Cells) -> int | None:
    """A column such as FER-2013's `Usage`, or a flag such as fastai's `is_valid`."""
    for column, text in cells.text.items():
        if flagged_split(cells.head, column) and set(map(number, text.values)) <= {0, 1}:
            return column
        is_named = plain_name(cells.head, column) in (
            "usage",
            "split",
            "set",
            "subset",
            "dataset",
            "partition",
            "phase",
        )
        if is_named and all(naming.split_named(value) for value in text.values):
            return column
    return None


def flagged_split(head: Head, column: int) -> str | None:
    name = plain_name(head, column)
    return naming.split_named(name[2:]) if name.startswith("is") else None


def plain_name(head: Head, column: int) -> str:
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


def stated_label(head: Head, reading: Reading) -> list[int] | None:
    choice = reading.label_column
    if reading.labels_file is not None:
        return []
    is_bare = any(is_image(head.width, reading.size, channels) for channels in (1, 3))
    if choice is None or (reading.labels != "expected" and is_bare):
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
    if word not in places and reading.labels != "expected":
        return None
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


def _is_one_hot(cells: Cells, block: list[int], has_rival: bool) -> bool:
    """`has_rival`: the table makes sense without it, as a label 1 beside a blank margin does."""

    def one_in_each_row(values: Array) -> bool:
        return bool(((values == 0) | (values == 1)).all() and (values.sum(1) == 1).all())

    first = np.array([[number(cells.head.sample[0][column]) for column in block]], float)
    if not (one_in_each_row(first) and one_in_each_row(values := cells.matrix(block))):
        return False
    return not has_rival or int(np.count_nonzero(values.any(0))) > 1


def _end_with_label(cells: Cells, columns: list[int], was_first: bool | None) -> int:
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
    if len(found) != 1 and was_first is not None:
        return ends[not was_first]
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
    name = names[pixels[0]].lower()
    across_first = re.fullmatch(r".*?(x|c|col|column)\W?_?\d+\W?_?(y|r|row)\W?_?\d+\W*", name)
    down_first = re.fullmatch(r".*?(y|r|row)\W?_?\d+\W?_?(x|c|col|column)\W?_?\d+\W*", name)
    by_last = sorted(pixels, key=lambda c: keys[c][::-1])
    # Where the names do not say which number is across, the file's own order does.
    if across_first or (pixels == by_last and not down_first):
        return by_last
    return sorted(pixels, key=keys.__getitem__)
