"""Check a model's hand-derived gradients on a few images of its data."""

import copy
import re
from typing import Any, Unpack

import torch

from mnist_lit.config.request import Options, Request
from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.models.convnet import ConvNet, ManualConvNet
from mnist_lit.models.gradcheck import Check, check_gradients, check_layers, check_own_layers
from mnist_lit.models.manual import ManualClassifier
from mnist_lit.models.mlp import MLP, ManualMLP
from mnist_lit.training.preparing import prepare
from mnist_lit.training.process import restoring_global_state

IMAGES = 16
_BY_HAND: dict[type, type[ManualClassifier]] = {MLP: ManualMLP, ConvNet: ManualConvNet}


@spelled_out()
def gradcheck(*arguments: Any, **options: Unpack[Options]) -> list[Check]:
    """Check every kind of layer alone, and then the model that these settings would train."""
    request = Request.of(arguments, options)
    require(
        not any(re.match("trainer|seeds|folds", name) for name in request.stated),
        "gradcheck trains nothing, so it takes no --trainer, --seeds or --folds options.",
    )
    with restoring_global_state():
        config, data = prepare(request)
        model = copy.deepcopy(config.build_model())  # The check changes its weights.
        if type(model) in _BY_HAND:
            model = _BY_HAND[type(model)](**model.hparams)
        require(
            isinstance(model, ManualClassifier),
            f"{type(model).__name__} has no hand-derived gradients.",
        )
        assert isinstance(model, ManualClassifier)
        model.set_format(data.image_format)
        split = data.split("train")
        images, labels = split.only(split.indices[torch.randperm(len(split))[:IMAGES]]).gather()
        checks = [*check_layers(), *check_own_layers(model, images)]
        # A wrong layer would spoil the gradients of all before it, which are not to blame.
        are_right = all(check.passed for check in checks)
        return checks + check_gradients(model, images, labels) if are_right else checks
