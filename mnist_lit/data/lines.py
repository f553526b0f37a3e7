"""The data of a line reader: lines of numbers that are composed anew for each batch."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.data import seeds
from mnist_lit.data.base import DataOptions, ImageDataModule
from mnist_lit.data.batches import Batch, Batches
from mnist_lit.data.idx_modules import MNISTDataModule
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.pictures import LINE_HEIGHT, MARKS

_WIDTHS = 44, 88, 88, 132  # Of a batch's lines. Short ones have more of a crop's edges.
_PLAIN = 0.2  # The share of the lines that hold digits as the test split does, on no paper.
_PIXELS_A_DIGIT = 36  # Of width, for each of the batch's real digits. Others are drawn.


@spelled_out(ImageDataModule)
class LinesDataModule(MNISTDataModule):
    def __init__(self, *args: Any, **options: Unpack[DataOptions]) -> None:
        """Train on lines composed from MNIST's digits. Validate and test on the digits alone.

        `batch_size` counts the MNIST digits that go into one batch of lines.
        """
        super().__init__(*args, **options)

    def _format_of_training_data(self) -> ImageFormat:
        own = super()._format_of_training_data()
        return replace(own, preprocessing=replace(own.preprocessing, method="lines"))

    def train_dataloader(self) -> Batches:
        model = self.trainer and self.trainer.lightning_module
        require(not model or hasattr(model, "frames"), "LinesDataModule needs --model=LineReader.")
        digits = super().train_dataloader()
        return _Lines(**{f.name: getattr(digits, f.name) for f in fields(digits) if f.init})


class _Lines(Batches):
    def __iter__(self) -> Iterator[Batch]:
        """Lines (n, 1, LINE_HEIGHT, W), and their symbols (n, longest), filled up with -1."""
        with ThreadPoolExecutor(1) as pool:  # It composes the next batch while this one is learnt.
            ahead = None
            for images, labels in super().__iter__():
                assert self.current is not None
                epoch = self.current.epoch if self.shuffle else 0  # overfit_batches repeats them.
                place = epoch, self.current.batch, self.rank
                rng = np.random.default_rng(seeds.mixed(self.seed, seeds.COMPOSE, *place))
                ready, ahead = ahead, pool.submit(_composed, images, labels, rng)
                if ready:
                    yield ready.result()
            if ahead:
                yield ahead.result()


def _composed(images: Tensor, labels: Tensor, rng: np.random.Generator) -> Batch:
    # OpenCV takes a while to import.
    from mnist_lit.data.composing import Composer
    from mnist_lit.data.paper import photographed
    from mnist_lit.pictures.lines import as_ink

    composer = Composer(images[:, 0].float().cpu().numpy(), labels.cpu().numpy(), rng)
    width = _WIDTHS[rng.integers(len(_WIDTHS))]
    count = -(-len(images) * _PIXELS_A_DIGIT // width)
    lines, texts = np.empty((count, 1, LINE_HEIGHT, width), np.float32), []
    for line in lines:
        if rng.random() < _PLAIN:
            line[0], text = composer.plain_line(width)
        else:
            ink, text = composer.line(2 * width)
            line[0] = as_ink(photographed(ink, rng))
        texts.append(text)
    symbols = np.full((count, max(map(len, texts), default=0) + 1), -1)
    for row, text in zip(symbols, texts, strict=True):
        row[: len(text)] = [f"0123456789{MARKS}".index(symbol) for symbol in text]
    return torch.from_numpy(lines).to(images), torch.from_numpy(symbols).to(labels)
