"""The built wheel works on its own, outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from tests.training_runs import ROOT, report, version


def test_the_wheel_brings_its_command_presets_and_data(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-deps", "--target=site"]
    subprocess.run([*install, wheel], check=True, capture_output=True)

    def run(*command):
        environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True)

    home = run(sys.executable, "-c", "import mnist_lit; print(mnist_lit.__file__)").stdout
    assert Path(home.strip()).is_relative_to(tmp_path)
    result = run("site/bin/mnist-lit", "fit", "--preset=mnist-quick")
    assert report()["test"]["accuracy"] > 0.97
    assert (version() / "report.html").stat().st_size > 10_000
    assert result.stdout.startswith("Test accuracy 9")
    # Nothing from a library: no warning, tip or banner.
    lines = [line for line in result.stderr.splitlines() if line.strip()]
    assert [
        x for x in lines if not x.startswith(("Train", "Test ", "ManualMLP", "epoch", "Compiling"))
    ] == []
