"""What a DataLoader of one's own holds."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor

from mnist_lit.core.errors import require
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.preprocessing import Preprocessing
from mnist_lit.formats.style import ImageStyle

_SAMPLED_BATCHES = 20  # For the pixels' mean and variance.


def plain_format(shape: tuple[int, ...], classes: int) -> ImageFormat:
    """For images in 0..1 of which only the sizes are known."""
    channels, height, width = shape
    names = tuple(map(str, range(classes)))
    style, preprocessing = ImageStyle("scene"), Preprocessing("resize", inverts=False)
    return ImageFormat(
        height, width, channels, names, mean=0, std=1, style=style, preprocessing=preprocessing
    )


def batches_in(loader: Any) -> Iterator[tuple[Tensor, Tensor]]:
    for batch in loader:
        is_pair = isinstance(batch, list | tuple) and len(batch) == 2
        require(is_pair, "each batch of a loader must be a pair: images and labels.")
        yield torch.as_tensor(batch[0]), torch.as_tensor(batch[1])


def format_of_loader(
    loader: Any, classes: int | None, shape: tuple[int, ...] | None
) -> ImageFormat:
    """`classes` and `shape` are what the user has stated. Without `classes`, it takes one pass."""
    if isinstance(loader, Iterator):  # A look at it would use its batches up.
        require(bool(classes and shape), "state the model's num_classes and image_shape.")
        return plain_format(shape or (), classes or 0)
    dataset: Any = getattr(loader, "dataset", loader)
    classes = classes or len(getattr(dataset, "classes", ()))
    require(bool(classes) or hasattr(dataset, "__len__"), "state the model's num_classes.")
    with isolate_rng():
        batches = batches_in(loader)
        images, labels = map(torch.cat, zip(*islice(batches, _SAMPLED_BATCHES), strict=True))
        classes = classes or 1 + int(max([labels.max(), *(y.max() for _, y in batches)]))
    sizes = tuple(images.shape[1:])
    if len(sizes) == 1 and math.isqrt(sizes[0]) ** 2 == sizes[0]:
        sizes = (math.isqrt(sizes[0]),) * 2
    found = plain_format(shape if shape and len(sizes) < 3 else (1, 1, *sizes)[-3:], classes)
    sample = images.float().reshape(-1, *found.shape).cpu().numpy()
    if 0 <= sample.min() <= sample.max() <= 1:
        style = ImageStyle.of(sample[:200].mean(1))
        preprocessing = Preprocessing.of(sample[:200], (0, 1), style, "8-bit", None)
        found = replace(found, style=style, preprocessing=preprocessing)
    return replace(found, mean=float(sample.mean()), std=float(sample.std()) or 1.0)
