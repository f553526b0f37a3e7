"""Other data goes through the training data's mapping, or is refused."""

import numpy as np
import pandas as pd
import pytest

from mnist_lit import FilesDataModule
from tests.digits import digits, small_digits, write_idx, write_table
from tests.training_runs import report, version

pytestmark = pytest.mark.usefixtures("without_pages")


@pytest.fixture
def trained(cli, small):
    cli("fit", *small)
    return report()["test"]


def scores_on(cli, path, *flags):
    cli("test", version(), f"--data.test={path}", *flags)
    return report(max(version().glob("test_*")))["test"]


@pytest.mark.parametrize("convert", [lambda p: p / 16, lambda p: p / 8 - 1, lambda p: p / 16 * 255])
def test_another_scale_is_converted(cli, trained, tmp_path, convert):
    pixels, labels = small_digits("test", 499)
    scores = scores_on(cli, write_table(tmp_path / "t.csv", convert(pixels), labels))
    assert scores["confusion"] == trained["confusion"]


def test_an_unclear_scale_is_refused_until_it_is_stated(cli, refused, trained, tmp_path):
    pixels, labels = small_digits("test", 499)
    path = write_table(tmp_path / "t.csv", pixels * 4, labels)
    assert "pixel_range" in refused("test", version(), f"--data.test={path}")
    assert scores_on(cli, path, "--data.pixel_range=[0,64]")["confusion"] == trained["confusion"]


def test_missing_classes_keep_their_places(cli, trained, tmp_path):
    pixels, labels = small_digits("test", 499)
    scores = scores_on(cli, write_table(tmp_path / "t.csv", pixels[labels > 6], labels[labels > 6]))
    assert scores["confusion"][7:] == trained["confusion"][7:]
    assert scores["classes"][0]["recall"] is None


def test_columns_are_matched_by_name_even_if_the_names_have_no_order(cli, small, tables):
    names = ["label"] + [a + b for a in "qwertzui" for b in "mnbvcxal"]
    for split in ("train", "test"):
        pd.read_csv(tables / f"{split}.csv").set_axis(names, axis=1).to_csv(
            f"{split}.csv", index=False
        )
    cli("fit", *small, "--data.train=train.csv", "--data.test=test.csv")
    pd.read_csv("test.csv").sample(frac=1, axis=1, random_state=0).to_csv("mixed.csv", index=False)
    assert scores_on(cli, "mixed.csv")["confusion"] == report()["test"]["confusion"]


def test_unseen_labels_and_other_sizes_are_refused_before_training(refused, small, tmp_path):
    pixels, labels = small_digits("test", 20)
    labels[4] = 11
    write_table(tmp_path / "t.csv", pixels, labels)
    assert "line 6 has a label unseen in training: '11'" in refused(
        "fit", *small, "--data.test=t.csv"
    )
    write_table(tmp_path / "t.csv", *digits("test", 20))
    assert "28x28, but the model was trained on 8x8" in refused("fit", *small, "--data.test=t.csv")
    assert not version().exists()


def test_test_rows_that_occur_in_training_are_reported(cli, small, tmp_path):
    parts = zip(small_digits("test", 50), small_digits("train", 7), strict=True)
    pixels, labels = (np.concatenate(part) for part in parts)
    write_table(tmp_path / "t.csv", pixels / 16, labels)
    out, _ = cli("fit", *small, "--data.test=t.csv")
    assert "7 of the 57 test images also occur in the training data" in out


def test_transposed_files_give_the_same_model(cli, small, trained, tmp_path):
    for split, count in (("train", 1000), ("test", 499)):
        pixels, labels = small_digits(split, count)
        path = write_idx(tmp_path / "idx", split, pixels.swapaxes(1, 2), labels)
    cli("fit", *small, "--data=IDXDataModule", "--data.root=idx", "--data.transpose=true")
    assert report(1)["test"]["confusion"] == trained["confusion"]
    out, _ = cli("predict", version(1), path)
    predicted = np.array([int(line.split(",")[1]) for line in out.splitlines()[1:]])
    assert (predicted == labels).sum() == trained["correct"]


def test_samples_hold_every_class_of_a_file_that_counts_through_them():
    data = FilesDataModule(val_fraction=0)
    data.train = digits("train", 27_000)[0], np.arange(27_000) % 10
    assert len(data.image_format.class_means) == 10
    assert len(data.split("train").sample(values=2_200_000).gather()[1].unique()) == 10
