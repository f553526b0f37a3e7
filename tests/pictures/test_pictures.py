import re
import sys

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data
from PIL import Image, ImageDraw, ImageOps

from mnist_lit import FashionMNISTDataModule, load
from mnist_lit.data.drawn import drawn_digits
from mnist_lit.formats.style import mass_offsets
from mnist_lit.pictures import REMARKS
from tests import photos
from tests.digits import digits, needs_fashion
from tests.training_runs import column, finish, start, version


@pytest.fixture(scope="module")
def model(default_run):
    return load(default_run)


@pytest.mark.parametrize("kind", photos.KINDS)
def test_photos_of_each_kind_are_read(model, tmp_path, kind):
    paths, labels = photos.write_photos(tmp_path, kind, 8 if kind == "12-megapixel" else 40, seed=1)
    assert np.mean(np.array(model.predict(paths).labels) == labels) >= 0.85


@pytest.mark.parametrize("ground", [lambda p: p, lambda p: 255 - p])
def test_mnists_own_digits_lose_nothing_as_pictures(model, ground):
    pixels = digits("test", 500)[0]
    assert (
        model.predict([Image.fromarray(ground(p)) for p in pixels]).labels
        == model.predict(pixels).labels
    )


def test_a_drawing_of_the_models_size_is_centred(model):
    pixels, labels = digits("test", 100)
    moved = [np.roll(p, -np.flatnonzero(p.any(0))[0], axis=1) for p in pixels]
    assert (
        np.mean(np.array(model.predict(list(map(Image.fromarray, moved))).labels, int) == labels)
        >= 0.98
    )


def page(lines, gap=12, slope=0.0):
    """Dark digits on paper, from MNIST test rows. A negative gap makes them touch."""
    pixels, labels = digits("test", 200)
    sheet = Image.new("L", (700, 130 * len(lines) + 100), 0)
    for n, rows in enumerate(lines):
        x = 40
        for row in rows:
            digit = Image.fromarray(pixels[row]).resize((84, 84), Image.Resampling.BILINEAR)
            left, _, right, _ = digit.point(lambda value: 255 * (value > 100)).getbbox()
            sheet.paste(255, (x - left, round(30 + 130 * n + slope * x)), digit)
            x += right - left + gap
    return sheet.point(lambda value: 230 - 0.8 * value), " ".join(
        "".join(map(str, labels[rows])) for rows in lines
    )


@pytest.mark.parametrize("slope", [0, 0.1])
def test_a_number_is_read_line_by_line(cli, default_run, model, slope):
    picture, text = page([[0, 1, 2, 3, 4, 5], [10, 12, 13], [14, 15, 16, 17]], slope=slope)
    prediction = model.predict(picture)
    assert (prediction.labels, len(prediction.seen)) == ([text], 13)
    assert prediction.confidences[0] == pytest.approx(
        np.prod([row.max() for _, row in prediction.seen_as])
    )
    picture.save("p.png")
    assert text in cli("predict", default_run, "p.png", "--preview=seen.png")[0]
    assert Image.open("seen.png").width > 1000


@pytest.mark.parametrize("mark", [(170, 97, 177, 104), (58, 79, 82, 84)])
def test_a_point_or_a_sign_is_not_passed_over(model, mark):
    picture = ImageOps.expand(page([[0, 1]], gap=55)[0], (60, 0), 230)
    ImageDraw.Draw(picture).rectangle(mark, 30)
    assert model.predict(picture).notes == ["a point or a sign"]


def test_digits_that_touch_get_a_note_and_no_guess(model):
    prediction = model.predict([page([rows], gap=-3)[0] for rows in ([3, 1], [10, 13], [25, 28])])
    assert prediction.notes == ["joined characters"] * 3


@pytest.mark.parametrize(
    ("digit", "strokes"),
    [
        (
            "5",
            [
                [(85, 45), (78, 100), (120, 98), (138, 125), (120, 160), (72, 158)],
                [(100, 42), (152, 38)],
            ],
        ),
        ("4", [[(85, 40), (62, 112), (116, 112)], [(128, 42), (126, 170)]]),
        (
            "7",
            [[(5, 6), (194, 6), (80, 194)]],
        ),  # Its bar crosses the picture as a ruled line would.
        ("1", [[(100, 0), (100, 200)]]),
    ],
)
def test_strokes_are_neither_parted_nor_lost(model, digit, strokes):
    picture = Image.new("L", (200, 200), 240)
    for stroke in strokes:
        ImageDraw.Draw(picture).line(stroke, 30, 7, "curve")
    assert model.predict(picture).labels == [digit]


@pytest.mark.parametrize("rows", [[3], [1], [10, 15, 17]])
def test_the_boxes_of_a_form_are_no_characters(model, rows):
    pixels, labels = digits("test", 20)
    picture = Image.new("L", (110 * len(rows) + 40, 150), 255)
    for n, row in enumerate(rows):
        picture.paste(Image.fromarray(255 - pixels[row]).resize((84, 84)), (33 + 110 * n, 33))
        ImageDraw.Draw(picture).rectangle((20 + 110 * n, 20, 132 + 110 * n, 130), None, 0, 3)
    assert model.predict(picture).labels == ["".join(map(str, labels[rows]))]


def test_noise_and_scenes_get_a_note_and_no_label(model):
    rng = np.random.default_rng(0)
    fields = [
        Image.fromarray(rng.integers(0, 256, (side, side), np.uint8))
        for side in (28, 300, 6, 12, 25)
    ]
    pictures = [
        *fields[:2],
        *(field.resize((300, 300), Image.Resampling.BICUBIC) for field in fields[2:]),
    ]
    prediction = model.predict([*pictures, Image.open(get_sample_data("grace_hopper.jpg", False))])
    assert (prediction.labels, prediction.failures) == ([None] * 6, [])


def test_an_exported_model_gives_the_runs_answers_without_torch(cli, default_run, tmp_path):
    photos.write_photos(tmp_path, "ruled", 5)
    page([[0, 1, 2]])[0].save("number.png")
    cli("export", default_run, "m.onnx")
    out, err = finish(
        start(
            "predict",
            "m.onnx",
            ".",
            command=[sys.executable, "-X", "importtime", "-m", "mnist_lit"],
        )
    )
    assert column(out, "label") == column(cli("predict", default_run, ".")[0], "label")
    assert "onnxruntime" in err
    assert not re.search(r"\| +torch", err)


def test_drawn_digits_are_digits_in_mnists_frame(model):
    pixels, labels = drawn_digits(400)
    assert np.mean(np.array(model.predict(pixels).labels, int) == labels) > 0.75
    assert np.abs(mass_offsets(pixels[:, 0] / 255)).max() < 1.5


@pytest.mark.parametrize(
    "make",
    [
        lambda p: Image.fromarray(255 - p),
        lambda p: Image.fromarray(p).resize((280, 280)),
        lambda p: Image.fromarray(255 - p).resize((64, 64)).convert("P"),
        lambda p: Image.fromarray((255 - p).astype(np.uint16) * 257).resize((100, 100)),
    ],
)
def test_small_pictures_of_either_polarity_and_any_mode(model, tmp_path, make):
    pixels, labels = digits("test", 60)
    for n, image in enumerate(pixels):
        make(image).save(f"{n}.png")
    assert np.mean(np.array(model.predict(tmp_path).labels) == labels.astype(str)) >= 0.95


def test_exif_rotation_is_undone(model):
    picture = photos.draw("paper", digits("test", 1)[0][0], 7, np.random.default_rng(0))
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.save("upright.png")
    picture.transpose(Image.Transpose.ROTATE_90).save("sideways.png", exif=exif)
    seen = model.predict(["upright.png", "sideways.png"]).seen
    assert np.array_equal(seen[0], seen[1])


@pytest.mark.parametrize("kind", ["paper", "ruled", "squared", "chalk", "clear"])
def test_a_blank_page_gets_no_label(model, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(photos, "handwriting", lambda *_: np.zeros((photos.HEIGHT, photos.WIDTH)))
    prediction = model.predict(photos.write_photos(tmp_path, kind, 20)[0])
    assert (prediction.labels, prediction.failures) == ([None] * 20, [])


@needs_fashion
def test_clothes_keep_their_shading(cli, tmp_path):
    cli("fit", "--data=FashionMNISTDataModule", "--trainer.max_epochs=2")
    model, pixels = load(version()), FashionMNISTDataModule().test_images.pixels[:100, 0]
    (tmp_path / "shop").mkdir()
    for n, image in enumerate(pixels):
        page = Image.new("L", (400, 500), 250)
        page.paste(
            Image.fromarray(250 - image // 4 * 3).resize((280, 280), Image.Resampling.NEAREST),
            (30, 150),
        )
        page.save(f"shop/{n}.png")
    assert np.mean(np.array(model.predict("shop").labels) == model.predict(pixels).labels) >= 0.85


@pytest.mark.parametrize("shape", [(1, 1), (1, 200), (3, 70), (64, 64), (200, 120)])
def test_patterns_that_are_no_digit_get_an_answer_or_are_blank(model, shape):
    y, x = np.indices(shape)
    patterns = [y // 3 % 2, (x // 5 + y // 5) % 2, x / shape[1], x == shape[1] // 2]
    for n, pattern in enumerate([*patterns, np.random.default_rng(0).random(shape)]):
        Image.fromarray((255 * pattern).astype(np.uint8)).save(f"{n}.png")
    prediction = model.predict(".")
    assert set(prediction.notes) <= {"", *REMARKS}
    assert np.isfinite(prediction.seen).all()
