"""A figure is of the weights and the rows that it names."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from mnist_lit import CSVDataModule, load
from mnist_lit.runs import folder
from tests.digits import small_digits, write_table
from tests.training_runs import assert_identical, checkpoint, report, version, weights

pytestmark = pytest.mark.usefixtures("without_pages")
STOP = "--trainer.callbacks+={class_path: EarlyStopping, init_args: {%s}}"
STOP %= "monitor: %s, min_delta: 9, patience: %d"


@pytest.mark.parametrize(
    "flags",
    [
        ["--trainer.max_epochs=5", "--trainer.check_val_every_n_epoch=3"],
        ["--trainer.max_steps=40"],
        ["--trainer.val_check_interval=20"],
        ["--trainer.max_epochs=9", "--trainer.check_val_every_n_epoch=7", STOP % ("train/loss", 1)],
    ],
)
def test_the_final_weights_are_always_validated(cli, small, flags):
    cli("fit", *small, "--model.lr=0.01", *flags)
    assert "val_accuracy" in report()["history"][-1]
    assert_identical(weights(0, "best"), weights(0, "last"))


def assert_each_command_says_unfinished(cli, run, tables):
    assert "not finished" in cli("test", run)[0]
    assert report(run)["finished"] is False
    assert "not finished" in cli("predict", run, tables / "test.csv")[1]
    assert "not finished" in cli("compare", run, run)[0]


def test_a_run_that_max_time_cut_short_is_not_finished(cli, small, tables):
    assert (
        "not finished"
        in cli("fit", *small, "--trainer.max_epochs=900", "--trainer.max_time={milliseconds: 300}")[
            0
        ]
    )
    assert_each_command_says_unfinished(cli, version(), tables)
    assert "not finished" in cli("export", version(), "m.onnx")[1]
    assert "used up its time" in cli("fit", "--ckpt_path", version())[1]
    epochs = len(report()["history"]) + 1
    cli(
        "fit", "--ckpt_path", version(), "--trainer.max_time=null", f"--trainer.max_epochs={epochs}"
    )
    assert report()["finished"] is True


@pytest.mark.parametrize(
    ("epochs", "flags"), [(1, []), (2, ["--seeds=3"]), (3, ["--seeds=2"]), (3, ["--folds=3"])]
)
def test_a_killed_run_is_not_finished(cli, refused, crash, small, tables, epochs, flags):
    crash(epochs, *small, *flags)
    assert "crashed" in cli("compare", version(), version())[0]
    assert_each_command_says_unfinished(cli, version(), tables)
    cli("fit", "--ckpt_path", version())
    assert report()["finished"] is True
    assert "not finished" not in cli("predict", version(), tables / "test.csv")[1]


def test_a_report_on_a_changed_test_file_goes_beside_the_runs_own(cli, small, tables):
    shutil.copy(tables / "test.csv", "mine.csv")
    cli("fit", *small, "--data.test=mine.csv")
    before = report()
    write_table(Path("mine.csv"), *small_digits("test", 100))
    cli("test", version())
    cli("fit", "--ckpt_path", version())
    assert report() == before
    assert [report(version() / f"test_{n}")["test"]["total"] for n in (0, 1)] == [100, 100]


@pytest.fixture
def copied_rows():
    pixels, _ = small_digits("train", 300)
    labels = np.random.default_rng(0).integers(0, 4, 300)
    return write_table(Path("copies.csv"), np.tile(pixels, (5, 1, 1)), np.tile(labels, 5))


def test_copies_stay_on_one_side_of_the_split(cli, copied_rows):
    rows = CSVDataModule(copied_rows).indices
    assert len(rows["val"]) == 150
    assert not set(rows["train"] % 300) & set(rows["val"] % 300)


def test_with_random_labels_and_copies_the_out_of_fold_accuracy_is_chance(cli, copied_rows):
    cli(
        "fit",
        "--data=CSVDataModule",
        f"--data.train={copied_rows}",
        "--folds=3",
        "--trainer.max_epochs=30",
    )
    assert report()["history"][-1]["train_accuracy"] > 0.8
    assert report()["validation"]["total"] == 1500
    assert report()["validation"]["accuracy"] == pytest.approx(0.25, abs=0.08)
    assert "no better than always answering the largest class" in " ".join(report()["notes"])


def test_zeros_inside_a_checkpoint_are_noticed(cli, refused, small):
    cli("fit", *small)
    content = bytearray((path := version() / folder.BEST).read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4096] = bytes(4096)
    path.write_bytes(content)
    assert "damaged" in refused("test", version())


def test_a_clusters_checkpoint_is_never_taken(cli, small, monkeypatch):
    cli("fit", *small)
    cli("fit", *small, "--model.lr=0.0001")
    before = report()["test"]
    shutil.copy(version(1) / folder.LAST, "hpc_ckpt_1.ckpt")
    for name, value in (
        ("SLURM_NTASKS", "1"),
        ("SLURM_JOB_NAME", "job"),
        ("SLURM_PROCID", "0"),
        ("SLURM_LOCALID", "0"),
    ):
        monkeypatch.setenv(name, value)
    cli("test", version())
    cli("fit", *small)
    assert report(0)["test"] == report(2)["test"] == before


@pytest.mark.parametrize("again", [STOP % ("val/loss", 4), "--trainer.callbacks.patience=4"])
def test_a_new_patience_takes_effect(cli, small, again):
    cli("fit", *small, "--trainer.max_epochs=9", STOP % ("val/loss", 1))
    cli("fit", "--ckpt_path", version(), again)
    assert len(report()["history"]) == 5


def test_a_few_dozen_validation_rows_choose_no_epoch(cli, small):
    cli("fit", *small, "--data.val_fraction=0.04")
    assert report()["weights"] == "final"


def test_confidences_are_calibrated_everywhere(default_run):
    assert report(default_run)["test"]["calibration_error"] < 0.01
    assert load(default_run).models[0].temperature == report(default_run)["temperature"] < 1


def test_a_memorised_training_set_fits_no_temperature(cli, small):
    cli("fit", *small, "--data.val_fraction=0")
    assert checkpoint()["mnist_lit"]["temperature"] == 1
