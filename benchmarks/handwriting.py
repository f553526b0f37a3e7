"""How many of people's own digits a model reads.

python -m benchmarks.handwriting FOLDER RUN...

FOLDER holds folders of pictures whose names start with their digit, and `numbers/`, whose
readings are in `numbers.json`.
"""

import json
import sys
from pathlib import Path

import mnist_lit


def edit_distance(first, second):
    row = list(range(len(second) + 1))
    for i, a in enumerate(first, 1):
        before, row = row, [i]
        for j, b in enumerate(second, 1):
            row.append(min(before[j] + 1, row[-1] + 1, before[j - 1] + (a != b)))
    return row[-1]


def measure(folder, run):
    model, results = mnist_lit.load(run), {}
    for pictures in sorted(
        path for path in folder.iterdir() if path.is_dir() and path.name != "numbers"
    ):
        answers = model.predict(pictures)
        right = sum(
            label == Path(source).name[0]
            for label, source in zip(answers.labels, answers.sources, strict=True)
        )
        results[pictures.name] = right, len(answers.labels)
    pairs = [
        (
            (model.predict(folder / "numbers" / name).labels[0] or "").replace(" ", ""),
            reading.replace(" ", ""),
        )
        for name, reading in json.loads((folder / "numbers.json").read_text()).items()
    ]
    total = sum(len(reading) for _, reading in pairs)
    results["characters of numbers"] = total - sum(edit_distance(*pair) for pair in pairs), total
    return ", ".join(f"{name} {right} of {count}" for name, (right, count) in results.items())


if __name__ == "__main__":
    for run in sys.argv[2:]:
        print(f"{run}: {measure(Path(sys.argv[1]), run)}")
