"""`mnist_lit.fit`: one model, several seeds, folds, or the rest of any of these."""

from contextlib import nullcontext
from typing import Any, Unpack

from mnist_lit.config import resuming
from mnist_lit.config.request import Options, PathLike, Request
from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.runs import folder
from mnist_lit.runs.run import Run
from mnist_lit.training.fitting import fit_run
from mnist_lit.training.preparing import prepare
from mnist_lit.training.process import lock_run_dir, new_run_dir, restoring_global_state


@spelled_out()
def fit(*arguments: Any, ckpt_path: PathLike | None = None, **options: Unpack[Options]) -> Run:
    """Train, report on the test split, and return the run.

    Args:
        arguments: The data, if any, and then flags such as "--model.lr=0.1". The data is a path,
            (images, labels), a DataFrame, a data set, a DataLoader or a LightningDataModule.
        ckpt_path: A run to resume.
        options: Any setting: `preset="mnist-99"`, `seeds=3`, `trainer={"max_epochs": 5}`.
            `model` is a name, a class, its options, or a module, which is then the one trained.
    """
    request = Request.of(arguments, options)
    with restoring_global_state():
        if ckpt_path is not None:
            return _resume(Run(ckpt_path, request.model), request)
        config, data = prepare(request)
        require(config.space is None, "a search space is for `mnist-lit tune`.")
        if not config.init_from:  # Fine-tuning checks it in the source run's format.
            data.check()  # A fault in the data should leave no folder.
        with new_run_dir(config.settings) as run_dir:
            return fit_run(config, data, run_dir)


def _resume(stored: Run, request: Request) -> Run:
    require(
        request.preset is None, "a run keeps its recipe when it resumes, so it takes no --preset."
    )
    is_search = (stored.path / folder.SEARCH).is_file()
    require(
        not is_search or (stored.path / folder.CONFIG).exists(),
        f"{stored} is a search. Resume it with `mnist-lit tune --ckpt_path`.",
    )
    with lock_run_dir(stored.run_dir) if stored.run_dir else nullcontext():
        config, changed = resuming.resumed_config(
            stored, resuming.settings_to_resume(stored), request
        )
        # A checkpoint that lies in no run folder goes on in a new one.
        with (
            nullcontext(stored.run_dir)
            if stored.run_dir
            else new_run_dir(config.settings) as run_dir
        ):
            return fit_run(config, config.build_data(), run_dir, stored, changed)
