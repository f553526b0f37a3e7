"""Make the updates that nothing watches without the Trainer, whose overhead exceeds their maths.

After each of the Trainer's steps, an engine takes more batches from the same loader, and the
Trainer's counters are moved to match. It stops short of any batch at which the Trainer validates,
saves, stops or ends the epoch.
"""

import time
from collections.abc import Callable, Hashable
from typing import cast

from lightning.pytorch import LightningModule
from torch import Tensor

from mnist_lit import trainer_loop
from mnist_lit.data.batches import Batches, Epoch
from mnist_lit.engines.compiled.engine import Compiled
from mnist_lit.engines.cuda_graphs import Graphs
from mnist_lit.engines.optimizers import FusedOptimizer, Muon
from mnist_lit.engines.schedule import Schedule
from mnist_lit.engines.step import Eager, Learner, Steps
from mnist_lit.engines.watchers import is_unwatched
from mnist_lit.layers.network import Network

_SECONDS = 0.2  # Then the Trainer gets a step, for the progress bar and for signals.
Record = Callable[[Tensor, Tensor], None]  # Takes logits (steps, N, classes) and labels (steps, N).


class FastPath:
    def __init__(self, model: LightningModule, record: Record) -> None:
        self.model, self.learner, self.record = model, cast(Learner, model), record
        self.is_open = False
        self._engine: Eager | None = None
        self._made_for: object = None

    def engine(self, settings: Hashable) -> Eager | None:
        """The engine for the steps from here on, or None if each must be the Trainer's own."""
        self.is_open = self.is_open and is_unwatched(self.model)
        if not self.is_open:
            return None
        optimizer = cast(FusedOptimizer, self.model.trainer.optimizers[0])
        # An engine takes these as fixed, and a callback may change them between epochs.
        tensors = [*self.model.parameters(), *self.model.buffers()]
        made_for = (
            settings,
            optimizer,
            optimizer.options,
            [t.data_ptr() for t in tensors],
            list(self.learner.network.modules()),
        )
        if made_for != self._made_for:
            self.close()
            self._engine, self._made_for = self._choose(optimizer), made_for
        return self._engine

    def learn_this_batch(self) -> None:
        """Make the update of the Trainer's own step, for an engine that rounds in its own way."""
        assert self._engine is not None
        batch, rate = self._epoch.latest, self._schedule.current_rate
        with self._engine.running():
            logits = self._engine.run(Steps(batch, self.learner.noise(1, len(batch)), [rate]))
        self.record(logits, batch.labels[batch.rows][None])

    def run_ahead(self) -> None:
        trainer, engine = self.model.trainer, self._engine
        if not self.is_open or engine is None or trainer.should_stop:
            return
        if (room := trainer_loop.batches_until_event(trainer) - 1) <= 0:
            return
        deadline = time.perf_counter() + min(_SECONDS, trainer_loop.seconds_left(trainer))
        epoch = self._epoch
        with engine.running():
            while room > 0 and time.perf_counter() < deadline:
                # All but the compiled engine gather their batches first, a block at most.
                block = epoch.block_batches if engine.is_exact else room
                count = engine.how_many(min(room, epoch.most_at_once, block))
                batches = epoch.next_batches(count)
                noise = self.learner.noise(count, epoch.loader.batch_size)
                logits = engine.run(Steps(batches, noise, self._schedule.advance(count)))
                self.record(logits, batches.labels[batches.rows].view(count, -1))
                trainer_loop.count_updates(trainer, count)
                room -= count

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()

    @property
    def _epoch(self) -> Epoch:
        return cast(Epoch, cast(Batches, self.model.trainer.train_dataloader).current)

    @property
    def _schedule(self) -> Schedule:
        return cast(Schedule, self.model.trainer.lr_scheduler_configs[0].scheduler)

    def _choose(self, optimizer: FusedOptimizer) -> Eager:
        # Only of these layers and optimizers is it known that every step does the same.
        if isinstance(self.learner.network, Network) and not isinstance(optimizer, Muon):
            if self.model.device.type == "cuda":
                return Graphs(self.learner, optimizer)
            if compiled := Compiled.covering(
                self.learner, optimizer, self._epoch.loader.split, self._epoch.latest
            ):
                return compiled
        return Eager(self.learner, optimizer)
