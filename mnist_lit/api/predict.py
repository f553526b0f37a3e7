"""`mnist_lit.load` and `mnist_lit.predict`. An exported model needs no torch."""

import os
from pathlib import Path
from typing import Any, Unpack

from mnist_lit.core.errors import require
from mnist_lit.core.signatures import spelled_out
from mnist_lit.inference.prediction import Prediction
from mnist_lit.inference.predictor import PredictOptions, Predictor
from mnist_lit.runs.run import Run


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

    return load_runs([Run(run, model) for run in runs])


@spelled_out(Predictor.predict)
def predict(
    run: str | os.PathLike[str] | list[str | os.PathLike[str]],
    inputs: Any,
    *,
    model: type | str | None = None,
    **options: Unpack[PredictOptions],
) -> Prediction:
    """Classify with a run, or with a list of runs as an ensemble: `load(run).predict(inputs)`."""
    return load(*run if isinstance(run, list) else [run], model=model).predict(inputs, **options)


def is_exported(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".onnx"
