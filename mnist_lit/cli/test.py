"""mnist-lit test RUN... [--data...]"""

from mnist_lit.api.test import test
from mnist_lit.cli.arguments import Parser
from mnist_lit.cli.training import cli_callbacks, show


def main(argv: list[str]) -> None:
    parser = Parser(
        "test",
        epilog="Other data: --data.test=DATA, or any data module as for `fit`. Also "
        "--trainer.accelerator, --trainer.devices and --trainer.limit_test_batches. "
        "A report with any of these goes to a new folder, RUN/test_N.",
    )
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="they come first; several make an ensemble"
    )
    parser.add_model_option()
    args, flags = parser.parse_known_args(argv)
    show(test(*args.runs, *flags, model=args.model, **cli_callbacks()))
