"""Real processes, on the CPU over loopback."""

import socket
import sys
from pathlib import Path

import pytest
import torch

from tests.training_runs import (
    RANDOMNESS,
    assert_identical,
    finish,
    report,
    start,
    version,
    weights,
)

pytestmark = pytest.mark.usefixtures("without_pages")
SAVE_REPLICA = """
import lightning, torch
class Save(lightning.Callback):
    def on_train_end(self, trainer, model):
        torch.save(model.state_dict(), f"replica_{trainer.global_rank}.pt")
"""


def on_two_devices(flags):
    return [start("fit", *flags, "--trainer.devices=2")]


def on_two_nodes(flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    return [
        start(f"--node-rank={n}", "-m", "mnist_lit", "fit", *flags, command=torchrun)
        for n in (0, 1)
    ]


@pytest.mark.parametrize("launch", [on_two_devices, on_two_nodes])
@pytest.mark.parametrize("model", ["MLP", "ManualMLP"])
def test_two_processes_match_one(cli, small, launch, model):
    Path("replicas.py").write_text(SAVE_REPLICA)
    # 897 training rows: the last global batch has one row, so one process gets none.
    flags = [f"--model={model}", *small, *RANDOMNESS, "--data.val_fraction=0.103"]
    flags.append("--trainer.precision=64-true")
    processes = launch([*flags, "--data.batch_size=16", "--trainer.callbacks+=replicas.Save"])
    outputs = [finish(process) for process in processes]
    assert "".join(out for out, _ in outputs).count("Test accuracy") == 1
    assert "897 training" in outputs[0][1]
    assert [path.name for path in Path("lightning_logs").iterdir()] == ["version_0"]
    assert_identical(*(torch.load(f"replica_{rank}.pt") for rank in (0, 1)))

    cli("fit", *flags)
    torch.testing.assert_close(weights(0), weights(1), rtol=0, atol=1e-5)
    assert report(0)["test"]["total"] == 499
    assert (version(0) / "predictions.csv").read_text().count("\n") == 500
    assert report(0)["test"]["confusion"] == report(1)["test"]["confusion"]
    for two, one in zip(report(0)["history"], report(1)["history"], strict=True):
        for figure in ("train_loss", "train_accuracy", "val_loss", "val_accuracy"):
            assert two[figure] == pytest.approx(one[figure], rel=1e-4)


def test_a_convnet_over_several_seeds_is_reported_from_its_checkpoint(cli, small):
    flags = [
        "--model=ConvNet",
        *small,
        "--data.val_fraction=0",
        "--data.batch_size=37",
        "--seeds=2",
    ]
    finish(*on_two_devices(flags))
    before = report()["test"]["confusion"]
    cli("test", version())
    assert report()["test"]["confusion"] == before
