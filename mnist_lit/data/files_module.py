"""Users' own data: files of any format, folders of pictures, and data from Python."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.data.base import DataOptions, ImageDataModule
from mnist_lit.data.dataset import Part
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import ImageSet
from mnist_lit.sources.read import pick, read_images, read_parts
from mnist_lit.sources.reading import LabelsFrom, Parts, Reading

_READING_OPTIONS = (
    "prefix",
    "files",
    "labels_from",
    "skip_broken",
    "centre",
    "pixel_range",
    "like",
    "group_column",
)


@spelled_out(ImageDataModule)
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
        group_column: str | None = None,
        group_pattern: str | None = None,
        **options: Unpack[DataOptions],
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
            val: Validation data, in place of images held out of the training data.
            labels: A file of the training data's labels.
            val_labels: A file of the validation data's labels.
            test_labels: A file of the test data's labels.
            prefix: Which data set, where a folder holds several, such as emnist-letters.
            files: Which files of a folder are the pictures, such as '*.jpg' or '!masks/*'.
            labels_from: folders, subfolders, names or table: what labels the pictures.
            skip_broken: Leave out pictures that cannot be read, and name them.
            centre: Crop and centre the ink of pictures. By default, only if the training images
                are so already.
            group_column: A table's column of groups, such as patients, that a split keeps whole.
                By default any with such a name. none takes no column.
            group_pattern: A regular expression whose match in a picture's path is its group.
        """
        super().__init__(**options)
        require(
            (group_column or "").lower() not in ("label", str(label_column).lower())
            or group_column == "none",
            "data.group_column cannot be the label: each class would lie on one side of the split.",
        )
        require(min(image_shape or [1]) > 0, "data.image_shape must be two positive numbers.")
        # From Python, these may also be arrays, DataFrames or data sets.
        self.train: Any = train
        self.val: Any = val
        self.test: Any = test
        self.labels, self.val_labels, self.test_labels = labels, val_labels, test_labels
        self.label_column, self.prefix, self.transpose = label_column, prefix, transpose
        self.image_shape = image_shape and (image_shape[0], image_shape[1])
        self.pixel_range = pixel_range and (pixel_range[0], pixel_range[1])
        self.files, self.labels_from = files, labels_from
        self.group_column, self.group_pattern = group_column, group_pattern
        self.skip_broken, self.centre = skip_broken, centre
        self.like: ImageFormat | None = None  # Another model, whose size and colours pictures get.

    @property
    def has_own_validation(self) -> bool:
        return self.val is not None or "val" in self._training_parts

    def read(self, part: Part) -> ImageSet | None:
        if part == "train":
            images = pick(self._training_parts, "train")
            is_found = self.group_column in (None, "none") or bool(images.groups)
            require(is_found, f"{images.path} has no column {self.group_column!r} to group by.")
            return images
        if (source := getattr(self, part)) is None:
            has_parts = self.train is not None and len(self._training_parts) > 1
            return self._training_parts.get(part) if has_parts else None
        is_known = self._format or self.train is not None
        trained = self.image_format.centring(self.centre) if is_known else None
        return read_images(source, replace(self._reading(part, trained), labels="optional"), part)

    @property
    def _training_parts(self) -> Parts:
        require(
            self.train is not None, "name the training data, as DATA or with --data.train=FILE."
        )
        return self.dataset.cached(
            "parts", lambda: read_parts(self.train, self._reading("train", self._format))
        )

    def _reading(self, part: Part, trained: ImageFormat | None) -> Reading:
        file = getattr(self, "labels" if part == "train" else f"{part}_labels")
        others = [getattr(self, other) for other in ("train", "val", "test") if other != part]
        return Reading(
            self.label_column,
            self.image_shape,
            Path(file).expanduser() if file else None,
            trained=trained,
            other_sources=tuple(Path(s).expanduser() for s in others if isinstance(s, str | Path)),
            **{name: getattr(self, name) for name in _READING_OPTIONS},
        )


class CSVDataModule(FilesDataModule):
    """Images from CSV files, one image a row, in any common layout."""
