"""Run this package and its peers in turn, and print medians, spread and ratios as Markdown.

python -m benchmarks.speed [--rounds 3] [--only textbook,shapes,cnn,process,reading,commands,gpu]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

from benchmarks.cases import CASES

ROOT = Path(__file__).parents[1]
PRODUCT = ["-m", "mnist_lit"]
CLOCK = "--trainer.callbacks+=benchmarks.product.EpochClock"
RUN_CLOCK = "--trainer.callbacks+=benchmarks.product.RunClock"
CSV_FILES = ["csv/mnist_train.csv", "csv/mnist_test.csv"]
TIMED = """import time, pathlib, json; {setup}; start = time.perf_counter(); {work}
pathlib.Path("seconds.json").write_text(json.dumps([time.perf_counter() - start]))"""


class Bench:
    def __init__(self, rounds, peer_path):
        self.rounds, self.peer_path = rounds, peer_path

    def python(self, arguments):
        """Run a new process. Return the seconds that it timed, or else took, and its peak MB."""
        needs_peers = {"jax_scan", "scikit_learn"} & set(arguments)
        paths = [ROOT, self.peer_path if needs_peers else None, os.environ.get("PYTHONPATH")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They would slow scikit-learn.
            environment.pop(name, None)
        (timed := Path("seconds.json")).unlink(missing_ok=True)
        with Path("output.txt").open("w") as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, *arguments], env=environment, stdout=output, stderr=output
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = [time.perf_counter() - start]
        if status:
            sys.exit(f"{arguments} failed:\n{Path('output.txt').read_text()[-2000:]}")
        if timed.exists():
            seconds = json.loads(timed.read_text())
        return seconds[1:] or seconds, usage.ru_maxrss / 1024

    def race(self, commands):
        """Take turns, so that a noisy minute falls on all. Return seconds and MB for each name."""
        runs = [
            {name: self.python(command) for name, command in commands.items()}
            for _ in range(self.rounds)
        ]
        return {
            name: ([s for run in runs for s in run[name][0]], max(run[name][1] for run in runs))
            for name in commands
        }

    def table(self, title, commands):
        """Ratios are to the first command."""
        results = self.race(commands)
        base = median(next(iter(results.values()))[0])
        print(f"\n| {title} | Seconds | Ratio | Peak MB |\n|---|---|---|---|")
        for name, (seconds, memory) in results.items():
            print(
                f"| {name} | {spread(seconds)} | {median(seconds) / base:.2f} | {memory:,.0f} |",
                flush=True,
            )

    def need(self, data):
        if not Path(data).exists():
            writer = (
                [str(ROOT / "scripts" / "write_csv.py")]
                if data == "csv"
                else ["-m", "benchmarks.cases", "data"]
            )
            self.python([*writer, data])


def spread(seconds):
    return f"{median(seconds):.3g} ({min(seconds):.3g}–{max(seconds):.3g})"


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
    bench.table(
        "One textbook epoch",
        {
            **textbook_commands(),
            "PyTorch loop, rows cut by index": peer("indexed_loop"),
            "PyTorch loop with a DataLoader": peer("dataloader_loop"),
            "scikit-learn": peer("scikit_learn"),
            "`mnist-quick`, its whole training": fit("mnist-quick", RUN_CLOCK),
        },
    )


def gpu(bench):
    """For a machine with a GPU, which each of these takes by itself."""
    bench.need("mnist")
    bench.table("One textbook epoch on the GPU", textbook_commands())


def shapes(bench):
    print("\n| Seconds an epoch | `ManualMLP` | `MLP` | JAX | JAX ÷ `ManualMLP` |\n|" + "---|" * 5)
    for name, case in list(CASES.items())[1:]:
        bench.need(case.data)
        commands = {p: fit(p, CLOCK, *case.flags()) for p in ("textbook-manual", "textbook-mlp")}
        times = [s for s, _ in bench.race({**commands, "jax": peer("jax_scan", name)}).values()]
        ratio = median(times[2]) / median(times[0])
        print(f"| {name} | {' | '.join(map(spread, times))} | {ratio:.2f} |", flush=True)


def cnn(bench):
    bench.need("mnist")
    bench.table(
        "Training to 99%",
        {"`mnist-99`": fit("mnist-99", CLOCK), "The one-epoch recipe": peer("one_epoch_cnn")},
    )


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
            "`import lightning`": ["-c", "import lightning, os; os._exit(0)"],
            "`fit`, to its first step": [
                *PRODUCT,
                "fit",
                "--trainer.callbacks+=benchmarks.product.StopAtFirstStep",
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
    run = "runs/lightning_logs/version_0"
    bench.python([*PRODUCT, "fit", "--trainer.default_root_dir=runs"])
    Path("photos").mkdir()
    bench.python(
        timed(
            "from benchmarks.photos import write_photos",
            "write_photos(pathlib.Path('photos'), 'ruled', 100)",
        )
    )
    with Path(CSV_FILES[1]).open() as lines:
        Path("small.csv").write_text("".join(islice(lines, 101)))
    loaded = f"import mnist_lit; model = mnist_lit.load({run!r})"
    pixels = "x = mnist_lit.MNISTDataModule().train_images.pixels"
    bench.table(
        "Other commands",
        {
            "`import lightning`": ["-c", "import lightning"],
            "`fit` with no arguments": [*PRODUCT, "fit"],
            "`test`": [*PRODUCT, "test", run],
            "`predict`, 60,000 CSV rows": [*PRODUCT, "predict", run, CSV_FILES[0]],
            "`predict`, 100 photos": [*PRODUCT, "predict", run, "photos"],
            "`export`": [*PRODUCT, "export", run, "model.onnx"],
            "`gradcheck`": [*PRODUCT, "gradcheck"],
            "`inspect`, 100 rows": [*PRODUCT, "inspect", "small.csv"],
            "`compare`": [*PRODUCT, "compare", run, run],
            "Python: `predict`, an array of 60,000": timed(
                f"{loaded}; {pixels}", "model.predict(x).labels"
            ),
            "Python: `predict`, 100 photos": timed(loaded, "model.predict('photos')"),
            "`report.html`, imports included": ["-m", "benchmarks.page_time", run],
        },
    )


def main():
    sections = {f.__name__: f for f in (textbook, shapes, cnn, process, reading, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default=",".join(sections))
    parser.add_argument("--peer-path", type=Path, help="a folder that holds JAX and scikit-learn")
    args = parser.parse_args()
    bench = Bench(args.rounds, args.peer_path and args.peer_path.absolute())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in args.only.split(","):
            {**sections, "gpu": gpu}[name](bench)


if __name__ == "__main__":
    main()
