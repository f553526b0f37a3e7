"""An MLP on a pretrained backbone, with a tiny backbone that the tests make."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file
from torch.utils.data import DataLoader, TensorDataset

import mnist_lit
from mnist_lit.backbones import cache, files
from mnist_lit.backbones.backbone import Backbone
from mnist_lit.training.candidates import Candidates
from mnist_lit.training.probe import Probe
from tests.digits import digits
from tests.training_runs import (
    COMMAND,
    ENVIRONMENT,
    assert_identical,
    column,
    plain_trainer,
    report,
    version,
    weights,
)

pytestmark = pytest.mark.usefixtures("without_pages")


def write_backbone(folder, architecture):
    torch.manual_seed(0)
    network = timm.create_model(architecture)
    folder.mkdir()
    save_file(network.state_dict(), folder / "model.safetensors")
    config = {"architecture": architecture, "pretrained_cfg": network.pretrained_cfg}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def write_weaves(folder, count, seed):
    """Threads across or down, too fine to be seen once a picture is shrunk."""
    rng = np.random.default_rng(seed)
    for n in range(count):
        threads = 40 * (np.indices((224, 224))[n % 2] % 2 - 0.5)[..., None]
        ground = Image.fromarray(rng.integers(90, 160, (4, 4, 3), np.uint8)).resize((224, 224))
        (own := folder / ("across", "down")[n % 2]).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray((np.asarray(ground) + 3 * threads).clip(0, 255).astype(np.uint8))
        picture.save(own / f"{seed}x{rng.integers(10**9)}.bmp")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_weaves(folder / "train", 80, 0)
    write_weaves(folder / "test", 20, 1)
    return folder


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_backbone(tmp_path_factory.mktemp("backbone") / "tiny", "test_vit")


@pytest.fixture
def flags(photos, tiny):
    return "fit", photos, f"--model.backbone={tiny}", "--model.side=224", "--trainer.max_epochs=8"


@pytest.fixture
def passes(monkeypatch, tmp_path):
    """The number of images in each pass through a backbone, with an empty cache."""
    monkeypatch.setenv("MNIST_LIT_CACHE", str(tmp_path / "cache"))
    counts, forward = [], Backbone.forward
    monkeypatch.setattr(
        Backbone,
        "forward",
        lambda self, x: counts.append(len(x) * bool(x.any())) or forward(self, x),
    )
    return counts


def test_a_moved_run_stands_alone_and_every_command_gives_its_answers(cli, photos, tiny):
    shutil.copytree(tiny, "own")
    cli("fit", photos, "--model.backbone=own", "--model.side=224", "--seeds=2")
    assert report()["test"]["accuracy"] > 0.9
    shutil.rmtree("own")
    run = version().rename("moved")
    assert [path.parent.name for path in run.rglob("*.safetensors")] == ["backbone"]
    assert not any("backbone" in name for name in weights(run / "seed_0"))
    reported = (run / "predictions.csv").read_text()
    cli("export", run, "m.onnx")
    answers = [cli("predict", model, photos / "test")[0] for model in (run, "m.onnx")]
    for out in answers:
        assert column(out, "label") == column(reported, "label")
        ours, theirs = (np.array(column(text, "confidence"), float) for text in (out, reported))
        np.testing.assert_allclose(ours, theirs, atol=3e-4)
    assert column(answers[0], "unfamiliar") == column(answers[1], "unfamiliar")
    noise = np.random.default_rng(0).integers(0, 256, (99, 99, 3), np.uint8)
    assert mnist_lit.predict(run, Image.fromarray(noise)).unfamiliar == [True]
    before = report(run)["test"]
    assert mnist_lit.test(run).report["test"]["confusion"] == before["confusion"]
    cli("fit", "--ckpt_path", run, "--trainer.max_epochs=41")
    cli("fit", photos, "--init_from", run, "--trainer.max_epochs=1", "--model.lr=1e-6")
    assert report()["test"]["accuracy"] > 0.9


def test_each_picture_goes_through_the_backbone_once(cli, flags, photos, passes):
    shutil.copytree(photos, "set")
    flags = flags[0], "set", *flags[2:]
    cli(*flags)
    assert sum(passes) == 100
    cli(*flags, "--folds=2")
    cli("audit", *flags[1:])
    cli("tune", *flags[1:], "--trials=2")
    assert sum(passes) == 100
    write_weaves(Path("set/train"), 20, 2)
    cli(*flags)
    assert sum(passes) == 120


def test_a_resumed_run_equals_one_that_never_stopped(cli, crash, flags):
    cli(*flags)
    crash(3, *flags[1:])
    cli("fit", "--ckpt_path", version(1))
    assert_identical(weights(0), weights(1))


def test_fine_tuning_moves_the_backbone_a_little(cli, flags, tiny, photos):
    cli(*flags, "--model.frozen=false", "--trainer.max_epochs=2", "--data.shift=2")
    name = "blocks.0.mlp.fc1.weight"
    start = timm.models.load_state_dict(str(tiny / "model.safetensors"))[name]
    assert 0 < (weights()[f"network.backbone.network.{name}"] - start).abs().max() < 1e-3
    reported = (version() / "predictions.csv").read_text()
    out, _ = cli("predict", version(), photos / "test")
    assert column(out, "label") == column(reported, "label")


def test_arrays_and_loaders_are_enlarged_for_a_convolutional_backbone(tmp_path):
    folder, (pixels, labels) = write_backbone(tmp_path / "b", "test_resnet"), digits("train", 500)
    run = mnist_lit.fit((pixels, labels), model={"backbone": str(folder), "side": 64})
    assert (np.array(run.predict(pixels).labels, int) == labels).mean() > 0.5
    model = mnist_lit.Pretrained(str(folder), side=32, hidden=[8])
    rows = TensorDataset(torch.from_numpy(pixels / 255).float(), torch.from_numpy(labels))
    plain_trainer().fit(model, DataLoader(rows, 50))
    assert model.history.epochs[1]["train_loss"] < model.history.epochs[0]["train_loss"]


def test_the_better_candidate_is_chosen_and_written_down(cli, monkeypatch, photos, tiny):
    monkeypatch.setattr(files, "folder_of", lambda *_, **__: tiny)
    _, err = cli("fit", photos)
    assert "Candidates, by accuracy on" in err
    assert "mnist_lit.Pretrained" in (version() / "config.yaml").read_text()
    pixels, labels = digits("train", 400)
    on_grey = pixels // 2 + np.arange(28, dtype=np.uint8) * 4
    run = mnist_lit.fit((on_grey, labels), "--trainer.max_epochs=1", "--seeds=null")
    assert run.report["model"] == "ConvNet"


def test_a_blend_resumes_and_predicts_as_its_report(cli, crash, refused, tiny, photos):
    (x, y), (test_x, test_y) = digits("train", 200), digits("test", 50)
    np.savez("data.npz", x_train=x, y_train=y, x_test=test_x, y_test=test_y)
    flags = "--seeds=2", f"--blend={tiny}", "--trainer.max_epochs=2"
    cli("fit", "data.npz", *flags)
    cli("fit", "--ckpt_path", version(), "--seeds=3")
    run = mnist_lit.Run(version())
    assert [m.report["model"] for m in run.members.values()] == [
        "Pretrained",
        "ConvNet",
        "Pretrained",
    ]
    assert run.predict(test_x).labels == column(
        (version() / "predictions.csv").read_text(), "label"
    )
    assert mnist_lit.export(run, "blend.onnx") < 1e-4
    assert "--blend needs small images" in refused("fit", photos, *flags)
    assert "--blend needs --seeds" in refused("fit", "data.npz", flags[1], "--seeds=null")


def test_the_blend_wins_where_each_candidate_knows_other_images(monkeypatch, tiny):
    pixels, labels = digits("train", 600)
    on_grey = pixels // 2 + np.arange(28, dtype=np.uint8) * 4

    def knowing(half):
        def logits(labels):
            is_known = (torch.arange(len(labels)) % 2 == half)[:, None]
            return 5.0 * torch.nn.functional.one_hot(labels, 10) * is_known

        return logits

    monkeypatch.setattr(files, "folder_of", lambda *_, **__: tiny)
    monkeypatch.setattr(Candidates, "_on_backbone", lambda self, _: knowing(0)(self.labels))
    convnet = SimpleNamespace(logits_of=lambda split: knowing(1)(split.labels[split.indices]))
    monkeypatch.setattr(Probe, "fit", lambda *_: convnet)
    run = mnist_lit.fit((on_grey, labels), "--trainer.max_epochs=1", "--data.flip=false")
    assert (run.settings["blend"], run.settings["seeds"]) == (files.DEFAULT, 6)


def test_a_further_seed_takes_the_runs_own_backbone(cli, photos, tiny):
    shutil.copytree(tiny, "mine")
    cli("fit", photos, "--model.backbone=mine", "--seeds=1", "--trainer.max_epochs=1")
    shutil.rmtree("mine")
    cli("fit", "--ckpt_path", version(), "--seeds=2")
    assert len(mnist_lit.Run(version()).members) == 2


def test_a_frozen_run_can_be_fine_tuned_on_its_own_backbone_only(cli, refused, flags, photos):
    cli(*flags)
    again = "fit", photos, f"--init_from={version()}", "--trainer.max_epochs=1"
    assert "its own backbone" in refused(*again, "--model.backbone=resnet18")
    assert "head's rate" in refused(*again, "--model.frozen=false", "--optimizer=Adam")
    assert "Test accuracy" in cli(*again, "--model.frozen=false")[0]


def test_characters_fetch_nothing(monkeypatch):
    monkeypatch.delattr(files, "folder_of")
    run = mnist_lit.fit(digits("train", 200), "--trainer.max_epochs=1", "--seeds=null")
    assert run.report["model"] == "ConvNet"


def test_offline_the_choice_is_scratch_and_a_named_backbone_is_an_error(cli, refused, photos):
    _, err = cli("fit", photos, "--trainer.max_epochs=1", "--seeds=null")
    assert "cannot be fetched" in err
    assert report()["model"] == "ConvNet"
    assert "cannot be fetched" in refused("fit", photos, "--model.backbone=resnet18")
    assert "no pretrained model" in refused("fit", photos, "--model.backbone=absent")
    assert not version(1).exists()


def test_what_cannot_work_is_refused(cli, refused, flags):
    assert "needs --model.frozen=false" in refused(*flags, "--data.rotate=5")
    assert "no model.mirror" in refused(*flags, "--model.mirror=true")
    cli(*flags)
    config = version() / "backbone/config.json"
    config.write_text(config.read_text().replace('"test_vit"', '"hf-hub:someone/else"', 1))
    assert "no architecture of timm" in refused("test", version())
    config.write_text("{")
    assert "damaged" in refused("test", version())


def test_the_cache_keeps_its_size_and_what_was_used_last(monkeypatch, tmp_path):
    monkeypatch.setenv("MNIST_LIT_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 500_000)

    def fill(writer):
        own = cache.FeatureCache()
        for n in range(100):
            own.get([b"kept"])
            own.put({bytes([writer, n]): bytes(3000)})
        return own.path

    cache.FeatureCache().put({b"kept": b"1", b"unused": b"2"})
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(fill, range(4))) == {tmp_path / "features.sqlite"}
    assert cache.FeatureCache().get([b"kept", b"unused"]) == {b"kept": b"1"}
    assert (tmp_path / "features.sqlite").stat().st_size < 600_000


def test_a_damaged_cache_costs_only_time(cli, flags, passes):
    Path("cache").mkdir()
    Path("cache/features.sqlite").write_bytes(b"no database" * 99)
    assert "Features are not cached" in cli(*flags)[1]
    assert sum(passes) == 100


def test_the_real_weights_are_fetched_and_win(photos):
    online = {k: v for k, v in ENVIRONMENT.items() if k not in ("HF_HUB_OFFLINE", "HF_HUB_CACHE")}
    done = subprocess.run([*COMMAND, "fit", photos], env=online, capture_output=True, text=True)
    if "cannot be fetched" in done.stderr and not os.environ.get("CI"):
        pytest.skip("the Hugging Face hub cannot be reached")
    assert done.returncode == 0, done.stderr
    assert report()["model"] == "Pretrained"
    assert report()["test"]["accuracy"] > 0.9
