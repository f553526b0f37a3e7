"""mnist-lit gradcheck [--model...]"""

import torch

from mnist_lit.cli.arguments import Parser
from mnist_lit.cli.settings import Settings, add_source_options, source_arguments
from mnist_lit.errors import require
from mnist_lit.models.gradcheck import AUTOGRAD_TOLERANCE, DIFFERENCE_TOLERANCE, check_gradients
from mnist_lit.models.manual_mlp import ManualMLP
from mnist_lit.models.mlp import MLP
from mnist_lit.text import table

_ROWS = 16


def main(argv: list[str]) -> int:
    parser = Parser("gradcheck", epilog="It takes the --model and --data options of `fit`.")
    add_source_options(parser)
    args, overrides = parser.parse_known_args(argv)
    require(
        not any(flag.startswith(("--trainer", "--seeds")) for flag in overrides),
        "gradcheck trains nothing, so it takes no --trainer or --seeds options.",
    )
    settings = Settings([*source_arguments(args), *overrides])
    model, data = settings.model_and_data()
    require(isinstance(model, MLP), f"{type(model).__name__} has no hand-derived gradients.")
    manual = ManualMLP(**model.hparams)
    manual.adopt(data.image_format)
    split = data.split("train")
    images, labels = split.gather(split.rows[torch.randperm(len(split))[:_ROWS]])

    checks = check_gradients(manual, images, labels)
    rows = [
        [
            check.name.removeprefix("network."),
            "x".join(map(str, check.shape)),
            f"{check.autograd_error:.1e}",
            f"{check.difference_error:.1e}",
            "ok" if check.passed else "WRONG",
        ]
        for check in checks
    ]
    print(
        table([["parameter", "shape", "against autograd", "against finite differences", ""], *rows])
    )
    passed = all(check.passed for check in checks)
    print(
        f"\n{'Passed' if passed else 'FAILED'}: relative errors in float64 on {len(labels)} rows, "
        f"with limits of {AUTOGRAD_TOLERANCE:.0e} and {DIFFERENCE_TOLERANCE:.0e}."
    )
    return 0 if passed else 1
