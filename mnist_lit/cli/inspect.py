"""mnist-lit inspect DATA"""

import json
from pathlib import Path
from typing import get_args

from mnist_lit.api.inspect import inspect
from mnist_lit.cli.arguments import Parser, shape, truth
from mnist_lit.sources.reading import LabelsFrom


def main(argv: list[str]) -> None:
    parser = Parser("inspect")
    parser.add_argument("data", type=Path, metavar="DATA", help="a data file or a folder")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--preview", metavar="PNG", help="draw labelled images")
    parser.add_argument(
        "--data.image_shape",
        dest="image_shape",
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
    options = vars(parser.parse_args(argv))
    as_json = options.pop("json")
    inspection = inspect(**options)
    print(json.dumps(inspection.description(), indent=2) if as_json else inspection)
