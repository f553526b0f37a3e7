"""The shapes that are timed, and their data files."""

import json
import struct
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import peers
from mnist_lit.sources.idx import BUNDLED_MNIST, find_splits, read_idx


@dataclass(frozen=True)
class Case:
    hidden: tuple[int, ...] = (128, 128, 64)
    batch: int = 64
    optimizer: str = "sgd"
    lr: float = 0.1
    data: str = "mnist"
    epochs: int = 4  # The first is left out: it compiles JAX, and warms every peer up.

    def sizes(self, pixels):
        return [pixels[0].size, *self.hidden, 10]

    def flags(self):
        return [
            f"--model.hidden={list(self.hidden)}",
            f"--model.lr={self.lr}",
            f"--model.optimizer={'adamw' if self.optimizer == 'adamw' else 'sgd'}",
            f"--model.momentum={0 if self.optimizer == 'sgd' else 0.9}",
            "--model.nesterov=false",
            "--data=IDXDataModule",
            f"--data.root={self.data}",
            f"--data.batch_size={self.batch}",
            f"--trainer.max_epochs={self.epochs}",
        ]


CASES = {
    "textbook": Case(),
    "softmax": Case(hidden=(), batch=256),
    "1024-512-256": Case(hidden=(1024, 512, 256), batch=256, epochs=3),
    "batch 16": Case(batch=16, lr=0.03, epochs=3),
    "batch 1024": Case(batch=1024),
    "momentum": Case(optimizer="momentum", lr=0.01),
    "adamw": Case(optimizer="adamw", lr=0.001),
    "fashion": Case(data="fashion"),
    "8x8": Case(data="8x8"),
    "100-50, batch 40": Case(hidden=(100, 50), batch=40),
    "600,000 rows": Case(data="600k", epochs=2),
}


def write_data(name):
    """Write a data set as IDX files in a folder of its name."""
    if name == "fashion":
        from mnist_lit import FashionMNISTDataModule

        images = FashionMNISTDataModule().dataset.train
    else:
        images = read_idx(find_splits(BUNDLED_MNIST)["train"])
    pixels, labels = images.pixels[:, 0], images.labels.codes
    if name == "8x8":
        pixels = pixels[:, 2:26, 2:26].reshape(-1, 8, 3, 8, 3).mean((2, 4))
    if name == "600k":
        pixels, labels = np.tile(pixels, (10, 1, 1)), np.tile(labels, 10)
    Path(name).mkdir()
    for kind, array in (("images", pixels), ("labels", labels)):
        header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
        Path(name, f"train-{kind}-idx{array.ndim}-ubyte").write_bytes(
            header + array.astype(np.uint8).tobytes()
        )


def write_noise(path, side, classes, rows):
    pixels = np.random.default_rng(0).integers(0, 256, (int(rows), int(side) ** 2), np.uint8)
    spelled = np.array([str(value) for value in range(256)], object)
    with Path(path).open("w") as file:
        print("label", *(f"pixel{n}" for n in range(pixels.shape[1])), sep=",", file=file)
        for n, row in enumerate(pixels):
            print(n % int(classes), ",".join(spelled[row].tolist()), sep=",", file=file)


def time_peer(peer, case_name):
    """Run in a process of its own. It leaves its result where the product's clock does."""
    case = CASES[case_name]
    images = read_idx(find_splits(Path(case.data))["train"])
    seconds = getattr(peers, peer)(case, images.pixels[:, 0], images.labels.codes)
    Path("seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    {"data": write_data, "noise": write_noise, "peer": time_peer}[sys.argv[1]](*sys.argv[2:])
