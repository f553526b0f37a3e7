"""Batches cut by index from a split that lives on the device."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from mnist_lit.data import seeds
from mnist_lit.data.augment import Augmentation
from mnist_lit.data.splits import Split

Batch = tuple[Tensor, Tensor]  # Images (n, 1, H, W) in 0..1, and labels (n,).
# Rows are gathered, scaled and distorted a block at a time. A CPU wants the block in its cache,
# and an accelerator wants few launches.
_CPU_BLOCK_PIXELS = 2**20
_ACCELERATOR_BLOCK_PIXELS = 2**24


@dataclass(eq=False)
class Batches:
    """A loader. Process `rank` of `processes` gets every `processes`-th row of a global batch.

    No row is repeated to even the shares out, so a last batch can be short, or even empty.
    """

    split: Split
    batch_size: int
    rank: int = 0
    processes: int = 1
    dtype: torch.dtype = torch.float32
    seed: int = 0
    shuffle: bool = False
    augmentation: Augmentation = field(default_factory=Augmentation)
    blank_ground: bool = True
    # The epoch and batch to start from, asked when the first batch is wanted.
    start: Callable[[], tuple[int, int]] = lambda: (0, 0)
    current: "Epoch | None" = field(default=None, init=False)

    def __len__(self) -> int:
        return math.ceil(len(self.split) / (self.batch_size * self.processes))

    def __iter__(self) -> Iterator[Batch]:
        epoch = self.current = Epoch(self, *self.start())
        while epoch.batch < len(self):
            yield epoch.next_batch()


class Epoch:
    """One pass over the rows."""

    def __init__(self, loader: Batches, epoch: int, batch: int) -> None:
        self.loader, self.epoch, self.batch = loader, epoch, batch
        pixels, self.order = loader.split.pixels, loader.split.rows
        if loader.shuffle:
            generator = seeds.reseed(torch.Generator(), loader.seed, seeds.SHUFFLE, epoch)
            order = torch.randperm(len(self.order), generator=generator)
            self.order = self.order[order.to(pixels.device)]
        block_pixels = _CPU_BLOCK_PIXELS if pixels.is_cpu else _ACCELERATOR_BLOCK_PIXELS
        batch_pixels = loader.batch_size * loader.processes * pixels[0].numel()
        self.block_batches = max(1, block_pixels // batch_pixels)
        self._loaded: tuple[int, Batch] | None = None

    @property
    def left_in_block(self) -> int:
        return self.block_batches - self.batch % self.block_batches

    def next_batch(self) -> Batch:
        return self._next_rows(1)

    def next_batches(self, count: int) -> Batch:
        """Full batches of one block, stacked: images (count, n, 1, H, W), labels (count, n)."""
        images, labels = self._next_rows(count)
        return images.unflatten(0, (count, -1)), labels.view(count, -1)

    def _next_rows(self, batches: int) -> Batch:
        block, offset = divmod(self.batch, self.block_batches)
        if self._loaded is None or self._loaded[0] != block:
            self._loaded = None  # Freed first, so that the new block can reuse its warm memory.
            self._loaded = block, self._load(block)
        images, labels = self._loaded[1]
        rows = slice(offset * self.loader.batch_size, (offset + batches) * self.loader.batch_size)
        self.batch += batches
        return images[rows], labels[rows]

    def _load(self, block: int) -> Batch:
        loader = self.loader
        size = self.block_batches * loader.batch_size * loader.processes
        rows = self.order[block * size : (block + 1) * size]
        mine = slice(loader.rank, None, loader.processes)
        images, labels = loader.split.gather(rows[mine])
        if loader.augmentation and len(images):
            generator = torch.Generator(images.device)
            seeds.reseed(generator, loader.seed, seeds.AUGMENT, self.epoch, block)
            draws = loader.augmentation.draw(len(rows), generator)[mine]
            images = loader.augmentation.apply(images, draws, loader.blank_ground)
        return images.to(loader.dtype), labels
