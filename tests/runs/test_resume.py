import csv
import shutil
from pathlib import Path

import pytest

from tests.training_runs import (
    MODELS,
    RANDOMNESS,
    assert_identical,
    checkpoint,
    report,
    version,
    weights,
    without_times,
)

pytestmark = pytest.mark.usefixtures("without_pages")


def metrics(run):
    return list(csv.DictReader((run / "metrics.csv").read_text().splitlines()))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("epochs", "flags"),
    [
        (0, []),
        (1, ["--trainer.precision=64-true", "--model.optimizer=adamw"]),
        (2, ["--trainer.val_check_interval=10"]),
        (1, ["--trainer.max_steps=70"]),
    ],
)
def test_a_resumed_run_ends_as_one_never_stopped(cli, crash, small, model, epochs, flags):
    flags = [f"--model={model}", *small, *RANDOMNESS, "--trainer.max_epochs=3", *flags]
    cli("fit", *flags)
    crash(epochs, *flags)
    moved = version(1).rename("moved")
    cli("fit", "--ckpt_path", moved)
    for name in ("last", "best"):
        assert_identical(weights(0, name), weights(moved, name))
    assert without_times(report(0)["history"]) == without_times(report(moved)["history"])
    assert report(0)["test"] == report(moved)["test"]
    assert metrics(version(0)) == metrics(moved)
    assert not version(1).exists()


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("steps", [10, 29, 40])
def test_a_run_cut_short_inside_an_epoch_goes_on_from_that_batch(cli, small, model, steps):
    flags = [f"--model={model}", *small, "--model.schedule=constant"]
    cli("fit", *flags)
    cli("fit", *flags, f"--trainer.max_steps={steps}")
    cli("fit", "--ckpt_path", version(1), "--trainer.max_steps=-1")
    assert_identical(weights(0), weights(1))
    assert [epoch["epoch"] for epoch in report(1)["history"]] == [1, 2]


def test_a_finished_run_says_so_and_can_be_extended(cli, small):
    cli("fit", *small)
    before, files = report(), metrics(version())
    _, err = cli("fit", "--ckpt_path", version())
    assert "already finished" in err
    assert (report(), metrics(version())) == (before, files)
    cli("fit", "--ckpt_path", version(), "--trainer.max_epochs=6")
    assert report()["history"][:2] == before["history"]
    assert report()["history"][-1]["train_loss"] < 0.7 * before["history"][-1]["train_loss"]


def test_a_run_that_stopped_early_is_finished(cli, small):
    stop = "{class_path: EarlyStopping, init_args: {monitor: val/loss, min_delta: 9, patience: 1}}"
    cli("fit", *small, "--trainer.max_epochs=9", f"--trainer.callbacks+={stop}")
    assert "already finished" in cli("fit", "--ckpt_path", version())[1]
    assert len(report()["history"]) == 2


def test_the_best_checkpoint_outlasts_worse_epochs_after_a_resume(cli, small):
    cli("fit", *small, "--model.schedule=constant")
    best, accuracy = weights(0, "best"), report()["test"]["accuracy"]
    cli(
        "fit",
        "--ckpt_path",
        version(),
        "--trainer.max_epochs=3",
        "--model.lr=0.2",
        "--data.shift=6",
    )
    assert checkpoint()["optimizer_states"][0]["param_groups"][0]["lr"] == 0.2
    assert (checkpoint()["epoch"], report()["test"]["accuracy"]) == (2, accuracy)
    assert_identical(best, weights(0, "best"))


@pytest.mark.parametrize(
    "flag",
    [
        "--model=ManualMLP",
        "--model.hidden=[9]",
        "--model.momentum=0.5",
        "--data.batch_size=8",
        "--data.val_fraction=0.3",
        "--seed_everything=5",
        "--seeds=2",
        "--trainer.precision=bf16-mixed",
    ],
)
def test_changes_that_cannot_take_effect_are_refused(cli, refused, small, flag):
    cli("fit", *small)
    config = (version() / "config.yaml").read_text()
    message = refused("fit", "--ckpt_path", version(), "--trainer.max_epochs=3", flag)
    assert flag[2:].split("=")[0] in message
    assert (version() / "config.yaml").read_text() == config


def test_changes_to_a_finished_run_are_refused(cli, refused, small):
    cli("fit", *small)
    assert "finished" in refused("fit", "--ckpt_path", version(), "--model.lr=0.5")
    assert "has done 2" in refused("fit", "--ckpt_path", version(), "--trainer.max_epochs=1")


def test_changed_data_is_noticed_and_moved_data_is_not(cli, refused, small, tables):
    shutil.copy(tables / "train.csv", "mine.csv")
    cli("fit", *small, "--data.train=mine.csv")
    Path("mine.csv").write_text(Path("mine.csv").read_text().replace("\n5,", "\n6,", 1))
    resume = ["fit", "--ckpt_path", version(), "--trainer.max_epochs=3"]
    assert "have changed" in refused(*resume)
    cli(*resume, f"--data.train={tables / 'train.csv'}")
    assert len(report()["history"]) == 3


def test_a_run_of_several_seeds_resumes(cli, crash, small):
    cli("fit", *small, "--seeds=3")
    crash(3, *small, "--seeds=3")
    cli("fit", "--ckpt_path", version(1))
    for seed in ("seed_0", "seed_1", "seed_2"):
        assert_identical(weights(version(0) / seed), weights(version(1) / seed))
    assert report(0)["test"] == report(1)["test"]


def test_a_lone_checkpoint_resumes_in_a_new_folder(cli, small):
    cli("fit", *small)
    shutil.copy(version() / "checkpoints" / "last.ckpt", "lone.ckpt")
    cli("fit", "--ckpt_path=lone.ckpt", "--trainer.max_epochs=3")
    assert len(report(1)["history"]) == 3
