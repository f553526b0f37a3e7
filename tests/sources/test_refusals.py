import gzip
import struct
import zipfile

import numpy as np
import pytest

from mnist_lit.core import limits
from tests.digits import digits, small_digits, table_rows, write_idx, write_rows, write_table


@pytest.fixture
def rows():
    return table_rows(*small_digits("train", 30))


@pytest.mark.parametrize("column", [1, 20, 63])
@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("", "is empty"),
        ("z0", "no number"),
        ("NaN", "no finite"),
        ("-inf", "no finite"),
        ("1e99", "no finite"),
        ('"', ""),
    ],
)
def test_a_bad_cell_is_named_by_file_line_and_column(refused, tmp_path, rows, column, cell, cause):
    rows[4][column] = cell
    message = refused("inspect", write_rows(tmp_path / "bad.csv", rows))
    assert "bad.csv: line 5" in message
    assert cause in message
    assert not cause or f"column pixel{column - 1} " in message


@pytest.mark.parametrize("header", [0, 1])
@pytest.mark.parametrize("row", [1, 7, 30])
@pytest.mark.parametrize("change", [lambda r: r[:-1], lambda r: r[:9], lambda r: [*r, "0"]])
def test_a_short_or_long_row(refused, tmp_path, rows, header, row, change):
    rows[row] = change(rows[row])
    message = refused("inspect", write_rows(tmp_path / "t.csv", rows[1 - header :]))
    assert f"line {row + header} has {len(rows[row])} cells, not 65" in message


@pytest.mark.parametrize("label", ["", "nan", "?", "o"])
def test_a_missing_or_mistyped_label(refused, tmp_path, rows, label):
    rows[3][0] = label
    assert "line 4, column label" in refused("inspect", write_rows(tmp_path / "t.csv", rows))


def test_words_that_differ_only_in_case(refused, tmp_path):
    path = write_table(
        tmp_path / "t.csv", small_digits("train", 5)[0], ["cat", "dog", "cat", "Cat", "dog"]
    )
    assert "line 5, column label holds 'Cat', elsewhere spelled 'cat'" in refused("inspect", path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n\n,,\n", "is empty"),
        (b"label,a,b,c,d\n", "no rows of numbers"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<p>1,2,3,4,5</p>", "HTML page"),
        (b"ImageId,Label\n1,2\n2,0\n", "submission file"),
        ("label,é\n".encode("latin-1"), "not UTF-8"),
        (gzip.compress(b"1,2,3,4,5\n" * 500)[:-12], "truncated"),
        (b"1,2,3,4,5,6,7\n" * 3, "not a square image"),
        (struct.pack(">4B3I", 0, 0, 8, 3, 10, 28, 28) + bytes(99), "truncated"),
        (struct.pack(">4B3I", 0, 0, 8, 3, 2**32 - 1, 28, 28), "over the limit"),
        (struct.pack(">4B3I", 0, 0, 8, 3, 40_000_000, 28, 28), "over the limit"),
        (struct.pack(">4B3I", 0, 0, 8, 3, 1, 9999, 9999), "over the limit"),
        (struct.pack(">4BI", 0, 0, 8, 1, 2) + bytes(2), "a labels file has 1"),
        (b"0," * 600**2 + b"\n", "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_hold_no_images(refused, tmp_path, content, cause):
    (tmp_path / "data").write_bytes(content)
    message = refused("inspect", "data")
    assert message.startswith("error: data")
    assert cause in message


def test_a_missing_file_and_a_folder(refused, tmp_path):
    assert "No such file" in refused("inspect", "nothing.csv")
    assert "holds no pictures and no data files" in refused("inspect", tmp_path)


def test_a_zip_of_several_files(refused, tmp_path):
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        archive.writestr("train.csv", "1")
        archive.writestr("test.csv", "1")
    assert "'train.csv', 'test.csv'" in refused("inspect", "both.zip")


def test_filler_that_unpacks_to_too_much(refused, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EXPANSION_COUNTS_FROM", 2**20)
    (tmp_path / "t.gz").write_bytes(gzip.compress((b"0," * 784 + b"0\n") * 3000))
    assert "500 times its size" in refused("inspect", "t.gz")


def test_a_label_that_could_be_at_either_end(refused, tmp_path):
    path = write_table(tmp_path / "t.csv", digits("train", 30)[0], [0] * 30, header=False)
    assert "first or the last column" in refused("inspect", path)


def test_labels_that_are_no_classes(refused, tmp_path, monkeypatch):
    pixels, labels = small_digits("train", 30)
    fit = ["fit", "--data=CSVDataModule", "--data.train=t.csv"]
    write_table(tmp_path / "t.csv", pixels, np.arange(30) * 7)
    assert "nearly all distinct" in refused(*fit)
    write_table(tmp_path / "t.csv", pixels, [4] * 30)
    assert "single class" in refused(*fit)
    write_table(tmp_path / "t.csv", pixels)
    assert "no labels" in refused(*fit)
    write_table(tmp_path / "t.csv", pixels, labels)
    monkeypatch.setattr("mnist_lit.formats.labels.MAX_CLASSES", 5)
    assert "classes are over the limit" in refused(*fit)
    assert not (tmp_path / "lightning_logs").exists()


def test_one_stray_value_does_not_set_the_scale(refused, tmp_path):
    rows = table_rows(*digits("train", 30))
    rows[6][300] = "2555"
    assert "line 7, column pixel299 holds 2555" in refused(
        "inspect", write_rows(tmp_path / "t.csv", rows)
    )


def test_a_row_of_totals_is_no_image(refused, tmp_path):
    pixels = small_digits("train", 20)[0] / 16
    path = write_table(tmp_path / "t.csv", np.concatenate([pixels, pixels.sum(0)[None]]))
    assert "line 22" in refused("inspect", path)


def test_image_and_label_counts_that_differ(refused, tmp_path):
    pixels, labels = digits("train", 30)
    message = refused("inspect", write_idx(tmp_path, "train", pixels, labels[:29]))
    assert "30 images" in message
    assert "29 labels" in message
