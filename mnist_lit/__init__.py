"""Train a classifier on small images and get a test accuracy that can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mnist_lit.core.errors import UserError as UserError
    from mnist_lit.data.fashion import FashionMNISTDataModule as FashionMNISTDataModule
    from mnist_lit.data.files_module import CSVDataModule as CSVDataModule
    from mnist_lit.data.files_module import FilesDataModule as FilesDataModule
    from mnist_lit.data.idx_modules import IDXDataModule as IDXDataModule
    from mnist_lit.data.idx_modules import MNISTDataModule as MNISTDataModule
    from mnist_lit.models.classifier import Classifier as Classifier
    from mnist_lit.models.convnet import ConvNet as ConvNet
    from mnist_lit.models.convnet import ManualConvNet as ManualConvNet
    from mnist_lit.models.mlp import MLP as MLP
    from mnist_lit.models.mlp import ManualMLP as ManualMLP
    from mnist_lit.runs.auditing import audit as audit
    from mnist_lit.runs.comparing import compare as compare
    from mnist_lit.runs.exporting import export as export
    from mnist_lit.runs.fitting import fit as fit
    from mnist_lit.runs.opening import load as load
    from mnist_lit.runs.run import Run as Run
    from mnist_lit.runs.testing import test as test
    from mnist_lit.runs.tuning import tune as tune
    from mnist_lit.web.server import serve as serve

# Imported on first use, so that `--help` and `inspect` answer without torch.
_HOMES = {
    "CSVDataModule": "data.files_module",
    "Classifier": "models.classifier",
    "ConvNet": "models.convnet",
    "FashionMNISTDataModule": "data.fashion",
    "FilesDataModule": "data.files_module",
    "IDXDataModule": "data.idx_modules",
    "MLP": "models.mlp",
    "MNISTDataModule": "data.idx_modules",
    "ManualConvNet": "models.convnet",
    "ManualMLP": "models.mlp",
    "Run": "runs.run",
    "UserError": "core.errors",
    "audit": "runs.auditing",
    "compare": "runs.comparing",
    "export": "runs.exporting",
    "fit": "runs.fitting",
    "load": "runs.opening",
    "serve": "web.server",
    "test": "runs.testing",
    "tune": "runs.tuning",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mnist_lit' has no attribute {name!r}")
    return getattr(import_module(f"mnist_lit.{_HOMES[name]}"), name)
