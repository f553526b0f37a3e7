"""An exported model, run by onnxruntime. Its metadata holds all that preparation needs."""

import json
from pathlib import Path

import numpy as np

from mnist_lit.core.errors import UserError, needing_extra, require
from mnist_lit.formats.image_format import ImageFormat
from mnist_lit.formats.image_set import Array
from mnist_lit.inference.predictor import Predictor

FORMAT = 2


class Exported(Predictor):
    def __init__(self, source: Path | bytes) -> None:
        with needing_extra("export"):
            import onnxruntime

        name = source if isinstance(source, Path) else "the model"
        # From bytes, so that the model cannot name other files to be read.
        content = source.read_bytes() if isinstance(source, Path) else source
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self.session = onnxruntime.InferenceSession(
                content, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors share no other base.
            raise UserError(f"{name} is truncated, or is no ONNX model.") from error
        try:
            metadata = json.loads(self.session.get_modelmeta().custom_metadata_map["mnist_lit"])
            require(
                metadata["format"] <= FORMAT,
                f"{name} is from a newer mnist-lit. Upgrade mnist-lit.",
            )
            super().__init__(ImageFormat.from_dict(metadata["image_format"]))
        except (KeyError, TypeError, json.JSONDecodeError) as error:
            raise UserError(
                f"{name} does not say how to prepare its input. Write it with `mnist-lit export`."
            ) from error

    def answers(self, images: Array) -> tuple[Array, Array | None]:
        """The file takes rows as the training file held them."""
        image_format, (low, high) = self.image_format, self.image_format.signed_scale
        stored = images.swapaxes(2, 3) if image_format.transposed else images
        stored = stored if image_format.arrangement.planar else stored.transpose(0, 2, 3, 1)
        rows = stored.reshape(len(images), -1) * np.float32(high - low) + np.float32(low)
        outputs = [own.name for own in self.session.get_outputs() if own.name != "frames"]
        probabilities, *unfamiliar = self.session.run(outputs, {"pixels": rows})
        return probabilities, unfamiliar[0] if unfamiliar else None

    def frames(self, lines: Array) -> Array:
        rows = lines.reshape(len(lines), -1) * np.float32(self.image_format.scale[1])
        return np.asarray(self.session.run(["frames"], {"pixels": rows})[0])
