"""The keys of report.json. docs/runs.md says what each means."""

from typing import Any, TypedDict


class Scores(TypedDict):
    accuracy: float
    correct: int
    total: int
    interval: tuple[float, float]
    loss: float
    balanced_accuracy: float
    majority_accuracy: float
    auc: float | None
    calibration_error: float
    partial: bool
    available: int
    classes: list[dict[str, Any]]
    priors: dict[str, dict[str, float]] | None
    confusion: list[list[int]] | None
    reliability: list[dict[str, float]]


class Metadata(TypedDict, total=False):
    """What was run, and on what."""

    finished: bool
    history: list[dict[str, float]]
    train_seconds: float
    engine: str
    model: str
    parameters: int
    weights: str
    temperature: float | None
    data: dict[str, dict[str, str]]
    versions: dict[str, str]
    settings: dict[str, Any]
    command: str | None
    search: dict[str, Any]
    # Of several models.
    seeds: list[dict[str, Any]]
    folds: list[dict[str, Any]]
    runs: list[dict[str, Any]]
    mean: float
    sd: float | None


class ReportContent(Metadata, total=False):
    format: int
    split: str | None
    test: Scores | None
    validation: Scores | None
    rows_fingerprint: str
    notes: list[str]
