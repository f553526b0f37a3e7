"""mnist-lit test RUN [--data...]"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from mnist_lit.cli.arguments import Parser
from mnist_lit.cli.evaluation import evaluate, publish, settings_facts, weights_fact
from mnist_lit.cli.settings import Settings, stored_argument
from mnist_lit.cli.trainer import make_trainer
from mnist_lit.data.base import ImageDataModule
from mnist_lit.errors import UserError, require
from mnist_lit.report.document import Report, over_seeds
from mnist_lit.runs import folder, trust
from mnist_lit.runs.checkpoints import load_model, read_checkpoint
from mnist_lit.runs.stored_settings import flatten
from mnist_lit.training import saved_state

_DATA_OPTIONS = "train|test|root|prefix|label_column|image_shape|pixel_range|transpose|batch_size"
_TRAINER_OPTIONS = "accelerator|devices|num_nodes|strategy|limit_test_batches|enable_progress_bar"
_FLAGS = re.compile(rf"--data|--data\.({_DATA_OPTIONS})|--trainer\.({_TRAINER_OPTIONS})")


def main(argv: list[str]) -> None:
    parser = Parser(
        "test",
        epilog="Other data: --data.test=FILE, or any data module as for `fit`. Also "
        "--trainer.accelerator, --trainer.devices and --trainer.limit_test_batches. "
        "A report with any of these goes to a new folder, RUN/test_N.",
    )
    parser.add_argument("run", type=Path, help="a run folder or a checkpoint; it comes first")
    args, flags = parser.parse_known_args(argv)
    named = {
        flag.split("=")[0].replace(".init_args", "") for flag in flags if flag.startswith("--")
    }
    for name in named:
        is_known = _FLAGS.fullmatch(name)
        require(bool(is_known), f"{name} has no meaning for `test`. See `mnist-lit test --help`.")

    members = folder.members(args.run)
    first = read_checkpoint(folder.chosen_checkpoint(members[0]))
    stored = saved_state.run_settings(first) or {}
    is_other_data = any(name.startswith("--data") for name in named)
    settings = Settings([*_data_arguments(stored, named, first), *flags])
    _, data = settings.model_and_data()
    require(
        data.has_test_labels or not is_other_data,
        "name labelled test data, as with --data.test=FILE.",
    )
    training_data = _training_data(stored, first, data if not is_other_data else None)

    trainer = make_trainer(settings, None)
    reports = [_test(trainer, member, data, training_data) for member in members]
    if not trainer.is_global_zero:
        return
    home, report = folder.folder_of(args.run), reports[0]
    if members != [args.run]:
        group = {**stored, "seeds": len(members)}
        report = over_seeds(reports, settings_facts(group, home))
    if flags or not args.run.is_dir():  # The run's own report stays as it is.
        home = folder.claim(home or Path(folder.LOGS), "test")
    assert home is not None
    publish(report, home)


def _data_arguments(
    stored: dict[str, Any], named: set[str], checkpoint: dict[str, Any]
) -> list[str]:
    """The run's data settings, as far as they suit what the flags name."""
    is_trusted = "data" in stored and not trust.untrusted({"data": stored["data"]})
    if not is_trusted:
        require(
            bool(named & {"--data", "--data.test"}),
            "the checkpoint names no data module of this package. Name the data, as with "
            "--data.test=FILE or --data=MNISTDataModule.",
        )
    arguments = [stored_argument({"data": stored["data"]})] if is_trusted else []
    if "--data.test" in named:
        has_header = bool(saved_state.ours(checkpoint)["image_format"]["columns"])
        # A scale, or a place among unnamed columns, says nothing about another file.
        arguments += ["--data=CSVDataModule", "--data.pixel_range=null"]
        arguments += [] if has_header else ["--data.label_column=null"]
    return arguments


def _training_data(
    stored: dict[str, Any], checkpoint: dict[str, Any], same: ImageDataModule | None
) -> ImageDataModule | None:
    """The data that the run was trained on, if it is still there and unchanged."""
    if "data" not in stored or trust.untrusted({"data": stored["data"]}):
        return None
    try:
        data = same or Settings([stored_argument({"data": stored["data"]})]).model_and_data()[1]
        data.check_unchanged(checkpoint.get(flatten(stored)["data"], {}))
    except UserError:
        if same is not None and not same.has_test_labels:  # The report is on its validation rows.
            raise
        return None
    return data


def _test(
    trainer: Trainer, run: Path, data: ImageDataModule, training: ImageDataModule | None
) -> Report:
    path = folder.chosen_checkpoint(run)
    checkpoint = read_checkpoint(path)
    model = load_model(path, checkpoint)
    facts = weights_fact(checkpoint, path)
    if run.is_dir() and path != run / folder.LAST and (run / folder.LAST).exists():
        checkpoint = read_checkpoint(run / folder.LAST)  # It has the whole history.
        model.history.epochs = saved_state.ours(checkpoint)["history"]
    facts |= settings_facts(saved_state.run_settings(checkpoint) or {}, folder.folder_of(run))
    report = evaluate(
        trainer,
        model,
        data,
        training.split("train", model.image_format) if training else None,
        facts,
    )
    if training is None:
        unchecked = "The training data is not at hand, so test rows were not checked against it."
        return replace(report, notes=[*report.notes, unchecked])
    return report
