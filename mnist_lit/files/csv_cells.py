"""A text table's cells: numbers in compact blocks, and as text the columns that may be labels."""

import csv
import io
import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mnist_lit.errors import UserError
from mnist_lit.files.csv_lines import Head, Line, split_cells, trimmed
from mnist_lit.files.image_set import Array, compact
from mnist_lit.files.labels import number

# Labels and ids sit at the edges. They may be words, or too large for the pixels' type.
_EDGE = 3
_FOLD = 8  # Cells in each row that pandas is given.
_THREADS = min(4, os.cpu_count() or 1)


@dataclass(frozen=True)
class TextColumn:
    values: list[str]
    codes: Array  # (N,) positions in `values`

    def numbers(self) -> Array:
        """(N,) float64, NaN where a cell is no number."""
        return np.array([number(value) for value in self.values], float)[self.codes]


class Cells:
    """Parse rows on several threads, a block at a time, so that memory stays near the result's."""

    def __init__(
        self, path: Path, head: Head, blocks: Iterable[list[Line]], as_text: Iterable[int]
    ) -> None:
        self.path, self.head = path, head
        columns = range(head.width)
        edges = {*columns[:_EDGE], *columns[-_EDGE:]}
        self._text_columns = sorted(edges.union(as_text))
        self._text_at_edges = len(self._text_columns) == len(edges) and head.width > 2 * _EDGE
        self._number_columns = sorted(set(columns) - set(self._text_columns))

        lines, self._blocks, texts = zip(*self._parse_all(blocks), strict=True)
        self.lines: Array = np.concatenate(lines)
        self.text: dict[int, TextColumn] = {}
        for n, column in enumerate(self._text_columns):
            codes, values = pd.factorize(np.concatenate([block[:, n] for block in texts]))
            self.text[column] = TextColumn([value.strip() for value in values], codes)

    def __len__(self) -> int:
        return len(self.lines)

    def fault(self, line: int, column: int, problem: str) -> UserError:
        return UserError(f"{self.path}: line {line}, {self.head.column(column)} {problem}.")

    def numbers(self, column: int) -> Array:
        """(N,) float64, NaN where a cell is no number."""
        if column in self.text:
            return self.text[column].numbers()
        return self.matrix([column])[:, 0].astype(float)

    def matrix(self, columns: Sequence[int]) -> Array:
        """(N, len(columns)), compact. Every cell must be a finite number."""
        from_text = {n: self._finite(c) for n, c in enumerate(columns) if c in self.text}
        dtype = np.result_type(*{part.dtype for part in (*self._blocks, *from_text.values())})
        matrix = np.empty((len(self), len(columns)), dtype)
        position = {column: n for n, column in enumerate(self._number_columns)}
        source = _indexer([position[column] for column in columns if column in position])
        target = _indexer([n for n, column in enumerate(columns) if column in position])
        start = 0
        for block in self._blocks:
            matrix[start : start + len(block), target] = block[:, source]
            start += len(block)
        for n, values in from_text.items():
            matrix[:, n] = values
        return matrix

    def _finite(self, column: int) -> Array:
        text = self.text[column]
        values = compact(text.numbers())
        if (row := _first_not_finite(values)) is not None:
            raise self._bad_cell(self.lines[row], column, text.values[text.codes[row]])
        return values

    def _bad_cell(self, line: int, column: int, cell: str) -> UserError:
        if not cell.strip():
            return self.fault(line, column, "is empty")
        kind = "no number" if number(cell) is None else "no finite number"
        return self.fault(line, column, f"holds {cell.strip()[:40]!r}, which is {kind}")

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
            values = _read_cells(self.head.separator.join(bodies), self.head.separator)
        values = values.reshape(len(lines), len(self._number_columns))
        if (index := _first_not_finite(values)) is not None:
            row, n = divmod(index, values.shape[1])
            cell = bodies[row].split(self.head.separator)[n]
            raise self._bad_cell(lines[row][0], self._number_columns[n], cell)
        return np.array([n for n, _ in lines]), values, np.array(texts, object)

    def _cut(self, line: int, text: str) -> tuple[list[str], str]:
        """Return a row's text cells, and its other cells still joined."""
        separator, width = self.head.separator, self.head.width
        text = trimmed(text, separator)
        if self._text_at_edges and text.count(separator) == width - 1 and '"' not in text:
            *left, rest = text.split(separator, _EDGE)
            body, *right = rest.rsplit(separator, _EDGE)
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


def _first_not_finite(values: Array) -> int | None:
    if values.dtype == np.uint8 or (finite := np.isfinite(values)).all():
        return None
    return int(finite.argmin())


def _indexer(indices: list[int]) -> slice | Array:
    """A slice where one will do: it copies many times faster than an index array."""
    if indices and indices == list(range(indices[0], indices[-1] + 1)):
        return slice(indices[0], indices[-1] + 1)
    return np.array(indices, np.intp)
