"""Tables that name pictures, with or without their labels."""

import json
import os
import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import quoted
from mnist_lit.formats.image_set import Array
from mnist_lit.pictures import decoding
from mnist_lit.sources import columns, naming, tables
from mnist_lit.sources.cells import Cells
from mnist_lit.sources.csv_lines import SEPARATORS
from mnist_lit.sources.label_files import as_cells, read_rows
from mnist_lit.sources.listing import Listing, stem
from mnist_lit.sources.reading import Reading
from mnist_lit.sources.streams import first_bytes

WIDEST_LIST = 60  # Columns. A wider table holds pixels, unless it is one-hot.
_PROBED_ROWS = 100
_FILE_COLUMN = re.compile(r"(image|img|picture|photo)?(file)?(name|path|file)|image|img|source")
_ROW_NUMBERS = re.compile(r"|unnamed0|index|idx|row|no|n")


@dataclass(frozen=True)
class PictureList:
    path: Path
    names: list[str]  # Of the pictures, as in the folder's listing.
    labels: list[str] | None
    splits: list[str] | None
    ids: tuple[str, Array]
    has_named_label: bool
    answer_column: str  # What a submission file calls it.
    groups: dict[str, Array]


class Finder:
    """From a table's cell to pictures: by path, by name, or by name without its ending."""

    def __init__(self, listing: Listing) -> None:
        self.listing, self._index = listing, dict[str, list[str]]()
        for name in listing.pictures:
            steps = _key(name).split("/")
            for start in range(len(steps)):
                folder = "".join(f"{step}/" for step in steps[start:-1])
                for key in {steps[-1], stem(steps[-1]), _number(stem(steps[-1]))}:
                    self._index.setdefault(folder + key, []).append(name)

    def find(self, cell: str, table: Path, split: str | None = None) -> list[str]:
        """A table's paths may start above the folder, even on another machine."""
        steps = _key(cell).split("/")
        keys = [*("/".join(steps[n:]) for n in range(len(steps))), _number(steps[-1])]
        found = next(filter(None, map(self._index.get, keys)), [])
        path = cell.replace("\\", "/")
        if len(found) > 1 or (found and "/" in path and keys[0] not in self._index):
            return self._narrowed(found, path, table, split)
        return found or _beside(table, path)

    def _narrowed(self, found: list[str], path: str, table: Path, split: str | None) -> list[str]:
        folder = os.path.relpath(table.parent, self.listing.folder).replace(os.sep, "/") + "/"
        own = os.path.normpath(folder + path).replace(os.sep, "/")
        for fits in (
            lambda name: name == own,
            lambda name: name.startswith(folder),
            lambda name: split in map(naming.split_in, name.split("/")[:-1]) and split is not None,
            lambda name: f"/{name}".endswith(f"/{path}") or f"/{path}." in f"/{name}",
        ):
            found = list(filter(fits, found)) or found
        is_elsewhere = own not in found and "/" in path and _beside(table, path)
        return is_elsewhere or found


def may_list_pictures(table: Path) -> bool:
    """A quick look, before the folders around a table are searched."""
    head = first_bytes(table, 2048)
    text = head.decode(json.detect_encoding(head), "replace")
    separators = sum(map(text.count, SEPARATORS))
    return separators < 9 * (1 + text.count("\n")) or any(
        map(decoding.has_picture_suffix, re.split(r"[^\w.]", text))
    )


def lists_pictures(table: Path, finder: Finder) -> bool:
    try:
        rows = [cells for _, cells in read_rows(table, _PROBED_ROWS)]
    except UserError:
        return False
    return bool(_naming_columns(rows, table, finder)) and not _holds_pixels(rows)


def read_list(
    table: Path, finder: Finder, reading: Reading, classes: Collection[str] = ()
) -> PictureList:
    """`classes` are those that are known from elsewhere, by which a label column can be told."""
    rows = read_rows(table)
    candidates = _naming_columns([cells for _, cells in rows[:_PROBED_ROWS]], table, finder)
    require(bool(candidates), f"{table} names none of the pictures in {finder.listing.folder}.")
    has_header = not any(
        finder.find(cell := rows[0][1][c], table) or decoding.has_picture_suffix(cell)
        for c in candidates[-1:]
    )
    return from_cells(as_cells(table, rows, has_header), candidates, finder, reading, classes)


def from_cells(
    cells: Cells,
    candidates: list[int],
    finder: Finder,
    reading: Reading,
    classes: Collection[str] = (),
) -> PictureList:
    table, column = cells.path, _file_column(cells, candidates)
    is_submission = naming.is_submission(table)
    split = "test" if is_submission else naming.split_in(table.stem)
    splits = tables.splits_in(cells) or ([split] * len(cells) if split else None)
    # Where training and test pictures share names, a list of labels is of the training ones.
    default = "train" if reading.labels == "expected" else None
    names = []
    for row, cell in enumerate(written := cells.text[column].cells()):
        found = finder.find(cell, table, splits[row] if splits else default)
        if len(found) != 1:
            problem = (
                f"several pictures ({quoted(found, 2)}). Give its folder too"
                if found
                else "no picture"
            )
            raise cells.fault(row, column, f"holds {cell!r}, which names {problem}")
        names.append(found[0])

    def names_files(candidate: int) -> bool:
        return decoding.has_picture_suffix(cells.text[candidate].values[0])

    labels, label = None, list[int]()
    if reading.labels != "ignored" and not (is_submission and table != reading.labels_file):
        label = columns.label_among(
            cells, reading, {column, *filter(names_files, candidates)}, classes
        )
    if label and any(cells.text[label[0]].values):
        found_labels = tables.labels_in(cells, label)
        labels = [found_labels.names[code] for code in found_labels.codes.tolist()]
    is_named = (
        len(label) > 1
        or reading.label_column is not None
        or any(columns.named_label(table, cells.head, [c]) for c in label)
    )
    header = cells.head.names or []
    answers = header[1 - column] if is_submission and len(header) == 2 else ""
    ids = tables.ids_in(cells, also=column)
    return PictureList(
        table,
        names,
        labels,
        splits,
        ids or ("id", written),
        is_named,
        answers,
        tables.groups_in(cells, [column, *label], reading),
    )


def _key(cell: str) -> str:
    return unicodedata.normalize("NFC", cell).replace("\\", "/").removeprefix("./").casefold()


def _number(name: str) -> str:
    """The id 1, which a spreadsheet made of 001, still names 001.bmp."""
    found = re.fullmatch(r"0*(\d+)(\.0)?", name)
    return f"#{found[1]}" if found else name


def _beside(table: Path, path: str) -> list[str]:
    """A picture outside the listed folder."""
    is_there = decoding.has_picture_suffix(path) and os.path.isfile(file := table.parent / path)  # noqa: PTH113  It never raises.
    return [os.path.abspath(file)] if is_there else []  # noqa: PTH100  Links keep their names.


def _holds_pixels(rows: list[list[str]]) -> bool:
    return len(rows[0]) > WIDEST_LIST and sum(
        cell not in ("0", "1") for row in rows[1:] for cell in row
    ) > 8 * len(rows)


def _naming_columns(rows: list[list[str]], table: Path, finder: Finder) -> list[int]:
    """Those that name a different picture in most rows. Ones with file endings come last."""
    found = {}
    for n, column in enumerate(zip(*rows, strict=True)):
        cells = [cell for cell in set(column) if finder.find(cell, table)]
        has_endings = any(map(decoding.has_picture_suffix, cells))
        if cells and (has_endings or len(cells) >= max(len(rows) / 2, 2)):
            found[n] = has_endings
    return sorted(found, key=found.__getitem__)


def _file_column(cells: Cells, candidates: list[int]) -> int:
    """Row numbers and labels can name pictures too, where those are called 0.png, 1.png, …"""

    def rank(column: int) -> tuple[bool, ...]:
        name = columns.plain_name(cells.head, column)
        return (
            decoding.has_picture_suffix(cells.text[column].values[0]),
            bool(_FILE_COLUMN.fullmatch(name)),
            not (cells.head.names and _ROW_NUMBERS.fullmatch(name)),
            not columns.named_label(cells.path, cells.head, [column]),
            len(cells.text[column].values) == len(cells),
        )

    best = [column for column in candidates if rank(column) == max(map(rank, candidates))]
    stems = {tuple(Path(cell).stem for cell in cells.text[c].cells()[:_PROBED_ROWS]) for c in best}
    require(
        len(stems) == 1,
        f"{cells.path}: {quoted([cells.head.column(c) for c in best])} could each name the "
        "pictures. Call the right one `filename` in a header.",
    )
    return best[0]
