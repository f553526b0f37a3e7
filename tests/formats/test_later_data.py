"""Later data means what the training data meant, and users' values stay what they are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mnist_lit import UserError, load
from mnist_lit.sources.read import read_images
from tests.digits import digits, small_digits, table_rows, write_rows, write_table
from tests.training_runs import column, report, version

pytestmark = pytest.mark.usefixtures("without_pages")


@pytest.fixture(scope="module")
def model(default_run):
    return load(default_run)


@pytest.fixture
def frames(tables):
    return [pd.read_csv(tables / f"{split}.csv") for split in ("train", "test")]


def fit_on(cli, small, train, test):
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    return cli("fit", *small, "--data.train=train.csv", "--data.test=test.csv")[0]


@pytest.mark.parametrize("name", ["writer", "age"])
def test_another_column_never_becomes_the_test_label(cli, small, frames, name):
    train, test = (frame.assign(writer=frame.index % 3) for frame in frames)
    fit_on(cli, small, train, test.drop(columns="label").rename(columns={"writer": name}))
    assert report()["test"] is None


def test_a_dataframe_is_read_by_column_name(cli, small, frames):
    train, test = (frame[sorted(frame.columns)] for frame in frames)
    fit_on(cli, small, train, test)
    expected = column((version() / "predictions.csv").read_text(), "label")
    for frame in (test, test.drop(columns="label"), test.sample(frac=1, axis=1, random_state=0)):
        assert load(version()).predict(frame).labels == expected


@pytest.mark.parametrize("name", ["x{x}y{y}", "y{y}_x{x}", "row{y}col{x}", "pixel_c{x}_r{y}"])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_x_is_across_and_y_is_down(name, is_sorted):
    pixels = digits("train", 20)[0]
    frame = pd.DataFrame(
        {name.format(x=x, y=y): pixels[:, y, x] for x in range(28) for y in range(28)}
    )
    frame[sorted(frame.columns) if is_sorted else frame.columns].to_csv("t.csv", index=False)
    assert np.array_equal(read_images("t.csv").pixels[:, 0], pixels)


@pytest.mark.parametrize(
    "trained_on", [lambda p: p / 16 - 0.5, lambda p: (p / 16 - 0.13) / 0.3, lambda p: p * 100.0]
)
def test_plain_data_is_converted_to_any_training_scale(cli, small, trained_on):
    (train, train_labels), (test, labels) = small_digits("train", 1000), small_digits("test", 499)
    write_table(Path("train.csv"), trained_on(train), train_labels)
    write_table(Path("test.csv"), test * (255 / 16), labels)
    out, _ = cli("fit", *small, "--data.train=train.csv", "--data.test=test.csv")
    assert "converted from a scale of 0..255" in out
    predicted = load(version()).predict(trained_on(test)).labels
    assert predicted == column((version() / "predictions.csv").read_text(), "label")


def test_a_scale_of_0_to_100_is_not_taken_for_dim_images(model):
    pixels = digits("test", 50)[0]
    with pytest.raises(UserError, match="pixel_range"):
        model.predict(pixels / 2.55)
    assert (
        model.predict(pixels / 2.55, pixel_range=(0, 100.001)).labels
        == model.predict(pixels).labels
    )


def test_inverted_images_are_converted_and_transposed_ones_refused(model, capsys):
    pixels = digits("test", 30)[0]
    expected = model.predict(pixels).labels
    assert model.predict(255 - pixels).labels == model.predict(1 - pixels / 255).labels == expected
    assert "inverted" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"--data\.transpose=true"):
        model.predict(pixels.swapaxes(1, 2))
    assert model.predict(pixels.swapaxes(1, 2), transpose=True).labels == expected


def test_data_that_only_looks_a_little_different_is_never_refused(model):
    pixels, labels = digits("test", 2000)
    noise = np.random.default_rng(0).normal(0, 12, pixels.shape)
    for changed in (pixels * 0.7, pixels + noise, np.roll(pixels, 2, 2), 255 * (pixels > 127)):
        assert np.mean(np.array(model.predict(changed).labels, int) == labels) > 0.7
    for digit in range(10):
        for start in range(0, 120, 12):
            assert (
                model.predict(pixels[labels == digit][start : start + 12]).labels.count(str(digit))
                > 8
            )
    for row in (pixels[0] / 3, pixels[0] / 255, pixels[0] * 257.0, pixels[0] / 80 - 0.4):
        assert model.predict(row).labels == ["7"]


@pytest.mark.parametrize("side", [16, 28])
@pytest.mark.parametrize("options", [{"header": False, "index": False, "sep": " "}, {}])
def test_a_grid_of_the_models_size_is_one_image(cli, side, options):
    pixels, labels = digits("train", 500)
    pixels = pixels[:, 14 - side // 2 : 14 + side // 2, 14 - side // 2 : 14 + side // 2]
    cli("fit", "--data=CSVDataModule", f"--data.train={write_table(Path('t.csv'), pixels, labels)}")
    pd.DataFrame(pixels[1]).to_csv("grid.txt", **options)
    assert column(cli("predict", version(), "grid.txt")[0], "label") == [str(labels[1])]


def test_a_label_1_beside_a_blank_margin_is_not_one_hot():
    pixels, labels = digits("train", 300)
    images = read_images(
        write_table(Path("t.csv"), pixels[labels == 1][:20], [1] * 20, header=False)
    )
    assert (images.pixels.shape, images.labels.counts()) == ((20, 1, 28, 28), {"1": 20})


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["1.1", "1.10", "1.0", "2.0"], ("1.0", "1.1", "1.10", "2.0")),
        (["007", "010", "7", "7.0"], ("007", "7", "010")),
        (["7", "7.0", "8.000000e+00", "9,0"], ("7", "8", "9")),
        (["7", "7.0", "7.5", "7.50"], ("7", "7.5", "7.50")),
        (["9", "\uff19", "\u096f", "8"], ("8", "9", "\u096f")),  # Full-width and Devanagari nines.
    ],
)
def test_labels_keep_their_spelling(cells, names):
    assert (
        read_images(
            write_rows(Path("t.csv"), table_rows(small_digits("train", 4)[0], cells), ";")
        ).labels.names
        == names
    )


def test_answers_hold_the_names_and_the_ids_as_given(cli, small, frames):
    names = np.array([f"a\xa0{n}\u200cb" for n in range(10)])
    train, test = (frame.assign(label=names[frame.label]) for frame in frames)
    fit_on(cli, small, train, test.drop(columns="label").assign(id=[f"{n:04}" for n in test.index]))
    out, _ = cli("predict", version(), "test.csv", "--format=kaggle")
    assert column(out, "id") == [f"{n:04}" for n in range(499)]
    assert set(column(out, "label")) <= set(names)


@pytest.mark.parametrize(("separator", "spelling"), [(",", '"{:,}"'), (";", "{:,}"), (";", "{:_}")])
def test_a_thousands_separator_is_never_taken_for_a_decimal_one(refused, separator, spelling):
    rows = table_rows(small_digits("train", 30)[0].astype(int) * 251, range(30))
    rows[1:] = [[spelling.format(int(cell)).replace("_", ".") for cell in row] for row in rows[1:]]
    assert "thousands separator" in refused("inspect", write_rows(Path("t.csv"), rows, separator))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_excels_unicode_text(encoding):
    pixels, labels = small_digits("train", 9)
    Path("t.txt").write_text(
        write_rows(Path("t.csv"), table_rows(pixels, labels), "\t").read_text(), encoding
    )
    assert np.array_equal(read_images("t.txt").pixels[:, 0], pixels)


def test_odd_tags_and_few_bits_in_many_still_give_the_digit(model):
    seven = Image.fromarray(255 - digits("test", 1)[0][0]).resize((200, 200))
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "seventy-two"
    # The maker's tag becomes the resolution's, which should hold a number.
    tags = exif.tobytes().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02")
    seven.transpose(Image.Transpose.ROTATE_90).save("odd.jpg", exif=tags)
    for bits in (10, 12):
        Image.fromarray(np.asarray(seven, np.uint16) << bits - 8).save(f"{bits}.tif")
    assert model.predict(".").labels == ["7"] * 3
