"""`mnist_lit.tune`: search on validation data, then train and test the winner once."""

from typing import TYPE_CHECKING, Any, Unpack

from mnist_lit.config import resuming
from mnist_lit.config.config import Config
from mnist_lit.config.request import Options, PathLike, Request
from mnist_lit.core.errors import needing_extra, require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.runs import folder
from mnist_lit.runs.run import Run
from mnist_lit.training import search_space
from mnist_lit.training.fitting import fit_run
from mnist_lit.training.job import require_one_process
from mnist_lit.training.preparing import data_for, prepare, with_own_models
from mnist_lit.training.process import (
    lock_run_dir,
    new_run_dir,
    restoring_global_state,
    say_how_to_resume,
)

if TYPE_CHECKING:
    from mnist_lit.training.search import Study

DEFAULT_TRIALS = 30


@spelled_out()
def tune(
    *arguments: Any,
    trials: int | None = None,
    minutes: float | None = None,
    prune: bool | None = None,
    ckpt_path: PathLike | None = None,
    **options: Unpack[Options],
) -> Run:
    """Search around the recipe that `fit` would use. What is stated as a flag stays fixed.

    Args:
        arguments: As for `fit`, and so are the `options`.
        trials: Stop after this many. With neither limit, 30.
        minutes: Stop after this long.
        prune: End trials early that are far behind. It is on by default.
        ckpt_path: A search to go on with.
    """
    require(
        (trials is None or trials > 0) and (minutes is None or minutes > 0),
        "--trials and --minutes must be above 0.",
    )
    request = Request.of(arguments, options)
    with restoring_global_state():
        with needing_extra("tune"):
            import optuna

            from mnist_lit.training.search import Search, Study
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        if ckpt_path is None:
            config, data = prepare(request)
            most = trials or (None if minutes else DEFAULT_TRIALS)
            search = Search(config.settings, _space(config), most, minutes, prune is not False)
            with new_run_dir(config.settings) as run_dir:
                return _finish(Study(search, with_own_models(config), data, run_dir))

        with lock_run_dir(run_dir := Run(ckpt_path).folder):
            search = Search.read(run_dir)
            if trials or minutes:
                search.most_trials, search.most_minutes = trials, minutes
            search.prunes = search.prunes if prune is None else prune
            config, changed = resuming.resumed_config(Run(run_dir), search.settings, request)
            require(not (changed or request.preset), "a search keeps its settings when it resumes.")
            search.space = search_space.checked(search.space, config.flat)
            study = Study(search, with_own_models(config), data_for(config), run_dir)
            require(
                study.trials_left <= 0 or not (run_dir / folder.CONFIG).exists(),
                "its winner has been chosen, so this search cannot go on. Start a new one.",
            )
            return _finish(study)


def _space(config: Config) -> search_space.Space:
    require(not config.folds, "tune holds out validation images, and takes no --folds.")
    require_one_process(config, "tune")
    start = search_space.starting_point(config)
    if config.space is None:
        space = search_space.usual_space(start)
        # Other layers would not take the source run's weights.
        fixed = {"model.hidden", "model.stages", "model.standardize"} if config.init_from else set()
    else:
        space, fixed = search_space.checked(config.space, start), set()
    if config.request.module is None:
        fixed |= config.request.stated
    space = {name: entry for name, entry in space.items() if name not in fixed}
    require(bool(space), "every setting of the search space is fixed by a flag.")
    return space


def _finish(study: "Study") -> Run:
    search, run_dir = study.search, study.run_dir
    try:
        study.run()
    except KeyboardInterrupt:
        say_how_to_resume("tune", run_dir)
        raise
    config = study.config.updated({**study.winner["settings"], "data.test_each_epoch": False})
    stored = Run(run_dir, config.request.model) if (run_dir / folder.CONFIG).exists() else None
    found = {
        "space": search.space,
        "trials": study.results,
        "winner": study.winner["trial"],
        "seconds": search.seconds,
    }
    return fit_run(config, study.data, run_dir, stored, search=({"search": found}, study.verdict()))
