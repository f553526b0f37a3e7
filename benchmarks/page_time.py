"""Run `test RUN`, and time the writing of its report, with Matplotlib's import."""

import json
import sys
import time
from pathlib import Path

from mnist_lit.cli.main import run
from mnist_lit.report.document import Report

write = Report.write


def timed_write(report, folder):
    start = time.perf_counter()
    content = write(report, folder)
    Path("seconds.json").write_text(json.dumps([time.perf_counter() - start]))
    return content


if __name__ == "__main__":
    Report.write = timed_write
    run(["test", sys.argv[1]])
