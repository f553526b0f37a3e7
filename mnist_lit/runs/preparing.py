"""From a request for a new run to its settings and its data."""

from dataclasses import replace

from mnist_lit.core.text import note
from mnist_lit.data.base import ImageDataModule
from mnist_lit.models.convnet import ConvolutionalClassifier
from mnist_lit.presets import preset_path
from mnist_lit.runs import fine_tuning
from mnist_lit.runs.choosing import choose_recipe, in_words
from mnist_lit.runs.request import Request
from mnist_lit.runs.run import Run
from mnist_lit.runs.settings import Settings, Source, asks_to_print
from mnist_lit.runs.stored_settings import flatten


def prepare(
    request: Request, always_choose: bool = False, effort: float = 1.0, is_single: bool = False
) -> tuple[Settings, ImageDataModule]:
    """With DATA and no preset, the data is read first, and a recipe is chosen for it."""
    chooses = request.preset is None and (request.data is not None or always_choose)
    base: list[Source] = [{"model": "ConvNet"}] if chooses else []
    base += [preset_path(request.preset)] if request.preset is not None else []
    silent = replace(request, overrides=[o for o in request.overrides if not asks_to_print(o)])
    settings = Settings(base, silent)
    source = settings.values["init_from"] and Run(settings.values["init_from"], request.model)
    if source:
        base.append(fine_tuning.model_settings(source))
        settings = Settings(base, silent)
    model, data, _ = settings.build()
    if source:
        data.read_like(fine_tuning.source_format(source))
    if chooses:
        recipe, network = choose_recipe(data, effort)
        if isinstance(model, ConvolutionalClassifier):
            kept = {"optimizer": network["optimizer"]} if source else network
            recipe["model"]["init_args"] |= kept
        if is_single or source or settings.values["folds"]:
            recipe["seeds"] = None
        # The class that was settled on replaces ConvNet, so that it gets the recipe's options.
        base = [*base[1:], {"model": settings.values["model"]["class_path"]}, recipe]
        settings = Settings(base, silent)
        note(in_words(flatten(settings.values)))
    if len(silent.overrides) < len(request.overrides):
        Settings(base, request)  # It prints them, and exits.
    return settings, data
