"""mnist-lit export RUN FILE.onnx"""

from pathlib import Path

from mnist_lit.cli.arguments import Parser
from mnist_lit.errors import require
from mnist_lit.files.output import refuse_overwriting, write_whole
from mnist_lit.runs import folder
from mnist_lit.runs.export import to_onnx
from mnist_lit.runs.predictor import load
from mnist_lit.text import printable


def main(argv: list[str]) -> None:
    parser = Parser("export")
    parser.add_argument("run", type=Path, help="a run folder or a checkpoint")
    parser.add_argument("file", type=Path, metavar="FILE.onnx")
    args = parser.parse_args(argv)
    require(args.file.suffix.lower() == ".onnx", f"{args.file} must end in .onnx.")
    refuse_overwriting(args.file, folder.files_of([args.run]))
    content, difference = to_onnx(load(args.run))
    write_whole(args.file, content)
    print(
        f"Wrote {printable(str(args.file))}. Under onnxruntime its probabilities are within "
        f"{difference:.1e} of PyTorch's."
    )
