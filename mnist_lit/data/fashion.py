"""Fashion-MNIST: found on this machine, or downloaded once."""

import socket
import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from http.client import HTTPException
from pathlib import Path
from typing import Unpack

from platformdirs import user_cache_path

from mnist_lit.core.errors import UserError
from mnist_lit.core.signatures import spelled_out
from mnist_lit.core.text import note
from mnist_lit.data.base import DataOptions
from mnist_lit.data.dataset import Part
from mnist_lit.data.idx_modules import IDXFolder
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import ImageSet
from mnist_lit.sources.idx import find_splits
from mnist_lit.sources.naming import labels_beside

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
TORCHVISION_FOLDER = Path("FashionMNIST/raw")
_TIMEOUT_SECONDS = 5


@spelled_out(IDXFolder)
class FashionMNISTDataModule(IDXFolder):
    finds_related = False

    def __init__(self, root: str | Path | None = None, **options: Unpack[DataOptions]) -> None:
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
        target = (self.root or user_cache_path("mnist-lit")) / TORCHVISION_FOLDER
        usual = ["data" / TORCHVISION_FOLDER, DEBIAN_FOLDER, target]
        if not (files := whole_set_in([target, self.root] if self.root else usual)):
            _download(target)
        return files or find_splits(target, depth=0)

    def read(self, part: Part) -> ImageSet | None:
        images = super().read(part)
        return images and _with_class_names(images)

    def _format_of_training_data(self) -> ImageFormat:
        return replace(super()._format_of_training_data(), numbered=True)


def whole_set_in(folders: list[Path]) -> dict[str, Path] | None:
    # Only the folders themselves: one below may hold MNIST, whose files have the same names.
    found = (find_splits(folder, depth=0) for folder in folders)
    return next((f for f in found if len(f) == 2 and all(map(labels_beside, f.values()))), None)


def _with_class_names(images: ImageSet) -> ImageSet:
    from torchvision.datasets import FashionMNIST  # torchvision takes a while to import.

    assert images.labels is not None
    known = {str(n): name for n, name in enumerate(FashionMNIST.classes)}
    if not set(images.labels.names) <= set(known):
        raise UserError(f"{images.path} is not Fashion-MNIST: its labels are not 0 to 9.")
    names = tuple(known[number] for number in images.labels.names)
    return replace(images, labels=replace(images.labels, names=names))


def _download(folder: Path) -> None:
    """Move each file into place only after torchvision has checked its sum."""
    from torchvision.datasets import FashionMNIST
    from torchvision.datasets.utils import download_url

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
