"""What `--model.activation` names: one of ours, or a class of one's own as `my_file.Swish`."""

import pkgutil
import sys

from torch import nn

from mnist_lit.core.errors import UserError, require
from mnist_lit.layers import ACTIVATIONS

_TORCH = {f"torch.nn.{name}" for name in nn.modules.activation.__all__}
_named: set[str] = set()  # By the user, in this process.


def activation_class(name: str) -> type[nn.Module]:
    if name in ACTIVATIONS:
        return ACTIVATIONS[name]
    choices = f"{', '.join(ACTIVATIONS)} or a class such as my_file.Swish"
    require("." in name, f"model.activation must be one of {choices}, not {name!r}.")
    try:
        cls: type[nn.Module] = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import {name}: {error}.") from error
    require(isinstance(cls, type) and issubclass(cls, nn.Module), f"{name} is no layer.")
    missing = " and ".join(sorted(getattr(cls, "__abstractmethods__", ())))
    require(not missing, f"{name} needs {missing}.")
    _named.add(name)
    return cls


def needs_naming(name: object) -> bool:
    """Whether a stored run may use this activation only if the user names it again."""
    is_loaded = str(name) in _named and str(name).rpartition(".")[0] in sys.modules
    return "." in str(name) and not (is_loaded or str(name) in _TORCH)
