"""Run this package and its peers in turn, and print medians, spread and ratios as Markdown.

python -m benchmarks.speed [--rounds 3] [--only textbook,shapes,...,gpu] [--pictures FOLDER]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.bench import Bench, spread
from benchmarks.cases import CASES

PRODUCT = ["-m", "mnist_lit"]
CLOCK = "--trainer.callbacks+=benchmarks.product.EpochClock"
RUN_CLOCK = "--trainer.callbacks+=benchmarks.product.RunClock"
CSV_FILES = ["csv/mnist_train.csv", "csv/mnist_test.csv"]
NO_COLLECTOR = "import gc; gc.disable()"  # As the command line imports it.
UNCACHED = """import os, tempfile; os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(dir=".")
from mnist_lit.cli.main import run; run()"""
TIMED = """import time, pathlib, json; {setup}; start = time.perf_counter(); {work}
pathlib.Path("seconds.json").write_text(json.dumps([time.perf_counter() - start]))"""


def fit(preset, *flags):
    return [*PRODUCT, "fit", f"--preset={preset}", *flags]


def peer(name, case="textbook"):
    return ["-m", "benchmarks.cases", "peer", name, case]


def timed(setup, work):
    return ["-c", TIMED.format(setup=setup, work=work)]


def textbook_commands():
    flags = [CLOCK, f"--trainer.max_epochs={CASES['textbook'].epochs}"]
    return {
        "`textbook-manual`": fit("textbook-manual", *flags),
        "`textbook-mlp`": fit("textbook-mlp", *flags),
        "JAX, `jit` of `lax.scan`": peer("jax_scan"),
        "Lightning as usually written": peer("usual_lightning"),
    }


def textbook(bench):
    bench.need("mnist")
    bench.python(fit("mnist-quick"))  # Fill the cache of compiled steps.
    bench.table(
        "One textbook epoch",
        {
            **textbook_commands(),
            "PyTorch loop, rows cut by index": peer("indexed_loop"),
            "PyTorch loop with a DataLoader": peer("dataloader_loop"),
            "scikit-learn": peer("scikit_learn"),
            "`textbook-manual`, each of 4 seeds": ["-m", "benchmarks.product", "4"],
            "`mnist-quick`, its whole training": fit("mnist-quick", RUN_CLOCK),
        },
    )


def gpu(bench):
    """For a machine with a GPU, which each of these takes by itself."""
    bench.need("mnist")
    bench.table("One textbook epoch on the GPU", textbook_commands())


def shapes(bench):
    print("\n| Seconds an epoch | `ManualMLP` | JAX | JAX ÷ `ManualMLP` |\n|" + "---|" * 4)
    for name, case in list(CASES.items())[1:]:
        bench.need(case.data)
        commands = {
            "ours": fit("textbook-manual", CLOCK, *case.flags()),
            "jax": peer("jax_scan", name),
        }
        times = [seconds for seconds, _ in bench.race(commands).values()]
        ratio = median(times[1]) / median(times[0])
        print(f"| {name} | {' | '.join(map(spread, times))} | {ratio:.2f} |", flush=True)


def cnn(bench):
    bench.need("mnist")
    bench.table(
        "Training to 99%",
        {
            "`mnist-99`": fit("mnist-99", CLOCK),
            "`manual-99`": fit("manual-99", CLOCK),
            "The one-epoch recipe": peer("one_epoch_cnn"),
        },
    )


def crowded(bench):
    """`mnist-99` alone, and beside a process that keeps one core busy."""
    call = "from mnist_lit import fit; fit(preset='mnist-99', trainer={'callbacks': [RunClock()]})"
    from_python = f"from benchmarks.product import RunClock; {call}"
    one_thread = "import os; os.environ['OMP_NUM_THREADS'] = '1'; "
    commands = {
        "From Python, on one thread": ["-c", one_thread + from_python],
        "By command": fit("mnist-99", RUN_CLOCK),
        "From Python": ["-c", from_python],
    }
    unwatched = f"import mnist_lit.fast.sharing as s; s._LOOK_EVERY = 999; {from_python}"
    commands["From Python, always spinning"] = ["-c", unwatched]
    bench.table("`mnist-99` on a quiet machine", commands)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            bench.table("`mnist-99` beside a busy process", commands)
        finally:
            busy.kill()


def seeds(bench):
    setup = "from mnist_lit import fit; from lightning.pytorch import Callback"
    rows = {}
    for count in (3, 4):
        work = f"fit(preset='mnist-99', seeds={count}, trainer={{}})"
        rows[f"{count} seeds"] = timed(setup, work)
        in_turn = work.replace("{}", "{'callbacks': [Callback()]}")
        rows[f"{count} seeds, one after another"] = timed(setup, in_turn)
    bench.table("`mnist-99 --seeds`, to the report", rows)


def process(bench):
    bench.need("csv")
    files = ["--data=CSVDataModule", f"--data.train={CSV_FILES[0]}", f"--data.test={CSV_FILES[1]}"]
    bench.table(
        "From CSV files to the report",
        {
            "`textbook-manual`": fit("textbook-manual", *files),
            "Lines parsed in Python, DataLoader": ["-m", "benchmarks.csv_script", *CSV_FILES],
        },
    )
    bench.table(
        "Start-up",
        {
            "`import lightning`": ["-c", f"{NO_COLLECTOR}; import lightning, os; os._exit(0)"],
            "`fit`, to its first step": [
                *PRODUCT,
                "fit",
                "--trainer.callbacks+=benchmarks.product.StopAtFirstStep",
            ],
            "`fit --preset textbook-manual`, whole": fit("textbook-manual"),
            "The same with nothing compiled yet": [
                "-c",
                UNCACHED,
                "fit",
                "--preset=textbook-manual",
            ],
            "`--help`": [*PRODUCT, "--help"],
        },
    )


def reading(bench):
    bench.need("csv")
    # Line by line: a child's peak memory is never under this process's own.
    with Path("600k.csv").open("wb") as large:
        for copy in range(10):
            with Path(CSV_FILES[0]).open("rb") as lines:
                large.writelines(islice(lines, 1 if copy else 0, None))
    ours = "from mnist_lit.sources.read import read_images as read_csv"
    bench.table(
        "Reading a CSV file",
        {
            "`pandas.read_csv`, 60,000 rows": timed(
                "import pandas", f"pandas.read_csv({CSV_FILES[0]!r})"
            ),
            "This package, 60,000 rows": timed(ours, f"read_csv(pathlib.Path({CSV_FILES[0]!r}))"),
            "This package, 600,000 rows (449 MB of pixels)": timed(
                ours, "read_csv(pathlib.Path('600k.csv'))"
            ),
        },
    )


def commands(bench):
    bench.need("csv")
    run, ten = bench.default_run(), ["csv/mnist_test.csv", "--preset=mnist-quick"]
    with Path(CSV_FILES[1]).open() as lines:
        Path("small.csv").write_text("".join(islice(lines, 101)))
    loaded = f"import mnist_lit; model = mnist_lit.load({run!r})"
    pixels = "x = mnist_lit.MNISTDataModule().dataset.train.pixels"
    bench.table(
        "Other commands",
        {
            "`fit` with no arguments": [*PRODUCT, "fit"],
            "`fit --folds 5`, `mnist-quick`, 10,000 rows": [*PRODUCT, "fit", *ten, "--folds=5"],
            "`audit`, the same": [*PRODUCT, "audit", *ten],
            "`fit --init_from`, 100 rows": [*PRODUCT, "fit", "small.csv", "--init_from", run],
            "`test`": [*PRODUCT, "test", run],
            "`predict`, 60,000 CSV rows": [*PRODUCT, "predict", run, CSV_FILES[0]],
            "`export`": [*PRODUCT, "export", run, "model.onnx"],
            "`gradcheck`": [*PRODUCT, "gradcheck"],
            "`inspect`, 100 rows": [*PRODUCT, "inspect", "small.csv"],
            "`explain`": [*PRODUCT, "explain", run],
            "`compare`": [*PRODUCT, "compare", run, run],
            "Python: `fit`, `mnist-quick`": timed(
                "from mnist_lit import fit", "fit(preset='mnist-quick')"
            ),
            "Python: `predict`, an array of 60,000": timed(
                f"{loaded}; {pixels}", "model.predict(x).labels"
            ),
        },
    )


def pictures(bench):
    run = bench.default_run()
    bench.python([*PRODUCT, "export", run, "model.onnx"])
    bench.python(["-m", "benchmarks.pictures", "write"])
    rows = {}
    for name in ("a drawing", "1,000 drawings", "12 megapixels"):
        rows[f"{name}: command, ONNX"] = [*PRODUCT, "predict", "model.onnx", name]
        rows[f"{name}: command, run"] = [*PRODUCT, "predict", run, name]
        for way in ("Python", "HTTP"):
            rows[f"{name}: {way}"] = ["-m", "benchmarks.pictures", way, "model.onnx", name]
    if bench.reader:
        work = [*PRODUCT, "predict", bench.reader, "1,000 drawings"]
        rows["1,000 drawings: command, the line reader's ONNX"] = work
    bench.table("`predict` on pictures", rows)


def folder(bench):
    """Of the class folders that --pictures names."""
    if bench.pictures:
        ours, theirs = "from mnist_lit.sources.read import *", "from torchvision.datasets import *"
        bench.table(
            "Reading a folder of pictures",
            {
                "This package": timed(ours, f"read_parts({bench.pictures!r}, Reading())"),
                "A pass over `ImageFolder`": timed(
                    theirs, f"sum(1 for _ in ImageFolder({bench.pictures!r}))"
                ),
            },
        )


def search(bench):
    bench.need("mnist")
    work = "tune(preset='textbook-manual', trials=8, prune=False, trainer={'max_epochs': 3})"
    seconds = "json.dumps([run.report['search']['seconds'] / 8])"
    ours = f"import json; from mnist_lit import tune; run = {work}"
    ours += f"; open('seconds.json', 'w').write({seconds})"
    bench.table(
        "A trial of three textbook epochs",
        {
            "`tune`": ["-c", ours],
            "Optuna around Lightning as usually written": peer("usual_search"),
        },
    )


def growth(bench):
    rows = {}
    for shape in ((256, 10, 100), (512, 10, 100), (8, 5000, 20_000), (8, 10_000, 20_000)):
        side, classes, count = shape
        file, root = f"{side}-{classes}.csv", f"{side}-{classes}"
        bench.python(["-m", "benchmarks.cases", "noise", file, *map(str, shape)])
        flags = [f"--data.test={file}", f"--trainer.default_root_dir={root}"]
        name = f"{count:,} rows of {side}×{side}, {classes:,} classes"
        rows[f"{name}: `inspect`"] = [*PRODUCT, "inspect", file]
        rows[f"{name}: `fit`"] = fit("mnist-quick", file, "--trainer.max_epochs=1", *flags)
        rows[f"{name}: `predict`"] = [*PRODUCT, "predict", f"{root}/lightning_logs/version_0", file]
    bench.table("Up to the limits", rows)


def main():
    every = (textbook, shapes, cnn, crowded, seeds, process, reading, folder, commands, pictures)
    every += (search, growth)
    sections = {section.__name__: section for section in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default=",".join(sections))
    parser.add_argument("--peer-path", type=Path, help="a folder that holds JAX and scikit-learn")
    parser.add_argument("--pictures", type=Path, help="class folders, such as CIFAR-10's")
    parser.add_argument("--reader", type=Path, help="the ONNX file of a handwriting run")
    args = parser.parse_args()
    bench = Bench(args.rounds, args.peer_path and args.peer_path.absolute())
    bench.pictures = args.pictures and str(args.pictures.absolute())
    bench.reader = args.reader and str(args.reader.absolute())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in args.only.split(","):
            {**sections, "gpu": gpu}[name](bench)


if __name__ == "__main__":
    main()
