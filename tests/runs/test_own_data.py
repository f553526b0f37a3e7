"""`fit DATA`: the chosen recipe, colour, and uneven classes."""

from pathlib import Path

import numpy as np
import pytest
import torch

import mnist_lit
from mnist_lit.config.request import Request
from mnist_lit.training.preparing import prepare
from tests.digits import coloured, digits, small_digits, write_folder
from tests.training_runs import MNIST, MODELS, assert_identical, column, report, version, weights


def chosen(data, *flags):
    return prepare(Request.of((data, *flags), {}))[0]


def test_a_folder_in_colour_goes_through_every_command(cli):
    for part, count in (("train", 600), ("val", 120), ("test", 200)):
        pixels, labels = small_digits("train" if part == "train" else "test", count)
        write_folder(Path("set") / part, coloured(pixels * 15), labels)
    _, err = cli("fit", "set", "--trainer.max_epochs=12", "--seeds=2", "--model.nudge=1")
    assert "Recipe: ConvNet" in err
    assert "600 training and 120 validation images" in err
    assert report()["test"]["accuracy"] > 0.7
    cli("fit", "--config", version() / "config.yaml")
    assert_identical(weights(version(0) / "seed_1"), weights(version(1) / "seed_1"))
    cli("export", version(), "m.onnx")
    reported = (version() / "predictions.csv").read_text()
    for model in (version(), "m.onnx"):
        out, _ = cli("predict", model, "set/test", "--probabilities", "--preview=p.png")
        assert column(out, "label") == column(reported, "label")
        largest = np.array([column(out, f"p_{n}") for n in range(10)], float).max(0)
        np.testing.assert_allclose(
            largest, np.array(column(reported, "confidence"), float), atol=2e-4
        )
    cli("test", version(0), version(1), "--data.test=set/test")
    assert report(version() / "test_0")["test"]["correct"] == report()["test"]["correct"]


@pytest.mark.usefixtures("without_pages")
@pytest.mark.parametrize("model", MODELS)
def test_every_model_learns_in_colour_with_every_augmentation(model):
    pixels, labels = small_digits("train", 1000)
    flags = [
        f"--model={model}",
        "--data.erase=0.2",
        "--data.elastic=0.2",
        "--trainer.max_epochs=8",
        "--seeds=null",
    ]
    assert (
        mnist_lit.fit((coloured(pixels * 15), labels), *flags).report["validation"]["accuracy"]
        > 0.6
    )


@pytest.mark.parametrize(
    "look",
    [
        lambda p: p,
        lambda p: 255 - p,
        coloured,
        lambda p: p // 2 + np.arange(28, dtype=np.uint8) * 4,
    ],
)
def test_digits_that_a_mirror_changes_are_never_mirrored(look):
    pixels, labels = digits("train", 500)
    recipe = chosen((look(pixels), labels))
    assert not recipe["model.mirror"]
    assert not set(recipe["data.flip"] or ()) & set("23567")


def test_things_that_are_the_same_either_way_round_are_mirrored():
    pixels, labels = digits("train", 3000)
    pixels[::2] = pixels[::2, :, ::-1]
    assert chosen((coloured(pixels), labels))["data.flip"]


def test_evaluation_averages_over_moved_and_mirrored_images():
    model = mnist_lit.MLP(**MNIST, nudge=2, mirror=True).eval()
    images = torch.zeros(3, 1, 28, 28)
    images[..., 4:24, 4:24] = torch.rand(3, 1, 20, 20)
    views = [images.roll(step, (2, 3)) for step in ((0, 0), (1, 1), (-1, -1), (2, -2), (-2, 2))]
    each = [model(view) for view in views + [view.flip(3) for view in views]]
    torch.testing.assert_close(model.evaluate(images), torch.stack(each).mean(0))


def test_uneven_photos_train_more_models_for_less_long():
    pixels = np.random.default_rng(0).integers(0, 256, (600, 8, 8, 3), np.uint8)
    even, uneven = (chosen((pixels, np.arange(600) < rare)) for rare in (300, 120))
    assert (even["seeds"], uneven["seeds"]) == (3, 6)
    assert uneven["trainer.max_epochs"] == pytest.approx(even["trainer.max_epochs"] / 2, abs=1)


def test_a_flag_overrides_the_recipe_and_a_preset_replaces_it():
    data = digits("train", 100)
    recipe = chosen(data, "--model.lr=0.02", "--data.rotate=0")
    assert (recipe["model"], recipe["model.lr"], recipe["data.rotate"]) == ("ConvNet", 0.02, 0)
    assert chosen(data, "--model=MLP")["model.hidden"] == [128, 128, 64]
    assert prepare(Request.of((data,), {"preset": "textbook-mlp"}))[0]["data.shift"] == 0


@pytest.mark.usefixtures("without_pages")
def test_a_rare_class_is_trained_for_and_shown(cli):
    (pixels, labels), (test, test_labels) = digits("train", 12_000), digits("test", 4000)
    rows = np.r_[np.flatnonzero(labels == 3)[:980], np.flatnonzero(labels == 8)[:20]]
    test_rows = np.r_[np.flatnonzero(test_labels == 3), np.flatnonzero(test_labels == 8)[:60]]
    np.savez(
        "set.npz",
        x_train=pixels[rows],
        y_train=labels[rows],
        x_test=test[test_rows],
        y_test=test_labels[test_rows],
    )
    out, _ = cli("fit", "set.npz", "--trainer.max_epochs=8")
    scores = report()["test"]
    assert f"balanced accuracy {scores['balanced_accuracy']:.2%}" in out
    assert scores["balanced_accuracy"] == pytest.approx(
        np.mean([row["recall"] for row in scores["classes"]])
    )
    assert scores["priors"]["even"]["balanced_accuracy"] > 0.93
    assert "--model.priors=even: accuracy" in out
    assert scores["majority_accuracy"] == 1 - 60 / len(test_rows)
