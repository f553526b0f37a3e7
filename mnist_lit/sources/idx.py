"""The IDX format of MNIST, Fashion-MNIST and EMNIST."""

import math
import re
import struct
from pathlib import Path

import numpy as np

from mnist_lit.core import limits
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import quoted
from mnist_lit.formats.image_set import Array, ImageSet
from mnist_lit.formats.labels import Labels
from mnist_lit.sources import naming
from mnist_lit.sources.arrays import image_stack, labels_for
from mnist_lit.sources.reading import Reading
from mnist_lit.sources.streams import is_hidden, read_claimed, unpacked

BUNDLED_MNIST = Path(__file__).parents[1] / "data" / "mnist"
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGES_NAME = re.compile(
    r"((?P<before>.*?)[-._]?images|x_(?P<after>.*?)(?=[-._]idx3))([-._]idx3[-._]\w+)?(\.gz|\.zip)?",
    re.IGNORECASE,
)


def is_idx(magic: bytes) -> bool:
    return len(magic) >= 4 and magic[:2] == b"\0\0" and magic[2] in _TYPES


def read_idx(path: Path, with_labels: bool = True) -> ImageSet:
    """Read a file of images, with the labels of the file beside it if there is one."""
    values = _read_array(path, dimensions=(3, 4))
    pixels = image_stack(path, values if values.ndim == 4 else values[:, None], Reading())[0]
    labels_path = naming.labels_beside(path) if with_labels else None
    if labels_path is None:
        return ImageSet(path, pixels, None, "IDX, no labels file")
    labels = labels_for(path, len(pixels), labels_path, read_idx_labels(labels_path))
    return ImageSet(path, pixels, _named(labels, path), f"IDX, labels from {labels_path.name}")


def read_idx_labels(path: Path) -> Array:
    values = _read_array(path, dimensions=(1, 2))
    return values if values.ndim == 1 else values[:, 0]  # QMNIST adds the writer, and more.


def find_splits(root: Path, prefix: str | None = None, depth: int = 2) -> dict[str, Path]:
    """Map each part to its image file in a folder, or up to `depth` levels below it."""
    for level in range(depth + 1):
        sets: dict[str, dict[str, Path]] = {}
        for path in sorted(root.glob("*/" * level + "*")):
            is_left_out = any(map(is_hidden, path.relative_to(root).parts))
            if (match := _IMAGES_NAME.fullmatch(path.name)) and path.is_file() and not is_left_out:
                folder = path.parent.parent if _IMAGES_NAME.match(path.parent.name) else path.parent
                stem = match["before"] or match["after"] or ""
                split = naming.split_in(stem)
                name = (
                    folder.relative_to(root) / naming.without_split(stem).strip("-._")
                ).as_posix()
                is_wanted = prefix is None or name.lower().endswith(prefix.lower().rstrip("-._"))
                if is_wanted and (split or "idx" in path.name.lower()):
                    sets.setdefault(name, {}).setdefault(split or "all", path)
        # One that cannot be trained on, such as Dig-MNIST, is no rival of one that can.
        sets = {name: files for name, files in sets.items() if "train" in files} or sets
        require(
            len(sets) <= 1,
            f"{root} holds several data sets: {quoted(list(sets), 8)}. "
            "Choose one with --data.prefix.",
        )
        if sets:
            return next(iter(sets.values()))
    return {}


def mapping_beside(images: Path) -> Path:
    """EMNIST's mapping file gives each class's number, and then its character's code."""
    return images.with_name(
        f"{naming.without_split(images.name).partition('-images')[0].rstrip('-')}-mapping.txt"
    )


def _named(labels: Labels, images: Path) -> Labels:
    mapping = mapping_beside(images)
    if not mapping.is_file():
        return labels
    try:
        rows = map(str.split, mapping.read_text("utf-8-sig").splitlines())
        characters = {row[0]: chr(int(row[1])) for row in rows if row}
        return Labels.from_codes([characters[name] for name in labels.names], labels.codes)
    except (ValueError, LookupError, OverflowError) as error:
        raise UserError(f"{mapping} does not give a character's code for each class.") from error


def _read_array(path: Path, dimensions: tuple[int, ...]) -> Array:
    with unpacked(path) as stream:
        magic = stream.read(4)
        require(is_idx(magic), f"{path} is not an IDX file. Fetch it again.")
        require(
            (count := magic[3]) in dimensions,
            f"{path} has {count} dimensions. An images file has 3, and a labels file has 1.",
        )
        header = stream.read(4 * count)
        require(len(header) == 4 * count, f"{path} is truncated inside its header.")
        shape = struct.unpack(f">{count}I", header)
        dtype = np.dtype(_TYPES[magic[2]])
        size = math.prod(shape) * dtype.itemsize
        require(size > 0, f"{path} is empty: its header gives the shape {shape}.")
        limits.check_rows(path, shape[0])
        limits.check_pixels(path, math.prod(sorted(shape[1:])[-2:]))
        data, has_more = read_claimed(path, stream, size), bool(stream.read(1))
    require(
        len(data) >= size,
        f"{path} is truncated: it holds {len(data):,} of {size:,} bytes. Fetch it again.",
    )
    require(not has_more, f"{path} holds more than the {size:,} bytes that its header gives.")
    return np.frombuffer(data, dtype).reshape(shape)
