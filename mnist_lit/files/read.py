"""Read a data file of either format."""

from pathlib import Path

from mnist_lit.files.idx import is_idx, labels_beside, read_idx
from mnist_lit.files.image_set import ImageSet
from mnist_lit.files.labels import LabelUse


def read_images(
    path: Path,
    label_column: str | int | None = None,
    image_shape: tuple[int, int] | None = None,
    labels: LabelUse = "expected",
) -> ImageSet:
    if is_idx(path):
        return read_idx(path, with_labels=labels != "ignored")
    from mnist_lit.files.csv_table import read_csv  # pandas takes a while to import.

    return read_csv(path, label_column, image_shape, labels)


def files_read(path: Path) -> list[Path]:
    """A data file, and the file of labels that goes with it."""
    return [path, *filter(None, [labels_beside(path)])]
