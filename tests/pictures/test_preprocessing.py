"""One preprocessing for a data set, and `predict` that agrees with the report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import mnist_lit
from mnist_lit.sources.read import read_images
from tests import photos
from tests.digits import coloured, digits, write_folder, write_idx, write_table
from tests.training_runs import column

pytestmark = pytest.mark.usefixtures("without_pages")


def drawn(kind, label, rng):
    picture = Image.new("L", (32, 32), 255)
    pen, (x, y) = ImageDraw.Draw(picture), rng.integers(14, 18, 2)
    if kind == "rings":
        pen.circle((x, y), 5 + 7 * label, outline=0, width=2)
    for n in range(1 + label if kind == "dots" else 0):
        pen.circle((6 + 10 * n, rng.integers(4, 28)), 2, fill=0)
    if kind == "scratches" and label:
        pen.line((x - 9, y - 9, x + 9, y + rng.integers(9)), 0, 2)
    return np.asarray(picture)


def images_of(kind, split, count):
    """Images as Pillow takes them, and labels."""
    rng, (pixels, labels) = np.random.default_rng(len(split)), digits(split, count)
    if kind in ("rings", "dots", "scratches"):
        return [drawn(kind, n % 2, rng) for n in range(count)], np.arange(count) % 2
    if kind == "16-bit":
        levels = np.resize([900, 3600, 1100, 14400], count)[:, None, None]
        return (levels - rng.integers(0, 99, (count, 9, 9))).astype(np.uint16), np.arange(count) % 2
    if kind == "float":
        return np.float32(pixels / 200 - 0.2) * rng.uniform(0.7, 1, (count, 1, 1)).astype(
            "f"
        ), labels % 2
    if kind == "wide and tall":
        return [
            np.pad(p, [(0, 0), (0, 30)][:: 1 - n % 2 * 2]) for n, p in enumerate(pixels)
        ], labels % 2
    if kind == "odd test digits" and split == "test":  # Off the centre, inverted, and larger.
        changes = [
            lambda p: np.roll(p, 4, 1),
            lambda p: 255 - p,
            lambda p: np.kron(p, np.ones((3, 3), "u1")),
        ]
        pixels = [changes[n % 3](image) for n, image in enumerate(pixels)]
    return (coloured(pixels).transpose(0, 2, 3, 1) if kind == "colour" else pixels), labels % 2


def write_source(root, kind, form):
    """Return DATA, and its test files."""
    for split, count in (("train", 120), ("test", 24)):
        images, labels = images_of(kind, split, count)
        ending = "tif" if kind == "float" else "jpg" if form == "jpeg" else "png"
        folders = [root / split / (str(y) if form in ("folders", "jpeg") else "") for y in labels]
        paths = [folder / f"{n}.{ending}" for n, folder in enumerate(folders)]
        for path, image in zip(paths, images, strict=True) if form in PICTURE_FORMS else ():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
        if form == "list":
            frame = pd.DataFrame({"file": [path.name for path in paths], "label": labels})
            frame.to_csv(test := root / f"{split}.csv")
        elif form == "parquet":
            frame = pd.DataFrame({"image": [path.read_bytes() for path in paths], "label": labels})
            (root / "data").mkdir(exist_ok=True)
            frame.to_parquet(test := root / "data" / f"{split}.parquet")
        elif form == "csv":
            test = write_table(root / f"{split}.csv", np.array(images), labels)
        elif form == "idx":
            test = write_idx(root, split, np.array(images), labels)
        elif form == "npy":
            np.save(test := root / f"x_{split}.npy", images)
            np.save(root / f"y_{split}.npy", labels)
        else:
            test = root / split
    return root / "data" if form == "parquet" else root, test


def fit(data, *flags):
    return mnist_lit.fit(data, "--data.batch_size=8", *flags, preset="mnist-quick")


def assert_predict_gives_the_report(model, run, test):
    reported, prediction = (run.folder / "predictions.csv").read_text(), model.predict(test)
    assert prediction.sources == column(reported, "source")
    assert prediction.labels == column(reported, "label")
    np.testing.assert_allclose(
        prediction.confidences, np.array(column(reported, "confidence"), float), atol=2e-4
    )


PICTURE_FORMS = ["folders", "jpeg", "list", "parquet"]
PLAIN = ["rings", "dots", "scratches", "digits", "colour"]
ONLY_PICTURES = ["wide and tall", "odd test digits"]
SOURCES = [
    *((kind, form) for kind in PLAIN for form in (*PICTURE_FORMS, "csv", "npy")),
    *((kind, "idx") for kind in PLAIN[:-1]),
    *(
        (kind, form)
        for kind in ("16-bit", "float")
        for form in ("folders", "list", "parquet", "npy")
    ),
    *((kind, form) for kind in ONLY_PICTURES for form in ("folders", "list", "parquet")),
]


@settings(max_examples=30)
@given(st.sampled_from(SOURCES), st.booleans())
@example(("odd test digits", "folders"), False)
@example(("wide and tall", "folders"), True)
@example(("float", "folders"), False)
def test_predict_on_a_runs_test_files_gives_its_predictions(tmp_path_factory, source, transposes):
    data, test = write_source(tmp_path_factory.mktemp("set"), *source)
    run = fit(data, *["--data.transpose=true"] * transposes)
    assert_predict_gives_the_report(run, run, test)


@pytest.mark.parametrize("kind", ["rings", "dots", "scratches", "16-bit"])
def test_what_tells_the_classes_apart_is_kept_by_every_command(cli, tmp_path, kind):
    data, test = write_source(tmp_path / "set", kind, "folders")
    assert json.loads(cli("inspect", data, "--json")[0])["preprocessing"] == "resize"
    run = fit(data, "--trainer.max_epochs=20")
    assert run.report["test"]["accuracy"] > 0.9
    assert_predict_gives_the_report(run, run, test)
    if kind in ("rings", "16-bit"):
        mnist_lit.export(run, "m.onnx")
        assert_predict_gives_the_report(mnist_lit.load("m.onnx"), run, test)
        assert mnist_lit.test(run, data=test).report["test"] == run.report["test"]


def test_centring_is_for_sets_that_are_centred_and_can_be_overridden(cli):
    write_folder(Path("set"), *digits("train", 100))
    assert "each character is cropped" in cli("inspect", "set")[0]
    assert "the whole picture" in cli("inspect", "set", "--data.centre=false")[0]
    run = fit("set", "--data.centre=false")
    small = Image.fromarray(np.pad(digits("test", 1)[0][0], 28))
    assert run.predict(small).seen.mean() < run.predict(small, centre=True).seen.mean() / 4


def test_photos_of_ink_can_be_centred_for_training_too(tmp_path):
    for split, count in (("train", 30), ("test", 10)):
        (scratch := tmp_path / f"new {split}").mkdir()
        for path, label in zip(
            *photos.write_photos(scratch, "paper", count, seed=count), strict=True
        ):
            (folder := Path("set", split, str(int(label) % 2))).mkdir(parents=True, exist_ok=True)
            Path(path).rename(folder / Path(path).name)
    run = fit("set", "--data.centre=true")
    seen = run.predict("set/train").seen
    assert (seen.shape[1:], seen[:, 0].max()) == ((28, 28), 0)
    assert_predict_gives_the_report(run, run, tmp_path / "set/test")
    assert mnist_lit.fit(ckpt_path=run, trainer={"max_epochs": 3}).finished


def test_a_negative_is_inverted_where_all_training_images_share_a_background(tmp_path):
    run = fit(write_source(tmp_path / "set", "rings", "folders")[0])
    ring = drawn("rings", 1, np.random.default_rng(0))
    seen = run.predict([Image.fromarray(ring), Image.fromarray(255 - ring)]).seen
    np.testing.assert_allclose(seen[0], seen[1], atol=1e-6)


@pytest.mark.parametrize(
    ("levels", "scale"),
    [
        (np.uint16([900, 1100, 3600, 14400]), (0, 16383)),
        (np.float32([-0.25, 0, 0.5, 1.02]), (-0.25, 1.02)),
    ],
)
def test_deep_pictures_keep_their_values_on_one_scale(levels, scale):
    Path("set/a").mkdir(parents=True)
    for n, level in enumerate(levels):
        Image.fromarray(np.full((8, 8), level)).save(f"set/a/{n}.tif")
    images = read_images("set")
    assert images.pixels[:, 0, 0, 0].tolist() == levels.tolist()
    assert images.picture_format.scale == pytest.approx(scale)


@pytest.mark.parametrize(
    "convert", [lambda a: a, lambda a: a / 255, lambda a: a.transpose(0, 3, 1, 2)]
)
def test_ink_on_a_transparent_array_reads_as_it_does_from_a_file(convert):
    pixels, _ = digits("train", 6)
    rgba = np.stack([0 * pixels] * 3 + [pixels], axis=-1)
    files = read_images([Image.fromarray(image) for image in rgba]).pixels
    assert np.array_equal(read_images(convert(rgba)).pixels, files)
    assert np.array_equal(files[:, 0], 255 - pixels)


def test_a_mark_near_the_edge_is_kept_whichever_way_the_picture_lies():
    wide = np.zeros((20, 40), np.uint8)
    wide[:3, :3] = 255
    write_folder(Path("set"), [wide, wide.T.copy(), wide], "aab")
    assert (read_images("set").pixels.max((1, 2, 3)) > 200).all()
