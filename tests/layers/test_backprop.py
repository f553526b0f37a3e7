"""The hand-derived gradients against references that share no code with them."""

import re
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from mnist_lit import ManualConvNet, ManualMLP
from mnist_lit.data import seeds
from mnist_lit.layers import (
    ACTIVATIONS,
    batch_norm,
    convolution,
    dense,
    dropout,
    max_pool,
    mean_pool,
)
from tests.training_runs import ROOT

activations = st.sampled_from(list(ACTIVATIONS))


def model_and_batch(cls, shape, classes, rows, seed, **options):
    torch.manual_seed(seed)
    model = cls(**options, standardize=False, image_shape=shape, num_classes=classes)
    return model.double(), torch.rand(rows, *shape).double(), torch.randint(classes, (rows,))


@settings(max_examples=120)
@given(
    sizes=st.lists(st.integers(2, 30), min_size=2, max_size=6),
    rows=st.integers(1, 20),
    activation=activations,
    smoothing=st.sampled_from([0, 0.1, 0.5]),
    share=st.sampled_from([0, 0.25]),
    gain=st.sampled_from([1, 1e4]),
    seed=st.integers(0, 999),
)
def test_dense_gradients_equal_autograd(sizes, rows, activation, smoothing, share, gain, seed):
    hidden = sizes[1:-1]
    options = {
        "hidden": hidden,
        "activation": activation,
        "label_smoothing": smoothing,
        "dropout": share * bool(hidden),
    }
    model, x, labels = model_and_batch(
        ManualMLP, (1, 1, sizes[0]), sizes[-1], rows, seed, **options
    )
    parameters, noise = (
        list(model.parameters()),
        [part[0] for part in seeds.dropout_noise(model, 1, rows)],
    )
    seeds.set_dropout_noise(model, noise)
    parameters[-2].detach().mul_(gain)
    _, by_hand = model.backpropagate(x, labels)

    x = x.flatten(1)
    for n, (w, b) in enumerate(list(pairwise(parameters))[:-1:2]):
        x = getattr(F, activation)(F.linear(x, w, b))
        x = x * (noise[n] >= -(2**14)) / 0.75 if noise else x
    loss = F.cross_entropy(F.linear(x, *parameters[-2:]), labels, label_smoothing=smoothing)
    torch.testing.assert_close(by_hand, torch.autograd.grad(loss, parameters), rtol=1e-9, atol=1e-9)


@settings(max_examples=80)
@given(
    shape=st.tuples(st.sampled_from([1, 3]), st.integers(2, 13), st.integers(2, 13)),
    rows=st.integers(2, 5),
    options=st.fixed_dictionaries(
        {
            "stages": st.lists(
                st.lists(st.integers(1, 4), min_size=1, max_size=2), min_size=1, max_size=3
            ),
            "first_kernel": st.sampled_from([1, 3, 5]),
            "first_stride": st.integers(1, 3),
            "hidden": st.sampled_from([[], [5]]),
            "head": st.sampled_from(["flatten", "mean"]),
            "activation": activations,
        }
    ),
    seed=st.integers(0, 999),
)
def test_convolutional_gradients_equal_autograd(shape, rows, options, seed):
    model, x, labels = model_and_batch(ManualConvNet, shape, 3, rows, seed, **options)
    expected = torch.autograd.grad(
        F.cross_entropy(model(x), labels, label_smoothing=0.05), list(model.parameters())
    )
    torch.testing.assert_close(model.backpropagate(x, labels)[1], expected, rtol=1e-7, atol=1e-8)


def test_the_layers_borrow_no_backward_pass():
    for path in (ROOT / "mnist_lit" / "layers").glob("*.py"):
        assert not re.search(
            r"autograd|nn\.grad|torch\.ops|_backward\b|torch\._", path.read_text("utf-8")
        )


@pytest.mark.parametrize(("model", "count"), [("MLP", 6), ("ManualConvNet", 12)])
def test_gradcheck_passes_with_every_option(cli, model, count):
    out, _ = cli("gradcheck", f"--model={model}", "--model.hidden=[20,10]", "--model.dropout=0.3")
    assert len(re.findall(r"^\w+\d\.\w+ .* ok$", out, re.MULTILINE)) == count
    assert all(f"{name}: input" in out for name in (*ACTIVATIONS, "batch norm", "mean pooling"))


@pytest.mark.parametrize(
    ("layer", "method"),
    [
        *(
            (layer, "backward")
            for layer in (
                *ACTIVATIONS.values(),
                dropout.Dropout,
                max_pool.MaxPool,
                mean_pool.MeanPool,
            )
        ),
        *(
            (layer, m)
            for layer in (dense.Dense, convolution.Convolution, batch_norm.BatchNorm)
            for m in ("backward", "parameter_gradients")
        ),
    ],
)
def test_gradcheck_catches_a_wrong_derivative(cli, small, monkeypatch, layer, method):
    right = getattr(layer, method)

    def wrong(*args):
        result = right(*args)
        return result * 1.001 if method == "backward" else [part * 1.001 for part in result]

    monkeypatch.setattr(layer, method, wrong)
    out, _ = cli("gradcheck", *small[:2], "--model.hidden=[]", status=1)
    errors = [map(float, line.split()[-3:-1]) for line in out.splitlines() if "WRONG" in line]
    assert errors
    assert all(min(pair) > 1e-5 for pair in errors)  # Both references see it.
