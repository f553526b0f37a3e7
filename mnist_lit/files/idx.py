"""The IDX format of MNIST, Fashion-MNIST and EMNIST."""

import math
import re
import struct
from pathlib import Path

import numpy as np

from mnist_lit.errors import require
from mnist_lit.files import limits
from mnist_lit.files.image_set import Array, ImageSet, compact
from mnist_lit.files.labels import Labels
from mnist_lit.files.streams import unpacked
from mnist_lit.text import listing

BUNDLED_MNIST = Path(__file__).parents[1] / "data" / "mnist"
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_IMAGES_NAME = re.compile(
    r"(?P<prefix>.*?)[-._]?(?P<split>train|t10k|test)[-._]images([-._]idx3[-._]\w+)?(\.gz|\.zip)?",
    re.IGNORECASE,
)
_READ_BYTES = 2**22


def is_idx(path: Path) -> bool:
    with unpacked(path) as stream:
        return _is_idx_magic(stream.read(4))


def read_idx(path: Path, with_labels: bool = True) -> ImageSet:
    """Read a file of images, with the labels of the file beside it if there is one."""
    pixels = compact(_read_array(path, dimensions=3))
    require(
        pixels.dtype == np.uint8 or bool(np.isfinite(pixels).all()),
        f"{path}: some pixels are NaN or infinite.",
    )
    labels_path = labels_beside(path) if with_labels else None
    if labels_path is None:
        return ImageSet(path, pixels, None, "IDX, no labels file")
    values, codes = np.unique(_read_array(labels_path, dimensions=1), return_inverse=True)
    require(
        len(codes) == len(pixels),
        f"{path} holds {len(pixels):,} images, but {labels_path} holds {len(codes):,} labels.",
    )
    require(bool(np.isfinite(values).all()), f"{labels_path}: some labels are NaN or infinite.")
    labels = Labels.from_codes([str(value) for value in values], codes)
    return ImageSet(path, pixels, labels, f"IDX, labels from {labels_path.name}")


def labels_beside(images: Path) -> Path | None:
    """Find `x-labels-idx1-ubyte` for `x-images-idx3-ubyte`, however each is punctuated."""

    def words(name: str) -> list[str]:
        return re.split("[-._]", re.sub(r"(idx\d[-._]\w+)?(\.gz|\.zip)?$", "", name.lower()))

    wanted = ["labels" if word == "images" else word for word in words(images.name)]
    if wanted == words(images.name):
        return None
    # Some archives unpack each file into a folder of the same name.
    folders = [images.parent]
    if words(images.parent.name) == words(images.name):
        folders += [p for p in sorted(images.parent.parent.iterdir()) if words(p.name) == wanted]
    nearby = [path for folder in folders if folder.is_dir() for path in sorted(folder.iterdir())]
    return next((p for p in nearby if words(p.name) == wanted and p.is_file()), None)


def find_splits(root: Path, prefix: str | None = None, depth: int = 2) -> dict[str, Path]:
    """Map "train" and "test" to the image files in a folder, or up to `depth` levels below it."""
    for level in range(depth + 1):
        sets: dict[str, dict[str, Path]] = {}
        for path in sorted(root.glob("*/" * level + "*")):
            if (match := _IMAGES_NAME.fullmatch(path.name)) and path.is_file():
                folder = path.parent.parent if _IMAGES_NAME.match(path.parent.name) else path.parent
                name = (folder.relative_to(root) / match["prefix"]).as_posix()
                split = "train" if match["split"].lower() == "train" else "test"
                if prefix is None or name.lower().endswith(prefix.lower().rstrip("-._")):
                    sets.setdefault(name, {}).setdefault(split, path)
        require(
            len(sets) <= 1,
            f"{root} holds several data sets: {listing(list(sets), 8)}. "
            "Choose one with --data.prefix.",
        )
        if sets:
            return next(iter(sets.values()))
    return {}


def _is_idx_magic(magic: bytes) -> bool:
    return len(magic) == 4 and magic[:2] == b"\0\0" and magic[2] in _TYPES


def _read_array(path: Path, dimensions: int) -> Array:
    with unpacked(path) as stream:
        magic = stream.read(4)
        require(_is_idx_magic(magic), f"{path} is not an IDX file. Fetch it again.")
        require(
            magic[3] == dimensions,
            f"{path} has {magic[3]} dimensions. An images file has 3, and a labels file has 1.",
        )
        header = stream.read(4 * dimensions)
        require(len(header) == 4 * dimensions, f"{path} is truncated inside its header.")
        shape, dtype = struct.unpack(f">{dimensions}I", header), np.dtype(_TYPES[magic[2]])
        size = math.prod(shape) * dtype.itemsize
        require(size > 0, f"{path} is empty: its header gives the shape {shape}.")
        limits.check_rows(path, shape[0])
        limits.check_pixels(path, math.prod(shape[1:]))
        limits.check_unpacked_size(path, size)
        # Grown as the bytes arrive: a header's claim alone takes no memory.
        data = bytearray()
        while len(data) <= size and (chunk := stream.read(_READ_BYTES)):
            data += chunk
            limits.check_expansion(path, len(data))
    require(
        len(data) >= size,
        f"{path} is truncated: it holds {len(data):,} of {size:,} bytes. Fetch it again.",
    )
    require(len(data) == size, f"{path} holds more than the {size:,} bytes that its header gives.")
    return np.frombuffer(data, dtype).reshape(shape)
