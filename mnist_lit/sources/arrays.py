"""Arrays of images and of labels, in any usual shape."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from mnist_lit.core import limits
from mnist_lit.core.errors import UserError, require
from mnist_lit.formats.image_set import Arrangement, Array, ImageSet, compact, spaced_indices
from mnist_lit.formats.labels import Labels
from mnist_lit.pictures.decoding import on_a_background
from mnist_lit.sources.columns import is_image
from mnist_lit.sources.reading import Reading


def as_array(values: Any) -> Array:
    """From an array, a tensor on any device, or a list of either."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return np.asarray(values.float() if values.is_floating_point() else values)
    try:
        if isinstance(values, list | tuple) and values and hasattr(values[0], "detach"):
            values = [as_array(item) for item in values]
        return np.asarray(values)
    except ValueError as error:
        raise UserError("the images in a list must all have one size.") from error


def read_arrays(
    path: Path, images: Array, labels: Array | None, reading: Reading, layout: str
) -> ImageSet:
    pixels, planar = image_stack(path, images, reading)
    found = None
    if labels is not None and reading.labels != "ignored":
        found = labels_for(path, len(pixels), path, labels)
    return ImageSet(path, pixels, found, layout, arrangement=Arrangement(planar=planar))


def image_stack(path: Path, array: Array, reading: Reading) -> tuple[Array, bool]:
    """(N, C, H, W), compact, and whether flat rows held their colours as planes."""
    require(array.dtype.kind in "buif", f"{path}: the images must hold numbers, not {array.dtype}.")
    size, given = reading.size, array.shape
    wanted = "images of {}x{}".format(*size) if size else "images"
    refusal = f"{path}: an array of shape {given} does not hold {wanted}."
    is_one = size is not None and (
        given in (size, (*size, 1), (*size, 3), (*size, 4), (3, *size), (4, *size))
        or len(given) == 1
    )
    if is_one and not (given[0] in (3, 4) and reading.trained and reading.trained.channels == 1):
        array = array[None]
    require(array.size > 0 and array.ndim in (2, 3, 4), refusal)
    limits.check_rows(path, len(array))
    array = compact(array)
    require(
        array.dtype == np.uint8 or bool(np.isfinite(array).all()),
        f"{path}: some pixels are NaN or infinite.",
    )
    if array.ndim == 2:
        fits = any(is_image(array.shape[1], size, channels) for channels in (1, 3))
        require(fits, f"{refusal} State their size with --data.image_shape=[HEIGHT,WIDTH].")
        return unflatten(path, array, reading)
    if array.ndim == 3:
        array = array[:, None]
    elif array.shape[1] not in (1, 3):
        is_last = array.shape[3] <= 4
        require(is_last or array.shape[1] in (2, 4), f"{refusal} Images have one channel or three.")
        array = _opaque(array if is_last else array.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    limits.check_pixels(path, array.shape[2] * array.shape[3])
    return np.ascontiguousarray(array), False


def _opaque(images: Array) -> Array:
    """(N, H, W, C) without an alpha channel, as the same pictures would be read from files."""
    if images.shape[3] in (1, 3):
        return images
    if images[..., -1].min() == images[..., -1].max():
        return images[..., :-1]
    top = 1 if images.max() <= 1 else 255 if images.max() <= 255 else 65535
    levels = (np.clip(image * (255 / top), 0, 255).round().astype(np.uint8) for image in images)
    pages = np.stack(
        [np.asarray(on_a_background(Image.fromarray(image).convert("RGBA"))) for image in levels]
    )
    return pages if (pages != pages[..., :1]).any() else pages[..., :1]


def unflatten(path: Path, flat: Array, reading: Reading) -> tuple[Array, bool]:
    """From rows (N, C·H·W) to (N, C, H, W), and whether colours came as planes."""
    count = flat.shape[1]
    size = reading.size if reading.size and count / math.prod(reading.size) in (1, 3) else None
    channels = 1 if is_image(count, size) else 3
    height, width = size or (math.isqrt(count // channels),) * 2
    limits.check_pixels(path, height * width)
    planes = flat.reshape(-1, channels, height, width)
    if channels == 1:
        return planes, False
    by_pixel = flat.reshape(-1, height, width, 3).transpose(0, 3, 1, 2)
    # Read the wrong way, neighbouring pixels have little to do with each other.
    rows = spaced_indices(flat, size=2**19)
    as_planes, as_pixels = _roughness(planes[rows]), _roughness(by_pixel[rows])
    planar = as_planes < as_pixels
    if reading.trained and min(as_planes, as_pixels) >= 0.7 * max(as_planes, as_pixels):
        planar = reading.trained.arrangement.planar
    return np.ascontiguousarray(planes if planar else by_pixel), planar


def labels_for(images: Path, count: int, path: Path, values: Array) -> Labels:
    """From (N,), (N, 1) or one-hot (N, classes)."""
    if values.ndim == 2 and values.shape[1] > 1:
        require(
            bool(np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()),
            f"{path}: the labels have {values.shape[1]} columns and are not one-hot. "
            "Each image needs exactly one class.",
        )
        values = values.argmax(1)
    require(
        values.size == count and values.ndim in (1, 2),
        f"{images} holds {count:,} images, but {path} holds {values.size:,} labels.",
    )
    try:
        labels = Labels.from_values(values.ravel())
    except UnicodeDecodeError as error:
        raise UserError(
            f"{path}: its labels are bytes, and not UTF-8 text. Save them as text."
        ) from error
    if fault := labels.fault():
        raise UserError(f"{path}: the label at index {fault[0]} {fault[1]}.")
    return labels


def _roughness(images: Array) -> float:
    values = images.astype(np.float32)
    return sum(float(np.abs(np.diff(values, axis=axis)).mean()) for axis in (2, 3))
