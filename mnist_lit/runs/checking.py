"""Check a model's hand-derived gradients on a few rows of its data."""

import re
from typing import Any

import torch

from mnist_lit.core.errors import require
from mnist_lit.models.by_hand import ByHand
from mnist_lit.models.convnet import ConvNet, ManualConvNet
from mnist_lit.models.gradcheck import Check, check_gradients, check_layers
from mnist_lit.models.mlp import MLP, ManualMLP
from mnist_lit.runs.preparing import prepare
from mnist_lit.runs.process_state import borrowed_process
from mnist_lit.runs.request import Paths, Request

ROWS = 16
_BY_HAND: dict[type, type[ByHand]] = {MLP: ManualMLP, ConvNet: ManualConvNet}


def gradcheck(
    *arguments: Any, preset: str | None = None, config: Paths = None, **options: Any
) -> list[Check]:
    """Check every kind of layer alone, and then the model that these settings would train."""
    request = Request.of(arguments, preset, config, options)
    require(
        not any(re.match("trainer|seeds|folds", name) for name in request.stated),
        "gradcheck trains nothing, so it takes no --trainer, --seeds or --folds options.",
    )
    with borrowed_process():
        settings, data = prepare(request)
        model = settings.build()[0]
        if type(model) in _BY_HAND:
            model = _BY_HAND[type(model)](**model.hparams)
        require(isinstance(model, ByHand), f"{type(model).__name__} has no hand-derived gradients.")
        assert isinstance(model, ByHand)
        model.adopt(data.image_format)
        split = data.split("train")
        images, labels = split.only(split.rows[torch.randperm(len(split))[:ROWS]]).gather()
        return [*check_layers(), *check_gradients(model, images, labels)]
