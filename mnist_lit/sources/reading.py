"""What is known about a source before it is read."""

from dataclasses import dataclass
from pathlib import Path

from mnist_lit.core.image_format import ImageFormat
from mnist_lit.core.image_set import ImageSet
from mnist_lit.core.labels import LabelUse

Parts = dict[str, ImageSet]  # Under "train", "val" and "test", or else whole under "all".
# What people call each part, in folders, files, arrays and columns.
PART_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "publictest"), "val"),
    **dict.fromkeys(("test", "testing", "t10k", "privatetest"), "test"),
}


def part_among(words: list[str]) -> str | None:
    return next((PART_NAMES[word] for word in words if word in PART_NAMES), None)


@dataclass(frozen=True)
class Reading:
    label_column: str | int | None = None
    image_shape: tuple[int, int] | None = None
    labels_file: Path | None = None
    labels: LabelUse = "expected"
    trained: ImageFormat | None = None  # Later data is read as the training data was.
    prefix: str | None = None  # Which data set, in a folder of several.

    @property
    def size(self) -> tuple[int, int] | None:
        """The height and width that the source's images should have."""
        return self.image_shape or (self.trained.stored_size if self.trained else None)
