import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from mnist_lit import load
from tests.digits import small_digits, write_table, write_wide_deep_pictures
from tests.training_runs import ROOT, checkpoint, column, report, version

pytestmark = pytest.mark.usefixtures("without_pages")
STORED = ROOT / "tests" / "stored"


@pytest.fixture
def commands(tables):
    return lambda run: [
        ["test", run],
        ["predict", run, tables / "test.csv"],
        ["export", run, "m.onnx"],
        ["fit", "--ckpt_path", run, "--trainer.max_epochs=3"],
    ]


@pytest.fixture
def tripwire(tmp_path, monkeypatch):
    """A module that leaves a mark when it is imported."""
    (tmp_path / "tripwire.py").write_text("open('tripped', 'w').close()\nclass Thing: ...\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield "tripwire.Thing"
    assert not (tmp_path / "tripped").exists()


def test_a_version_1_checkpoint_still_predicts_the_same():
    expected = json.loads((STORED / "format_1.json").read_text())
    prediction = load(STORED / "format_1.ckpt").predict(
        small_digits("test", len(expected["labels"]))[0]
    )
    assert prediction.labels == expected["labels"]
    np.testing.assert_allclose(prediction.confidences, expected["confidences"], atol=1e-5)


def test_a_version_1_checkpoint_still_resumes(cli, small):
    cli("fit", "--ckpt_path", STORED / "format_1.ckpt", *small[1:3], "--trainer.max_epochs=4")
    assert len(report()["history"]) == 4
    assert report()["test"]["accuracy"] > 0.6


def test_files_that_are_no_good_get_a_clear_message(refused, commands):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("tripped",)

    good = torch.load(STORED / "format_1.ckpt", weights_only=True)
    Path("cut.ckpt").write_bytes((STORED / "format_1.ckpt").read_bytes()[:5000])
    torch.save({**good, "extra": Payload()}, "pickle.ckpt")
    torch.save({"state_dict": good["state_dict"]}, "foreign.ckpt")
    torch.save({**good, "mnist_lit": {"format": 99}}, "newer.ckpt")
    causes = {
        "cut": "truncated",
        "pickle": "Nothing in it was run",
        "foreign": "not written by",
        "newer": "Upgrade",
    }
    for name, cause in causes.items():
        for command in commands(f"{name}.ckpt"):
            assert cause in refused(*command)
    assert not Path("tripped").exists()


def test_class_names_in_the_hyperparameters_are_not_imported(
    cli, refused, small, commands, tripwire
):
    cli("fit", *small)
    saved = checkpoint()
    saved["hyper_parameters"] |= {"_instantiator": tripwire, "_class_path": tripwire}
    torch.save(saved, "m.ckpt")
    for command in commands("m.ckpt"):
        cli(*command)
    saved["mnist_lit"]["module"] = tripwire
    torch.save(saved, "m.ckpt")
    assert "none of MLP" in refused("test", "m.ckpt")


@pytest.mark.parametrize(
    "change",
    [
        lambda name: {"model": {"class_path": name}},
        lambda name: {"data": name},
        lambda name: {"trainer.logger": name},
        lambda name: {"config": json.dumps({"model": name})},
        lambda name: {"trainer": {"callbacks": [{"class_path": name}]}},
        lambda name: {"trainer": {"callbacks+": name}},
        *(
            lambda name, option=option: {"trainer": {option: name}}
            for option in ("callbacks", "logger", "profiler", "strategy", "accelerator", "plugins")
        ),
    ],
)
def test_stored_settings_import_nothing(cli, refused, small, tripwire, change):
    cli("fit", *small, "--trainer.max_epochs=1")
    saved, config = checkpoint(), version() / "config.yaml"
    saved["mnist_lit_run"]["settings"] |= change(tripwire)
    torch.save(saved, version() / "checkpoints" / "last.ckpt")
    config.write_text(yaml.safe_dump(saved["mnist_lit_run"]["settings"]))
    (version() / "checkpoints" / "best.ckpt").unlink()
    assert "could run code" in refused("fit", "--ckpt_path", version())
    assert "could run code" in refused("fit", "--config", config)
    assert "could run code" in refused("gradcheck", "--config", config)
    cli("test", version(), small[2])


def test_a_users_own_callback_resumes_once_it_is_restated(
    cli, refused, small, tmp_path, monkeypatch
):
    (tmp_path / "my_callbacks.py").write_text(
        "import lightning\nclass Mine(lightning.Callback): ...\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    flag, resume = "--trainer.callbacks+=my_callbacks.Mine", ["fit", "--ckpt_path", version()]
    cli("fit", *small, flag)
    assert "state it again" in refused(*resume, "--trainer.max_epochs=3")
    cli(*resume, "--trainer.max_epochs=3", flag)
    assert len(report()["history"]) == 3


@pytest.mark.parametrize("number", [1, 2])
def test_a_stored_run_folder_tests_predicts_and_resumes(cli, number):
    """Two seeds of a ConvNet, on a table in which each image stands twice."""
    shutil.copytree(STORED / f"run_format_{number}", run := Path("run"))
    pixels, labels = small_digits("train", 600)
    write_table(Path("t.csv"), np.tile(pixels, (2, 1, 1)), np.tile(labels, 2))
    stored, predictions = report(run), (run / "seed_0" / "predictions.csv").read_text()
    answers = load(run / "seed_0").predict(np.tile(pixels, (2, 1, 1)))
    rows = np.array(column(predictions, "source"), int) - 2
    np.testing.assert_allclose(
        answers.confidences[rows], np.array(column(predictions, "confidence"), float), atol=2e-4
    )
    assert "already finished" in cli("fit", "--ckpt_path", run, "--data.train=t.csv")[1]
    assert report(run)["validation"]["confusion"] == stored["validation"]["confusion"]
    cli("fit", "--ckpt_path", run, "--data.train=t.csv", "--trainer.max_epochs=4", "--seeds=3")
    cli("test", run)
    assert report(run)["rows_fingerprint"] == stored["rows_fingerprint"]  # The split that it had.
    assert report(run / "seed_0")["history"][:2] == stored_history(number)
    assert report(run)["validation"]["accuracy"] > stored["validation"]["accuracy"]


def test_a_stored_run_on_pictures_keeps_its_preprocessing(cli):
    """Format 2 cropped each picture, and gave each deep one a scale of its own."""
    shutil.copytree(STORED / "run_format_2_pictures", run := Path("run"))
    write_wide_deep_pictures(Path("set"))
    reported = (run / "predictions.csv").read_text()
    for model in (run, run / "model.onnx"):
        out, _ = cli("predict", model, "set/test")
        assert column(out, "label") == column(reported, "label")
        confidences = [np.array(column(text, "confidence"), float) for text in (out, reported)]
        np.testing.assert_allclose(*confidences, atol=2e-4)
    cli("fit", "--ckpt_path", run, "--data.train=set", "--trainer.max_epochs=3")
    assert len(report(run)["history"]) == 3


def stored_history(number):
    return report(STORED / f"run_format_{number}" / "seed_0")["history"]
