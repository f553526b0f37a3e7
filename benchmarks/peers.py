"""Other ways to train the same network, each written as its own users would write it.

A peer takes a Case and the data, and returns the seconds of each epoch.
"""

import warnings
from dataclasses import replace
from itertools import pairwise

import numpy as np

from benchmarks.bench import time_each


def jax_scan(case, pixels, labels):
    """One `jit` of `lax.scan` over the epoch. It skips the last short batch, in its own favour."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_default_matmul_precision", "highest")  # float32 on a GPU too
    rng = np.random.default_rng(0)
    x, y = jnp.asarray(pixels.reshape(len(pixels), -1), jnp.float32) / 255, jnp.asarray(labels)
    params = [
        (jnp.asarray(rng.normal(0, (2 / n) ** 0.5, (n, m)), jnp.float32), jnp.zeros(m))
        for n, m in pairwise(case.sizes(pixels))
    ]
    zeros = jax.tree.map(jnp.zeros_like, params)

    def loss(params, a, y):
        for w, b in params[:-1]:
            a = jax.nn.relu(a @ w + b)
        log_p = jax.nn.log_softmax(a @ params[-1][0] + params[-1][1])
        return -jnp.take_along_axis(log_p, y[:, None], 1).mean()

    def update(state, grads):
        params, first, second, t = state
        if case.optimizer == "adamw":
            first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, first, grads)
            second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, second, grads)
            grads = jax.tree.map(
                lambda m, v: m / (1 - 0.9**t) / (jnp.sqrt(v / (1 - 0.999**t)) + 1e-8), first, second
            )
        elif case.optimizer == "momentum":
            grads = first = jax.tree.map(lambda m, g: 0.9 * m + g, first, grads)
        return jax.tree.map(lambda p, g: p - case.lr * g, params, grads), first, second, t + 1

    @jax.jit
    def scan(state, x, y, batches):
        def step(state, rows):
            value, grads = jax.value_and_grad(loss)(state[0], x[rows], y[rows])
            return update(state, grads), value

        return jax.lax.scan(step, state, batches)

    state = (params, zeros, zeros, jnp.ones(()))

    def epoch():
        nonlocal state
        rows = rng.permutation(len(x))[: len(x) // case.batch * case.batch]
        state, losses = scan(state, x, y, rows.reshape(-1, case.batch))
        assert np.isfinite(float(losses.mean()))

    return time_each(epoch, case.epochs)


def scikit_learn(case, pixels, labels):
    from sklearn.neural_network import MLPClassifier

    x = pixels.reshape(len(pixels), -1).astype(np.float32) / 255
    options = {"alpha": 0, "momentum": 0, "learning_rate_init": case.lr, "batch_size": case.batch}
    model = MLPClassifier(case.hidden, solver="sgd", random_state=0, **options)
    return time_each(lambda: model.partial_fit(x, labels, classes=range(10)), case.epochs)


def _torch_parts(case, pixels, labels):
    import torch
    from torch import nn

    layers = [m for n, k in pairwise(case.sizes(pixels)) for m in (nn.Linear(n, k), nn.ReLU())]
    net = nn.Sequential(*layers[:-1]).to(torch.accelerator.current_accelerator(True) or "cpu")
    x, y = torch.from_numpy(pixels).flatten(1) / 255, torch.from_numpy(labels)
    return net, torch.optim.SGD(net.parameters(), case.lr), x, y


def _loader(x, y, batch):
    from torch.utils.data import DataLoader, TensorDataset

    return DataLoader(TensorDataset(x, y), batch, shuffle=True)


def _autograd_epoch(net, optimizer, batches):
    import torch.nn.functional as F

    total, device = 0, next(net.parameters()).device
    for x, y in batches:
        optimizer.zero_grad()
        loss = F.cross_entropy(net(x.to(device)), y.to(device))
        loss.backward()
        optimizer.step()
        total += loss.detach()
    return float(total)


def dataloader_loop(case, pixels, labels):
    net, optimizer, x, y = _torch_parts(case, pixels, labels)
    loader = _loader(x, y, case.batch)
    return time_each(lambda: _autograd_epoch(net, optimizer, loader), case.epochs)


def indexed_loop(case, pixels, labels):
    import torch

    net, optimizer, x, y = _torch_parts(case, pixels, labels)
    x, y = x.to(net[0].weight.device), y.to(net[0].weight.device)

    def epoch():
        order = torch.randperm(len(x), device=x.device).split(case.batch)
        _autograd_epoch(net, optimizer, ((x[rows], y[rows]) for rows in order))

    return time_each(epoch, case.epochs)


def usual_lightning(case, pixels, labels):
    """A DataLoader, with `self.log` and a metric in each step."""
    import lightning
    import torch.nn.functional as F
    from lightning.pytorch.callbacks import TQDMProgressBar
    from lightning.pytorch.loggers import CSVLogger
    from torchmetrics.classification import MulticlassAccuracy

    from benchmarks.product import EpochClock

    net, optimizer, x, y = _torch_parts(case, pixels, labels)

    class Usual(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net, self.accuracy = net, MulticlassAccuracy(10, average="micro")

        def training_step(self, batch, batch_idx):
            logits = self.net(batch[0])
            loss = F.cross_entropy(logits, batch[1])
            self.accuracy(logits, batch[1])
            self.log_dict({"train/loss": loss, "train/accuracy": self.accuracy}, prog_bar=True)
            return loss

        def configure_optimizers(self):
            return optimizer

    callbacks = [clock := EpochClock(), TQDMProgressBar()]
    trainer = lightning.Trainer(
        max_epochs=case.epochs, devices=1, callbacks=callbacks, logger=CSVLogger(".")
    )
    with warnings.catch_warnings(action="ignore"):
        trainer.fit(Usual(), _loader(x, y, case.batch))
    return clock.seconds


def usual_search(case, pixels, labels):
    """Optuna around that, on the same 54,000 rows. It skips validation, in its own favour."""
    import optuna

    def objective(trial):
        chosen = replace(case, lr=trial.suggest_float("lr", 0.005, 0.5, log=True), epochs=3)
        return sum(usual_lightning(chosen, pixels[:54_000], labels[:54_000]))

    study = optuna.create_study(pruner=optuna.pruners.NopPruner())
    return time_each(lambda: study.optimize(objective, n_trials=1), 2)


def one_epoch_cnn(case, pixels, labels):
    """The published one-epoch recipe of tuomaso/train_mnist_fast, from its description."""
    import torch
    from torch import nn

    device = torch.accelerator.current_accelerator(True) or "cpu"
    x, y = (
        (torch.from_numpy(pixels)[:, None].to(device) / 255 - 0.1307) / 0.3081,
        torch.from_numpy(labels).to(device),
    )

    def from_scratch():
        net = nn.Sequential(
            *(nn.Conv2d(1, 24, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(24, 32, 3), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(800, 256), nn.ReLU(), nn.Linear(256, 10)),
        ).to(device)
        optimizer = torch.optim.Adam(net.parameters(), betas=(0.7, 0.9))
        order = torch.randperm(len(x), device=device).split(256)
        cycle = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, 0.01, len(order), cycle_momentum=False
        )

        def batches():
            for rows in order:
                yield x[rows], y[rows]
                cycle.step()

        _autograd_epoch(net, optimizer, batches())

    return time_each(from_scratch, 2)
