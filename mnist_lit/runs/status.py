"""How far training has come, and whether that is all that was asked for."""

from dataclasses import dataclass
from typing import Any, Self

RUN_KEY = "mnist_lit_run"  # What a run adds to a module's checkpoint.


@dataclass(frozen=True)
class Status:
    epochs: int  # Whole ones.
    steps: int
    stopped: bool  # A callback ended it.
    timed_out: bool  # That callback was `max_time`'s.

    @classmethod
    def of(cls, checkpoint: dict[str, Any]) -> Self:
        run = checkpoint[RUN_KEY]
        return cls(
            checkpoint["mnist_lit"]["position"][0],
            checkpoint["global_step"],
            run["stopped"],
            run["timed_out"],
        )

    def limits(self, settings: dict[str, Any]) -> dict[str, tuple[int, int]]:
        """For each limit that is set, what has been done and what is allowed."""
        done = {"max_epochs": self.epochs, "max_steps": self.steps}
        trainer = settings.get("trainer", {})
        return {
            name: (count, trainer[name])
            for name, count in done.items()
            if trainer.get(name) not in (None, -1)
        }

    def unfinished_reason(self, settings: dict[str, Any]) -> str | None:
        limits = self.limits(settings)
        if any(done >= limit for done, limit in limits.values()) or (
            self.stopped and not (self.timed_out and limits)
        ):
            return None
        extent = " and ".join(
            f"{done:,} of {limit:,} {name[4:]}" for name, (done, limit) in limits.items()
        )
        cause = "max_time ended it" if self.timed_out else "it stopped"
        return f"{cause} after {extent or f'{self.steps:,} steps'}"


def stored_settings(checkpoint: dict[str, Any]) -> dict[str, Any] | None:
    """The settings of the run that wrote a checkpoint. They are not vetted yet."""
    run = checkpoint.get(RUN_KEY)
    settings = run.get("settings") if isinstance(run, dict) else None
    return settings if isinstance(settings, dict) else None


def unfinished(unfinished_reason: str) -> str:
    return f"The run is not finished: {unfinished_reason}."
