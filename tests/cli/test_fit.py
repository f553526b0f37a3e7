import shlex
from pathlib import Path

import pytest
import torch
import yaml

from mnist_lit.presets import PRESETS
from tests.digits import small_digits, write_table
from tests.training_runs import (
    MODELS,
    RANDOMNESS,
    assert_identical,
    checkpoint,
    report,
    version,
    weights,
)

pytestmark = pytest.mark.usefixtures("without_pages")


@pytest.fixture
def printed_config(cli, capsys):
    def run(*flags):
        with pytest.raises(SystemExit):
            cli("fit", *flags, "--print_config")
        return yaml.safe_load(capsys.readouterr().out)

    return run


def test_a_run_shows_its_data_epochs_and_report(cli, small):
    out, err = cli("fit", *small)
    assert "train.csv: 1,000 images of 8x8, pixels 0..16, 10 classes" in err
    assert err.count("val accuracy") == 2
    assert f"({report()['test']['correct']} of 499; 95% interval" in out
    assert out.endswith(f"Run folder: {version()}\n")
    files = {path.relative_to(version()).as_posix() for path in version().rglob("*.*")}
    assert files == {
        *("config.yaml", "metrics.csv", "report.json", "report.html", "predictions.csv"),
        *("checkpoints/best.ckpt", "checkpoints/last.ckpt"),
    }


@pytest.mark.parametrize("model", MODELS)
def test_one_seed_gives_one_result(cli, small, model):
    flags = [f"--model={model}", *small, *RANDOMNESS]
    cli("fit", *flags, "--seed_everything=3")
    cli(*shlex.split(report()["command"])[1:])
    cli("fit", *flags, "--seed_everything=2", "--seeds=2")
    assert_identical(weights(0), weights(1))
    assert_identical(weights(0), weights(version(2) / "seed_3"))
    with pytest.raises(AssertionError):
        assert_identical(weights(0), weights(version(2) / "seed_2"))


def test_seeds_report_each_their_mean_and_their_ensemble(cli, small, tables):
    out, _ = cli("fit", *small, "--seeds", 3)
    accuracies = torch.tensor(
        [report(version() / f"seed_{n}")["test"]["accuracy"] for n in range(3)]
    )
    assert [seed["accuracy"] for seed in report()["seeds"]] == pytest.approx(accuracies.tolist())
    assert f"{accuracies.mean():.2%} ± {100 * accuracies.std():.2f}" in out
    lines = cli("predict", version(), tables / "test.csv")[0].splitlines()[1:]
    labels = small_digits("test", 499)[1]
    assert (
        sum(int(a.split(",")[1]) == b for a, b in zip(lines, labels, strict=True))
        == report()["test"]["correct"]
    )


def test_a_later_source_wins_wherever_it_is_typed(printed_config):
    Path("mine.yaml").write_text("model: {init_args: {lr: 0.3, momentum: 0.3}}\n")
    config = printed_config("--model.lr=0.4", "--config=mine.yaml", "--preset=textbook-manual")
    options = config["model"]["init_args"]
    assert (options["lr"], options["momentum"], options["init"], options["nesterov"]) == (
        0.4,
        0.3,
        "he",
        True,
    )


def test_another_class_has_its_own_defaults(printed_config):
    assert printed_config("--model=ConvNet")["model"]["init_args"]["optimizer"] == "adamw"
    assert printed_config()["trainer"]["devices"] == 1


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_trains(cli, small, preset):
    cli("fit", "--preset", preset, *small, "--trainer.max_steps=3")
    assert checkpoint()["global_step"] == 3


def test_help_shows_options_and_presets(cli):
    out, _ = cli("fit", "--help")
    for text in (
        "--model.hidden=[128,128,64]",
        "--model.stages",
        "--data.train",
        "--data.elastic",
        *PRESETS,
    ):
        assert text in out


@pytest.mark.parametrize(
    "flag",
    [
        *(
            "--model.lr=0",
            "--model.lr=-1",
            "--model.lr=.nan",
            "--model.lr=fast",
            "--model.dropout=1.5",
        ),
        *("--model.hidden=[0]", "--model.init=x", "--model.nope=1", "--model=Nope", "--nope=1"),
        *("--data.batch_size=0", "--data.val_fraction=1.1", "--data.rotate=-1", "--preset=nope"),
        *("--config=nope.yaml", "--seeds=0", "--seed_everything=-1", "--ckpt_path=nope"),
        *("--trainer.max_epochs=0", "--trainer.max_epochs=-1", "--trainer.limit_train_batches=1.5"),
        *("--trainer.val_check_interval=999", "--trainer.accelerator=nope", "--trainer.devices=0"),
        *(
            "--trainer.strategy=ddp_spawn",
            "--trainer.precision=16-true",
            "--trainer.limit_test_batches=0.0001",
        ),
        "--trainer.max_time=00:00:00:00",
    ],
)
def test_senseless_settings_leave_no_run_folder(refused, small, flag):
    refused("fit", *small, flag)
    assert not version().exists()


def test_the_best_validation_weights_are_tested(cli, small):
    cli("fit", *small, "--model.schedule=constant", "--model.lr=0.3", "--trainer.max_epochs=8")
    history = report()["history"]
    best = max(history, key=lambda epoch: (epoch["val_accuracy"], -epoch["val_loss"]))
    assert checkpoint(0, "best")["epoch"] + 1 == best["epoch"] < 8
    assert checkpoint(0, "last")["epoch"] + 1 == 8
    for name in ("best", "last"):
        cli("test", version() / "checkpoints" / f"{name}.ckpt", "--trainer.accelerator=cpu")
    assert (
        report(version() / "test_0")["test"]
        == report()["test"]
        != report(version() / "test_1")["test"]
    )


def test_test_accuracy_each_epoch_selects_nothing(cli, small):
    cli("fit", "--model=ConvNet", *small)
    _, err = cli("fit", "--model=ConvNet", *small, "--data.test_each_epoch=true")
    assert err.count("test accuracy") == 2
    assert report(1)["history"][-1]["test_accuracy"] == pytest.approx(report(1)["test"]["accuracy"])
    assert_identical(weights(0, "best"), weights(1, "best"))


def test_without_test_labels_the_report_is_on_validation_data(cli, small, tmp_path):
    write_table(tmp_path / "t.csv", small_digits("test", 20)[0])
    out, _ = cli("fit", *small, "--data.test=t.csv")
    assert "Validation accuracy" in out
    assert (report()["test"], report()["validation"]["total"]) == (None, 100)
    assert "Validation accuracy" in cli("test", version())[0]
    out, _ = cli("fit", *small, "--data.test=null", "--data.val_fraction=0")
    assert "No accuracy was measured" in out
