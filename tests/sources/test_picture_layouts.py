"""Folders of pictures as people publish them. Each picture's brightness says what it is."""

import json
import re
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from mnist_lit import UserError
from mnist_lit.sources.read import read_images, read_parts
from mnist_lit.sources.reading import Reading

SPLITS, CLASSES = ["train", "val", "test", "all"], ["cat", "dog", "bus", "car", "train"]
PETS = CLASSES[:2]


def write(pattern, split, classes=PETS, count=4, root="set"):
    """Pictures at `pattern`, with {c} for the class and {n} for a number. Return path and class."""
    written = []
    for n in range(count * len(classes)):
        name = classes[n % len(classes)]
        (path := Path(root, pattern.format(c=name, n=n))).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 50 * SPLITS.index(split) + 10 * CLASSES.index(name)).save(path)
        written.append((path, name))
    return written


def table(path, header, row, written, **values):
    lines = [
        row.format(
            name=p.name, stem=p.stem, c=c, n=n, cat=int(c == "cat"), dog=int(c == "dog"), **values
        )
        for n, (p, c) in enumerate(written)
    ]
    Path("set", path).write_text("\n".join([header] * bool(header) + lines) + "\n", "utf-8")


def read(source="set", **options):
    """Each split's count, negative without labels. Every picture must be in its place."""
    counts = {}
    for split, images in read_parts(source, Reading(**options)).items():
        levels = (images.pixels[:, 0, 0, 0].astype(int) + 5) // 10
        assert {SPLITS[level // 5] for level in levels} == {split}
        if labels := images.labels:
            assert [labels.names[n] for n in labels.codes] == [CLASSES[n % 5] for n in levels]
        counts[split] = len(images) * (1 if labels else -1)
    return counts


BOTH = {"train": 8, "test": 8}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("trainset/{c}", "testset/{c}"),
        ("trainingSet/trainingSet/{c}", "testSet/{c}"),
        ("TrainData/{c}", "TestData/{c}"),
        ("seg_train/seg_train/{c}", "seg_test/seg_test/{c}"),
        ("trainval/{c}", "test/{c}"),
        ("train/{c}", "eval/{c}"),
        ("{c}/train", "{c}/test"),
        ("{c}", "test/{c}"),
        ("{c}_train", "{c}_test"),
        ("archive/Training Images/{c}/raw", "archive/Testing Images/{c}"),
        ("images/pets_train/{c}", "images/pets_test/{c}"),
    ],
)
def test_splits_by_any_usual_name_and_at_any_depth(train, test):
    write(train + "/{n}.png", "train")
    write(test + "/{n}.png", "test")
    assert read() == BOTH


@settings(max_examples=40)
@given(
    st.sampled_from(["{s}/{c}", "{c}/{s}", "{s}/{s}/{c}", "data/{s}/images/{c}", "{s}/{c}/images"]),
    st.sampled_from(["{}", "{}set", "{}_data", "my_{}", "{}1", "{} images"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.sampled_from([["train", "test"], ["train", "val"], ["train", "val", "test"]]),
)
def test_any_mix_of_names_and_nesting(tmp_path_factory, nesting, spelling, case, splits):
    root = tmp_path_factory.mktemp("set")
    for split in splits:
        write(nesting.replace("{s}", case(spelling.format(split))) + "/{n}.png", split, root=root)
    assert read(root) == dict.fromkeys(splits, 8)


@pytest.mark.parametrize("inner", ["", "steam/"])
def test_a_train_among_other_things_is_a_class(inner):
    write("{c}/{n}.png", "all", ["bus", "car"])
    write("train/" + inner + "{n}.png", "all", ["train"])
    write("train/" + inner.replace("steam", "diesel") + "a{n}.png", "all", ["train"])
    assert read() == {"all": 16}


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("metadata.csv", "file_name,label", "{name},{c}"),
        ("metadata.jsonl", "", '{{"file_name": "{name}", "label": "{c}", "text": "a, b"}}'),
        ("_classes.csv", "filename, cat, dog", "{name}, {cat}, {dog}"),
    ],
)
def test_a_table_in_each_splits_folder(name, header, row):
    for folder, split in (("train", "train"), ("valid", "val"), ("test", "test")):
        written = write(folder + "/{n}.png", split, PETS[:: -1 if split == "test" else 1])
        table(f"{folder}/{name}", header, row, written)
    assert read() == {**BOTH, "val": 8}


def test_one_table_for_both_splits():
    written = write("train/a{n}.png", "train") + write("test/b{n}.png", "test")
    table("labels.csv", "id,label", "{stem},{c}", written)
    assert read() == read("set/labels.csv") == read(labels_file=Path("set/labels.csv")) == BOTH


def test_labels_in_file_names():
    write("train/{c}.{n}.jpg", "train")
    write("test1/{n}.jpg", "test")
    assert read() == {"train": 8, "test": -8}
    write("{c}_{n}.jpg", "all", root="flat")
    assert read("flat") == {"all": 8}


def test_a_cameras_file_names_are_no_labels():
    write("IMG_{n}.jpg", "all")
    write("DSC{n}.jpg", "all")
    assert read() == {"all": -16}


def test_tiny_imagenet():
    for name in PETS:
        written = write("train/{c}/images/{c}_{n}.JPEG", "train", [name])
        table(f"train/{name}/{name}_boxes.txt", "", "{name}\t{n}\t10\t63\t5{n}", written)
    written = write("val/images/val_{n}.JPEG", "val")
    table("val/val_annotations.txt", "", "{name}\t{c}\t{n}\t32\t44\t6{n}", written)
    write("test/images/test_{n}.JPEG", "test")
    Path("set/wnids.txt").write_text("cat\ndog\n")
    Path("set/words.txt").write_text("cat\tcat, true cat\ndog\tdog\n")
    assert read() == {"train": 8, "val": 8, "test": -8}


@pytest.mark.parametrize(
    ("pattern", "header", "row"),
    [
        ("{n}.png", ",filename,label", "{n},{name},{c}"),
        ("{n}.png", "Unnamed: 0,image_id,label", "{n},{stem},{c}"),
        ("00{n}.bmp", "id,label", "{number},{c}"),
        (unicodedata.normalize("NFD", "é{n}.png"), "file,label", "é{number}.png,{c}"),
        ("{n}.png", "", "{name} {c}"),
    ],
)
def test_which_cell_names_the_picture(pattern, header, row):
    written = write("images/" + pattern, "all")[::-1]
    table("list.csv", header, row.replace("{number}", "@{n}"), written)
    text = Path("set/list.csv").read_text("utf-8")
    for n in range(8):
        text = text.replace(f"@{n}", str(7 - n))
    Path("set/list.csv").write_text(text, "utf-8")
    assert read() == read("set/list.csv") == {"all": 8}


def test_paths_and_labels_from_python():
    frame = pd.DataFrame(write("{n}.png", "all")[::-1], columns=["path", "label"])
    assert read(frame) == read((frame.path, frame.label)) == {"all": 8}
    frame.label.to_csv("y.csv", index=False)
    assert read(list(frame.path), labels_file=Path("y.csv")) == {"all": 8}
    assert read(frame.assign(path=[str(path.absolute()) for path in frame.path])) == {"all": 8}


@pytest.mark.parametrize(
    "header", ["source,label,confidence,file,note", "source,label,suggested,score,problem"]
)
def test_our_own_output_is_never_taken_for_labels(header):
    table("out.csv", header, "{c}/{name},{n},0.5,,", write("{c}/{n}.png", "all"))
    assert read() == {"all": 8}
    assert "left out: out.csv" in read_images("set").layout
    assert len(read_images("set", Reading(labels_file=Path("set/out.csv"))).labels.names) == 8


def test_answers_on_the_test_pictures_are_not_their_labels():
    write("train/{c}/a{n}.png", "train")
    table("mine.csv", "id,label", "{stem},cat", write("test/{n}.png", "test"))
    assert read() == {"train": 8, "test": -8}


def test_answers_beside_lists_are_not_labels_either():
    table("train.csv", "id,label", "{stem},{c}", write("images/a{n}.png", "train"))
    table("test.csv", "id", "{stem}", written := write("images/b{n}.png", "test"))
    table("out.csv", "id,label", "{stem},cat", written)
    assert read() == {"train": 8, "test": -8}


@pytest.mark.parametrize("name", ["labels.csv", "train_answers.csv"])
def test_labels_that_look_like_a_submission(name):
    written = write("{n}.png", "all", count=5)
    written[0][0].unlink()
    table(name, "ImageId,Label", "{stem},{c}", written[1:])
    assert len(read_images("set").labels.names) == 2


def test_tables_give_the_splits_of_class_folders():
    for split in ("train", "test"):
        written = write("{c}/" + split[:2] + "{n}.png", split)
        table(f"{split}.csv", ",Filename,Label,ClassName", "{n},{c}/{name},{dog},{c}", written)
    assert read() == BOTH


def test_a_flag_column_gives_the_splits():
    written = write("a{n}.png", "train") + write("b{n}.png", "val")
    table("labels.csv", "file,label,is_valid", "{name},{c},{stem}", written)
    text = Path("set/labels.csv").read_text()
    Path("set/labels.csv").write_text(re.sub(r",b\d", ",True", re.sub(r",a\d", ",False", text)))
    assert read() == {"train": 8, "val": 8}


def test_a_nested_copy_and_unlabelled_training_pictures_are_no_classes():
    for top in ("", "set/"):
        write(top + "train/{c}/{n}.png", "train")
        write(top + "train/unlabelled/{n}.png", "val")
        write(top + "test/{c}/{n}.png", "test")
    assert read() == BOTH
    assert "set/, a copy" in read_images("set").layout


def test_a_table_that_disagrees_with_the_folders(refused):
    written = write("{c}/{n}.png", "all")
    table("metadata.csv", "file,camera", "{name},nikon", written)
    text = Path("set/metadata.csv").read_text()
    Path("set/metadata.csv").write_text(text.replace("nikon", "canon", 4))
    message = refused("inspect", "set")
    assert "labels_from=folders gives 'cat', 'dog'" in message
    assert "labels_from=table gives 'canon', 'nikon' from metadata.csv" in message
    assert read(labels_from="folders") == {"all": 8}


def test_several_tables_are_all_read_and_must_agree(refused):
    written = write("{n}.png", "all", count=8)
    table("batch1.csv", "file,label", "{name},{c}", written[:8])
    assert "gives no label for" in refused("inspect", "set")
    table("batch2.csv", "file,label", "{name},{c}", written[8:])
    assert read() == {"all": 16}
    table("batch3.csv", "file,label", "{name},dog", written[:8])
    assert "'cat' in batch1.csv and 'dog' in batch3.csv" in refused("inspect", "set")


@pytest.mark.parametrize(
    ("mask", "glob"),
    [
        ("{n}.png", "*.jpg"),
        ("{n}_mask.jpg", "!*_mask*"),
        ("masks/{n}.png", "!*masks*"),
        ("{c} GT/{n}.png", "!* GT*"),
    ],
)
def test_masks_are_refused_with_the_cure(refused, mask, glob):
    write("{c}/{n}.jpg", "all")
    write("{c}/" + mask, "test")
    assert f"--data.files='{glob}'" in refused("inspect", "set")
    assert read(files=glob) == {"all": 8}


def test_an_unlabelled_folder_and_a_link_upwards_are_left_out_and_named():
    write("{c}/{n}.png", "all")
    write("unlabelled/{n}.png", "test")
    Path("set/cat/up").symlink_to("..")
    Path("set/dog/more").symlink_to("../cat")
    assert read() == {"all": 8}
    assert all(name in read_images("set").layout for name in ("unlabelled/", "cat/up", "dog/more"))


@pytest.mark.parametrize(
    ("patterns", "cure", "options"),
    [
        (["{c}/{n}.png", "test/{n}.png"], "labels_from=folders", {"files": "!test/*"}),
        (["{c}/{n}.png", "loose{n}.png"], "files='*/*'", {"files": "*/*"}),
        (
            ["a/{c}/{n}.png", "b/{c}/{n}.png"],
            "labels_from=subfolders",
            {"labels_from": "subfolders"},
        ),
        (["day1/{c}_{n}.png", "day2/{c}_{n}.png"], "labels_from=names", {"labels_from": "names"}),
    ],
)
def test_what_can_be_read_in_two_ways_is_refused_with_the_option(refused, patterns, cure, options):
    for pattern in patterns:
        write(pattern, "all")
    assert cure in refused("inspect", "set")
    assert read(**options)["all"] >= 8


def test_a_folder_beside_the_splits_is_not_dropped_unseen(refused):
    for folder in ("train", "test", "extra"):
        write(folder + "/{c}/{n}.png", folder.replace("extra", "val"))
    assert "extra/" in refused("inspect", "set")
    assert read(files="{train,test}/*") == BOTH


def test_a_submission_names_the_test_pictures_and_keeps_its_ids(cli):
    table("train.csv", "id,label", "{stem},{c}", write("train/00{n}.png", "train"))
    table("sample_submission.csv", "id,pet", "{stem},cat", write("test/00{n}.png", "test")[::-1])
    assert read() == {"train": 8, "test": -8}
    cli("fit", "set", "--preset=mnist-quick")
    predict = ["predict", "lightning_logs/version_0", "set/sample_submission.csv"]
    assert cli(*predict)[0].count("set/test/00") == 8
    lines = cli(*predict, "--format=kaggle")[0].splitlines()
    assert lines[0] == "id,pet"
    assert [line.split(",")[0] for line in lines] == ["id", *(f"00{7 - n}" for n in range(8))]


def test_every_broken_picture_is_named_and_can_be_skipped(cli, refused):
    written = write("train/{c}/{n}.png", "train") + write("test/{c}/{n}.png", "test")
    broken = [str(written[n][0]) for n in (0, 5, 9)]
    for path in broken:
        Path(path).write_bytes(Path(path).read_bytes()[:45])
    message = refused("inspect", "set")
    assert all(text in message for text in (*broken, "--data.skip_broken"))
    assert read(skip_broken=True) == {"train": 6, "test": 7}
    assert (
        broken[1]
        in json.loads(cli("inspect", "set", "--json", "--data.skip_broken=true")[0])["layout"]
    )


def test_a_list_that_names_a_missing_picture_says_which():
    written = write("{n}.png", "all")
    table("labels.csv", "file,label", "{name},{c}", written)
    written[2][0].unlink()
    with pytest.raises(UserError, match=r"line 4, column file holds '2\.png'"):
        read()


def test_the_working_size_is_the_median_whatever_the_order_of_the_files():
    sides = np.tile([20, 22, 24, 26, 28, 30, 32], 50)  # Every seventh is the smallest.
    Path("set/a").mkdir(parents=True)
    for n, side in enumerate(sides):
        Image.new("L", (side, side)).save(f"set/a/{n}.png")
    assert read_images("set").pixels.shape[2:] == (26, 26)
