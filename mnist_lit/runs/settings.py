"""Settings as a run folder keeps them."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.output import write_whole
from mnist_lit.runs import folder

Settings = dict[str, Any]  # Nested, as config.yaml holds them.


def write_config(run: Path, settings: Settings) -> None:
    write_whole(run / folder.CONFIG, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))


def read_config(path: Path) -> dict[str, Any]:
    """Plain values only: `safe_load` builds no objects."""
    try:
        settings: Settings = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is damaged, or holds more than plain YAML values.") from error
    require(isinstance(settings, dict), f"{path} holds no settings.")
    return settings


def flatten(settings: Settings) -> dict[str, Any]:
    """Each setting under the name of its flag, such as `model.lr`."""
    flat = {}
    for group, values in settings.items():
        if not isinstance(values, dict):
            flat[group] = values
            continue
        if path := values.get("class_path"):
            flat[group] = path.removeprefix("mnist_lit.") if isinstance(path, str) else path
        options = {**values, **(values.get("init_args") or {})}
        flat |= {
            f"{group}.{n}": v for n, v in options.items() if n not in ("class_path", "init_args")
        }
    return flat


def differences(*flat: Mapping[str, Any]) -> list[str]:
    """The names whose values are not the same in all."""
    names = dict.fromkeys(name for settings in flat for name in settings)
    return [name for name in names if any(s.get(name) != flat[0].get(name) for s in flat)]


def changed_to(settings: Settings, changes: dict[str, Any]) -> dict[str, Any]:
    """A copy with other values for names such as `seeds` and `model.lr`."""
    settings = copy.deepcopy(settings)
    for name, value in changes.items():
        group, _, option = name.rpartition(".")
        holder: Any = settings[group] if group else settings
        holder.get("init_args", holder)[option] = value
    return settings
