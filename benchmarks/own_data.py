"""Run `fit DATA` over three seeds, and print a row of docs/results.md for each.

python -m benchmarks.own_data [--preset NAME] DATA...

DATA is a path, or `1000-digits`, `rare-eights` or `wrong-labels`, which are made from MNIST.
"""

import argparse
import csv
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np

from tests.digits import digits

# Rows of MNIST's test split that crowd workers found mislabelled (Northcutt et al. 2021).
CONFIRMED_WRONG = [947, 1621, 1901, 2130, 2462, 2597, 2654, 3520, 3558, 5937, 6651, 6783, 8527]
CONFIRMED_WRONG += [9679, 9729]


def command(folder, *arguments):
    start = time.perf_counter()
    arguments = [*map(str, arguments), f"--trainer.default_root_dir={folder}"]
    subprocess.run([sys.executable, "-m", "mnist_lit", *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def from_mnist(name, path):
    (x, y), (test_x, test_y) = digits("train", 60_000), digits("test", 10_000)
    rows, test_rows = np.arange(1000), np.arange(10_000)
    if name == "rare-eights":
        rows = np.r_[np.flatnonzero(y == 3)[:4900], np.flatnonzero(y == 8)[:100]]
        test_rows = np.isin(test_y, (3, 8))
    np.savez(
        path, x_train=x[rows], y_train=y[rows], x_test=test_x[test_rows], y_test=test_y[test_rows]
    )
    return path


def fit(name, preset, folder):
    data = name if Path(name).exists() else from_mnist(name, folder / "data.npz")
    flags = [data, *([f"--preset={preset}"] if preset else [])]
    seconds = [command(folder, "fit", *flags, f"--seed_everything={seed}") for seed in (0, 10, 20)]
    scores = [
        json.loads(path.read_text())["test"]
        for path in sorted(folder.glob("*/version_*/report.json"))
    ]
    cells = [
        f"{mean(values := [score[key] for score in scores]):.4f} "
        f"({min(values):.4f}–{max(values):.4f})"
        for key in ("accuracy", "balanced_accuracy", "auc", "calibration_error")
    ]
    return f"| {Path(name).name} | {' | '.join(cells)} | {mean(seconds):.0f} |"


def audit(folder):
    """300 of 10,000 training labels are changed at random."""
    (x, y), rng = digits("train", 10_000), np.random.default_rng(0)
    changed = rng.choice(len(y), 300, replace=False)
    y[changed] = (y[changed] + rng.integers(1, 10, 300)) % 10
    ranked, seconds = ranking(x, y, folder)
    found = np.isin(ranked[:300], changed).sum()
    confirmed = np.isin(ranking(*digits("test", 10_000), folder)[0][:150], CONFIRMED_WRONG).sum()
    return (
        f"audit: {found} of its first 300 rows were changed; {seconds:.0f} s. Of the test split's "
        f"{len(CONFIRMED_WRONG)} confirmed wrong labels, {confirmed} are among its first 150."
    )


def ranking(x, y, folder):
    np.savez(folder / "data.npz", x=x, y=y)
    seconds = command(folder, "audit", folder / "data.npz", "--out", folder / "audit.csv")
    rows = csv.DictReader((folder / "audit.csv").read_text().splitlines())
    return [int(row["source"]) for row in rows], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+")
    parser.add_argument("--preset")
    args = parser.parse_args()
    for name in args.data:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            row = audit(folder) if name == "wrong-labels" else fit(name, args.preset, folder)
            print(row, flush=True)


if __name__ == "__main__":
    main()
