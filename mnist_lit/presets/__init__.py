"""Named recipes: one YAML file each, whose first line says what it is."""

from pathlib import Path

from mnist_lit.core.errors import require

PRESETS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.yaml"))}


def preset_path(name: str) -> Path:
    require(name in PRESETS, f"there is no preset {name!r}. Choose from: {', '.join(PRESETS)}.")
    return PRESETS[name]


def describe(name: str) -> str:
    return PRESETS[name].read_text("utf-8").splitlines()[0].removeprefix("# ")
