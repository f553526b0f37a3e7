"""Narrow tables that hold no pixels: labels in a file of their own, or beside file names."""

import json
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mnist_lit.core.errors import UserError, require
from mnist_lit.formats.image_set import ImageSet
from mnist_lit.sources import columns, idx, numpy_files, tables
from mnist_lit.sources.arrays import labels_for
from mnist_lit.sources.cells import Cells, Head, TextColumn
from mnist_lit.sources.csv_lines import Line, line_blocks, plain_cells, separator_of
from mnist_lit.sources.reading import Reading
from mnist_lit.sources.streams import first_bytes

Row = tuple[int, list[str]]  # A line's number, and its cells.


def read_rows(path: Path, most: int | None = None) -> list[Row]:
    """The rows from the header on. Titles above it have fewer cells."""
    with closing(line_blocks(path)) as blocks:
        lines = list(islice(chain.from_iterable(blocks), most))
    require(bool(lines), f"{path} is empty.")
    if lines[0][1].lstrip().startswith("{"):
        return _json_rows(path, lines)
    separator = separator_of(lines[-1][1], is_narrow=True)
    rows = [(n, plain_cells(text, separator)) for n, text in lines]
    width = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    rows = rows[next(n for n, (_, cells) in enumerate(rows) if len(cells) >= width) :]
    width = max(width, len(rows[0][1]))
    for line, cells in rows:
        require(len(cells) <= width, f"{path}: line {line} has {len(cells)} cells, not {width}.")
        cells += [""] * (width - len(cells))
    return rows


def _json_rows(path: Path, lines: list[Line]) -> list[Row]:
    """JSON Lines: one object a line."""
    records = []
    for n, text in lines:
        try:
            records.append((n, dict(json.loads(text))))
        except (ValueError, TypeError, RecursionError) as error:
            raise UserError(f"{path}: line {n} is no JSON object.") from error
    names = list(dict.fromkeys(name for _, record in records for name in record))
    rows = [(n, ["" if r.get(k) is None else str(r[k]) for k in names]) for n, r in records]
    return [(0, names), *rows]


def as_cells(path: Path, rows: list[Row], has_header: bool) -> Cells:
    require(len(rows) > has_header, f"{path} holds only a header.")
    lines, body = zip(*rows[has_header:], strict=True)
    head = Head(rows[0][1] if has_header else None, len(body[0]), list(body[:5]))
    text = {}
    for n, column in enumerate(zip(*body, strict=True)):
        values, codes = np.unique(column, return_inverse=True)
        text[n] = TextColumn(values.tolist(), codes)
    return Cells(path, head, np.array(lines), "line", [np.empty((len(lines), 0), np.uint8)], text)


def with_labels_from(path: Path, images: ImageSet, reading: Reading) -> ImageSet:
    """Label images in their order, or by id where both files have ids."""
    magic = first_bytes(path)
    layout = f"{images.layout.replace('no label column', 'pixels only')}, labels from {path.name}"
    if idx.is_idx(magic) or numpy_files.is_npy(magic):
        values = idx.read_idx_labels(path) if idx.is_idx(magic) else numpy_files.read_npy(path)
        return replace(
            images, labels=labels_for(images.path, len(images), path, values), layout=layout
        )
    rows = read_rows(path)
    first = Head(rows[0][1], len(rows[0][1]), [])
    is_named = bool(
        columns.id_columns(first) or columns.named_label(path, first, list(range(first.width)))
    )
    is_unique = all(cells != rows[0][1] for _, cells in rows[1:])
    has_header = len(rows) > 1 and (
        is_named or (len(rows) == len(images) + 1 and (is_unique or rows[0][1] == ["0"]))
    )
    cells = as_cells(path, rows, has_header)
    require(
        len(cells) == len(images),
        f"{images.path} holds {len(images):,} images, but {path} holds {len(cells):,} labels.",
    )
    label = columns.label_among(cells, reading)
    require(bool(label), f"{path} holds no labels.")
    labels, order = tables.labels_in(cells, label), np.arange(len(cells))
    if images.ids and (ids := columns.id_columns(cells.head)):
        row_of = {cell: row for row, cell in enumerate(cells.text[ids[0]].cells())}
        missing = next((cell for cell in images.ids[1] if cell not in row_of), None)
        require(missing is None, f"{path} has no label for the id {missing!r} of {images.path}.")
        order = np.array([row_of[cell] for cell in images.ids[1]])
    groups = {name: own[order] for name, own in tables.groups_in(cells, label, reading).items()}
    labels = replace(labels, codes=labels.codes[order])
    return replace(images, labels=labels, layout=layout, groups=images.groups | groups)
