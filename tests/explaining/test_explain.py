"""`explain`, and what a notebook shows."""

import ast
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import mnist_lit
from mnist_lit.explaining.attribution import attribution
from mnist_lit.explaining.features import embedding
from tests.digits import digits, small_digits
from tests.training_runs import ROOT, version

pytestmark = pytest.mark.usefixtures("without_pages")


@pytest.mark.parametrize("model", ["ManualMLP", "ConvNet"])
def test_the_map_finds_a_planted_patch_and_depends_on_the_weights(model):
    images, labels = digits("train", 600)[0].copy(), np.arange(600) % 2
    images[labels == 1, 2:6, 22:26] = 255
    run = mnist_lit.fit(
        (images, labels),
        "--trainer.max_epochs=6",
        model=model,
        preset="mnist-quick" if model == "ManualMLP" else "mnist-99",
    )
    for parts in mnist_lit.explain(run, images[1:10:2]).attributions:
        assert parts[2:6, 22:26].max() == parts.max()
        assert parts[2:6, 22:26].sum() > 0.4 * parts.clip(0).sum()
    module, image = mnist_lit.load(run).module, torch.tensor(images[1:2] / 255).float()
    trained = attribution(module, image, 1, 0 * image)
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    random = attribution(module, image, 1, 0 * image)
    assert np.corrcoef(trained.flatten(), random.flatten())[0, 1] < 0.5


def test_the_map_keeps_clusters_apart():
    torch.manual_seed(0)
    labels = torch.arange(300) % 6
    points = embedding(torch.randn(6, 30)[labels] + 0.5 * torch.randn(300, 30))
    nearest = torch.cdist(points, points).fill_diagonal_(9).argmin(1)
    assert (labels[nearest] == labels).all()


def test_only_a_deep_sigmoid_network_is_said_to_lose_its_gradient(cli, small, default_run):
    cli("fit", *small, "--model.activation=sigmoid", "--model.hidden=[32,32,32,32,32]")
    assert "The gradient vanishes after training" in mnist_lit.explain(version()).html
    cli("explain", default_run, "--out=page.html")
    page = Path("page.html").read_text()
    assert "vanishes" not in page
    assert page.count('class="case wrong"') == 8


def test_softmax_regression_shows_templates_and_names_stay_text():
    pixels, labels = small_digits("train", 300)
    names = np.array([f"<b>{n}" for n in range(10)])
    np.savez("data.npz", x=pixels, y=names[labels])
    run = mnist_lit.fit("data.npz", "--model=MLP", "--model.hidden=[]", "--trainer.max_epochs=2")
    pages = mnist_lit.explain(run).html, run._repr_html_(), run.predict(pixels)._repr_html_()
    assert "template" in pages[0]
    assert all("&lt;b&gt;0" in page and "<b>0" not in page for page in pages)


def test_without_its_data_a_run_still_explains_an_input(cli, refused, tables):
    shutil.copy(tables / "train.csv", ".")
    cli("fit", "train.csv", "--preset=mnist-99")
    Path("train.csv").unlink()
    Image.fromarray(digits("test", 1)[0][0]).resize((90, 90)).save("seven.png")
    cli("explain", version(), "seven.png")
    page = (version() / "explain.html").read_text()
    assert "seven.png" in page
    assert "need the training data" in page
    assert "must end in .html" in refused("explain", version(), "--out=seven.png")


def test_predictions_are_short_and_become_a_dataframe(default_run):
    pixels = digits("test", 30)[0]
    prediction = mnist_lit.predict(default_run, pixels)
    frame = prediction.to_dataframe()
    assert frame.label.tolist() == prediction.labels
    assert frame.filter(like="p_").to_numpy().argmax(1).tolist() == list(map(int, frame.label))
    assert len(repr(prediction)) < 100
    assert prediction._repr_html_().count("<img") == 12
    assert "test accuracy 98." in repr(mnist_lit.Run(default_run))


def test_the_tutorial_runs_and_displays():
    cells = json.loads((ROOT / "docs" / "tutorial.ipynb").read_text())["cells"]
    scope, shown = {}, []
    for cell in (cell for cell in cells if cell["cell_type"] == "code"):
        *statements, last = ast.parse("".join(cell["source"])).body
        exec(compile(ast.Module(statements, []), "cell", "exec"), scope)
        shown.append(eval(compile(ast.Expression(last.value), "cell", "eval"), scope))
    pages = [own._repr_html_() for own in shown if hasattr(own, "_repr_html_")]
    assert len(pages) >= 7
    assert all("<table" in page for page in pages)
    assert scope["convnet"].report["validation"]["accuracy"] > 0.98
