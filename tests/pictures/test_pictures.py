import numpy as np
import pytest
from PIL import Image

from benchmarks import photos
from mnist_lit import FashionMNISTDataModule, load
from tests.digits import digits, needs_fashion
from tests.training_runs import version


@pytest.fixture(scope="module")
def model(default_run):
    return load(default_run)


@pytest.mark.parametrize("kind", photos.KINDS)
def test_photos_of_each_kind_are_read(model, tmp_path, kind):
    paths, labels = photos.write_photos(tmp_path, kind, 8 if kind == "12-megapixel" else 40, seed=1)
    assert np.mean(np.array(model.predict(paths).labels) == labels) >= 0.85


def test_a_picture_in_the_models_format_passes_through_untouched(model):
    pixels = np.roll(digits("test", 1)[0][0], 3, axis=1) // 2
    Image.fromarray(pixels).save("p.png")
    np.testing.assert_allclose(model.predict("p.png").seen[0], pixels / 255, atol=1e-6)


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
def test_a_blank_page_is_reported_as_blank(model, tmp_path, monkeypatch, kind):
    monkeypatch.setattr(photos, "handwriting", lambda *_: np.zeros((photos.HEIGHT, photos.WIDTH)))
    prediction = model.predict(photos.write_photos(tmp_path, kind, 20)[0])
    assert (prediction.labels, prediction.notes) == ([None] * 20, ["blank"] * 20)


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
    assert set(prediction.notes) <= {"", "blank"}
    assert np.isfinite(prediction.seen).all()
