"""A text table's lines: its separator, its header, and where its rows start."""

import csv
import io
import json
import math
import re
from collections import Counter
from collections.abc import Callable, Generator
from pathlib import Path

from mnist_lit.core import limits
from mnist_lit.core.errors import UserError, require
from mnist_lit.formats.labels import number
from mnist_lit.sources.cells import Head
from mnist_lit.sources.streams import first_bytes, unpacked

Line = tuple[int, str]  # The line's number, from 1, and its text.
SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_MARKS = [separator for separator in SEPARATORS if separator != " "]
_BLOCK_CHARACTERS = 2**19
_FILLER = "".join(SEPARATORS) + '"'
# A line of fewer cells than this, unlike the rows below it, is a title and not a wrong header.
_WIDEST_TITLE = 32


def line_blocks(path: Path) -> Generator[list[Line], None, None]:
    """Yield the lines that hold anything, half a megabyte at a time."""
    encoding = json.detect_encoding(first_bytes(path))  # By the byte-order mark, or else UTF-8.
    with unpacked(path) as stream, io.TextIOWrapper(stream, encoding) as text:
        count, size = 0, 0
        try:
            while block := text.read(_BLOCK_CHARACTERS):
                rest = text.readline(limits.MAX_LINE_CHARACTERS)
                require(
                    len(rest) < limits.MAX_LINE_CHARACTERS,
                    f"{path}: a line is over the limit of {limits.MAX_LINE_CHARACTERS >> 20} MiB.",
                )
                require("\0" not in block and "\0" not in rest, _not_text(path))
                lines = (block + rest).removesuffix("\n").split("\n")
                yield [(n, line) for n, line in enumerate(lines, count + 1) if line.strip(_FILLER)]
                count, size = count + len(lines), size + len(block) + len(rest)
                limits.check_rows(path, count)
                limits.check_unpacked_size(path, size)
                limits.check_expansion(path, size)
        except UnicodeError as error:
            raise UserError(_not_text(path)) from error


def _not_text(path: Path) -> str:
    return f"{path} is not UTF-8 text. If it is a table, save it as CSV with the UTF-8 encoding."


def trimmed(line: str, separator: str) -> str:
    """Drop trailing separators, and make a run of spaces one separator."""
    if separator == " " and ("  " in line or "\t" in line or line.startswith(" ")):
        return " ".join(line.split())
    return line.rstrip(separator + " \t")


def split_cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # An unclosed quote made one huge cell; the count of cells reports it.
        return [line]


def plain_cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in split_cells(trimmed(line, separator), separator)]


def read_head(path: Path, lines: list[Line]) -> tuple[Head, str, int]:
    """The table's head, its separator, and the line on which its rows start."""
    require(bool(lines), f"{path} is empty.")
    _refuse_other_content(path, lines[0][1].strip().lower())
    separator = separator_of(max((line for _, line in lines), key=_count_numbers))
    rows = [plain_cells(text, separator) for _, text in lines]
    start = next((n for n, cells in enumerate(rows) if _is_numeric(cells)), len(rows))
    if start < len(rows) and _is_numbered_header(rows[start], rows[start + 1 :]):
        start += 1
    require(start < len(rows), f"{path} holds no rows of numbers, so it is no table of images.")

    width = Counter(map(len, rows[start:])).most_common(1)[0][0]
    names = rows[start - 1] if start else None
    if names is not None:
        names[0] = names[0].removeprefix("#").strip()  # numpy.savetxt comments its header out.
        if separator == " " and not names[0]:
            names.pop(0)
        filled = [name for name in names if name]
        fewest = _WIDEST_TITLE if width < _WIDEST_TITLE else min(_WIDEST_TITLE, 0.75 * width)
        if abs(len(filled) - width) > 1 and len(filled) < fewest:
            names = None
        elif len(set(filled)) < len(filled) / 2:  # Not names: a row of "?" or "NA".
            names, start = None, start - 1
        else:
            names = _fit_names(names, width, rows[start:])
            width = len(names)
    pixels = width - 1 - min(width // 100, limits.MAX_CLASSES)
    is_colour = 0 <= width - 3 * math.isqrt(width // 3) ** 2 < 4
    limits.check_pixels(path, pixels // 3 if is_colour else pixels)
    return Head(names, width, rows[start:]), separator, lines[start][0]


def spread_packed_cell(lines: list[Line]) -> Callable[[list[Line]], list[Line]]:
    """For a table with all pixels in one cell, a function that gives each pixel its own."""
    for separator in _MARKS[::-1] if lines else "":
        cells = split_cells(lines[-1][1], separator)
        counts = [len(_pixels_in(cell)) for cell in cells]
        is_packed = 1 < len(cells) < 16 and sorted(counts)[-2] < 9 <= max(counts)
        if is_packed and _is_numeric(_pixels_in(cells[column := counts.index(max(counts))])):
            break
    else:
        return lambda block: block

    def spread(line: str) -> str:
        row = split_cells(line, separator)
        if len(row) == len(cells):
            pixels = _pixels_in(row[column])
            if len(pixels) == 1 and number(pixels[0]) is None:  # The header.
                pixels = [f"pixel{n}" for n in range(max(counts))]
            row = [f'"{cell}"' if separator in cell else cell for cell in row]
            row[column : column + 1] = pixels
        return separator.join(row)

    return lambda block: [(n, spread(line)) for n, line in block]


def _pixels_in(cell: str) -> list[str]:
    bare = cell.strip(" []")
    return bare.replace(", ", " ").split() if " " in cell else bare.split(",")


def _refuse_other_content(path: Path, first: str) -> None:
    require(
        not first.startswith("version https://git-lfs"),
        f"{path} is a Git LFS pointer, not the data. Fetch the file with `git lfs pull`.",
    )
    require(
        not first.startswith(("<!doctype", "<html", "<head", "<body", "<?xml", "<!--")),
        f"{path} is an HTML page, not the data. Download the raw file.",
    )
    require(
        not re.fullmatch(r"\S+( +\d+:\S+)+", first[:2000].rpartition(" ")[0]),
        f"{path} is a LIBSVM file. Read it with sklearn.datasets.load_svmlight_file, and save "
        "the arrays with numpy.savez(images=..., labels=...).",
    )


def _count_numbers(line: str) -> int:
    return len(re.findall(r"\d+", line[:4000]))


def separator_of(line: str, is_narrow: bool = False) -> str:
    """`is_narrow`: the line is of names and labels, which may hold spaces."""
    line = re.sub('"[^"]*"', "0", line)
    words = line.split()
    if (
        len(words) > 3
        and not re.search(r"\t|, .*, | ,", line)
        and all(number(w) is not None for w in words[1:-1])
    ):
        return " "  # Any commas are decimal commas.
    for least in (1,) if is_narrow else (3, 1):
        for separator in _MARKS:
            if line.strip().count(separator) >= least:
                return separator
    return " " if not is_narrow or re.match(r"\S+\.\w{3,4} +\S", line) else ","


def _is_numeric(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return sum(number(cell) is not None for cell in filled) > len(filled) / 2


def _is_numbered_header(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a line of numbers names the columns: `0,1,2,…`, as pandas writes it."""
    if len(set(cells)) == len(cells) and {"0", "0.1", "0.2", "0.10"} <= set(cells):
        return True  # A first row that pandas once took for a header and made unique.
    whole = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 9]
    if len(whole) < max(4, 0.7 * len(cells)):
        return False
    if min(whole) <= 1 and sorted(whole) == list(range(min(whole), min(whole) + len(whole))):
        return len(whole) >= 9 or whole == sorted(whole)
    # pandas.concat names a label column 0 too. An image can count up, but not past all pixels.
    count = list(range(len(whole) - 1))
    return whole in ([0, *count], [*count, 0]) and all(
        (number(cell) or 0) < count[-1] for row in below for cell in row
    )


def _fit_names(names: list[str], width: int, rows: list[list[str]]) -> list[str]:
    """Account for a header that is one cell off the rows."""
    if len(names) == width - 1:  # R leaves the column of row names unnamed.
        return ["", *names] if len({row[0] for row in rows}) == len(rows) else [*names, ""]
    if len(names) == width + 1 == max(map(len, rows)) + 1 and not re.search(r"\d", names[-1]):
        return names[:-1]  # A label column that is left empty.
    return names
