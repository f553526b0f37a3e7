import gzip
import io
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mnist_lit import UserError
from mnist_lit.sources import csv_lines
from mnist_lit.sources.read import read_images
from mnist_lit.sources.reading import Reading
from tests.digits import digits, small_digits, table_rows, write_rows, write_table

WORDS = np.array(
    ["zero", "um", "dois", "três", "quatro", "cinco", "seis", "NA x", "o, oito", "nove"]
)
SPELLINGS = {
    "whole": (255, 0, "{:.0f}"),
    "point zero": (255, 0, "{:.1f}"),
    "scientific": (255, 0, "{:.18e}"),
    "sixteen": (16, 0, "{:.0f}"),
    "unit": (1, 0, "{:.3f}"),
    "signed": (2, -1, "{:.3f}"),
}


def names_of(images):
    return [images.labels.names[code] for code in images.labels.codes]


@st.composite
def layouts(draw):
    def pick(*choices):
        return draw(st.sampled_from(choices))

    return {
        "separator": pick(",", ";", "\t", " ", ", "),
        "spelling": pick(*SPELLINGS),
        "labels": pick("numbers", "gaps", "floats", "words", "letters", "one-hot", None),
        "header": pick(None, "named", "upper", "numbered"),
        "end": pick("\n", "\r\n", "\r"),
        "pack": pick(None, "gz", "zip"),
        **{
            key: draw(st.booleans())
            for key in ("first", "index", "quoted", "bom", "trailing", "title", "blanks", "comma")
        },
    }


def write_layout(pixels, labels, layout):
    """Return the file's path, and the values and class names that it holds."""
    span, low, spelling = SPELLINGS[layout["spelling"]]
    rows = [[spelling.format(v / 255 * span + low) for v in image.ravel()] for image in pixels]
    values = np.array(rows, float).reshape(pixels.shape)
    separator, kind = layout["separator"], layout["labels"]
    if layout["comma"] and (separator in (";", "\t") or layout["quoted"]):
        rows = [[cell.replace(".", ",") for cell in row] for row in rows]
    names = {
        "gaps": 3 * labels + 1,
        "words": WORDS[labels],
        "letters": np.array(list("aAbBcdefgh"))[labels],
    }
    names = [str(name) for name in names.get(kind, labels)]
    cells = {
        "floats": [[f"{name}.0"] for name in names],
        "one-hot": np.eye(10, dtype=int)[labels].astype(str).tolist(),
        None: [[] for _ in names],
    }.get(kind, [[name] for name in names])
    label_names = (
        [f"label_{n}" for n in range(10)] if kind == "one-hot" else ["label"][: bool(kind)]
    )
    rows = [[f"pixel{n}" for n in range(pixels[0].size)], *rows]
    rows = [
        extra + row if layout["first"] else row + extra
        for extra, row in zip([label_names, *cells], rows, strict=True)
    ]
    if layout["header"] == "numbered":
        rows[0] = [str(n) for n in range(len(rows[0]))]
    if layout["header"] == "upper":
        rows[0] = [name.upper() for name in rows[0]]
    if layout["index"]:
        rows = [[str(n - 1) if n else "id", *row] for n, row in enumerate(rows)]
    lines = [
        separator.join(f'"{c}"' if layout["quoted"] or " " in c or "o," in c else c for c in row)
        + separator * layout["trailing"]
        for row in rows[0 if layout["header"] else 1 :]
    ]
    if layout["blanks"]:
        lines[2:2] = ["", separator * 3]
    text = layout["end"].join(["My digits", ""] * layout["title"] + lines) + layout["end"]
    content = text.encode("utf-8-sig" if layout["bom"] else "utf-8")
    if layout["pack"] == "zip":
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            archive.writestr("digits.csv", content)
        content = buffer.getvalue()
    path = Path("table.csv")
    path.write_bytes(gzip.compress(content) if layout["pack"] == "gz" else content)
    return path, values, names if kind else None


def assert_holds(images, values, names):
    np.testing.assert_allclose(images.pixels[:, 0], values, rtol=1e-6)
    assert (images.labels and names_of(images)) == names


@settings(max_examples=250)
@given(layouts(), st.integers(0, 200))
def test_digits_come_back_equal_from_any_layout(layout, start):
    pixels, labels = (array[start:] for array in digits("train", start + 30))
    path, values, names = write_layout(pixels[:, ::3, ::3], labels, layout)
    assert_holds(read_images(path), values, names)


@settings(max_examples=400)
@given(layouts(), st.integers(3, 9), st.integers(13, 40), st.integers(0, 2**32))
def test_noise_comes_back_equal_or_is_refused_with_the_cause(layout, side, rows, seed):
    rng = np.random.default_rng(seed)
    pixels = rng.integers(0, 256, (rows, side, side))
    path, values, names = write_layout(pixels, rng.permutation(rows) % 10, layout)
    try:
        images = read_images(path)
    except UserError as error:
        assert "--data.label_column" in str(error)
    else:
        assert_holds(images, values, names)


def test_a_file_sorted_by_class_is_judged_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_lines, "_BLOCK_CHARACTERS", 2000)
    pixels, labels = small_digits("train", 500)
    order = np.argsort(labels)
    names = [str(label) if label < 8 else "AB"[label - 8] for label in labels[order]]
    rows = [row[1:] + row[:1] for row in table_rows(pixels[order], names, header=False)]
    images = read_images(write_rows(tmp_path / "t.csv", rows))
    assert_holds(images, pixels[order], names)
    assert images.pixels.dtype == np.uint8
    assert images.places.tolist() == list(range(1, 501))


def test_lines_count_titles_and_empty_rows(tmp_path):
    rows = table_rows(*small_digits("train", 3))
    path = write_rows(tmp_path / "t.csv", [["Title", "", ""], [], *rows[:2], ["", ""], *rows[2:]])
    assert read_images(path).places.tolist() == [4, 6, 7]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda f: f[sorted(f.columns)],
        lambda f: f.sample(frac=1, axis=1, random_state=0),
        lambda f: f.assign(Usage="Public"),
        lambda f: f.assign(filename=[f"{n}.png" for n in f.index]),
        lambda f: f.assign(**{"": ""})[["label", "", *f.columns[1:]]],
        lambda f: f.rename(columns={"label": "Ziffer"}),
        lambda f: f.reset_index().rename(columns={"index": "Unnamed: 0"}),
        lambda f: pd.get_dummies(f, columns=["label"]),
        lambda f: f.set_axis([0, *range(64)], axis=1),
        lambda f: f.set_axis(["# label", *f.columns[1:]], axis=1),
    ],
)
def test_tables_as_pandas_writes_them(tmp_path, arrange):
    pixels, labels = small_digits("train", 40)
    frame = pd.read_csv(write_table(tmp_path / "clean.csv", pixels, labels))
    arrange(frame).to_csv(tmp_path / "t.csv", index=False)
    assert_holds(read_images(tmp_path / "t.csv"), pixels, list(map(str, labels)))


def test_a_first_row_that_pandas_made_into_a_header_is_no_image(tmp_path):
    pixels, labels = digits("train", 20)
    write_table(tmp_path / "t.csv", pixels, labels, header=False)
    pd.read_csv(tmp_path / "t.csv").to_csv(tmp_path / "t.csv", index=False)
    assert_holds(read_images(tmp_path / "t.csv"), pixels[1:], list(map(str, labels[1:])))


def test_options_override_the_rules(tmp_path):
    pixels = small_digits("train", 20)[0][:, :6]
    path = write_table(tmp_path / "t.csv", pixels, [0] * 20, header=False)
    for column in (0, "0", "first"):
        assert_holds(read_images(path, Reading(column, (6, 8))), pixels, ["0"] * 20)


def test_an_empty_label_column_means_no_labels(tmp_path):
    pixels, _ = small_digits("train", 5)
    rows = table_rows(pixels, [""] * 5)
    for arranged in (rows, [row[1:] + row[:1] for row in rows]):
        assert_holds(read_images(write_rows(tmp_path / "t.csv", arranged)), pixels, None)


def test_a_space_after_each_comma(tmp_path):
    pixels, labels = small_digits("train", 20)
    path = write_rows(tmp_path / "t.csv", table_rows(pixels, labels), ", ")
    assert_holds(read_images(path), pixels, list(map(str, labels)))


def test_an_accent_is_the_same_however_it_is_encoded(tmp_path):
    path = write_table(tmp_path / "t.csv", small_digits("train", 2)[0], ["tr\u00eas", "tre\u0302s"])
    assert read_images(path).labels.counts() == {"três": 2}


def test_an_index_and_a_one_hot_label_that_fill_a_square_are_no_pixels(tmp_path):
    pixels, labels = small_digits("train", 20)
    pixels = pixels[:, 2:7, 2:7]
    table = np.column_stack([range(20), pixels.reshape(20, 25), np.eye(10)[labels]])  # 6x6 wide
    np.savetxt(tmp_path / "t.csv", table, "%d", ",")
    assert_holds(read_images(tmp_path / "t.csv"), pixels, list(map(str, labels)))
