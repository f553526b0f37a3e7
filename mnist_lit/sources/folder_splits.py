"""Which pictures of a folder are used, which split each is in, and which tables list them."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import quoted
from mnist_lit.sources import layouts, naming
from mnist_lit.sources.layouts import UNLABELLED
from mnist_lit.sources.listing import Listing, matching
from mnist_lit.sources.reading import Reading

if TYPE_CHECKING:
    from mnist_lit.sources.picture_lists import PictureList

ILLUSTRATIONS = 3  # So many pictures beside the data are a cover or a preview, and are left out.


class FolderSplits:
    def __init__(self, listing: Listing, reading: Reading, named: "PictureList | None") -> None:
        """`named` is the table that the user has named. Then only its pictures are used."""
        self.listing, self.reading, self.named = listing, reading, named
        self.left_out: list[str] = []  # In words.
        self.list_fault: UserError | None = None  # Of a table that names pictures.
        trained = reading.trained if reading.labels != "expected" else None
        self.trained_classes = set(trained.class_names if trained else ())

        folders = {name: tuple(name.split("/")[:-1]) for name in self._chosen_pictures()}
        places = self._places(set(folders.values()))
        self.steps = {name: places[steps].steps for name, steps in folders.items()}
        split = {name: places[steps].split for name, steps in folders.items()}
        self.lists = [named] if named else self._find_lists(split)
        self.groups = self._grouped(self._with_listed_splits(split))  # Training comes first.

    def _chosen_pictures(self) -> list[str]:
        listing, glob = self.listing, self.reading.files
        if self.named:
            names = list(dict.fromkeys(self.named.names))
            if unlisted := len(set(listing.pictures) - set(names)):
                self.left_out.append(f"{unlisted:,} pictures that it does not name")
        else:
            root, copies = listing.folder.resolve(), listing.nested_copies() if glob is None else []
            self.left_out += [f"the link {name}" for name in listing.links]
            self.left_out += [f"{name}, a copy of the folder around it" for name in copies]
            others = (path.resolve() for path in self.reading.other_sources)
            inside = (f"{p.relative_to(root).as_posix()}/" for p in others if root in p.parents)
            skipped = (*inside, *copies)
            names = [name for name in listing.pictures if not name.startswith(skipped)]
        chosen = matching(names, glob)
        require(bool(chosen), f"--data.files={glob} matches none of its {len(names):,} pictures.")
        if len(chosen) < len(names):
            self.left_out.append(f"{len(names) - len(chosen):,} pictures outside --data.files")
        return chosen

    def _places(self, folders: set[layouts.Steps]) -> dict[layouts.Steps, layouts.Place]:
        try:
            return layouts.places(folders, self.reading.labels_from == "folders")
        except UserError:
            if self.named:  # The table says which pictures are meant.
                return {steps: layouts.Place(None, steps) for steps in folders}
            raise

    def _find_lists(self, split: dict[str, str | None]) -> "list[PictureList]":
        if self.reading.labels_from not in (None, "table") or not (tables := self.listing.tables):
            return []
        from mnist_lit.sources import picture_lists  # pandas takes a while to import.

        finder, lists, faulty = picture_lists.Finder(self.listing), [], []
        training = {self.steps[name] for name in split if split[name] in ("train", None)}
        classes = set(layouts.class_folders(training, ()).values()) | self.trained_classes
        for table in tables:
            if not picture_lists.lists_pictures(table, finder):
                is_about_splits = naming.split_in(table.stem) or "split" in table.stem.lower()
                self.left_out += [f"{table.name}, which names no pictures"] * bool(is_about_splits)
            elif naming.is_own_output(table):
                self.left_out.append(f"{table.name}, which holds a model's answers")
            else:
                try:
                    lists.append(picture_lists.read_list(table, finder, self.reading, classes))
                except UserError as error:
                    # Without this table, test pictures could be trained on.
                    if naming.split_in(table.stem) and not any(split.values()):
                        raise
                    faulty.append(table.name)
                    self.list_fault = self.list_fault or error
        self.left_out += [f"{quoted(faulty, 2)}, which cannot be read as labels"] * bool(faulty)
        return self._without_answers(lists, split)

    def _without_answers(
        self, lists: "list[PictureList]", split: dict[str, str | None]
    ) -> "list[PictureList]":
        """A submission looks just like a table of labels, so only its name can tell them apart."""
        to_predict = {name for name in split if split[name] in ("test", UNLABELLED)}
        to_predict.update(
            *(
                pictures.names
                for pictures in lists
                if not pictures.labels and "train" not in (pictures.splits or ())
            )
        )
        kept = []
        for pictures in lists:
            if (
                pictures.labels
                and to_predict >= set(pictures.names)
                and not (pictures.splits or naming.means_labels(pictures.path))
            ):
                self.left_out.append(
                    f"{pictures.path.name}, whose name does not say that it holds labels"
                )
            else:
                kept.append(pictures)
        return kept

    def _with_listed_splits(self, by_folder: dict[str, str | None]) -> dict[str, str | None]:
        listed = {n: s for p in self.lists for n, s in zip(p.names, p.splits or (), strict=False)}
        divides = len(set(listed.values())) > 1
        split = by_folder.copy()
        for name in split.keys() & listed:
            # A table may divide a training folder further, but takes nothing out of another.
            if (split[name] is None and (divides or not self.named)) or (
                split[name] == "train" and divides
            ):
                split[name] = listed[name]
        if self.named and len(set(split.values()) - {UNLABELLED}) < 2:
            return dict.fromkeys(split)
        by_name = None if any(split.values()) else layouts.splits_by_name(list(split))
        return dict(zip(split, by_name, strict=True)) if by_name else split

    def _grouped(self, split: dict[str, str | None]) -> dict[str, list[str]]:
        groups: dict[str | None, list[str]] = {}
        for name, own in split.items():
            groups.setdefault(own, []).append(name)
        if unlabelled := groups.pop(UNLABELLED, None):
            self.left_out.append(f"{where(unlabelled)}, which seems unlabelled")
        if (rest := groups.pop(None, None)) and "train" in groups:
            require(
                len(rest) <= ILLUSTRATIONS,
                f"{where(rest)} lies in no split, beside pictures that do. Leave it out with "
                f"--data.files='!{Path(rest[0]).parent.as_posix()}/*', pick others with a glob "
                "such as '{train,test}/*', or take the folders as classes with "
                "--data.labels_from=folders.",
            )
            self.left_out.append(where(rest))
        elif rest:
            groups["train" if groups else "all"] = rest
        wanted = "train" if self.reading.labels == "expected" else "test"
        return {
            str(s): groups[s] for s in sorted(groups, key=lambda s: (s != "train", s != wanted))
        }


def where(names: Collection[str]) -> str:
    """Some pictures, in a few words."""
    if len(names) <= ILLUSTRATIONS:
        return ", ".join(names)
    folders = Counter(name.rpartition("/")[0] for name in names)
    tops = list(dict.fromkeys(f"{folder.split('/')[0] or '.'}/" for folder in folders))
    shown = [f"{folder or '.'}/" for folder in folders] if len(folders) <= 2 else tops[:3]
    return f"{', '.join(shown)} ({len(names):,} pictures, such as {next(iter(names))})"
