"""mnist-lit compare RUN RUN... or FOLDER [--out FILE]"""

from mnist_lit.api.compare import compare
from mnist_lit.cli.arguments import Parser
from mnist_lit.core.text import note


def main(argv: list[str]) -> None:
    parser = Parser("compare")
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="each is set against the first; or a folder of runs"
    )
    parser.add_argument("--out", metavar="FILE", help="a .csv table, or an .html page with curves")
    args = parser.parse_intermixed_args(argv)
    print(compare(*args.runs, out=args.out))
    if args.out:
        note(f"Wrote {args.out}")
