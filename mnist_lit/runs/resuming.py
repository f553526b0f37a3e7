"""Going on with a stored run: which of its settings are taken, and which may change."""

from typing import Any

from mnist_lit.core.errors import require
from mnist_lit.core.text import listing
from mnist_lit.data.augment import DISTORTIONS
from mnist_lit.runs import trust
from mnist_lit.runs.progress_made import ProgressMade
from mnist_lit.runs.request import Request
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import Settings
from mnist_lit.runs.stored_settings import differences, flatten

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
    *(f"data.{name}" for name in DISTORTIONS),
    *(f"trainer.{name}" for name in ("min_epochs", "min_steps", "log_every_n_steps")),
    *(f"trainer.{name}" for name in ("gradient_clip_val", "gradient_clip_algorithm")),
    *(f"trainer.{name}" for name in ("check_val_every_n_epoch", "val_check_interval")),
    "data.test_each_epoch",
}


def resumed_settings(stored: dict[str, Any], request: Request) -> tuple[Settings, set[str]]:
    """The stored settings under the request's, and the names of those that the request changes."""
    # What could run code is left out, and only if the user has stated it again.
    flat = flatten(stored)
    classes = filter(None, (flat.get("model"), flat.get("data")))
    named = [name for name in classes if any(name in text for text in request.words)]
    unsafe = trust.untrusted(stored, named)
    restated = {
        name
        for name in unsafe
        if request.configs or any(key.startswith(name) for key in request.stated)
    }
    restated -= {"model", "data"}
    restated |= {"trainer.callbacks"} & set(unsafe) if request.has_own_callbacks else set()
    trainer = {k: v for k, v in stored.get("trainer", {}).items() if f"trainer.{k}" not in restated}
    example = f", as in --model={flat.get('model')}" if "model" in unsafe else ""
    base = trust.vetted(
        {**stored, "trainer": trainer},
        f"If you trust it, state it again on the command line{example}",
        named,
    )

    settings = Settings([base], request)
    before = flatten(settings.base_values) | {name: flat[name] for name in restated}
    changed = set(differences(before, flatten(settings.values)))
    fixed = sorted(changed - _INCIDENTAL - _LIMITS - _FROM_NOW_ON)
    require(not fixed, f"{listing(fixed)} cannot change when a run resumes. Start a new run.")
    seeds = before["seeds"] or 0, settings.values["seeds"] or 0
    require(
        bool(seeds[0]) == bool(seeds[1]) and seeds[0] <= seeds[1],
        "on resume, --seeds can only rise, and only for a run of several seeds.",
    )
    return settings, changed - _INCIDENTAL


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
    progress = ProgressMade.of(run.last)
    restarts = {"trainer.max_time"} if progress.timed_out else _LIMITS
    is_done = progress.stopped and not changed & restarts
    for name, (done, limit) in progress.limits(values).items():
        require(limit >= done, f"trainer.{name} is {limit}, but the run has done {done}.")
        is_done |= limit == done
    require(
        not (is_done and changed - _LIMITS),
        f"the run is finished, so {listing(sorted(changed - _LIMITS))} would change nothing. "
        "Raise --trainer.max_epochs to extend it.",
    )
    return is_done
