"""mnist-lit export RUN... FILE.onnx"""

from mnist_lit.api.export import export
from mnist_lit.cli.arguments import Parser
from mnist_lit.core.text import printable


def main(argv: list[str]) -> None:
    parser = Parser("export")
    parser.add_argument("runs", nargs="+", metavar="RUN", help="several make an ensemble")
    parser.add_argument("file", metavar="FILE.onnx")
    parser.add_model_option()
    args = parser.parse_intermixed_args(argv)
    difference = export(*args.runs, args.file, model=args.model)
    print(
        f"Wrote {printable(args.file)}. Under onnxruntime its probabilities are within "
        f"{difference:.1e} of PyTorch's."
    )
