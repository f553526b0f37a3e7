"""The files in and below a folder."""

import fnmatch
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from mnist_lit.pictures import decoding
from mnist_lit.sources import naming
from mnist_lit.sources.streams import is_hidden

_DEPTH = 8
_NUMBER = re.compile(r"\d+")
_TABLE = re.compile(r".*\.(csv|tsv|txt|jsonl)", re.IGNORECASE)
_DATA_FILE = re.compile(r".*\.(csv|tsv|npz|npy|parquet)(\.gz|\.zip)?", re.IGNORECASE)


@dataclass
class Listing:
    """Names are paths from the folder, with slashes."""

    folder: Path
    pictures: list[str] = field(default_factory=list)  # With 2.png before 10.png.
    others: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)  # To folders that are listed already.

    @classmethod
    def of(cls, folder: Path, depth: int = _DEPTH) -> Self:
        listing, seen, links = cls(folder), set[str](), [(str(folder), "", depth)]
        while links:  # Links go last, so that a folder is listed under its own name.
            path, prefix, left = links.pop(0)
            real = os.path.realpath(path)
            if real in seen or (prefix and Path(folder.resolve()).is_relative_to(real)):
                listing.links.append(prefix)
            else:
                listing._walk(real, prefix, left, seen, links)
        listing.pictures.sort(key=lambda name: _NUMBER.sub(lambda n: n[0].zfill(20), name) + name)
        listing.others.sort()
        return listing

    @property
    def tables(self) -> list[Path]:
        """Without those that belong to one picture, as a detector's boxes do."""
        names = list(filter(_TABLE.fullmatch, self.others))
        stems = {stem(name) for name in self.pictures} if len(names) > 50 else ()
        return [self.folder / name for name in names if stem(name) not in stems]

    @property
    def data_files(self) -> list[Path]:
        return [self.folder / name for name in self.others if _DATA_FILE.fullmatch(name)]

    def nested_copies(self) -> list[str]:
        """Folders that hold the folder around them again, as archives unpacked twice do."""
        names, copies = set(self.pictures), []
        firsts = {name.rpartition("/")[0]: name for name in self.pictures}.values()
        for steps in (name.split("/") for name in firsts):
            for depth in range(len(steps) - 2):
                inner, outer = ("".join(f"{s}/" for s in steps[:end]) for end in (depth + 1, depth))
                if inner not in copies and outer + "/".join(steps[depth + 1 :]) in names:
                    copies.append(inner)

        def is_copy(name: str, inner: str) -> bool:
            twin = inner[: inner.rstrip("/").rfind("/") + 1] + name.removeprefix(inner)
            return (
                twin in names
                and len({Path(p).stat().st_size for p in self.paths([name, twin])}) == 1
            )

        return [
            inner
            for inner in copies
            if not naming.split_in(inner)
            and all(is_copy(n, inner) for n in self.pictures if n.startswith(inner))
        ]

    def paths(self, names: list[str]) -> list[str]:
        prefix = os.path.join(self.folder, "")  # noqa: PTH118  A Path for each would be slow.
        return [name if os.path.isabs(name) else prefix + name for name in names]  # noqa: PTH117

    def _walk(
        self, path: str, prefix: str, depth: int, seen: set[str], links: list[tuple[str, str, int]]
    ) -> None:
        seen.add(path)
        with os.scandir(path) as found:
            entries = [entry for entry in found if not is_hidden(entry.name)]
        for entry in entries:
            name = prefix + entry.name
            if not entry.is_dir():
                is_picture = decoding.has_picture_suffix(name) or (
                    not _TABLE.fullmatch(name) and decoding.is_picture(Path(entry))
                )
                (self.pictures if is_picture else self.others).append(name)
            elif depth and entry.is_symlink():
                links.append((entry.path, f"{name}/", depth - 1))
            elif depth and entry.name != "lightning_logs" and entry.path not in seen:
                self._walk(entry.path, f"{name}/", depth - 1, seen, links)


def stem(name: str) -> str:
    base = name.rpartition("/")[2]
    return base.rpartition(".")[0] or base


def matching(names: list[str], glob: str | None) -> list[str]:
    """By path or by file name. `{a,b}` is either, and a leading `!` takes the others."""
    if glob is None:
        return names
    globs = [glob.removeprefix("!").removeprefix("./").replace("**/", "*")]
    while (found := re.search(r"\{([^{}]*)\}", globs[0])) and len(globs) < 1000:
        globs = [g.replace(found[0], choice, 1) for g in globs for choice in found[1].split(",")]
    fits = re.compile("|".join(map(fnmatch.translate, globs)), re.IGNORECASE).match
    return [n for n in names if bool(fits(n) or fits(n.rpartition("/")[2])) != glob.startswith("!")]
