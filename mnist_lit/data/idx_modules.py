"""Folders of IDX files, and the MNIST that ships with the package."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.data.base import DataOptions, ImageDataModule
from mnist_lit.data.dataset import Part
from mnist_lit.formats.image_set import ImageSet
from mnist_lit.sources.idx import BUNDLED_MNIST, find_splits, read_idx


class IDXFolder(ImageDataModule):
    @abstractmethod
    def files(self) -> dict[str, Path]:
        """The image files of the parts that there are."""

    def read(self, part: Part) -> ImageSet | None:
        path = self.files().get(part)
        return None if path is None else read_idx(path)

    @property
    def has_own_validation(self) -> bool:
        return self.dataset.cached("has val", lambda: "val" in self.files())


@spelled_out(ImageDataModule)
class MNISTDataModule(IDXFolder):
    finds_related = False

    def __init__(self, *args: Any, drawn: int = 0, **options: Unpack[DataOptions]) -> None:
        """MNIST's handwritten digits, which ship with the package.

        Args:
            drawn: Add this many training digits, drawn from strokes in styles that MNIST lacks.
        """
        super().__init__(*args, **options)
        require(0 <= drawn <= 10**6, "data.drawn must be from 0 to a million.")
        self.drawn = drawn

    def read(self, part: Part) -> ImageSet | None:
        images = super().read(part)
        if part != "train" or not self.drawn or images is None or images.labels is None:
            return images
        from mnist_lit.data.drawn import drawn_digits  # OpenCV takes a while to import.

        pixels, codes = drawn_digits(self.drawn)
        return replace(
            images,
            pixels=np.concatenate([images.pixels, pixels]),
            labels=replace(images.labels, codes=np.concatenate([images.labels.codes, codes])),
            layout=f"{images.layout}; the last {self.drawn:,} drawn from strokes",
        )

    def files(self) -> dict[str, Path]:
        return find_splits(BUNDLED_MNIST)


@spelled_out(ImageDataModule)
class IDXDataModule(IDXFolder):
    def __init__(
        self,
        root: str | Path,
        prefix: str | None = None,
        pixel_range: tuple[float, float] | None = None,
        transpose: bool | None = None,
        **options: Unpack[DataOptions],
    ) -> None:
        """Any folder of IDX files, such as KMNIST or EMNIST.

        Args:
            root: The folder of train-images-idx3-ubyte and its fellows, gzipped or plain.
            prefix: Which data set, where the folder holds several, such as emnist-letters.
            pixel_range: [low, high] of the files' scale. By default it is found.
            transpose: The files hold each image column by column, as EMNIST does.
        """
        super().__init__(**options)
        self.root = Path(root).expanduser()
        self.prefix = prefix
        self.pixel_range = pixel_range
        self.transpose = transpose

    def files(self) -> dict[str, Path]:
        files = find_splits(self.root, self.prefix)
        require(bool(files), f"{self.root} holds no files named like train-images-idx3-ubyte.")
        return files

    def read(self, part: Part) -> ImageSet | None:
        is_there = part != "train" or "train" in self.files()
        require(is_there, f"{self.root} holds test images, but no training images.")
        return super().read(part)
