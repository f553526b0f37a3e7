"""Read a folder of pictures in the one way that explains them all, or refuse.

A picture's label can come from its folder, from a table, or from its file name. docs/data.md
gives the rules.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import listing as quoted
from mnist_lit.formats.image_set import ImageSet
from mnist_lit.formats.labels import Labels
from mnist_lit.sources import layouts, naming
from mnist_lit.sources.layouts import UNLABELLED
from mnist_lit.sources.listing import Listing, matching
from mnist_lit.sources.picture_sets import undecoded
from mnist_lit.sources.reading import Parts, Reading

if TYPE_CHECKING:
    from mnist_lit.sources.picture_lists import PictureList

ILLUSTRATIONS = 3  # So many pictures beside the data are a cover or a preview, and are left out.
_LABEL_WORDS = {"label", "labels", "annotations", "metadata", "classes", "truth", "gt", "solution"}
_DESCRIPTIONS = {
    "folders": "a folder for each class",
    "subfolders": "a subfolder for each class",
    "names": "classes from the file names",
}


def read_folder(listing: Listing, reading: Reading) -> Parts:
    try:
        return _Folder(listing, reading).parts()
    except UserError as error:
        is_located = str(error).startswith(str(listing.folder))
        raise error if is_located else UserError(f"{listing.folder}: {error}") from None


def read_list(pictures: "PictureList", listing: Listing, reading: Reading) -> Parts:
    """Just the pictures that a table names."""
    return _Folder(listing, reading, pictures).parts()


@dataclass
class _Folder:
    listing: Listing
    reading: Reading
    named_list: "PictureList | None" = None
    lists: "list[PictureList]" = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # In words.
    split: dict[str, str | None] = field(default_factory=dict)  # Of each picture that is used.
    steps: dict[str, layouts.Steps] = field(default_factory=dict)  # Its folders, less the split's.
    list_fault: UserError | None = None

    def parts(self) -> Parts:
        if self.reading.labels_file and not self.named_list:
            from mnist_lit.sources import picture_lists  # pandas takes a while to import.

            finder = picture_lists.Finder(self.listing)
            self.named_list = picture_lists.read_list(
                self.reading.labels_file, finder, self.reading
            )
        self._place(self._chosen_pictures())
        self._read_lists()
        groups = self._by_split()
        main = next(iter(groups))
        source, labels = self._training_labels(groups[main])
        known = set(labels.values()) if main in ("train", "all") else self._trained_classes
        found = {main: (source, labels)}
        found |= {s: self._later_labels(groups[s], source, known) for s in groups if s != main}
        used = {
            p.path for p in self.lists if p.splits or any(s == "table" for s, _ in found.values())
        }
        self.left_out += [p.path.name for p in self.lists if p.path not in used]
        return {split: self._part(groups[split], *found[split]) for split in groups}

    @property
    def _trained_classes(self) -> set[str]:
        trained = self.reading.trained
        return set(trained.class_names if trained and self.reading.labels != "expected" else ())

    # Which pictures, and in which split.

    def _chosen_pictures(self) -> list[str]:
        listing, glob = self.listing, self.reading.files
        names = self.named_list.names if self.named_list else listing.pictures
        if self.named_list:
            if unlisted := len(set(listing.pictures) - set(names)):
                self.left_out.append(f"{unlisted:,} pictures that it does not name")
            names = list(dict.fromkeys(names))
        else:
            self.left_out += [f"the link {name}" for name in listing.links]
            root = listing.folder.resolve()
            others = (path.resolve() for path in self.reading.other_sources)
            inside = tuple(
                f"{p.relative_to(root).as_posix()}/" for p in others if root in p.parents
            )
            names = [name for name in names if not name.startswith(inside)]
        chosen = matching(names, glob)
        require(bool(chosen), f"--data.files={glob} matches none of its {len(names):,} pictures.")
        if len(chosen) < len(names):
            self.left_out.append(f"{len(names) - len(chosen):,} pictures outside --data.files")
        return chosen

    def _place(self, names: list[str]) -> None:
        folders = {name: tuple(name.split("/")[:-1]) for name in names}
        distinct = set(folders.values())
        try:
            places = layouts.places(distinct, self.reading.labels_from == "folders")
        except UserError:
            if not self.named_list:
                raise
            places = {steps: layouts.Place(None, steps) for steps in distinct}
        self.split = {name: places[steps].split for name, steps in folders.items()}
        self.steps = {name: places[steps].steps for name, steps in folders.items()}

    def _read_lists(self) -> None:
        if self.named_list:
            self.lists = [self.named_list]
        elif self.reading.labels_from in (None, "table") and (tables := self.listing.tables):
            self._find_lists(tables)
        for pictures in self.lists:
            is_everything = len(self.lists) == 1 and len(set(pictures.splits or ())) == 1
            for name, split in zip(pictures.names, pictures.splits or (), strict=False):
                # A list may divide a training folder further, but takes nothing out of another.
                is_free = self.split.get(name, "") is None and not (
                    is_everything and self.named_list
                )
                if is_free or (self.split.get(name) == "train" and not is_everything):
                    self.split[name] = split
        if self.named_list and len(set(self.split.values()) - {UNLABELLED}) < 2:
            self.split = dict.fromkeys(self.split)

    def _find_lists(self, tables: list[Path]) -> None:
        from mnist_lit.sources import picture_lists  # pandas takes a while to import.

        finder, faults = picture_lists.Finder(self.listing), []
        training = [name for name, split in self.split.items() if split in ("train", None)]
        classes = set(self._labels("folders", training, ()).values()) | self._trained_classes
        for table in tables:
            if not picture_lists.lists_pictures(table, finder):
                continue
            if naming.is_own_output(table):
                self.left_out.append(f"{table.name}, which holds a model's answers")
                continue
            try:
                pictures = picture_lists.read_list(table, finder, self.reading, classes)
            except UserError as error:
                faults.append(table.name)
                self.list_fault = self.list_fault or error
                continue
            # A model's answers on the test pictures must not pass for their labels.
            is_of_test = all(
                self.split.get(name) in ("test", UNLABELLED) for name in pictures.names
            )
            if is_of_test and not (pictures.splits or _LABEL_WORDS & set(naming.words(table.stem))):
                self.left_out.append(f"{table.name}, whose name does not say that it holds labels")
            else:
                self.lists.append(pictures)
        self.left_out += [f"{quoted(faults, 2)}, which cannot be read as labels"] if faults else []

    def _by_split(self) -> dict[str, list[str]]:
        """The training split comes first."""
        names = list(self.split)
        if not any(self.split.values()) and (splits := layouts.splits_by_name(names)):
            self.split = dict(zip(names, splits, strict=True))
        groups: dict[str | None, list[str]] = {}
        for name, split in self.split.items():
            groups.setdefault(split, []).append(name)
        if unlabelled := groups.pop(UNLABELLED, None):
            self._leave_out(unlabelled)
        if (rest := groups.pop(None, None)) and "train" in groups:
            require(
                len(rest) <= ILLUSTRATIONS,
                f"{_where(rest)} lies in no split, beside pictures that do. Pick the pictures, as "
                "with --data.files='{train,test}/*', or take the top folders as classes with "
                "--data.labels_from=folders.",
            )
            self._leave_out(rest)
        elif rest:
            groups["train" if groups else "all"] = rest
        wanted = "train" if self.reading.labels == "expected" else "test"
        return {
            str(s): groups[s] for s in sorted(groups, key=lambda s: (s != "train", s != wanted))
        }

    def _leave_out(self, names: Collection[str]) -> None:
        self.left_out.append(_where(names))

    # Their labels.

    def _labels(self, source: str, names: list[str], known: Collection[str]) -> dict[str, str]:
        """Those that one source gives."""
        if source == "table":
            return self._listed_labels(set(names))
        if source == "names":
            labels = layouts.classes_by_name(names, self.reading.labels_from == "names")
        else:
            folders = {self.steps[name] for name in names}
            classes = layouts.class_folders(folders, known, int(source == "subfolders"))
            labels = [classes[self.steps[name]] for name in names]
        return {name: label for name, label in zip(names, labels, strict=True) if label}

    def _listed_labels(self, names: set[str]) -> dict[str, str]:
        labels, origin = dict[str, str](), dict[str, str]()
        for pictures in self.lists:
            for name, label in zip(pictures.names, pictures.labels or (), strict=False):
                if name in names and labels.setdefault(name, label) != label:
                    first, second = origin[name], pictures.path.name
                    cure = "Name the right table with --data.labels."
                    raise UserError(
                        f"{name} is {labels[name]!r} in {first} and {label!r} in {second}. "
                        + ("Each picture needs one class." if first == second else cure)
                    )
                origin.setdefault(name, pictures.path.name)
        return labels

    def _training_labels(self, names: list[str]) -> tuple[str, dict[str, str]]:
        known, asked = (
            self._trained_classes,
            "table" if self.named_list else self.reading.labels_from,
        )
        if self.reading.labels == "ignored":
            return "table" if self.named_list else "", {}
        sources = [asked] if asked else ["folders", "subfolders", "table"]
        found = {source: self._labels(source, names, known) for source in sources}
        readings = found if asked else self._plausible(found, names)
        whole = {s: labels for s, labels in readings.items() if _explains(labels, names)}
        if not asked and (
            not whole or layouts.are_numbered(set(whole.get("folders", {}).values()))
        ):
            by_name = self._labels("names", names, known)
            classes = set(by_name.values())
            is_plain = classes <= known or (
                1 < len(classes) <= len(names) / 2 and layouts.are_classes(classes)
            )
            if is_plain and _explains(by_name, names) and not (self.list_fault or found["table"]):
                whole["names"] = by_name
        if len(whole) > 1:
            whole = self._one_of(whole)
        source = next(iter(whole), None)
        if source != "table" and self.reading.files is None and (pair := layouts.mask_pair(names)):
            raise UserError(_mask_refusal(*pair))
        if source is None:
            self._refuse_unexplained(found, readings, names)
            return "table" if self.named_list else "", {}
        return source, whole[source]

    def _plausible(
        self, found: dict[str, dict[str, str]], names: list[str]
    ) -> dict[str, dict[str, str]]:
        top, inner = found["folders"], found["subfolders"]
        readings = {"table": found["table"]}
        classes = set(top.values())
        if layouts.are_classes(classes, {top[name] for name in inner}):
            readings["folders"] = top
        by_folder = [{self.steps[n]: labels.get(n, "") for n in names} for labels in (top, inner)]
        if layouts.repeat_in_each(by_folder[0], *by_folder):
            readings["subfolders"] = inner
        if len(classes) == 1 and found["table"]:  # It is only where the pictures are kept.
            readings.pop("folders", None)
        return readings

    def _one_of(self, whole: dict[str, dict[str, str]]) -> dict[str, dict[str, str]]:
        """Readings that group the pictures alike are one. A table may have the better names."""
        columns = [list(map(labels.get, next(iter(whole.values())))) for labels in whole.values()]
        pairs = len(set(zip(*columns, strict=True)))
        if any(len(set(column)) != pairs for column in columns):
            ways = [
                f"--data.labels_from={source} gives {quoted(sorted(set(labels.values())), 3)}"
                + (f" from {self._list_names}" if source == "table" else "")
                for source, labels in whole.items()
            ]
            raise UserError(
                f"its pictures can be labelled in {len(ways)} ways. Choose one:\n{'; '.join(ways)}."
            )
        is_named = "table" in whole and all(p.has_named_label for p in self.lists if p.labels)
        source = "table" if is_named else next(s for s in whole if s != "table")
        return {source: whole[source]}

    def _refuse_unexplained(
        self,
        found: dict[str, dict[str, str]],
        readings: dict[str, dict[str, str]],
        names: list[str],
    ) -> None:
        """It returns only where no picture has a label."""
        if self.list_fault:
            raise self.list_fault
        source, labels = max(readings.items(), key=lambda item: len(item[1]))
        if labels:
            what = self._list_names if source == "table" else f"--data.labels_from={source}"
            cure = (
                f"--data.labels={self.lists[0].path}" if source == "table" else "--data.files='*/*'"
            )
            raise UserError(
                f"{what} gives no label for {_where([n for n in names if n not in labels])}.\n"
                f"Label or move them, or leave them out, as with {cure}."
            )
        classes = sorted(set(found.get("folders", {}).values()))
        require(
            len(classes) < 2,
            f"its folders {quoted(classes)} could be classes, or splits and storage. Take them as "
            "classes with --data.labels_from=folders, or pick the pictures with --data.files=GLOB.",
        )

    def _later_labels(
        self, names: list[str], first: str, known: Collection[str]
    ) -> tuple[str, dict[str, str]]:
        """Those of a validation or a test split, which may have none."""
        if self.reading.labels == "ignored":
            return "", {}
        asked = self.named_list or self.reading.labels_from in ("folders", "subfolders")
        for source in (
            [first] if asked else dict.fromkeys([first or "table", "table", "folders", "names"])
        ):
            labels = self._labels(source, names, known)
            if labels and (source in (first, "table") or set(labels.values()) & set(known)):
                if source == "names" and not set(labels.values()) & set(known):
                    continue
                require(
                    _explains(labels, names),
                    f"{_where([n for n in names if n not in labels])} has no label, but other "
                    "pictures of its split do. Label them, or leave them out with --data.files.",
                )
                return source, labels
        if self.list_fault and first == "table":
            raise self.list_fault
        return "", {}

    @property
    def _list_names(self) -> str:
        names = list(dict.fromkeys(p.path.name for p in self.lists if p.labels or self.named_list))
        return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")

    def _part(self, names: list[str], source: str, labels: dict[str, str]) -> ImageSet:
        left_out = self.left_out.copy()
        if labels and len(labels) < len(names):
            left_out.append(_where([name for name in names if name not in labels]))
        names = list(labels) or names  # A table's order, where there is one.
        layout = (
            f"pictures named by {self._list_names}"
            if source == "table"
            else _DESCRIPTIONS.get(source, "pictures without labels")
        )
        layout += f"; left out: {'; '.join(left_out)}" if left_out else ""
        paths = self.listing.paths(names)
        images = undecoded(
            self.named_list.path if self.named_list else self.listing.folder, paths, layout
        )
        images = replace(images, places=images.pictures, place_kind="")
        if self.named_list and (ids := self.named_list.ids):
            cells = dict(zip(self.named_list.names, ids[1], strict=True))
            images = replace(images, ids=(ids[0], np.array([cells[n] for n in names], object)))
        if not labels:
            return images
        found = Labels.from_values(np.array(list(labels.values())))
        if fault := found.fault():
            raise UserError(f"the class of {names[fault[0]]} {fault[1]}.")
        return replace(images, labels=found)


def _explains(labels: dict[str, str], names: list[str]) -> bool:
    missing = len(names) - len(labels)
    return bool(labels) and missing <= min(ILLUSTRATIONS, len(labels) // 2)


def _where(names: Collection[str]) -> str:
    """Some pictures, in a few words."""
    if len(names) <= ILLUSTRATIONS:
        return ", ".join(names)
    folders = Counter(name.rpartition("/")[0] for name in names)
    tops = list(dict.fromkeys(f"{folder.split('/')[0] or '.'}/" for folder in folders))
    shown = [f"{folder or '.'}/" for folder in folders] if len(folders) <= 2 else tops[:3]
    return f"{', '.join(shown)} ({len(names):,} pictures, such as {next(iter(names))})"


def _mask_refusal(first: str, second: str) -> str:
    picture, mask = sorted(
        (first, second), key=lambda n: (len(Path(n).stem), n.lower().endswith(".png"))
    )
    extra = Path(mask).stem.removeprefix(Path(picture).stem)
    glob = f"!*{extra}*" if extra else f"*{Path(picture).suffix}"
    return (
        f"its pictures come in pairs, such as {picture} and {mask}, so half may be masks.\n"
        f"Pick the pictures with --data.files='{glob}', or take all with --data.files='*'."
    )
