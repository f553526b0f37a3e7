"""`mnist_lit.load`. An exported model needs no torch."""

import os
from pathlib import Path

from mnist_lit.core.errors import require
from mnist_lit.inference.predictor import Predictor


def load(*runs: str | os.PathLike[str], model: type | str | None = None) -> Predictor:
    """Open run folders, checkpoints or an ONNX file. Several models make an ensemble.

    `model` is the class of a network of one's own, which opening a run never imports by itself.
    """
    require(bool(runs), "name a run folder, a checkpoint or an ONNX file.")
    if any(map(is_exported, runs)):
        from mnist_lit.inference.exported import Exported

        require(
            len(runs) == 1,
            "an ONNX file predicts alone. Export several runs together to make an ensemble.",
        )
        return Exported(Path(runs[0]))
    from mnist_lit.runs.loading import load_runs

    return load_runs(runs, model)


def is_exported(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".onnx"
