"""What `--model.activation` names: one of ours, or a class of one's own as `my_file.Swish`."""

import pkgutil
import sys

from torch import nn

from mnist_lit.core.errors import UserError, require
from mnist_lit.layers import ACTIVATIONS


def activation_class(name: str) -> type[nn.Module]:
    if found := ACTIVATIONS.get(name) or known_class(name):
        return found
    choices = f"{', '.join(ACTIVATIONS)} or a class such as my_file.Swish"
    require(
        isinstance(name, str) and "." in name,
        f"model.activation must be one of {choices}, not {name!r}.",
    )
    try:
        cls = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"cannot import {name}: {error}.") from error
    require(isinstance(cls, type) and issubclass(cls, nn.Module), f"{name} is no layer.")
    return cls  # type: ignore[no-any-return]


def known_class(name: object) -> type[nn.Module] | None:
    """A layer that this process has defined already, so that nothing need be imported for it."""
    if isinstance(name, str) and name.startswith("torch.nn."):
        found = vars(nn).get(name.removeprefix("torch.nn."))
        return found if getattr(found, "__module__", "").endswith(".activation") else None
    module, _, own = str(name).rpartition(".")
    is_foreign = module.partition(".")[0] not in ("torch", "lightning", "timm", "torchvision")
    found = getattr(sys.modules.get(module), "__dict__", {}).get(own) if is_foreign else None
    return found if isinstance(found, type) and issubclass(found, nn.Module) else None


def needs_import(name: object) -> bool:
    """Then a stored run may not use it, unless the user names it again."""
    return "." in str(name).replace(":", ".") and not known_class(name)
