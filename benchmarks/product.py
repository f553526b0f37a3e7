"""Time this package as users run it: the real command, with logging, checkpoints and the bar."""

import json
import os
import sys
import time
from itertools import pairwise
from pathlib import Path

from lightning.pytorch import Callback

from mnist_lit.cli import process
from mnist_lit.cli.main import main


class EpochClock(Callback):
    """From one epoch's start to the next, so that logging and saving count."""

    def __init__(self):
        self.starts = []

    def on_train_epoch_start(self, *_):
        self.starts.append(time.perf_counter())

    def on_train_end(self, *_):
        self.starts.append(time.perf_counter())
        Path("seconds.json").write_text(json.dumps(self.seconds))

    @property
    def seconds(self):
        return [end - start for start, end in pairwise(self.starts)]


class RunClock(EpochClock):
    @property
    def seconds(self):
        return [self.starts[-1] - self.starts[0]]


class StopAtFirstStep(Callback):
    def on_train_batch_start(self, *_):
        os._exit(0)


def time_seeds(count, epochs=(2, 12)):
    """An epoch's share of the wall time, from two commands that differ only in length."""
    seconds = []
    for length in (1, *epochs):  # The first loads the compiled step.
        start = time.perf_counter()
        main(
            [
                "fit",
                "--preset=textbook-manual",
                f"--seeds={count}",
                f"--trainer.max_epochs={length}",
            ]
        )
        seconds.append(time.perf_counter() - start)
    Path("seconds.json").write_text(
        json.dumps([(seconds[2] - seconds[1]) / count / (epochs[1] - epochs[0])])
    )


if __name__ == "__main__":
    process.prepare_for_torch()
    time_seeds(int(sys.argv[1]))
