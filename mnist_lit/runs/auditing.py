"""`mnist_lit.audit`: rows whose label is probably wrong, and copies. The data is never changed."""

import os
from pathlib import Path
from typing import Any

from mnist_lit.core.copies import rows_in
from mnist_lit.core.errors import require
from mnist_lit.core.output import refuse_overwriting, write_output
from mnist_lit.report.audit import Audit
from mnist_lit.report.document import out_of_fold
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
from mnist_lit.runs.stored_settings import changed_to, flatten
from mnist_lit.sources.read import files_read

_FOLDS = 5
# Of the chosen recipe's length, for each fold. Longer training learns wrong labels too.
_EFFORT = 0.2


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
        values, flat = settings.values, flatten(settings.values)
        require(
            not values["seeds"], "audit trains one model for each of --folds, and takes no --seeds."
        )
        require_one_process(settings, "audit")
        table = None if out is None else Path(out)
        require(
            table is None or table.suffix.lower() != ".html",
            "--out names the CSV file. The page goes beside it.",
        )
        inputs = (
            [
                file
                for name in trust.DATA_PATHS
                if (path := flat.get(f"data.{name}"))
                for file in files_read(Path(path))
            ]
            if table
            else []
        )
        for output in (table, table and table.with_suffix(".html")):
            refuse_overwriting(output, inputs)

        count, folds = values["folds"] or _FOLDS, []
        require(
            len(set(data.copies.tolist())) >= 2 * count,
            f"there are too few different images for {count} folds.",
        )
        at_once, data.hides_test = how_many_at_once(settings), True
        fixed = {
            "data.val_fraction": 0.0,
            "data.test_each_epoch": False,
            "trainer.limit_val_batches": 0,
        }
        for numbers in waves(list(range(count)), at_once, "Auditing"):
            plans = [changed_to(values, {**fixed, "data.fold": [n, count]}) for n in numbers]
            train_together(members := [Member(settings, plan, data) for plan in plans])
            folds += [held_out(member.model, member.data) for member in members]

        data.hides_test, in_test = False, None
        if data.test_images is not None:
            train, test = data.whole("train"), data.whole("test")
            in_test = (
                data.test_images,
                rows_in((test.pixels.numpy(), test.scale), (train.pixels.numpy(), train.scale)),
            )
        logs = Path(values["trainer"]["default_root_dir"] or "") / folder.LOGS
        result = Audit.of(
            out_of_fold(folds),
            data.copies,
            in_test,
            table or folder.claim(logs, "audit") / "audit.csv",
        )
        for path, text in result.files().items():
            write_output(path, text)
        return result
