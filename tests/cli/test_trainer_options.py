"""Each common Trainer option works on every module, or is refused with the reason."""

from pathlib import Path

import pytest
import torch

from tests.training_runs import MODELS, checkpoint, report, version, weights

pytestmark = [pytest.mark.usefixtures("without_pages"), pytest.mark.parametrize("model", MODELS)]
STOP = "{class_path: EarlyStopping, init_args: {monitor: val/loss, min_delta: 9, patience: 1}}"
BOARD = "{class_path: TensorBoardLogger, init_args: {save_dir: board}}"
SAVER = "{class_path: ModelCheckpoint, init_args: {every_n_train_steps: 20, save_top_k: -1}}"


def learnt():
    return report()["test"]["accuracy"] > 0.55


def steps():
    return checkpoint()["global_step"]


@pytest.mark.parametrize(
    ("flags", "holds"),
    [
        (["precision=64-true"], lambda: learnt() and weights()["gain"].dtype == torch.float64),
        (["precision=bf16-mixed"], learnt),
        (["precision=16-mixed"], learnt),  # On a CPU, Lightning warns and takes bfloat16.
        (
            ["fast_dev_run=true"],
            lambda: report()["test"]["partial"] and not list(version().glob("c*/*")),
        ),
        (["max_steps=7"], lambda: steps() == 7),
        (["max_epochs=null", "max_steps=60", "limit_train_batches=2"], lambda: steps() == 60),
        (["max_time={milliseconds: 400}", "max_epochs=9999"], lambda: steps() < 9999),
        (["limit_train_batches=3", "limit_val_batches=0"], lambda: steps() == 6),
        (["limit_test_batches=2"], lambda: "covers 64 of the 499" in report()["notes"][0]),
        (["limit_test_batches=0"], lambda: report()["test"] is None),
        (
            ["overfit_batches=1", "max_epochs=50"],
            lambda: report()["history"][-1]["train_accuracy"] > 0.9,
        ),
        (["check_val_every_n_epoch=5"], lambda: report()["weights"].startswith("from epoch 2")),
        (
            ["enable_checkpointing=false"],
            lambda: learnt() and not (version() / "checkpoints").exists(),
        ),
        (["logger=false"], lambda: steps() == 58 and not (version() / "metrics.csv").exists()),
        (["barebones=true"], learnt),
        ([f"logger={BOARD}"], lambda: steps() == 58 and list(Path("board").rglob("events.*"))),
        ([f"callbacks+={STOP}", "max_epochs=9"], lambda: len(report()["history"]) == 2),
        ([f"callbacks+={SAVER}"], lambda: len(list(version().glob("checkpoints/*"))) == 4),
        (
            ["callbacks+=LearningRateMonitor"],
            lambda: "lr-" in (version() / "metrics.csv").read_text(),
        ),
    ],
    ids=lambda value: value[0][:30] if isinstance(value, list) else "",
)
def test_options_that_work(cli, small, model, flags, holds):
    cli("fit", f"--model={model}", *small, *(f"--trainer.{flag}" for flag in flags))
    assert holds()


def test_clipping_and_accumulation(cli, refused, small, model):
    fit = ["fit", f"--model={model}", *small, "--model.optimizer=sgd"]
    clip, accumulate = "--trainer.gradient_clip_val=1e-9", "--trainer.accumulate_grad_batches=4"
    if model.startswith("Manual"):
        assert "gradient_clip_val" in refused(*fit, clip)
        assert "accumulate_grad_batches" in refused(*fit, accumulate)
        assert not version().exists()
        return
    cli(*fit, accumulate)
    cli(*fit, clip)
    assert steps() == 16
    assert report(1)["test"]["accuracy"] < 0.3
