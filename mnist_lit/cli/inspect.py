"""mnist-lit inspect FILE"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from mnist_lit.cli.arguments import Parser, shape
from mnist_lit.files.image_set import ImageSet, Scale
from mnist_lit.files.output import refuse_overwriting, write_whole
from mnist_lit.files.read import files_read, read_images
from mnist_lit.files.scales import training_scale
from mnist_lit.text import note, table

_PREVIEWED = 60


def main(argv: list[str]) -> None:
    parser = Parser("inspect")
    parser.add_argument("file", type=Path, help="a CSV file, or an IDX file of images")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--preview", type=Path, metavar="PNG", help="draw labelled images")
    parser.add_argument(
        "--data.image_shape", dest="shape", type=shape, metavar="[H,W]", help="if not square"
    )
    parser.add_reading_options()
    args = parser.parse_args(argv)
    refuse_overwriting(args.preview, files_read(args.file))

    images = read_images(args.file, args.label_column, args.shape)
    if images.labels is not None:
        images.labels.check_are_classes(images.path)
        if len(images.labels.names) == 1:
            note(f"{images.path} has a single class, so it can be tested on but not trained on.")
    low, high = images.value_range
    scale = training_scale(images, args.pixel_range) if low < high else (low, low + 1)
    height, width = images.pixels.shape[:0:-1] if args.transpose else images.pixels.shape[1:]
    facts = {
        "rows": len(images),
        "height": height,
        "width": width,
        "layout": images.layout,
        "pixel_min": float(f"{low:.7g}"),
        "pixel_max": float(f"{high:.7g}"),
        "pixel_range": scale,
        "pixel_sum": images.pixel_sum,
        "label_counts": images.labels and images.labels.counts(),
    }
    print(json.dumps(facts, indent=2) if args.json else _as_text(facts))
    if args.preview:
        write_whole(args.preview, _preview(images, scale, bool(args.transpose)))


def _as_text(facts: dict[str, Any]) -> str:
    low, high = facts["pixel_range"]
    text = table(
        [
            ["layout", facts["layout"]],
            ["images", f"{facts['rows']:,} of {facts['height']}x{facts['width']}"],
            [
                "pixels",
                f"{facts['pixel_min']:g}..{facts['pixel_max']:g}, on a scale of {low:g}..{high:g}",
            ],
        ],
        left=2,
    )
    if facts["label_counts"] is None:
        return text
    counts = [[name, f"{count:,}"] for name, count in facts["label_counts"].items()]
    return f"{text}\n\n{table([['class', 'rows'], *counts])}"


def _preview(images: ImageSet, scale: Scale, transpose: bool) -> bytes:
    from mnist_lit.report.sheet import draw_sheet

    # Spread over the file, which may be sorted by class.
    rows = np.linspace(0, len(images) - 1, min(len(images), _PREVIEWED)).round().astype(int)
    pixels = (images.pixels[rows].astype(float) - scale[0]) / (scale[1] - scale[0])
    labels = images.labels
    captions = [[labels.names[labels.codes[n]] if labels else "", images.place(n)] for n in rows]
    return draw_sheet(pixels.swapaxes(1, 2) if transpose else pixels, captions)
