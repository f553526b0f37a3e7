"""mnist-lit audit [DATA] [--out FILE]"""

from mnist_lit.api.audit import audit
from mnist_lit.cli.arguments import Parser
from mnist_lit.cli.training import cli_callbacks
from mnist_lit.core.text import printable


def main(argv: list[str]) -> None:
    parser = Parser(
        "audit", epilog="It takes DATA and the options of `fit`, such as --folds and --data.test."
    )
    parser.add_source_options()
    parser.add_argument("--out", metavar="FILE", help="the CSV file; the page goes beside it")
    options, overrides = parser.parse_with_overrides(argv)
    result = audit(*overrides, **options, **cli_callbacks())
    print(
        result.summary(),
        f"Table: {printable(str(result.table))}",
        f"Page: {printable(str(result.page))}",
        sep="\n",
    )
