"""Open the weights of a checkpoint of format 1, which numbered its layers by their place."""

import re

from torch import Tensor

_DENSE = re.compile(r"network\.(?:head\.)?layers\.(\d+)\.(weight|bias)")
_FEATURES = re.compile(r"network\.features\.\d+\.(\w+)")


def rename_weights(weights: dict[str, Tensor], prefix: str) -> None:
    names = {key: key.removeprefix(prefix) for key in weights}
    if not any(map(_DENSE.fullmatch, names.values())):
        return
    convolutions = 0
    for key, name in names.items():
        if found := _DENSE.fullmatch(name):
            weights[f"{prefix}network.dense{int(found[1]) + 1}.{found[2]}"] = weights.pop(key)
        elif found := _FEATURES.fullmatch(name):
            convolutions += (is_kernel := weights[key].ndim == 4)
            layer = f"{'convolution' if is_kernel else 'batchnorm'}{convolutions}"
            weights[f"{prefix}network.{layer}.{found[1]}"] = weights.pop(key)
