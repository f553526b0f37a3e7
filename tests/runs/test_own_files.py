"""A run touches only its own files, whoever wrote it."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml

from mnist_lit.runs import folder
from tests.training_runs import checkpoint, report, version

pytestmark = pytest.mark.usefixtures("without_pages")
SAVER = "--trainer.callbacks+={class_path: ModelCheckpoint, init_args: {%s}}"
RESUME = ["fit", "--ckpt_path", version(), "--trainer.max_epochs=4"]


@pytest.mark.parametrize(
    "victim", ["outside.ckpt", "{dirpath}/../../../outside.ckpt", "{dirpath}/best.ckpt"]
)
@pytest.mark.parametrize("options", ["", "monitor: val/loss"])
def test_stored_state_cannot_have_a_file_deleted(cli, small, tmp_path, victim, options):
    cli("fit", *small, SAVER % options)
    Path("outside.ckpt").write_text("mine")
    saved = checkpoint()
    (state,) = (
        state for key, state in saved["callbacks"].items() if key.startswith("ModelCheckpoint")
    )
    path = str(tmp_path / victim.format(dirpath=state["dirpath"]))
    state |= {
        "best_model_path": path,
        "kth_best_model_path": path,
        "best_k_models": {path: torch.tensor(9.0)},
    }
    torch.save(saved, version() / folder.LAST)
    cli(*RESUME)
    assert Path(path).exists()


def test_stored_paths_lead_into_the_run_unless_they_are_stated_again(cli, small):
    logger = (
        "--trainer.logger={class_path: CSVLogger, init_args: {save_dir: out/logs, name: ../../out}}"
    )
    cli("fit", *small, SAVER % "dirpath: out/saved", logger, "--trainer.default_root_dir=out")
    Path("lightning_logs").mkdir()
    shutil.move("out" / version(), version())
    shutil.rmtree("out")
    saved = checkpoint()
    saved["mnist_lit_run"]["settings"]["trainer"]["callbacks"][0]["init_args"]["filename"] = (
        "../../../out/x"
    )
    torch.save(saved, version() / folder.LAST)
    cli("fit", "--config", version() / "config.yaml")
    cli(*RESUME)
    assert [path.name for path in Path().iterdir()] == ["lightning_logs"]
    assert all(list(version(n).rglob("hparams.yaml")) for n in (0, 1))
    cli(*RESUME, "--trainer.max_epochs=5", logger)
    assert Path("out").exists()


@pytest.mark.parametrize("name", ["predictions.csv", "report.html", "metrics.csv", "config.yaml"])
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_runs_file_is_never_written_through_a_link(cli, small, tmp_path, name, link):
    cli("fit", *small)
    (outside := tmp_path / "outside").write_text("mine")
    (version() / name).unlink()
    link(version() / name, outside)
    cli("test", version())
    cli(*RESUME)
    assert outside.read_text() == "mine"


def test_a_folder_that_is_a_link_is_refused(cli, refused, small, tmp_path):
    cli("fit", *small)
    (version() / "checkpoints").rename("outside")
    (version() / "checkpoints").symlink_to(tmp_path / "outside")
    assert "leads out of the run" in refused(*RESUME)


@pytest.mark.parametrize(
    "flag", ["--conf {}", "--confi={}", "-c {}", "--config=link.yaml", "--trainer={}"]
)
def test_a_runs_settings_are_vetted_however_they_are_named(cli, refused, small, flag):
    cli("fit", *small)
    (config := version() / "config.yaml").write_text(
        yaml.safe_dump({"trainer": {"callbacks": "this.Thing"}})
    )
    Path("link.yaml").symlink_to(config)
    assert "could run code" in refused("fit", *flag.format(config).split())


def test_a_second_writer_is_refused(cli, refused, small):
    cli("fit", *small, "--seeds=2")
    with folder.writing(version()):
        assert "in use" in refused(*RESUME)
        assert "in use" in refused("fit", "--ckpt_path", version() / "seed_0")
        cli("test", version())
    assert report(version() / "test_0")["test"] == report()["test"]
    cli(*RESUME)
