import errno
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mnist_lit import load
from mnist_lit.runs import folder
from tests.training_runs import (
    MODELS,
    RANDOMNESS,
    assert_identical,
    finish,
    start,
    version,
    weights,
)

pytestmark = pytest.mark.usefixtures("without_pages")


def test_signals_stop_real_processes_and_lose_nothing(cli, small):
    flags = [*small, *RANDOMNESS, "--trainer.max_epochs=40"]
    signals = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]

    def interrupt(number):
        process = start("fit", *flags, f"--trainer.default_root_dir={number.name}")
        while not (number.name / version() / folder.LAST).exists() and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        return finish(process, -number if number == signal.SIGKILL else 128 + number)[1]

    with ThreadPoolExecutor(2) as pool:
        messages = list(pool.map(interrupt, signals))
    cli("fit", *flags)
    for number, message in zip(signals, messages, strict=True):
        run = number.name / version()
        assert "Traceback" not in message
        assert number == signal.SIGKILL or f"mnist-lit fit --ckpt_path {run}" in message
        assert not (run / "report.json").exists()
        load(*run.glob("checkpoints/*.ckpt"))
        cli("fit", "--ckpt_path", run)
        assert_identical(weights(0), weights(run))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
def test_a_failed_write_harms_no_earlier_checkpoint(cli, refused, small, monkeypatch, code):
    cli("fit", *small)
    before = {path: path.read_bytes() for path in version().glob("checkpoints/*")}

    def fsync(descriptor):
        if os.fstat(descriptor).st_size > 100_000:
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)
    message = refused("fit", "--ckpt_path", version(), "--trainer.max_epochs=3")
    assert f".ckpt: {os.strerror(code)}" in message
    assert {path: path.read_bytes() for path in version().glob("checkpoints/*")} == before


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks(cli, small, monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr("fcntl.flock", flock)
    assert "Test accuracy" in cli("fit", *small)[0]


def test_a_root_that_cannot_hold_a_folder(refused, small):
    Path("file").touch()
    assert "cannot make a folder" in refused("fit", *small, "--trainer.default_root_dir=file")


def test_runs_that_start_together_get_separate_folders(tmp_path):
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(lambda _: folder.claim(tmp_path, "version"), range(200)))) == 200


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("val_fraction", [0, 0.1])
def test_divergence_gives_advice_and_no_report(cli, refused, small, model, val_fraction):
    flags = [f"--model={model}", *small, f"--data.val_fraction={val_fraction}"]
    assert "lower --model.lr" in refused("fit", *flags, "--model.lr=1e30")
    assert not [*version().glob("report.*"), *version().glob("checkpoints/*")]
    cli("fit", *flags)
    good = weights(1)
    refused("fit", "--ckpt_path", version(1), "--trainer.max_epochs=4", "--model.lr=1e30")
    assert_identical(good, weights(1))
