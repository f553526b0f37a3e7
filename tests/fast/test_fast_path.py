"""The fast path changes nothing that a user of the Trainer can see."""

import copy
from itertools import product
from pathlib import Path

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch.optim.optimizer import register_optimizer_step_post_hook

from mnist_lit import MLP, ConvNet, ManualConvNet, ManualMLP, MNISTDataModule, UserError
from mnist_lit.models.history import History
from tests.training_runs import (
    MNIST,
    RANDOMNESS,
    assert_identical,
    plain_trainer,
    report,
    small_data,
    train,
    version,
    without_times,
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
RECIPES = [
    {"momentum": 0, "weight_decay": 0, "optimizer": "sgd"},
    {"dropout": 0.2, "optimizer": "sgd"},
    {"optimizer": "adamw"},
]


class Events(lightning.Callback):
    """Records what the Trainer does, without watching single steps."""

    def __init__(self):
        self.seen = []

    def on_validation_start(self, trainer, _):
        rate = trainer.optimizers[0].param_groups[0]["lr"]
        self.seen.append((trainer.global_step, trainer.fit_loop.batch_idx, rate))

    on_train_epoch_end = on_validation_start


class Rows(lightning.pytorch.loggers.logger.DummyLogger):
    def __init__(self):
        super().__init__()
        self.rows = []

    def log_metrics(self, metrics, step=None):
        self.rows.append((step, metrics))


@pytest.fixture
def trainer_steps(monkeypatch):
    """The steps that go through the Trainer."""
    steps, run = [], lightning.pytorch.strategies.Strategy.training_step

    def counted(self, *args):
        steps.append(args[1])
        return run(self, *args)

    monkeypatch.setattr(lightning.pytorch.strategies.Strategy, "training_step", counted)
    return steps


def both_ways(cls, data, recipe, **options):
    results = []
    for fast in (True, False):
        events, logger = Events(), Rows()
        model, trainer = train(
            cls, data, {**recipe, "fast_path": fast}, callbacks=events, logger=logger, **options
        )
        counters = trainer.global_step, trainer.current_epoch, trainer.fit_loop.total_batch_idx
        results.append(
            (
                model.state_dict(),
                counters,
                events.seen,
                logger.rows,
                without_times(model.history.epochs),
            )
        )
    return results


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize(
    ("cls", "precision"),
    [
        *product([MLP, ManualMLP], ["64-true", "bf16-mixed"]),
        *product([ConvNet, ManualConvNet], ["32-true", "bf16-mixed"]),
    ],
)
def test_eager_weights_are_the_same_bit_for_bit(tables, trainer_steps, cls, recipe, precision):
    data = small_data(tables, shift=1, batch_size=64)
    fast, slow = both_ways(cls, data, recipe, precision=precision, max_epochs=1)
    assert_identical(fast[0], slow[0])
    assert len(trainer_steps) < 2 * 15


@pytest.mark.parametrize("cls", [MLP, ManualMLP])
@pytest.mark.parametrize(
    ("options", "steps"),
    [
        ({}, 114),
        ({"max_steps": 70}, 70),
        ({"limit_train_batches": 7}, 14),
        ({"limit_train_batches": 0.5}, 56),
        ({"val_check_interval": 10, "log_every_n_steps": 7}, 114),
        ({"val_check_interval": 40, "check_val_every_n_epoch": None}, 114),
        ({"fast_dev_run": 5}, 5),
        ({"overfit_batches": 4}, 8),
    ],
)
def test_trainer_flags_keep_their_meaning(tables, trainer_steps, cls, options, steps):
    fast, slow = both_ways(cls, small_data(tables), {"activation": "tanh", "lr": 0.02}, **options)
    assert fast[1:3] == slow[1:3]
    torch.testing.assert_close([fast[0], *fast[3:]], [slow[0], *slow[3:]], rtol=0, atol=1e-4)
    assert fast[1][0] == steps
    assert len(trainer_steps) < 2 * steps


@pytest.mark.parametrize("cls", [MLP, ManualMLP])
def test_step_checkpoints_fall_on_their_steps_and_resume_exactly(tables, cls):
    saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=19, save_top_k=-1)
    whole, _ = train(cls, small_data(tables), callbacks=saver, enable_checkpointing=True)
    assert {p.name for p in Path("saved").iterdir()} == {
        f"step={n}.ckpt" for n in range(19, 115, 19)
    }
    for step in (38, 57, 76):  # 57 ends the first epoch.
        resumed, _ = train(cls, small_data(tables), ckpt_path=f"saved/step={step}.ckpt")
        assert_identical(whole.state_dict(), resumed.state_dict())


@pytest.mark.parametrize("cls", [MLP, ManualMLP])
def test_whoever_watches_steps_sees_them_all(tables, cls):
    seen = []

    class Watcher(lightning.Callback):
        def on_before_optimizer_step(self, trainer, model, optimizer):
            assert all(parameter.grad is not None for parameter in model.parameters())
            seen.append(trainer.global_step)

    class Subclass(cls):
        def training_step(self, batch, batch_idx):
            seen.append(self.global_step)
            return super().training_step(batch, batch_idx)

    train(cls, small_data(tables), callbacks=Watcher())
    train(Subclass, small_data(tables))
    assert seen == 2 * list(range(114))


@pytest.mark.parametrize("cls", [MLP, ManualMLP])
def test_a_layer_that_a_callback_freezes_stays_as_it_is(tables, cls):
    class Freeze(lightning.Callback):
        def on_train_epoch_start(self, trainer, model):
            if trainer.current_epoch == 1:
                model.network.dense1.requires_grad_(False)
                self.before = [
                    layer.weight.clone() for layer in model.network if hasattr(layer, "weight")
                ]

    model, _ = train(cls, small_data(tables), callbacks=(freeze := Freeze()))
    after = [layer.weight for layer in model.network if hasattr(layer, "weight")]
    assert list(map(torch.equal, freeze.before, after)) == [True, False, False, False]


@needs_gpu
@pytest.mark.parametrize("cls", [MLP, ManualMLP, ConvNet])
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_cuda_graphs_give_the_same_weights(tables, monkeypatch, cls, recipe, precision):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    data = small_data(tables, shift=1)
    fast, slow = both_ways(cls, data, recipe, accelerator="cuda", precision=precision)
    assert_identical(fast[0], slow[0])


@needs_gpu
@pytest.mark.parametrize("cls", [MLP, ManualMLP])
def test_no_step_waits_for_the_gpu(tables, monkeypatch, cls):
    """From the second epoch on, when the graphs exist, until the epoch's figures are read."""
    add, start_evaluation = History.add_steps, History.on_validation_epoch_start

    def add_steps(self, *args):
        torch.cuda.set_sync_debug_mode("error" if len(self.epochs) == 2 else "default")
        add(self, *args)

    def stop_watching(self, *args):
        torch.cuda.set_sync_debug_mode("default")
        start_evaluation(self, *args)

    monkeypatch.setattr(History, "add_steps", add_steps)
    monkeypatch.setattr(History, "on_validation_epoch_start", stop_watching)
    _, trainer = train(
        cls, small_data(tables, elastic=1), {"dropout": 0.1}, accelerator="cuda", max_epochs=3
    )
    assert trainer.global_step == 171


@needs_gpu
def test_cuda_graphs_follow_a_change_of_momentum(tables):
    class Calm(lightning.Callback):
        def on_train_epoch_end(self, trainer, _):
            trainer.optimizers[0].param_groups[0]["momentum"] = 0.5

    fast, slow = (
        train(
            ManualMLP, small_data(tables), {"fast_path": on}, accelerator="cuda", callbacks=Calm()
        )
        for on in (True, False)
    )
    assert_identical(fast[0].state_dict(), slow[0].state_dict())


@needs_gpu
@pytest.mark.parametrize("cls", [MLP, ManualMLP, ConvNet])
@pytest.mark.parametrize("precision", ["32-true", "64-true"])
def test_a_run_on_a_gpu_resumes_and_opens_on_the_cpu(cli, small, without_pages, cls, precision):
    flags = [*small, *RANDOMNESS, "--trainer.accelerator=cuda", f"--trainer.precision={precision}"]
    cli("fit", f"--model={cls.__name__}", "--model.optimizer=adamw", *flags)
    cli("fit", "--ckpt_path", version(), "--trainer.max_epochs=4")
    accuracy = report()["test"]["accuracy"]
    cli("test", version(), "--trainer.accelerator=cpu")
    assert accuracy > 0.5
    assert report(version() / "test_0")["test"]["accuracy"] == pytest.approx(accuracy, abs=0.005)


HOOKS = {
    "any optimizer": lambda model, optimizer, hook: register_optimizer_step_post_hook(hook),
    "optimizer": lambda model, optimizer, hook: optimizer.register_step_pre_hook(hook),
    "model": lambda model, optimizer, hook: model.register_forward_hook(hook),
    "layer": lambda model, optimizer, hook: model.network.dense2.register_forward_pre_hook(hook),
    "gradient": lambda model, optimizer, hook: model.network.dense1.bias.register_hook(hook),
    "accumulation": lambda m, optimizer, hook: (
        m.network.dense1.bias.register_post_accumulate_grad_hook(hook)
    ),
}


@pytest.mark.parametrize("cls", [MLP, ManualMLP])
@pytest.mark.parametrize("register", HOOKS.values(), ids=HOOKS)
def test_pytorchs_own_hooks_see_every_step(tables, cls, register):
    seen = []

    class Register(lightning.Callback):
        def on_train_start(self, trainer, model):
            self.handle = register(
                model, trainer.optimizers[0], lambda *_: seen.append(trainer.global_step)
            )

    try:
        train(cls, small_data(tables, val_fraction=0), callbacks=(callback := Register()))
    finally:
        callback.handle.remove()
    assert seen == list(range(126))


@pytest.mark.parametrize(
    "register",
    [
        lambda model: model.register_full_backward_hook(lambda *_: None),
        lambda model: model.network.relu1.register_forward_hook(lambda _, x, y: 2 * y),
    ],
)
def test_a_manual_module_refuses_a_hook_that_it_cannot_follow(register):
    register(model := ManualMLP(**MNIST))
    with pytest.raises(UserError, match="hook"):
        plain_trainer().fit(model, MNISTDataModule())


def test_a_model_can_be_copied_between_epochs(tables):
    class Keep(lightning.Callback):
        def on_train_epoch_end(self, trainer, model):
            self.copy = copy.deepcopy(model)

    model, _ = train(ManualMLP, small_data(tables), callbacks=(keep := Keep()))
    assert_identical(model.state_dict(), keep.copy.state_dict())


@pytest.mark.parametrize("cls", [MLP, ManualMLP, ConvNet])
@pytest.mark.parametrize("schedule", ["constant", "linear"])
def test_a_changed_rate_holds_for_every_later_step(tables, cls, schedule):
    class Halt(lightning.Callback):
        def on_train_epoch_end(self, trainer, model):
            if trainer.current_epoch == 0:
                trainer.optimizers[0].param_groups[0]["lr"] = 0.0
                self.weights = [parameter.clone() for parameter in model.parameters()]

    model, _ = train(cls, small_data(tables), {"schedule": schedule}, callbacks=(halt := Halt()))
    assert_identical(list(model.parameters()), halt.weights)
