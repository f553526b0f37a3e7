"""Class names from the cells of a label column."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.limits import MAX_CLASSES

# expected: a column that label_column names must be there. optional: the file may lack it, as a
# competition's test file does. ignored: it may lack it, and its cells are not looked at.
LabelUse = Literal["expected", "optional", "ignored"]
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}  # As pandas writes one-hot columns.
_WHOLE_FLOAT = re.compile(r"[+-]?(0|[1-9]\d*)(\.0*|,00?|[.,]\d+[eE][+-]\d+|e[+-]?0+)?")
_MISSING = {"nan", "na", "n/a", "#n/a", "null", "none", "?", "-", "inf", "-inf", "infinity"}
# Fewer rows than this may well be one example of each class.
_ROWS_TO_JUDGE_DISTINCT = 20


def number(cell: str) -> float | None:
    """The cell's value, with a decimal point or comma, or None if it is text."""
    try:
        return None if "_" in cell else float(cell.replace(",", "."))
    except ValueError:
        return _TRUTH_VALUES.get(cell.strip().lower())


def value_of(label: str) -> Decimal | None:
    """A label's finite value. Decimal keeps long whole numbers apart, which float would merge."""
    value = number(label)
    if value is None or not math.isfinite(value) or label.strip().lower() in _TRUTH_VALUES:
        return None
    return Decimal(label.replace(",", "."))


def class_names(cells: Sequence[str]) -> list[str]:
    """Labels keep their spelling, except that a float's `7.0` or `7e0` is the class `7`."""
    # macOS stores é as e and an accent.
    names = [unicodedata.normalize("NFC", cell.strip()) for cell in cells]
    values = [value_of(name) for name in names]
    # An East Asian keyboard types digits in full width. Another script's digits stay as they are.
    names = [
        name if value is None else unicodedata.normalize("NFKC", name)
        for name, value in zip(names, values, strict=True)
    ]
    all_whole, spelled = all(v is None or v == int(v) for v in values), set(names)
    for n, (name, value) in enumerate(zip(names, values, strict=True)):
        is_float = value is not None and value == int(value) and _WHOLE_FLOAT.fullmatch(name)
        # Among 1.1 and 1.2, the label 1.0 is spelled as it was meant.
        if is_float and (all_whole or str(int(value or 0)) in spelled):
            names[n] = str(int(value or 0))
    return names


def _loosely(word: str) -> str:
    """A word without what slips in when it is typed. "a" and "A" are two classes of handwriting."""
    if len(word) == 1:
        return word
    return unicodedata.normalize("NFKC", word).casefold().rstrip(".,") or word


def _order(name: str) -> tuple[float, str]:
    value = number(name)
    return (value if value is not None and math.isfinite(value) else math.inf, name)


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...]  # Numbers in order, then words in order.
    codes: NDArray[np.int64]  # (N,) positions in `names`

    @classmethod
    def from_codes(cls, cells: Sequence[str], codes: NDArray[np.integer]) -> Self:
        """Label row n with `cells[codes[n]]`."""
        used = np.unique(codes).tolist()
        spelled = dict(zip(used, class_names([cells[code] for code in used]), strict=True))
        names = sorted(set(spelled.values()), key=_order)
        position = {name: n for n, name in enumerate(names)}
        renumber = np.zeros(len(cells), np.int64)
        renumber[list(spelled)] = [position[name] for name in spelled.values()]
        return cls(tuple(names), renumber[codes])

    @classmethod
    def from_values(cls, values: NDArray[Any]) -> Self:
        """From (N,) numbers or words."""
        if values.dtype.kind in "OS":
            values = np.array([v.decode() if isinstance(v, bytes) else str(v) for v in values])
        distinct, codes = np.unique(values, return_inverse=True)
        return cls.from_codes(distinct.astype(str).tolist(), codes)

    def counts(self) -> dict[str, int]:
        return dict(zip(self.names, np.bincount(self.codes).tolist(), strict=True))

    def first_row(self, name: str) -> int:
        return int(np.argmax(self.codes == self.names.index(name)))

    def fault(self) -> tuple[int, str] | None:
        """The row of a label that is missing or mistyped, and what is wrong with it."""
        words = [name for name in self.names if _order(name)[0] == math.inf]
        among_numbers = len(words) < len(self.names)
        counts = self.counts()
        spellings: dict[str, str] = {}
        for word in words:
            if not word:
                return self.first_row(word), "is empty"
            # Symbols such as "-" and words such as "none" are real classes among other words.
            if word in ("nan", "NaN") or (
                among_numbers
                and word.lower() in _MISSING
                and set(map(str.lower, words)) <= _MISSING
            ):
                return self.first_row(word), f"holds {word!r}, which is no label"
            if among_numbers and len(words) == 1 and counts[word] == 1 and len(self.names) > 2:
                return self.first_row(word), f"holds {word!r}, but every other label is a number"
            twin = spellings.setdefault(_loosely(word), word)
            if twin != word:
                rare, usual = sorted((word, twin), key=counts.__getitem__)
                return self.first_row(rare), f"holds {rare!r}, elsewhere spelled {usual!r}"
        return None

    def check_are_classes(self, path: Path) -> None:
        classes, rows = len(self.names), len(self.codes)
        if rows >= _ROWS_TO_JUDGE_DISTINCT and classes > 0.9 * rows:
            raise UserError(
                f"{path}: the labels are nearly all distinct ({classes:,} in {rows:,} rows), "
                "so they look like ids. Name the right column with --data.label_column."
            )
        require(
            classes <= MAX_CLASSES,
            f"{path}: {classes:,} classes are over the limit of {MAX_CLASSES:,}.",
        )


def is_uneven(counts: Sequence[int]) -> bool:
    """Whether plain accuracy could hide how the rarer of these classes fare."""
    present = [count for count in counts if count]
    return max(present) > 2 * min(present)
