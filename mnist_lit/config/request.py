"""What a user has asked for, whether on the command line or in Python."""

import inspect
import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, TypedDict

import yaml
from lightning.pytorch import Callback, LightningDataModule
from torch.utils.data import DataLoader, RandomSampler, SequentialSampler, default_collate

from mnist_lit.core.errors import require
from mnist_lit.data.base import DataOptions, ImageDataModule
from mnist_lit.data.loaders import read_loader
from mnist_lit.models.checkpoint import class_name
from mnist_lit.models.classifier import Classifier
from mnist_lit.runs import trust
from mnist_lit.runs.settings import flatten

PathLike = str | os.PathLike[str]


class Options(TypedDict, total=False):
    """The settings that `fit`, `tune`, `audit` and `gradcheck` take by name."""

    preset: str | None
    config: PathLike | list[PathLike] | None
    model: Classifier | type[Classifier] | str | dict[str, Any]
    data: Any
    trainer: dict[str, Any]
    optimizer: type | str | dict[str, Any]
    lr_scheduler: type | str | dict[str, Any]
    seed_everything: int | bool
    seeds: int | None
    folds: int | None
    blend: str | None
    init_from: PathLike | None
    groups: Any


@dataclass(frozen=True)
class Request:
    preset: str | None = None
    configs: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)  # From Python, by the names of the flags.
    data: str | None = None  # DATA, where it is a path.
    # Objects, which no config file can hold.
    sources: dict[str, Any] = field(default_factory=dict)  # Data from Python, by its split.
    groups: Any = None
    data_module: LightningDataModule | None = None
    callbacks: list[Callback] = field(default_factory=list)
    module: Classifier | None = None
    copies_module: bool = False  # Build a new one for each seed, fold or trial.
    model: type | str | None = None  # The class that the user has named.

    @classmethod
    def of(cls, arguments: tuple[Any, ...], given: Any) -> Self:
        """`arguments` are DATA, if it is given, and then flags. `given` are the Options."""
        flags, options = list(arguments), dict(given)
        data = flags.pop(0) if flags and not is_flag(flags[0]) else None
        require(
            all(isinstance(f, str) for f in flags),
            "give images and labels as one pair: fit((images, labels)).",
        )
        if not _names_class(options.get("data", {})):
            data = options.pop("data")
        preset, configs = options.pop("preset", None), trust.as_list(options.pop("config", None))
        for name in ("trainer", "optimizer", "lr_scheduler"):
            is_plain = isinstance(options.get(name), dict | str | type | None)
            require(
                is_plain, f"give {name}= as a dict of options: each model needs one of its own."
            )
        groups = options.pop("groups", None)
        module = options["model"] if isinstance(options.get("model"), Classifier) else None
        if module is not None:
            require(
                not any(name.startswith(("model.", "--model")) for name in (*options, *flags)),
                "the model is made already, so give its options to its constructor.",
            )
            options["model"] = _described(module, module.constructor_options)
        data, data_module, implied = _data_options(data)
        named = implied | _dotted(options)
        callbacks = trust.as_list(named.pop("trainer.callbacks", None))
        if described := [item for item in callbacks if not isinstance(item, Callback)]:
            named["trainer.callbacks"] = described
        sources = {} if isinstance(data, str | os.PathLike | None) else {"train": data}
        for part in ("train", "val", "test"):
            if not isinstance(named.get(f"data.{part}"), str | os.PathLike | None):
                sources[part], named[f"data.{part}"] = named[f"data.{part}"], None
        return cls(
            preset,
            list(map(str, configs)),
            flags,
            {name: _plain(value) for name, value in named.items()},
            os.fspath(data) if isinstance(data, str | os.PathLike) else None,
            sources,
            groups,
            data_module,
            [item for item in callbacks if isinstance(item, Callback)],
            module,
            model=named.get("model") or _flag_value(flags, "--model"),
        )

    @property
    def has_data(self) -> bool:
        """Whether DATA was given, and not a data module."""
        return self.data is not None or ("train" in self.sources and "data" not in self.options)

    @property
    def stated(self) -> set[str]:
        """The names of the settings that flags and options give, such as `model.lr`."""
        names = [*self.options, *(flag[2:] for flag in self.flags if flag.startswith("--"))]
        return {re.sub(r"(?s)\.init_args|\.class_path|\+?(=.*)?$", "", name) for name in names}

    @property
    def init_from(self) -> Any:
        """It is needed before parsing, since that run's class decides which options there are."""
        if "init_from" in self.stated:
            found = self.options.get("init_from", _flag_value(self.flags, "--init_from"))
            return None if found == "null" else found
        in_files = (re.search(r"(?m)^init_from:(.*)", text) for text in self._config_texts[::-1])
        return next((yaml.safe_load(found[1]) for found in in_files if found), None)

    @property
    def has_own_callbacks(self) -> bool:
        return any(not type(c).__module__.startswith("mnist_lit.") for c in self.callbacks)

    @property
    def words(self) -> list[str]:
        """All that the user has typed, with the text of their config files."""
        return [*self.flags, *map(str, self.options.values()), *self._config_texts]

    @cached_property
    def _config_texts(self) -> list[str]:
        is_file = os.path.isfile  # A config may also be JSON itself, too long for a file's name.
        return [Path(c).read_text("utf-8", "replace") if is_file(c) else c for c in self.configs]


def is_flag(argument: object) -> bool:
    return isinstance(argument, str) and argument.startswith("-")


def _names_class(data: Any) -> bool:
    """Whether `data=` holds a data module's settings, and not DATA."""
    is_name = isinstance(data, str) and not os.path.exists(data)  # noqa: PTH110
    return isinstance(data, dict | type) or (
        is_name
        and (data in trust.DATA_CLASSES or bool(re.fullmatch(r"[\w.]+\.[A-Z][a-z]\w*", data)))
    )


def _data_options(data: Any) -> tuple[Any, LightningDataModule | None, dict[str, Any]]:
    """DATA, or a data module that is used as it is, and the settings that either implies."""
    if isinstance(data, DataLoader):  # It is read once, in its data set's order if that is all.
        is_plain = (
            data.batch_size
            and data.collate_fn is default_collate
            and type(data.sampler) in (SequentialSampler, RandomSampler)
            and len(data.sampler) == len(data.dataset)  # type: ignore[arg-type]
        )
        options = {"data.batch_size": data.batch_size} if data.batch_size else {}
        return data.dataset if is_plain else read_loader(data), None, options
    if isinstance(data, ImageDataModule):  # Each job builds a copy from its options.
        parameters = inspect.signature(type(data)).parameters
        passes_on = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        names = [*parameters, *(DataOptions.__annotations__ if passes_on else ())]
        own = {name: getattr(data, name) for name in names if hasattr(data, name)}
        return None, None, _dotted({"data": _described(data, own)})
    if isinstance(data, LightningDataModule):
        return None, data, {"data": "FilesDataModule"}
    return data, None, {}


def _described(instance: object, options: dict[str, Any]) -> dict[str, Any]:
    return {"class_path": type(instance), "init_args": options}


def _flag_value(flags: list[str], name: str) -> str | None:
    words = [w for flag in flags for w in (flag.split("=", 1) if flag.startswith("--") else [flag])]
    return dict(pairwise(words)).get(name)


def _dotted(options: dict[str, Any]) -> dict[str, Any]:
    """From `model={"class_path": "ConvNet", "lr": 1}` to `model` and `model.lr`."""
    space = {"space": options["space"]} if "space" in options else {}
    flat = flatten({name: value for name, value in options.items() if name not in space})
    return dict(sorted(flat.items(), key=lambda item: "." in item[0])) | space  # Classes go first.


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        require(
            "<locals>" not in value.__qualname__,
            f"define {value.__name__} at the top level of its module or notebook.",
        )
        return class_name(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
