"""A table's cells: numbers in compact blocks, and as text the columns that may be labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mnist_lit.core.errors import UserError
from mnist_lit.formats.image_set import Array, compact
from mnist_lit.formats.labels import number

# Labels and ids sit at the edges. They may be words, or too large for the pixels' type.
EDGE = 3


@dataclass(frozen=True)
class Head:
    """What the first rows say about a table."""

    names: list[str] | None
    width: int
    sample: list[list[str]]  # The first rows, as cells.

    def column(self, index: int) -> str:
        named = self.names is not None and self.names[index]
        return f"column {named}" if named else f"column {index + 1}"

    @property
    def edges(self) -> set[int]:
        return {*range(self.width)[:EDGE], *range(self.width)[-EDGE:]}


@dataclass(frozen=True)
class TextColumn:
    values: list[str]
    codes: Array  # (N,) positions in `values`

    def numbers(self) -> Array:
        """(N,) float64, NaN where a cell is no number."""
        return np.array([number(value) for value in self.values], float)[self.codes]

    def cells(self) -> Array:
        return np.array(self.values, object)[self.codes]


@dataclass(frozen=True)
class Cells:
    path: Path
    head: Head
    places: Array  # (N,)
    place_kind: str  # "line" or "index"
    blocks: Sequence[Array]  # (rows, columns that are not text), one after another
    text: dict[int, TextColumn]

    def __len__(self) -> int:
        return len(self.places)

    def fault(self, row: int, column: int, problem: str) -> UserError:
        place = f"{self.place_kind} {self.places[row]}"
        return UserError(f"{self.path}: {place}, {self.head.column(column)} {problem}.")

    def numbers(self, column: int) -> Array:
        """(N,) float64, NaN where a cell is no number."""
        if column in self.text:
            return self.text[column].numbers()
        return self.matrix([column])[:, 0].astype(float)

    def matrix(self, columns: Sequence[int]) -> Array:
        """(N, len(columns)), compact. Every cell must be a finite number."""
        from_text = {n: self._finite(c) for n, c in enumerate(columns) if c in self.text}
        dtype = np.result_type(*{part.dtype for part in (*self.blocks, *from_text.values())})
        matrix = np.empty((len(self), len(columns)), dtype)
        numeric = (column for column in range(self.head.width) if column not in self.text)
        position = {column: n for n, column in enumerate(numeric)}
        source = _indexer([position[column] for column in columns if column in position])
        target = _indexer([n for n, column in enumerate(columns) if column in position])
        start = 0
        for block in self.blocks:
            matrix[start : start + len(block), target] = block[:, source]
            start += len(block)
        for n, values in from_text.items():
            matrix[:, n] = values
        return matrix

    def _finite(self, column: int) -> Array:
        text = self.text[column]
        values = compact(text.numbers())
        if (row := first_not_finite(values)) is not None:
            raise self.fault(row, column, cell_problem(text.values[text.codes[row]]))
        return values


def cell_problem(cell: str) -> str:
    if not cell.strip():
        return "is empty"
    kind = "no number" if number(cell) is None else "no finite number"
    return f"holds {cell.strip()[:40]!r}, which is {kind}"


def first_not_finite(values: Array) -> int | None:
    if values.dtype == np.uint8 or (finite := np.isfinite(values)).all():
        return None
    return int(finite.argmin())


def _indexer(indices: list[int]) -> slice | Array:
    """A slice where one will do: it copies many times faster than an index array."""
    if indices and indices == list(range(indices[0], indices[-1] + 1)):
        return slice(indices[0], indices[-1] + 1)
    return np.array(indices, np.intp)
