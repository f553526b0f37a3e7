"""`mnist_lit.audit`: likely wrong labels, and duplicates. The data is never changed."""

import os
from itertools import chain
from pathlib import Path
from typing import Any, Unpack

from mnist_lit.config.config import Config
from mnist_lit.config.request import Options, PathLike, Request
from mnist_lit.core.errors import require
from mnist_lit.core.output import checked_output, write_output
from mnist_lit.core.signatures import spelled_out
from mnist_lit.data.base import ImageDataModule
from mnist_lit.report.audit import Audit, is_audit_page
from mnist_lit.report.document import out_of_fold
from mnist_lit.report.scores import Evaluation
from mnist_lit.runs import folder, trust
from mnist_lit.runs.run import Run
from mnist_lit.sources.read import files_read
from mnist_lit.training.evaluation import held_out
from mnist_lit.training.job import Job, jobs_at_once, require_one_process, train_jobs
from mnist_lit.training.leaks import near_duplicates_in
from mnist_lit.training.preparing import prepare
from mnist_lit.training.process import restoring_global_state

_FOLDS = 5
_NO_VALIDATION = {
    "data.val_fraction": 0.0,
    "data.test_each_epoch": False,
    "trainer.limit_val_batches": 0,
}


@spelled_out()
def audit(*arguments: Any, out: PathLike | None = None, **options: Unpack[Options]) -> Audit:
    """Rank the training images by out-of-fold probabilities, and write a CSV file and a page.

    Args:
        arguments: As for `fit`, and so are the `options`.
        out: The CSV file. The page goes beside it. By default both go to lightning_logs/audit_N.
    """
    with restoring_global_state():
        config, data = prepare(Request.of(arguments, options), audits=True)
        require(not config.seeds, "audit trains one model for each of --folds. Drop --seeds.")
        require(
            "data.fold" in config.flat and not config.request.data_module,
            "audit needs data that it can divide into folds.",
        )
        require_one_process(config, "audit")
        table = None if out is None else _checked_table(out, config)
        evaluation, test = _out_of_fold(config, data), data.test_images
        in_test = None
        if test is not None:
            own, theirs = data.whole("train"), data.whole("test")
            in_test = test, own.indices_in(theirs), near_duplicates_in(own, theirs)
        table = table or folder.claim(folder.logs_of(config.settings), "audit") / "audit.csv"
        result = Audit.of(
            evaluation,
            data.groups.first,
            data.dataset.copies,
            data.dataset.near_duplicates(data.transpose).reported,
            in_test,
            table,
        )
        for path, text in result.files().items():
            write_output(path, text)
        return result


def _checked_table(out: PathLike, config: Config) -> Path:
    sources = filter(None, (config.flat.get(f"data.{name}") for name in trust.DATA_PATHS))
    inputs = chain(
        map(Path, config.request.configs),
        Run(config.init_from).files() if config.init_from else (),
        *(files_read(Path(source)) for source in sources),
    )
    table = checked_output(out, inputs)
    page = table.with_suffix(".html")
    require(page != table, "--out names the CSV file. The page goes beside it.")
    require(
        not os.path.lexists(page) or is_audit_page(page),
        f"the page would replace {page}, which is no audit's. Choose another name for --out.",
    )
    return table


def _out_of_fold(config: Config, data: ImageDataModule) -> Evaluation:
    count = config.folds or _FOLDS
    require(
        len(set(data.groups.first.tolist())) >= count
        and len(data.dataset.train) >= 2 * count
        and not len(data.groups.trained_on),
        f"there are too few different images for {count} folds, that no model has trained on.",
    )
    configs = (config.updated({**_NO_VALIDATION, "data.fold": [n, count]}) for n in range(count))
    jobs = train_jobs(
        (Job(own, data) for own in configs), jobs_at_once(config, count), "Auditing", count
    )
    return out_of_fold([held_out(job.model, job.data) for job in jobs])
