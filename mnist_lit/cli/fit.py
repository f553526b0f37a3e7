"""mnist-lit fit: one run, several seeds, or the rest of either."""

import shlex
from pathlib import Path
from typing import Any

from lightning.pytorch import Trainer

from mnist_lit.cli import signals
from mnist_lit.cli.arguments import Parser
from mnist_lit.cli.evaluation import evaluate, publish, settings_facts, weights_fact
from mnist_lit.cli.settings import Settings, add_source_options, source_arguments, stored_argument
from mnist_lit.cli.trainer import lightning_refusals, make_trainer
from mnist_lit.data.base import ImageDataModule
from mnist_lit.errors import require
from mnist_lit.models.classifier import Classifier
from mnist_lit.report.document import Report, over_seeds
from mnist_lit.runs import folder, trust
from mnist_lit.runs.checkpoints import read_checkpoint
from mnist_lit.runs.progress import Lines
from mnist_lit.runs.recording import RunFolder
from mnist_lit.runs.resuming import Resumption
from mnist_lit.text import listing, note


def main(argv: list[str]) -> None:
    parser = Parser("fit", add_help=False)
    add_source_options(parser)
    parser.add_argument("--ckpt_path", type=Path)
    parser.add_argument("-h", "--help", action="store_true")
    args, flags = parser.parse_known_args(argv)
    if args.help:
        from mnist_lit.cli.fit_help import fit_help

        print(fit_help())
        return
    arguments, home, resumed = [*source_arguments(args), *flags], None, None
    if args.ckpt_path is not None:
        home, resumed = folder.folder_of(args.ckpt_path), Resumption.of(args.ckpt_path)
        arguments.insert(0, _trusted_part(resumed.settings, arguments))
    settings = Settings(arguments)
    values = settings.values
    if resumed is not None:
        require(
            bool(values["seeds"]) == bool(resumed.settings.get("seeds"))
            and (values["seeds"] or 0) >= (resumed.settings.get("seeds") or 0),
            "on resume, --seeds can only rise, and only for a run of several seeds.",
        )

    if values["seeds"] is None:
        model, data = settings.model_and_data()
        run = RunFolder(values, home)
        trainer, report = _fit(settings, model, data, run, resumed, describe_data=True)
        if trainer.is_global_zero:
            publish(report, run.path)
    else:
        _fit_seeds(settings, home)


def _fit_seeds(settings: Settings, home: Path | None) -> None:
    values, reports, shared_data = settings.values, list[Report](), None
    for seed in range(values["seed_everything"], values["seed_everything"] + values["seeds"]):
        model, data = settings.model_and_data(seed)
        shared_data = shared_data or data  # Read once.
        run = RunFolder({**values, "seed_everything": seed, "seeds": None}, home, group=values)
        resumed = Resumption.of(run.path) if home and (run.path / folder.LAST).exists() else None
        trainer, report = _fit(
            settings, model, shared_data, run, resumed, describe_data=not reports
        )
        home = run.top
        reports.append(report)
        if trainer.is_global_zero:
            report.write(run.path)
            note(f"Seed {seed} is done ({len(reports)} of {values['seeds']}).")
    if trainer.is_global_zero:
        publish(over_seeds(reports, settings_facts(values, run.top)), run.top)


def _fit(
    settings: Settings,
    model: Classifier,
    data: ImageDataModule,
    run: RunFolder,
    resumed: Resumption | None,
    describe_data: bool,
) -> tuple[Trainer, Report]:
    trainer = make_trainer(settings, run, [Lines(describe_data)])
    if resumed is not None and resumed.is_finished(run.settings):
        data.check_unchanged(resumed.checkpoint.get(type(data).__qualname__, {}))
        model.on_load_checkpoint(resumed.checkpoint)
        model.load_state_dict(resumed.checkpoint["state_dict"])
        if trainer.is_global_zero:
            note("The run is already finished. A higher --trainer.max_epochs extends it.")
    else:
        try:
            with lightning_refusals():
                trainer.fit(model, datamodule=data, ckpt_path=resumed.path if resumed else None)
            require(trainer.global_step > 0, "the Trainer's limits leave no step to train.")
        finally:
            run.discard_if_empty()
            if signals.received() and trainer.is_global_zero and run.has_started:
                command = shlex.join(["mnist-lit", "fit", "--ckpt_path", str(run.top)])
                note(f"Interrupted. Go on with: {command}")

    facts: dict[str, Any] = {"weights": "final"}
    # Only the first process is sure to see the run folder.
    best = run.path / folder.BEST if run.is_claimed else None
    checkpoint = (
        read_checkpoint(best) if best and trainer.is_global_zero and best.exists() else None
    )
    if best and (checkpoint := trainer.strategy.broadcast(checkpoint)):
        model.load_state_dict(checkpoint["state_dict"])
        facts = weights_fact(checkpoint, best)
    report = evaluate(trainer, model, data, data.split("train", model.image_format), facts)
    report.facts.update(settings_facts(run.settings, run.path))
    return trainer, report


def _trusted_part(stored: dict[str, Any], arguments: list[str]) -> str:
    """Stored settings as an argument, less those that could run code: the user restates these."""
    names = trust.untrusted(stored)
    missing = [n for n in names if not any(a.startswith((f"--{n}", "--config")) for a in arguments)]
    require(
        not missing,
        f"the run's stored {listing(missing)} could run code, so it is not loaded. "
        "If you trust it, state it again on the command line.",
    )
    trainer = {k: v for k, v in stored.get("trainer", {}).items() if f"trainer.{k}" not in names}
    return stored_argument(
        {**{k: v for k, v in stored.items() if k not in names}, "trainer": trainer}
    )
