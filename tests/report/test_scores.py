import csv

import numpy as np
import pytest
import torch
from torchmetrics import functional

from mnist_lit import load
from mnist_lit.report.statistics import student_t, welch_interval, wilson_interval
from tests.digits import digits
from tests.training_runs import report


def test_wilson_intervals():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


@pytest.mark.parametrize(
    ("freedom", "point"), [(1, 12.7062), (2, 4.3027), (8, 2.3060), (120, 1.9799)]
)
def test_students_t(freedom, point):
    assert student_t(freedom) == pytest.approx(point, abs=1e-4)


def test_welch_intervals_cover_the_truth_19_times_in_20():
    rng = np.random.default_rng(0)
    intervals = [
        welch_interval(rng.normal(0, 1, 5).tolist(), rng.normal(2, 3, 5).tolist())
        for _ in range(500)
    ]
    assert np.mean([low < 2 < high for low, high in intervals]) == pytest.approx(0.95, abs=0.025)


def test_the_reports_figures_agree_with_torchmetrics(default_run):
    rows = list(csv.DictReader((default_run / "predictions.csv").read_text().splitlines()))
    pair = [torch.tensor([int(row[key]) for row in rows]) for key in ("label", "true_label")]
    scores, options = report(default_run)["test"], {"task": "multiclass", "num_classes": 10}
    assert scores["confusion"] == functional.confusion_matrix(*pair, **options).tolist()
    for key, metric in (
        ("precision", functional.precision),
        ("recall", functional.recall),
        ("f1", functional.f1_score),
    ):
        expected = metric(*pair, average=None, **options).tolist()
        assert [row[key] for row in scores["classes"]] == pytest.approx(expected)
    logged = list(csv.DictReader((default_run / "metrics.csv").read_text().splitlines()))[-1]
    assert scores["loss"] == pytest.approx(float(logged["test/loss"]), rel=1e-4)


def test_auc_and_calibration_error_follow_their_definitions(default_run):
    pixels, labels = digits("test", 10_000)
    probabilities = load(default_run).predict(pixels).probabilities
    scores = report(default_run)["test"]
    areas = [np.mean(p[labels == n, None] > p[labels != n]) for n, p in enumerate(probabilities.T)]
    assert scores["auc"] == pytest.approx(np.mean(areas), abs=1e-6)
    gaps = probabilities.max(1) - (probabilities.argmax(1) == labels)
    bins = (15 * probabilities.max(1)).astype(int)
    assert scores["calibration_error"] == pytest.approx(
        np.abs(np.bincount(bins.clip(max=14), gaps)).sum() / 10_000, abs=1e-4
    )
