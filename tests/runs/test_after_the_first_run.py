"""Folds, tuning, audits and fine-tuning."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import mnist_lit
from mnist_lit import FilesDataModule
from mnist_lit.training.job import Job
from tests.digits import digits, small_digits, write_table
from tests.training_runs import ROOT, assert_identical, checkpoint, column, report, version, weights

pytestmark = pytest.mark.usefixtures("without_pages")


def trials(run=0):
    return list(csv.DictReader((version(run) / "trials.csv").read_text().splitlines()))


def test_folds_answer_each_row_once_and_resume(cli, crash, small, tables):
    out, _ = cli("fit", *small, "--folds=3")
    text, before = (version() / "predictions.csv").read_text(), report()
    assert column(text, "source") == list(map(str, range(2, 1002)))
    answers = mnist_lit.load(version() / "fold_1").predict(tables / "train.csv").labels
    own = (version() / "fold_1" / "predictions.csv").read_text()
    assert [answers[int(line) - 2] for line in column(own, "source")] == column(own, "label")
    assert set(own.splitlines()) < set(text.splitlines())
    assert [fold["fold"] for fold in before["folds"]] == [0, 1, 2]
    assert "Out-of-fold accuracy" in out
    labels = np.array(mnist_lit.load(version()).predict(tables / "test.csv").labels, int)
    assert np.mean(labels == small_digits("test", 499)[1]) == before["test"]["accuracy"]
    crash(3, *small, "--folds=3")
    cli("fit", "--ckpt_path", version(1))
    cli("test", version(0))
    for run in (0, 1):
        assert (report(run)["validation"], report(run)["test"]) == (
            before["validation"],
            before["test"],
        )


def test_a_folds_rows_choose_nothing_for_its_model(cli, small, monkeypatch):
    monkeypatch.setattr(FilesDataModule, "finds_related", False)  # Changed rows would change folds.
    pixels, labels = small_digits("train", 1000)
    aside = FilesDataModule(write_table(Path("t.csv"), pixels, labels), fold=(0, 3)).indices[
        "held_out"
    ]
    cli("fit", *small, "--data.train=t.csv", "--folds=3")
    pixels[aside] = pixels[aside, ::-1] // 2 + 3
    write_table(Path("t.csv"), pixels, labels)
    cli("fit", *small, "--data.train=t.csv", "--folds=3")
    first, second = (checkpoint(version(n) / "fold_0") for n in (0, 1))
    assert_identical(first["state_dict"], second["state_dict"])
    assert all(
        first["mnist_lit"][key] == second["mnist_lit"][key]
        for key in ("temperature", "image_format")
    )


def test_a_class_with_fewer_rows_than_folds(refused, small):
    write_table(Path("t.csv"), small_digits("train", 42)[0], ["cat", "dog"] * 20 + ["eel"] * 2)
    assert "'eel' has 2" in refused(
        "fit", *small, "--data.train=t.csv", "--data.test=null", "--folds=3"
    )


def test_a_search_tests_only_its_winner_and_its_config_repeats_it(cli, small, monkeypatch):
    events, read, train = [], FilesDataModule.read, Job.train
    monkeypatch.setattr(
        FilesDataModule, "read", lambda self, part: events.append(part) or read(self, part)
    )
    monkeypatch.setattr(Job, "train", lambda self: train(self) or events.append("trained"))
    out, _ = cli("tune", "--preset=textbook-softmax", *small, "--trials=7", "--model.momentum=0.5")
    assert events[: events.index("test")].count("trained") == len(trials()) == 7
    assert (trials()[0]["model.lr"], "model.momentum" in trials()[0]) == ("0.1", False)
    best = max(
        (row for row in trials() if row["state"] == "finished"), key=lambda row: float(row["score"])
    )
    assert float(trials()[report()["search"]["winner"]]["score"]) == float(best["score"])
    assert "noise" in out
    cli("fit", "--config", version() / "config.yaml")
    assert_identical(weights(0), weights(1))
    assert report(1)["settings"]["data"]["init_args"]["val_fraction"] == 0


def test_a_search_varies_every_augmentation_that_is_on(cli):
    np.savez("set.npz", *small_digits("train", 200))
    on = {"shift": 1, "rotate": 5, "zoom": 0.95, "erase": 0.6, "gamma": 0.2}
    Path("on.yaml").write_text(yaml.safe_dump({"data": {"init_args": on}}))
    cli("tune", "set.npz", "--preset=textbook-mlp", "--config=on.yaml", "--trials=3")
    for name in on:
        assert len({row[f"data.{name}"] for row in trials()}) == 3
    assert not {"data.flip", "data.shear"} & set(trials()[0])


def test_a_search_of_ones_own_outlasts_divergence_and_an_interruption(cli, small, monkeypatch):
    Path("space.yaml").write_text(
        yaml.safe_dump(
            {"space": {"model.lr": [1e30, 0.05], "model": {"dropout": {"low": 0, "high": 0.3}}}}
        )
    )
    train = Job.train

    def interrupted(member):
        if (version() / "trials.csv").exists() and len(trials()) == 4:
            raise KeyboardInterrupt
        train(member)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Job, "train", interrupted)
        cli("tune", *small, "--config=space.yaml", "--trials=8", "--prune=false")
    before = trials()
    cli("tune", "--ckpt_path", version())
    assert (trials()[:4], len(trials())) == (before, 8)
    assert {row["state"] for row in trials()} == {"finished", "failed"}
    assert report()["test"]["accuracy"] > 0.6


def test_trials_that_are_far_behind_are_pruned(cli, small):
    Path("space.yaml").write_text("space: {model.lr: [1.0e-5, 0.05, 0.1]}")
    flags = [*small, "--config=space.yaml", "--trials=16", "--trainer.max_epochs=5"]
    cli("tune", *flags)
    pruned = [row for row in trials() if row["state"] == "pruned"]
    assert pruned
    assert all(int(row["epochs"]) < 5 for row in pruned)


def test_a_search_ends_when_its_time_is_up(cli, small):
    cli("tune", *small, "--minutes=1e-9")
    assert [row["state"] for row in trials()] == ["finished"]


def test_a_search_from_other_weights_and_over_whole_numbers(cli, small):
    cli("fit", *small)
    cli("tune", *small, "--init_from", version(), "--trials=5")
    Path("space.yaml").write_text("space: {model.nudge: {low: 0, high: 2}}")
    cli("tune", *small, "--config=space.yaml", "--trials=5")
    assert len(trials(1)) == 5
    assert {"0"} < {row["model.nudge"] for row in trials(2)} <= {"0", "1", "2"}


def test_a_stored_search_goes_on(cli, tables):
    shutil.copytree(ROOT / "tests" / "stored" / "search_format_1", version())
    before = trials()
    cli("tune", "--ckpt_path", version(), f"--data.train={tables / 'train.csv'}", "--trials=5")
    assert (trials()[: len(before)], len(trials())) == (before, 5)


def test_an_audit_finds_wrong_labels_copies_and_leaks(cli, refused):
    pixels, labels = digits("train", 1500)
    changed = np.arange(10, 1400, 40)
    labels[changed] = (labels[changed] + 3) % 10
    pixels[[1498, 1499]], labels[[1498, 1499]] = pixels[[0, 1]], [labels[0], 8]
    np.savez("set.npz", x_train=pixels, y_train=labels, x_test=pixels[5:7], y_test=labels[5:7])
    before = Path("set.npz").read_bytes()
    cli("audit", "set.npz", "--out=found.csv", "--folds=3", "--trainer.max_epochs=6")
    text = Path("found.csv").read_text()
    problems = dict(zip(map(int, column(text, "source")), column(text, "problem"), strict=True))
    assert len(set(changed) & set(list(problems)[: len(changed) + 5])) >= 0.85 * len(changed)
    assert "copy (index 0)" in problems[1498]
    assert "copy with another label (index 1499)" in problems[1]
    assert "also in the test split (index 1 of set.npz)" in problems[6]
    assert Path("found.html").read_text().count("<figure") > len(changed)
    assert "is an input" in refused("audit", "set.npz", "--out=set.npz")
    assert Path("set.npz").read_bytes() == before


def test_fine_tuning_keeps_the_outputs_of_known_classes(cli, refused, default_run):
    pixels, labels = digits("test", 300)
    pixels, labels = pixels[labels > 6], np.array(["", "7", "eight", "9"])[labels[labels > 6] - 6]
    np.savez("set.npz", x=255 - pixels, y=labels)
    before = {path: path.read_bytes() for path in default_run.rglob("*.*")}
    cli("fit", "set.npz", "--init_from", default_run, "--model.lr=1e-30", "--trainer.max_epochs=1")
    old, new = weights(default_run, "best"), weights()
    assert_identical(old["network.dense1.weight"], new["network.dense1.weight"])
    assert list(
        map(torch.equal, old["network.dense4.weight"][[7, 9, 8]], new["network.dense4.weight"])
    ) == [True, True, False]
    assert (
        np.mean(
            np.array(mnist_lit.load(version()).predict(255 - pixels[labels == "7"]).labels) == "7"
        )
        > 0.9
    )
    assert {path: path.read_bytes() for path in default_run.rglob("*.*")} == before
    assert "other layers or sizes" in refused(
        "fit", "set.npz", "--init_from", default_run, "--model.hidden=[9]"
    )
    np.savez("small.npz", *small_digits("train", 50))
    assert "8x8, but the model was trained on 28x28" in refused(
        "fit", "small.npz", "--init_from", default_run
    )
