"""CSV output in which every name stays text."""

import csv
import io
from collections.abc import Iterable, Mapping
from functools import cache

from mnist_lit.core.text import spreadsheet_text


def csv_text(columns: Mapping[str, Iterable[str]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(map(spreadsheet_text, columns))
    safe = cache(spreadsheet_text)
    writer.writerows(zip(*(map(safe, column) for column in columns.values()), strict=True))
    return text.getvalue()
