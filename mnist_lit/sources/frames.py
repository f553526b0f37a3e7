"""DataFrames and Parquet files: columns of pixels, or one column of pictures or of lists."""

import io
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnist_lit.core import limits
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.image_set import compact
from mnist_lit.sources import columns, tables
from mnist_lit.sources.arrays import as_array, read_arrays
from mnist_lit.sources.cells import Cells, Head, TextColumn, cell_problem, first_not_finite
from mnist_lit.sources.picture_sets import decode_all
from mnist_lit.sources.reading import Parts, Reading


def read_parquet(path: Path, reading: Reading) -> Parts:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        facts = file.metadata
        limits.check_rows(path, facts.num_rows)
        groups = [facts.row_group(n) for n in range(facts.num_row_groups)]
        values = sum(g.column(n).num_values for g in groups for n in range(g.num_columns))
        limits.check_unpacked_size(path, max(values, sum(g.total_byte_size for g in groups)))
        frame = file.read().to_pandas()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(
            f"{path} is a truncated or damaged Parquet file. Fetch it again."
        ) from error
    for name, classes in _class_names(file.schema_arrow.metadata or {}).items():
        if name in frame:  # Hugging Face writes -1 where the labels are withheld.
            frame[name] = frame[name].map(dict(enumerate(classes))).fillna("")
    return read_frame(path, frame, reading, "Parquet")


def read_frame(path: Path, frame: pd.DataFrame, reading: Reading, layout: str) -> Parts:
    require(not frame.empty, f"{path} is empty.")
    whole = [
        n
        for n, cell in enumerate(frame.iloc[0])
        if not pd.api.types.is_scalar(cell) or isinstance(cell, bytes)
    ]
    if not whole:
        return tables.read_cells(_cells(path, frame, reading), reading, layout)
    contents = frame.iloc[:, whole[0]].tolist()
    if isinstance(contents[0], dict | bytes):
        encoded = (cell.get("bytes") if isinstance(cell, dict) else cell for cell in contents)
        pictures = [
            (f"{path}, index {n}", io.BytesIO(data or b"")) for n, data in enumerate(encoded)
        ]
        images = decode_all(path, pictures, reading, f"{layout}, encoded pictures")
    else:
        rows = [
            np.stack(cell) if getattr(cell, "dtype", None) == np.dtype(object) else cell
            for cell in contents
        ]
        images = read_arrays(path, as_array(rows), None, reading, f"{layout}, lists of pixels")
    if len(whole) == frame.shape[1] or reading.labels == "ignored":
        return {"all": images}
    cells = _cells(path, frame.drop(columns=frame.columns[whole]), None)
    label = [] if reading.labels_file else columns.label_among(cells, reading)
    return tables.labelled(images, cells, label, reading)


def _cells(path: Path, frame: pd.DataFrame, reading: Reading | None) -> Cells:
    """Without `reading`, every column is kept as text."""

    def text(column: "pd.Series[Any]") -> TextColumn:
        codes, values = pd.factorize(column)
        names = [str(value).strip() for value in values]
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


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    """For each column of class numbers, the names that Hugging Face stored with it."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return {
            column: list(map(str, f["names"])) for column, f in features.items() if "names" in f
        }
    except (KeyError, ValueError, TypeError, AttributeError):
        return {}
