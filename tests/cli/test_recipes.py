"""Whole recipes on the real data."""

import statistics
import sys

import pytest

from tests.digits import needs_fashion, small_digits, write_table
from tests.training_runs import ROOT, assert_identical, finish, report, start, version, weights

pytestmark = pytest.mark.usefixtures("without_pages")


def test_the_default_recipe(default_run):
    assert report(default_run)["test"]["accuracy"] >= 0.979
    assert report(default_run)["test"]["total"] == 10_000
    assert report(default_run)["parameters"] == 785 * 128 + 129 * 128 + 129 * 64 + 65 * 10


def test_the_defaults_suit_a_small_table(cli, tables, tmp_path):
    write_table(tmp_path / "t.csv", *small_digits("train", 1500))
    cli("fit", "--data=CSVDataModule", "--data.train=t.csv", f"--data.test={tables / 'test.csv'}")
    assert report()["test"]["accuracy"] > 0.87


@pytest.mark.parametrize(
    ("preset", "first", "last"),
    [
        ("textbook-mlp", (0.59, 0.70), (0.024, 0.034)),
        ("textbook-manual", (0.285, 0.335), (0.016, 0.024)),
    ],
)
def test_the_textbook_mlps_match_the_published_curves(cli, preset, first, last):
    cli("fit", "--preset", preset, "--seeds=9")
    for seed in version().glob("seed_*"):
        history = report(seed)["history"]
        assert first[0] <= history[0]["train_loss"] <= first[1]
        assert last[0] <= history[9]["train_loss"] <= last[1]
    # At a constant rate, one seed in five to ten ends under 97%, so the median needs many.
    assert statistics.median(seed["accuracy"] for seed in report()["seeds"]) >= 0.973


@needs_fashion
def test_textbook_softmax_matches_the_published_figures(cli):
    cli("fit", "--preset=textbook-softmax")
    history = report()["history"]
    assert 0.775 <= history[0]["train_loss"] <= 0.8
    assert 0.48 <= history[4]["train_loss"] <= 0.491
    assert 0.832 <= history[4]["train_accuracy"] <= 0.841
    assert 0.795 <= history[4]["test_accuracy"] <= 0.845


def test_the_csv_files_give_the_same_result_as_the_bundled_data(cli):
    finish(start("csv", command=[sys.executable, ROOT / "scripts" / "write_csv.py"]))
    fit = ["fit", "--preset=textbook-manual", "--trainer.max_epochs=1"]
    cli(*fit)
    cli(
        *fit,
        "--data=CSVDataModule",
        "--data.train=csv/mnist_train.csv",
        "--data.test=csv/mnist_test.csv",
    )
    assert_identical(weights(0), weights(1))
    assert report(0)["test"] == report(1)["test"]
