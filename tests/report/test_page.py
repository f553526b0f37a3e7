import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from tests.digits import small_digits, table_rows, write_rows, write_table
from tests.training_runs import report, version

NAMES = ["<script>document.title=1</script>", "=1+1", "[red]", "$x^$", "\x1b[31mred", "-1"]
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
# The page allows no scripts, so a frame around it does the measuring.
FRAME = """<iframe src="{page}" style="width:{width}px;height:900px;border:0" onload="
const page = this.contentDocument;
document.body.textContent = JSON.stringify({{
  width: page.documentElement.scrollWidth, scripts: page.scripts.length,
  pictures: [...page.images].map(image => image.naturalWidth),
  classes: [...page.querySelectorAll('td.name')].map(cell => cell.textContent)}})"></iframe>"""


def in_chromium(page, width, folder):
    (folder / "frame.html").write_text(FRAME.format(page=page.absolute().as_uri(), width=width))
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        CHROMIUM,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={folder / 'profile'}",
    ]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", (folder / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


@pytest.fixture
def odd_names(cli, tmp_path):
    """A softmax run with 47 classes, some of them with awkward names."""
    pixels, labels = small_digits("train", 2000)
    names = np.array(NAMES + [f"class number {n}" for n in range(41)])
    write_table(tmp_path / "<b>.csv", pixels, names[(labels + 10 * (np.arange(2000) % 5)) % 47])
    flags = ["--data=CSVDataModule", "--data.train=<b>.csv", "--model.hidden=[]"]
    return cli("fit", *flags, "--trainer.max_epochs=2")[0]


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
@pytest.mark.parametrize("width", [360, 1200])
def test_the_page_fits_the_screen_and_names_stay_text(odd_names, tmp_path, width):
    seen = in_chromium(version() / "report.html", width, tmp_path)
    assert seen["width"] <= width
    assert seen["scripts"] == 0
    assert len(seen["pictures"]) == 3 + 18 + 27 + 47
    assert all(seen["pictures"])
    assert set(NAMES) <= set(seen["classes"])


def test_names_stay_text_in_the_terminal_and_in_csv(cli, odd_names):
    assert "\x1b" not in odd_names
    assert all(name in odd_names for name in NAMES[:4])
    page = (version() / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "<b>" not in page
    assert "validation accuracy" in page
    for text in (
        cli("predict", version(), "<b>.csv")[0],
        (version() / "predictions.csv").read_text(),
    ):
        assert ",'=1+1" in text
        assert ",=1+1" not in text
        assert "'-1" not in text
        assert "\x1b" not in text


def test_a_mislabelled_row_is_shown_with_its_line(cli, small, tmp_path):
    pixels, labels = small_digits("test", 30)
    labels[3] = 1  # A clear 0.
    write_rows(tmp_path / "t.csv", [["Title"], [], *table_rows(pixels, labels)])
    cli("fit", *small, "--data.test=t.csv")
    page = (version() / "report.html").read_text("utf-8")
    assert 'alt="line 7"' in page.split("most confident mistakes")[1].split("The first test")[0]


@pytest.mark.parametrize(
    ("command", "texts"),
    [
        (["fit", "--folds=2"], ["out-of-fold accuracy", "Ensemble: test accuracy"]),
        (["tune", "--trials=3"], ["The search: score by model.lr", "Of 3 trials"]),
    ],
)
def test_the_pages_of_folds_and_of_a_search(cli, small, command, texts):
    cli(*command, *small)
    page = (version() / "report.html").read_text("utf-8")
    assert [text for text in texts if text not in page] == []


def test_a_fault_in_a_plot_does_not_cost_the_figures(cli, small, monkeypatch):
    monkeypatch.setattr("mnist_lit.report.plots.learning_curve", lambda *_: 1 / 0)
    assert "report.html could not be drawn" in cli("fit", *small)[1]
    assert report()["test"]["total"] == 499


def test_the_page_stands_alone(default_run):
    page = (default_run / "report.html").read_text("utf-8")
    assert f"{report(default_run)['test']['accuracy']:.2%}" in page
    assert report(default_run)["command"] in page
    assert all(url.startswith("data:") for url in re.findall(r'(?:src|href)="([^"]*)"', page))
