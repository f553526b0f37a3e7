"""Write a model as ONNX, and check it under onnxruntime."""

import json
import logging
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from mnist_lit.errors import UserError, require
from mnist_lit.runs.predictor import Predictor

TOLERANCE = 1e-4


class _WithScaling(nn.Module):
    """Pixels (N, H*W), as a row of the training file holds them, to probabilities (N, classes)."""

    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.models = nn.ModuleList(model.float() for model in predictor.models)
        self.image_format = predictor.image_format

    def forward(self, pixels: Tensor) -> Tensor:
        low, high = self.image_format.scale
        images = ((pixels - low) / (high - low)).reshape(-1, 1, *self.image_format.stored_shape)
        images = images.transpose(2, 3) if self.image_format.transposed else images
        return torch.stack([model(images).softmax(1) for model in self.models]).mean(0)


def to_onnx(predictor: Predictor) -> tuple[bytes, float]:
    """Return the file's bytes, and the largest difference from PyTorch's probabilities."""
    try:
        import onnx
        import onnxruntime
        import onnxscript  # noqa: F401  The exporter needs it.
    except ImportError as error:
        raise UserError(
            f'export needs {error.name}. In the checkout, run: pip install ".[export]"'
        ) from error

    image_format = predictor.image_format
    size = (64, image_format.height * image_format.width)
    pixels = np.random.default_rng(0).uniform(*image_format.scale, size).astype(np.float32)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _WithScaling(predictor).eval(),
            (torch.from_numpy(pixels[:3]),),
            input_names=["pixels"],
            output_names=["probabilities"],
            dynamic_shapes=[{0: "batch"}],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # Stack traces, which name folders on this machine.
        del node.metadata_props[:]
    facts = {
        "class_names": image_format.class_names,
        "image_shape": image_format.stored_shape,
        "pixel_range": image_format.scale,
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    content: bytes = model.SerializeToString()

    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    difference = 0.0
    for rows in (pixels[:1], pixels):
        expected = predictor.predict(rows, pixel_range=image_format.scale).probabilities
        gap = float(np.abs(session.run(None, {"pixels": rows})[0] - expected).max())
        require(
            gap <= TOLERANCE, f"onnxruntime differs from PyTorch by {gap:.2g}. Nothing was written."
        )
        difference = max(difference, gap)
    return content, difference
