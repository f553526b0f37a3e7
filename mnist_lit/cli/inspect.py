"""mnist-lit inspect DATA"""

import json
from pathlib import Path
from typing import get_args

from mnist_lit.cli.arguments import Parser, shape, truth
from mnist_lit.core.output import checked_output, write_output
from mnist_lit.report.inspection import Inspection
from mnist_lit.sources.read import files_read
from mnist_lit.sources.reading import LabelsFrom, Reading


def main(argv: list[str]) -> None:
    parser = Parser("inspect")
    parser.add_argument("data", type=Path, metavar="DATA", help="a data file or a folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--preview", metavar="PNG", help="draw labelled images")
    parser.add_argument(
        "--data.image_shape",
        dest="shape",
        type=shape,
        metavar="[H,W]",
        help="if not square; for pictures, the working size",
    )
    parser.add_argument(
        "--data.labels", dest="labels", type=Path, metavar="FILE", help="a file of labels"
    )
    parser.add_argument(
        "--data.prefix", dest="prefix", help="which data set, in a folder of several"
    )
    parser.add_argument(
        "--data.labels_from",
        dest="labels_from",
        choices=get_args(LabelsFrom),
        help="where pictures have several labellings",
    )
    parser.add_argument(
        "--data.skip_broken",
        dest="skip_broken",
        type=truth,
        default=False,
        metavar="true|false",
        help="leave out pictures that cannot be read",
    )
    parser.add_reading_options()
    args = parser.parse_args(argv)
    inputs = (file for path in (args.data, args.labels) if path for file in files_read(path))
    preview = args.preview and checked_output(args.preview, inputs)

    names = ("prefix", "files", "labels_from", "skip_broken", "centre", "pixel_range")
    options = {name: getattr(args, name) for name in names}
    reading = Reading(args.label_column, args.shape, args.labels, **options)
    inspection = Inspection(args.data, reading, bool(args.transpose))
    print(json.dumps(inspection.facts(), indent=2) if args.json else inspection.text())
    if preview:
        write_output(preview, inspection.preview())
