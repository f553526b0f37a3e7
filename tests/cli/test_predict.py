import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from mnist_lit import UserError, load
from mnist_lit.sources.idx import BUNDLED_MNIST
from tests.digits import digits, small_digits, write_idx, write_table
from tests.training_runs import column, version

pytestmark = pytest.mark.usefixtures("without_pages")


def onnx_labels(path, pixels):
    session = onnxruntime.InferenceSession(path)
    names = json.loads(session.get_modelmeta().custom_metadata_map["class_names"])
    rows = pixels.reshape(len(pixels), -1).astype(np.float32)
    return [names[n] for n in session.run(None, {"pixels": rows})[0].argmax(1)]


def test_the_report_predict_python_and_onnx_agree_row_for_row(cli, default_run):
    reported, pixels = (default_run / "predictions.csv").read_text(), digits("test", 10_000)[0]
    out, _ = cli("predict", default_run, BUNDLED_MNIST / "t10k-images-idx3-ubyte.gz")
    cli("export", default_run, "m.onnx")
    assert column(out, "source") == column(reported, "source")
    assert column(out, "label") == column(reported, "label")
    assert (
        column(out, "label")
        == load(default_run).predict(pixels).labels
        == onnx_labels("m.onnx", pixels)
    )


def test_a_mixed_precision_convnet_ensemble_exports(cli, small):
    cli("fit", "--model=ConvNet", *small, "--seeds=2", "--trainer.precision=bf16-mixed")
    cli("export", version(), "m.onnx")
    reported = column((version() / "predictions.csv").read_text(), "label")
    assert onnx_labels("m.onnx", small_digits("test", 499)[0]) == reported
    assert sys.prefix.encode() not in Path("m.onnx").read_bytes()


def test_export_without_its_packages_names_the_extra(refused, default_run, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "[export]" in refused("export", default_run, "m.onnx")


def test_arrays_of_any_usual_shape_and_scale(default_run):
    model, (pixels, _) = load(default_run), digits("test", 20)
    expected = model.predict(pixels).probabilities
    np.testing.assert_allclose(expected.sum(1), 1, rtol=1e-5)
    for array in (
        pixels / 255,
        pixels.reshape(20, -1),
        torch.tensor(pixels)[:, None],
        list(pixels),
    ):
        np.testing.assert_allclose(model.predict(array).probabilities, expected, atol=1e-5)
    assert model.predict(pixels[0]).labels == model.predict(pixels[0].ravel()).labels == ["7"]
    for array in (pixels[:, :14], pixels * np.nan, pixels[:0]):
        with pytest.raises(UserError):
            model.predict(array)


def test_inputs_keep_their_order_and_a_bad_picture_spoils_only_itself(cli, default_run, tmp_path):
    pixels, _ = digits("test", 3)  # 7, 2, 1
    (tmp_path / "pictures").mkdir()
    Image.fromarray(pixels[0]).save("pictures/10.png")
    Image.fromarray(pixels[1]).save("pictures/2.png")
    Image.new("L", (90, 90), 255).save("pictures/11.png")
    Path("pictures/3.jpg").write_text("no picture")
    write_table(tmp_path / "t.csv", pixels, ["?", "", "?"])
    out, err = cli("predict", default_run, "pictures", "t.csv", "--preview=seen.png", status=1)
    assert [Path(s).name for s in column(out, "source")] == [
        "2.png",
        "3.jpg",
        "10.png",
        "11.png",
        "2",
        "3",
        "4",
    ]
    assert column(out, "label") == ["2", "", "7", "", "7", "2", "1"]
    assert column(out, "note")[3] == "blank"
    assert "3.jpg" in err
    assert Image.open("seen.png").width > 700


def test_several_runs_average_their_probabilities(cli, refused, small, tables, default_run):
    cli("fit", *small)
    cli("fit", "--model=ConvNet", *small)
    mean = sum(load(version(n)).predict(tables / "test.csv").probabilities for n in (0, 1)) / 2
    out, _ = cli("predict", version(0), version(1), tables / "test.csv")
    np.testing.assert_allclose(np.array(column(out, "confidence"), float), mean.max(1), atol=1e-4)
    assert "cannot predict together" in refused(
        "predict", version(0), default_run, tables / "test.csv"
    )


def test_an_output_never_replaces_an_input(refused, default_run, tmp_path):
    table = write_table(tmp_path / "t.csv", *digits("test", 9))
    images = write_idx(tmp_path, "t10k", *digits("test", 9))
    Path("link.csv").symlink_to(table)
    for command in (
        ["predict", default_run, table, "--out=link.csv"],
        ["predict", default_run, table, "--preview=t.csv"],
        ["predict", default_run, images, "--out=t10k-labels-idx1-ubyte"],
        ["predict", default_run, table, "--out", default_run / "checkpoints" / "best.ckpt"],
        ["inspect", table, "--preview=t.csv"],
    ):
        assert "is an input" in refused(*command)


def test_no_command_replaces_a_file_that_it_read_or_that_was_not_named(cli, refused, default_run):
    pixels, labels = digits("train", 40)
    Path("d").mkdir()
    for n, image in enumerate(pixels):
        Image.fromarray(image).save(f"d/{n}.png")
    Path("d/labels.txt").write_text("".join(f"{n}.png {label}\n" for n, label in enumerate(labels)))
    Path("notes.html").write_text("mine")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert "is an input" in refused("audit", "d", "--out=d/labels.txt")
    assert "is an input" in refused("inspect", "d/labels.txt", "--preview=d/3.png")
    assert "is an input" in refused("predict", default_run, "d/labels.txt", "--out=d/3.png")
    assert "notes.html" in refused("audit", "d", "--out=notes.csv")
    assert "names a folder" in refused("predict", default_run, "d", "--out=sorted/")
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before
    for _ in range(2):  # Their own earlier output is no input.
        cli("predict", default_run, "d", "--out=d/found.csv")
        cli("audit", "d", "--out=d/audit.csv", "--folds=2", "--trainer.max_epochs=1")


def test_a_failed_prediction_leaves_the_old_output(refused, default_run, tables):
    Path("out.csv").write_text("old")
    assert "8x8" in refused("predict", default_run, tables / "test.csv", "--out=out.csv")
    assert Path("out.csv").read_text() == "old"
