"""Measure `fit DATA` on folders of photos, each with train/ and test/, for docs/results.md.

python -m benchmarks.photos [--peer] FOLDER...

Each `fit` starts with the weights on disk and no cached features. `--peer` also runs fastai.
Without a folder, it measures the memory for 20,000 generated photos.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

import numpy as np
from PIL import Image

import mnist_lit
from benchmarks.bench import Bench
from benchmarks.own_data import command

FASTAI = """
import sys
from fastai.vision.all import *
set_seed(0)
folder = Path(sys.argv[1])
options = dict(valid_pct=0.1, seed=0, item_tfms=Resize(224))
loaders = ImageDataLoaders.from_folder(folder / "train", **options)
learner = vision_learner(loaders, "resnet18.a1_in1k", metrics=accuracy)
with learner.no_bar(), learner.no_logging():
    learner.fine_tune(3)
    test = loaders.test_dl(get_image_files(folder / "test"), with_labels=True)
    print(learner.validate(dl=test)[1])
"""
SHOWN = 50  # Test pictures of each other set that a run is asked about.


def ours(data, scratch):
    seconds = [command(scratch, "fit", data)]
    run = mnist_lit.Run(scratch / "lightning_logs/version_0")
    cells = [f"{run.report['test'][key]:.1%}" for key in ("accuracy", "calibration_error")]
    if run.report["model"] == "Pretrained":
        seconds += [command(scratch, "fit", data, "--folds=5"), command(scratch, "audit", data)]
    cells += [f"{run.report['validation']['accuracy']:.1%}", ", ".join(f"{s:.0f}" for s in seconds)]
    print(f"| `{data.name}` | {run.report['model']} | {' | '.join(cells)} |", flush=True)
    return run


def peer(data):
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-c", FASTAI, data], check=True, stdout=subprocess.PIPE)
    accuracy, seconds = float(done.stdout.split()[-1]), time.perf_counter() - start
    print(f"| `{data.name}` | fastai | {accuracy:.1%} | | | {seconds:.0f} |", flush=True)


def unfamiliar(runs):
    def share(run, data):
        files = sorted(path for path in (data / "test").rglob("*") if path.is_file())
        answers = run.predict(files[:: max(1, len(files) // SHOWN)])
        return mean(flag is not False for flag in answers.unfamiliar)  # None with a note.

    caught = []
    for own, run in runs.items():
        others = [share(run, data) for data in runs if data != own]
        caught += others
        print(
            f"unfamiliar, `{own.name}`: {share(run, own):.0%} of its own test pictures, "
            f"{mean(others):.0%} of the others' (least {min(others):.0%})",
            flush=True,
        )
    print(f"unfamiliar: {mean(caught):.0%} over {len(caught)} pairs")


def streaming(scratch, count=20_000):
    """The peak memory of a fit on many photos. A small side keeps it short."""
    rng = np.random.default_rng(0)
    for n in range(count):
        (own := scratch / "many" / str(n % 5)).mkdir(parents=True, exist_ok=True)
        photo = Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8)).resize((320, 240))
        photo.save(own / f"{n}.jpg")
    os.chdir(scratch)
    fit = ["-m", "mnist_lit", "fit", "many", "--model.side=56", "--trainer.max_epochs=1"]
    Bench(1, None).table("Memory", {"The imports": ["-c", "import lightning, timm"], "`fit`": fit})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--peer", action="store_true", help="for the first folder")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MNIST_LIT_CACHE"], runs = scratch, {}
        if not args.folders:
            streaming(Path(scratch))
        if args.peer:
            peer(args.folders[0])
        for n, data in enumerate(args.folders):
            runs[data] = ours(data, Path(scratch, str(n)))
        if len(runs) > 1:
            unfamiliar(runs)


if __name__ == "__main__":
    main()
