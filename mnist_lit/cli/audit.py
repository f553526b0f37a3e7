"""mnist-lit audit [DATA] [--out FILE]"""

from mnist_lit.cli.arguments import Parser
from mnist_lit.cli.training import tending
from mnist_lit.core.text import printable
from mnist_lit.runs.auditing import audit


def main(argv: list[str]) -> None:
    parser = Parser(
        "audit", epilog="It takes DATA and the options of `fit`, such as --folds and --data.test."
    )
    parser.add_source_options()
    parser.add_argument("--out", metavar="FILE", help="the CSV file; the page goes beside it")
    options, overrides = parser.parse_with_overrides(argv)
    result = audit(*overrides, **options, **tending())
    print(
        result.summary(),
        f"Table: {printable(str(result.table))}",
        f"Page: {printable(str(result.page))}",
        sep="\n",
    )
