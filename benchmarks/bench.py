"""Run commands in turn, each in a new process, and print their times as a Markdown table."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[1]


class Bench:
    def __init__(self, rounds, peer_path):
        self.rounds, self.peer_path = rounds, peer_path

    def python(self, arguments):
        """Run a new process. Return the seconds that it timed, or else took, and its peak MB."""
        needs_peers = {"jax_scan", "scikit_learn"} & set(arguments)
        paths = [ROOT, self.peer_path if needs_peers else None, os.environ.get("PYTHONPATH")]
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, filter(None, paths)))}
        for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # They would slow scikit-learn.
            environment.pop(name, None)
        (timed := Path("seconds.json")).unlink(missing_ok=True)
        with Path("output.txt").open("w") as output:
            start = time.perf_counter()
            process = subprocess.Popen(
                [sys.executable, *arguments], env=environment, stdout=output, stderr=output
            )
            _, status, usage = os.wait4(process.pid, 0)
            seconds = [time.perf_counter() - start]
        if status:
            sys.exit(f"{arguments} failed:\n{Path('output.txt').read_text()[-2000:]}")
        if timed.exists():
            seconds = json.loads(timed.read_text())
        return seconds[1:] or seconds, usage.ru_maxrss / 1024

    def race(self, commands):
        """Take turns, so that a noisy minute falls on all. Return seconds and MB for each name."""
        runs = [
            {name: self.python(command) for name, command in commands.items()}
            for _ in range(self.rounds)
        ]
        return {
            name: ([s for run in runs for s in run[name][0]], max(run[name][1] for run in runs))
            for name in commands
        }

    def table(self, title, commands):
        """Ratios are to the first command."""
        results = self.race(commands)
        base = median(next(iter(results.values()))[0])
        print(f"\n| {title} | Seconds | Ratio | Peak MB |\n|---|---|---|---|")
        for name, (seconds, memory) in results.items():
            print(
                f"| {name} | {spread(seconds)} | {median(seconds) / base:.2f} | {memory:,.0f} |",
                flush=True,
            )

    def default_run(self):
        if not Path("runs").exists():
            self.python(["-m", "mnist_lit", "fit", "--trainer.default_root_dir=runs"])
        return "runs/lightning_logs/version_0"

    def need(self, data):
        if not Path(data).exists():
            writer = (
                [str(ROOT / "scripts" / "write_csv.py")]
                if data == "csv"
                else ["-m", "benchmarks.cases", "data"]
            )
            self.python([*writer, data])


def spread(seconds):
    return f"{median(seconds):.3g} ({min(seconds):.3g}–{max(seconds):.3g})"


def time_each(work, count):
    seconds = []
    for _ in range(count):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return seconds
