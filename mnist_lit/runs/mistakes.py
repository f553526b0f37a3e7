"""One line for a mistyped setting, in place of jsonargparse's account of every type."""

import argparse
import difflib
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from jsonargparse import ArgumentParser, Namespace
from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger
from lightning.pytorch.profilers import Profiler

from mnist_lit.core.errors import UserError
from mnist_lit.runs import trust

_UNKNOWN_OPTION = re.compile(
    r"(?:[Oo]ption|[Kk]ey) '([\w.+]+)' is not (?:accepted|expected)|does not accept option "
    r"'([\w.+]+)'|[Uu]nrecognized arguments: --([\w.+-]+)"
)
_UNKNOWN_CLASS = re.compile(r"Expected a dot import path string: (\w+)|has no attribute '(\w+)'")
_KINDS = {"callbacks": Callback, "logger": Logger, "profiler": Profiler}


@contextmanager
def explained(config: Callable[[], Namespace]) -> Iterator[None]:
    """`config` gives the settings so far, with every option that there is."""
    try:
        yield
    except (argparse.ArgumentError, ValueError, TypeError, KeyError) as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, UserError):
            cause = cause.__cause__ or cause.__context__
        raise cause or UserError(_one_line(" ".join(str(error).split()), config())) from error


def _one_line(message: str, config: Namespace) -> str:
    keys = re.findall(
        r"""Parser key ["']([\w.]+)["']|argument --([\w.]+)|Group '([\w.]+)'""", message
    )
    key = ".".join(
        dict.fromkeys(
            part for found in keys for part in "".join(found).split(".") if part != "init_args"
        )
    )
    classes = re.findall(r"class_path '([\w.]+)'", message)
    if found := _UNKNOWN_OPTION.search(message):
        name = "".join(filter(None, found.groups())).replace("init_args.", "")
        # Of a list of callbacks, it is the last one that takes options.
        listed = (
            [
                item.class_path
                for item in trust.as_list(config.get(key))
                if hasattr(item, "class_path")
            ]
            if key.startswith("trainer.")
            else []
        )
        owner = next(
            (path for path in [*classes[::-1], *listed[::-1]] if not path.endswith(".Callback")),
            None,
        )
        typed = name if name.startswith(f"{key}.") or not key else f"{key}.{name}"
        known = (
            [f"{key}.{option}" for option in _options_of(owner)] if owner else _all_options(config)
        )
        where = f" for {owner.rpartition('.')[2]}" if owner else ""
        return f"there is no option --{typed}{where}.{_nearest(typed, known, '--')}"
    if found := _UNKNOWN_CLASS.search(message):
        name, kind = found[1] or found[2], _KINDS.get(key.partition(".")[2].partition(".")[0])
        known = list(
            trust.MODEL_CLASSES
            if key == "model"
            else trust.DATA_CLASSES
            if key == "data"
            else _subclasses(kind)
        )
        if known:
            return f"--{key}: there is no class {name}.{_nearest(name, known)}"
    if found := re.search(
        r"No module named '[\w.]+'|the following arguments are required: [\w.]+|[Oo]ption "
        r"'[\w.]+' is required|[\w ]+ does not exist: \S+",
        message,
    ):
        return f"--{key}: {found[0]}." if key else f"{found[0]}."
    values = re.findall(r"(?:Got|Given) value: (.*?)(?= -| Errors| Given| Subtypes|$)", message)
    choices = re.findall(r"'([\w-]+)'", " ".join(re.findall(r"Literal\[(.*?)\]", message)))
    kinds = dict.fromkeys(re.findall(r"Expected an? <class '(?:\w+\.)*(\w+)'>", message))
    if values and key:
        wanted = ", ".join(dict.fromkeys(choices)) or " or ".join(
            kind for kind in kinds if kind != "NoneType"
        )
        takes, nearest = wanted and f": it takes {wanted}", _nearest(values[0], choices, hint="")
        return f"--{key} cannot be {values[0][:80]}{takes}.{nearest}"
    return message.partition(" Does not validate against")[0][:300]


def _nearest(
    typed: str, known: Iterable[str], prefix: str = "", hint: str = " See `mnist-lit fit --help`."
) -> str:
    names = {name.lower(): name for name in known}
    last = {name.rpartition(".")[2]: name for name in names}
    group = typed.rpartition(".")[0]
    close = difflib.get_close_matches(typed.lower().rpartition(".")[2], last, 3, 0.6)
    # The right name in another group, such as --lr for --model.lr, beats a near one in the same.
    close.sort(
        key=lambda name: (name != typed.rpartition(".")[2], not last[name].startswith(group))
    )
    return f" Did you mean {prefix}{names[last[close[0]]]}?" if close else hint


def _options_of(class_path: str) -> list[str]:
    """Of a class that jsonargparse has imported already."""
    cls = pkgutil.resolve_name(class_path)
    return list(ArgumentParser().add_class_arguments(cls, fail_untyped=False))


def _all_options(config: Namespace) -> list[str]:
    return [
        *(
            key.replace("init_args.", "")
            for key in list(config.keys())
            if not key.endswith("class_path")
        ),
        "preset",
        "ckpt_path",
        "model",
        "data",
    ]


def _subclasses(kind: type | None) -> list[str]:
    subclasses: list[type] = kind.__subclasses__() if kind else []
    return [
        name
        for cls in subclasses
        for name in (cls.__name__, *_subclasses(cls))
        if cls.__module__.startswith("lightning.")
    ]
