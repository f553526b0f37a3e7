"""Train a classifier on small images and get a test accuracy that can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from mnist_lit.api.audit import audit as audit
    from mnist_lit.api.compare import compare as compare
    from mnist_lit.api.explain import backprop as backprop
    from mnist_lit.api.explain import explain as explain
    from mnist_lit.api.export import export as export
    from mnist_lit.api.fit import fit as fit
    from mnist_lit.api.gradcheck import gradcheck as gradcheck
    from mnist_lit.api.inspect import inspect as inspect
    from mnist_lit.api.predict import load as load
    from mnist_lit.api.predict import predict as predict
    from mnist_lit.api.test import test as test
    from mnist_lit.api.tune import tune as tune
    from mnist_lit.core.errors import UserError as UserError
    from mnist_lit.data.fashion import FashionMNISTDataModule as FashionMNISTDataModule
    from mnist_lit.data.files_module import CSVDataModule as CSVDataModule
    from mnist_lit.data.files_module import FilesDataModule as FilesDataModule
    from mnist_lit.data.idx_modules import IDXDataModule as IDXDataModule
    from mnist_lit.data.idx_modules import MNISTDataModule as MNISTDataModule
    from mnist_lit.data.lines import LinesDataModule as LinesDataModule
    from mnist_lit.layers.layer import Layer as Layer
    from mnist_lit.models.classifier import Classifier as Classifier
    from mnist_lit.models.convnet import ConvNet as ConvNet
    from mnist_lit.models.convnet import ManualConvNet as ManualConvNet
    from mnist_lit.models.line_reader import LineReader as LineReader
    from mnist_lit.models.mlp import MLP as MLP
    from mnist_lit.models.mlp import ManualMLP as ManualMLP
    from mnist_lit.models.pretrained import Pretrained as Pretrained
    from mnist_lit.runs.run import Run as Run
    from mnist_lit.web.server import serve as serve

# Imported on first use, so that `--help` and `inspect` answer without torch.
_MODULES = {
    "CSVDataModule": "data.files_module",
    "Classifier": "models.classifier",
    "ConvNet": "models.convnet",
    "FashionMNISTDataModule": "data.fashion",
    "FilesDataModule": "data.files_module",
    "IDXDataModule": "data.idx_modules",
    "LineReader": "models.line_reader",
    "LinesDataModule": "data.lines",
    "MLP": "models.mlp",
    "Layer": "layers.layer",
    "MNISTDataModule": "data.idx_modules",
    "ManualConvNet": "models.convnet",
    "ManualMLP": "models.mlp",
    "Pretrained": "models.pretrained",
    "Run": "runs.run",
    "UserError": "core.errors",
    "audit": "api.audit",
    "backprop": "api.explain",
    "explain": "api.explain",
    "compare": "api.compare",
    "export": "api.export",
    "fit": "api.fit",
    "gradcheck": "api.gradcheck",
    "inspect": "api.inspect",
    "predict": "api.predict",
    "load": "api.predict",
    "serve": "web.server",
    "test": "api.test",
    "tune": "api.tune",
}
__all__ = list(_MODULES)


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'mnist_lit' has no attribute {name!r}")
    return getattr(import_module(f"mnist_lit.{_MODULES[name]}"), name)
