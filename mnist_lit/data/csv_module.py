"""Users' own tables."""

from pathlib import Path
from typing import Any

from mnist_lit.data.base import ImageDataModule
from mnist_lit.errors import UserError, require
from mnist_lit.files.image_set import ImageSet
from mnist_lit.files.read import read_images


class CSVDataModule(ImageDataModule):
    def __init__(
        self,
        train: str | Path | None = None,
        test: str | Path | None = None,
        label_column: int | str | None = None,
        image_shape: tuple[int, int] | None = None,
        pixel_range: tuple[float, float] | None = None,
        transpose: bool | None = None,
        **options: Any,
    ) -> None:
        """Images from CSV files, one image a row, in any common layout.

        Args:
            train: The labelled training file.
            test: The test file. Without it, or its labels, the report is on validation data.
            label_column: The label's column: a name, a number from 0, first or last.
                By default it is found.
            image_shape: [height, width] as the file holds an image. By default it is square.
            pixel_range: [low, high] of the files' scale. By default it is found.
            transpose: The files hold each image column by column, as EMNIST does.
        """
        super().__init__(**options)
        require(min(image_shape or [1]) > 0, "data.image_shape must be two positive numbers.")
        self.train = None if train is None else Path(train).expanduser()
        self.test = None if test is None else Path(test).expanduser()
        self.label_column = label_column
        self.image_shape = image_shape and (image_shape[0], image_shape[1])
        self.pixel_range = pixel_range
        self.transpose = transpose

    def read_train(self) -> ImageSet:
        if self.train is None:
            raise UserError("name the training file with --data.train=FILE.")
        return read_images(self.train, self.label_column, self.image_shape)

    def read_test(self) -> ImageSet | None:
        if self.test is None:
            return None
        return read_images(self.test, self.label_column, self.image_shape, labels="optional")
