"""DataFrames: columns of pixels, or one column of pictures, of their paths, or of lists."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnist_lit.core.errors import require
from mnist_lit.core.text import quoted
from mnist_lit.formats.image_set import ImageSet, compact
from mnist_lit.pictures import decoding
from mnist_lit.sources import columns, folders, picture_lists, tables
from mnist_lit.sources.arrays import as_array, read_arrays
from mnist_lit.sources.cells import Cells, Head, TextColumn, cell_problem, first_not_finite
from mnist_lit.sources.listing import Listing
from mnist_lit.sources.picture_sets import undecoded
from mnist_lit.sources.reading import Parts, Reading


def read_frame(
    path: Path,
    frame: pd.DataFrame,
    reading: Reading,
    layout: str,
    picture_columns: Sequence[str] = (),
    class_columns: Sequence[str] = (),
) -> Parts:
    """The last two are what the file's own metadata says of its columns."""
    require(not frame.empty, f"{path} is empty.")
    first = frame.iloc[0].tolist()
    nested = [n for n, cell in enumerate(first) if _is_nested(cell)]
    rest = frame.drop(columns=frame.columns[nested])
    if reading.label_column is None and len(class_columns) == 1:
        reading = replace(reading, label_column=class_columns[0])
    column = _image_column(path, frame, nested, picture_columns)
    paths = [n for n, cell in enumerate(rest.iloc[0]) if decoding.has_picture_suffix(str(cell))]
    if column is None and paths and rest.shape[1] <= picture_lists.WIDEST_LIST:
        finder = picture_lists.Finder(Listing(path.parent))
        pictures = picture_lists.from_cells(_cells(path, rest, None), paths, finder, reading)
        return folders.read_folder(finder.listing, reading, pictures)
    if column is None:
        return tables.read_cells(_cells(path, rest, reading), reading, layout)
    images = _images_in(path, frame.iloc[:, column].tolist(), reading, layout)
    if rest.empty or reading.labels == "ignored":
        return {"all": images}
    cells = _cells(path, rest, None)
    label = [] if reading.labels_file else columns.label_among(cells, reading, paths)
    return tables.labelled(images, cells, label, reading)


def _is_nested(cell: Any) -> bool:
    if isinstance(cell, bytes):  # A label may be bytes too, but no picture is so short.
        return len(cell) > 40 or not cell.decode(errors="replace").isprintable()
    return not (isinstance(cell, os.PathLike) or pd.api.types.is_scalar(cell))


def _image_column(
    path: Path, frame: pd.DataFrame, nested: list[int], stated: Sequence[str]
) -> int | None:
    """Encoded pictures, or else the longest lists. Boxes and masks lie beside them."""

    def rank(n: int) -> tuple[bool, bool, int]:
        cell, name = frame.iloc[0, n], str(frame.columns[n]).lower()
        size = 2**62 if _picture(path, cell) else np.size(np.array(_as_rows(cell), object))
        return frame.columns[n] in stated, size > 4 and name in ("image", "img", "pixels"), size

    ranks = {n: rank(n) for n in nested}
    best = [n for n in nested if ranks[n] == max(ranks.values()) and ranks[n][2] > 4]
    names = quoted([str(frame.columns[n]) for n in best])
    require(
        len(best) < 2, f"{path}: {names} could each hold the images. Call the right one `image`."
    )
    return best[0] if best else None


def _images_in(path: Path, cells: list[Any], reading: Reading, layout: str) -> ImageSet:
    if _picture(path, cells[0]):
        pictures = [_picture(path, cell) or b"" for cell in cells]
        return undecoded(path, pictures, f"{layout}, encoded pictures")
    array = as_array(list(map(_as_rows, cells)))
    return read_arrays(path, array, None, reading, f"{layout}, lists of pixels")


def _picture(path: Path, cell: Any) -> decoding.Picture | None:
    if isinstance(cell, dict):  # Hugging Face's: the content, or else a path.
        file = cell.get("path")
        return cell.get("bytes") or (str(path.parent / file) if isinstance(file, str) else None)
    if hasattr(cell, "getbands"):
        return decoding.encoded(cell)
    return cell if isinstance(cell, bytes) else None


def _as_rows(cell: Any) -> Any:
    """Arrow gives nested lists as arrays of arrays."""
    return list(map(_as_rows, cell)) if getattr(cell, "dtype", None) == np.dtype(object) else cell


def _cells(path: Path, frame: pd.DataFrame, reading: Reading | None) -> Cells:
    """Without `reading`, every column is kept as text."""

    def text(column: "pd.Series[Any]") -> TextColumn:
        codes, values = pd.factorize(column)
        names = [
            (v.decode(errors="replace") if isinstance(v, bytes) else str(v)).strip() for v in values
        ]
        return TextColumn(
            [*names, ""] if codes.min() < 0 else names, np.where(codes < 0, len(names), codes)
        )

    is_named = not isinstance(frame.columns, pd.RangeIndex)
    names = [str(name).strip() for name in frame.columns] if is_named else None
    sample = [[str(cell) for cell in row] for row in frame.iloc[:5].to_numpy(object).tolist()]
    head = Head(names, frame.shape[1], sample)
    as_text = tables.text_columns(path, head, reading) if reading else set(range(head.width))
    as_text |= {n for n, dtype in enumerate(frame.dtypes) if dtype.kind not in "buif"}
    numeric = [column for column in range(head.width) if column not in as_text]
    numbers, step = frame.iloc[:, numeric], 1 + 2**24 // head.width
    blocks = [
        compact(numbers.iloc[start : start + step].to_numpy(np.float32, na_value=np.nan))
        for start in range(0, len(frame), step)
    ]
    texts = {column: text(frame.iloc[:, column]) for column in sorted(as_text)}
    cells = Cells(path, head, np.arange(len(frame)), "index", blocks, texts)
    for n, block in enumerate(blocks):
        if (index := first_not_finite(block)) is not None:
            row, column = divmod(index, len(numeric))
            raise cells.fault(
                n * step + row, numeric[column], cell_problem(str(block[row, column]))
            )
    return cells
