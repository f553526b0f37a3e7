"""What `tune` may change, and how far."""

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mnist_lit.config.config import Config
from mnist_lit.core.errors import require
from mnist_lit.core.text import quoted
from mnist_lit.data.augmentation import AUGMENTATIONS
from mnist_lit.models.classifier import default_lr

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

# For each setting, a list of choices or {"low": …, "high": …, "log": …}.
Space = dict[str, Any]
# The images that judge a trial, and the data, are the same for all.
_SEARCHABLE_DATA = ("batch_size", "balance", *AUGMENTATIONS)
_LARGEST = {"zoom": 0.9, "erase": 0.9, "rotate": 180.0}


def starting_point(config: Config) -> dict[str, Any]:
    return {**config.flat, "model.lr": config["model.lr"] or default_lr(config["model.optimizer"])}


def usual_space(start: dict[str, Any]) -> Space:
    """A space around the settings that the search starts from."""
    rate = start["model.lr"]
    batch = start.get("data.batch_size", 1)
    is_sgd = start["model.optimizer"] == "sgd"
    space: Space = {
        "model.lr": {"low": rate / 20, "high": rate * 5, "log": True},
        "model.momentum": [0, 0.8, 0.9, 0.95] if is_sgd else [0.8, 0.9, 0.95],
        "model.weight_decay": [0, 1e-5, 1e-4, 5e-4, 2e-3] if is_sgd else [0, 0.01, 0.05, 0.2],
        "model.schedule": ["linear", "cosine"],
        "model.label_smoothing": [0, 0.05, 0.1, 0.2],
        "model.standardize": [True, False],
        "data.batch_size": [max(1, batch // 2), batch, 2 * batch],
    }
    if hidden := start.get("model.hidden"):
        space["model.hidden"] = [hidden, [2 * hidden[0], *hidden[1:]]]
        space["model.dropout"] = [0, 0.1, 0.25]
    if stages := start.get("model.stages"):
        space["model.stages"] = [
            [[max(1, round(n * factor)) for n in stage] for stage in stages]
            for factor in (0.5, 1, 1.5)
        ]
    for name in AUGMENTATIONS:
        # An augmentation that is off may be one that changes a class.
        if (strength := start.get(f"data.{name}")) and name != "flip":
            high = min(2.0 * strength, _LARGEST.get(name, math.inf))
            space[f"data.{name}"] = {"low": 0.0, "high": max(high, strength)}
    if "optimizer" in start:  # --optimizer replaces the model's own, and its options.
        rate = start.get("optimizer.lr", rate)
        space["optimizer.lr"] = {"low": rate / 20, "high": rate * 5, "log": True}
        fixed = ("lr", "momentum", "weight_decay", "schedule")
        space = {n: entry for n, entry in space.items() if n.removeprefix("model.") not in fixed}
    # The starting point is the first trial, so it has to lie inside.
    return {
        n: [start[n], *s] if isinstance(s, list) and start[n] not in s else s
        for n, s in space.items()
        if n in start
    }


def checked(space: Any, start: Mapping[str, Any]) -> Space:
    """A user's space, whose names may be nested under model, data and trainer."""
    require(isinstance(space, dict) and bool(space), "the search space is empty.")
    flat: Space = {}
    for name, entry in space.items():
        is_group = name in ("model", "data", "trainer") and isinstance(entry, dict)
        flat |= (
            {f"{name}.{key}": value for key, value in entry.items()} if is_group else {name: entry}
        )
    known = [
        n
        for n in start
        if n.startswith(("model.", "optimizer.", "lr_scheduler."))
        or n.removeprefix("data.") in _SEARCHABLE_DATA
        or n == "trainer.max_epochs"
    ]
    for name, entry in flat.items():
        require(name in known, f"{name} cannot be searched. These can: {quoted(known, 40)}.")
        is_range = (
            isinstance(entry, dict)
            and {"low", "high"} <= set(entry) <= {"low", "high", "log"}
            and all(isinstance(entry[end], int | float) for end in ("low", "high"))
            and entry["low"] <= entry["high"]
            and (entry["low"] > 0 or not entry.get("log"))
        )
        require(
            is_range or (isinstance(entry, list) and bool(entry)),
            f"the space of {name} must be a list of choices, or "
            "{low: 0.001, high: 0.1, log: true}.",
        )
    return flat


def distributions(space: Space, start: dict[str, Any]) -> dict[str, "BaseDistribution"]:
    from optuna import distributions as kinds

    def of(name: str, entry: Any) -> "BaseDistribution":
        if isinstance(entry, list):  # By their places, since Optuna takes no lists as choices.
            return kinds.CategoricalDistribution(list(range(len(entry))))
        is_count = type(start[name]) is int and type(entry["low"]) is type(entry["high"]) is int
        kind = kinds.IntDistribution if is_count else kinds.FloatDistribution
        return kind(entry["low"], entry["high"], log=bool(entry.get("log")))

    return {name: of(name, entry) for name, entry in space.items()}


def as_settings(space: Space, parameters: dict[str, Any]) -> dict[str, Any]:
    return {
        name: space[name][value] if isinstance(space[name], list) else value
        for name, value in parameters.items()
    }


def as_parameters(space: Space, settings: dict[str, Any]) -> dict[str, Any] | None:
    """None if the settings lie outside the space."""
    parameters = {}
    for name, entry in space.items():
        value = json.loads(json.dumps(settings[name]))
        if isinstance(entry, list) and value in entry:
            parameters[name] = entry.index(value)
        elif isinstance(entry, dict) and entry["low"] <= value <= entry["high"]:
            parameters[name] = value
        else:
            return None
    return parameters
