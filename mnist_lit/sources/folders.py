"""Folders of pictures: one folder a class, or pictures beside a table of file names and labels."""

import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.image_format import ImageFormat
from mnist_lit.core.image_set import ImageSet
from mnist_lit.core.labels import Labels
from mnist_lit.pictures import decoding
from mnist_lit.sources.picture_sets import decode_all
from mnist_lit.sources.reading import Parts, Reading, part_among


def read_folder(folder: Path, reading: Reading) -> Parts:
    found = decoding.in_folder(folder)
    tables = [reading.labels_file] if reading.labels_file else _tables_in(folder)
    listed = {
        part_named_by(table) or "all": table for table in tables if lists_pictures(table, found)
    }
    if reading.labels_file:
        require(bool(listed), f"{reading.labels_file} names none of the pictures in {folder}.")
    if len(listed) == 1:
        return read_listed(next(iter(listed.values())), folder, found, reading)

    classed = {} if listed else _by_part_and_class(found)
    parts: Parts = {}
    for part in sorted(listed or classed, key=lambda part: part != "train"):
        if listed:
            parts[part] = next(iter(read_listed(listed[part], folder, found, reading).values()))
        else:
            parts[part] = _read_classes(folder, classed[part], reading)
        if reading.trained is None:  # The others get the size and the colours of the first.
            channels, height, width = parts[part].pixels.shape[1:]
            reading = replace(reading, trained=ImageFormat(height, width, channels))
    return parts


def lists_pictures(table: Path, found: list[str]) -> bool:
    from mnist_lit.sources.lists import read_rows  # pandas takes a while to import.

    try:
        rows = read_rows(table)
    except UserError:
        return False
    return (
        len(rows[0][1]) < 64
        and _file_column([cells for _, cells in rows], _index(found)) is not None
    )


def read_listed(table: Path, folder: Path, found: list[str], reading: Reading) -> Parts:
    """The pictures that a table names, by path, by name or by name without its ending."""
    from mnist_lit.sources import columns, lists, tables

    rows = lists.read_rows(table)
    index = _index(found, part_named_by(table) or "train")
    column = _file_column([cells for _, cells in rows], index)
    assert column is not None
    first = rows[0][1][column]
    has_header = not (_lookup(index, first) or decoding.has_picture_suffix(first))
    cells = lists.as_cells(table, rows, has_header)
    names = []
    for row, cell in enumerate(cells.text[column].cells()):
        if len(matches := _lookup(index, cell)) != 1:
            count = "several pictures" if matches else "no picture"
            raise cells.fault(row, column, f"holds {cell!r}, which names {count} in {folder}")
        names.append(matches[0])
    label = columns.label_among(cells, reading, files=column)
    images = _decoded(folder, names, reading, f"pictures named by {table.name}")
    return tables.labelled(images, cells, label, reading)


def part_named_by(path: Path) -> str | None:
    return part_among(re.findall("[a-z]+", path.stem.lower()))


@cache
def _part_of_folder(name: str) -> str | None:
    return part_named_by(Path(name + ".d"))


def _by_part_and_class(found: list[str]) -> dict[str, list[tuple[str, str]]]:
    """For each part, its pictures, each with the class folder that it lies in, if any."""
    steps = [name.split("/") for name in found]
    while all(len(path) > 2 for path in steps) and len({path[0] for path in steps}) == 1:
        steps = [path[1:] for path in steps]  # An archive's own top folder.
    if not any(len(path) > 2 and _part_of_folder(path[0]) for path in steps):
        steps = [["", *path] for path in steps]
    groups: dict[str, list[tuple[str, str]]] = {}
    for name, (top, *inner) in zip(found, steps, strict=True):
        if inner and (part := _part_of_folder(top) if top else "all"):
            groups.setdefault(part, []).append((name, inner[0] if len(inner) > 1 else ""))
    return groups


def _read_classes(folder: Path, pairs: list[tuple[str, str]], reading: Reading) -> ImageSet:
    pairs = [pair for pair in pairs if pair[1]] or pairs  # A cover picture beside the classes.
    names, classes = zip(*pairs, strict=True)
    if not classes[0] or reading.labels == "ignored":
        return _decoded(folder, list(names), reading, "pictures in no class folders")
    labels = Labels.from_values(np.array(classes))
    if fault := labels.fault():
        raise UserError(f"{folder}: the class folder of {names[fault[0]]} {fault[1]}.")
    return replace(_decoded(folder, list(names), reading, "a folder for each class"), labels=labels)


def _decoded(folder: Path, names: list[str], reading: Reading, layout: str) -> ImageSet:
    prefix = os.path.join(folder, "")  # noqa: PTH118  A Path for each picture would be slow.
    paths = [prefix + name for name in names]
    images = decode_all(folder, [(path, path) for path in paths], reading, layout)
    return replace(images, places=np.array(paths, object), place_kind="")


def _tables_in(folder: Path) -> list[Path]:
    tables = sorted(p for p in folder.iterdir() if p.suffix.lower() in (".csv", ".tsv", ".txt"))
    return [table for table in tables if "submission" not in table.name.lower()]


def _key(cell: str) -> str:
    return cell.replace("\\", "/").removeprefix("./").lower()


def _index(found: list[str], part: str | None = None) -> dict[str, list[str]]:
    """The pictures under each name that a table could use. Those in `part`'s folder win."""
    index: dict[str, list[str]] = {}
    for name in found:
        steps = _key(name).split("/")
        for start in range(len(steps)):
            path = "/".join(steps[start:])
            for key in {path, path.rpartition(".")[0] or path}:
                index.setdefault(key, []).append(name)
    for key, names in index.items():
        if len(names) > 1:
            own = [n for n in names if _key(n) == key or _part_of_folder(n.split("/")[0]) == part]
            index[key] = own or names
    return index


def _lookup(index: dict[str, list[str]], cell: str) -> list[str]:
    """A table's paths may start above the folder, even on another machine."""
    steps = _key(cell).split("/")
    return next(filter(None, (index.get("/".join(steps[n:])) for n in range(len(steps)))), [])


def _file_column(rows: list[list[str]], index: dict[str, list[str]]) -> int | None:
    """The column that names the most different pictures, if it names one in most rows."""
    counts = [
        sum(bool(_lookup(index, cell)) for cell in set(column))
        for column in zip(*rows, strict=True)
    ]
    return int(np.argmax(counts)) if max(counts) >= len(rows) / 2 else None
