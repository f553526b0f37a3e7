"""What a user has asked for, whether on the command line or in Python."""

import os
import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from lightning.pytorch import Callback

from mnist_lit.core.errors import require
from mnist_lit.models.saved_state import class_name
from mnist_lit.runs import trust

Paths = str | os.PathLike[str] | list[str | os.PathLike[str]] | None


@dataclass(frozen=True)
class Request:
    data: Any = None  # DATA: a path, or data from Python.
    preset: str | None = None
    configs: list[str] = field(default_factory=list)
    # Flags, then options from Python.
    overrides: list[str | dict[str, Any]] = field(default_factory=list)
    # Objects, which no config file can hold.
    callbacks: list[Callback] = field(default_factory=list)
    model: type | str | None = None  # The class that the user has named.
    known: list[str] = field(default_factory=list)  # What they typed for an earlier stage.

    @classmethod
    def of(
        cls, arguments: tuple[Any, ...], preset: str | None, config: Paths, options: dict[str, Any]
    ) -> Self:
        """`arguments` are DATA, if it is given, and then flags."""
        data, flags = None, list(arguments)
        if flags and not is_flag(flags[0]):
            data = flags.pop(0)
        require(
            all(isinstance(flag, str) for flag in flags),
            "give images and labels as one pair: fit((images, labels)).",
        )
        if (
            "data" in options
            and not isinstance(options["data"], dict | type)
            and str(options["data"]) not in trust.DATA_CLASSES
        ):
            data = options.pop("data")
        stated = _dotted(options)
        given = stated.pop("trainer.callbacks", None) or []
        given = given if isinstance(given, list) else [given]
        if described := [item for item in given if not isinstance(item, Callback)]:
            stated["trainer.callbacks"] = described
        model = stated.get("model") or _flag_value(flags, "--model")
        overrides: list[str | dict[str, Any]] = [
            *flags,
            *({name: _plain(value)} for name, value in stated.items()),
        ]
        configs = [] if config is None else config if isinstance(config, list) else [config]
        objects = [item for item in given if isinstance(item, Callback)]
        return cls(data, preset, list(map(str, configs)), overrides, objects, model)

    @property
    def stated(self) -> set[str]:
        """The names of the settings that flags and options give, such as `model.lr`."""
        names = (
            next(iter(o)) if isinstance(o, dict) else o[2:] if o.startswith("--") else ""
            for o in self.overrides
        )
        return {
            re.sub(r"\.init_args|\.class_path|\+?(=.*)?$", "", name, flags=re.DOTALL)
            for name in names
        } - {""}

    @property
    def has_own_callbacks(self) -> bool:
        return any(not type(c).__module__.startswith("mnist_lit.") for c in self.callbacks)

    @property
    def words(self) -> list[str]:
        """All that the user has typed, with the text of their config files."""
        files = [Path(config) for config in self.configs if os.path.isfile(config)]  # noqa: PTH113  It may be JSON.
        return [
            *self.known,
            *map(str, self.overrides),
            *self.configs,
            *(file.read_text("utf-8", "replace") for file in files),
        ]


def is_flag(argument: object) -> bool:
    return isinstance(argument, str) and argument.startswith("-")


def _flag_value(flags: list[str], name: str) -> str | None:
    words = [
        word for flag in flags for word in (flag.split("=", 1) if flag.startswith("--") else [flag])
    ]
    return dict(pairwise(words)).get(name)


def _dotted(options: dict[str, Any]) -> dict[str, Any]:
    """From `model={"class_path": "ConvNet", "lr": 1}` to `model` and `model.lr`."""
    flat: dict[str, Any] = {}
    for name, value in options.items():
        if name in ("model", "data", "trainer") and isinstance(value, dict):
            inner = {**value, **value.get("init_args", {})}
            flat |= {name: inner["class_path"]} if "class_path" in inner else {}
            flat |= {
                f"{name}.{k}": v for k, v in inner.items() if k not in ("class_path", "init_args")
            }
        else:
            flat[name] = value
    # A class goes before its options.
    return dict(sorted(flat.items(), key=lambda item: "." in item[0]))


def _plain(value: Any) -> Any:
    if isinstance(value, type):
        require(
            "<locals>" not in value.__qualname__,
            f"define {value.__name__} at the top level of its module or notebook.",
        )
        return class_name(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
