"""Parse a text table's rows into cells."""

import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from mnist_lit.core.cores import usable_cores
from mnist_lit.core.errors import UserError
from mnist_lit.formats.image_set import Array, compact
from mnist_lit.sources.cells import EDGE, Cells, Head, TextColumn, cell_problem, first_not_finite
from mnist_lit.sources.csv_lines import Line, split_cells, trimmed

_FOLD = 8  # Cells in each row that pandas is given.
_THREADS = min(4, usable_cores())


class CellParser:
    """Parse rows on several threads, a block at a time, so that memory stays near the result's."""

    def __init__(self, path: Path, head: Head, separator: str, as_text: set[int]) -> None:
        self.path, self.head, self.separator = path, head, separator
        self._text_columns = sorted(as_text)
        self._text_at_edges = as_text == head.edges and head.width > 2 * EDGE
        self._number_columns = sorted(set(range(head.width)) - as_text)

    def cells(self, blocks: Iterable[list[Line]]) -> Cells:
        lines, numbers, texts = zip(*self._parse_all(blocks), strict=True)
        text = {}
        for n, column in enumerate(self._text_columns):
            codes, values = pd.factorize(np.concatenate([block[:, n] for block in texts]))
            text[column] = TextColumn([value.strip() for value in values], codes)
        return Cells(self.path, self.head, np.concatenate(lines), "line", numbers, text)

    def _parse_all(self, blocks: Iterable[list[Line]]) -> Iterator[tuple[Array, Array, Array]]:
        # Once a block this large is freed, glibc keeps pandas' buffers from one call to the next.
        bytes(2**24)
        with ThreadPoolExecutor(_THREADS) as pool:
            pending: deque[Future[tuple[Array, Array, Array]]] = deque()
            for lines in filter(None, blocks):
                pending.append(pool.submit(self._parse, lines))
                if len(pending) > _THREADS:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def _parse(self, lines: list[Line]) -> tuple[Array, Array, Array]:
        """Return a block's line numbers (n,), numbers (n, columns) and text (n, columns)."""
        texts, bodies = zip(*(self._cut(*line) for line in lines), strict=True)
        values: Array = np.empty(0, np.uint8)
        if self._number_columns:
            values = _read_cells(self.separator.join(bodies), self.separator)
        values = values.reshape(len(lines), len(self._number_columns))
        if (index := first_not_finite(values)) is not None:
            row, n = divmod(index, values.shape[1])
            cell = bodies[row].split(self.separator)[n]
            column = self.head.column(self._number_columns[n])
            raise UserError(f"{self.path}: line {lines[row][0]}, {column} {cell_problem(cell)}.")
        return np.array([n for n, _ in lines]), values, np.array(texts, object)

    def _cut(self, line: int, text: str) -> tuple[list[str], str]:
        """Return a row's text cells, and its other cells still joined."""
        separator, width = self.separator, self.head.width
        text = trimmed(text, separator)
        if self._text_at_edges and text.count(separator) == width - 1 and '"' not in text:
            *left, rest = text.split(separator, EDGE)
            body, *right = rest.rsplit(separator, EDGE)
            return left + right, body
        if text.count('"') % 2:
            raise UserError(
                f"{self.path}: line {line} has a quote that is not closed on that line."
            )
        cells = split_cells(text, separator)
        if len(cells) != width:
            problem = f"has {len(cells):,} cells, not {width:,}"
            if len(cells) < width:
                problem += f": the row is short, or empty from {self.head.column(len(cells))} on"
            raise UserError(f"{self.path}: line {line} {problem}.")
        body = separator.join([cells[column] for column in self._number_columns])
        if body.count(separator) >= len(self._number_columns):  # Quoted decimal commas.
            body = separator.join(
                cells[column].replace(separator, "." if separator == "," else "?")
                for column in self._number_columns
            )
        return [cells[column] for column in self._text_columns], body


def _read_cells(text: str, separator: str) -> Array:
    """Parse a run of cells, compactly. One that is no number gives NaN."""
    # A comma that is not the separator is a decimal comma. The later entry of the table wins.
    plain = text.encode().translate(bytes.maketrans(b",;" + separator.encode(), b".?;"))
    # pandas pays for each column and for each line, so the cells are dealt into narrow rows.
    folded = np.frombuffer(bytearray(plain + b";" + b"0;" * _FOLD), np.uint8)
    ends = np.flatnonzero(folded == ord(";"))
    line_ends = ends[_FOLD - 1 :: _FOLD]
    folded[line_ends] = ord("\n")
    frame = pd.read_csv(
        io.BytesIO(folded[: line_ends[-1] + 1].tobytes()),
        sep=";",
        header=None,
        na_filter=False,
        low_memory=False,
        quoting=csv.QUOTE_NONE,
    )
    cells = frame.to_numpy()
    if cells.dtype.kind not in "iufb":
        codes, values = pd.factorize(cells.ravel())
        cells = TextColumn([str(value) for value in values], codes).numbers()
    return compact(cells).ravel()[: len(ends) - _FOLD]
