import threading
import time
from pathlib import Path

import pytest
import torch

from mnist_lit.core import cores
from mnist_lit.fast import sharing
from mnist_lit.runs import checkpoints
from mnist_lit.training import callbacks
from tests.training_runs import assert_identical, version, weights


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"cpu.max": "max 100000"}, None),
        ({"cpu.max": "150000 100000"}, 2),
        ({"pod/cpu.max": "50000 100000", "pod/job/cpu.max": "max 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_quota_limits_the_threads(monkeypatch, tmp_path, two_threads, files, expected):
    for name, text in {**files, "own": "0::/pod/job\n"}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(cores, "CGROUPS", tmp_path)
    monkeypatch.setattr(cores, "OWN_CGROUP", tmp_path / "own")
    assert cores.quota() == expected
    with sharing.sharing_cores():
        assert torch.get_num_threads() == min(2, expected or 2)
    assert torch.get_num_threads() == 2


def test_convnets_that_train_side_by_side_equal_each_alone_on_one_thread(cli, small, without_pages):
    flags = "fit", *small, "--model=ConvNet", "--model.dropout=0.2", "--data.rotate=5"
    cli(*flags, "--seed_everything=2")
    torch.set_num_threads(2)
    try:
        cli(*flags, "--seeds=3")
    finally:
        torch.set_num_threads(1)
    assert_identical(weights(version(0)), weights(version(1) / "seed_2"))


def test_short_epochs_do_not_each_write_a_checkpoint(cli, small, monkeypatch, without_pages):
    saved = []
    monkeypatch.setattr(callbacks, "SAVE_EVERY", 1000)
    monkeypatch.setattr(checkpoints, "write_checkpoint", lambda _, own: saved.append(own["epoch"]))
    cli("fit", *small, "--data.val_fraction=0", "--trainer.max_epochs=5")
    assert saved == [0, 4]


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="it needs Linux's scheduler")
def test_a_crowded_process_keeps_its_bits_and_leaves_no_thread(monkeypatch, two_threads):
    values, before, started = torch.rand(2**20), threading.active_count(), threading.Event()
    expected, keep = values.sum(), sharing._keep_idle_team
    monkeypatch.setattr(sharing, "_seconds_waited", time.perf_counter)
    monkeypatch.setattr(sharing, "_keep_idle_team", lambda *own: (started.set(), keep(*own)))
    with sharing.sharing_cores():
        assert started.wait(20)
        assert values.sum() == expected
    assert threading.active_count() == before
