"""Vet settings that came with a run, which may be someone else's.

LightningCLI imports and calls whatever class a setting names, and reads other files or URLs that
a setting points to. Stored settings may therefore hold only plain values and the classes below.
"""

import re
from typing import Any

from mnist_lit.errors import UserError

MODEL_CLASSES = ("MLP", "ManualMLP", "ConvNet")
DATA_CLASSES = ("MNISTDataModule", "FashionMNISTDataModule", "CSVDataModule", "IDXDataModule")
_CALLBACKS = ("EarlyStopping", "LearningRateMonitor", "ModelCheckpoint", "ModelSummary", "Timer")
_CLASSES = {
    "model": {f"mnist_lit.{name}" for name in MODEL_CLASSES},
    "data": {f"mnist_lit.{name}" for name in DATA_CLASSES},
    "callbacks": {f"lightning.pytorch.callbacks.{name}" for name in _CALLBACKS},
    "logger": {f"lightning.pytorch.loggers.{name}" for name in ("CSVLogger", "TensorBoardLogger")},
}
# Trainer options that take a class as well as a word, and the words that name none.
_WORDS = {
    "accelerator": "auto|cpu|gpu|cuda|mps",
    "strategy": "auto|ddp|ddp_find_unused_parameters_(true|false)",
    "profiler": "simple|advanced|pytorch",
    "plugins": "(?!)",
    "model_registry": "(?!)",
}


def untrusted(settings: Any) -> list[str]:
    """The dotted names of the settings that could import, run or fetch something."""
    if not isinstance(settings, dict) or not isinstance(settings.get("trainer", {}), dict):
        raise UserError("the run's stored settings are damaged.")
    named = {key: value for key, value in settings.items() if key != "trainer"}
    named |= {f"trainer.{key}": value for key, value in settings.get("trainer", {}).items()}
    return [
        str(name)
        for name, value in named.items()
        if not _is_trusted(str(name), value) or ("." in str(name) and name in settings)
    ]


def _is_trusted(name: str, value: Any) -> bool:
    if name in ("seed_everything", "seeds"):
        return value is None or isinstance(value, int)
    if name in ("model", "data"):
        return _is_known_object(value, _CLASSES[name])
    if not (match := re.fullmatch(r"trainer\.([a-z_]+)", name)):
        return False
    option = match[1]
    if option in ("callbacks", "logger"):
        objects = value if isinstance(value, list) else [value]
        return all(
            o is None or isinstance(o, bool) or _is_known_object(o, _CLASSES[option])
            for o in objects
        )
    if option in _WORDS:
        return value is None or (
            isinstance(value, str) and bool(re.fullmatch(_WORDS[option], value))
        )
    if isinstance(value, dict):  # A duration, such as {"hours": 2}.
        return all(isinstance(amount, int) for amount in value.values())
    return _is_plain(value)


def _is_known_object(value: Any, classes: set[str]) -> bool:
    if not isinstance(value, dict) or not set(value) <= {"class_path", "init_args"}:
        return False
    options = value.get("init_args", {})
    return (
        str(value.get("class_path")) in classes
        and isinstance(options, dict)
        and all(str(key).isidentifier() and _is_plain(option) for key, option in options.items())
    )


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, str):  # Lightning opens paths through fsspec, which follows URLs.
        return "://" not in value and "::" not in value and "class_path" not in value
    return value is None or isinstance(value, int | float)
