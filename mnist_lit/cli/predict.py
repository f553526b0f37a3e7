"""mnist-lit predict RUN... INPUT..."""

import sys
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from mnist_lit.api.predict import is_exported, load
from mnist_lit.cli.arguments import Parser
from mnist_lit.core.errors import require
from mnist_lit.core.output import checked_output, write_output
from mnist_lit.core.text import note
from mnist_lit.report.sheet import draw_prediction
from mnist_lit.report.tables import csv_text
from mnist_lit.runs import folder
from mnist_lit.runs.run import Run
from mnist_lit.sources.read import files_read


def main(argv: list[str]) -> int:
    parser = Parser("predict")
    parser.add_argument(
        "run",
        type=Path,
        help="a run folder, a checkpoint or an ONNX file; several runs make an ensemble",
    )
    parser.add_argument("inputs", type=Path, nargs="+", help="data files, pictures or folders")
    parser.add_argument("--out", help="write here instead of standard output")
    parser.add_argument(
        "--format", choices=("csv", "kaggle"), default="csv", help="kaggle: an id and a label"
    )
    parser.add_argument("--probabilities", action="store_true", help="add a column for each class")
    parser.add_argument("--preview", metavar="PNG", help="draw what the model saw")
    parser.add_model_option()
    parser.add_reading_options()
    args = parser.parse_intermixed_args(argv)
    runs = [args.run, *takewhile(_is_run, args.inputs)]
    inputs = args.inputs[len(runs) - 1 :]
    require(bool(inputs), "name something to classify after the runs.")
    args.out, args.preview = (
        name and checked_output(name, _files_in_use(runs, inputs))
        for name in (args.out, args.preview)
    )
    require(
        not (args.out and args.preview and args.out.resolve() == args.preview.resolve()),
        "--out and --preview name the same file.",
    )

    prediction = load(*runs, model=args.model).predict(
        inputs, args.pixel_range, args.label_column, args.transpose, args.centre, args.files
    )
    text = csv_text(prediction.columns(args.format, args.probabilities))
    if args.out:
        write_output(args.out, text)
        note(f"Wrote {len(prediction.sources):,} rows to {args.out}")
    else:
        sys.stdout.write(text)
    if args.preview:
        write_output(args.preview, draw_prediction(prediction))
    for failure in prediction.failures:
        note(f"error: {failure}")
    return 1 if prediction.failures else 0


def _is_run(path: Path) -> bool:
    return (
        folder.is_run_folder(path) if path.is_dir() else path.suffix == ".ckpt" or is_exported(path)
    )


def _files_in_use(runs: list[Path], inputs: list[Path]) -> Iterator[Path]:
    for run in runs:
        yield from Run(run).files()
    for path in inputs:
        yield from files_read(path)
