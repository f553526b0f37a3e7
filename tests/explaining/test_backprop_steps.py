"""`backprop`, and layers of one's own."""

import re
import sys

import pytest
import torch
from torch import nn

import mnist_lit
from mnist_lit.runs.trust import untrusted
from tests.digits import digits
from tests.training_runs import ROOT, version

pytestmark = pytest.mark.usefixtures("without_pages")
PAGE = (ROOT / "docs" / "backprop.md").read_text()
BLOCKS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
SWISH = next(block for block in BLOCKS if block.startswith("# my_file.py"))
SIZES = {"num_classes": 10, "image_shape": (1, 28, 28)}


@pytest.mark.parametrize("name", ["MLP", "ConvNet"])
def test_hand_and_autograd_give_the_same_steps_and_change_nothing(name):
    images, labels = digits("train", 8)
    images = torch.tensor(images / 255) + 0.01 * torch.rand(8, 28, 28)  # No ties in the pooling.
    auto, manual = (getattr(mnist_lit, kind + name)(**SIZES).double() for kind in ("", "Manual"))
    manual.load_state_dict(before := auto.state_dict())
    ours, theirs = (mnist_lit.backprop(model.eval(), images, labels) for model in (manual, auto))
    assert [step.name for step in ours] == [name for name, _ in auto.network.named_children()]
    assert ours.loss == pytest.approx(theirs.loss)
    for a, b in zip(ours, theirs, strict=True):
        torch.testing.assert_close(
            *({k: v for k, v in vars(s).items() if k not in ("name", "layer")} for s in (a, b))
        )
    torch.testing.assert_close(manual.state_dict(), before)
    assert not manual.training
    assert "8x10" in str(ours)
    assert "dW = dZᵀ A" in ours._repr_html_()


def test_the_steps_come_from_the_layers_own_code(monkeypatch):
    monkeypatch.setattr("mnist_lit.layers.relu.ReLU.backward", lambda _, da, z, a: 0 * da + 7)
    steps = mnist_lit.backprop(mnist_lit.ManualMLP(**SIZES), *digits("train", 2))
    assert (steps["relu1"].outgoing_gradient == 7).all()


def test_a_network_that_works_in_place_keeps_each_layers_values():
    class Mine(mnist_lit.Classifier):
        def build_network(self, image_format):
            return nn.Sequential(nn.Flatten(), nn.Linear(784, 9), nn.ReLU(True), nn.Linear(9, 10))

    _, dense, relu, _ = mnist_lit.backprop(Mine(**SIZES), *digits("train", 4))
    assert dense.output.min() < 0 == relu.output.min()
    assert torch.equal(relu.outgoing_gradient, relu.incoming_gradient * (relu.input > 0))


def test_the_worked_example_is_what_the_code_gives():
    exec(BLOCKS[0], scope := {})
    rows = re.findall(r"^\| `(steps[^`]*)` \|.*\| `(.*)` \|$", PAGE, re.MULTILINE)
    assert len(rows) == 11
    for expression, numbers in rows:
        actual = torch.as_tensor(eval(expression, scope)).squeeze()
        torch.testing.assert_close(actual, torch.tensor(eval(numbers)).float(), rtol=0, atol=5e-4)


@pytest.mark.parametrize("model", ["MLP", "ManualMLP", "ConvNet", "ManualConvNet"])
def test_the_documented_layer_trains(cli, own_module, small, model):
    own_module(SWISH)
    flags = f"--model={model}", "--model.activation=my_file.Swish"
    assert "Swish: beta" in cli("gradcheck", *flags, *small[:3])[0]
    cli("fit", *flags, *small)
    assert mnist_lit.Run(version()).report["test"]["accuracy"] > 0.3
    assert mnist_lit.load(version()).module.network.swish1.beta != 1


def test_a_stored_activation_is_imported_only_if_it_is_named(cli, refused, own_module, small):
    own_module(SWISH)
    cli("fit", flag := "--model.activation=my_file.Swish", *small)
    longer = "fit", "--ckpt_path", version(), "--trainer.max_epochs=3"
    for command in (("test", version()), ("explain", version()), longer):
        del sys.modules["my_file"]
        assert flag in refused(*command)
        assert "my_file" not in sys.modules
        cli(*command, flag)


def test_no_stored_activation_is_built_just_because_its_module_is_loaded():
    settings = {
        "class_path": "mnist_lit.MLP",
        "init_args": {"activation": "torchmetrics.MeanMetric"},
    }
    assert untrusted({"model": settings}) == ["model"]


def test_colour_images_with_their_channels_last_are_refused():
    model = mnist_lit.MLP(num_classes=2, image_shape=(3, 4, 4))
    with pytest.raises(mnist_lit.UserError, match=r"\(1, 3, 4, 4\)"):
        mnist_lit.backprop(model, torch.rand(1, 4, 4, 3), [0])


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("def parameter_gradients", "def other", "needs `parameter_gradients`"),
        ("def backward", "def other", "needs backward"),
        ("[None],)", ")", "must return a tuple"),
        ("return dy * (s", "dy * (s", "backward must return"),
    ],
)
def test_a_layer_that_lacks_a_part_is_told_which(refused, own_module, right, wrong, message):
    own_module(SWISH.replace(right, wrong))
    assert message in refused("gradcheck", "--model.activation=my_file.Swish")


@pytest.mark.parametrize("right", ["return dy * (s + ", "return ((dy * "])
def test_gradcheck_names_the_layer_that_is_wrong(cli, own_module, right):
    assert right in SWISH
    own_module(SWISH.replace(right, right.replace("dy", "-dy")))
    out, _ = cli("gradcheck", "--model.activation=my_file.Swish", status=1)
    assert "The backward pass of Swish is wrong" in out
    assert all(line.startswith("Swish") for line in out.splitlines() if line.endswith("WRONG"))
