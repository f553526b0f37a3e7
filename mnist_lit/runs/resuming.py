"""Where a run stands, and which settings may change as it goes on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from mnist_lit.errors import require
from mnist_lit.runs import folder
from mnist_lit.runs.checkpoints import read_checkpoint
from mnist_lit.runs.stored_settings import differences, flatten, read_config
from mnist_lit.text import listing
from mnist_lit.training import saved_state

_LIMITS = {"trainer.max_epochs", "trainer.max_steps", "trainer.max_time", "trainer.callbacks"}
# These take effect without bearing on what has been learnt.
_INCIDENTAL = {
    "seeds",
    "model.fast_path",
    *(f"data.{name}" for name in ("train", "test", "root", "prefix")),
    *(f"trainer.{name}" for name in ("accelerator", "enable_progress_bar", "enable_model_summary")),
    *(f"trainer.{name}" for name in ("logger", "profiler", "limit_test_batches")),
}
# These take effect on the steps still to come.
_FROM_NOW_ON = {
    *(f"model.{name}" for name in ("lr", "schedule", "warmup", "dropout", "label_smoothing")),
    *(f"data.{name}" for name in ("shift", "rotate", "zoom", "shear", "elastic", "flip")),
    *(f"trainer.{name}" for name in ("min_epochs", "min_steps", "log_every_n_steps")),
    *(f"trainer.{name}" for name in ("gradient_clip_val", "gradient_clip_algorithm")),
    *(f"trainer.{name}" for name in ("check_val_every_n_epoch", "val_check_interval")),
    "data.test_each_epoch",
}


@dataclass(frozen=True)
class Resumption:
    path: Path | None  # None if the run was stopped before its first checkpoint.
    checkpoint: dict[str, Any]
    settings: dict[str, Any]

    @classmethod
    def of(cls, run: Path) -> Self:
        """From a checkpoint file, or else a folder's last checkpoint, or else its config file."""
        path = run / folder.LAST if run.is_dir() else run
        if run.is_dir() and not path.exists():
            require(
                (run / folder.CONFIG).is_file(),
                f"{run} is not a run folder: it holds no {folder.LAST} and no {folder.CONFIG}.",
            )
            return cls(None, {}, read_config(run / folder.CONFIG))
        checkpoint = read_checkpoint(path)
        require(
            "optimizer_states" in checkpoint,
            f"{path} holds only weights, so training cannot go on from it.",
        )
        settings = saved_state.run_settings(checkpoint)
        require(
            settings is not None,
            f"{path} is not from `mnist-lit fit`. Resume it with Trainer.fit(ckpt_path=...).",
        )
        assert settings is not None
        return cls(path, checkpoint, settings)

    def is_finished(self, settings: dict[str, Any]) -> bool:
        """Whether nothing is left to do under `settings`. Changes that cannot work are refused."""
        if self.path is None:
            return False
        changed = set(differences(flatten(self.settings), flatten(settings))) - _INCIDENTAL
        fixed = sorted(changed - _LIMITS - _FROM_NOW_ON)
        require(not fixed, f"{listing(fixed)} cannot change when a run resumes. Start a new run.")

        epoch, _ = saved_state.ours(self.checkpoint)["position"]
        is_finished = self.checkpoint[saved_state.RUN_KEY]["stopped"] and not changed & _LIMITS
        for name, done in (("max_epochs", epoch), ("max_steps", self.checkpoint["global_step"])):
            if (limit := settings["trainer"][name]) not in (None, -1):
                require(limit >= done, f"trainer.{name} is {limit}, but the run has done {done}.")
                is_finished |= limit == done
        require(
            not (is_finished and changed - _LIMITS),
            f"the run is finished, so {listing(sorted(changed - _LIMITS))} would change nothing. "
            "Raise --trainer.max_epochs to extend it.",
        )
        return bool(is_finished)
