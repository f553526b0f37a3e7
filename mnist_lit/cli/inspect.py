"""mnist-lit inspect DATA"""

import json
from pathlib import Path

from mnist_lit.cli.arguments import Parser, shape
from mnist_lit.core.output import refuse_overwriting, write_output
from mnist_lit.report.inspection import Inspection
from mnist_lit.sources.read import files_read
from mnist_lit.sources.reading import Reading


def main(argv: list[str]) -> None:
    parser = Parser("inspect")
    parser.add_argument("data", type=Path, metavar="DATA", help="a data file or a folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--preview", type=Path, metavar="PNG", help="draw labelled images")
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
    parser.add_reading_options()
    args = parser.parse_args(argv)
    refuse_overwriting(
        args.preview,
        (file for path in (args.data, args.labels) if path for file in files_read(path)),
    )

    reading = Reading(args.label_column, args.shape, args.labels, prefix=args.prefix)
    inspection = Inspection(args.data, reading, args.pixel_range, bool(args.transpose))
    print(json.dumps(inspection.facts(), indent=2) if args.json else inspection.text())
    if args.preview:
        write_output(args.preview, inspection.preview())
