"""Read any source: a file of any format, a folder, or data from Python."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import quoted
from mnist_lit.formats.image_set import ImageSet
from mnist_lit.formats.labels import Labels
from mnist_lit.pictures import decoding
from mnist_lit.sources import folders, idx, naming, numpy_files
from mnist_lit.sources.arrays import as_array, labels_for, read_arrays
from mnist_lit.sources.data_folders import files_by_split
from mnist_lit.sources.folder_splits import ILLUSTRATIONS
from mnist_lit.sources.listing import Listing
from mnist_lit.sources.picture_sets import decode_parts, undecoded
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


def read_parts(source: Any, reading: Reading) -> Parts:
    """The source's images under "train", "val" and "test", or whole under "all"."""
    return decode_parts(_labelled_parts(source, reading), reading)


def read_images(source: Any, reading: Reading | None = None, part: str = "train") -> ImageSet:
    """One part of a source, or all of a source that is not divided."""
    reading = reading or Reading()
    parts = _labelled_parts(source, reading)
    if reading.trained:  # Then no other part has a say in how this one is decoded.
        parts = {part: pick(parts, part)}
    return pick(decode_parts(parts, reading), part)


def pick(parts: Parts, part: str) -> ImageSet:
    first = next(iter(parts.values()))
    require(
        part in parts or len(parts) == 1,
        f"{first.path} has no {part} split, only {quoted(list(parts))}.",
    )
    return parts.get(part, first)


def files_read(path: Path) -> Iterator[Path]:
    """The files that reading a source may open, and the pictures that a list names."""
    if (path := path.expanduser()).is_dir():
        listing = Listing.of(path)
        yield from map(Path, listing.paths(listing.pictures))
        files = [*listing.tables, *listing.data_files, *path.rglob("*idx[1-4][-._]*")]
        outputs = [f for f in files if naming.is_own_output(f) or naming.is_submission(f)]
        yield from (file for file in files if file not in outputs)
        return
    yield from filter(None, [path, naming.labels_beside(path), idx.mapping_beside(path)])
    with suppress(UserError):
        if parts := _listed_pictures(path, Reading(labels="ignored")):
            yield from (Path(p) for images in parts.values() for p in images.positions)


def _labelled_parts(source: Any, reading: Reading) -> Parts:
    """Pictures are not decoded yet."""
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        parts = _read_folder(path, reading) if path.is_dir() else _read_file(path, reading)
    else:
        parts = _read_object(source, reading)
    first = next(iter(parts.values()))
    is_labelled_by_name = first.labels is not None and first.place_kind == ""
    if reading.labels_file is None or is_labelled_by_name:
        return parts
    from mnist_lit.sources.label_files import with_labels_from  # pandas takes a while to import.

    require(len(parts) == 1, f"{source} has several splits, so one file cannot label it.")
    return {part: with_labels_from(reading.labels_file, s, reading) for part, s in parts.items()}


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
    if magic.startswith(b"PAR1"):
        return _read_shards([path], reading)
    from mnist_lit.sources import tables  # pandas takes a while to import.

    return _listed_pictures(path, reading) or tables.read_csv(path, reading)


def _read_shards(paths: list[Path], reading: Reading) -> Parts:
    from mnist_lit.sources.parquet import read_parquet  # pyarrow takes a while to import.

    return read_parquet(paths, reading)


def _listed_pictures(path: Path, reading: Reading) -> Parts | None:
    """The pictures that a narrow table names, if it names any."""
    from mnist_lit.sources import picture_lists

    if not picture_lists.may_list_pictures(path):
        return None
    finder = picture_lists.Finder(Listing.of(path.parent, depth=4))
    if not picture_lists.lists_pictures(path, finder):
        return None
    named = replace(reading, labels_file=path)
    return folders.read_folder(
        finder.listing, reading, picture_lists.read_list(path, finder, named)
    )


def _read_folder(folder: Path, reading: Reading) -> Parts:
    listing = Listing.of(folder)
    has_files = bool(listing.data_files or any("idx3" in name for name in listing.others))
    if len(listing.pictures) > (ILLUSTRATIONS if has_files else 0):
        parts = folders.read_folder(listing, reading)
        if not has_files or any(images.labels for images in parts.values()):
            return parts
        with suppress(UserError):  # Pictures without labels may lie beside data files with them.
            return _read_data_files(listing, reading)
        return parts
    return _read_data_files(listing, reading)


def _read_data_files(listing: Listing, reading: Reading) -> Parts:
    found = idx.find_splits(listing.folder, reading.prefix)
    files = {split: [path] for split, path in found.items()} or files_by_split(listing)
    later = replace(reading, labels="optional") if reading.labels == "expected" else reading
    parts = Parts()
    for split, paths in files.items():
        own = reading if split in ("train", "all") else later
        inner = _read_shards(paths, own) if paths[1:] else _read_file(paths[0], own)
        parts |= inner if split == "all" else {split: pick(inner, split)}
    left_out = f"; left out: {len(listing.pictures):,} pictures" if listing.pictures else ""
    return {split: replace(s, layout=s.layout + left_out) for split, s in parts.items()}


def _read_object(source: Any, reading: Reading) -> Parts:
    pandas, path = sys.modules.get("pandas"), Path("array")
    if _is_images_and_labels(source):
        bare = replace(reading, labels="ignored", label_column="none", labels_file=None)
        images = pick(_labelled_parts(source[0], bare), "train")
        labels = labels_for(path, len(images), Path("the second array"), as_array(source[1]))
        return {"all": replace(images, labels=labels, layout="images and labels from Python")}
    if pandas and isinstance(source, pandas.DataFrame):
        from mnist_lit.sources.frames import read_frame

        return read_frame(Path("DataFrame"), source, reading, "a DataFrame")
    if pictures := _as_pictures(source):
        images = undecoded(path, pictures, "pictures from Python")
        is_named = all(isinstance(picture, str) for picture in pictures)
        return {
            "all": replace(images, places=images.pictures, place_kind="") if is_named else images
        }
    if hasattr(source, "__array__") or (isinstance(source, list | tuple) and not _is_pair(source)):
        return {"all": read_arrays(path, as_array(source), None, reading, "an array")}
    if not (hasattr(source, "__len__") and hasattr(source, "__getitem__") and _is_pair(source)):
        raise UserError(
            f"cannot read a {type(source).__name__}. Give a path, (images, labels), a DataFrame, "
            "or a data set of (image, label) pairs."
        )
    return {"all": _read_dataset(source, reading)}


def _as_pictures(items: Any) -> list[decoding.Picture] | None:
    """From a sequence of paths, or of pictures that Pillow has opened."""
    is_sequence = isinstance(items, list | tuple) or getattr(items, "ndim", 0) == 1
    first = next(iter(items), None) if is_sequence else None
    if isinstance(first, str | os.PathLike):
        return list(map(os.fspath, items))
    return list(map(decoding.encoded, items)) if hasattr(first, "getbands") else None


def _is_images_and_labels(source: Any) -> bool:
    """Whether it is such a pair, and not two images."""
    if not (isinstance(source, tuple) and len(source) == 2):
        return False
    if _as_pictures(source[0][:1] if isinstance(source[0], list | tuple) else source[0]):
        return True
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
    if pictures := _as_pictures(inputs):
        images = undecoded(path, pictures, "a data set")
    else:
        images = read_arrays(path, as_array(inputs), None, reading, "a data set")
    labels = labels_for(path, len(images), path, as_array(targets))
    classes = getattr(getattr(dataset, "dataset", dataset), "classes", None)  # Through a Subset.
    if classes and all(name.isdecimal() and int(name) < len(classes) for name in labels.names):
        # torchvision calls MNIST's 7 "7 - seven".
        names = [re.sub(r"^(\d) - \w+$", r"\1", str(classes[int(n)])) for n in labels.names]
        labels = Labels.from_codes(names, labels.codes)
    return replace(images, labels=labels)
