"""Train a classifier on MNIST-style images and get a test accuracy that can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mnist_lit.data.csv_module import CSVDataModule as CSVDataModule
    from mnist_lit.data.fashion import FashionMNISTDataModule as FashionMNISTDataModule
    from mnist_lit.data.idx_modules import IDXDataModule as IDXDataModule
    from mnist_lit.data.idx_modules import MNISTDataModule as MNISTDataModule
    from mnist_lit.errors import UserError as UserError
    from mnist_lit.models.convnet import ConvNet as ConvNet
    from mnist_lit.models.manual_mlp import ManualMLP as ManualMLP
    from mnist_lit.models.mlp import MLP as MLP
    from mnist_lit.runs.predictor import load as load

# Imported on first use, so that `--help` and `inspect` answer without torch.
_HOMES = {
    "CSVDataModule": "data.csv_module",
    "ConvNet": "models.convnet",
    "FashionMNISTDataModule": "data.fashion",
    "IDXDataModule": "data.idx_modules",
    "MLP": "models.mlp",
    "MNISTDataModule": "data.idx_modules",
    "ManualMLP": "models.manual_mlp",
    "UserError": "errors",
    "load": "runs.predictor",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mnist_lit' has no attribute {name!r}")
    return getattr(import_module(f"mnist_lit.{_HOMES[name]}"), name)
