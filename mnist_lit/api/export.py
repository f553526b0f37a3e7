"""`mnist_lit.export`: write runs as one ONNX file, and check it under onnxruntime."""

import json
import math
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mnist_lit.core.errors import needing_extra, require
from mnist_lit.core.output import checked_output, write_output
from mnist_lit.formats.image_set import to_unit
from mnist_lit.inference.exported import FORMAT, Exported
from mnist_lit.runs.loading import Ensemble, load_runs
from mnist_lit.runs.run import Run
from mnist_lit.training.process import restoring_global_state

TOLERANCE = 1e-4


def export(*paths: str | os.PathLike[str], model: type | str | None = None) -> float:
    """Write the runs, as an ensemble, to the last path. Return its difference from PyTorch."""
    *runs, file = paths
    require(
        bool(runs) and Path(file).suffix.lower() == ".onnx",
        f"name a run and then a file that ends in .onnx, not {file}.",
    )
    checked_output(file, (path for run in runs for path in Run(run).files()))
    with restoring_global_state():
        content, difference = _to_onnx(load_runs([Run(run, model) for run in runs]))
    write_output(Path(file), content)
    return difference


class _WithScaling(nn.Module):
    """From rows (N, H·W·C) as the training file holds them to probabilities (N, classes)."""

    def __init__(self, ensemble: Ensemble) -> None:
        super().__init__()
        self.models = nn.ModuleList(model.float() for model in ensemble.models)  # To be found.
        self.ensemble, self.image_format = ensemble, ensemble.image_format

    def forward(self, pixels: Tensor) -> list[Tensor]:
        image_format = self.image_format
        images = to_unit(pixels, image_format.signed_scale)
        if image_format.reads_lines:  # Of any width. The other outputs are of its start.
            lines = images.reshape(images.shape[0], 1, image_format.height, -1)
            images = F.pad(lines, (0, image_format.width))[..., : image_format.width]
            return [*self.ensemble.forward(images), self.ensemble.all_frames(lines)]
        if image_format.arrangement.planar or image_format.channels == 1:
            images = images.reshape(-1, image_format.channels, *image_format.stored_size)
        else:
            images = images.reshape(-1, *image_format.stored_size, 3).permute(0, 3, 1, 2)
        images = images.transpose(2, 3) if image_format.transposed else images
        return self.ensemble.forward(images)


def _to_onnx(ensemble: Ensemble) -> tuple[bytes, float]:
    with needing_extra("export"):
        import onnx
        import onnxruntime  # noqa: F401
        import onnxscript  # noqa: F401  The exporter needs it.

    image_format = ensemble.image_format
    images = np.random.default_rng(0).random((16, *image_format.shape), np.float32)
    outputs = ["probabilities", *["unfamiliar"] * bool(ensemble.models[0].familiarity)]
    shape: dict[int, Any] = {0: "batch"}
    if image_format.reads_lines:
        outputs.append("frames")
        shape[1] = image_format.height * torch.export.Dim("width", min=2)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _WithScaling(ensemble).eval(),
            (torch.zeros(3, math.prod(image_format.shape)),),
            input_names=["pixels"],
            output_names=outputs,
            dynamic_shapes=[shape],
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # Stack traces, which name folders on this machine.
        del node.metadata_props[:]
    metadata = {
        "class_names": image_format.class_names,
        "image_shape": image_format.stored_size,
        "pixel_range": image_format.scale,
        "channels": image_format.channels,
        "mnist_lit": {"format": FORMAT, "image_format": image_format.to_dict()},
    }
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    content: bytes = model.SerializeToString()

    exported = Exported(content)
    difference = max(
        float(np.abs(exported.probabilities(rows) - ensemble.probabilities(rows)).max())
        for rows in (images[:1], images)
    )
    if image_format.reads_lines:
        lines = np.concatenate([images[:, 0]] * 2, 2)[..., 1:]
        frames = np.exp(exported.frames(lines)) - np.exp(ensemble.frames(lines))
        difference = max(difference, float(np.abs(frames).max()))
    require(
        difference <= TOLERANCE,
        f"onnxruntime differs from PyTorch by {difference:.2g}. Nothing was written.",
    )
    return content, difference
