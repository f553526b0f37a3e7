"""LightningCLI's settings from several sources, with objects that are built on demand."""

import copy
import os
from collections.abc import Sequence
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning.pytorch import Trainer, seed_everything
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI

import mnist_lit
from mnist_lit.core.errors import require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.files_module import FilesDataModule
from mnist_lit.models.classifier import Classifier
from mnist_lit.runs import folder, trust
from mnist_lit.runs.mistakes import explained, shortened
from mnist_lit.runs.request import Request
from mnist_lit.runs.stored_settings import read_config

DEFAULT_EPOCHS = 20
Source = dict[str, Any] | Path  # Settings, or a file of them.
_POSITIVE = (
    "max_epochs",
    "max_steps",
    "limit_train_batches",
    "val_check_interval",
    "check_val_every_n_epoch",
    "accumulate_grad_batches",
    "num_nodes",
)
# A later source may supply what is missing, and one class's defaults must not pass to another.
_UNCHECKED: dict[str, Any] = {"_skip_validation": True, "defaults": False}


class _Parser(LightningArgumentParser):
    def parse_path(self, path: Any, *args: Any, **kwargs: Any) -> Any:
        """Every config file is loaded here, however it was named."""
        if not folder.came_with_a_run(file := Path(path)):
            return super().parse_path(path, *args, **kwargs)
        cure = "If you trust it, copy the file out of the run folder and name the copy"
        return self.parse_string(
            yaml.safe_dump(trust.vetted(read_config(file), cure), sort_keys=False), *args, **kwargs
        )


class Settings(LightningCLI):
    def __init__(self, base: Sequence[Source], request: Request) -> None:
        """A later source wins: defaults, `base`, the request's config files, its overrides."""
        self.base, self.request = base, request
        for name in trust.MODEL_CLASSES + trust.DATA_CLASSES:
            getattr(mnist_lit, name)  # A short name resolves only to a class that is imported.
        # One device unless asked, so that a preset means the same on any machine.
        local = int(os.environ.get("LOCAL_WORLD_SIZE", 1))  # torchrun asks.
        nodes = int(os.environ.get("GROUP_WORLD_SIZE", 1))
        with shortened(), trust.own_modules_importable(request.words):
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
                parser_class=_Parser,
                parser_kwargs={"prog": "mnist-lit fit", "exit_on_error": False},
                subclass_mode_model=True,
                subclass_mode_data=True,
                run=False,
                auto_configure_optimizers=False,
                load_from_checkpoint_support=False,
            )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument(
            "--seeds", type=int | None, help="Train this many seeds, counting up from the seed."
        )
        parser.add_argument("--folds", type=int | None, help="Cross-validate over this many folds.")
        parser.add_argument(
            "--init_from", type=str | None, help="Start from the weights of this run."
        )
        parser.add_argument(
            "--space", type=dict[str, Any] | None, help="For `tune`: what to search."
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        # As defaults of the parser, these classes' values would pass to any other class.
        config = parser.parse_object({"model": "MLP", "data": "MNISTDataModule"}, **_UNCHECKED)
        for source in self.base:
            config = self._merged(
                config, source if isinstance(source, dict) else [f"--config={source}"]
            )
        self._base_config = config.clone()
        config = self._merged(config, [f"--config={file}" for file in self.request.configs])
        if (data := self.request.data) is not None:
            path = os.fspath(data) if isinstance(data, str | os.PathLike) else None
            if not config.data.class_path.endswith(("FilesDataModule", "CSVDataModule")):
                config = self._merged(config, {"data": "FilesDataModule"})
            config = self._merged(config, {"data": {"init_args": {"train": path}}})
        printing = [item for item in self.request.overrides if asks_to_print(item)]
        overrides = [item for item in self.request.overrides if not asks_to_print(item)]
        for are_flags, group in groupby(overrides, lambda item: isinstance(item, str)):
            items: list[Any] = list(group)
            for override in [items] if are_flags else map(_nested, items):
                config = self._merged(config, override)
        with explained(lambda: self._completed(config)):
            self.config = parser.parse_args(list(map(str, printing)), config)

    def _completed(self, config: Namespace) -> Any:
        return self.parser.parse_object({}, config.clone(), _skip_validation=True)

    def _merged(self, config: Namespace, source: dict[str, Any] | list[str]) -> Any:
        if isinstance(source, list):
            trust.refuse_files_of_runs(source)
        with explained(lambda: self._completed(config)):
            if isinstance(source, dict):
                return self.parser.parse_object(source, config, **_UNCHECKED)
            # Flag by flag, so that a mistake is explained by the classes chosen before it.
            starts = [n for n, word in enumerate(source) if not n or word.startswith("--")]
            for start, end in pairwise([*starts, len(source)]):
                config = self.parser.parse_args(source[start:end], config, **_UNCHECKED)
            return config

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
        require(config.folds is None or config.folds > 1, "--folds must be 2 or more.")
        require(not (config.seeds and config.folds), "choose either --seeds or --folds.")
        require(
            config.seeds is None or config.seed_everything is not False, "--seeds needs a seed."
        )
        require(
            (config.seed_everything or 0) + (config.seeds or 1) <= 2**32,
            "the seeds must be under 2**32.",
        )
        if trainer.max_epochs is None and trainer.max_steps == -1:
            trainer.max_epochs = max(DEFAULT_EPOCHS, trainer.min_epochs or 0)
        for key in ("init_from", *(f"data.init_args.{name}" for name in trust.DATA_PATHS)):
            if config.get(key) is not None:  # So that a run resumes from any folder.
                config[key] = str(Path(config[key]).expanduser().absolute())
        if isinstance(trainer.callbacks, list):
            trainer.callbacks = _latest_stoppers(trainer.callbacks)
        self.space: dict[str, Any] | None = config.pop("space")
        self.values = self._dumped(config)

    def instantiate_classes(self) -> None:
        """Nothing yet: each model needs objects of its own."""

    @property
    def base_values(self) -> dict[str, Any]:
        """The settings before the request changed any."""
        with trust.own_modules_importable(self.request.words):
            return self._dumped(self._completed(self._base_config))

    def build(
        self, values: dict[str, Any] | None = None, path: Path | None = None
    ) -> tuple[Classifier, ImageDataModule, Namespace]:
        """The model, the data and the Trainer's options. `values` may change plain options."""
        config, values = copy.deepcopy(self.config), values or self.values
        for group in ("model", "data"):
            for name, value in values[group].get("init_args", {}).items():
                if value != self.values[group]["init_args"][name]:
                    config[group].init_args[name] = value
        for name, value in values["trainer"].items():
            if value != self.values["trainer"][name]:
                config.trainer[name] = value
        for item in trust.as_list(config.trainer.callbacks) + trust.as_list(config.trainer.logger):
            _fill_in_run_folder(item, path)
        if values["seed_everything"] is not False:
            seed_everything(values["seed_everything"], workers=True, verbose=False)
        with shortened(), trust.own_modules_importable(self.request.words):
            built = self.parser.instantiate(config)
        model, data = built["model"], built["data"]
        model.has_own_seed = data.has_own_seed = True
        if self.request.data is not None:
            require(
                isinstance(data, FilesDataModule),
                f"DATA cannot go with --data={type(data).__name__}.",
            )
            if not isinstance(self.request.data, str | os.PathLike):
                data.sources["train"] = self.request.data
        return model, data, built["trainer"]

    def trainer_with(self, options: Namespace, **changes: Any) -> Trainer:
        with shortened(ImportError, RuntimeError):
            return Trainer(**{**vars(options), **changes})

    def _dumped(self, config: Namespace) -> dict[str, Any]:
        with trust.own_modules_importable(self.request.words):
            values: dict[str, Any] = yaml.safe_load(
                self.parser.dump(config, skip_unset=False, skip_validation=True)
            )
        values.pop("space", None)
        return values


def asks_to_print(override: object) -> bool:
    return isinstance(override, str) and override.startswith("--print")


def _nested(option: dict[str, Any]) -> dict[str, Any]:
    ((name, value),) = option.items()
    group, _, inner = name.replace(".init_args", "").partition(".")
    if not inner:
        return {group: value}
    return {group: {inner: value} if group == "trainer" else {"init_args": {inner: value}}}


def _fill_in_run_folder(item: object, path: Path | None) -> None:
    """In the settings of a callback or a logger."""
    for key in ("init_args.dirpath", "init_args.save_dir"):
        if isinstance(item, Namespace) and str(item.get(key)).startswith(trust.RUN_FOLDER):
            item[key] = f"{path or '.'}{str(item[key]).removeprefix(trust.RUN_FOLDER)}"


def _latest_stoppers(callbacks: list[Any]) -> list[Any]:
    """An EarlyStopping that is added takes the place of one that watches the same figure."""

    def key(n: int, callback: Any) -> object:
        is_stopper = callback.class_path.endswith(".EarlyStopping")
        return callback.get("init_args.monitor") if is_stopper else n

    return list({key(n, callback): callback for n, callback in enumerate(callbacks)}.values())
