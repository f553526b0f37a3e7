"""The docs' commands work as they are written."""

import csv
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mnist_lit
from mnist_lit.presets import PRESETS
from tests.digits import digits, small_digits, write_folder, write_table
from tests.photos import write_photos
from tests.training_runs import ROOT, finish, start

pytestmark = pytest.mark.usefixtures("without_pages")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def follow(page, cli):
    """Run a page's Python, and its commands of this package. CI itself runs pip and make."""
    Path("photos").mkdir()
    write_photos(Path("photos"), "paper", 3)
    write_table(Path("train.csv"), *digits("train", 200))
    write_table(Path("test.csv"), digits("test", 300)[0])
    write_folder(Path("shapes"), *small_digits("train", 150))
    count = 0
    for language, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        if language == "python" and (named := re.match(r"# (\w+\.py)", block)):
            Path(named[1]).write_text(block)
        elif language == "python":
            exec(block, {})
        for line in block.splitlines() if language == "sh" else []:
            program, *words = shlex.split(line, comments=True)
            if words[:1] == ["serve"]:  # It runs until it is stopped, and has tests of its own.
                continue
            if program == "mnist-lit":
                cli(*words)
            elif words[:1] == ["scripts/fit.py"]:
                cli("fit", *words[1:])
            elif program == "python" and words[0].startswith("scripts/"):
                finish(start(ROOT / words[0], *words[1:], command=[sys.executable]))
            else:
                continue
            count += 1
    return count


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        *(
            f"docs/{n}.md"
            for n in ("backprop", "explaining", "data", "own-data", "training", "runs")
        ),
    ],
)
def test_a_page_can_be_followed(page, cli, own_module):
    assert follow(page, cli) >= 2


def test_the_api_page_runs_and_names_everything(cli):
    follow("docs/api.md", cli)
    page = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in mnist_lit.__all__ if not re.search(rf"[`.]{name}[`(]", page)] == []


def test_the_kaggle_path_gives_a_submission(cli):
    follow("docs/predicting.md", cli)
    header, *rows = csv.reader(Path("submission.csv").read_text().splitlines())
    ids, labels = np.array(rows, int).T
    assert header == ["ImageId", "Label"]
    assert ids.tolist() == list(range(1, 301))
    assert np.mean(labels == digits("test", 300)[1]) > 0.88


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_onnxruntime_and_pillow_alone_give_the_answers_of_predict(mode):
    rng = np.random.default_rng(0)
    for n in range(30):
        Path(f"data/{n % 3}").mkdir(parents=True, exist_ok=True)
        photo = Image.fromarray(rng.integers(40 * (n % 3), 255, (9, 12, 3), np.uint8)).convert(mode)
        exif = Image.Exif()
        exif[0x0112] = 1 + n % 8
        photo.resize((640, 480)).save(f"data/{n % 3}/{n}.jpg", exif=exif)
    mnist_lit.export(
        run := mnist_lit.fit("data", "--trainer.max_epochs=3", model="MLP"), "model.onnx"
    )
    page, files = (ROOT / "docs" / "predicting.md").read_text(), sorted(Path("data").glob("*/*"))
    program = re.search(r"# classify.py.*?(?=```)", page, re.DOTALL)[0]
    out, _ = finish(start("-c", program, "model.onnx", *files, command=[sys.executable]))
    labels, confidences = np.array([line.split() for line in out.splitlines()]).T
    ours = run.predict(files)
    assert labels.tolist() == ours.labels
    np.testing.assert_allclose(confidences.astype(float), ours.confidences, atol=2e-3)


def test_every_layer_is_derived():
    page = (ROOT / "docs" / "backprop.md").read_text()
    files = {path.name for path in (ROOT / "mnist_lit" / "layers").glob("[!_]*.py")}
    assert files == set(re.findall(r"layers/([a-z]\w+\.py)", page))


def test_every_preset_has_a_result():
    page = (ROOT / "docs" / "results.md").read_text()
    rows = re.findall(r"^\| (?:`(.+?)` \| \w+|.* `--preset (.+?)`) \| \d", page, re.MULTILINE)
    assert set(map("".join, rows)) == {"default", *PRESETS}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
