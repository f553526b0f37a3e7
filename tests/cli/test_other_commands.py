"""inspect, test and compare."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.digits import small_digits, write_table
from tests.training_runs import column, finish, report, start, version

pytestmark = pytest.mark.usefixtures("without_pages")


def test_inspect_shows_what_was_read(cli, tmp_path):
    pixels, labels = small_digits("train", 4)
    path = write_table(tmp_path / "t.csv", (pixels / 16).round(3), labels)
    facts = json.loads(cli("inspect", path, "--json", "--preview=sheet.png")[0])
    assert (facts["rows"], facts["height"], facts["width"]) == (4, 8, 8)
    assert facts["label_counts"] == {"0": 1, "1": 1, "4": 1, "5": 1}
    assert facts["pixel_sum"] == pytest.approx((pixels / 16).round(3).sum(), abs=1e-9)
    assert Image.open("sheet.png").width > 400
    assert "commas, a header, label in column label" in cli("inspect", path)[0]


def test_help_and_inspect_do_not_import_torch(tables):
    script = (
        "import sys; from mnist_lit.cli.main import main; "
        "main(['--help']); main(['inspect', sys.argv[1], '--preview=p.png']); "
        "print('torch' in sys.modules)"
    )
    out, _ = finish(start(tables / "test.csv", command=[sys.executable, "-c", script]))
    assert "499 of 8x8" in out
    assert out.endswith("False\n")


def test_test_repeats_the_report_after_a_move(cli, small):
    cli("fit", *small, "--trainer.accelerator=auto")  # The device that `test` takes.
    before, moved = report(), version().rename("moved")
    (moved / "report.json").unlink()
    cli("test", moved)
    assert {**report(moved), "command": ""} == {**before, "command": ""}


def test_other_data_leaves_the_runs_report_alone(cli, refused, small, tables, tmp_path):
    shutil.copy(tables / "train.csv", "mine.csv")
    cli("fit", *small, "--data.train=mine.csv")
    before = report()
    write_table(tmp_path / "seen.csv", *small_digits("train", 50))
    assert (
        "50 of the 50 test images also occur" in cli("test", version(), "--data.test=seen.csv")[0]
    )
    assert report() == before
    Path("mine.csv").unlink()
    assert "training data is not at hand" in cli("test", version())[0]
    assert "no meaning" in refused("test", version(), "--model.lr=1")


def test_compare_declares_a_winner_only_beyond_the_noise(cli, refused, small):
    cli("fit", *small, "--seeds=3")
    cli("fit", *small, "--seeds=3", "--model.lr=0.001")
    cli("fit", *small, "--seeds=3", "--seed_everything=3")
    cli("fit", *small, "--seeds=3", "--data.test=null")
    out, _ = cli("compare", *map(version, range(4)))
    worse, same, other_rows = out.splitlines()[-3:]
    assert worse.endswith("less accurate.")
    assert "95% interval" in same
    assert same.endswith("inconclusive.")
    assert "not comparable" in other_rows
    assert "model.lr" in out
    assert "model.momentum" not in out
    first = version(0) / "seed_0"
    assert "far beyond" in cli("compare", first, version(1) / "seed_0")[0]
    assert "inconclusive" in cli("compare", first, version(0) / "seed_1")[0]
    Path("empty").mkdir()
    assert "no run in empty" in refused("compare", "empty")


def test_compare_ranks_a_folder_in_the_terminals_width(cli, crash, refused, small, monkeypatch):
    cli("fit", *small, "--model.lr=0.0001")
    crash(1, *small, "--model.hidden=[7]")
    out, _ = cli("fit", *small, "--preset=mnist-99", "--seeds=1")
    assert not re.search("(?i)ensemble|sd over|of the seeds", out)
    monkeypatch.setenv("COLUMNS", "60")
    out, _ = cli("compare", "lightning_logs", "--out=runs.csv")
    assert re.findall(r"version_(\d)", out) == ["2", "0", "1"]
    assert max(map(len, out.splitlines())) <= 60
    assert "crashed" in out
    assert "model.hidden=[7]" in out
    assert "data.train" not in out
    assert column(Path("runs.csv").read_text(), "model.lr")[1] == "0.0001"
    cli("compare", ".", "--out=runs.html")
    assert Path("runs.html").read_text().count("data:image/svg") == 1
    assert "is an input" in refused("compare", ".", "--out", version() / "metrics.csv")
