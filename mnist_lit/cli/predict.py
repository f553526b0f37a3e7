"""mnist-lit predict RUN... INPUT..."""

import sys
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from mnist_lit.cli.arguments import Parser
from mnist_lit.errors import require
from mnist_lit.files import pictures
from mnist_lit.files.output import refuse_overwriting, write_whole
from mnist_lit.files.read import files_read
from mnist_lit.report.sheet import draw_sheet
from mnist_lit.report.tables import csv_text
from mnist_lit.runs import folder
from mnist_lit.runs.predictor import BLANK, Prediction, load
from mnist_lit.text import note


def main(argv: list[str]) -> int:
    parser = Parser("predict")
    parser.add_argument(
        "run", type=Path, help="a run folder or checkpoint; several make an ensemble"
    )
    parser.add_argument(
        "inputs", type=Path, nargs="+", help="CSV or IDX files, pictures or folders"
    )
    parser.add_argument("--out", type=Path, help="write here instead of standard output")
    parser.add_argument(
        "--format", choices=("csv", "kaggle"), default="csv", help="kaggle: ImageId,Label"
    )
    parser.add_argument("--preview", type=Path, metavar="PNG", help="draw what the model saw")
    parser.add_reading_options()
    args = parser.parse_intermixed_args(argv)
    runs = [args.run, *takewhile(_is_run, args.inputs)]
    inputs = args.inputs[len(runs) - 1 :]
    require(bool(inputs), "name something to classify after the runs.")
    for output in (args.out, args.preview):
        refuse_overwriting(output, _files_in_use(runs, inputs))
    require(
        not (args.out and args.preview and args.out.resolve() == args.preview.resolve()),
        "--out and --preview name the same file.",
    )

    prediction = load(*runs).predict(inputs, args.pixel_range, args.label_column, args.transpose)
    text = csv_text(_columns(prediction, args.format))
    if args.out:
        write_whole(args.out, text)
        note(f"Wrote {len(prediction.sources):,} rows to {args.out}")
    else:
        sys.stdout.write(text)
    if args.preview:
        captions = zip(prediction.labels, prediction.notes, prediction.sources, strict=True)
        shown = [
            [label or (BLANK if remark == BLANK else "unreadable"), Path(source).name]
            for label, remark, source in list(captions)[: len(prediction.seen)]
        ]
        write_whole(args.preview, draw_sheet(prediction.seen, shown))
    failures = [remark for remark in prediction.notes if remark not in ("", BLANK)]
    for failure in failures:
        note(f"error: {failure}")
    return 1 if failures else 0


def _is_run(path: Path) -> bool:
    return folder.is_run_folder(path) if path.is_dir() else path.suffix == ".ckpt"


def _files_in_use(runs: list[Path], inputs: list[Path]) -> Iterator[Path]:
    yield from folder.files_of(runs)
    for path in inputs:
        yield from pictures.in_folder(path) if path.is_dir() else files_read(path)


def _columns(prediction: Prediction, style: str) -> dict[str, Iterable[str]]:
    labels = [label or "" for label in prediction.labels]
    if style == "kaggle":
        return {"ImageId": map(str, range(1, len(labels) + 1)), "Label": labels}
    confidences = zip(labels, prediction.confidences.tolist(), strict=True)
    return {
        "source": prediction.sources,
        "label": labels,
        "confidence": (f"{confidence:.4f}" if label else "" for label, confidence in confidences),
        "file": prediction.files,
        "note": prediction.notes,
    }
