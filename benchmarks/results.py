"""Train each preset over several seeds, and rewrite its row of the table in docs/results.md.

python -m benchmarks.results [PRESET...]
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "results.md"
# Preset: seeds, and a published figure for the same kind of model.
ROWS = {
    "default": (5, ""),
    "textbook-mlp": (5, "97.82%, the exercise"),
    "textbook-manual": (5, ""),
    "textbook-softmax": (5, "81.5%, the exercise"),
    "mnist-quick": (5, ""),
    "mnist-99": (5, "about 99.0%, tuomaso/train_mnist_fast"),
    "manual-99": (5, ""),
    "handwriting": (3, ""),
    "mnist-mlp": (2, "99.65%, Ciresan et al. 2010"),
    "mnist-cnn": (3, ""),
    "fashion-linear": (5, ""),
    "fashion-mlp": (5, "88.3%, the usual MLP figure"),
    "fashion-cnn": (3, "94.9%, ResNet-18"),
}


def measure(preset):
    seeds, published = ROWS[preset]
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--seeds={seeds}", f"--trainer.default_root_dir={folder}"]
        flags += [] if preset == "default" else [f"--preset={preset}"]
        subprocess.run([sys.executable, ROOT / "scripts" / "fit.py", *flags], check=True)
        report = json.loads(Path(folder, "lightning_logs", "version_0", "report.json").read_text())
    cells = [
        f"`{preset}`",
        report["model"],
        f"{100 * report['mean']:.2f} ± {100 * report['sd']:.2f}",
        ", ".join(f"{100 * seed['accuracy']:.2f}" for seed in report["seeds"]),
        f"{100 * report['test']['accuracy']:.2f}",
        f"{report['train_seconds']:.3g}",
        published,
    ]
    return f"| {' | '.join(cells)} |"


def main(presets):
    for preset in presets:
        row = measure(preset)
        text, count = re.subn(
            rf"^\| `{preset}` \|.*$", row, PAGE.read_text("utf-8"), count=1, flags=re.MULTILINE
        )
        assert count, f"{PAGE} has no row for {preset}"
        PAGE.write_text(text, "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:] or ROWS)
