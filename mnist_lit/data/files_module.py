"""Users' own data: files of any format, folders of pictures, and data from Python."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from mnist_lit.core.errors import UserError, require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.split_data import Part
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import ImageSet
from mnist_lit.sources.read import pick, read_images, read_parts
from mnist_lit.sources.reading import LabelsFrom, Parts, Reading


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
        files: str | None = None,
        labels_from: LabelsFrom | None = None,
        skip_broken: bool = False,
        centre: bool | None = None,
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
            files: Which files of a folder are the pictures, such as '*.jpg' or '!masks/*'.
            labels_from: folders, subfolders, names or table: what labels the pictures.
            skip_broken: Leave out pictures that cannot be read, and name them.
            centre: Crop and centre the ink of pictures. By default, only if the training images
                are so already.
        """
        super().__init__(**options)
        require(min(image_shape or [1]) > 0, "data.image_shape must be two positive numbers.")
        self.sources: dict[str, Any] = {"train": train, "val": val, "test": test}
        self.label_files = {"train": labels, "val": val_labels, "test": test_labels}
        size = image_shape and (image_shape[0], image_shape[1])
        self.pixel_range = pixel_range and (pixel_range[0], pixel_range[1])
        self.transpose, self.centre = transpose, centre
        self.reading = Reading(
            label_column,
            size,
            prefix=prefix,
            files=files,
            labels_from=labels_from,
            skip_broken=skip_broken,
            centre=centre,
            pixel_range=self.pixel_range,
        )

    @property
    def has_own_validation(self) -> bool:
        return self.sources["val"] is not None or "val" in self._training_parts

    def read_like(self, image_format: ImageFormat) -> None:
        reading = replace(self._reading("train", None), like=image_format)
        self.cached("parts", lambda: read_parts(self.sources["train"], reading))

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
        others = [s for p, s in self.sources.items() if p != part and isinstance(s, str | Path)]
        return replace(
            self.reading,
            trained=trained if part == "train" else trained and trained.centring(self.centre),
            labels_file=Path(file).expanduser() if file else None,
            other_sources=tuple(Path(source).expanduser() for source in others),
        )


class CSVDataModule(FilesDataModule):
    """Images from CSV files, one image a row, in any common layout."""
