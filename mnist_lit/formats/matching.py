"""Make later data mean what the training data meant: convert it and say so, or refuse it."""

from dataclasses import dataclass

import numpy as np

from mnist_lit.core.errors import require
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import (
    Array,
    ImageSet,
    Scale,
    compact,
    size_text,
    spaced_indices,
    to_unit,
)
from mnist_lit.formats.scales import matching_scale
from mnist_lit.formats.style import corners, seems_transposed

_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Matched:
    pixels: Array  # (N, C, H, W), upright and as compact as in the source
    scale: Scale
    notes: tuple[str, ...] = ()  # What was converted.


def match(
    images: ImageSet, trained: ImageFormat, scale: Scale | None, transposed: bool | None
) -> Matched:
    """`scale` and `transposed` are what the user has stated about these images, if anything."""
    if read_as := images.picture_format:  # They were read with the model's preprocessing.
        return Matched(
            _fitted(images, trained, trained.preprocessing.transposes or bool(transposed)),
            read_as.scale[::-1] if trained.inverted else read_as.scale,
        )
    is_turned = trained.transposed if transposed is None else transposed
    pixels, notes = _fitted(images, trained, is_turned), []
    if images.pixels.shape[1] != trained.channels:
        notes.append(f"its images were made {'grey' if trained.channels == 1 else 'colour'}")

    sample = pixels[spaced_indices(pixels, size=2**19)]
    is_inverted = _seems_inverted(sample, trained)
    mean = 1 - trained.mean if is_inverted else trained.mean
    low, high = matching_scale(images, sample, scale, trained.scale, mean, trained.std)
    if (low, high) != trained.scale and scale is None:
        notes.append(f"its pixels were converted from a scale of {low:g}..{high:g}")
    if is_inverted:
        low, high = high, low
        notes.append("its images were inverted, to have the training images' background")

    if transposed is None and trained.style.kind != "scene":
        require(
            not seems_transposed(to_unit(sample, (low, high)).mean(1), trained.class_means),
            f"{images.path}: its images look transposed beside the training images.\n"
            f"Turn them with --data.transpose={str(not is_turned).lower()}, or state "
            f"--data.transpose={str(is_turned).lower()} if they are right as they are.",
        )
    return Matched(pixels, (low, high), tuple(f"{images.path.name}: {note}." for note in notes))


def match_training_data(images: ImageSet, trained: ImageFormat) -> Matched:
    """For the very images that the format was fixed from."""
    return Matched(_fitted(images, trained, trained.transposed), trained.signed_scale)


def _fitted(images: ImageSet, trained: ImageFormat, transposed: bool) -> Array:
    """Upright, and in the model's channels."""
    pixels = images.pixels.swapaxes(2, 3) if transposed else images.pixels
    require(
        pixels.shape[2:] == trained.shape[1:],
        f"{images.path} holds images of {size_text(pixels.shape[1:])}, "
        f"but the model was trained on {size_text(trained.shape)}.",
    )
    return with_channels(np.ascontiguousarray(pixels), trained.channels)


def with_channels(pixels: Array, channels: int) -> Array:
    if pixels.shape[1] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=1)
    grey = np.einsum("nchw,c->nhw", pixels, _LUMINANCE)[:, None]
    return compact(grey.round()) if pixels.dtype == np.uint8 else grey


def _seems_inverted(sample: Array, trained: ImageFormat) -> bool:
    """Whether the corners lie at the other end of the values than in the training images."""
    low, high = float(sample.min()), float(sample.max())
    if trained.style.kind == "scene" or low == high:
        return False
    unit = to_unit(sample, (high, low) if trained.style.light_background else (low, high))
    usual = 1 - trained.mean if trained.style.light_background else trained.mean
    is_nearer = abs(1 - unit.mean() - usual) < abs(unit.mean() - usual) + 0.1
    return bool(np.median(corners(unit)) > 0.8 and is_nearer)
