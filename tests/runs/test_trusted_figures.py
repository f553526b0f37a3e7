"""Nothing may flatter a validation figure: related images, flips, uneven classes, known images."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import mnist_lit
from mnist_lit.config.request import Request
from mnist_lit.data.files_module import FilesDataModule
from mnist_lit.data.splits import stratified_split
from mnist_lit.training.preparing import prepare
from tests.digits import digits, small_digits, write_folder, write_table
from tests.training_runs import column, report, version

pytestmark = pytest.mark.usefixtures("without_pages")
QUICK = "--model=MLP", "--seeds=null"


def scenes(count, seed=0, side=32):
    """(count, side, side, 3) smooth, and all different."""
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 6, 6, 3), np.uint8)
    return np.stack([Image.fromarray(c).resize((side, side), Image.BICUBIC) for c in coarse])


def recompressed(image, quality):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def parted(data, groups):
    """The groups that lie on both sides of the validation split."""
    return set(groups[data.indices["train"]]) & set(groups[data.indices["val"]])


def data_of(*arguments, **options):
    return prepare(Request.of((*arguments, "--data.flip=false"), options))[1]


def test_random_labels_stay_at_chance_though_each_photo_is_there_four_times():
    images = np.stack([recompressed(s, q) for q in (30, 50, 70, 95) for s in scenes(150)])
    labels = np.tile(np.random.default_rng(0).integers(0, 2, 150), 4)
    run = mnist_lit.fit((images, labels), *QUICK, folds=3, trainer={"max_epochs": 15})
    assert run.report[run.report["split"]]["accuracy"] < 0.62


@pytest.mark.parametrize(
    "changed",
    [
        lambda image: image[:, ::-1],
        lambda image: image // 2 + 40,
        lambda image: np.asarray(Image.fromarray(image).resize((20, 20)).resize((32, 32))),
    ],
)
def test_a_changed_copy_stays_with_its_original(changed):
    originals = scenes(200)
    images = np.concatenate([originals, [changed(image) for image in originals]])
    groups = np.arange(400) % 200
    assert not parted(data_of((images, groups % 2)), groups)


def test_near_duplicates_in_the_test_split_are_counted_and_listed(cli):
    train, test = scenes(200), scenes(40, seed=1)
    test[:5] = [recompressed(image, 40) for image in train[:5]]
    train[199] = recompressed(train[101], 40)
    labels = np.arange(200) % 2
    np.savez("set.npz", x_train=train, y_train=labels, x_test=test, y_test=labels[:40])
    out, _ = cli("fit", "set.npz", *QUICK, "--trainer.max_epochs=1", "--data.flip=false")
    assert "5 of the 40 test images have a near-duplicate in the training data" in out
    out, _ = cli("audit", "set.npz", *QUICK[:1], "--trainer.max_epochs=1", "--data.flip=false")
    assert "2 a near-duplicate" in out
    assert "5 have a near-duplicate there" in out


@pytest.mark.parametrize("is_named", [True, False])
def test_frames_of_a_pan_stay_together(is_named):
    wide = scenes(40, side=64)
    for n, scene in enumerate(wide):
        for frame in range(12):
            name = f"clip{n:02}_{frame:02}" if is_named else f"{12 * n + frame:04}"
            (folder := Path("set", str(n // 20))).mkdir(parents=True, exist_ok=True)
            Image.fromarray(scene[:40, frame : frame + 40]).save(folder / f"{name}.png")
    data = data_of("set")
    assert "sequences" in data.groups.description
    assert len(data.indices["val"])
    assert not parted(data, np.arange(480) // 12)


def test_unordered_images_are_no_sequences():
    assert "sequences" not in data_of(digits("train", 2000)).groups.description


@pytest.mark.parametrize(
    ("name", "flags"), [("Patient_ID", []), ("pen", ["--data.group_column=pen"])]
)
def test_a_column_names_groups(cli, name, flags):
    table = pd.read_csv(write_table(Path("t.csv"), *small_digits("train", 600)))
    groups = np.random.default_rng(0).integers(0, 60, 600)
    table.insert(1, name, [f"p{n}" for n in groups])
    table.to_csv("t.csv", index=False)
    _, err = cli("fit", "t.csv", *QUICK, *flags, "--trainer.max_epochs=1")
    assert f"60 groups by column {name}" in err
    assert not parted(data_of("t.csv", *flags), groups)
    assert mnist_lit.test(version()).report["validation"] == report()["validation"]


def test_groups_from_python_and_from_paths(refused):
    pixels, labels = small_digits("train", 300)
    groups = np.arange(300) % 30
    assert not parted(data_of((pixels, labels), groups=groups), groups)
    with pytest.raises(mnist_lit.UserError, match="300 images, but 299 groups"):
        data_of((pixels, labels), groups=groups[1:])
    write_folder(Path("set"), pixels * 15, labels)
    data = FilesDataModule("set", group_pattern=r"(\d)\.png")
    last_digits = np.array([str(path)[-5] for path in data.dataset.train.positions])
    assert len(data.indices["val"])
    assert not parted(data, last_digits)
    assert "does not match" in refused("fit", "set", "--data.group_pattern=absent")


def stripes(directions):
    """300 of each direction (down, across), in colour."""
    rng, (rows, columns) = np.random.default_rng(0), np.mgrid[:16, :16]
    waves = [
        np.sin(rng.uniform(0.8, 1.6) * (down * rows + across * columns) + rng.uniform(0, 7))
        for down, across in directions
        for _ in range(300)
    ]
    images = 128 + np.array(waves)[..., None] * rng.uniform(30, 90, (len(waves), 1, 1, 3))
    images += rng.normal(0, 10, images.shape)
    return images.clip(0, 255).astype(np.uint8), np.arange(len(waves)) // 300


@pytest.mark.parametrize(
    ("directions", "flips"),
    [
        ([(1, 1), (1, -1)], False),
        ([(1, 0), (0, 1)], True),
        ([(1, 1), (1, -1), (1, 0)], ["2"]),
    ],
)
def test_only_classes_that_a_mirror_keeps_are_flipped(directions, flips):
    config = prepare(Request.of((stripes(directions),), {}))[0]
    assert (config["data.flip"], config["model.mirror"]) == (flips, flips is True)


def test_no_flips_on_request_or_without_evidence(capsys):
    images, labels = stripes([(1, 0), (0, 1)])
    for arguments in [((images, labels), "--data.flip=false"), ((images[::30], labels[::30]),)]:
        config = prepare(Request.of(arguments, {}))[0]
        assert not (config["data.flip"] or config["model.mirror"])
        assert "no flips; no mirrored average" in capsys.readouterr().err


@pytest.mark.parametrize(("priors", "share"), [("data", 0.1), ("even", 0.5)])
def test_images_that_say_nothing_get_the_class_frequencies(priors, share):
    images = np.random.default_rng(0).integers(120, 136, (3000, 4, 4), np.uint8)
    labels = (np.arange(3000) % 10 == 0).astype(int)
    run = mnist_lit.fit(
        (images, labels), *QUICK, f"--model.priors={priors}", "--trainer.max_epochs=2"
    )
    assert run.report["settings"]["data"]["init_args"]["balance"]
    mnist_lit.export(run, "m.onnx")
    for model in (run, "m.onnx"):
        rare = mnist_lit.predict(model, images).probabilities[:, 1].mean()
        assert rare == pytest.approx(share, abs=0.04)
    assert run.report["validation"]["priors"]["data"]["accuracy"] == pytest.approx(0.9, abs=0.02)


def test_images_that_the_source_run_trained_on_are_not_held_out():
    data = scenes(300, side=12), np.random.default_rng(0).integers(0, 2, 300)
    flags = "--data.flip=false", "--trainer.max_epochs=30"
    source = mnist_lit.fit(data, *QUICK, *flags, "--data.val_fraction=0.3")
    run = mnist_lit.fit(data, flags[0], "--trainer.max_epochs=1", init_from=source.path, folds=3)
    scores = run.report[run.report["split"]]
    assert scores["total"] <= source.report["validation"]["total"]
    assert scores["accuracy"] < 0.68


def test_tune_finds_no_gain_in_random_uneven_labels(cli):
    labels = np.random.default_rng(0).permutation(1000) < 50
    write_table(Path("t.csv"), small_digits("train", 1000)[0], labels.astype(int))
    for seed in range(3):
        flags = "--trials=6", "--trainer.max_epochs=2", f"--seed_everything={seed}"
        out, err = cli("tune", "t.csv", *QUICK, *flags)
        assert "beyond the noise" not in out + err
        assert "that chose" in out


def test_audit_says_how_many_labels_are_likely_wrong_and_spares_a_lone_image(cli):
    pixels, labels = small_digits("train", 2000)
    labels[:100], labels[-1] = (labels[:100] + 1 + np.arange(100) % 9) % 10, 10
    write_table(Path("t.csv"), pixels, labels)
    out, _ = cli("audit", "t.csv", "--model=MLP", "--trainer.max_epochs=10", "--out=a.csv")
    likely, doubted = map(int, re.search(r"about (\d+) .* disagrees with (\d+)", out).groups())
    assert abs(likely - 100) < abs(doubted - 100)
    assert 60 < likely < 200
    lone = pd.read_csv("a.csv").query("label == 10")
    assert lone["problem"].tolist() == ["alone in its class"]


def test_unfamiliar_images_are_flagged_alike_by_the_run_and_by_onnx(cli, default_run):
    own, noise = digits("test", 2000)[0], np.random.default_rng(0).integers(0, 256, (200, 28, 28))
    write_table(Path("t.csv"), np.concatenate([own, noise * (noise > 200)]))
    cli("export", default_run, "m.onnx")
    by_run, by_onnx = (cli("predict", model, "t.csv")[0] for model in (default_run, "m.onnx"))
    flags = np.array(column(by_run, "unfamiliar")) == "true"
    assert column(by_onnx, "unfamiliar") == column(by_run, "unfamiliar")
    assert 0.005 < flags[:2000].mean() < 0.04
    assert flags[2000:].mean() > 0.95
    assert all(column(by_run, "label"))


@pytest.mark.parametrize(
    ("sizes", "wanted"),
    [
        ([[250] * 4, [1] * 50], [250, 5]),
        ([[200] * 5, [5] * 20, [5] * 20], [200, 10, 10]),
        ([[20] * 5, [20] * 5], [20, 20]),
        ([[185, 5, 5, 5], [1] * 10], [15, 1]),
    ],
)
def test_each_class_gives_its_share_as_far_as_its_groups_allow(sizes, wanted):
    labels = np.repeat(np.arange(len(sizes)), list(map(sum, sizes)))
    groups = np.repeat(np.arange(len(flat := np.concatenate(sizes))), flat)
    assert np.bincount(labels[stratified_split(labels, groups, 0.1, 0)]).tolist() == wanted


def test_many_copies_stay_together_and_count_as_few_in_the_interval():
    rng, groups = np.random.default_rng(0), np.arange(1200) % 60
    images = (scenes(60)[groups] + rng.normal(0, 12, (1200, 32, 32, 3))).clip(0, 255)
    data = images.astype(np.uint8), groups % 2
    assert not parted(data_of(data), groups)
    run = mnist_lit.fit(data, *QUICK, "--data.flip=false", "--trainer.max_epochs=2")
    low, high = run.report["validation"]["interval"]
    assert high - low > 0.35  # Six photos, and not 120.


def test_resaved_copies_of_what_the_source_run_trained_on_are_not_held_out(cli):
    labels = np.arange(200) % 2
    np.savez("a.npz", x=scenes(200), y=labels)
    np.savez("b.npz", x=[recompressed(image, 60) for image in scenes(200)], y=labels)
    flags = "--data.flip=false", "--trainer.max_epochs=1"
    cli("fit", "a.npz", *QUICK, *flags)
    assert "trained on 180 of these" in cli("fit", "b.npz", *flags, "--init_from", version())[1]


def test_patients_in_both_splits_are_counted(cli, refused):
    x, y, patients = scenes(120), np.arange(120) % 2, np.arange(120) % 20
    arrays = {"x": x, "y": y, "patient_id": patients}
    np.savez(
        "set.npz",
        **{f"{name}_train": values[:100] for name, values in arrays.items()},
        **{f"{name}_test": values[100:] for name, values in arrays.items()},
    )
    flags = "fit", "set.npz", *QUICK, "--data.flip=false", "--trainer.max_epochs=1"
    assert "20 of the 20 test images share their" in cli(*flags)[0]
    assert "groups by" not in cli(*flags, "--data.group_column=none")[1]
    assert "no column 'absent'" in refused(*flags, "--data.group_column=absent")
    assert "cannot be the label" in refused(*flags, "--data.group_column=label")
