import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from torchvision.datasets import FashionMNIST

from mnist_lit import FashionMNISTDataModule, UserError
from mnist_lit.data import fashion
from tests.digits import digits, needs_fashion, write_idx, write_table
from tests.training_runs import report, version

NAME = "{}-{}-idx{}-ubyte.gz"


def write_set(folder):
    for split in ("train", "t10k"):
        write_idx(folder, split, *digits("train", 40), NAME, pack=True)


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A mirror on loopback, and a machine that has no copy of its own."""
    write_set(tmp_path / "served")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.01,), daemon=True).start()
        sums = [
            (p.name, hashlib.md5(p.read_bytes()).hexdigest())
            for p in sorted(tmp_path.glob("served/*"))
        ]
        monkeypatch.setattr(FashionMNIST, "mirrors", [f"http://127.0.0.1:{mirror.server_port}/"])
        monkeypatch.setattr(FashionMNIST, "resources", sums)
        monkeypatch.setattr(fashion, "DEBIAN_FOLDER", tmp_path / "absent")
        monkeypatch.setattr(fashion, "user_cache_path", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield mirror
        mirror.shutdown()


def test_a_broken_download_does_not_poison_the_next(server, tmp_path):
    served = tmp_path / "served" / "train-images-idx3-ubyte.gz"
    whole = served.read_bytes()
    served.write_bytes(whole[:100])
    with pytest.raises(UserError, match="cannot download"):
        FashionMNISTDataModule().prepare_data()
    assert not list(tmp_path.glob("cache/**/train-images*"))
    served.write_bytes(whole)
    assert len(FashionMNISTDataModule().dataset.train) == 40


def test_offline_it_says_where_the_files_go(server, refused, tmp_path):
    server.shutdown()
    server.server_close()
    assert str(tmp_path / "cache" / "FashionMNIST" / "raw") in refused(
        "fit", "--data=FashionMNISTDataModule"
    )


@pytest.mark.parametrize("place", [".", "FashionMNIST/raw"])
def test_files_that_are_there_are_used(server, tmp_path, place):
    write_set(tmp_path / "root" / place)
    assert (
        FashionMNISTDataModule("root").files()["train"].parent.samefile(tmp_path / "root" / place)
    )


def test_mnist_under_the_same_root_is_not_taken_for_it(server, tmp_path):
    write_set(tmp_path / "root" / "MNIST" / "raw")
    assert "FashionMNIST" in FashionMNISTDataModule("root").files()["train"].parts


@needs_fashion
def test_the_defaults_train_well_and_classes_have_names(cli, tmp_path):
    out, _ = cli("fit", "--data=FashionMNISTDataModule", "--trainer.max_epochs=5")
    assert report()["test"]["accuracy"] > 0.87
    assert "Ankle boot" in out
    test = FashionMNISTDataModule().test_images
    write_table(tmp_path / "numbers.csv", test.pixels[:300], test.labels.codes[:300])
    cli("test", version(), "--data.test=numbers.csv")
    assert report(version() / "test_0")["test"]["accuracy"] > 0.83
