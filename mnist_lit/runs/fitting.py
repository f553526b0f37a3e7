"""`mnist_lit.fit`: one model, several seeds, folds, or the rest of any of these."""

import os
from contextlib import nullcontext
from typing import Any

from mnist_lit.core.errors import require
from mnist_lit.runs import folder, resuming
from mnist_lit.runs.fit_job import FitJob
from mnist_lit.runs.homes import holding, new_folder
from mnist_lit.runs.preparing import prepare
from mnist_lit.runs.process_state import borrowed_process
from mnist_lit.runs.request import Paths, Request
from mnist_lit.runs.run import Run


def fit(
    *arguments: Any,
    preset: str | None = None,
    config: Paths = None,
    ckpt_path: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Run:
    """Train, report on the test split, and return the run.

    Args:
        arguments: The data, if any, and then flags such as "--model.lr=0.1". The data is a path,
            (images, labels), a DataFrame, or a data set of (image, label) pairs.
        preset: A named recipe.
        config: A YAML file of settings, or several.
        ckpt_path: A run to resume.
        options: Any setting: `seeds=3`, `model="ConvNet"`, `trainer={"max_epochs": 5}`.
    """
    request = Request.of(arguments, preset, config, options)
    with borrowed_process():
        if ckpt_path is None:
            return _start(request)
        require(preset is None, "a run keeps its recipe when it resumes, so it takes no --preset.")
        return _resume(Run(ckpt_path, request.model), request)


def _start(request: Request) -> Run:
    settings, data = prepare(request)
    require(settings.space is None, "a search space is for `mnist-lit tune`.")
    if not settings.values["init_from"]:  # That changes how the data is taken.
        data.check()  # A fault in the data should leave no folder.
    with new_folder(settings.values) as home:
        return FitJob(settings, data, home).run()


def _resume(stored: Run, request: Request) -> Run:
    is_search = (stored.path / folder.SEARCH).is_file()
    require(
        not is_search or (stored.path / folder.CONFIG).exists(),
        f"{stored} is a search. Resume it with `mnist-lit tune --ckpt_path`.",
    )
    with holding(stored.home) if stored.home else nullcontext():
        values = resuming.settings_to_resume(stored)
        settings, changed = resuming.resumed_settings(values, request)
        _, data, _ = settings.build()
        # A checkpoint that lies in no run folder goes on in a new one.
        with nullcontext(stored.home) if stored.home else new_folder(settings.values) as home:
            return FitJob(settings, data, home, stored, changed).run()
