"""`mnist_lit.audit`: rows whose label is probably wrong, and copies. The data is never changed."""

import os
from itertools import chain
from pathlib import Path
from typing import Any

from mnist_lit.core.errors import require
from mnist_lit.core.output import checked_output, write_output
from mnist_lit.data.base import ImageDataModule
from mnist_lit.formats.image_set import Array, ImageSet
from mnist_lit.report.audit import Audit, is_audit_page
from mnist_lit.report.document import out_of_fold
from mnist_lit.report.scores import Evaluation
from mnist_lit.runs import folder, trust
from mnist_lit.runs.evaluation import held_out
from mnist_lit.runs.members import (
    Member,
    how_many_at_once,
    require_one_process,
    train_together,
    waves,
)
from mnist_lit.runs.preparing import prepare
from mnist_lit.runs.process_state import borrowed_process
from mnist_lit.runs.request import Paths, Request
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import Settings
from mnist_lit.runs.stored_settings import changed_to, flatten
from mnist_lit.sources.read import files_read

_FOLDS = 5
# Of the chosen recipe's length, for each fold. Longer training learns wrong labels too.
_EFFORT = 0.2
_EVERY_ROW = {
    "data.val_fraction": 0.0,
    "data.test_each_epoch": False,
    "trainer.limit_val_batches": 0,
}


def audit(
    *arguments: Any,
    out: str | os.PathLike[str] | None = None,
    preset: str | None = None,
    config: Paths = None,
    **options: Any,
) -> Audit:
    """Rank the training rows by out-of-fold probabilities, and write a CSV file and a page.

    Args:
        arguments: As for `fit`, and so are `preset`, `config` and `options`.
        out: The CSV file. The page goes beside it. By default both go to lightning_logs/audit_N.
    """
    request = Request.of(arguments, preset, config, options)
    with borrowed_process():
        settings, data = prepare(request, always_choose=True, effort=_EFFORT, is_single=True)
        values = settings.values
        require(not values["seeds"], "audit trains one model for each of --folds. Drop --seeds.")
        require_one_process(settings, "audit")
        table = None if out is None else _checked_table(out, flatten(values), request.configs)
        evaluation, in_test = _out_of_fold(settings, data), _copies_in_test(data)
        table = table or folder.claim(folder.logs_of(values), "audit") / "audit.csv"
        result = Audit.of(evaluation, data.copies, in_test, table)
        for path, text in result.files().items():
            write_output(path, text)
        return result


def _checked_table(out: str | os.PathLike[str], flat: dict[str, Any], configs: list[str]) -> Path:
    sources = filter(None, (flat.get(f"data.{name}") for name in trust.DATA_PATHS))
    inputs = chain(
        map(Path, configs),
        Run(flat["init_from"]).files() if flat["init_from"] else (),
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


def _out_of_fold(settings: Settings, data: ImageDataModule) -> Evaluation:
    count, folds = settings.values["folds"] or _FOLDS, []
    require(
        len(set(data.copies.tolist())) >= 2 * count,
        f"there are too few different images for {count} folds.",
    )
    with data.hiding_test():
        for numbers in waves(list(range(count)), how_many_at_once(settings), "Auditing"):
            plans = [{**_EVERY_ROW, "data.fold": [n, count]} for n in numbers]
            members = [Member(settings, changed_to(settings.values, p), data) for p in plans]
            train_together(members)
            folds += [held_out(member.model, member.data) for member in members]
    return out_of_fold(folds)


def _copies_in_test(data: ImageDataModule) -> tuple[ImageSet, Array] | None:
    if data.test_images is None:
        return None
    return data.test_images, data.whole("train").places_in(data.whole("test"))
