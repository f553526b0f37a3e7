import gzip
import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mnist_lit import UserError
from mnist_lit.sources.idx import BUNDLED_MNIST, find_splits, read_idx
from tests.digits import digits, write_idx

NAMES = ["{}-{}-idx{}-ubyte", "{}-{}.idx{}-ubyte", "emnist-letters-{}-{}-idx{}-ubyte.gz"]


def test_the_bundled_files_are_the_published_ones():
    sums = {
        p.name: hashlib.md5(gzip.decompress(p.read_bytes())).hexdigest()
        for p in BUNDLED_MNIST.glob("*.gz")
    }
    assert sums == {
        "train-images-idx3-ubyte.gz": "6bbc9ace898e44ae57da46a324031adb",
        "train-labels-idx1-ubyte.gz": "a25bea736e30d166cdddb491f175f624",
        "t10k-images-idx3-ubyte.gz": "2646ac647ad5339dbf082846283269ea",
        "t10k-labels-idx1-ubyte.gz": "27ae3e4e09519cfbb04c329615203637",
    }


@given(
    st.tuples(*[st.integers(1, 12)] * 3), st.sampled_from(NAMES), st.booleans(), st.integers(0, 99)
)
def test_any_array_comes_back_under_any_name(tmp_path_factory, shape, name, pack, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("idx")
    pixels, labels = rng.integers(0, 256, shape), rng.integers(1, 27, shape[0])
    write_idx(folder, "train", pixels, labels, name, pack)
    images = read_idx(find_splits(folder)["train"])
    assert np.array_equal(images.pixels[:, 0], pixels)
    assert [int(images.labels.names[code]) for code in images.labels.codes] == labels.tolist()


def test_several_sets_in_one_folder_need_a_prefix(tmp_path):
    for name in ("emnist-letters", "emnist-digits"):
        write_idx(tmp_path, f"{name}-test", *digits("train", 3))
    with pytest.raises(UserError, match="prefix"):
        find_splits(tmp_path)
    assert find_splits(tmp_path, "letters")["test"].name.startswith("emnist-letters")


def test_files_that_were_each_unpacked_into_a_folder(tmp_path):
    write_idx(tmp_path / "loose", "train", *digits("train", 3))
    for file in list((tmp_path / "loose").iterdir()):
        (tmp_path / "set" / file.name).mkdir(parents=True)
        file.rename(tmp_path / "set" / file.name / file.name)
    assert read_idx(find_splits(tmp_path / "set")["train"]).labels.names == ("0", "4", "5")
