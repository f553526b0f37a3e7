"""Start runs, in this process or in new ones, and look at what they leave."""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import lightning
import torch

from mnist_lit import CSVDataModule

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "mnist_lit"]
ENVIRONMENT = {
    **os.environ,
    "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path]),
    "OMP_NUM_THREADS": "1",
}
MODELS = ["MLP", "ManualMLP", "ConvNet", "ManualConvNet"]
MNIST = {"num_classes": 10, "image_shape": (1, 28, 28)}
# Everything that draws random numbers.
RANDOMNESS = ["--model.dropout=0.2", "--data.shift=1", "--data.elastic=0.3"]


def version(number=0):
    return Path("lightning_logs") / f"version_{number}"


def report(run=0):
    folder = version(run) if isinstance(run, int) else run
    return json.loads((folder / "report.json").read_text())


def checkpoint(run=0, name="last"):
    folder = version(run) if isinstance(run, int) else run
    return torch.load(folder / "checkpoints" / f"{name}.ckpt", weights_only=True)


def weights(run=0, name="last"):
    return checkpoint(run, name)["state_dict"]


def assert_identical(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def without_times(history):
    return [{k: v for k, v in epoch.items() if k != "train_seconds"} for epoch in history]


def start(*arguments, command=COMMAND, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*command, *map(str, arguments)], env=ENVIRONMENT, **pipes, **options)


def finish(process, status=0):
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, err
    return out, err


def plain_trainer(**options):
    quiet = ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary")
    defaults = {**dict.fromkeys(quiet, False), "accelerator": "cpu", "devices": 1, "max_epochs": 2}
    return lightning.Trainer(**{**defaults, **options})


def small_data(tables, **options):
    return CSVDataModule(tables / "train.csv", tables / "test.csv", **{"batch_size": 16, **options})


def train(cls, data, model_options=None, ckpt_path=None, **trainer_options):
    lightning.seed_everything(0, verbose=False)
    model, trainer = cls(**model_options or {}), plain_trainer(**trainer_options)
    trainer.fit(model, data, ckpt_path=ckpt_path)
    return model, trainer


def column(text, name):
    return [row[name] for row in csv.DictReader(text.splitlines())]
