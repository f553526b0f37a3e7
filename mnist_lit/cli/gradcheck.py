"""mnist-lit gradcheck [--model...]"""

from mnist_lit.api.gradcheck import gradcheck
from mnist_lit.cli.arguments import Parser
from mnist_lit.core.text import table
from mnist_lit.models.gradcheck import AUTOGRAD_TOLERANCE, DIFFERENCE_TOLERANCE


def main(argv: list[str]) -> int:
    parser = Parser("gradcheck", epilog="It takes the --model and --data options of `fit`.")
    parser.add_source_options()
    options, overrides = parser.parse_with_overrides(argv)
    checks = gradcheck(*overrides, **options)
    rows = [
        [
            check.name,
            "x".join(map(str, check.shape)),
            f"{check.autograd_error:.1e}",
            f"{check.difference_error:.1e}",
            "ok" if check.passed else "WRONG",
        ]
        for check in checks
    ]
    print(
        table([["gradient", "shape", "against autograd", "against finite differences", ""], *rows])
    )
    passed = all(check.passed for check in checks)
    print(
        f"\n{'Passed' if passed else 'FAILED'}: relative errors in float64, "
        f"with limits of {AUTOGRAD_TOLERANCE:.0e} and {DIFFERENCE_TOLERANCE:.0e}."
    )
    if wrong := dict.fromkeys(c.layer for c in checks if c.layer and not c.passed):
        print(f"The backward pass of {' and of '.join(wrong)} is wrong.")
    return 0 if passed else 1
