"""Read a text table of images in any common layout."""

import os
from contextlib import closing
from itertools import chain
from pathlib import Path

import numpy as np

from mnist_lit.errors import UserError
from mnist_lit.files import csv_columns, limits
from mnist_lit.files.csv_cells import Cells
from mnist_lit.files.csv_columns import Columns
from mnist_lit.files.csv_lines import SEPARATORS, Head, Line, line_blocks, read_head
from mnist_lit.files.image_set import ImageSet, compact
from mnist_lit.files.labels import Labels, LabelUse

_SAMPLE_LINES = 40


def read_csv(
    path: Path,
    label_column: str | int | None = None,
    image_shape: tuple[int, int] | None = None,
    labels: LabelUse = "expected",
) -> ImageSet:
    with closing(line_blocks(path)) as blocks:
        first: list[Line] = []
        while len(first) < _SAMPLE_LINES and (block := next(blocks, None)) is not None:
            first += block
        head = read_head(path, first[:_SAMPLE_LINES])
        if labels != "expected" and csv_columns.is_image(head.width, image_shape):
            label_column = None  # Every column is a pixel.
        try:
            as_text = csv_columns.columns_to_keep_as_text(head, label_column)
        except UserError as error:
            raise UserError(f"{path}: {error}") from None
        rows = [line for line in first if line[0] >= head.first_line]
        cells = Cells(path, head, chain([rows], blocks), as_text)
    columns = csv_columns.assign(cells, label_column, image_shape)
    limits.check_pixels(path, len(columns.pixels))
    found = _labels(cells, columns.label) if labels != "ignored" and columns.label else None
    pixels = compact(cells.matrix(columns.pixels)).reshape(-1, *columns.shape)
    names = tuple(head.names[column].lower() for column in columns.pixels) if head.names else ()
    return ImageSet(path, pixels, found, _describe(head, columns), cells.lines, names)


def _labels(cells: Cells, columns: list[int]) -> Labels:
    if len(columns) > 1:
        return Labels.from_codes(
            _one_hot_names(cells.head, columns), cells.matrix(columns).argmax(1)
        )
    if text := cells.text.get(columns[0]):
        labels = Labels.from_codes(text.values, text.codes)
    else:
        values, codes = np.unique(cells.numbers(columns[0]), return_inverse=True)
        labels = Labels.from_codes([str(value) for value in values], codes)
    if fault := labels.fault():
        raise cells.fault(cells.lines[fault[0]], columns[0], fault[1])
    return labels


def _one_hot_names(head: Head, columns: list[int]) -> list[str]:
    """`label_cat, label_dog` give cat and dog; columns that are only numbered count from 0."""
    names = [head.names[column] for column in columns] if head.names else []
    if len(set(names)) < len(columns) or all(name.isdecimal() for name in names):
        return [str(n) for n in range(len(columns))]
    shared = os.path.commonprefix(names)  # noqa: RUF071  These are no paths.
    numbered = all(name[len(shared) :].isdecimal() for name in names)
    cut = len(shared.rstrip("0123456789")) if numbered else max(map(shared.rfind, "_ .=")) + 1
    return [name[cut:] for name in names]


def _describe(head: Head, columns: Columns) -> str:
    parts = [SEPARATORS[head.separator], "a header" if head.names else "no header"]
    if not columns.label:
        parts.append("no label column")
    elif len(columns.label) == 1:
        parts.append(f"label in {head.column(columns.label[0])}")
    else:
        parts.append(f"one-hot label in columns {columns.label[0] + 1}-{columns.label[-1] + 1}")
    parts += [f"{head.column(column)} left out" for column in columns.left_out[:5]]
    return ", ".join(parts)
