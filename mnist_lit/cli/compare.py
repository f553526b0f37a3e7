"""mnist-lit compare RUN RUN..."""

from mnist_lit.api.compare import compare
from mnist_lit.cli.arguments import Parser


def main(argv: list[str]) -> None:
    parser = Parser("compare")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="each is set against the first")
    print(compare(*parser.parse_args(argv).runs))
