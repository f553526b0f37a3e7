"""Time this package as users run it: the real command, with logging, checkpoints and the bar."""

import json
import os
import time
from itertools import pairwise
from pathlib import Path

from lightning.pytorch import Callback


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
