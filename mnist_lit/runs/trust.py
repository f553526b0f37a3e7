"""Vet settings that came with a run, which may be someone else's.

LightningCLI imports and calls whatever class a setting names, and reads other files or URLs that
a setting points to. Stored settings may therefore hold only plain values and the classes below.
"""

import copy
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import quoted
from mnist_lit.data.fashion import TORCHVISION_FOLDER, whole_set_in
from mnist_lit.models.activations import needs_naming
from mnist_lit.runs import folder

MODEL_CLASSES = ("MLP", "ManualMLP", "ConvNet", "ManualConvNet", "Pretrained", "LineReader")
DATA_CLASSES = (
    "MNISTDataModule",
    "FashionMNISTDataModule",
    "FilesDataModule",
    "CSVDataModule",
    "IDXDataModule",
    "LinesDataModule",
)
# These are only read.
DATA_PATHS = ("train", "val", "test", "root", "labels", "val_labels", "test_labels")
RUN_FOLDER = "{run}"  # In a logger's or a callback's path, it stands for the run folder.
_CALLBACKS = ("EarlyStopping", "LearningRateMonitor", "ModelCheckpoint", "ModelSummary", "Timer")
_CLASSES = {
    "optimizer": {f"torch.optim.{name}" for name in torch.optim.__all__ if name[0].isupper()},
    "lr_scheduler": {
        *(f"torch.optim.lr_scheduler.{name}" for name in torch.optim.lr_scheduler.__all__),
        "lightning.pytorch.cli.ReduceLROnPlateau",
    }
    - {
        f"torch.optim.lr_scheduler.{name}LR" for name in ("Lambda", "Multiplicative")
    },  # They take functions.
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


def vetted(settings: dict[str, Any], cure: str, named: Collection[str] = ()) -> dict[str, Any]:
    """The settings, with every path that is written to led into the run folder.

    `named` are classes that the user has named again.
    """
    names = untrusted(settings, named)
    require(
        not names, f"the run's stored {quoted(names)} could run code, so it is not loaded. {cure}."
    )
    settings = copy.deepcopy(settings)
    trainer, data = settings.get("trainer", {}), settings.get("data", {})
    trainer.pop("default_root_dir", None)
    for item in as_list(trainer.get("callbacks")) + as_list(trainer.get("logger")):
        if isinstance(item, dict):
            _lead_into_run_folder(item)
    if "Fashion" in data.get("class_path", "") and (root := data.get("init_args", {}).get("root")):
        is_there = whole_set_in([Path(str(root)), str(root) / TORCHVISION_FOLDER])
        data["init_args"]["root"] = root if is_there else None  # Or it would be downloaded there.
    return settings


def _lead_into_run_folder(item: dict[str, Any]) -> None:
    """The settings of a callback or a logger."""
    options = item.setdefault("init_args", {})
    for name in ("filename", "name", "version", "sub_dir"):
        if re.search(r"\.\.|^[/\\~]|^\w:|[!:][^}]*[/\\s]", str(options.get(name))):
            del options[name]
    if item["class_path"].endswith("ModelCheckpoint"):
        options["dirpath"] = f"{RUN_FOLDER}/{folder.LAST.parent}"
    elif item["class_path"].endswith("Logger"):
        options["save_dir"] = RUN_FOLDER
        for name in ("log_dir", "filename_suffix"):  # TensorBoardLogger passes these on.
            options.pop(name, None)


def refuse_files_of_runs(flags: list[str]) -> None:
    """`--trainer=FILE` and its like load settings too, but not through the config file's check."""
    for before, flag in zip(["", *flags], flags, strict=False):
        name, _, value = flag.partition("=") if flag.startswith("--") else (before, "", flag)
        is_settings = (
            value.endswith((".yaml", ".yml", ".json"))
            and not "--config".startswith(name)
            and name != "-c"
        )
        require(
            not (is_settings and folder.came_with_a_run(Path(value))),
            f"{value} came with a run, and could run code. Give it with --config, which checks it.",
        )


@contextmanager
def own_modules_importable(words: list[str]) -> Iterator[None]:
    """Let `my_file.Mine` be found in the working folder, but only if the user has named it."""
    modules = {
        name
        for text in words
        for name in re.findall(r"(?<![\w./-])(\w+)(?:\.\w+)*\.[A-Z]\w*", text)
    }
    is_local = any(
        Path(f"{name}.py").is_file() or Path(name).is_dir() for name in modules - {"mnist_lit"}
    )
    sys.path += (added := [str(Path.cwd())] if is_local else [])
    try:
        yield
    finally:
        for path in added:
            del sys.path[len(sys.path) - 1 - sys.path[::-1].index(path)]


def as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list) else [value]


def untrusted(settings: Any, named: Collection[str] = ()) -> list[str]:
    """The dotted names of the settings that could import, run or fetch something."""
    if not isinstance(settings, dict) or not isinstance(settings.get("trainer", {}), dict):
        raise UserError("the run's stored settings are damaged.")
    flat = {key: value for key, value in settings.items() if key != "trainer"}
    flat |= {f"trainer.{key}": value for key, value in settings.get("trainer", {}).items()}
    return [
        str(name)
        for name, value in flat.items()
        if not _is_trusted(str(name), value, named) or ("." in str(name) and name in settings)
    ]


def _is_trusted(name: str, value: Any, named: Collection[str]) -> bool:
    if name in ("seed_everything", "seeds", "folds"):
        return value is None or isinstance(value, int)
    if name in ("model", "data", "optimizer", "lr_scheduler"):
        return _is_known_object(value, {*_CLASSES[name], *named})
    if name in ("init_from", "blend"):
        return _is_plain(value)
    if not (match := re.fullmatch(r"trainer\.([a-z_]+)", name)):
        return False
    option = match[1]
    if option in ("callbacks", "logger"):
        return all(
            o is None or isinstance(o, bool) or _is_known_object(o, _CLASSES[option])
            for o in as_list(value)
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
        and not (needs_naming(name := options.get("activation")) and str(name) not in classes)
        and not options.get("scale_fn")  # CyclicLR would import it.
        and all(str(key).isidentifier() and _is_plain(option) for key, option in options.items())
    )


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    if isinstance(value, str):  # Lightning opens paths through fsspec, which follows URLs.
        return "://" not in value and "::" not in value and "class_path" not in value
    return value is None or isinstance(value, int | float)
