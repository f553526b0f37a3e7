"""Keep the tests, and the processes that they start, away from the hub and the user's caches."""

import os
import tempfile

_FOLDER = tempfile.TemporaryDirectory(prefix="mnist-lit-tests-")
_OWN = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_CACHE": f"{_FOLDER.name}/hub",
    "MNIST_LIT_CACHE": f"{_FOLDER.name}/features",
}
os.environ.update(_OWN)
