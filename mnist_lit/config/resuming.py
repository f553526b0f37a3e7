"""Going on with a stored run: which of its settings are taken, and which may change."""

from dataclasses import replace
from typing import Any

from mnist_lit.config.config import Config
from mnist_lit.config.parser import parse
from mnist_lit.config.request import Request
from mnist_lit.core.errors import require
from mnist_lit.core.text import quoted
from mnist_lit.data.augmentation import AUGMENTATIONS
from mnist_lit.models.activations import needs_naming
from mnist_lit.runs import trust
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import changed_to, differences, flatten
from mnist_lit.runs.status import Status

_CLASS_SETTINGS = ("model", "data", "optimizer", "lr_scheduler")
_LIMITS = {"trainer.max_epochs", "trainer.max_steps", "trainer.max_time", "trainer.callbacks"}
# These take effect without bearing on what has been learnt.
_INCIDENTAL = {
    "seeds",
    "model.fast_path",
    *(f"data.{name}" for name in (*trust.DATA_PATHS, "prefix")),
    *(f"trainer.{name}" for name in ("accelerator", "enable_progress_bar", "enable_model_summary")),
    *(f"trainer.{name}" for name in ("logger", "profiler", "limit_test_batches")),
    "trainer.default_root_dir",
}
# These take effect on the steps still to come.
_FROM_NOW_ON = {
    *(f"model.{name}" for name in ("lr", "schedule", "warmup", "dropout", "label_smoothing")),
    *(f"data.{name}" for name in AUGMENTATIONS),
    *(f"trainer.{name}" for name in ("min_epochs", "min_steps", "log_every_n_steps")),
    *(f"trainer.{name}" for name in ("gradient_clip_val", "gradient_clip_algorithm")),
    *(f"trainer.{name}" for name in ("check_val_every_n_epoch", "val_check_interval")),
    "data.test_each_epoch",
}


def resumed_config(run: Run, stored: dict[str, Any], request: Request) -> tuple[Config, set[str]]:
    """The stored settings under the request's, and the names of those that the request changes."""
    # What could run code is left out, and only if the user has stated it again.
    flat = flatten(stored)
    named = named_again(stored, request)
    unsafe = trust.untrusted(stored, named)
    restated = {
        name
        for name in unsafe
        if request.configs or any(key.startswith(name) for key in request.stated)
    }
    restated -= set(_CLASS_SETTINGS)
    restated |= {"trainer.callbacks"} & set(unsafe) if request.has_own_callbacks else set()
    trainer = {k: v for k, v in stored.get("trainer", {}).items() if f"trainer.{k}" not in restated}
    shown = "model.activation" if needs_naming(flat.get("model.activation")) else None
    example = "".join(
        f", as in --{name}={flat.get(name)}"
        for name in ([shown] if shown else [n for n in unsafe[:1] if n in _CLASS_SETTINGS])
    )
    base = trust.vetted(
        {**stored, "trainer": trainer},
        f"If you trust it, state it again on the command line{example}",
        named,
    )

    if (
        flat.get("data.balance")
        and "model.priors" not in flat
        and flat["model"] in trust.MODEL_CLASSES
    ):
        base = changed_to(base, {"model.priors": "even"})  # What format 2 gave a balanced model.
    config = parse(request, [base])
    # Settings that a later release added are at their defaults, unless they are stated.
    before = {n: v for n, v in config.flat.items() if n not in config.stated} | flatten(base)
    before |= {name: flat[name] for name in restated}
    changed = {
        name
        for name in differences(before, config.flat)
        if any(name.startswith(key) or key.startswith(name) for key in config.stated | restated)
    }
    fixed = sorted(changed - _INCIDENTAL - _LIMITS - _FROM_NOW_ON)
    require(not fixed, f"{quoted(fixed)} cannot change when a run resumes. Start a new run.")
    seeds = before["seeds"] or 0, config.seeds or 0
    require(
        bool(seeds[0]) == bool(seeds[1]) and seeds[0] <= seeds[1],
        "on resume, --seeds can only rise, and only for a run of several seeds.",
    )
    return replace(config, resumes=run), changed - _INCIDENTAL


def named_again(stored: dict[str, Any], request: Request) -> list[str]:
    """The classes of the stored settings that the user has typed, and so trusts."""
    classes = filter(None, map(flatten(stored).get, (*_CLASS_SETTINGS, "model.activation")))
    return [name for name in classes if any(str(name) in text for text in request.words)]


def settings_to_resume(run: Run) -> dict[str, Any]:
    if run.last_path is not None:
        require(
            "optimizer_states" in run.last,
            f"{run.last_path} holds only weights, so training cannot go on from it.",
        )
        require(
            bool(run.settings),
            f"{run.last_path} is not from `mnist-lit fit`. Resume it with "
            "Trainer.fit(ckpt_path=...).",
        )
    trust.untrusted(run.settings)
    return run.settings


def has_nothing_to_do(run: Run, values: dict[str, Any], changed: set[str]) -> bool:
    """Whether a single run is at its limits. Changes that would then be lost are refused."""
    progress = Status.of(run.last)
    restarts = {"trainer.max_time"} if progress.timed_out else _LIMITS
    is_done = progress.stopped and not changed & restarts
    for name, (done, limit) in progress.limits(values).items():
        require(limit >= done, f"trainer.{name} is {limit}, but the run has done {done}.")
        is_done |= limit == done
    require(
        not (is_done and changed - _LIMITS),
        f"the run is finished, so {quoted(sorted(changed - _LIMITS))} would change nothing. "
        "Raise --trainer.max_epochs to extend it.",
    )
    return is_done
