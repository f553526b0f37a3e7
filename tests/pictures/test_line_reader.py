"""The line reader: its maths, its runs, and what a short training reads."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

import mnist_lit
from mnist_lit.inference import ctc
from tests import photos
from tests.digits import digits
from tests.pictures.test_pictures import page
from tests.training_runs import assert_identical, column, version, weights

pytestmark = [pytest.mark.usefixtures("without_pages"), pytest.mark.xdist_group("handwriting")]
BRIEF = (
    "--preset=handwriting",
    "--trainer.limit_train_batches=3",
    "--trainer.limit_test_batches=0",
    "--data.val_fraction=0.002",
)


@pytest.fixture(scope="module")
def reader(handwriting_run):
    return mnist_lit.load(handwriting_run)


@given(st.integers(0, 999), st.lists(st.integers(0, 1), max_size=3).map(tuple))
@settings(max_examples=25)
def test_a_texts_probability_is_the_sum_over_its_paths(seed, text):
    frames = np.log(np.random.default_rng(seed).dirichlet(np.ones(3), 5))
    paths = itertools.product(range(3), repeat=5)
    spelling = [p for p in paths if ctc.best_path(np.eye(3)[list(p)])[0] == text]
    expected = sum(np.exp(frames[range(5), path].sum()) for path in spelling)
    assert ctc.probabilities(frames[None], text)[0] == pytest.approx(expected)


def test_a_classs_logit_is_the_probability_of_that_text():
    model = mnist_lit.LineReader(num_classes=10, image_shape=(1, 28, 28)).double().eval()
    with torch.no_grad():
        logits, frames = model(images := torch.rand(2, 1, 28, 28).double()), model.frames(images)
    expected = [ctc.probabilities(frames.numpy(), (n,)) for n in range(10)]
    np.testing.assert_allclose(logits.exp().T, expected)


def test_a_resumed_run_equals_one_that_never_stopped(cli, crash):
    cli("fit", *BRIEF, "--trainer.max_epochs=2")
    crash(1, *BRIEF, "--trainer.max_epochs=2")
    cli("fit", "--ckpt_path", version(1))
    assert_identical(weights(version(0)), weights(version(1)))


def test_lines_hold_no_validation_digit(monkeypatch):
    data, used = mnist_lit.LinesDataModule(val_fraction=0.99, batch_size=64), []
    monkeypatch.setattr("mnist_lit.data.lines._composed", lambda images, *_: used.append(images))
    list(data.train_dataloader())
    assert torch.cat(used).sum() == pytest.approx(
        float(data.split("train").gather()[0].sum()), 1e-4
    )


def test_it_trains_on_other_data_and_its_lines_suit_no_other_model(cli, refused, small):
    cli("fit", "--preset=handwriting", *small)
    assert mnist_lit.Run(version()).report["test"]["accuracy"] > 0.7
    assert "needs --model=LineReader" in refused("fit", "--data=LinesDataModule")


def test_numbers_are_read_line_by_line_even_where_digits_touch(reader, handwriting_run):
    assert mnist_lit.Run(handwriting_run).report["test"]["accuracy"] > 0.98
    pages = [page([[0, 1, 2, 3, 4, 5], [10, 12, 13], [14, 15, 16, 17]], slope=s) for s in (0, 0.1)]
    pages += [page([rows], gap=-2) for rows in ([3, 1], [10, 13], [25, 28], [30, 32], [35, 47])]
    assert reader.predict([picture for picture, _ in pages]).labels == [text for _, text in pages]


@pytest.mark.parametrize("kind", photos.KINDS[:-1])
def test_photos_of_each_kind_are_read(reader, tmp_path, kind):
    paths, labels = photos.write_photos(tmp_path, kind, 20, seed=1)
    assert np.mean(np.array(reader.predict(paths).labels) == labels) >= 0.85


def test_each_cell_of_a_form_is_read_once(reader):
    pixels, labels = digits("test", 4)
    picture = Image.new("L", (470, 130), 255)
    for n, digit in enumerate(pixels):
        picture.paste(Image.fromarray(255 - digit).resize((84, 84)), (28 + 110 * n, 23))
        ImageDraw.Draw(picture).rectangle((15 + 110 * n, 10, 127 + 110 * n, 120), None, 0, 3)
    assert reader.predict(picture).labels == ["".join(map(str, labels))]


def test_shapes_and_scribbles_get_no_confident_reading(reader):
    rng, turns = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 4)
    figures = [np.c_[np.sin(t), -np.cos(t)] for t in (turns, np.linspace(0, 4 * np.pi, 6))]
    pictures = [Image.fromarray(rng.integers(0, 256, (200, 200), np.uint8))]
    for points in [*figures, *rng.uniform(-1, 1, (5, 14, 2))]:
        pictures.append(Image.new("L", (480, 360), 255))
        ImageDraw.Draw(pictures[-1]).line((110 * points + 180).ravel().tolist(), 0, 9, "curve")
    assert not (reader.predict(pictures).confidences >= 0.9).any()


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 999))
@settings(max_examples=40)
def test_any_picture_gets_a_reading_or_a_note(reader, height, width, seed):
    rng = np.random.default_rng(seed)
    field = rng.random(rng.integers(1, 40, 2)) < rng.random()
    prediction = reader.predict(Image.fromarray(field).resize((width, height)))
    assert bool(prediction.labels[0]) != bool(prediction.notes[0])
    assert not prediction.failures


def test_the_onnx_file_reads_as_the_run_does(cli, handwriting_run, handwriting_onnx):
    page([[0, 1, 2], [3, 4]])[0].save("number.png")
    np.save("digits.npy", digits("test", 20)[0])
    ours, theirs = (
        cli("predict", model, "number.png", "digits.npy", "--preview=seen.png")[0]
        for model in (handwriting_run, handwriting_onnx)
    )
    assert column(ours, "label") == column(theirs, "label")
    assert column(ours, "label")[:2] == ["721 04", "7"]
