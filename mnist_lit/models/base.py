"""A module's sizes and image format, and the logits that it gives outside training."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

import torch
import torch.nn.functional as F
from lightning.pytorch import Callback, LightningModule
from torch import Tensor, nn

from mnist_lit import trainer_loop
from mnist_lit.core.errors import UserError, require
from mnist_lit.data.base import ImageDataModule
from mnist_lit.data.loaders import format_of_loader, plain_format
from mnist_lit.data.splits import Samples, Split
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import size_text
from mnist_lit.models import checkpoint as checkpoints
from mnist_lit.models.familiarity import Familiarity, recording_features
from mnist_lit.models.history import History


class ImageModel(LightningModule, ABC):
    """The network is built once: from the stated sizes, or else from the data or a checkpoint."""

    def __init__(self, num_classes: int | None, image_shape: tuple[int, int, int] | None) -> None:
        super().__init__()
        require(num_classes is None or num_classes > 1, "model.num_classes must be 2 or more.")
        require(
            image_shape is None or (len(image_shape) == 3 and min(image_shape) > 0),
            "model.image_shape must be three positive numbers: channels, height and width.",
        )
        self._num_classes, self._image_shape = num_classes, image_shape and tuple(image_shape)
        self._format: ImageFormat | None = None
        self.temperature: float | None = None  # Fitted after training. It divides the logits.
        self.offsets: Tensor | None = None  # (classes,) added to them, for the class frequencies
        self.prior_shift: Tensor | None = None  # (classes,) from even classes to uneven ones
        self.familiarity: Familiarity | None = None
        self.history = History()
        self.seed = 0  # Of dropout: `fixed_seed`, or else the global seed when `fit` starts.
        self.fixed_seed: int | None = None
        # The weights come from the random state of now, whenever they are made.
        self._initial_random_state = torch.get_rng_state()
        torch.rand(())  # So that the next model gets other weights.

    @abstractmethod
    def build_network(self, image_format: ImageFormat) -> nn.Module:
        """Any module from images (N, channels, height, width) to logits (N, classes)."""

    @property
    def image_format(self) -> ImageFormat:
        if self._format is not None:
            return self._format
        if self._num_classes and self._image_shape:
            return plain_format(self._image_shape, self._num_classes)
        raise UserError(
            f"this {type(self).__name__} has no sizes yet. Fit it, or state them, as in "
            f"{type(self).__name__}(num_classes=10, image_shape=(1, 28, 28))."
        )

    @property
    def has_format(self) -> bool:
        return self._format is not None

    def set_format(self, image_format: ImageFormat) -> None:
        classes, shape = len(image_format.class_names), image_format.shape
        own_classes, own_shape = self._num_classes or classes, self._image_shape or shape
        require(
            (own_classes, own_shape) == (classes, shape),
            f"the model is for {own_classes} classes of {size_text(own_shape)}, but the data has "
            f"{classes} of {size_text(shape)}. Leave out num_classes and image_shape.",
        )
        self._format, self._num_classes, self._image_shape = image_format, classes, shape
        self._build()
        self._set_standardization()

    @property
    def network(self) -> nn.Module:
        if "network" not in self._modules:
            self.image_format  # noqa: B018  It asks for the sizes if they are not known.
            self._build()
        return cast(nn.Module, self._modules["network"])

    def _finish_init(self, **options: Any) -> None:
        """Build now, unless a subclass's constructor has yet to set what the network needs."""
        self.hparams.update(options)
        if type(self).__init__.__module__.startswith("mnist_lit."):
            self._build()

    def _build(self) -> None:
        if "network" in self._modules or not (self._num_classes and self._image_shape):
            return
        with torch.random.fork_rng(devices=[]), torch.inference_mode(False):
            torch.set_rng_state(self._initial_random_state)
            network = self.build_network(self.image_format)
            network.to(self.device, cast(torch.dtype, self.dtype))
            self._modules["network"] = network.train(self.training)
        self._set_standardization()

    def _set_standardization(self) -> None:
        if self.hparams["standardize"]:
            like, image_format = next(self.network.parameters()).detach(), self.image_format
            with torch.inference_mode(False):
                self.register_buffer("gain", like.new_tensor(1 / image_format.std))
                self.register_buffer(
                    "offset", like.new_tensor(-image_format.mean / image_format.std)
                )

    def named_modules(self, *args: Any, **kwargs: Any) -> Iterator[tuple[str, nn.Module]]:
        self._build()  # A subclass's network waits until its own constructor has run.
        return super().named_modules(*args, **kwargs)  # type: ignore[no-any-return]

    @property
    def constructor_options(self) -> dict[str, Any]:
        """`hparams`, without those that a subclass's constructor sets by itself."""
        own = {*inspect.signature(type(self)).parameters, *self.hparams_initial}
        return {name: value for name, value in self.hparams.items() if name in own}

    @abstractmethod
    def own_callbacks(self) -> list[Callback]: ...

    def setup(self, stage: str) -> None:
        trainer = self.trainer
        require(
            not trainer.precision.endswith("16-true"),
            f"precision {trainer.precision} rounds small updates away. Use bf16-mixed.",
        )
        # Not by `configure_callbacks`, which a subclass may override for callbacks of its own.
        trainer_loop.set_module_callbacks(trainer, self.own_callbacks())
        if stage == "fit":
            self.seed = trainer.strategy.broadcast(
                torch.initial_seed() if self.fixed_seed is None else self.fixed_seed
            )
            self.history.epochs = self.history.epochs if trainer.global_step else []
        self._agree_on_format(stage)

    def teardown(self, stage: str) -> None:
        trainer_loop.set_module_callbacks(self.trainer, [])

    def _agree_on_format(self, stage: str) -> None:
        """A module with a format hands it to the data. One without takes the data's."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if isinstance(data, ImageDataModule) and self.has_format:
            data.use_format(self.image_format)
        elif stage == "fit" and isinstance(data, ImageDataModule):
            self.set_format(data.image_format)
        elif stage == "fit" and not self.has_format:
            loader, transfer = (
                trainer_loop.training_loader(self.trainer),
                trainer_loop.batch_hooks(self),
            )
            self.set_format(
                format_of_loader(loader, transfer, self._num_classes, self._image_shape)
            )

    # What a model with a backbone does in its own way.

    @property
    def input_format(self) -> ImageFormat:
        """The one in which `predict` and ONNX take images."""
        return self.image_format

    @property
    def encoder(self) -> nn.Module | None:
        """Fixed first layers that models share. `forward` also takes their output."""
        return None

    def inputs_of(self, samples: Samples) -> Samples:
        return samples

    def images_of(self, split: Split, indices: Tensor) -> Tensor:
        """(n, C, H, W) in `input_format`."""
        return split.only(indices).gather()[0]

    def use_stored_backbone(self, folder: Path | None) -> None:
        pass

    # Evaluation.

    def evaluate(self, images: Tensor) -> Tensor:
        """The logits of the report, `predict` and ONNX: with test-time augmentation, calibrated."""
        views = _shifted(images, self.hparams["nudge"])
        views += [view.flip(3) for view in views] if self.hparams["mirror"] else []
        with torch.autocast(images.device.type, enabled=False):
            each: list[Tensor] = [self(view) for view in views]
        logits = sum(each[1:], each[0]) / len(each)
        logits = logits / self.temperature if self.temperature else logits
        return logits if self.offsets is None else logits + self.offsets.to(logits)

    def evaluate_with_features(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the features (N, F) that tell an unfamiliar image."""
        with recording_features(self.network) as found:
            logits = self.evaluate(images)
        views = (1 + 2 * self.hparams["nudge"]) * (1 + self.hparams["mirror"])
        return logits, torch.cat([logits[:, :0], *found[: len(found) // views]], 1).float()

    def logits_of(self, samples: Samples) -> Tensor:
        """(N, classes) in float32 on the CPU, outside the Trainer's loops."""
        return self._over(samples, self.evaluate)

    def features_of(self, samples: Samples) -> Tensor:
        return self._over(samples, lambda images: self.evaluate_with_features(images)[1])

    @torch.no_grad()
    def _over(self, samples: Samples, function: Callable[[Tensor], Tensor]) -> Tensor:
        modes = {module: module.training for module in self.modules()}
        like, samples = next(self.parameters()), self.inputs_of(samples)
        self.eval()
        results = [
            function(samples.only(part).gather()[0].to(like)).float().cpu()
            for part in samples.indices.split(self.image_format.images_at_once())
        ]
        for module, was_training in modes.items():
            module.training = was_training
        return torch.cat(results)

    # Checkpoints. The format travels with the weights, so that they load into a module of no size.

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.save(self, checkpoint)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoints.load(self, checkpoint)
        if isinstance(data := getattr(self._trainer, "datamodule", None), ImageDataModule):
            data.use_format(self.image_format)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        self._build()
        if self._format and hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]]["image_format"] = self._format.to_dict()
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, weights: Any, prefix: str, metadata: Any, *args: Any) -> None:
        if "image_format" in metadata:
            self.set_format(ImageFormat.from_dict(metadata["image_format"]))
        if not any(
            name.startswith(("layers", "head", "features")) for name in self.network.state_dict()
        ):
            checkpoints.rename_format_1_weights(weights, prefix)
        super()._load_from_state_dict(weights, prefix, metadata, *args)


def _shifted(images: Tensor, reach: int) -> list[Tensor]:
    """The images, and for each distance the two ways along one diagonal or the other."""
    if not reach:
        return [images]
    steps = [(way * n, way * n * (-1) ** (n + 1)) for n in range(1, reach + 1) for way in (1, -1)]
    padded, (height, width) = F.pad(images, (reach,) * 4, "replicate"), images.shape[2:]
    moved = (padded.narrow(2, reach + y, height).narrow(3, reach + x, width) for y, x in steps)
    return [images, *(view.contiguous() for view in moved)]
