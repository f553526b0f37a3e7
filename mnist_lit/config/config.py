"""The settings of a run, and the objects that they describe."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from jsonargparse import ArgumentParser, Namespace
from lightning.pytorch import seed_everything
from lightning.pytorch.cli import LightningCLI, instantiate_class

from mnist_lit.config.errors import shortened
from mnist_lit.config.request import Request
from mnist_lit.core.errors import require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.files_module import FilesDataModule
from mnist_lit.data.wrapped import WrappedDataModule
from mnist_lit.models.classifier import Classifier
from mnist_lit.runs import trust
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import Settings, changed_to, flatten


@dataclass(frozen=True)
class Config:
    """Each setting is looked up by the name of its flag: `config["model.lr"]`."""

    settings: Settings  # As config.yaml holds them.
    stated: frozenset[str]  # The names of those that the user gave, by any means.
    request: Request
    parser: ArgumentParser
    space: dict[str, Any] | None = None  # For `tune`.
    resumes: Run | None = None  # Its models take its own backbone, and download none.

    @cached_property
    def flat(self) -> Mapping[str, Any]:
        return flatten(self.settings)

    def __getitem__(self, name: str) -> Any:
        return self.flat[name]

    @property
    def seeds(self) -> int | None:
        return self["seeds"]  # type: ignore[no-any-return]

    @property
    def folds(self) -> int | None:
        return self["folds"]  # type: ignore[no-any-return]

    @property
    def init_from(self) -> str | None:
        return self["init_from"]  # type: ignore[no-any-return]

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """Options that this model or data module does not have are passed over."""
        own = {
            name: float(value) if type(self[name]) is float and type(value) is int else value
            for name, value in changes.items()
            if name in self.flat
        }
        return replace(self, settings=changed_to(self.settings, own))

    def with_defaults(self, recipe: Mapping[str, Any]) -> Self:
        """The recipe's values, for the settings that the user has not stated."""
        return self.updated({name: v for name, v in recipe.items() if name not in self.stated})

    def build_model(self) -> Classifier:
        """It seeds the global generators first, so that the weights follow from the seed."""
        if (seed := self["seed_everything"]) is not False:
            seed_everything(seed, workers=True, verbose=False)
        module = None if self.request.copies_module else self.request.module
        model: Classifier = self._built("model") if module is None else module
        if source := self.resumes or (self.init_from and Run(self.init_from)):
            model.use_stored_backbone(source.backbone)
        return model

    @contextmanager
    def using_optimizer(self, model: Classifier) -> Iterator[None]:
        """Let --optimizer and --lr_scheduler replace the model's own, as LightningCLI does."""
        if optimizer := self.settings.get("optimizer"):
            replacement = partial(_optimizers, model, optimizer, self.settings.get("lr_scheduler"))
            vars(model)["configure_optimizers"] = replacement
        try:
            yield
        finally:
            if optimizer:
                del model.configure_optimizers

    def build_data(self) -> ImageDataModule:
        data = self.request.data_module or self._built("data")
        if not isinstance(data, ImageDataModule):
            return WrappedDataModule(data)
        for part, source in self.request.sources.items():
            require(
                isinstance(data, FilesDataModule),
                f"DATA cannot go with --data={type(data).__name__}.",
            )
            setattr(data, part, source)
        if self.request.groups is not None:
            data.given_groups, data.finds_related = self.request.groups, True
        return data

    def build_trainer_options(self, run_dir: Path | None) -> dict[str, Any]:
        options = copy.deepcopy(self.settings["trainer"])
        for item in trust.as_list(options["callbacks"]) + trust.as_list(options["logger"]):
            own = item.get("init_args", {}) if isinstance(item, dict) else {}
            for key in ("dirpath", "save_dir"):
                if str(own.get(key)).startswith(trust.RUN_FOLDER):
                    own[key] = f"{run_dir or '.'}{own[key].removeprefix(trust.RUN_FOLDER)}"
        return dict(vars(self._built("trainer", Namespace(**options))))

    def _built(self, group: str, value: Any = None) -> Any:
        value = copy.deepcopy(self.settings[group]) if value is None else value
        with shortened(), trust.own_modules_importable(self.request.words):
            return self.parser.instantiate(Namespace(**{group: value}))[group]


def _optimizers(model: Classifier, optimizer: Settings, scheduler: Settings | None) -> Any:
    """`configure_optimizers` for --optimizer and --lr_scheduler, as LightningCLI makes it."""
    with shortened():
        built = instantiate_class(model.parameters(), optimizer)
        schedule = instantiate_class(built, scheduler) if scheduler else None
    return LightningCLI.configure_optimizers(model, built, schedule)
