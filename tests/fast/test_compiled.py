"""The compiled engine makes the eager engine's updates, within rounding."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mnist_lit import MLP, FilesDataModule, ManualMLP, MNISTDataModule
from mnist_lit.fast.compiled import machine, trace
from mnist_lit.layers import ACTIVATIONS
from mnist_lit.layers.layer import Layer
from tests.training_runs import (
    COMMAND,
    ENVIRONMENT,
    RANDOMNESS,
    assert_identical,
    finish,
    report,
    small_data,
    start,
    train,
    version,
    weights,
)

pytestmark = pytest.mark.usefixtures("without_pages")
lengths = st.sampled_from([1, 2, 7, 16, 17, 37, 64, 67, 131])
OPTIMIZERS = [
    {"momentum": 0, "weight_decay": 0},
    {"nesterov": False},
    {"schedule": "cosine"},
    {"optimizer": "adamw", "weight_decay": 0.1, "lr": 0.001},
]


def assert_both_engines_agree(cls, data, options, **trainer_options):
    compiled, eager = (
        train(cls, data, {**options, "fast_path": on}, **trainer_options)[0] for on in (True, False)
    )
    assert (compiled.history.engine, eager.history.engine) == ("compiled", "eager")
    # AdamW divides by a gradient's size, and so magnifies the rounding of one near 0.
    tolerance = 3e-4 if options.get("optimizer") == "adamw" else 1e-5
    torch.testing.assert_close(compiled.state_dict(), eager.state_dict(), rtol=0, atol=tolerance)
    assert compiled.history.epochs[-1]["train_loss"] == pytest.approx(
        eager.history.epochs[-1]["train_loss"], rel=1e-4
    )


@settings(max_examples=80)
@given(
    cls=st.sampled_from([ManualMLP, MLP]),
    shape=st.tuples(st.sampled_from([1, 3]), st.integers(2, 19), st.integers(5, 19)),
    ink=st.sampled_from([(0.15, 0), (0.15, 255), (1, 0)]),
    hidden=st.lists(lengths, max_size=3),
    classes=st.sampled_from([2, 10, 17, 70]),
    batch=lengths,
    optimizer=st.sampled_from(OPTIMIZERS),
    activation=st.sampled_from(list(ACTIVATIONS)),
    is_plain=st.booleans(),
    threads=st.integers(1, 2),
)
@example(ManualMLP, (1, 19, 19), (0.15, 0), [300, 67], 10, 300, OPTIMIZERS[2], "relu", False, 2)
def test_random_networks(
    cls, shape, ink, hidden, classes, batch, optimizer, activation, is_plain, threads
):
    rng, rows = np.random.default_rng(0), max(4 * batch + 3, 2 * classes)
    pixels = np.where(
        rng.random((rows, *shape)) < ink[0], rng.integers(0, 256, (rows, *shape)), ink[1]
    )
    data = FilesDataModule(
        batch_size=batch, val_fraction=0, flip=not is_plain, pixel_range=(0, 255)
    )
    data.train = pixels, np.arange(rows) % classes
    options = {"lr": 0.03, **optimizer, "hidden": hidden, "activation": activation}
    options |= (
        {"standardize": False, "label_smoothing": 0}
        if is_plain
        else {"dropout": 0.3 * bool(hidden)}
    )
    torch.set_num_threads(threads)
    try:
        assert_both_engines_agree(cls, data, options, max_epochs=1, max_steps=5)
    finally:
        torch.set_num_threads(1)


def test_the_tiles_of_narrow_registers(monkeypatch, two_threads):
    monkeypatch.setattr(machine, "has_wide_registers", lambda: False)
    assert_both_engines_agree(
        ManualMLP, MNISTDataModule(), {"hidden": [100, 50], "activation": "tanh"}, max_steps=8
    )


@pytest.mark.parametrize("cls", [MLP, ManualMLP])
def test_the_bits_do_not_depend_on_the_threads(cls):
    def trained(threads):
        torch.set_num_threads(threads)
        return train(cls, data, {"hidden": [160, 50], "dropout": 0.1}, max_steps=200)[
            0
        ].state_dict()

    data = MNISTDataModule(batch_size=70, val_fraction=0)
    assert_identical(trained(2), trained(1))


def test_seeds_that_train_together_equal_each_alone(cli, two_threads):
    flags = [
        "--preset=mnist-quick",
        "--trainer.max_epochs=1",
        *RANDOMNESS,
        "--trainer.accelerator=cpu",
    ]
    assert "seed 1  epoch" in cli("fit", *flags, "--seeds=3")[1]
    for seed in range(3):
        cli("fit", *flags, f"--seed_everything={seed}")
        assert_identical(weights(seed + 1), weights(version() / f"seed_{seed}"))
    assert torch.get_num_threads() == 2


def test_a_new_activation_is_compiled_from_its_own_code(tables, monkeypatch):
    class Softplus(Layer):
        def forward(self, z):
            return (1 + z.exp()).log()

        def backward(self, da, z, a):
            return da * z.sigmoid()

    class Sine(Layer):
        def forward(self, z):
            return z.sin()

        def backward(self, da, z, a):
            return da * z.cos()

    Softplus.__module__ = Sine.__module__ = "mnist_lit.layers.new"
    monkeypatch.setitem(ACTIVATIONS, "softplus", Softplus)
    monkeypatch.setitem(ACTIVATIONS, "sine", Sine)
    assert_both_engines_agree(
        ManualMLP, small_data(tables), {"activation": "softplus", "lr": 0.01}, max_steps=20
    )
    model, _ = train(
        ManualMLP, small_data(tables), {"activation": "sine"}
    )  # The engine has no sine.
    assert model.history.engine == "eager"


def test_a_write_through_a_view_is_not_lost(tables, monkeypatch):
    def forward(self, z):
        a = z.relu()
        a[:, :3] *= 2
        return a

    monkeypatch.setattr(ACTIVATIONS["relu"], "forward", forward)
    fast, slow = (
        train(ManualMLP, small_data(tables), {"fast_path": on})[0] for on in (True, False)
    )
    assert_identical(fast.state_dict(), slow.state_dict())


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_an_engine_that_computes_something_else_is_dropped(tables, monkeypatch, capsys, optimizer):
    monkeypatch.setitem(trace._COMPOUNDS, "threshold_backward", lambda dy, x, least: dy * (x > 0.1))
    fast, slow = (
        train(MLP, small_data(tables), {"fast_path": on, "optimizer": optimizer})[0]
        for on in (True, False)
    )
    assert capsys.readouterr().err.count("differs from the eager one") == 1
    assert fast.history.engine == "eager"
    assert_identical(fast.state_dict(), slow.state_dict())


@pytest.mark.parametrize("variable", [{"NUMBA_DISABLE_JIT": "1"}, {"NUMBA_OPT": "0"}])
def test_a_compiler_that_fails_costs_only_a_note(small, tmp_path, monkeypatch, variable):
    for name, value in {**variable, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}.items():
        monkeypatch.setitem(ENVIRONMENT, name, value)
    assert "goes on eagerly" in finish(start("fit", *small))[1]
    assert report()["test"]["accuracy"] > 0.6


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("first", [True, False])
def test_a_checkpoint_of_either_engine_resumes_on_the_other(cli, small, optimizer, first):
    flags = [
        "--model=ManualMLP",
        *small,
        f"--model.optimizer={optimizer}",
        "--model.schedule=constant",
    ]
    flags += ["--model.lr=0.003", "--model.activation=tanh", f"--model.fast_path={first}"]
    cli("fit", *flags)
    cli("fit", *flags, "--trainer.max_epochs=1")
    cli(
        "fit", "--ckpt_path", version(1), "--trainer.max_epochs=2", f"--model.fast_path={not first}"
    )
    assert {report(0)["engine"], report(1)["engine"]} == {"compiled", "eager"}
    torch.testing.assert_close(weights(0), weights(1), rtol=0, atol=1e-3)


def test_runs_that_start_together_fill_a_cache_that_needs_no_numba(small, tmp_path):
    def start():
        command = [
            sys.executable,
            "-X",
            "importtime",
            *COMMAND[1:],
            "fit",
            *small,
            "--model.hidden=[]",
        ]
        environment = {**ENVIRONMENT, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )

    def finish(process):
        err = process.communicate(timeout=240)[1]
        assert process.returncode == 0, err[-600:]
        return "Compiling" in err, "| numba" in err.replace("  ", "")

    assert (True, True) in [finish(process) for process in [start(), start()]]
    assert finish(start()) == (False, False)
    assert_identical(weights(0), weights(2))


def test_a_damaged_or_unwritable_cache_only_costs_a_compile(tmp_path, monkeypatch):
    source = "kernel = kernels.deliver()"
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    code, (file,) = machine._object_code(source), (tmp_path / "kernels").iterdir()
    file.write_bytes(file.read_bytes()[:-40] + bytes(40))
    assert machine._object_code(source)[:4] == code[:4]
    monkeypatch.setenv("NUMBA_CACHE_DIR", os.devnull)
    assert machine._object_code(source)[:4] == code[:4]
