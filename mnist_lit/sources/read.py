"""Read any source: a file of any format, a folder, or data from Python."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.image_set import ImageSet
from mnist_lit.core.labels import Labels
from mnist_lit.core.text import listing
from mnist_lit.pictures import decoding
from mnist_lit.sources import folders, idx, numpy_files
from mnist_lit.sources.arrays import as_array, labels_for, read_arrays
from mnist_lit.sources.picture_sets import decode_all
from mnist_lit.sources.reading import Parts, Reading
from mnist_lit.sources.streams import first_bytes

_SAVE = "and save the arrays with numpy.savez(images=..., labels=...)"
_OTHER_FORMATS = {
    rb"\x89HDF": f"an HDF5 file. Read it with h5py, {_SAVE}",
    rb"MATLAB": f"a MATLAB file. Read it with scipy.io.loadmat, {_SAVE}",
    rb"\x80[\x02-\x05]": f"a pickle, which could run code. If you trust it, load it {_SAVE}",
    rb"ARROW1|\xff\xff\xff\xff": "an Arrow file. Save it as Parquet",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    rb"BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd|(?s:.){257}ustar": "an archive. Unpack it",
    rb"\x89PNG|\xff\xd8\xff": "a single picture. Name a folder that holds a folder for each class",
}
_DATA_FILE = re.compile(r".*\.(csv|tsv|npz|npy|parquet)(\.gz|\.zip)?", re.IGNORECASE)


def read_parts(source: Any, reading: Reading) -> Parts:
    """The source's images under "train", "val" and "test", or whole under "all"."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        parts = _read_folder(path, reading) if path.is_dir() else _read_file(path, reading)
    else:
        parts = _read_object(source, reading)
    if reading.labels_file is None or next(iter(parts.values())).place_kind == "":
        return parts
    from mnist_lit.sources.lists import with_labels_from

    require(len(parts) == 1, f"{source} has several splits, so one file cannot label it.")
    return {
        part: with_labels_from(reading.labels_file, images, reading)
        for part, images in parts.items()
    }


def read_images(source: Any, reading: Reading | None = None, part: str = "train") -> ImageSet:
    """One part of a source, or all of a source that is not divided."""
    return pick(read_parts(source, reading or Reading()), part)


def pick(parts: Parts, part: str) -> ImageSet:
    first = next(iter(parts.values()))
    require(
        part in parts or len(parts) == 1,
        f"{first.path} has no {part} split, only {listing(list(parts))}.",
    )
    return parts.get(part, first)


def is_folder_of_pictures(folder: Path) -> bool:
    """Beside data files, a few pictures are only illustrations."""
    has_files = any(
        _DATA_FILE.fullmatch(path.name) or "idx3" in path.name for path in folder.iterdir()
    )
    return decoding.holds_pictures(folder, least=4 if has_files else 1)


def files_read(path: Path) -> list[Path]:
    """The files that reading a source may open."""
    if path.is_dir():
        return [
            file
            for file in path.rglob("*")
            if decoding.is_picture(file) or _DATA_FILE.match(file.name) or "idx" in file.name
        ]
    return [path, *filter(None, [idx.labels_beside(path), numpy_files.labels_beside_npy(path)])]


def _read_file(path: Path, reading: Reading) -> Parts:
    if numpy_files.is_npz(path):
        return numpy_files.read_npz(path, reading)
    magic = first_bytes(path, 512)
    wants_labels = reading.labels != "ignored" and not reading.labels_file
    for pattern, kind in _OTHER_FORMATS.items():
        require(not re.match(pattern, magic), f"{path} is {kind}.")
    if idx.is_idx(magic):
        return {"all": idx.read_idx(path, wants_labels)}
    if numpy_files.is_npy(magic):
        return {"all": numpy_files.read_npy_images(path, reading, wants_labels)}
    # pandas takes a while to import.
    from mnist_lit.sources import frames, tables

    if magic.startswith(b"PAR1"):
        return frames.read_parquet(path, reading)
    try:
        return tables.read_csv(path, reading)
    except UserError:
        # A list of pictures has a few cells a line.
        is_narrow = len(re.findall(rb"[,;\t |]", magic)) < 12 * magic.count(b"\n")
        found = decoding.in_folder(path.parent, may_be_empty=True, depth=3) if is_narrow else []
        if found and folders.lists_pictures(path, found):
            return folders.read_listed(path, path.parent, found, reading)
        raise


def _read_folder(folder: Path, reading: Reading) -> Parts:
    if is_folder_of_pictures(folder):
        return folders.read_folder(folder, reading)
    files = idx.find_splits(folder, reading.prefix) or _files_by_part(folder)
    if list(files) == ["all"]:
        return _read_file(files["all"], reading)
    later = replace(reading, labels="optional") if reading.labels == "expected" else reading
    return {
        part: read_images(file, reading if part == "train" else later)
        for part, file in files.items()
    }


def _files_by_part(folder: Path) -> dict[str, Path]:
    """Data files named for their parts, such as train.csv and test.csv, or the only one."""
    files = sorted(path for path in folder.iterdir() if _DATA_FILE.fullmatch(path.name))
    labels = set(map(numpy_files.labels_beside_npy, files))
    files = [path for path in files if path not in labels and "submission" not in path.name.lower()]
    require(bool(files), f"{folder} holds no pictures and no data files.")
    parts = {folders.part_named_by(path) or "all": path for path in files}
    require(
        len(parts) == len(files) and (len(files) == 1 or "all" not in parts),
        f"{folder} holds several data files: {listing([path.name for path in files])}. Name one.",
    )
    return parts


def _read_object(source: Any, reading: Reading) -> Parts:
    pandas, path = sys.modules.get("pandas"), Path("array")
    if _is_images_and_labels(source):
        images = read_images(source[0], replace(reading, labels="ignored", label_column="none"))
        labels = labels_for(path, len(images), Path("the second array"), as_array(source[1]))
        return {"all": replace(images, labels=labels, layout="images and labels from Python")}
    if pandas and isinstance(source, pandas.DataFrame):
        from mnist_lit.sources.frames import read_frame

        return read_frame(Path("DataFrame"), source, reading, "a DataFrame")
    if hasattr(source, "__array__") or (isinstance(source, list | tuple) and not _is_pair(source)):
        return {"all": read_arrays(path, as_array(source), None, reading, "an array")}
    if not (hasattr(source, "__len__") and hasattr(source, "__getitem__") and _is_pair(source)):
        raise UserError(
            f"cannot read a {type(source).__name__}. Give a path, (images, labels), a DataFrame, "
            "or a data set of (image, label) pairs."
        )
    return {"all": _read_dataset(source, reading)}


def _is_images_and_labels(source: Any) -> bool:
    """Whether it is such a pair, and not two images."""
    if not (isinstance(source, tuple) and len(source) == 2):
        return False
    return np.ndim(source[1][0]) < 2 and np.shape(source[0]) != np.shape(source[1])


def _is_pair(items: Any) -> bool:
    return (
        not isinstance(items, dict)
        and len(items) > 0
        and isinstance(items[0], tuple)
        and len(items[0]) == 2
    )


def _read_dataset(dataset: Any, reading: Reading) -> ImageSet:
    """A torchvision data set, or any other sequence of (image, label)."""
    path = Path(type(dataset).__name__)
    inputs, targets = map(list, zip(*(dataset[n] for n in range(len(dataset))), strict=True))
    if hasattr(inputs[0], "getbands"):
        pictures = [
            (f"{path}, index {n}", decoding.encoded(picture)) for n, picture in enumerate(inputs)
        ]
        images = decode_all(path, pictures, reading, "a data set")
    else:
        images = read_arrays(path, as_array(inputs), None, reading, "a data set")
    labels = labels_for(path, len(images), path, as_array(targets))
    classes = getattr(getattr(dataset, "dataset", dataset), "classes", None)  # Through a Subset.
    if classes and all(name.isdecimal() and int(name) < len(classes) for name in labels.names):
        # torchvision calls MNIST's 7 "7 - seven".
        names = [re.sub(r"^(\d) - \w+$", r"\1", str(classes[int(n)])) for n in labels.names]
        labels = Labels.from_codes(names, labels.codes)
    return replace(images, labels=labels)
