"""Batches cut by index from a split that lives on the device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from mnist_lit.data import seeds
from mnist_lit.data.augmentation import FLIP_DRAW, Augmentation
from mnist_lit.data.splits import Samples

Batch = tuple[Tensor, Tensor]  # Images (n, C, H, W) in 0..1, and labels (n,).
# Images are augmented a block at a time. A CPU wants the block in its cache,
# and an accelerator wants few launches.
_CPU_BLOCK_PIXELS = 2**20
_ACCELERATOR_BLOCK_PIXELS = 2**24


@dataclass(eq=False)
class Batches:
    """A loader. Process `rank` of `processes` gets every `processes`-th image of a global batch.

    No image is repeated to even the shares out, so a last batch can be short, or even empty.
    """

    split: Samples
    batch_size: int
    rank: int = 0
    processes: int = 1
    dtype: torch.dtype = torch.float32
    seed: int = 0
    shuffle: bool = False
    balance: bool = False  # Draw each class equally often.
    augmentation: Augmentation = field(default_factory=Augmentation)
    flipped_classes: Tensor | None = None  # (classes,) booleans, if only some are.
    blank_background: bool = True
    # The epoch and batch to start from, asked when the first batch is wanted.
    start: Callable[[], tuple[int, int]] = lambda: (0, 0)
    current: "Epoch | None" = field(default=None, init=False)

    def __len__(self) -> int:
        return math.ceil(len(self.split) / (self.batch_size * self.processes))

    def __iter__(self) -> Iterator[Batch]:
        epoch = self.current = Epoch(self, *self.start())
        while epoch.batch < len(self):
            images, labels = epoch.next_batches(1).gather()
            yield images.to(self.dtype), labels


class Epoch:
    """One pass over the images."""

    latest: Samples  # What `next_batches` last gave.

    def __init__(self, loader: Batches, epoch: int, batch: int) -> None:
        self.loader, self.epoch, self.batch = loader, epoch, batch
        pixels, self.order = loader.split.pixels, loader.split.indices
        if loader.shuffle:
            generator = torch.Generator().manual_seed(
                seeds.mixed(loader.seed, seeds.SHUFFLE, epoch)
            )
            if loader.balance:
                order = _balanced_order(loader.split.labels[self.order].cpu(), generator)
            else:
                order = torch.randperm(len(self.order), generator=generator)
            self.order = self.order[order.to(pixels.device)]
        block_pixels = _CPU_BLOCK_PIXELS if pixels.is_cpu else _ACCELERATOR_BLOCK_PIXELS
        batch_pixels = loader.batch_size * loader.processes * pixels[0].numel()
        self.block_batches = max(1, block_pixels // batch_pixels)
        self._augmented: tuple[int, Samples] | None = None

    @property
    def most_at_once(self) -> int:
        """How many batches `next_batches` can give now."""
        if not self.loader.augmentation:
            return len(self.loader) - self.batch
        return self.block_batches - self.batch % self.block_batches

    def next_batches(self, count: int) -> Samples:
        loader, first = self.loader, self.batch
        self.batch += count
        if not loader.augmentation:
            self.latest = loader.split.only(self._mine(self._global_indices(first, count)))
            return self.latest
        block, offset = divmod(first, self.block_batches)
        if self._augmented is None or self._augmented[0] != block:
            self._augmented = None  # Freed first, so that the new block can reuse its warm memory.
            self._augmented = block, self._augment(block)
        samples, size = self._augmented[1], loader.batch_size
        self.latest = samples.only(samples.indices[offset * size : (offset + count) * size])
        return self.latest

    def _global_indices(self, first: int, count: int) -> Tensor:
        size = self.loader.batch_size * self.loader.processes
        return self.order[first * size : (first + count) * size]

    def _mine(self, indices: Tensor) -> Tensor:
        return indices[self.loader.rank :: self.loader.processes]

    def _augment(self, block: int) -> Samples:
        loader = self.loader
        indices = self._global_indices(block * self.block_batches, self.block_batches)
        images, labels = loader.split.only(self._mine(indices)).gather()
        if len(images):
            generator = torch.Generator(images.device)
            generator.manual_seed(seeds.mixed(loader.seed, seeds.AUGMENT, self.epoch, block))
            draws = self._mine(loader.augmentation.draw(len(indices), generator))
            if loader.flipped_classes is not None:
                draws[:, FLIP_DRAW] *= loader.flipped_classes.to(labels.device)[labels]
            images = loader.augmentation.apply(images, draws, loader.blank_background)
        return Samples(images, (0, 1), labels, torch.arange(len(images), device=images.device))


def _balanced_order(labels: Tensor, generator: torch.Generator) -> Tensor:
    """As many draws as images. Each picks a class, and then one of its images."""
    counts, by_class = labels.unique(return_counts=True)[1], labels.argsort(stable=True)
    classes = torch.randperm(len(labels), generator=generator) % len(counts)
    ranks = torch.randint(2**40, (len(labels),), generator=generator) % counts[classes]
    return by_class[(counts.cumsum(0) - counts)[classes] + ranks]
