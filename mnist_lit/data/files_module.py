"""Users' own data: files of any format, folders of pictures, and data from Python."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.image_format import ImageFormat
from mnist_lit.core.image_set import ImageSet
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.split_data import Part
from mnist_lit.sources.read import pick, read_images, read_parts
from mnist_lit.sources.reading import Parts, Reading


class FilesDataModule(ImageDataModule):
    def __init__(
        self,
        train: str | Path | None = None,
        test: str | Path | None = None,
        label_column: int | str | None = None,
        image_shape: tuple[int, int] | None = None,
        pixel_range: tuple[float, float] | None = None,
        transpose: bool | None = None,
        val: str | Path | None = None,
        labels: str | Path | None = None,
        val_labels: str | Path | None = None,
        test_labels: str | Path | None = None,
        prefix: str | None = None,
        **options: Any,
    ) -> None:
        """Images from tables, arrays, IDX files or folders of pictures.

        Args:
            train: The labelled training data. Its own validation and test splits are used.
            test: The test data. Without it, or its labels, the report is on validation data.
            label_column: The label's column: a name, a number from 0, first or last.
                By default it is found.
            image_shape: [height, width] of a table's images, or the size to bring pictures to.
            pixel_range: [low, high] of the files' scale. By default it is found.
            transpose: The files hold each image column by column, as EMNIST does.
            val: Validation data, in place of rows held out of the training data.
            labels: A file of the training data's labels.
            val_labels: A file of the validation data's labels.
            test_labels: A file of the test data's labels.
            prefix: Which data set, where a folder holds several, such as emnist-letters.
        """
        super().__init__(**options)
        require(min(image_shape or [1]) > 0, "data.image_shape must be two positive numbers.")
        self.sources: dict[str, Any] = {"train": train, "val": val, "test": test}
        self.label_files = {"train": labels, "val": val_labels, "test": test_labels}
        size = image_shape and (image_shape[0], image_shape[1])
        self.reading = Reading(label_column, size, prefix=prefix)
        self.pixel_range = pixel_range and (pixel_range[0], pixel_range[1])
        self.transpose = transpose

    @property
    def has_own_validation(self) -> bool:
        return self.sources["val"] is not None or "val" in self._training_parts

    def read_like(self, image_format: ImageFormat) -> None:
        size = ImageFormat(image_format.height, image_format.width, image_format.channels)
        self.cached(
            "parts", lambda: read_parts(self.sources["train"], self._reading("train", size))
        )

    def read(self, part: Part) -> ImageSet | None:
        if part == "train":
            return pick(self._training_parts, "train")
        if self.sources[part] is None:
            has_parts = self.sources["train"] is not None and len(self._training_parts) > 1
            return self._training_parts.get(part) if has_parts else None
        reading = self._reading(part, self.known_format or self._layout_so_far())
        return read_images(self.sources[part], replace(reading, labels="optional"), part)

    @property
    def _training_parts(self) -> Parts:
        if self.sources["train"] is None:
            raise UserError("name the training data, as DATA or with --data.train=FILE.")
        return self.cached(
            "parts",
            lambda: read_parts(self.sources["train"], self._reading("train", self.remembered)),
        )

    def _layout_so_far(self) -> ImageFormat | None:
        return None if self.sources["train"] is None else self.training_format

    def _reading(self, part: Part, trained: ImageFormat | None) -> Reading:
        file = self.label_files[part]
        return replace(
            self.reading, trained=trained, labels_file=Path(file).expanduser() if file else None
        )


class CSVDataModule(FilesDataModule):
    """Images from CSV files, one image a row, in any common layout."""
