"""The same images come back from every kind of source."""

import gzip
import io
import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

from mnist_lit.sources.read import read_images, read_parts
from mnist_lit.sources.reading import Reading
from tests.digits import coloured, digits, idx_bytes, write_folder, write_idx, write_table

PIXELS, LABELS = digits("train", 30)


def assert_holds(images, pixels, labels, in_order=True):
    found = zip(
        images.pixels.tolist(),
        np.array(images.labels.names)[images.labels.codes].tolist(),
        strict=True,
    )
    wanted = zip(
        (pixels if pixels.ndim == 4 else pixels[:, None]).tolist(), map(str, labels), strict=True
    )
    assert list(found) == list(wanted) if in_order else sorted(found) == sorted(wanted)


@settings(max_examples=60)
@given(
    st.booleans(),
    st.sampled_from(["first", "last", "flat first", "flat last"]),
    st.sampled_from(
        [lambda y: y, lambda y: y[:, None], lambda y: np.eye(10)[y], lambda y: y.astype(str)]
    ),
    st.sampled_from(["x_{} y_{}", "{}_images {}_labels", "X{} Y{}", "python", "tensors", "npy"]),
)
def test_arrays_in_any_usual_form(is_colour, order, spell, form):
    pixels = coloured(PIXELS) if is_colour else PIXELS[:, None]
    array = pixels.transpose(0, 2, 3, 1) if "last" in order else pixels
    array, labels = array.reshape(30, -1) if "flat" in order else array, spell(LABELS)
    if form in ("python", "tensors"):
        source = torch.tensor(array) if form == "tensors" else array, labels
    elif form == "npy":
        np.save(source := "x_train.npy", array)
        np.save("y_train.npy", labels)
    else:
        arrays = {
            name.format(part.title() if "X" in form else part): values[: 30 - n]
            for n, part in enumerate(["train", "val", "test"])
            for name, values in zip(form.split(), (array, labels), strict=True)
        }
        np.savez_compressed(source := "set.npz", **arrays)
        assert_holds(read_parts(source, Reading())["val"], pixels[:29], LABELS[:29])
    assert_holds(read_images(source), pixels, LABELS)


@pytest.mark.parametrize("top", ["", "archive/"])
def test_class_folders_with_splits_and_stray_files(top):
    for part, count in (("Train", 30), ("validation", 20), ("test", 10)):
        write_folder(Path(f"set/{top}{part}"), PIXELS[:count], LABELS[:count])
    for stray in (
        "Train/1/Thumbs.db",
        "Train/1/._a.png",
        "Train/.ipynb_checkpoints/a.png",
        "README.txt",
    ):
        (path := Path(f"set/{top}{stray}")).parent.mkdir(exist_ok=True)
        path.write_text("stray")
    parts = read_parts("set", Reading())
    for part, count in (("train", 30), ("val", 20), ("test", 10)):
        assert_holds(parts[part], PIXELS[:count], LABELS[:count], in_order=False)


@settings(max_examples=60)
@given(
    st.sampled_from(["L", "RGB", "P", "RGBA", "CMYK", "1"]),
    st.sampled_from(["JPEG", "PNG"]),
    st.sampled_from([None, 1, 3, 6]),
    st.booleans(),
)
def test_tiny_pictures_are_read_as_pillow_reads_them(mode, kind, orientation, is_progressive):
    assume((mode, kind) not in {("P", "JPEG"), ("RGBA", "JPEG"), ("CMYK", "PNG")})
    exif = Image.Exif()
    exif.update({ExifTags.Base.Orientation: orientation} if orientation else {})
    options = {"exif": exif} if orientation else {}
    Path("set/a").mkdir(parents=True, exist_ok=True)
    picture = Image.fromarray(coloured(PIXELS)[0].transpose(1, 2, 0)).convert(mode)
    picture.save("set/a/picture.png", kind, progressive=is_progressive, **options)
    with Image.open("set/a/picture.png") as opened:
        wanted = np.asarray(ImageOps.exif_transpose(opened).convert("RGB")).transpose(2, 0, 1)
    found = np.broadcast_to(read_images("set").pixels[0], wanted.shape)
    np.testing.assert_allclose(found, wanted, atol=2 * (kind == "JPEG"))


def test_mixed_sizes_formats_and_modes_come_to_one_size(cli, refused):
    for n, (mode, ending) in enumerate(
        [("RGB", "jpg"), ("L", "png"), ("RGBA", "png"), ("P", "gif"), ("CMYK", "tif")] * 2
    ):
        Path(f"set/{n % 2}").mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(coloured(PIXELS)[n].transpose(1, 2, 0)).resize((400 + 9 * n, 400))
        picture.convert(mode).save(f"set/{n % 2}/{n}.{ending}")
    facts = json.loads(cli("inspect", "set", "--json", "--preview=p.png")[0])
    assert (facts["rows"], facts["channels"], facts["height"], facts["width"]) == (10, 3, 46, 50)
    assert "10 of 20x30 in colour" in cli("inspect", "set", "--data.image_shape=[20,30]")[0]
    assert "over the limit" in refused("inspect", "set", "--data.image_shape=[900,900]")
    Path("set/1/cut.png").write_bytes(Path("set/1/1.png").read_bytes()[:200])
    assert "cut.png" in refused("inspect", "set")


@pytest.mark.parametrize(
    "lines",
    ["file;Class|images/{n}.png;{label}", "My list||id,label|{n},{label}", "{label}\t{n}.PNG"],
)
@pytest.mark.parametrize(
    ("source", "table"), [("set", None), ("set/list.csv", None), ("set/images", "set/list.csv")]
)
def test_pictures_beside_a_table(lines, source, table):
    Path("set/images").mkdir(parents=True)
    for n, image in enumerate(PIXELS):
        Image.fromarray(image).save(f"set/images/{n}.png")
    *head, row = lines.split("|")
    Path("set/list.csv").write_text(
        "\n".join([*head, *(row.format(n=n, label=y) for n, y in enumerate(LABELS))])
    )
    assert_holds(read_images(source, Reading(labels_file=table and Path(table))), PIXELS, LABELS)


def test_a_torchvision_data_set():
    write_folder(Path("set"), coloured(PIXELS), [f"class {label}" for label in LABELS])
    expected = read_images("set")
    for transform, top in ((None, 1), (ToTensor(), 255)):
        images = read_images(ImageFolder("set", transform))
        assert images.labels.counts() == expected.labels.counts()
        assert images.pixel_sum * top == pytest.approx(expected.pixel_sum)


def test_parquet_with_pixel_columns_or_with_pictures():
    pd.read_csv(write_table(Path("t.csv"), PIXELS, LABELS)).to_parquet("columns.parquet")
    assert_holds(read_images("columns.parquet"), PIXELS, LABELS)
    files = [io.BytesIO() for _ in PIXELS]
    for file, image in zip(files, PIXELS, strict=True):
        Image.fromarray(image).save(file, "PNG")
    names = {"info": {"features": {"label": {"names": list("abcdefghij"), "_type": "ClassLabel"}}}}
    columns = {
        "image": [{"bytes": file.getvalue(), "path": None} for file in files],
        "label": LABELS,
    }
    pq.write_table(
        pa.table(columns, metadata={"huggingface": json.dumps(names)}), "pictures.parquet"
    )
    assert_holds(read_images("pictures.parquet"), PIXELS, ["abcdefghij"[label] for label in LABELS])


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_a_table_in_colour(axes):
    path = write_table(Path("t.csv"), coloured(PIXELS).transpose(axes), LABELS)
    assert_holds(read_images(path), coloured(PIXELS), LABELS)


@pytest.mark.parametrize("spell", [lambda row: " ".join(map(str, row)), str])
def test_all_pixels_in_one_cell_and_a_usage_column(spell):
    cells = [spell(image.ravel().tolist()) for image in PIXELS]
    usage = ["Training"] * 20 + ["PublicTest"] * 4 + ["PrivateTest"] * 6
    pd.DataFrame({"emotion": LABELS, "pixels": cells, "Usage": usage}).to_csv("t.csv", index=False)
    parts = read_parts("t.csv", Reading())
    for part, rows in (("train", slice(20)), ("val", slice(20, 24)), ("test", slice(24, 30))):
        assert_holds(parts[part], PIXELS[rows], LABELS[rows])


@pytest.mark.parametrize("options", [{"header": False, "index": False}, {"index": False}, {}])
def test_labels_in_a_file_of_their_own(refused, options):
    write_table(Path("t.csv"), PIXELS, header=False)
    pd.DataFrame({"y": LABELS}).to_csv("y.csv", **options)
    assert_holds(read_images("t.csv", Reading(labels_file=Path("y.csv"))), PIXELS, LABELS)
    pd.DataFrame({"y": LABELS[:29]}).to_csv("y.csv", **options)
    assert "29 labels" in refused("inspect", "t.csv", "--data.labels=y.csv")


def test_idx_files_as_kannada_mnist_qmnist_and_emnist_publish_them():
    for folder in ("kannada", "qmnist"):
        Path(folder).mkdir()
    for name in ("kannada_MNIST_train", "dig_MNIST"):
        Path(f"kannada/X_{name}-idx3-ubyte.gz").write_bytes(gzip.compress(idx_bytes(PIXELS)))
        Path(f"kannada/y_{name}-idx1-ubyte.gz").write_bytes(gzip.compress(idx_bytes(LABELS)))
    Path("qmnist/qmnist-train-images-idx3-ubyte").write_bytes(idx_bytes(PIXELS))
    rich = np.column_stack([LABELS, np.full((30, 7), 300)]).astype(">i4")
    Path("qmnist/qmnist-train-labels-idx2-int").write_bytes(
        struct.pack(">4B2I", 0, 0, 12, 2, 30, 8) + rich.tobytes()
    )
    for folder in ("kannada", "qmnist"):
        assert_holds(read_images(folder), PIXELS, LABELS)
    write_idx(Path("emnist"), "emnist-letters-train", PIXELS, LABELS + 10)
    Path("emnist/emnist-letters-mapping.txt").write_text(
        "".join(f"{n} {64 + n} {96 + n}\n" for n in range(1, 27))
    )
    assert_holds(read_images("emnist"), PIXELS, ["JKLMNOPQRS"[label] for label in LABELS])


def test_labels_that_are_bytes(refused):
    names = np.array(["é", "ü"])[LABELS % 2]
    np.savez("set.npz", x=PIXELS, y=np.char.encode(names, "utf-8"))
    assert_holds(read_images("set.npz"), PIXELS, names)
    np.savez("set.npz", x=PIXELS, y=np.char.encode(names, "latin-1"))
    assert "not UTF-8" in refused("inspect", "set.npz")


@pytest.mark.parametrize("form", ["csv", "idx"])
def test_the_files_that_macos_adds_are_passed_over(form):
    for split in ("train", "test"):
        write_idx(Path("idx"), split, PIXELS, LABELS)
        Path("csv").mkdir(exist_ok=True)
        write_table(Path(f"csv/{split}.csv"), PIXELS, LABELS)
    for path in list(Path(form).iterdir()):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\x16\7" + bytes(99))
    assert_holds(read_parts(form, Reading())["test"], PIXELS, LABELS)


def test_parquet_shards_are_read_by_their_metadata(refused):
    features = {"picture": {"_type": "Image"}, "kind": {"names": list("abcdefghij")}}
    Path("set/data").mkdir(parents=True)
    shards = {"train-00000-of-00002": slice(12), "train-00001-of-00002": slice(12, 22)}
    for name, rows in {**shards, "test-00000-of-00001": slice(22, 30)}.items():
        files = [{"bytes": png(image), "path": "a.png"} for image in PIXELS[rows]]
        columns = {"bbox": [[1, 2, 3, 4]] * len(files), "mask": files[::-1], "picture": files}
        columns |= {"label": LABELS[rows] % 2, "kind": LABELS[rows]}
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.table(columns, metadata=metadata), f"set/data/{name}.parquet")
    parts, names = read_parts("set", Reading()), np.array(list("abcdefghij"))[LABELS]
    assert_holds(parts["train"], PIXELS[:22], names[:22])
    assert_holds(parts["test"], PIXELS[22:], names[22:])
    Path("set/data/train-00001-of-00002.parquet").unlink()
    assert "one of 2 shards" in refused("inspect", "set")


def test_a_number_in_a_files_name_makes_it_no_shard():
    for split, count in (("train", 30), ("test", 10)):
        pd.DataFrame({"x": PIXELS[:count].tolist(), "y": LABELS[:count]}).to_parquet(
            f"cifar10_{split}.parquet"
        )
    assert {split: len(s) for split, s in read_parts(".", Reading()).items()} == {
        "train": 30,
        "test": 10,
    }


def test_boxes_before_the_pixels_are_no_images():
    frame = pd.DataFrame({"bbox": [[1, 2, 3, 4]] * 30, "x": PIXELS.tolist(), "label": LABELS})
    frame.to_parquet("t.parquet")
    assert_holds(read_images("t.parquet"), PIXELS, LABELS)


@pytest.mark.parametrize("value", [bytes(2**20), [0] * 2**18], ids=["bytes", "list"])
def test_a_parquet_file_of_one_repeated_value_is_refused(refused, value):
    chunks = pa.chunked_array([pa.array([value] * 20)] * 10)
    pq.write_table(
        pa.table({"image": chunks}),
        "t.parquet",
        compression="zstd",
        dictionary_pagesize_limit=2**22,
    )
    assert "500 times its size" in refused("inspect", "t.parquet")


@pytest.mark.parametrize("side", [8100, 14_000])
def test_a_huge_picture_is_refused_before_it_is_decoded(refused, side):
    write_folder(Path("set"), PIXELS, LABELS)
    Image.new("1", (side, side)).save("set/1/huge.png")
    assert "huge.png (it is over the limit of 64,000,000 pixels" in refused("inspect", "set")


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def saved(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x89HDF\r\n\x1a\n" + bytes(99), "HDF5"),
        (b"MATLAB 5.0 MAT-file" + bytes(99), "MATLAB"),
        (b"5 153:3 154:18 155:18\n0 128:51 129:159\n", "LIBSVM"),
        (b"\x80\x04" + bytes(99), "pickle"),
        (b"PAR1" + bytes(99), "damaged"),
        (saved(np.array([{}, {}])), "Python objects"),
        (saved(PIXELS)[:999], "truncated"),
        (
            saved(PIXELS).replace(b"(30, 28, 28), }      ", b"(99999999, 28, 28), }"),
            "over the limit",
        ),
        (saved(PIXELS * np.nan), "NaN"),
        (saved(PIXELS).replace(b"28), }", b"28 , }"), "damaged"),
        (saved(PIXELS).replace(b"'shape'", b"[shape]"), "damaged"),
        (saved(PIXELS).replace(b"(30, ", b"(-3, "), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named_for_what_it_is(refused, content, cause):
    Path("data").write_bytes(content)
    assert cause in refused("inspect", "data")
