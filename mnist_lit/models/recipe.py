"""How any network is trained."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from torch import Tensor

from mnist_lit.core.errors import require
from mnist_lit.engines.optimizers import SGD, AdamW, FusedOptimizer, Muon
from mnist_lit.engines.schedule import Shape

OptimizerName = Literal["sgd", "adamw", "muon"]


@dataclass(frozen=True)
class Recipe:
    """The options that every model shares.

    Args:
        optimizer: sgd, adamw, or muon, which is AdamW with orthogonal steps for convolutions.
        lr: The learning rate at the schedule's peak. By default 0.1 for SGD, and else 0.005.
        momentum: SGD's momentum (0 is plain SGD), or AdamW's first beta.
        nesterov: Use Nesterov's form of SGD's momentum.
        beta2: AdamW's second beta.
        weight_decay: An L2 penalty for SGD, decoupled decay for AdamW.
        schedule: How the rate falls, step by step, to 0 at the end of the run.
        warmup: Share of the steps over which a linear or cosine rate first rises.
        label_smoothing: Share of each target that is spread over all classes.
        standardize: Give the training pixels mean 0 and variance 1. Otherwise they are 0..1.
        mirror: In evaluation, take the mean of the logits of each image and its mirror image.
        nudge: In evaluation, also average over each image moved by up to this many pixels.
        fast_path: Run the steps that nothing watches on an engine, without the Trainer's overhead.
    """

    optimizer: OptimizerName = "adamw"
    lr: float | None = None
    momentum: float = 0.9
    nesterov: bool = True
    beta2: float = 0.999
    weight_decay: float = 0.0005
    schedule: Shape = "linear"
    warmup: float = 0.1
    label_smoothing: float = 0.05
    standardize: bool = True
    mirror: bool = False
    nudge: int = 0
    fast_path: bool = True

    def __post_init__(self) -> None:
        require(
            self.lr is None or 0 < self.lr < math.inf, f"model.lr must be above 0, not {self.lr}."
        )
        require(0 <= self.weight_decay < math.inf, "model.weight_decay must be 0 or more.")
        require(0 <= self.nudge <= 8, "model.nudge must be from 0 to 8.")
        require_choice("optimizer", self.optimizer, get_args(OptimizerName))
        require_choice("schedule", self.schedule, get_args(Shape))
        for name in ("momentum", "beta2", "warmup", "label_smoothing"):
            require_share(name, getattr(self, name))

    @property
    def peak_rate(self) -> float:
        return self.lr or (0.1 if self.optimizer == "sgd" else 0.005)

    def optimizer_for(self, parameters: list[Tensor]) -> FusedOptimizer:
        if self.optimizer == "sgd":
            return SGD(parameters, self.peak_rate, self.momentum, self.nesterov, self.weight_decay)
        kind = AdamW if self.optimizer == "adamw" else Muon
        return kind(parameters, self.peak_rate, (self.momentum, self.beta2), self.weight_decay)


def require_share(option: str, value: float) -> None:
    require(0 <= value < 1, f"model.{option} must be at least 0 and under 1.")


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    require(value in choices, f"model.{option} must be one of {', '.join(choices)}, not {value!r}.")
