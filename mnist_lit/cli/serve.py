"""mnist-lit serve RUN [--port N] [--host ADDRESS] [--allow-host NAME]"""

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
    parser.add_argument(
        "--host", default="127.0.0.1", metavar="ADDRESS", help="where to listen, such as 0.0.0.0"
    )
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="a name or an address by which others reach it; may be repeated",
    )
    parser.add_argument("--open", action="store_true", help="open the pad in a browser")
    parser.add_model_option()
    args = parser.parse_intermixed_args(argv)
    serve(
        *args.runs,
        port=args.port,
        host=args.host,
        allow_hosts=args.allow_host,
        model=args.model,
        opens_browser=args.open,
    )
