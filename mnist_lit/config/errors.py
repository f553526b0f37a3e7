"""One line for a mistyped setting, in place of jsonargparse's account of every type."""

import argparse
import difflib
import pkgutil
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from jsonargparse import ArgumentParser, Namespace
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Callback
from lightning.pytorch.loggers import Logger
from lightning.pytorch.profilers import Profiler

from mnist_lit.core.errors import UserError
from mnist_lit.runs import trust

_UNKNOWN_OPTION = re.compile(
    r"(?:[Oo]ption|[Kk]ey) '([\w.+]+)' is not (?:accepted|expected)|does not accept option "
    r"'([\w.+]+)'|(?:[Uu]nrecognized arguments|ambiguous option): --([\w.+-]+)"
)
_UNKNOWN_CLASS = re.compile(r"Expected a dot import path string: (\w+)|has no attribute '(\w+)'")
_KEY = r"""Parser key ["']([\w.]+)["']|argument --([\w.]+)|Group '([\w.]+)'"""
_REFUSALS = (argparse.ArgumentError, ValueError, TypeError)
# What other tools call our options.
_SYNONYMS = {
    "epochs": "max_epochs",
    "steps": "max_steps",
    "seed": "seed_everything",
    "learning_rate": "lr",
    "gpus": "devices",
}
_KINDS = {"callbacks": Callback, "logger": Logger, "profiler": Profiler}


@contextmanager
def explained(config: Callable[[], Namespace]) -> Iterator[None]:
    """Around parsing. `config` gives the settings so far, with every option that there is."""
    try:
        yield
    except (*_REFUSALS, KeyError) as error:
        message = " ".join(str(error).split())
        raise _ours_behind(error) or UserError(_one_line(message, config())) from error


@contextmanager
def shortened(*more: type[Exception]) -> Iterator[None]:
    """Around building the objects that settings describe."""
    kinds: tuple[type[Exception], ...] = (*_REFUSALS, MisconfigurationException, *more)
    try:
        yield
    except UserError:
        raise
    except kinds as error:
        raise UserError(" ".join(str(_ours_behind(error) or error).split())[:400]) from error


def _ours_behind(error: BaseException | None) -> UserError | None:
    """jsonargparse wraps whatever a class raises."""
    while error is not None and not isinstance(error, UserError):
        error = error.__cause__ or error.__context__
    return error


def _one_line(message: str, config: Namespace) -> str:
    groups = re.findall(_KEY, message)
    parts = (part for found in groups for part in "".join(found).split("."))
    key = ".".join(dict.fromkeys(part for part in parts if part != "init_args"))
    if found := _UNKNOWN_OPTION.search(message):
        name = "".join(filter(None, found.groups())).replace("init_args.", "")
        return _unknown_option(key, name, re.findall(r"class_path '([\w.]+)'", message), config)
    if (found := _UNKNOWN_CLASS.search(message)) and (known := _classes_for(key)):
        name = found[1] or found[2]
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


def _unknown_option(key: str, name: str, classes: list[str], config: Namespace) -> str:
    """`classes` are those that the message names."""
    # Of a list of callbacks, it is the last one that takes options.
    items = trust.as_list(config.get(key)) if key.startswith("trainer.") else []
    listed = [item.class_path for item in items if hasattr(item, "class_path")]
    owners = (path for path in reversed([*listed, *classes]) if not path.endswith(".Callback"))
    typed = name if name.startswith(f"{key}.") or not key else f"{key}.{name}"
    if owner := next(owners, None):
        known = [f"{key}.{option}" for option in _options_of(owner)]
        where = f" for {owner.rpartition('.')[2]}"
    else:
        known, where = _all_options(config), ""
    return f"there is no option --{typed}{where}.{_nearest(typed, known, '--')}"


def _classes_for(key: str) -> Sequence[str]:
    ours = {"model": trust.MODEL_CLASSES, "data": trust.DATA_CLASSES}
    return ours.get(key) or _subclasses(_KINDS.get(key.partition(".")[2].partition(".")[0]))


def _nearest(
    typed: str, known: Iterable[str], prefix: str = "", hint: str = " See `mnist-lit fit --help`."
) -> str:
    names = {name.lower(): name for name in known if name != typed or not prefix}
    group, _, word = typed.lower().rpartition(".")
    word = _SYNONYMS.get(word, word)
    last = {name.rpartition(".")[2]: name for name in names}
    close = difflib.get_close_matches(word, last, 3, 0.6)
    # The right name in another group, such as --lr for --model.lr, beats a near one in the same.
    close.sort(key=lambda name: (name != word, not last[name].startswith(group)))
    return f" Did you mean {prefix}{names[last[close[0]]]}?" if close else hint


def _options_of(class_path: str) -> list[str]:
    """Of a class that jsonargparse has imported already."""
    cls = pkgutil.resolve_name(class_path)
    return list(ArgumentParser().add_class_arguments(cls, fail_untyped=False))


def _all_options(config: Namespace) -> list[str]:
    keys = [key for key in list(config.keys()) if not key.endswith("class_path")]
    options = [key.replace("init_args.", "") for key in keys]
    return [*options, "preset", "ckpt_path", "model", "data"]


def _subclasses(kind: type | None) -> list[str]:
    subclasses: list[type] = kind.__subclasses__() if kind else []
    return [
        name
        for cls in subclasses
        for name in (cls.__name__, *_subclasses(cls))
        if cls.__module__.startswith("lightning.")
    ]
