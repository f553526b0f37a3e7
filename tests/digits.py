"""Data files made from the bundled digits."""

import gzip
import struct
from functools import cache

import numpy as np
import pytest
from PIL import Image

from mnist_lit.data.fashion import DEBIAN_FOLDER
from mnist_lit.sources.idx import BUNDLED_MNIST, find_splits, read_idx

needs_fashion = pytest.mark.skipif(
    not DEBIAN_FOLDER.is_dir(), reason="Debian's dataset-fashion-mnist is not installed"
)


@cache
def _mnist(split):
    return read_idx(find_splits(BUNDLED_MNIST)[split])


def digits(split, count):
    """Pixels (count, 28, 28) in 0..255, and labels."""
    return _mnist(split).pixels[:count, 0].copy(), _mnist(split).labels.codes[:count].copy()


def small_digits(split, count):
    """Pixels (count, 8, 8) in 0..16, and labels."""
    pixels, labels = digits(split, count)
    blocks = pixels[:, 2:26, 2:26].reshape(-1, 8, 3, 8, 3).mean((2, 4))
    return (blocks * 16 / 255).round().astype(np.uint8), labels


def table_rows(pixels, labels=None, header=True):
    """Label-first rows of cells."""
    rows = [[str(value) for value in image] for image in pixels.reshape(len(pixels), -1).tolist()]
    names = [f"pixel{n}" for n in range(len(rows[0]))]
    if labels is not None:
        rows = [[str(label), *row] for label, row in zip(labels, rows, strict=True)]
        names.insert(0, "label")
    return [names, *rows] if header else rows


def write_rows(path, rows, separator=","):
    path.write_text("".join(separator.join(row) + "\n" for row in rows), "utf-8")
    return path


def write_table(path, pixels, labels=None, header=True):
    return write_rows(path, table_rows(pixels, labels, header))


def idx_bytes(array):
    header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
    return header + array.astype(np.uint8).tobytes()


def write_idx(folder, split, pixels, labels, name="{}-{}-idx{}-ubyte", pack=False):
    """Write a pair of IDX files, and return the path of the images."""
    folder.mkdir(parents=True, exist_ok=True)
    for kind, array in (("labels", labels), ("images", pixels)):
        path = folder / name.format(split, kind, array.ndim)
        path.write_bytes(gzip.compress(idx_bytes(array)) if pack else idx_bytes(array))
    return path


def coloured(pixels):
    """(N, 3, H, W): orange ink on a blue ground."""
    return np.stack([pixels, pixels // 2 + 20, 200 - pixels // 2], axis=1)


def write_folder(folder, pixels, labels):
    """One PNG an image, in a folder for each class."""
    for n, (image, label) in enumerate(zip(pixels, labels, strict=True)):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.transpose(1, 2, 0) if image.ndim == 3 else image).save(
            folder / f"{label}/{n}.png"
        )
    return folder


def write_wide_deep_pictures(folder):
    """16-bit pictures of two widths, in class folders under train/ and test/."""
    for split, count in (("train", 60), ("test", 20)):
        pixels, labels = small_digits(split, count)
        images = [np.pad(p, ((0, 0), (n % 3 // 2 * 2,) * 2)) for n, p in enumerate(pixels)]
        deep = [image.astype(np.uint16) * (50 + 40 * n) for n, image in enumerate(images)]
        write_folder(folder / split, deep, labels % 2)
