"""`mnist_lit.tune`: search on validation data, then train and test the winner once."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from mnist_lit.core.errors import needing_extra, require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.runs import folder, resuming, search_space
from mnist_lit.runs.fit_job import FitJob
from mnist_lit.runs.homes import holding, new_folder, say_how_to_go_on
from mnist_lit.runs.members import require_one_process
from mnist_lit.runs.preparing import prepare
from mnist_lit.runs.process_state import borrowed_process
from mnist_lit.runs.request import Paths, Request
from mnist_lit.runs.run import Run
from mnist_lit.runs.search import Search
from mnist_lit.runs.settings import Settings
from mnist_lit.runs.stored_settings import changed_to, flatten

DEFAULT_TRIALS = 30


def tune(
    *arguments: Any,
    trials: int | None = None,
    minutes: float | None = None,
    prune: bool | None = None,
    preset: str | None = None,
    config: Paths = None,
    ckpt_path: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Run:
    """Search around the recipe that `fit` would use. What is stated as a flag stays fixed.

    Args:
        arguments: As for `fit`, and so are `preset`, `config` and `options`.
        trials: Stop after this many. With neither limit, 30.
        minutes: Stop after this long.
        prune: End trials early that are far behind. It is on by default.
        ckpt_path: A search to go on with.
    """
    require(
        (trials is None or trials > 0) and (minutes is None or minutes > 0),
        "--trials and --minutes must be above 0.",
    )
    request = Request.of(arguments, preset, config, options)
    with borrowed_process():
        with needing_extra("tune"):
            import optuna
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        if ckpt_path is not None:
            with holding(home := Run(ckpt_path).folder):
                search = Search.read(home)
                if trials or minutes:
                    search.most_trials, search.most_minutes = trials, minutes
                search.prunes = search.prunes if prune is None else prune
                return _resume(search, request, home)

        settings, data = prepare(request)
        most_trials = trials or (None if minutes else DEFAULT_TRIALS)
        search = Search(settings.values, _space(settings), most_trials, minutes, prune is not False)
        with new_folder(settings.values) as home:
            return _finish(search, settings, data, home)


def _space(settings: Settings) -> search_space.Space:
    require(not settings.values["folds"], "tune holds out validation rows, and takes no --folds.")
    require_one_process(settings, "tune")
    start = search_space.starting_point(flatten(settings.values))
    if settings.space is None:
        space = search_space.usual_space(start)
    else:
        space = search_space.checked(settings.space, start)
    space = {name: entry for name, entry in space.items() if name not in settings.request.stated}
    require(bool(space), "every setting of the search space is fixed by a flag.")
    return space


def _resume(search: Search, request: Request, home: Path) -> Run:
    settings, changed = resuming.resumed_settings(search.settings, request)
    require(not (changed or request.preset), "a search keeps its settings when it resumes.")
    require(
        search.is_over or not (home / folder.CONFIG).exists(),
        "its winner has been chosen, so this search cannot go on. Start a new one.",
    )
    search.space = search_space.checked(search.space, flatten(settings.values))
    return _finish(search, settings, settings.build()[1], home)


def _finish(search: Search, settings: Settings, data: ImageDataModule, home: Path) -> Run:
    from mnist_lit.runs.trials import Trials  # It needs Optuna.

    try:
        Trials(search, settings, data, home).run()
    except KeyboardInterrupt:
        say_how_to_go_on("tune", home)
        raise
    # Through the parser again, so that the run is just what its config file repeats.
    winner = changed_to(
        settings.values, {**search.winner["settings"], "data.test_each_epoch": False}
    )
    settings = Settings(
        [winner], replace(settings.request, configs=[], overrides=[], known=settings.request.words)
    )
    stored = Run(home, settings.request.model) if (home / folder.CONFIG).exists() else None
    final = FitJob(settings, data, home, stored)
    final.notes.append(search.verdict())
    final.facts["search"] = {
        "space": search.space,
        "trials": search.trials,
        "winner": search.winner["trial"],
        "seconds": search.seconds,
    }
    return final.run()
