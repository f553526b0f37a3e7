"""Keep users' text inert in a terminal and a spreadsheet."""

import re
import sys
from collections.abc import Sequence

# With line separators, overrides of the writing direction, and a file name's undecodable bytes.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def note(message: str) -> None:
    """Tell the user something that is no result."""
    print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)


def spreadsheet_text(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    text = printable(text)
    formula = len(text) > 1 and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula and not _PLAIN_NUMBER.fullmatch(text) else text


def quoted(items: Sequence[str], most: int = 5) -> str:
    """Quote the first few items for a message."""
    shown = ", ".join(repr(item[:40]) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def table(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """Align rows in columns: the first `left` to the left, the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if n < left else cell.rjust(width)
            for n, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    )
