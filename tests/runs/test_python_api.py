"""`mnist_lit.fit` and `Run`, and a network of one's own."""

import logging
import os
import random
import signal
import sys
import threading
import warnings

import lightning
import numpy as np
import pytest
import torch

import mnist_lit
from tests.digits import small_digits
from tests.training_runs import assert_identical, column, report, version, weights

pytestmark = pytest.mark.usefixtures("without_pages")
MINE = """
import mnist_lit
from torch import nn

class Mine(mnist_lit.Classifier):
    def __init__(self, width: int = 8, **recipe):
        super().__init__(**recipe)
        self.width = width

    def build_network(self, image_format):
        pixels = image_format.channels * image_format.height * image_format.width
        hidden = [nn.Linear(pixels, self.width), nn.ELU(), nn.Dropout(0.1)]
        last = nn.Linear(self.width, len(image_format.class_names))
        return nn.Sequential(nn.Flatten(), *hidden, last)
"""


def process_state():
    return (
        [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        (torch.get_num_threads(), threading.active_count(), sys.float_info.min / 2),
        (
            list(warnings.filters),
            dict(os.environ),
            list(sys.path),
            logging.getLogger("lightning.fabric").level,
        ),
        (torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()),
    )


def test_fit_is_the_command_and_leaves_the_process_as_it_was(cli, small, tables, two_threads):
    cli("fit", "--model=ManualMLP", *small, "--model.hidden=[30]", "--seeds=2")
    before = process_state()
    data = {
        "class_path": "CSVDataModule",
        "train": tables / "train.csv",
        "test": tables / "test.csv",
        "batch_size": 32,
    }
    trainer = {"max_epochs": 2, "accelerator": "cpu"}
    runs = [
        mnist_lit.fit(
            model=mnist_lit.ManualMLP, data=data, trainer=trainer, seeds=2, **{"model.hidden": [30]}
        ),
        mnist_lit.fit("--model=ManualMLP", *small, "--model.hidden=[30]", seeds=2),
    ]
    assert process_state() == before
    for n, run in enumerate(runs, 1):
        assert (run.folder, run.finished, run.report["test"]) == (
            version(n),
            True,
            report(0)["test"],
        )
        assert run.settings == report(0)["settings"]
    pixels, labels = small_digits("test", 499)
    assert (
        np.mean(np.array(runs[0].predict(pixels).labels, int) == labels)
        == report()["test"]["accuracy"]
    )


def test_ctrl_c_is_a_keyboard_interrupt_and_the_run_resumes(small):
    class Interrupt(lightning.Callback):
        def on_train_epoch_start(self, trainer, model):
            if trainer.current_epoch == 1:
                raise KeyboardInterrupt

    before = process_state()
    with pytest.raises(KeyboardInterrupt):
        mnist_lit.fit(*small, trainer={"callbacks": [Interrupt()]})
    assert process_state() == before
    assert not mnist_lit.Run(version()).finished
    assert mnist_lit.fit(ckpt_path=version()).finished


def test_data_from_python_is_given_again_to_resume_and_to_test():
    train, test = small_digits("train", 300), small_digits("test", 200)
    run = mnist_lit.fit(train, trainer={"max_epochs": 6})
    with pytest.raises(mnist_lit.UserError, match="name the training data"):
        mnist_lit.fit(ckpt_path=run, trainer={"max_epochs": 9})
    assert (
        len(mnist_lit.fit(train, ckpt_path=run, trainer={"max_epochs": 9}).report["history"]) == 9
    )
    assert mnist_lit.test(run, data=test).report["test"]["accuracy"] > 0.5


def test_a_network_of_ones_own_gets_everything(cli, refused, crash, small, tables, own_module):
    own_module(MINE)
    mine = "--model=my_file.Mine"
    flags = [mine, "--model.width=40", *small, "--seeds=2"]
    cli("fit", *flags)
    crash(3, *flags)
    del sys.modules["my_file"]
    commands = [
        ["fit", "--ckpt_path", version(1)],
        ["test", version(1)],
        ["export", version(1), "m.onnx"],
        ["predict", version(1), tables / "test.csv"],
    ]
    assert all(mine in refused(*command) for command in commands)
    assert "my_file" not in sys.modules
    *_, (out, _) = (cli(*command, mine) for command in commands)
    assert_identical(weights(version(0) / "seed_1"), weights(version(1) / "seed_1"))
    assert report(1)["test"]["accuracy"] > 0.6
    assert column(out, "label") == column((version() / "predictions.csv").read_text(), "label")
    assert column(out, "label") == mnist_lit.load("m.onnx").predict(tables / "test.csv").labels


@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        ("--model.hiden=[64]", "--model.hidden?"),
        ("--data.bach_size=3", "--data.batch_size?"),
        ("--trainer.max_epoch_=3", "--trainer.max_epochs?"),
        ("--lr=3", "--model.lr?"),
        ("--epochs 1", "--trainer.max_epochs?"),
        ("--model=ConvNett", "ConvNet?"),
        ("--data=FashionMnistDataModule", "FashionMNISTDataModule?"),
        ("--trainer.callbacks=EarlyStoping", "EarlyStopping?"),
        ("--trainer.callbacks+=EarlyStopping --trainer.callbacks.patiense=3", "patience?"),
        ("--trainer.logger=TensorboardLogger", "TensorBoardLogger?"),
        ("--model.schedule=cosin", "cosine?"),
        ("--trainer.precision=bf17", "cannot be bf17"),
        ("--trainer.max_epochs=many", "cannot be many"),
        ("--model=nowhere.Mine", "No module named 'nowhere'"),
        ('--config={"model":{"init_args":{"hiden":[1]}}}', "--model.hidden?"),
    ],
)
def test_a_mistyped_option_gets_one_line_with_the_nearest_name(refused, flags, hint):
    message = refused("fit", *flags.split())
    assert hint in message
    assert message.count("\n") == 1
    assert len(message) < 250
