"""Make the updates that nothing observes without the Trainer, whose overhead exceeds their maths.

After each of the Trainer's steps, an engine takes more batches from the same loader, and the
Trainer's counters are moved to match. It stops short of any batch at which the Trainer validates,
saves, stops or ends the epoch.
"""

import time
from typing import Any, cast

from lightning.pytorch import Callback, Trainer

from mnist_lit import trainer_loop
from mnist_lit.core.text import note
from mnist_lit.data import seeds
from mnist_lit.data.batches import Batches, Epoch
from mnist_lit.data.splits import Samples
from mnist_lit.fast.compiled.engine import Compiled
from mnist_lit.fast.cuda_graphs import Graphs
from mnist_lit.fast.eligibility import may_skip_trainer
from mnist_lit.fast.engine import Eager, Steps
from mnist_lit.fast.verification import verify
from mnist_lit.layers.network import Network
from mnist_lit.optim._optimizers import FusedOptimizer, Muon
from mnist_lit.optim.schedule import Schedule

_SECONDS = 0.2  # Then the Trainer gets a step, for the progress bar and for signals.


class FastPath(Callback):
    def __init__(self) -> None:
        self._engine: Eager | None = None
        self._made_for: object = None
        self._verified: set[int] = set()  # Batch sizes.
        self._is_on = self._has_failed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return FastPath, ()  # An engine holds threads and addresses, so a copy starts without.

    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._is_on = True

    def on_train_batch_start(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        self._is_on = self._is_on and may_skip_trainer(pl_module)
        engine = self._current_engine(pl_module) if self._is_on else None
        pl_module.history.engine = engine.name if engine else "eager"
        if engine and not engine.is_exact:
            # Otherwise the bits would depend on which steps happen to be the Trainer's.
            trainer_loop.replace_next_step(trainer, lambda: self._trainer_step(pl_module, engine))

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        if (engine := self._engine) is None or not self._is_on or trainer.should_stop:
            return
        if (room := trainer_loop.batches_until_event(trainer) - 1) <= 0:
            return
        deadline = time.perf_counter() + min(_SECONDS, trainer_loop.seconds_left(trainer))
        epoch = _epoch(trainer)
        with engine.running():
            while room > 0 and time.perf_counter() < deadline:
                # All but the compiled engine gather their batches first, a block at most.
                block = epoch.block_batches if engine.is_exact else room
                count = engine.how_many(min(room, epoch.most_at_once, block))
                self._learn(pl_module, epoch.next_batches(count), _schedule(trainer).advance(count))
                trainer_loop.count_updates(trainer, count)
                room -= count

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self._close()

    on_exception = on_train_end

    def _trainer_step(self, model: Any, engine: Eager) -> None:
        schedule = _schedule(model.trainer)
        with engine.running():
            self._learn(model, _epoch(model.trainer).latest, [schedule.current_rate])
        if not model.automatic_optimization:  # Otherwise the Trainer steps it.
            schedule.step()

    def _current_engine(self, model: Any) -> Eager:
        """One that has matched the eager step on a real batch of this size."""
        optimizer, epoch = cast(FusedOptimizer, model.trainer.optimizers[0]), _epoch(model.trainer)
        # An engine takes these as fixed, and a callback may change them between epochs.
        made_for = (
            repr([model.hparams, model.criterion, [d.p for d in seeds.dropout_layers(model)]]),
            (optimizer, optimizer.options),
            [tensor.data_ptr() for tensor in (*model.parameters(), *model.buffers())],
            list(model.network.modules()),
        )
        eager, size = Eager(model, optimizer), len(epoch.latest)
        try:
            if made_for != self._made_for:
                self._close()
                self._made_for, self._verified = made_for, set()
                self._engine = eager if self._has_failed else _fastest(eager, epoch)
            assert self._engine is not None
            if type(self._engine) is not Eager and size not in self._verified:
                noise = seeds.dropout_noise(model, 1, size)
                verify(
                    self._engine, eager, Steps(epoch.latest, noise, [_schedule(model.trainer).peak])
                )
                self._verified.add(size)
        except Exception as error:  # Whatever a compiler or a driver raises, training can go on.
            self._give_up(error, eager)
            self._made_for = made_for
        return self._engine or eager

    def _give_up(self, error: Exception, eager: Eager) -> None:
        if not isinstance(error, NotImplementedError):  # That is an operation that it lacks.
            cause = " ".join(str(error).split())[:120] or type(error).__name__
            note(f"The fast engine cannot be used ({cause}), so training goes on eagerly.")
        self._close()
        self._engine, self._has_failed = eager, True

    def _learn(self, model: Any, batches: Samples, rates: list[float]) -> None:
        engine = cast(Eager, self._engine)
        steps = Steps(
            batches, seeds.dropout_noise(model, len(rates), len(batches) // len(rates)), rates
        )
        try:
            logits = engine.run(steps)
        except Exception as error:  # A CUDA graph is recorded for each length, before it runs.
            if type(engine) is Eager or not engine.is_exact:
                raise
            self._give_up(error, eager := Eager(model, engine.optimizer))
            logits = eager.run(steps)
        seeds.set_dropout_noise(model, [])
        labels = batches.labels[batches.indices].view(len(rates), -1)
        model.history.add_steps(logits, labels, model.global_step)

    def _close(self) -> None:
        if self._engine is not None:
            self._engine.close()
        self._engine = self._made_for = None


def _fastest(eager: Eager, epoch: Epoch) -> Eager:
    model, optimizer = eager.model, eager.optimizer
    # The engines support only our own layers, with SGD or AdamW.
    if not isinstance(model.network, Network) or isinstance(optimizer, Muon):
        return eager
    if model.device.type == "cuda":
        return Graphs(model, optimizer)
    return Compiled(model, optimizer, epoch.loader.split) if Compiled.suits(model) else eager


def _epoch(trainer: Trainer) -> Epoch:
    return cast(Epoch, cast(Batches, trainer.train_dataloader).current)


def _schedule(trainer: Trainer) -> Schedule:
    return cast(Schedule, trainer.lr_scheduler_configs[0].scheduler)
