"""What a DataLoader of one's own holds."""

import math
import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.seed import isolate_rng
from torch import Tensor

from mnist_lit.core.errors import require
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.preprocessing import Preprocessing
from mnist_lit.formats.style import ImageStyle

Transfer = Callable[[Any], Any]  # The batch hooks of a module or a data module.
_SAMPLED_BATCHES = 20  # For the pixels' mean and variance.


def plain_format(shape: tuple[int, ...], classes: int) -> ImageFormat:
    """For images in 0..1 of which only the sizes are known."""
    channels, height, width = shape
    names = tuple(map(str, range(classes)))
    style, preprocessing = ImageStyle("scene"), Preprocessing("resize", inverts=False)
    return ImageFormat(
        height,
        width,
        channels,
        names,
        (0, 1),
        mean=0,
        std=1,
        style=style,
        preprocessing=preprocessing,
    )


def read_loader(loader: Any, transfer: Transfer = lambda batch: batch) -> tuple[Tensor, Tensor]:
    """All its images and labels, from one seed, so that a shuffled loader reads the same again."""
    with isolate_rng():
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(0)
        images, labels = map(torch.cat, zip(*(as_pair(transfer(b)) for b in loader), strict=True))
    return images, labels


def as_pair(batch: Any) -> tuple[Tensor, Tensor]:
    """Images, and labels (N,)."""
    require(
        isinstance(batch, list | tuple) and len(batch) > 1,
        "a batch must start with images and labels.",
    )
    images, labels = torch.as_tensor(batch[0]), torch.as_tensor(batch[1])
    return images, (labels.argmax(1) if labels[0].numel() > 1 else labels.flatten()).long()


def format_of_loader(
    loader: Any, transfer: Transfer, classes: int | None, shape: tuple[int, ...] | None
) -> ImageFormat:
    """`classes` and `shape` are what the user has stated. Without `classes`, it takes one pass."""
    dataset: Any = getattr(loader, "dataset", loader)
    classes = classes or len(getattr(dataset, "classes", ()))
    with isolate_rng():
        # A look at an iterator would use its batches up.
        batches: Iterator[Any] = iter(()) if isinstance(loader, Iterator) else map(transfer, loader)
        first = list(islice(batches, _SAMPLED_BATCHES))
        if not (
            first
            and isinstance(first[0], list | tuple)
            and (classes or hasattr(dataset, "__len__"))
        ):
            require(
                bool(classes and shape),
                "this loader does not show its sizes. Give the model num_classes and image_shape.",
            )
            return plain_format(shape or (), classes)
        images, labels = map(torch.cat, zip(*map(as_pair, first), strict=True))
        classes = classes or 1 + int(max([labels.max(), *(as_pair(b)[1].max() for b in batches)]))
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
