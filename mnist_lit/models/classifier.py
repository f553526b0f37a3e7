"""The LightningModule that trains any network by autograd. MLP and ConvNet build on it."""

import math
from typing import Literal, TypedDict, get_args

from lightning.pytorch import Callback
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.optim import Optimizer

from mnist_lit.core.errors import require
from mnist_lit.data.batches import Batch
from mnist_lit.fast.callback import FastPath
from mnist_lit.layers.cross_entropy import CrossEntropy
from mnist_lit.models.base import ImageModel
from mnist_lit.models.steps import StepSetup, samples_per_process
from mnist_lit.optim._optimizers import SGD, AdamW, Muon
from mnist_lit.optim.schedule import Schedule, Shape

OptimizerName = Literal["sgd", "adamw", "muon"]
Priors = Literal["data", "even"]


class ModelOptions(TypedDict, total=False):
    """The options that a subclass passes on to Classifier."""

    lr: float | None
    momentum: float
    nesterov: bool
    beta2: float
    weight_decay: float
    schedule: Shape
    warmup: float
    label_smoothing: float
    standardize: bool
    mirror: bool
    nudge: int
    fast_path: bool
    priors: Priors
    num_classes: int | None
    image_shape: tuple[int, int, int] | None


class Classifier(ImageModel):
    def __init__(
        self,
        *,
        optimizer: OptimizerName = "adamw",
        lr: float | None = None,
        momentum: float = 0.9,
        nesterov: bool = True,
        beta2: float = 0.999,
        weight_decay: float = 0.0005,
        schedule: Shape = "linear",
        warmup: float = 0.1,
        label_smoothing: float = 0.05,
        standardize: bool = True,
        mirror: bool = False,
        nudge: int = 0,
        fast_path: bool = True,
        priors: Priors = "data",
        num_classes: int | None = None,
        image_shape: tuple[int, int, int] | None = None,
    ) -> None:
        """An image classifier. A subclass writes `build_network`, and may override `loss`.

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
            mirror: Test-time augmentation: average the logits of each image and its mirror image.
            nudge: Test-time augmentation: also average over shifts of up to this many pixels.
            fast_path: Run the steps that no hook or callback observes without the Trainer.
            priors: The class frequencies that the probabilities are for: the data's, or even ones.
            num_classes: By default, the data's.
            image_shape: [channels, height, width]. By default, the data's.
        """
        options = {name: v for name, v in locals().items() if name not in ("self", "__class__")}
        super().__init__(num_classes, image_shape)
        self.save_hyperparameters()  # It sees only the arguments of the last subclass.
        self.hparams.update(options)
        self._check_options()
        self.criterion = CrossEntropy(label_smoothing)

    def forward(self, images: Tensor) -> Tensor:
        """Logits (N, classes) for images (N, C, H, W) in 0..1."""
        network = self.network
        if images.ndim != 4:
            images = images.reshape(-1, *self.image_format.shape)
        logits: Tensor = network(self.standardized(images))
        return logits.to(images.dtype)  # Mixed precision gives 16 bits, too few for the loss.

    def standardized(self, images: Tensor) -> Tensor:
        if not self.hparams["standardize"]:
            return images
        return images.mul(self.get_buffer("gain")).add_(self.get_buffer("offset"))

    def loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """The mean cross-entropy of a batch, with label smoothing."""
        return self.criterion.forward(logits, labels, samples_per_process(self, labels))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        images, labels = batch  # (N, C, H, W) and (N,)
        logits = self(images)  # (N, classes)
        loss = self.loss(logits, labels)
        self.history.add_training(logits, labels)
        return loss  # The Trainer calls loss.backward(), and steps the optimizer and the schedule.

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        images, labels = batch
        self.history.add_evaluation(self.evaluate(images), labels)

    test_step = validation_step

    def predict_step(self, batch: Batch | Tensor, batch_idx: int) -> Tensor:
        return self.evaluate(batch if isinstance(batch, Tensor) else batch[0]).softmax(1)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        h, trainer = self.hparams, self.trainer
        optimizer = self.build_optimizer(h["lr"] or default_lr(h["optimizer"]))
        steps = math.inf if h["schedule"] == "constant" else trainer.estimated_stepping_batches
        schedule = Schedule(optimizer, h["schedule"], h["warmup"], steps, trainer.global_step)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def build_optimizer(self, lr: float) -> Optimizer:
        h, parameters = self.hparams, list(self.parameters())
        if h["optimizer"] == "sgd":
            return SGD(parameters, lr, h["momentum"], h["nesterov"], h["weight_decay"])
        kind = AdamW if h["optimizer"] == "adamw" else Muon
        return kind(parameters, lr, (h["momentum"], h["beta2"]), h["weight_decay"])

    def own_callbacks(self) -> list[Callback]:
        return [self.history, *([FastPath()] if self.hparams["fast_path"] else []), StepSetup()]

    def _check_options(self) -> None:
        h = self.hparams
        require(
            h["lr"] is None or 0 < h["lr"] < math.inf, f"model.lr must be above 0, not {h['lr']}."
        )
        require(0 <= h["weight_decay"] < math.inf, "model.weight_decay must be 0 or more.")
        require(0 <= h["nudge"] <= 8, "model.nudge must be from 0 to 8.")
        require_choice("optimizer", h["optimizer"], get_args(OptimizerName))
        require_choice("priors", h["priors"], get_args(Priors))
        require_choice("schedule", h["schedule"], get_args(Shape))
        for name in ("momentum", "beta2", "warmup", "label_smoothing"):
            require(0 <= h[name] < 1, f"model.{name} must be at least 0 and under 1.")


def default_lr(optimizer: str) -> float:
    return 0.1 if optimizer == "sgd" else 0.005


def require_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    require(value in choices, f"model.{option} must be one of {', '.join(choices)}, not {value!r}.")
