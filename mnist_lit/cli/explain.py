"""mnist-lit explain RUN [INPUT...] [--out FILE.html]"""

from pathlib import Path

from mnist_lit.api.explain import explain
from mnist_lit.cli.arguments import Parser
from mnist_lit.core.text import printable


def main(argv: list[str]) -> None:
    parser = Parser("explain")
    parser.add_argument("run", metavar="RUN", help="a run folder or a checkpoint")
    parser.add_argument(
        "inputs", type=Path, nargs="*", metavar="INPUT", help="by default, the worst mistakes"
    )
    parser.add_argument("--out", metavar="FILE.html", help="by default RUN/explain.html")
    parser.add_model_option()
    parser.add_reading_options()
    options = vars(parser.parse_intermixed_args(argv))
    explanation = explain(options.pop("run"), options.pop("inputs") or None, **options)
    print(f"Page: {printable(str(explanation.page))}")
