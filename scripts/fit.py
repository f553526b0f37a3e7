"""Train, then report accuracy on the test split. The same as `mnist-lit fit`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # Run this checkout's code.

from mnist_lit.cli.main import run

if __name__ == "__main__":
    run(["fit", *sys.argv[1:]])
