"""`.npy` and `.npz` files, as Keras and MedMNIST save them. Nothing is ever unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from mnist_lit.core import limits
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import quoted
from mnist_lit.formats.image_set import Array, ImageSet
from mnist_lit.sources import naming
from mnist_lit.sources.arrays import read_arrays
from mnist_lit.sources.reading import Parts, Reading
from mnist_lit.sources.streams import is_hidden, read_claimed, unpacked

_LABEL_WORDS = {"y", "label", "labels", "target", "targets", "lbls", "classes"}


def is_npz(path: Path) -> bool:
    if not (path.is_file() and zipfile.is_zipfile(path)):
        return False
    with _reading(path), zipfile.ZipFile(path) as archive:
        return any(map(_is_array, archive.namelist()))


def read_npy_images(path: Path, reading: Reading, with_labels: bool) -> ImageSet:
    beside = naming.labels_beside(path) if with_labels else None
    layout = f"NumPy, labels from {beside.name}" if beside else "NumPy, no labels"
    return read_arrays(path, read_npy(path), read_npy(beside) if beside else None, reading, layout)


def is_npy(magic: bytes) -> bool:
    return magic.startswith(npy.MAGIC_PREFIX)


def read_npy(path: Path) -> Array:
    with _reading(path), unpacked(path) as stream:
        return _checked_array(path, stream)


def read_npz(path: Path, reading: Reading) -> Parts:
    found: dict[str, dict[str, Array]] = {}
    with _reading(path), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if _is_array(member.filename)]
        limits.check_unpacked_size(path, size := sum(member.file_size for member in members))
        limits.check_expansion(path, size)
        for member in members:
            name = member.filename.removesuffix(".npy")
            part = naming.split_in(name) or "all"
            with archive.open(member) as stream:
                found.setdefault(part, {})[name] = _checked_array(path, stream)
    if len(found) > 1:  # Beside named parts, other arrays are notes on them.
        found.pop("all", None)
    parts = Parts()
    for part, arrays in found.items():
        wanted, groups = reading.group_column, dict[str, Array]()
        for name in list(arrays):
            bare = naming.without_split(name)
            is_named = wanted in (name, bare)
            if (is_named or naming.means_group(bare)) and len(arrays) > 2:
                values = arrays.pop(name).ravel()
                groups |= {f"array {bare}": values} if is_named or not wanted else {}
        images = read_arrays(path, *_images_and_labels(path, arrays), reading, " and ".join(arrays))
        parts[part] = replace(images, groups=groups)
    return parts


def _is_array(name: str) -> bool:
    return name.endswith(".npy") and not any(map(is_hidden, name.split("/")))


def _images_and_labels(path: Path, arrays: dict[str, Array]) -> tuple[Array, Array | None]:
    """The largest array holds the images, and the labels are the one with as many rows."""
    images = max(arrays.values(), key=lambda array: array.size)
    others = {
        n: a for n, a in arrays.items() if a is not images and a.shape[:1] == images.shape[:1]
    }
    named = {
        n: a for n, a in arrays.items() if a is not images and _LABEL_WORDS & set(naming.words(n))
    }
    labels = {n: a for n, a in named.items() if n in others} or named or others
    rivals = [a for a in arrays.values() if a.ndim > 1 and a.shape[1:] == images.shape[1:]]
    require(
        len(labels) < 2 and len(rivals) < 2,
        f"{path}: cannot tell the images and the labels among {quoted(list(arrays))}. "
        "Name them like x_train, y_train, x_test and y_test.",
    )
    return images, next(iter(labels.values()), None)


def _checked_array(path: Path, stream: IO[bytes]) -> Array:
    """The header is checked before any memory is taken."""
    version = npy.read_magic(stream)
    read_header = npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0
    try:
        shape, is_fortran, dtype = read_header(stream)
    except Exception as error:  # The header is Python's syntax, and its parsers raise many kinds.
        raise ValueError("its header makes no sense") from error
    require(min(shape, default=0) >= 0, f"{path} is damaged: its header gives the shape {shape}.")
    require(
        not dtype.hasobject,
        f"{path} holds Python objects, which could run code when read. Save plain arrays.",
    )
    data = read_claimed(path, stream, math.prod(shape) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (
        ValueError,
        OverflowError,
        EOFError,
        RuntimeError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        raise UserError(f"{path} is truncated or damaged ({error}). Fetch it again.") from error
