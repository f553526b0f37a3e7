"""Read a table of images, one a row, in any common layout."""

import os
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from mnist_lit.core.errors import UserError
from mnist_lit.formats.image_set import Arrangement, Array, ImageSet, compact, spaced_indices
from mnist_lit.formats.labels import Labels
from mnist_lit.sources import columns, naming
from mnist_lit.sources.arrays import unflatten
from mnist_lit.sources.cells import Cells, Head
from mnist_lit.sources.csv_cells import CellParser
from mnist_lit.sources.csv_lines import SEPARATORS, Line, line_blocks, read_head, spread_packed_cell
from mnist_lit.sources.reading import Parts, Reading

_SAMPLE_LINES = 40
# Each cell of the sample becomes a string, so past this size only a few more lines are taken.
_LONG_SAMPLE_LINES, _SAMPLE_CHARACTERS = 3, 2**22


def read_csv(path: Path, reading: Reading) -> Parts:
    with closing(line_blocks(path)) as blocks:
        first: list[Line] = []
        wanted = _SAMPLE_LINES
        while len(first) < wanted and (block := next(blocks, None)) is not None:
            first += block
            if sum(len(text) for _, text in first) > _SAMPLE_CHARACTERS:
                wanted = min(wanted, len(first) + _LONG_SAMPLE_LINES)
        spread = spread_packed_cell(first[:_SAMPLE_LINES])
        first = spread(first)
        head, separator, start = read_head(path, first[:_SAMPLE_LINES])
        parser = CellParser(path, head, separator, text_columns(path, head, reading))
        cells = parser.cells(
            chain([[line for line in first if line[0] >= start]], map(spread, blocks))
        )
    layout = f"{SEPARATORS[separator]}, {'a header' if head.names else 'no header'}"
    return read_cells(cells, reading, layout)


def text_columns(path: Path, head: Head, reading: Reading) -> set[int]:
    try:
        return columns.columns_to_keep_as_text(head, reading)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def read_cells(cells: Cells, reading: Reading, layout: str) -> Parts:
    if (grid := _one_image(cells, reading)) is not None:
        return {"all": grid}
    head, found = cells.head, columns.assign(cells, reading)
    flat = compact(cells.matrix(found.pixels))
    _refuse_thousands(cells, found.pixels, flat)
    pixels, planar = unflatten(cells.path, flat, reading)
    names = [name.lower() for name in head.names or []]
    images = ImageSet(
        cells.path,
        pixels,
        labels_in(cells, found.label) if found.label and reading.labels != "ignored" else None,
        _describe(head, found, layout),
        cells.places,
        cells.place_kind,
        Arrangement(
            tuple(names[column] for column in found.pixels) if names else (),
            names[found.label[0]] if names and len(found.label) == 1 else "",
            found.label[0] < min(found.pixels) if found.label else None,
            planar,
        ),
        ids_in(cells),
        groups_in(cells, found.label, reading),
    )
    return divided(images, cells) if reading.labels != "ignored" else {"all": images}


def ids_in(cells: Cells, also: int | None = None) -> tuple[str, Array] | None:
    """The table's own id column, or else the column `also`: its name and its cells."""
    names = cells.head.names
    ids = [c for c in (*columns.id_columns(cells.head), also) if c is not None and c in cells.text]
    ids = [c for c in ids if names and names[c].lower() not in ("", "unnamed: 0")]
    return (names[ids[0]], cells.text[ids[0]].cells()) if names and ids else None


def groups_in(cells: Cells, label: list[int], reading: Reading) -> dict[str, Array]:
    found = (c for c in columns.group_columns(cells.head, reading) if c not in label)
    return {cells.head.column(c): cells.text[c].cells() for c in found}


def splits_in(cells: Cells) -> list[str] | None:
    """Each row's split, from a column such as `Usage`."""
    if (column := columns.split_column(cells)) is None:
        return None
    if flagged := columns.flagged_split(cells.head, column):
        other = "test" if flagged == "train" else "train"
        return [flagged if flag else other for flag in cells.numbers(column)]
    return [str(naming.split_named(cell)) for cell in cells.text[column].cells()]


def divided(images: ImageSet, cells: Cells) -> Parts:
    if (splits := splits_in(cells)) is None:
        return {"all": images}
    return {
        split: images.take(np.flatnonzero(np.array(splits) == split))
        for split in sorted(set(splits))
    }


def labelled(images: ImageSet, cells: Cells, label: list[int], reading: Reading) -> Parts:
    """Images with the labels and the parts of a table that lists them."""
    if label and reading.labels != "ignored" and any(cells.text[label[0]].values):
        images = replace(images, labels=labels_in(cells, label))
    return divided(
        replace(images, ids=ids_in(cells), groups=groups_in(cells, label, reading)), cells
    )


def labels_in(cells: Cells, label: list[int]) -> Labels:
    if len(label) > 1:
        return Labels.from_codes(_one_hot_names(cells.head, label), cells.matrix(label).argmax(1))
    if text := cells.text.get(label[0]):
        labels = Labels.from_codes(text.values, text.codes)
    else:
        labels = Labels.from_values(cells.numbers(label[0]))
    if fault := labels.fault():
        raise cells.fault(fault[0], label[0], fault[1])
    return labels


def _one_image(cells: Cells, reading: Reading) -> ImageSet | None:
    """A grid of the model's size is one image, with or without a column of row numbers."""
    if reading.trained is None or reading.labels != "ignored" or reading.size is None:
        return None
    (height, width), spare = reading.size, cells.head.width - reading.size[1]
    if len(cells) != height or height == 1 or spare not in (0, 1):
        return None
    if spare and (np.diff(cells.numbers(0)) != 1).any():
        return None
    grid = compact(cells.matrix(range(spare, spare + width)))
    return ImageSet(
        cells.path, grid[None, None], None, "one image", cells.places[:1], cells.place_kind
    )


def _refuse_thousands(cells: Cells, pixel_columns: list[int], flat: Array) -> None:
    """Beside whole numbers in the hundreds, 1,024 or 1.024 may well be a thousand and 24."""
    if flat.dtype == np.uint8 or cells.place_kind != "line":
        return
    rows = spaced_indices(flat, size=2**18)
    values = np.abs(flat[rows]).astype(float)
    is_part = values % 1 > 0
    parts = values[is_part]
    if not len(parts) or parts.min() < 1 or not 2 * parts.max() < values.max() < 1000:
        return
    has_three_decimals = (np.abs(parts - parts.round(3)) < 1e-5).all()
    if has_three_decimals and (np.abs(parts - parts.round(2)) > 1e-4).any():
        row, pixel = np.argwhere(is_part)[0]
        value = values[row, pixel]
        raise cells.fault(
            rows[row],
            pixel_columns[pixel],
            f"could mean {value:.3f} or {1000 * value:.0f}. "
            "Save the numbers without a thousands separator",
        )


def _one_hot_names(head: Head, block: list[int]) -> list[str]:
    """`label_cat, label_dog` give cat and dog; columns that are only numbered count from 0."""
    names = [head.names[column] for column in block] if head.names else []
    if len(set(names)) < len(block) or all(name.isdecimal() for name in names):
        return [str(n) for n in range(len(block))]
    shared = os.path.commonprefix(names)  # noqa: RUF071  These are no paths.
    numbered = all(name[len(shared) :].isdecimal() for name in names)
    cut = len(shared.rstrip("0123456789")) if numbered else max(map(shared.rfind, "_ .=")) + 1
    return [name[cut:] for name in names]


def _describe(head: Head, found: columns.Columns, layout: str) -> str:
    if not found.label:
        label = "no label column"
    elif len(found.label) == 1:
        label = f"label in {head.column(found.label[0])}"
    else:
        label = f"one-hot label in columns {found.label[0] + 1}-{found.label[-1] + 1}"
    left_out = sorted(set(range(head.width)) - set(found.pixels) - set(found.label))
    return ", ".join([layout, label, *(f"{head.column(c)} left out" for c in left_out[:5])])
