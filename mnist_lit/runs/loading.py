"""From stored runs to models, and to something that predicts."""

import inspect
import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import torch
from torch import Tensor

import mnist_lit
from mnist_lit.backbones.files import Unusable
from mnist_lit.core.errors import UserError, require
from mnist_lit.core.text import note
from mnist_lit.formats.image_set import Array
from mnist_lit.inference.predictor import Predictor
from mnist_lit.models.activations import activation_class, needs_naming
from mnist_lit.models.checkpoint import KEY
from mnist_lit.models.classifier import Classifier
from mnist_lit.models.line_reader import LineReader
from mnist_lit.runs import trust
from mnist_lit.runs.status import unfinished

if TYPE_CHECKING:
    from mnist_lit.runs.run import Run


class Ensemble(Predictor):
    """The mean probabilities of runs, each of one model or of several."""

    def __init__(self, runs: Sequence[tuple[Sequence[Classifier], float]]) -> None:
        """Each run has its models, and the temperature of their mean."""
        self.runs, self.models = runs, [model for models, _ in runs for model in models]
        super().__init__(ours := self.models[0].input_format)
        for other in (model.input_format for model in self.models):
            require(
                (other.shape, other.class_names) == (ours.shape, ours.class_names),
                "the runs have different image sizes or classes, so they cannot predict together.",
            )
            require(
                (other.transposed, other.style.light_background)
                == (ours.transposed, ours.style.light_background),
                "the runs see their images turned or inverted differently, so they cannot "
                "predict together.",
            )
        if not all(model.image_format.reads_lines for model in self.models) and ours.reads_lines:
            note("Not all of these runs read lines, so together they read single characters.")
            preprocessing = replace(ours.preprocessing, method="characters")
            self.image_format = replace(ours, preprocessing=preprocessing)

    @property
    def module(self) -> Classifier:
        return self.models[0]

    @torch.inference_mode()
    def answers(self, images: Array) -> tuple[Array, Array | None]:
        probabilities, *unfamiliar = self.forward(torch.from_numpy(images).contiguous())
        return probabilities.numpy(), unfamiliar[0].numpy() if unfamiliar else None

    @torch.inference_mode()
    def frames(self, lines: Array) -> Array:
        return self.all_frames(torch.from_numpy(lines)[:, None]).numpy()

    def all_frames(self, lines: Tensor) -> Tensor:
        readers = cast(list[LineReader], self.models)
        return torch.cat([model.frames(lines.to(model.dtype)).float() for model in readers])

    def forward(self, images: Tensor) -> list[Tensor]:
        """The probabilities and, if the first model can tell, which images are unfamiliar."""
        first, unfamiliar, means = self.models[0], [], []
        encoded: dict[torch.nn.Module | None, Tensor] = {}
        for models, temperature in self.runs:
            each = []
            for model in models:
                if (encoder := model.encoder) not in encoded:
                    encoded[encoder] = images if encoder is None else encoder(images)
                inputs = encoded[encoder].to(model.dtype)
                if model is first and model.familiarity:
                    logits, features = model.evaluate_with_features(inputs)
                    unfamiliar.append(model.familiarity.is_unfamiliar(features))
                else:
                    logits = model.evaluate(inputs)
                each.append(logits.float().softmax(1))
            mean = sum(each[1:], each[0]) / len(each)
            mean = mean if temperature == 1 else (mean.log() / temperature).softmax(1)
            means.append(mean * (len(models) / len(self.models)))
        return [sum(means[1:], means[0]), *unfamiliar]


def load_runs(runs: "Sequence[Run]") -> Ensemble:
    ensemble = Ensemble(
        [(list(map(load_model, run.members.values())), run.ensemble_temperature) for run in runs]
    )
    for run in runs:
        if run.unfinished_reason:
            note(f"{run}: {unfinished(run.unfinished_reason)}")
    return ensemble


def load_model(run: "Run") -> Classifier:
    """A single run's chosen weights, in evaluation mode."""
    checkpoint, cls = run.chosen, model_class(run)
    import_activation(run)
    try:
        with torch.random.fork_rng(devices=[]):  # Loading must not move the caller's random state.
            model = cls(**stored_options(run))
            model.use_stored_backbone(run.backbone)
            model.on_load_checkpoint(checkpoint)
            model.load_state_dict(checkpoint["state_dict"])
    except Unusable:
        raise
    except (KeyError, TypeError, AttributeError, RuntimeError, StopIteration, ValueError) as error:
        cause = f"\n{error}" if isinstance(error, UserError) else ""
        raise UserError(
            f"{run.chosen_path}: its weights and settings do not make a {cls.__name__}. It is "
            f"damaged, or the class has changed.{cause}"
        ) from error
    return model.eval()


def import_activation(run: "Run") -> None:
    """One of the user's own, but only if they have named it again."""
    if not needs_naming(name := stored_options(run).get("activation")):
        return
    require(
        name in str(run.model).split(","),
        f"{run.chosen_path} has the activation {name!r}, so nothing was imported.\n"
        f"If you trust that class, name it again: --model.activation={name}",
    )
    with trust.own_modules_importable([str(name)]):
        activation_class(str(name))


def stored_options(run: "Run") -> dict[str, Any]:
    """Those of the run's settings, since a class of one's own need not save its hyperparameters."""
    model = run.settings.get("model")
    is_own = run.chosen[KEY]["module"] not in trust.MODEL_CLASSES
    stated = model.get("init_args", {}) if is_own and isinstance(model, dict) else {}
    options = {**run.chosen["hyper_parameters"], **stated}
    known = inspect.signature(model_class(run)).parameters
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in known.values())
    return {k: v for k, v in options.items() if k in known or (takes_all and not k.startswith("_"))}


def model_class(run: "Run") -> type[Classifier]:
    """One from a fixed table, or the one that the user has named. Never one that the run names."""
    name = str(run.chosen[KEY].get("module"))
    if name in trust.MODEL_CLASSES:
        return getattr(mnist_lit, name)  # type: ignore[no-any-return]
    if run.model is None:
        raise UserError(
            f"{run.chosen_path} holds a {name!r}, which is none of "
            f"{', '.join(trust.MODEL_CLASSES)}, so nothing was imported.\n"
            f"If you trust that class, name it again: --model={name}"
        )
    try:
        with trust.own_modules_importable([str(run.model)]):
            own = name if name in str(run.model).split(",") else run.model
            cls = pkgutil.resolve_name(own) if isinstance(own, str) else own
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import {run.model}: {error}.") from error
    require(
        isinstance(cls, type)
        and issubclass(cls, Classifier)
        and cls.__name__ == name.rpartition(".")[2],
        f"{run.chosen_path} holds a {name!r}, and not a {run.model}.",
    )
    return cls
