"""The cost of finding related images, and what `unfamiliar` catches between the bundled sets.

python -m benchmarks.groups
"""

import tempfile
import time
import tracemalloc

import numpy as np

import mnist_lit
from tests.digits import digits


def cost(copies):
    """MNIST, and moved copies of it."""
    x, y = digits("train", 60_000)
    x = np.concatenate([np.roll(x, (2 * (n % 4), 2 * (n // 4)), (1, 2)) for n in range(copies)])
    data = mnist_lit.FilesDataModule()
    order = np.random.default_rng(0).permutation(len(x))  # Or each copy would be a sequence.
    data.train = x[order], np.tile(y, copies)[order]
    assert len(data.dataset.train) == len(x)
    tracemalloc.start()
    start = time.perf_counter()
    groups = len(np.unique(data.groups.first))
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"{len(x):,} images in {groups:,} groups: {seconds:.1f} s, {peak / 2**20:.0f} MiB")


def unfamiliar(folder):
    modules = {"MNIST": mnist_lit.MNISTDataModule, "Fashion": mnist_lit.FashionMNISTDataModule}
    images = {name: module().test_images.pixels for name, module in modules.items()}
    for name, module in modules.items():
        for preset in (None, "mnist-99"):
            run = mnist_lit.fit(data=module, preset=preset, trainer={"default_root_dir": folder})
            options = {"pixel_range": (0, 255), "transpose": False}
            shares = {k: np.mean(run.predict(v, **options).unfamiliar) for k, v in images.items()}
            print(name, run.report["model"], {k: f"{v:.1%}" for k, v in shares.items()})


if __name__ == "__main__":
    cost(1), cost(10)
    with tempfile.TemporaryDirectory() as scratch:
        unfamiliar(scratch)
