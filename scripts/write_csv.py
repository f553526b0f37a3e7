"""Write the bundled digits as mnist_train.csv and mnist_test.csv, with a header and label first."""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # Run this checkout's code.

from mnist_lit.core.errors import UserError
from mnist_lit.core.output import write_output
from mnist_lit.sources.idx import BUNDLED_MNIST, find_splits, read_idx


def write_csv(folder: Path) -> None:
    spelled = np.array([str(value) for value in range(256)], object)
    header = ",".join(["label", *(f"pixel{n}" for n in range(28 * 28))])
    for split, path in find_splits(BUNDLED_MNIST).items():
        images = read_idx(path)
        assert images.labels is not None
        table = np.column_stack(
            [images.labels.codes.astype(np.uint8), images.pixels.reshape(len(images), -1)]
        )
        lines = [header, *(",".join(spelled[row].tolist()) for row in table)]
        write_output(output := folder / f"mnist_{split}.csv", "\n".join(lines) + "\n")
        print(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    try:
        write_csv(parser.parse_args().folder)
    except UserError as error:
        sys.exit(f"error: {error}")
