"""What `inspect` shows of a source."""

from typing import Any

import numpy as np

from mnist_lit.core.text import note, table
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import ImageSet, size_text, to_unit
from mnist_lit.sources.read import pick, read_parts
from mnist_lit.sources.reading import Reading

_PREVIEWED = 60


class Inspection:
    """Of a source with several splits, the training split is described, and the others counted."""

    def __init__(self, source: Any, reading: Reading, transpose: bool) -> None:
        self.parts, self.transpose = read_parts(source, reading), transpose
        images = self.images = pick(
            self.parts, "train" if "train" in self.parts else min(self.parts)
        )
        if images.labels is not None:
            images.labels.check_are_classes(images.path)
            if len(images.labels.names) == 1:
                note(
                    f"{images.path} has a single class, so it can be tested on but not trained on."
                )
        low, high = images.value_range
        stated = reading.pixel_range if low < high else (low, low + 1)
        image_format = ImageFormat.of(
            images, np.arange(len(images)), stated, transpose, reading.centre
        )
        self.scale, self.preprocessing = image_format.scale, image_format.preprocessing

    def description(self) -> dict[str, Any]:
        images: ImageSet = self.images
        (low, high), (channels, *size) = images.value_range, images.pixels.shape[1:]
        height, width = size[::-1] if self.transpose else size
        return {
            "rows": len(images),
            "height": height,
            "width": width,
            "channels": channels,
            "layout": images.layout,
            "pixel_min": float(f"{low:.7g}"),
            "pixel_max": float(f"{high:.7g}"),
            "pixel_range": self.scale,
            "preprocessing": self.preprocessing.method,
            "pixel_sum": images.pixel_sum,
            "label_counts": images.labels and images.labels.counts(),
            "splits": {part: len(rows) for part, rows in self.parts.items() if part != "all"},
        }

    def __repr__(self) -> str:
        description, (low, high) = self.description(), self.scale
        size = size_text((description["channels"], description["height"], description["width"]))
        rows = [
            ["layout", description["layout"]],
            ["images", f"{description['rows']:,} of {size}"],
            [
                "pixels",
                f"{description['pixel_min']:g}..{description['pixel_max']:g}, "
                f"on a scale of {low:g}..{high:g}",
            ],
            ["preprocessing", f"{self.preprocessing} (--data.centre overrides it)"],
        ]
        if description["splits"]:
            splits = (
                f"{name} {len(s):,}" + " (no labels)" * (not s.labels)
                for name, s in self.parts.items()
            )
            rows.append(["splits", ", ".join(splits)])
        counts = [
            [name, f"{count:,}"] for name, count in (description["label_counts"] or {}).items()
        ]
        return table(rows, left=2) + (
            f"\n\n{table([['class', 'images'], *counts])}" if counts else ""
        )

    def preview(self) -> bytes:
        from mnist_lit.report.sheet import draw_sheet

        images, labels = self.images, self.images.labels
        # Spread over the source, which may be sorted by class.
        rows = np.linspace(0, len(images) - 1, min(len(images), _PREVIEWED)).round().astype(int)
        pixels = to_unit(images.pixels[rows], self.scale)
        captions = [
            [labels.names[labels.codes[n]] if labels else "", images.place(n)] for n in rows
        ]
        return draw_sheet(pixels.swapaxes(2, 3) if self.transpose else pixels, captions)
