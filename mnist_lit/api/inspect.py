"""`mnist_lit.inspect`: how data is read. It needs no torch."""

import os
from pathlib import Path
from typing import Any

from mnist_lit.core.output import checked_output, write_output
from mnist_lit.formats.image_set import Scale
from mnist_lit.report.inspection import Inspection
from mnist_lit.sources.read import files_read
from mnist_lit.sources.reading import LabelsFrom, Reading


def inspect(
    data: Any,
    *,
    preview: str | os.PathLike[str] | None = None,
    label_column: str | int | None = None,
    image_shape: tuple[int, int] | None = None,
    pixel_range: Scale | None = None,
    transpose: bool | None = None,
    labels: str | os.PathLike[str] | None = None,
    prefix: str | None = None,
    files: str | None = None,
    labels_from: LabelsFrom | None = None,
    skip_broken: bool = False,
    centre: bool | None = None,
) -> Inspection:
    """Read data as `fit` would. Print the result, or take its `description()`.

    `preview` is a PNG file to draw labelled images in. The other options are FilesDataModule's.
    """
    paths = (Path(source) for source in (data, labels) if isinstance(source, str | os.PathLike))
    sheet = preview and checked_output(preview, (f for path in paths for f in files_read(path)))
    reading = Reading(
        label_column, image_shape, Path(labels) if labels else None, prefix=prefix, files=files,
        labels_from=labels_from, skip_broken=skip_broken, centre=centre, pixel_range=pixel_range,
    )  # fmt: skip
    inspection = Inspection(data, reading, bool(transpose))
    if sheet:
        write_output(Path(sheet), inspection.preview())
    return inspection
