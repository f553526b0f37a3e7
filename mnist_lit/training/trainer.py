"""The Trainer of a run: the user's options, with this package's plug-ins."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, Trainer
from lightning.pytorch.callbacks import Checkpoint, ModelCheckpoint, ProgressBar
from lightning.pytorch.plugins.io import CheckpointIO
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy

from mnist_lit import trainer_loop
from mnist_lit.config.config import Config
from mnist_lit.config.errors import shortened
from mnist_lit.core.errors import require
from mnist_lit.runs import folder
from mnist_lit.runs.checkpoints import SafeCheckpointIO
from mnist_lit.runs.trust import as_list
from mnist_lit.training.metrics_file import MetricsFile
from mnist_lit.training.progress import Bar


def make_trainer(
    config: Config,
    run_dir: Path | None,
    ours: Sequence[Callback] = (),
    has_bar: bool = True,
) -> Trainer:
    """Without a folder, the Trainer writes nothing."""
    given = config.build_trainer_options(run_dir)
    plugins, bare = as_list(given["plugins"]), given["barebones"]
    require(
        not any(isinstance(plugin, CheckpointIO) for plugin in plugins),
        "trainer.plugins cannot hold a CheckpointIO: runs write their checkpoints themselves.",
    )
    saves = (
        run_dir is not None
        and given["enable_checkpointing"] is not False
        and not (bare or given["fast_dev_run"])
    )
    theirs = [*as_list(given["callbacks"]), *config.request.callbacks]
    callbacks = [c for c in theirs if run_dir or not isinstance(c, Checkpoint)]
    callbacks += [c for c in ours if saves or not isinstance(c, Checkpoint)]
    has_bar = has_bar and given["enable_progress_bar"] is not False and not bare
    has_own_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    logger = given["logger"] if run_dir else False
    if logger is None or logger is True:
        logger = MetricsFile(run_dir) if run_dir and not bare else False

    def may_delete(file: Path) -> bool:
        """Only a ModelCheckpoint's own files, in the folder that the settings give it."""
        folders = [
            Path(c.dirpath).resolve()
            for c in callbacks
            if isinstance(c, ModelCheckpoint) and c.dirpath
        ]
        is_ours = run_dir is not None and file.resolve() in (
            (run_dir / name).resolve() for name in (folder.LAST, folder.BEST)
        )
        return (
            file.suffix == ".ckpt"
            and not is_ours
            and any(map(file.parent.resolve().is_relative_to, folders))
        )

    changes: dict[str, Any] = {
        "callbacks": [
            *callbacks,
            *([Bar()] if has_bar and not has_own_bar else []),
        ],
        "logger": logger,
        "plugins": [*plugins, SafeCheckpointIO(may_delete)],
        "enable_checkpointing": given["enable_checkpointing"] if run_dir else False,
        "enable_progress_bar": given["enable_progress_bar"]
        if has_bar or has_own_bar or bare
        else False,
    }
    with shortened(ImportError, RuntimeError):
        trainer = Trainer(**given | changes)
    trainer_loop.ignore_cluster_checkpoints(trainer)
    strategy = trainer.strategy
    spawns = strategy.launcher is not None and "Subprocess" not in type(strategy.launcher).__name__
    require(
        isinstance(strategy, SingleDeviceStrategy | DDPStrategy) and not spawns,
        "trainer.strategy must be auto or ddp: others keep the results from the main process.",
    )
    return trainer
