import logging
import os
import sys
import warnings

import pytest
import torch
from hypothesis import settings

import tests.hub  # noqa: F401  It must come before anything reads the environment.
from mnist_lit.cli.main import main
from mnist_lit.training.progress import EpochLines
from tests.digits import small_digits, write_table

# Most tests train tiny networks, which more threads only slow down.
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"
logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PL_GLOBAL_SEED", raising=False)


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    """1,000 training and 499 test digits at 8x8, as CSV files."""
    folder = tmp_path_factory.mktemp("tables")
    write_table(folder / "train.csv", *small_digits("train", 1000))
    write_table(folder / "test.csv", *small_digits("test", 499))
    return folder


@pytest.fixture(scope="session")
def small(tables):
    """Flags for a run of a fraction of a second."""
    return [
        "--data=CSVDataModule",
        f"--data.train={tables / 'train.csv'}",
        f"--data.test={tables / 'test.csv'}",
        "--data.batch_size=32",
        "--trainer.max_epochs=2",
        "--trainer.accelerator=cpu",
    ]


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its standard output and standard error."""

    def run(*arguments, status=0):
        capsys.readouterr()
        with warnings.catch_warnings():
            actual = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert actual == status, err[-600:]
        return out, err

    return run


@pytest.fixture
def refused(cli):
    """Run a command that must fail in a line or two, and return the message."""

    def run(*arguments):
        _, err = cli(*arguments, status=2)
        message = err[err.index("error: ") :]
        assert len(message.splitlines()) <= 2
        return message

    return run


@pytest.fixture(scope="session")
def default_run(tmp_path_factory):
    """The default recipe on all of MNIST."""
    root = tmp_path_factory.mktemp("default")
    assert main(["fit", f"--trainer.default_root_dir={root}"]) == 0
    return root / "lightning_logs" / "version_0"


@pytest.fixture(scope="session")
def handwriting_run(tmp_path_factory):
    """A fifth of the preset's training."""
    root = tmp_path_factory.mktemp("handwriting")
    flags = "--preset=handwriting", "--trainer.max_epochs=1", f"--trainer.default_root_dir={root}"
    assert main(["fit", *flags]) == 0
    return root / "lightning_logs" / "version_0"


@pytest.fixture(scope="session")
def handwriting_onnx(handwriting_run):
    file = handwriting_run / "m.onnx"
    assert main(["export", str(handwriting_run), str(file)]) == 0
    return file


@pytest.fixture
def without_pages(monkeypatch):
    """Skip the plots, where a test makes many runs and looks at none."""
    monkeypatch.setattr("mnist_lit.report.page.render", lambda *_: "")


class Crash(Exception):
    pass


@pytest.fixture
def crash(cli, monkeypatch):
    """Run `fit`, and end it without warning once so many epochs of all its models are saved."""

    def run(epochs, *flags):
        started = []

        def hook(self, trainer, model):
            if len(started) == epochs:
                raise Crash
            started.append(trainer.current_epoch)

        with monkeypatch.context() as patch, pytest.raises(Crash):
            patch.setattr(EpochLines, "on_train_epoch_start", hook)
            patch.setattr("mnist_lit.training.callbacks.SAVE_EVERY", -1)
            cli("fit", *flags)

    return run


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.fixture
def own_module(tmp_path):
    """Write my_file.py in the working folder, where only a class that is named may be found."""
    yield (tmp_path / "my_file.py").write_text
    sys.modules.pop("my_file", None)
