"""mnist-lit tune [DATA] [--trials N] [--minutes M] [OVERRIDES]"""

from mnist_lit.api.tune import DEFAULT_TRIALS, tune
from mnist_lit.cli.arguments import Parser, truth
from mnist_lit.cli.training import cli_callbacks, show


def main(argv: list[str]) -> None:
    parser = Parser(
        "tune", epilog="It takes DATA and the options of `fit`. What they state stays fixed."
    )
    parser.add_source_options()
    parser.add_argument(
        "--trials",
        type=int,
        metavar="N",
        help=f"stop after this many; with no limit given, {DEFAULT_TRIALS}",
    )
    parser.add_argument("--minutes", type=float, metavar="M", help="stop after this long")
    parser.add_argument(
        "--prune", type=truth, metavar="true|false", help="end trials that are far behind"
    )
    parser.add_argument("--ckpt_path", metavar="RUN", help="go on with a search")
    options, overrides = parser.parse_with_overrides(argv)
    show(tune(*overrides, **options, **cli_callbacks()))
