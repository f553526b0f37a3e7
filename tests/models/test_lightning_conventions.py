"""What users of Lightning expect of a module, a data module and LightningCLI."""

import inspect
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import LearningRateFinder
from lightning.pytorch.tuner import Tuner
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import mnist_lit
from mnist_lit import MLP, ConvNet, ManualMLP, MNISTDataModule, UserError
from mnist_lit.data.base import DataOptions, ImageDataModule
from mnist_lit.layers.dense import Dense
from mnist_lit.layers.flatten import Flatten
from mnist_lit.layers.layer import Layer
from mnist_lit.layers.network import Network
from mnist_lit.models.classifier import Classifier, ModelOptions
from mnist_lit.optim._optimizers import Muon
from tests.digits import coloured, small_digits, write_folder
from tests.training_runs import (
    assert_identical,
    checkpoint,
    plain_trainer,
    report,
    small_data,
    train,
    version,
    weights,
)

pytestmark = pytest.mark.usefixtures("without_pages")
OWN_FILE = """
import lightning, mnist_lit, torch
from torch.utils.data import DataLoader, TensorDataset
from tests.digits import small_digits

class OwnStep(mnist_lit.MLP):
    def training_step(self, batch, batch_idx):
        return torch.nn.functional.cross_entropy(self(batch[0]), batch[1])

class OwnLoss(mnist_lit.MLP):
    def loss(self, logits, labels):
        return torch.nn.functional.multi_margin_loss(logits, labels)

class MyDataModule(lightning.LightningDataModule):
    def __init__(self, size: int = 20):
        super().__init__()
        self.size = size

    def setup(self, stage):
        pixels, labels = map(torch.tensor, small_digits("train" if stage == "fit" else "test", 700))
        setattr(self, stage, TensorDataset((pixels[:, None] / 16 - 0.13) / 0.3, labels + 1))

    def train_dataloader(self):
        return DataLoader(torch.utils.data.Subset(self.fit, range(600)), self.size, shuffle=True)

    def val_dataloader(self):
        return DataLoader(torch.utils.data.Subset(self.fit, range(600, 700)), self.size)

    def test_dataloader(self):
        return DataLoader(self.test, self.size)
"""


def loader(classes=10, in_colour=False):
    pixels, labels = small_digits("train", 600)
    images = coloured(pixels * 15) / 255 if in_colour else pixels[:, None] / 16
    labels = labels % classes if classes < 10 else np.r_[labels[:-1], classes - 1]
    return DataLoader(TensorDataset(torch.tensor(images).float(), torch.tensor(labels)), 20)


@pytest.mark.parametrize("cls", [MLP, ManualMLP, ConvNet])
def test_a_module_with_sizes_is_whole_and_one_without_assumes_none(cls):
    model = cls(num_classes=26, image_shape=(3, 32, 32))
    assert "Dense" in repr(model)
    assert model(torch.rand(2, 3, 32, 32)).shape == (2, 26)
    with pytest.raises(UserError, match="num_classes"):
        cls()(torch.rand(2, 1, 28, 28))
    with pytest.raises(UserError, match="is for 26 classes of 32x32 in colour"):
        plain_trainer().fit(model, loader())


@pytest.mark.parametrize(("classes", "in_colour"), [(3, False), (26, False), (10, True)])
def test_sizes_come_from_a_plain_dataloader(classes, in_colour):
    data, model, trainer = loader(classes, in_colour), MLP(), plain_trainer(max_epochs=4)
    trainer.fit(model, data)
    assert model(next(iter(data))[0]).shape == (20, classes)
    assert trainer.test(model, data, verbose=False)[0]["test/accuracy"] > 0.75


@pytest.mark.parametrize("cls", [MLP, ManualMLP])
@pytest.mark.parametrize("by_callback", [False, True])
def test_the_rate_finders_suggestion_is_used(tables, cls, by_callback):
    class Rates(lightning.Callback):
        highest = 0

        def on_train_batch_start(self, trainer, *_):
            self.highest = max(self.highest, trainer.optimizers[0].param_groups[0]["lr"])

    lightning.seed_everything(0, verbose=False)
    model, data, rates = cls(lr=1e-6), small_data(tables), Rates()
    finder = LearningRateFinder(min_lr=0.003)
    trainer = plain_trainer(max_epochs=4, callbacks=[rates, *[finder] * by_callback])
    if not by_callback:
        found = Tuner(trainer).lr_find(model, datamodule=data, min_lr=0.003)
        assert found.suggestion() == model.hparams.lr
    trainer.fit(model, data)
    assert rates.highest == pytest.approx(model.hparams.lr) != 1e-6
    assert [epoch["epoch"] for epoch in model.history.epochs] == [1, 2, 3, 4]
    assert trainer.test(model, data, verbose=False)[0]["test/accuracy"] > 0.5


def test_a_step_of_ones_own_gets_no_false_figures_and_a_loss_gets_true_ones(small, own_module):
    own_module(OWN_FILE)
    step, loss = (
        mnist_lit.fit(f"--model=my_file.{name}", *small).report for name in ("OwnStep", "OwnLoss")
    )
    assert "train_loss" not in step["history"][-1]
    assert min(step["test"]["accuracy"], loss["history"][-1]["train_accuracy"]) > 0.5


@pytest.mark.parametrize("model", ["MLP", "ManualMLP"])
@pytest.mark.parametrize(
    "scheduler",
    [
        ["StepLR", "step_size=1"],
        ["ReduceLROnPlateau", "monitor=val/loss", "patience=0", "threshold=0.99"],
    ],
)
def test_lightningclis_optimizer_and_scheduler(cli, refused, small, model, scheduler):
    flags = [
        f"--model={model}",
        *small,
        "--optimizer=Adam",
        "--optimizer.lr=0.003",
        "--trainer.max_epochs=3",
    ]
    cli(
        "fit",
        *flags,
        f"--lr_scheduler={scheduler[0]}",
        *(f"--lr_scheduler.{o}" for o in scheduler[1:]),
    )
    group = checkpoint()["optimizer_states"][0]["param_groups"][0]
    assert group["lr"] < 0.00031
    assert group["amsgrad"] is False
    cli("fit", "--ckpt_path", version(), "--trainer.max_epochs=4")
    assert report()["test"]["accuracy"] > 0.4
    assert "no effect" in refused("fit", *flags, "--model.lr=0.1")


def test_a_data_module_of_ones_own(cli, refused, own_module):
    own_module(OWN_FILE)
    mine = "--data=my_file.MyDataModule"
    cli("fit", mine, "--data.size=30", "--trainer.max_epochs=5")
    before = report()
    assert (before["test"]["total"], before["validation"]["total"]) == (700, 100)
    assert (before["test"]["accuracy"] > 0.7, checkpoint()["global_step"]) == (True, 100)
    assert before["test"]["classes"][0]["name"] == "1"
    cli("test", version(), mine)
    assert report(version() / "test_0")["test"] == before["test"]
    assert mine in refused("fit", "--ckpt_path", version(), "--trainer.max_epochs=6")
    cli("fit", "--ckpt_path", version(), "--trainer.max_epochs=6", mine)
    assert "divide" in refused("fit", mine, "--folds=2")
    exec(OWN_FILE, namespace := {})
    run = mnist_lit.fit(namespace["MyDataModule"](30), trainer={"max_epochs": 5})
    assert run.report["test"] == before["test"]


def test_fit_takes_a_module_a_data_module_and_a_loader():
    model = ManualMLP(hidden=[16])
    run = mnist_lit.fit(MNISTDataModule(batch_size=500), model=model, trainer={"max_epochs": 1})
    assert_identical(dict(model.state_dict()), dict(weights()))
    assert (model.global_step, run.settings["model"]["init_args"]["hidden"]) == (108, [16])
    run = mnist_lit.fit(loader(), trainer={"max_epochs": 5})
    assert run.settings["data"]["init_args"]["batch_size"] == 20
    assert run.report["validation"]["accuracy"] > 0.6
    with pytest.raises(UserError, match=r"Did you mean --model\.lr"):
        mnist_lit.fit(lr=0.1)


def test_a_first_layer_of_ones_own_and_a_slice_of_the_network(tables):
    class Scale(Layer):
        def __init__(self):
            super().__init__()
            self.gamma = nn.Parameter(torch.ones(()))

        def forward(self, x):
            return self.gamma * x

        def parameter_gradients(self, dy, x):
            return ((dy * x).sum(),)

        def backward(self, dy, x, y):
            return self.gamma * dy

    class Mine(ManualMLP):
        def build_network(self, image_format):
            return Network([Scale(), Flatten(), Dense(64, 10)])

    model, _ = train(Mine, small_data(tables))
    assert model.network.scale1.gamma != 1
    assert model.network[:-1](torch.rand(5, 1, 8, 8)).shape == (5, 64)


def test_a_loaders_own_sampler_and_collate_function_decide_what_is_trained_on():
    def parity(samples):
        images, labels = torch.utils.data.default_collate(samples)
        return images, labels % 2

    own = DataLoader(loader().dataset, 20, sampler=range(200), collate_fn=parity)
    summary = mnist_lit.fit(own, preset="mnist-quick").report["data"]["train"]["summary"]
    assert "200 images" in summary
    assert "2 classes" in summary


def test_a_subclass_with_callbacks_of_its_own_keeps_its_figures(tables):
    class Mine(MLP):
        def configure_callbacks(self):
            return [lightning.Callback()]

    model, trainer = train(Mine, small_data(tables))
    assert len(model.history.epochs) == 2
    assert model.history not in trainer.callbacks


def test_what_cannot_train_is_refused(refused, small):
    assert "LBFGS" in refused("fit", *small, "--model=ManualMLP", "--optimizer=LBFGS")
    with pytest.raises(UserError, match="num_classes=10"):
        plain_trainer().fit(MLP(num_classes=9, image_shape=(1, 8, 8)), loader())


def test_the_recipe_suits_sgd():
    run = mnist_lit.fit(
        small_digits("train", 600), "--model.optimizer=sgd", "--trainer.max_epochs=5", seeds=None
    )
    assert run.settings["model"]["init_args"]["weight_decay"] < 0.01
    assert run.report["validation"]["accuracy"] > 0.7


def test_the_report_holds_validation_figures_beside_the_test_ones(cli):
    for split in ("train", "test"):
        write_folder(Path("set", split), *small_digits(split, 200))
    run = mnist_lit.fit("set", trainer={"max_epochs": 2}, seeds=2)
    before = run.report
    assert (before["split"], before["test"]["total"]) == ("test", 200)
    assert before["validation"]["total"] == pytest.approx(20, abs=2)
    assert (
        mnist_lit.test(run).report["validation"]["confusion"] == before["validation"]["confusion"]
    )


def test_each_command_is_a_function(cli, default_run, tables):
    assert mnist_lit.inspect(tables / "test.csv").description()["rows"] == 499
    assert mnist_lit.predict(default_run, np.zeros((2, 28, 28))).probabilities.shape == (2, 10)
    assert all(check.passed for check in mnist_lit.gradcheck(model=ManualMLP(hidden=[5])))
    assert cli("--version")[0] == f"mnist-lit {mnist_lit.__version__}\n"


def test_signatures_show_every_option():
    for names, parent, more in (
        (ModelOptions, Classifier, {"optimizer"}),
        (DataOptions, ImageDataModule, set()),
    ):
        assert set(names.__annotations__) | more == set(inspect.signature(parent).parameters)
    assert inspect.signature(ManualMLP).parameters["momentum"].default == 0.9
    assert {"preset", "seeds", "model"} < set(inspect.signature(mnist_lit.fit).parameters)


def test_muon_moves_a_kernel_as_pytorchs_does():
    torch.manual_seed(0)
    kernel = nn.Parameter(torch.randn(8, 4, 3, 3))
    matrix = nn.Parameter(kernel.detach().flatten(1).clone())
    start, ours = matrix.detach().clone(), Muon([kernel], 0.01, (0.9, 0.999), 0.1)
    theirs = torch.optim.Muon([matrix], 0.01 * Muon.GAIN, 0.1, 0.9, ns_steps=3)
    for _ in range(5):
        kernel.grad = torch.randn_like(kernel)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    # PyTorch's orthogonalizes in bfloat16.
    assert (kernel.flatten(1) - matrix).norm() < 0.03 * (matrix - start).norm()
