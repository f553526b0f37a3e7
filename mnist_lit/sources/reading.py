"""What is known about a source before it is read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import ImageSet, Scale
from mnist_lit.formats.labels import LabelUse

Parts = dict[str, ImageSet]  # Under "train", "val" and "test", or else whole under "all".
LabelsFrom = Literal["folders", "subfolders", "names", "table"]


@dataclass(frozen=True)
class Reading:
    label_column: str | int | None = None
    image_shape: tuple[int, int] | None = None
    labels_file: Path | None = None
    labels: LabelUse = "expected"
    trained: ImageFormat | None = None  # Later data is read as the training data was.
    prefix: str | None = None  # Which data set, in a folder of several.
    group_column: str | None = None
    # The rest is for pictures.
    files: str | None = None
    labels_from: LabelsFrom | None = None
    skip_broken: bool = False
    centre: bool | None = None
    pixel_range: Scale | None = None
    like: ImageFormat | None = None  # Another model, whose size and colours they get.
    other_sources: tuple[Path, ...] = ()  # These are left out if they lie inside the source.

    @property
    def size(self) -> tuple[int, int] | None:
        """The height and width that the source's images should have."""
        known = self.trained or self.like
        return self.image_shape or (known.stored_size if known else None)
