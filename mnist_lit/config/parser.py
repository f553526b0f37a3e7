"""Parse a request with LightningCLI's parser, once."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning.pytorch import LightningDataModule, Trainer
from lightning.pytorch.cli import LightningArgumentParser, LRSchedulerTypeTuple
from torch.optim import Optimizer

import mnist_lit
from mnist_lit.config.config import Config
from mnist_lit.config.errors import explained, shortened
from mnist_lit.config.request import Request
from mnist_lit.core.errors import require
from mnist_lit.models.classifier import Classifier
from mnist_lit.runs import folder, trust
from mnist_lit.runs.settings import Settings, flatten, read_config

DEFAULT_EPOCHS = 20
Layer = Settings | Path  # Settings, or a file of them.
_POSITIVE = (
    "max_epochs",
    "max_steps",
    "limit_train_batches",
    "val_check_interval",
    "check_val_every_n_epoch",
    "accumulate_grad_batches",
    "num_nodes",
)
_OPTIMIZER_OPTIONS = (
    "optimizer",
    "lr",
    "momentum",
    "nesterov",
    "beta2",
    "weight_decay",
    "schedule",
    "warmup",
)
# A later layer may supply what is missing, and one class's defaults must not pass to another.
_UNCHECKED: dict[str, Any] = {"_skip_validation": True, "defaults": False}


def parse(request: Request, base: Sequence[Layer] = ()) -> Config:
    """A later layer wins: defaults, `base`, the request's config files, its flags and options."""
    with shortened(), trust.own_modules_importable(request.words):
        parser = _Parser(prog="mnist-lit fit", exit_on_error=False)
        parser.add_settings()
        # As defaults of the parser, these classes' values would pass to any other class.
        namespace = parser.merged(Namespace(), {"model": "MLP", "data": "MNISTDataModule"})
        for layer in base:
            namespace = parser.merged(
                namespace, layer if isinstance(layer, dict) else [f"--config={layer}"]
            )
        before = flatten(namespace.as_dict())
        namespace = parser.merged(namespace, [f"--config={file}" for file in request.configs])
        in_files = {n for n, v in flatten(namespace.as_dict()).items() if before.get(n, ...) != v}
        if request.has_data:
            if not namespace.data.class_path.endswith(("FilesDataModule", "CSVDataModule")):
                namespace = parser.merged(namespace, {"data": "FilesDataModule"})
            namespace = parser.merged(namespace, _nested("data.train", request.data))
        namespace = parser.merged(
            namespace, [f for f in request.flags if not f.startswith("--print")]
        )
        for name, value in request.options.items():
            namespace = parser.merged(namespace, _nested(name, value))
        with explained(lambda: parser.completed(namespace)):
            namespace = parser.parse_args([], namespace)
        space = namespace.pop("space")
        settings = yaml.safe_load(parser.dump(namespace, skip_unset=False, skip_validation=True))
    for name, value in vars(namespace.trainer).items():
        if isinstance(value, dict):  # A duration, which the parser would dump as a string.
            settings["trainer"][name] = value
    optional = "space", "blend", "optimizer", "lr_scheduler"
    settings = {name: value for name, value in settings.items() if value or name not in optional}
    return _completed(
        Config(settings, frozenset(in_files | request.stated), request, parser, space)
    )


def print_if_asked(config: Config) -> None:
    """--print_config prints the settings, and exits."""
    if flags := [flag for flag in config.request.flags if flag.startswith("--print")]:
        with shortened(), trust.own_modules_importable(config.request.words):
            config.parser.parse_args(flags, config.parser.parse_object(config.settings))


class _Parser(LightningArgumentParser):
    def add_settings(self) -> None:
        for name in trust.MODEL_CLASSES + trust.DATA_CLASSES:
            getattr(mnist_lit, name)  # A short name resolves only to a class that is imported.
        self.add_argument("-c", "--config", action="config")
        self.add_argument("--seed_everything", type=bool | int, default=0)
        self.add_lightning_class_args(Trainer, "trainer")
        self.set_defaults(
            {
                # One device unless torchrun asks, so that a preset means the same on any machine.
                "trainer.devices": int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
                "trainer.num_nodes": int(os.environ.get("GROUP_WORLD_SIZE", 1)),
                "trainer.enable_model_summary": False,
            }
        )
        self.add_lightning_class_args(Classifier, "model", subclass_mode=True)
        self.add_lightning_class_args(LightningDataModule, "data", subclass_mode=True)
        self.add_argument("--seeds", type=int | None)
        self.add_argument("--folds", type=int | None)
        self.add_argument("--blend", type=str | None)
        self.add_argument("--init_from", type=str | None)
        self.add_argument("--space", type=dict[str, Any] | None)
        self.add_optimizer_args((Optimizer,))
        self.add_lr_scheduler_args(LRSchedulerTypeTuple)

    def merged(self, namespace: Namespace, layer: Settings | list[str]) -> Any:
        with explained(lambda: self.completed(namespace)):
            if isinstance(layer, dict):
                return self.parse_object(layer, namespace, **_UNCHECKED)
            trust.refuse_files_of_runs(layer)
            # Flag by flag, so that a mistake is explained by the classes chosen before it.
            starts = [n for n, word in enumerate(layer) if not n or word.startswith("--")]
            for start, end in pairwise([*starts, len(layer)]):
                namespace = self.parse_args(layer[start:end], namespace, **_UNCHECKED)
            return namespace

    def completed(self, namespace: Namespace) -> Any:
        return self.parse_object({}, namespace.clone(), _skip_validation=True)

    def parse_path(self, path: Any, *args: Any, **kwargs: Any) -> Any:
        """Every config file is loaded here, however it was named."""
        if not folder.came_with_a_run(file := Path(path)):
            return super().parse_path(path, *args, **kwargs)
        cure = "If you trust it, copy the file out of the run folder and name the copy"
        text = yaml.safe_dump(trust.vetted(read_config(file), cure), sort_keys=False)
        return self.parse_string(text, *args, **kwargs)


def _nested(name: str, value: Any) -> Settings:
    group, _, option = name.replace(".init_args", "").partition(".")
    if not option:
        return {group: value}
    return {group: {option: value} if group == "trainer" else {"init_args": {option: value}}}


def _completed(config: Config) -> Config:
    """Refuse what makes no sense, and fill in what depends on other settings."""
    for name in _POSITIVE:
        value, unlimited = config[f"trainer.{name}"], -1 if name.startswith("max") else None
        is_fine = not isinstance(value, int | float) or value > 0 or value == unlimited
        require(is_fine, f"trainer.{name} must be above 0, not {value}.")
    require(
        (config["trainer.gradient_clip_val"] or 0) >= 0,
        "trainer.gradient_clip_val must be 0 or more.",
    )
    seeds, folds, seed = config.seeds, config.folds, config["seed_everything"]
    require(seeds is None or seeds > 0, "--seeds must be 1 or more.")
    require(folds is None or folds > 1, "--folds must be 2 or more.")
    require(not (seeds and folds), "choose either --seeds or --folds.")
    require(seeds is None or seed is not False, "--seeds needs a seed.")
    if config.flat.get("blend"):
        require((seeds or 0) > 1, "--blend needs --seeds 2 or more.")
        is_from_scratch = not config.init_from and "model.backbone" not in config.flat
        require(is_from_scratch, "--blend goes with a model that trains from scratch.")
    require(0 <= seed <= 2**32 - (seeds or 1), "the seeds must be from 0 to under 2**32.")
    _check_optimizer(config)

    paths = ("init_from", *(f"data.{name}" for name in trust.DATA_PATHS))
    is_ours = config["data"] in trust.DATA_CLASSES
    changes: dict[str, Any] = {  # Absolute, so that a run resumes from any folder.
        name: str(Path(path).expanduser().absolute())
        for name in (paths if is_ours else paths[:1])
        if (path := config.flat.get(name)) is not None
    }
    for name in ("model.backbone", "blend"):  # A folder, or else a name of timm.
        if config.flat.get(name) and (own := Path(config[name]).expanduser()).is_dir():
            changes[name] = str(own.absolute())
    if (
        "data.flip" in config.stated
        and config["data.flip"] is not True
        and "model.mirror" not in config.stated
    ):
        changes["model.mirror"] = False  # A preset's mirrored average goes with its flips.
    if seed is True:  # As in LightningCLI: a random one, which the settings keep.
        changes["seed_everything"] = int.from_bytes(os.urandom(3))
    if config["trainer.max_epochs"] is None and config["trainer.max_steps"] == -1:
        changes["trainer.max_epochs"] = max(DEFAULT_EPOCHS, config["trainer.min_epochs"] or 0)
    if isinstance(callbacks := config["trainer.callbacks"], list):
        changes["trainer.callbacks"] = _latest_stoppers(callbacks)
    return config.updated(changes)


def _check_optimizer(config: Config) -> None:
    has_optimizer = "optimizer" in config.flat
    require(has_optimizer or "lr_scheduler" not in config.flat, "--lr_scheduler needs --optimizer.")
    require(
        not has_optimizer or config.flat.get("model.frozen") is not False,
        "--optimizer would train the backbone at the head's rate. Use --model.optimizer.",
    )
    stated = [name for name in _OPTIMIZER_OPTIONS if f"model.{name}" in config.stated]
    if len(stated) == len(_OPTIMIZER_OPTIONS):  # A run's config.yaml, or a module, lists them all.
        stated = [
            name
            for name in stated
            if f"model.{name}" in config.request.stated and not config.request.module
        ]
    require(
        not (has_optimizer and stated),
        f"--optimizer replaces the model's own, so --model.{''.join(stated[:1])} would have no "
        "effect.",
    )


def _latest_stoppers(callbacks: list[Any]) -> list[Any]:
    """An EarlyStopping that is added takes the place of one that monitors the same figure."""

    def key(n: int, callback: Any) -> object:
        is_stopper = callback["class_path"].endswith(".EarlyStopping")
        return callback["init_args"]["monitor"] if is_stopper else n

    return list({key(n, callback): callback for n, callback in enumerate(callbacks)}.values())
