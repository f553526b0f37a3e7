"""mnist-lit fit [DATA] [OVERRIDES]"""

from mnist_lit.api.fit import fit
from mnist_lit.cli.arguments import Parser
from mnist_lit.cli.training import cli_callbacks, show


def main(argv: list[str]) -> None:
    if {"-h", "--help"} & set(argv):
        from mnist_lit.cli.fit_help import fit_help

        print(fit_help())
        return
    parser = Parser("fit", add_help=False)
    parser.add_source_options()
    parser.add_argument("--ckpt_path")
    options, overrides = parser.parse_with_overrides(argv)
    show(fit(*overrides, **options, **cli_callbacks()))
