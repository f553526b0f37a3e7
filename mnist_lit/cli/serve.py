"""mnist-lit serve RUN [--port N]"""

from mnist_lit.cli.arguments import Parser
from mnist_lit.web.server import DEFAULT_PORT, serve


def main(argv: list[str]) -> None:
    parser = Parser("serve")
    parser.add_argument(
        "runs", nargs="+", metavar="RUN", help="a run folder, a checkpoint or an ONNX file"
    )
    parser.add_argument(
        "--port", type=int, default=DEFAULT_PORT, metavar="N", help="0 takes any free one"
    )
    parser.add_argument("--open", action="store_true", help="open the pad in a browser")
    parser.add_model_option()
    args = parser.parse_intermixed_args(argv)
    serve(*args.runs, port=args.port, model=args.model, opens_browser=args.open)
