"""Label a folder's pictures in the one way that explains them all, or refuse.

A picture's label can come from its folder, from a table, or from its file name. docs/data.md
gives the rules.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import quoted
from mnist_lit.formats.image_set import Arrangement, ImageSet
from mnist_lit.formats.labels import Labels
from mnist_lit.sources import layouts
from mnist_lit.sources.folder_splits import ILLUSTRATIONS, FolderSplits, where
from mnist_lit.sources.listing import Listing
from mnist_lit.sources.picture_sets import undecoded
from mnist_lit.sources.reading import Parts, Reading

if TYPE_CHECKING:
    from mnist_lit.sources.picture_lists import PictureList

Labelling = dict[str, str]  # From a picture's name to its class.
_DESCRIPTIONS = {
    "folders": "a folder for each class",
    "subfolders": "a subfolder for each class",
    "names": "classes from the file names",
    "": "pictures without labels; if their file names hold them, use --data.labels_from=names",
}


def read_folder(listing: Listing, reading: Reading, named: "PictureList | None" = None) -> Parts:
    """With `named`, just the pictures that this table names."""
    try:
        if reading.labels_file and not named:
            from mnist_lit.sources import picture_lists  # pandas takes a while to import.

            named = picture_lists.read_list(
                reading.labels_file, picture_lists.Finder(listing), reading
            )
        return _parts(FolderSplits(listing, reading, named))
    except UserError as error:
        is_located = named or str(error).startswith(str(listing.folder))
        raise error if is_located else UserError(f"{listing.folder}: {error}") from None


def _parts(folder: FolderSplits) -> Parts:
    (main, names), *later = folder.groups.items()
    found = dict.fromkeys(folder.groups, ("", Labelling()))
    if folder.reading.labels != "ignored":
        source, labels = found[main] = _training_labels(folder, names)
        known = set(labels.values()) if main in ("train", "all") else folder.trained_classes
        found |= {split: _later_labels(folder, own, source, known) for split, own in later}
    if not (folder.named or any(source == "table" for source, _ in found.values())):
        folder.left_out += [
            pictures.path.name
            for pictures in folder.lists
            if not (pictures.splits or pictures.groups)
        ]
    return {split: _part(folder, folder.groups[split], *found[split]) for split in found}


def _labels(
    folder: FolderSplits, source: str, names: list[str], known: Collection[str]
) -> Labelling:
    """Those that one source gives."""
    if source == "table":
        return _listed_labels(folder, set(names))
    if source == "names":
        labels = layouts.classes_by_name(names, folder.reading.labels_from == "names")
    else:
        steps = [folder.steps[name] for name in names]
        classes = layouts.class_folders(set(steps), known, int(source == "subfolders"))
        labels = [classes[own] for own in steps]
    return {name: label for name, label in zip(names, labels, strict=True) if label}


def _listed_labels(folder: FolderSplits, names: set[str]) -> Labelling:
    labels, origin = Labelling(), dict[str, str]()
    for pictures in folder.lists:
        for name, label in zip(pictures.names, pictures.labels or (), strict=False):
            first, second = origin.setdefault(name, pictures.path.name), pictures.path.name
            if name in names and labels.setdefault(name, label) != label:
                cure = (
                    "Each picture needs one class"
                    if first == second
                    else "Name the right table with --data.labels"
                )
                raise UserError(
                    f"{name} is {labels[name]!r} in {first} and {label!r} in {second}. {cure}."
                )
    return labels


def _training_labels(folder: FolderSplits, names: list[str]) -> tuple[str, Labelling]:
    known, asked = folder.trained_classes, "table" if folder.named else folder.reading.labels_from
    sources = [asked] if asked else ["table", "folders", "subfolders"]
    found = {source: _labels(folder, source, names, known) for source in sources}
    if not (_explains(found.get("table", {}), names) or folder.reading.files):
        layouts.refuse_masks(names)
    plausible = found if asked else _plausible(folder, found, names)
    whole = {source: labels for source, labels in plausible.items() if _explains(labels, names)}
    # File names are asked last, and rival only folders such as day1/ and day2/.
    is_open = not whole or layouts.are_numbered(set(whole.get("folders", {}).values()))
    if is_open and not (asked or folder.list_fault or found["table"]):
        classes = set((by_name := _labels(folder, "names", names, known)).values())
        are_classes = 1 < len(classes) <= len(names) / 2 and layouts.are_classes(classes)
        if (classes <= known or are_classes) and _explains(by_name, names):
            whole["names"] = by_name
    if whole:
        return (source := _one_of(folder, whole)), whole[source]
    if refusal := folder.list_fault or _unexplained(folder, found, plausible, names):
        raise refusal
    return "", {}


def _plausible(
    folder: FolderSplits, found: dict[str, Labelling], names: list[str]
) -> dict[str, Labelling]:
    top, inner, plausible = found["folders"], found["subfolders"], {"table": found["table"]}
    inside: dict[str, set[str]] = {name: set() for name in top.values()}
    for name, subfolder in inner.items():
        inside[top[name]].add(subfolder)
    is_storage = len(inside) == 1 and found["table"]
    if layouts.are_classes(inside, inside) and not is_storage:
        plausible["folders"] = top
    if layouts.repeat_in_each(list(inside.values())):
        plausible["subfolders"] = inner
    return plausible


def _one_of(folder: FolderSplits, whole: dict[str, Labelling]) -> str:
    """Labellings that group the pictures alike are one. A table may have the better names."""
    if len(whole) == 1:
        return next(iter(whole))
    columns = [list(map(labels.get, next(iter(whole.values())))) for labels in whole.values()]
    pairs = len(set(zip(*columns, strict=True)))
    ways = "; ".join(
        f"--data.labels_from={source} gives {quoted(sorted(set(labels.values())), 3)}"
        + f" from {_list_names(folder)}" * (source == "table")
        for source, labels in whole.items()
    )
    require(
        all(len(set(column)) == pairs for column in columns),
        f"its pictures can be labelled in {len(whole)} ways. Choose one:\n{ways}.",
    )
    is_named = "table" in whole and all(p.has_named_label for p in folder.lists if p.labels)
    return "table" if is_named else next(source for source in whole if source != "table")


def _unexplained(
    folder: FolderSplits,
    found: dict[str, Labelling],
    plausible: dict[str, Labelling],
    names: list[str],
) -> UserError | None:
    """None where no picture has a label of any kind."""
    source, labels = max(plausible.items(), key=lambda item: len(item[1]))
    if labels:
        what = _list_names(folder) if source == "table" else f"--data.labels_from={source}"
        cure = (
            f"--data.labels={folder.lists[0].path}" if source == "table" else "--data.files='*/*'"
        )
        return UserError(
            f"{what} gives no label for {where([n for n in names if n not in labels])}.\n"
            f"Label or move them, or leave them out, as with {cure}."
        )
    if len(classes := sorted(set(found.get("folders", {}).values()))) < 2:
        return None
    return UserError(
        f"its folders {quoted(classes)} may not all be classes. Leave one out, as with "
        "--data.files='!test/*', or take them all as classes with --data.labels_from=folders."
    )


def _later_labels(
    folder: FolderSplits, names: list[str], first: str, known: set[str]
) -> tuple[str, Labelling]:
    """Those of a validation or a test split, which may have none. `first` labelled the training."""
    is_fixed = folder.named or folder.reading.labels_from in ("folders", "subfolders")
    for source in (
        [first or "table"]
        if is_fixed
        else dict.fromkeys([first or "table", "table", "folders", "names"])
    ):
        labels = _labels(folder, source, names, known)
        is_trusted = source == "table" or source == first != "names"
        if labels and (is_trusted or known & set(labels.values())):
            require(
                _explains(labels, names),
                f"{where([n for n in names if n not in labels])} has no label, but other pictures "
                "of its split do. Label them, or leave them out with --data.files.",
            )
            return source, labels
    if folder.list_fault and first == "table":
        raise folder.list_fault
    return "", {}


def _explains(labels: Labelling, names: list[str]) -> bool:
    return bool(labels) and len(names) - len(labels) <= min(ILLUSTRATIONS, len(labels) // 2)


def _list_names(folder: FolderSplits) -> str:
    names = list(dict.fromkeys(p.path.name for p in folder.lists if p.labels or folder.named))
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def _part(folder: FolderSplits, names: list[str], source: str, labels: Labelling) -> ImageSet:
    left_out, named = folder.left_out.copy(), folder.named
    if labels and len(labels) < len(names):
        left_out.append(where([name for name in names if name not in labels]))
    names = list(labels) or names  # A table's order, where there is one.
    is_listed = named or source == "table"
    layout = f"pictures named by {_list_names(folder)}" if is_listed else _DESCRIPTIONS[source]
    layout += f"; left out: {'; '.join(left_out)}" * bool(left_out)
    images = undecoded(
        Path(named.path if named else folder.listing.folder), folder.listing.paths(names), layout
    )
    by_column: dict[str, dict[str, str]] = {}
    for pictures in folder.lists:
        for column, own in pictures.groups.items():
            by_column.setdefault(column, {}).update(zip(pictures.names, own, strict=True))
    groups = {c: np.array([own.get(name, "") for name in names]) for c, own in by_column.items()}
    images = replace(images, places=images.pictures, place_kind="", groups=groups)
    if named:
        cells = dict(zip(named.names, named.ids[1], strict=True))
        ids = named.ids[0], np.array([cells[name] for name in names], object)
        images = replace(images, ids=ids, arrangement=Arrangement(label=named.answer_column))
    if not labels:
        return images
    found = Labels.from_values(np.array(list(labels.values())))
    if fault := found.fault():
        raise UserError(f"the class of {names[fault[0]]} {fault[1]}.")
    return replace(images, labels=found)
