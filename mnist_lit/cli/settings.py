"""LightningCLI, with presets, short errors, and objects that are built when a command asks."""

import argparse
import logging
import os
import re
import warnings
from pathlib import Path
from typing import Any

import yaml
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.cli import ArgsType, LightningArgumentParser, LightningCLI

import mnist_lit
from mnist_lit.data.base import ImageDataModule
from mnist_lit.errors import UserError, require
from mnist_lit.models.classifier import Classifier
from mnist_lit.presets import preset_path
from mnist_lit.runs import folder, stored_settings, trust
from mnist_lit.text import listing

DEFAULT_EPOCHS = 20
_POSITIVE = (
    "max_epochs",
    "max_steps",
    "limit_train_batches",
    "val_check_interval",
    "check_val_every_n_epoch",
    "accumulate_grad_batches",
    "num_nodes",
)
# Lightning's warnings about things that this package takes care of.
_NEEDLESS_WARNINGS = (
    r".*isinstance\(treespec, LeafSpec\)",
    r"Total length of `list` across ranks is zero",
    r"The number of training batches \(\d+\) is smaller than the logging interval",
    r"You're resuming from a checkpoint that ended before the epoch ended",
    r"Using `DistributedSampler` with the dataloaders",
    r"GPU available but not used",
    r"The ``compute`` method of metric",
    r"Checkpoint directory .* exists and is not empty",
    r"Using ModelCheckpoint with manual optimization",
)


def add_source_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", metavar="NAME", help="a named recipe")
    parser.add_argument(
        "-c", "--config", action="append", default=[], metavar="FILE", help="a YAML file"
    )


def source_arguments(args: argparse.Namespace) -> list[str]:
    """The preset and then the config files, to go before the flags wherever they were typed."""
    for config in map(Path, args.config):
        if (
            config.name == folder.CONFIG
            and config.is_file()
            and folder.is_run_folder(config.parent)
        ):
            names = trust.untrusted(stored_settings.read_config(config))
            require(
                not names,
                f"{config} came with a run, and its {listing(names)} could run code. "
                "If you trust it, copy it out of the run folder and name the copy.",
            )
    sources = [preset_path(args.preset)] if args.preset is not None else []
    return [f"--config={source}" for source in [*sources, *args.config]]


def stored_argument(settings: dict[str, Any]) -> str:
    return f"--config={yaml.safe_dump(settings)}"


class Settings(LightningCLI):
    def __init__(self, arguments: list[str]) -> None:
        _quieten_lightning()
        for name in trust.MODEL_CLASSES + trust.DATA_CLASSES:
            getattr(mnist_lit, name)  # A short name resolves only to a class that is imported.
        # One device unless asked, so that a preset means the same on any machine.
        local = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun asks.
        nodes = int(os.environ.get("GROUP_WORLD_SIZE", 1))
        try:
            super().__init__(
                Classifier,
                ImageDataModule,
                save_config_callback=None,
                trainer_defaults={
                    "devices": local,
                    "num_nodes": nodes,
                    "enable_model_summary": False,
                },
                seed_everything_default=0,
                parser_kwargs={"prog": "mnist-lit fit", "exit_on_error": False},
                subclass_mode_model=True,
                subclass_mode_data=True,
                # As defaults of the parser, their values would pass to any other class.
                args=["--model=MLP", "--data=MNISTDataModule", *arguments],
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )
        except (argparse.ArgumentError, ValueError) as error:
            raise UserError(_brief(str(error))) from error

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--seeds", type=int | None, help="Train this many seeds, counting up from the seed."
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: ArgsType) -> None:
        assert isinstance(args, list)
        self.config = parser.parse_args(args)

    def before_instantiate_classes(self) -> None:
        config, trainer = self.config, self.config.trainer
        for name in _POSITIVE:
            value, unlimited = trainer[name], -1 if name.startswith("max") else None
            is_fine = not isinstance(value, int | float) or value > 0 or value == unlimited
            require(is_fine, f"trainer.{name} must be above 0, not {value}.")
        require(
            (trainer.gradient_clip_val or 0) >= 0, "trainer.gradient_clip_val must be 0 or more."
        )
        require(config.seeds is None or config.seeds > 0, "--seeds must be 1 or more.")
        require(
            config.seeds is None or config.seed_everything is not False, "--seeds needs a seed."
        )
        require(
            (config.seed_everything or 0) + (config.seeds or 1) <= 2**32,
            "the seeds must be under 2**32.",
        )
        if trainer.max_epochs is None and trainer.max_steps == -1:
            trainer.max_epochs = max(DEFAULT_EPOCHS, trainer.min_epochs or 0)
        for name in ("train", "test", "root"):  # So that a run resumes from any folder.
            if (path := config.data.init_args.get(name)) is not None:
                config.data.init_args[name] = str(Path(path).expanduser().absolute())
        self.values: dict[str, Any] = yaml.safe_load(
            self.parser.dump(config, skip_unset=False, skip_validation=True)
        )

    def instantiate_classes(self) -> None:
        """Nothing yet: each seed needs objects of its own."""

    def model_and_data(self, seed: int | None = None) -> tuple[Classifier, ImageDataModule]:
        if seed is not None:
            seed_everything(seed, workers=True, verbose=False)
        try:
            self.config_init = self.parser.instantiate(self.config)
        except (ValueError, TypeError, MisconfigurationException) as error:
            raise UserError(_brief(str(error))) from error
        return self.config_init["model"], self.config_init["data"]

    def trainer_with(self, **options: Any) -> Trainer:
        """The Trainer for the objects that `model_and_data` last built."""
        try:
            return self.instantiate_trainer(**options)
        except (
            ValueError,
            TypeError,
            ImportError,
            RuntimeError,
            MisconfigurationException,
        ) as error:
            raise UserError(_brief(str(error))) from error


def _quieten_lightning() -> None:
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for name in ("callbacks", "profilers"):  # These speak only when the user asks them to.
        logging.getLogger(f"lightning.pytorch.{name}").setLevel(logging.INFO)
    for message in _NEEDLESS_WARNINGS:
        warnings.filterwarnings("ignore", message)


def _brief(message: str) -> str:
    """jsonargparse's report of nested causes, on one line."""
    text = " ".join(message.split())
    text = re.sub(r"Problem with given class_path '(?:\w+\.)*(\w+)':", r"for \1:", text)
    return text if len(text) <= 400 else f"{text[:250]} … {text[-150:]}"
