"""From a request for a new run to its Config and its data."""

from dataclasses import replace
from functools import cache

from mnist_lit.backbones.files import DEFAULT
from mnist_lit.config.config import Config
from mnist_lit.config.parser import Layer, parse, print_if_asked
from mnist_lit.config.recipe import backbone_recipe, choose_recipe, in_words
from mnist_lit.config.request import Request
from mnist_lit.core.text import note
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.files_module import FilesDataModule
from mnist_lit.presets import preset_path
from mnist_lit.runs.run import Run
from mnist_lit.training import fine_tuning
from mnist_lit.training.candidates import Candidates, backbone_may_win
from mnist_lit.training.flips import harmless_flips
from mnist_lit.training.probe import Probe

_BACKBONE_OPTIONS = {"model.backbone", "model.frozen", "model.side"}  # They imply their model.


def prepare(request: Request, audits: bool = False) -> tuple[Config, ImageDataModule]:
    """With DATA and no preset, the data is read first, and a recipe is chosen for it."""
    chooses = request.preset is None and (request.has_data or audits)
    base: list[Layer] = [{"model": "ConvNet"}] if chooses else []
    base += [{"model": "Pretrained"}] if request.stated & _BACKBONE_OPTIONS else []
    base += [preset_path(request.preset)] if request.preset is not None else []
    source = Run(request.init_from, request.model) if request.init_from else None
    config = parse(request, [*base, fine_tuning.model_settings(source)] if source else base)
    if config.seeds or config.folds or audits:
        config = with_own_models(config)
    data = data_for(config)
    if chooses:
        config = _with_recipe(config, data, audits)
        note(in_words(config))
    print_if_asked(config)
    return config, data


def _with_recipe(config: Config, data: ImageDataModule, audits: bool) -> Config:
    if "model.backbone" in config.flat:
        return config.with_defaults(backbone_recipe(data, config))
    probe = cache(lambda: Probe(data))
    chosen, winner = config.with_defaults(choose_recipe(data, config, False, audits)), "ConvNet"
    if backbone_may_win(data, config):
        convnet = config.with_defaults(choose_recipe(data, config, False, audits=False))
        may_blend = bool(chosen.seeds) and "seeds" not in config.stated
        winner = Candidates(probe(), data, convnet, may_blend).winner()
    if winner == "backbone":
        pretrained = parse(config.request, [{"model": "Pretrained"}])
        return pretrained.with_defaults(backbone_recipe(data, pretrained))
    # A character's mirror image is another character, or none.
    is_open = "data.flip" not in config.stated and data.image_format.style.kind != "ink"
    flips = harmless_flips(probe()) if is_open else config["data.flip"]
    chosen = config.with_defaults(choose_recipe(data, config, flips, audits))
    if winner == "blend":
        blend = {"seeds": 2 * chosen["seeds"], "blend": DEFAULT}
        return replace(chosen, settings=chosen.settings | blend)
    return chosen


def data_for(config: Config) -> ImageDataModule:
    data = config.build_data()
    if config.init_from and isinstance(data, FilesDataModule):
        data.like = fine_tuning.source_format(Run(config.init_from))
    if config.init_from:
        fine_tuning.keep_known_images(Run(config.init_from, config.request.model), data)
    return data


def with_own_models(config: Config) -> Config:
    if config.request.module is not None:
        note("There are several models, so each is made anew with the options of the one given.")
    return replace(config, request=replace(config.request, copies_module=True))
