"""The hand-derived gradients against references that share no code with them."""

import re
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mnist_lit.models import backprop, products
from tests.training_runs import ROOT


@settings(max_examples=150)
@given(
    sizes=st.lists(st.integers(2, 30), min_size=2, max_size=6),
    rows=st.integers(1, 20),
    smoothing=st.sampled_from([0, 0.1, 0.5]),
    dropout=st.sampled_from([0, 0.4]),
    largest_logit=st.sampled_from([1, 1e4]),
    seed=st.integers(0, 999),
)
@example(sizes=[5, 3], rows=1, smoothing=0, dropout=0, largest_logit=1e4, seed=0)
def test_gradients_equal_autograd(sizes, rows, smoothing, dropout, largest_logit, seed):
    torch.manual_seed(seed)
    x, labels = torch.randn(rows, sizes[0]).double(), torch.randint(sizes[-1], (rows,))
    layers = [
        (torch.randn(m, n).double() / n**0.5, torch.randn(m).double()) for n, m in pairwise(sizes)
    ]
    masks = [F.dropout(torch.ones(rows, n).double(), dropout) for n in sizes[1:-1]]
    gain = largest_logit / backprop.forward(x, layers, masks)[0].abs().max()
    layers[-1] = (layers[-1][0] * gain, layers[-1][1] * gain)

    used = masks if dropout else ()
    logits, inputs = backprop.forward(x, layers, used)
    dz = backprop.cross_entropy_backward(logits, labels, smoothing, rows)
    by_hand = backprop.backward(dz, layers, inputs, used)

    parameters = [p.requires_grad_() for layer in layers for p in layer]
    for (w, b), mask in zip(layers, masks, strict=False):
        x = F.relu(F.linear(x, w, b)) * mask
    loss = F.cross_entropy(F.linear(x, *layers[-1]), labels, label_smoothing=smoothing)
    torch.testing.assert_close(by_hand, torch.autograd.grad(loss, parameters), rtol=0, atol=1e-10)


def test_the_onednn_product_and_its_derivative_equal_torch(monkeypatch):
    monkeypatch.setattr(products, "USE_ONEDNN", torch.backends.mkldnn.is_available())
    operands = [torch.randn(size, requires_grad=True) for size in ((70, 300), (90, 300), (90,))]
    grad = torch.randn(70, 90)
    ours, theirs = (
        (result := linear(*operands), *torch.autograd.grad(result, operands, grad))
        for linear in (products.linear, F.linear)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def test_gradcheck_passes_with_every_option(cli):
    out, _ = cli("gradcheck", "--model.hidden=[20,10]", "--model.dropout=0.3", "--model.init=he")
    assert out.count(" ok") == 6


@pytest.mark.parametrize(
    ("function", "wrong"),
    [
        ("relu_backward", lambda da, a: da),
        ("dropout_backward", lambda da, mask: da),
        ("linear_backward", lambda dz, a: (dz.T @ a, dz.mean(0))),
        ("linear_backward_input", lambda dz, w: dz @ w * 1.001),
    ],
)
def test_gradcheck_catches_a_wrong_derivative(cli, small, monkeypatch, function, wrong):
    monkeypatch.setattr(backprop, function, wrong)
    out, _ = cli("gradcheck", *small[:2], "--model.dropout=0.3", status=1)
    errors = [map(float, line.split()[2:4]) for line in out.splitlines() if "WRONG" in line]
    assert errors
    assert all(min(pair) > 1e-5 for pair in errors)  # Both references see it.


def test_the_docs_page_covers_every_function():
    page = (ROOT / "docs" / "backprop.md").read_text("utf-8")
    source = (ROOT / "mnist_lit" / "models" / "backprop.py").read_text("utf-8")
    for function in re.findall(r"^def (\w+)", source, re.MULTILINE):
        assert f"`{function}`" in page
