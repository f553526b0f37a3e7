"""A model's answers, and their table."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import shorten
from typing import TYPE_CHECKING, Self

import numpy as np

from mnist_lit.formats.image_set import Array
from mnist_lit.pictures import REMARKS
from mnist_lit.pictures.thumbnails import data_url

if TYPE_CHECKING:
    import pandas as pd

PREVIEWED, _LISTED = 200, 12


@dataclass(frozen=True)
class Answer:
    """For one picture."""

    label: str | None = None
    confidence: float = math.nan
    note: str = ""  # Why there is no label.
    characters: Sequence[tuple[Array, Array]] = ()  # Each as it was seen, and its probabilities.
    unfamiliar: bool | None = None


@dataclass(frozen=True)
class Prediction:
    """One entry for each image or picture, in the order of the input."""

    class_names: tuple[str, ...]
    labels: list[str | None]  # None where there is a note.
    confidences: Array  # (N,) for several characters, that all of them are right
    probabilities: Array  # (N, classes); NaN where there is a note, or several characters
    sources: list[str]  # A picture's path, a line number from 1, or an index from 0.
    files: list[str]  # The data file of a line or index.
    notes: list[str]  # Empty, "blank", "no writing", or why a picture could not be read.
    seen: Array  # (up to 200, [3,] H, W): the first images as the model saw them
    seen_as: list[tuple[int, Array]]  # For each of those, its entry and its probabilities.
    # Whether each is unlike the training data. None with a note, or from a run that cannot tell.
    unfamiliar: list[bool | None]
    ids: tuple[str, list[str]] | None = None  # The tables' own id column.
    label_column: str = ""  # What a submission file calls the answers.

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.labels) for part in parts)]).tolist()
        ids = [part.ids for part in parts if part.ids]
        return cls(
            parts[0].class_names,
            [label for part in parts for label in part.labels],
            np.concatenate([part.confidences for part in parts]),
            np.concatenate([part.probabilities for part in parts]),
            [source for part in parts for source in part.sources],
            [file for part in parts for file in part.files],
            [note for part in parts for note in part.notes],
            np.concatenate([part.seen for part in parts])[:PREVIEWED],
            [
                (start + n, row)
                for start, part in zip(starts, parts, strict=False)
                for n, row in part.seen_as
            ][:PREVIEWED],
            [flag for part in parts for flag in part.unfamiliar],
            (ids[0][0], [cell for _, cells in ids for cell in cells])
            if len(ids) == len(parts)
            else None,
            parts[0].label_column,
        )

    def __repr__(self) -> str:
        first = shorten(", ".join(map(repr, self.labels[: _LISTED * 4])), 70, placeholder=" ...")
        return f"Prediction({len(self.labels):,}: {first})"

    def _repr_html_(self) -> str:
        pictures, count = [""] * _LISTED, len(self.labels)
        for image, (n, _) in zip(self.seen_with_channels, self.seen_as, strict=True):
            if n < _LISTED and not self.notes[n]:
                pictures[n] += f'<img src="{data_url(image)}" height="42" style="display:inline">'
        shown = self.to_dataframe(probabilities=False).head(_LISTED)
        shown = shown.fillna("").map(
            lambda v: f"{v:.1%}" if isinstance(v, float) else escape(str(v))
        )
        shown = shown[["label", "confidence", "unfamiliar", "note", "source"]]
        shown.insert(0, "seen", pictures[:count])
        more = f"<p>The first {_LISTED} of {count:,}.</p>" * (count > _LISTED)
        return shown.to_html(escape=False, index=False, formatters={"seen": str}) + more

    def to_dataframe(self, probabilities: bool = True) -> "pd.DataFrame":
        """The columns of `predict`'s CSV file, with numbers as numbers."""
        import pandas as pd  # It takes a while to import.

        columns = {"source": self.sources, "label": self.labels, "confidence": self.confidences}
        columns |= {"file": self.files, "note": self.notes}
        if probabilities:
            columns |= {f"p_{c}": self.probabilities[:, n] for n, c in enumerate(self.class_names)}
        return pd.DataFrame({**columns, "unfamiliar": self.unfamiliar})

    @property
    def seen_with_channels(self) -> Array:
        return self.seen if self.seen.ndim == 4 else self.seen[:, None]

    @property
    def failures(self) -> list[str]:
        return [note for note in self.notes if note and note not in REMARKS]

    def columns(
        self, style: str = "csv", with_probabilities: bool = False
    ) -> dict[str, Iterable[str]]:
        labels = [label or "" for label in self.labels]
        columns: dict[str, Iterable[str]]
        if style == "kaggle":
            name, ids = self.ids or ("ImageId", map(str, range(1, len(labels) + 1)))
            columns = {
                name: ids,
                self.label_column or ("Label" if name[0].isupper() else "label"): labels,
            }
        else:
            columns = {
                "source": self.sources,
                "label": labels,
                "confidence": _cells(self.confidences, 4),
            }
            columns |= {"file": self.files, "note": self.notes}
        for n, name in enumerate(self.class_names) if with_probabilities else ():
            columns[f"p_{name}"] = _cells(self.probabilities[:, n], 6)
        if style != "kaggle":
            columns["unfamiliar"] = ("" if f is None else str(f).lower() for f in self.unfamiliar)
        return columns


def _cells(values: Array, digits: int) -> Iterable[str]:
    return ("" if math.isnan(value) else f"{value:.{digits}f}" for value in map(float, values))
