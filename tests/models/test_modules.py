"""The modules under a plain Trainer."""

import lightning
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from mnist_lit import (
    MLP,
    Classifier,
    ConvNet,
    CSVDataModule,
    ManualConvNet,
    ManualMLP,
    MNISTDataModule,
    UserError,
    load,
)
from mnist_lit.models.gradcheck import check_gradients
from mnist_lit.optim.schedule import Schedule
from tests.digits import digits, write_table
from tests.training_runs import MNIST, assert_identical, plain_trainer, small_data, train

OPTIMIZERS = [
    ({"momentum": 0, "weight_decay": 0}, lambda p: torch.optim.SGD(p, 0.1)),
    (
        {"nesterov": False, "weight_decay": 0.01},
        lambda p: torch.optim.SGD(p, 0.1, 0.9, weight_decay=0.01),
    ),
    ({"weight_decay": 0}, lambda p: torch.optim.SGD(p, 0.1, 0.9, nesterov=True)),
    (
        {"optimizer": "adamw", "weight_decay": 0.1},
        lambda p: torch.optim.AdamW(p, 0.005, weight_decay=0.1),
    ),
]


@pytest.mark.parametrize("cls", [MLP, ManualMLP])
@pytest.mark.parametrize(("options", "stock_optimizer"), OPTIMIZERS)
def test_100_steps_follow_a_stock_pytorch_loop(tables, cls, options, stock_optimizer):
    options = {**options, "hidden": [30], "schedule": "constant", "standardize": False}
    data = small_data(tables, batch_size=9)
    model, _ = train(cls, data, options, max_epochs=1, precision="64-true")

    lightning.seed_everything(0, verbose=False)
    initial = MLP(**options)
    initial.set_format(data.image_format)
    net = nn.Sequential(nn.Flatten(), initial.network.dense1, nn.ReLU(), initial.network.dense2)
    optimizer, loader = stock_optimizer(net.double().parameters()), data.train_dataloader()
    assert len(loader) == 100
    for images, labels in loader:
        optimizer.zero_grad()
        F.cross_entropy(net(images), labels, label_smoothing=0.05).backward()
        optimizer.step()
    torch.testing.assert_close(list(model.parameters()), list(net.parameters()), rtol=0, atol=1e-10)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("pair", [(MLP, ManualMLP), (ConvNet, ManualConvNet)])
def test_both_modules_follow_one_path_with_dropout_and_a_schedule(tables, optimizer, pair):
    options = {"optimizer": optimizer, "dropout": 0.2, "schedule": "cosine", "activation": "gelu"}
    auto, hand = (train(c, small_data(tables), options, precision="64-true")[0] for c in pair)
    torch.testing.assert_close(auto.state_dict(), hand.state_dict(), rtol=0, atol=1e-9)


@pytest.mark.parametrize("cls", [ManualMLP, ManualConvNet])
@pytest.mark.parametrize("fast_path", [True, False])
def test_a_manual_module_records_nothing_for_autograd(tables, cls, fast_path):
    def refuse(tensor):
        raise AssertionError("autograd saved a tensor")

    with torch.autograd.graph.saved_tensors_hooks(refuse, refuse):
        model, _ = train(cls, small_data(tables), {"fast_path": fast_path})
        with pytest.raises(AssertionError):
            train(MLP, small_data(tables))
    assert not model.automatic_optimization
    assert model.history.epochs[-1]["val_accuracy"] > 0.7


@pytest.mark.parametrize(
    ("source", "target"),
    [(MLP, ManualMLP), (ManualMLP, MLP), (ConvNet, ManualConvNet), (ManualConvNet, ConvNet)],
)
def test_either_loads_the_others_weights(tables, source, target):
    model, trainer = train(source, small_data(tables))
    trainer.save_checkpoint("m.ckpt")
    expected = trainer.test(model, small_data(tables), verbose=False)
    fresh = target()
    fresh.load_state_dict(model.state_dict())
    for other in (fresh, target.load_from_checkpoint("m.ckpt"), load("m.ckpt").models[0]):
        assert plain_trainer().test(other, small_data(tables), verbose=False) == expected
    assert (
        plain_trainer().test(target(), small_data(tables), ckpt_path="m.ckpt", verbose=False)
        == expected
    )


def test_epoch_figures_count_rows_not_batches(tables):
    options = {"lr": 1e-30, "label_smoothing": 0}
    model, _ = train(MLP, data := small_data(tables, batch_size=899), options, max_epochs=1)
    images, labels = data.split("train").gather()
    epoch = model.history.epochs[0]
    assert epoch["train_loss"] == pytest.approx(F.cross_entropy(model(images), labels).item())
    assert epoch["train_accuracy"] == pytest.approx(
        (model(images).argmax(1) == labels).float().mean()
    )


@pytest.mark.parametrize("cls", [MLP, ManualMLP, ConvNet])
def test_an_ordinary_dataloader_works(cls):
    pixels, labels = map(torch.from_numpy, digits("train", 600))
    loader = DataLoader(TensorDataset(pixels[:, None] / 255, labels), 20)
    trainer, model = plain_trainer(), cls()
    trainer.fit(model, loader)
    assert trainer.test(model, loader, verbose=False)[0]["test/accuracy"] > 0.7


@pytest.mark.parametrize("shape", [(2, 2), (5, 5), (7, 20)])
@pytest.mark.parametrize("stride", [1, 2])
def test_the_convnet_takes_any_size_and_a_last_batch_of_one(tmp_path, shape, stride):
    pixels, labels = digits("train", 33)
    path = write_table(tmp_path / "t.csv", pixels[:, 12 : 12 + shape[0], 6 : 6 + shape[1]], labels)
    data = CSVDataModule(path, image_shape=shape, batch_size=16, val_fraction=0)
    model, _ = train(ConvNet, data, {"stages": [[4], [4, 4], [4]], "first_stride": stride})
    assert model(torch.rand(3, 1, *shape)).shape == (3, 10)


@pytest.mark.parametrize(
    ("init", "std"), [("he", (2 / 784) ** 0.5), ("normal", 0.01), ("pytorch", 0.0206)]
)
def test_initial_weights(init, std):
    weight, bias = MLP(**MNIST, init=init).network.dense1.parameters()
    assert weight.std().item() == pytest.approx(std, rel=0.02)
    assert bias.any() == (init == "pytorch")


def test_dropout_drops_its_share_and_keeps_the_mean():
    mask = MLP(**MNIST, hidden=[333], dropout=0.3).network.dropout1(torch.ones(1000, 333))
    assert float((mask == 0).float().mean()) == pytest.approx(0.3, abs=0.005)
    assert float(mask.mean()) == pytest.approx(1, abs=0.01)


def test_the_schedule_rises_then_falls_towards_zero():
    def rates(shape):
        return Schedule(torch.optim.SGD([torch.zeros(1)], 3), shape, 0.25, 8).advance(8)

    assert rates("linear") == pytest.approx([1, 2, 3, 2.5, 2, 1.5, 1, 0.5])
    assert rates("cosine")[2::3] == pytest.approx([3, 1.5])
    assert rates("constant") == [3] * 8


def test_a_plain_trainer_resumes_exactly(tables):
    class Stop(lightning.Callback):
        def on_train_epoch_end(self, trainer, _):
            trainer.should_stop = True

    options = {"dropout": 0.2}
    whole, _ = train(ManualMLP, small_data(tables, shift=1), options, max_epochs=3)
    train(ManualMLP, small_data(tables, shift=1), options, max_epochs=3, callbacks=Stop())[
        1
    ].save_checkpoint("m.ckpt")
    torch.manual_seed(99)
    resumed = ManualMLP(**options)
    plain_trainer(max_epochs=3).fit(resumed, small_data(tables, shift=1), ckpt_path="m.ckpt")
    assert_identical(whole.state_dict(), resumed.state_dict())


def test_the_default_data_module_fits_the_default_model():
    model, trainer = train(MLP, data := MNISTDataModule(), max_epochs=1)
    assert trainer.test(model, data, verbose=False)[0]["test/accuracy"] > 0.95


def transposing(cls):
    class Transposing(cls):
        def forward(self, images):
            return super().forward(images.transpose(2, 3))

    return Transposing


def test_an_overridden_forward_is_what_trains(tables):
    model, trainer = train(transposing(MLP), small_data(tables), max_epochs=4)
    assert trainer.test(model, small_data(tables), verbose=False)[0]["test/accuracy"] > 0.8


@pytest.mark.parametrize("cls", [ManualMLP, ManualConvNet])
def test_a_manual_module_refuses_an_overridden_forward(tables, cls):
    with pytest.raises(UserError, match="overrides forward"):
        train(transposing(cls), small_data(tables))
    with pytest.raises(UserError, match="overrides forward"):
        check_gradients(transposing(cls)(**MNIST), torch.rand(2, 1, 28, 28), torch.tensor([1, 2]))


@pytest.mark.parametrize("cls", [MLP, ManualMLP, ConvNet])
def test_a_second_fit_goes_on(tables, cls):
    model, trainer = train(cls, data := small_data(tables), max_epochs=1)
    trainer.fit_loop.max_epochs = 4
    trainer.fit(model, data)
    losses = [epoch["train_loss"] for epoch in model.history.epochs]
    assert (trainer.global_step, len(losses)) == (4 * 57, 4)
    assert losses[3] < losses[1] < losses[0]


def test_trainer_predict_gives_the_test_splits_probabilities(tables):
    model, trainer = train(MLP, data := small_data(tables))
    probabilities = torch.cat(trainer.predict(model, data))
    torch.testing.assert_close(probabilities, model(data.split("test").gather()[0]).softmax(1))


def test_a_network_is_built_once_and_for_the_data(tables):
    built = []

    class Mine(Classifier):
        def build_network(self, image_format):
            built.append(image_format.shape)
            return nn.Sequential(nn.Flatten(), nn.Linear(64, 10))

    train(Mine, small_data(tables))
    assert built == [(1, 8, 8)]
