"""Fashion-MNIST: found on this machine, or downloaded once."""

import socket
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from functools import cached_property
from http.client import HTTPException
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path
from torchvision.datasets import FashionMNIST
from torchvision.datasets.utils import download_url

from mnist_lit.data.idx_modules import IDXFolder
from mnist_lit.errors import UserError
from mnist_lit.files.idx import find_splits, labels_beside
from mnist_lit.files.image_format import ImageFormat
from mnist_lit.files.image_set import ImageSet
from mnist_lit.text import note

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
TORCHVISION_FOLDER = Path("FashionMNIST/raw")
_TIMEOUT_SECONDS = 5


class FashionMNISTDataModule(IDXFolder):
    def __init__(self, root: str | Path | None = None, **options: Any) -> None:
        """Zalando's pictures of clothes.

        Args:
            root: A folder of the four IDX files, or torchvision's root. Missing files are
                downloaded there. By default: ./data, Debian's package, then the user's cache.
        """
        super().__init__(**options)
        self.root = None if root is None else Path(root).expanduser()

    def prepare_data(self) -> None:
        self.files()

    def files(self) -> dict[str, Path]:
        home = (self.root or user_cache_path("mnist-lit")) / TORCHVISION_FOLDER
        usual = ["data" / TORCHVISION_FOLDER, DEBIAN_FOLDER, home]
        for folder in [home, self.root] if self.root else usual:
            # Only the folder itself: one below it may hold MNIST, whose files have these names.
            files = find_splits(folder, depth=0)
            if len(files) == 2 and all(map(labels_beside, files.values())):
                return files
        _download(home)
        return find_splits(home, depth=0)

    def read_test(self) -> ImageSet | None:
        images = super().read_test()
        return images and _with_class_names(images)

    def read_train(self) -> ImageSet:
        return _with_class_names(super().read_train())

    @cached_property
    def training_format(self) -> ImageFormat:
        return replace(super().training_format, numbered=True)


def _with_class_names(images: ImageSet) -> ImageSet:
    assert images.labels is not None
    known = {str(n): name for n, name in enumerate(FashionMNIST.classes)}
    if not set(images.labels.names) <= set(known):
        raise UserError(f"{images.path} is not Fashion-MNIST: its labels are not 0 to 9.")
    names = tuple(known[number] for number in images.labels.names)
    return replace(images, labels=replace(images.labels, names=names))


def _download(folder: Path) -> None:
    """Move each file into place only after torchvision has checked its sum."""
    note(f"Downloading Fashion-MNIST to {folder}")
    timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_TIMEOUT_SECONDS)  # torchvision sets none.
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as staging, redirect_stdout(sys.stderr):
            for name, md5 in FashionMNIST.resources:
                if not (folder / name).exists():
                    download_url(FashionMNIST.mirrors[0] + name, staging, name, md5)
                    (Path(staging) / name).replace(folder / name)
    except (OSError, RuntimeError, HTTPException) as error:
        names = ", ".join(name for name, _ in FashionMNIST.resources)
        raise UserError(
            f"cannot download Fashion-MNIST ({error}).\nPut {names} in {folder}, name their "
            "folder with --data.root, or install Debian's dataset-fashion-mnist."
        ) from error
    finally:
        socket.setdefaulttimeout(timeout)
