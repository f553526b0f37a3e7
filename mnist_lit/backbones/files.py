"""A backbone's folder: fetched from the Hugging Face hub, the user's own, or a run's copy."""

from pathlib import Path

from mnist_lit.core.errors import UserError, require
from mnist_lit.core.output import write_whole
from mnist_lit.core.text import note

DEFAULT = "vit_small_patch14_dinov2.lvd142m"  # Apache 2.0
WEIGHTS, CONFIG = "model.safetensors", "config.json"  # As timm's `save_for_hf` writes them.
_TIMEOUT = 4  # Seconds


class Unusable(UserError):
    """A fault of the backbone, and not of the run that names it."""


class Unreachable(Unusable):
    pass


def folder_of(name: str, may_download: bool) -> Path:
    require(bool(name), "model.backbone needs a name or a folder.")
    if (folder := Path(name).expanduser()).is_dir():
        require(is_whole(folder), f"{name} must hold timm's {WEIGHTS} and {CONFIG}.")
        return folder
    import huggingface_hub as hub  # These take a while to import.

    repository = _repository(name)
    cached = hub.try_to_load_from_cache(repository, WEIGHTS)
    if isinstance(cached, str) and is_whole(Path(cached).parent):
        return Path(cached).parent
    if not may_download:
        raise Unusable(f"the run has lost its backbone folder, and {name} is not cached.")
    try:
        found = hub.get_hf_file_metadata(hub.hf_hub_url(repository, WEIGHTS), timeout=_TIMEOUT)
        note(f"Fetching {repository} from the Hugging Face hub: {(found.size or 0) / 1e6:.0f} MB.")
        hub.hf_hub_download(repository, CONFIG)
        return Path(hub.hf_hub_download(repository, WEIGHTS)).parent
    except Exception as error:  # The hub's errors and its HTTP client's share no other base.
        raise Unreachable(
            f"{repository} is not cached, and cannot be fetched from the Hugging Face hub "
            f"({type(error).__name__})."
        ) from error


def is_whole(folder: Path) -> bool:
    return (folder / WEIGHTS).is_file() and (folder / CONFIG).is_file()


def copy(source: Path, target: Path) -> None:
    for name in () if is_whole(target) else (WEIGHTS, CONFIG):
        write_whole(target / name, (source / name).read_bytes())


def _repository(name: str) -> str:
    import timm

    try:
        found = timm.models.get_pretrained_cfg(name) if timm.is_model(name) else None
    except RuntimeError:  # An unknown tag.
        found = None
    if not (found and found.hf_hub_id):
        raise UserError(f"model.backbone={name} is no folder, and no pretrained model of timm.")
    return str(found.hf_hub_id)
