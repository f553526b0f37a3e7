"""How many pictures of people's own numbers a model reads, for docs/results.md.

python -m benchmarks.handwriting FOLDER RUN...

FOLDER holds folders of pictures. The readings of `NAME/` are in `NAME.json`, or else each file's
name starts with its digit. Only digits are compared. Each seed of a run is measured alone.
"""

import json
import re
import sys
from pathlib import Path

import numpy as np

import mnist_lit

SURE = 0.9


def digits(text):
    return re.sub(r"\D", "", text or "")


def measure(pictures, run):
    answers, file = run.predict(pictures), pictures.with_suffix(".json")
    names = [Path(source).name for source in answers.sources]
    readings = json.loads(file.read_text()) if file.exists() else {n: n[0] for n in names}
    truth = [digits(readings[name]) for name in names]
    is_right = np.array(list(map(digits, answers.labels))) == truth
    return is_right, is_right[answers.confidences >= SURE]


if __name__ == "__main__":
    runs = [own for path in sys.argv[2:] for own in mnist_lit.Run(path).members.values()]
    for pictures in sorted(path for path in Path(sys.argv[1]).iterdir() if path.is_dir()):
        every, sure = zip(*(measure(pictures, run) for run in runs), strict=True)
        each, sure = ", ".join(str(own.sum()) for own in every), np.concatenate(sure)
        print(
            f"| `{pictures.name}` | {len(every[0])} | {np.mean(every):.1%} ({each}) | "
            f"{len(sure) / np.size(every):.0%} | {sure.mean():.1%} |"
        )
