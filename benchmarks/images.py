"""`oddsmith images` on all of Fashion-MNIST: what choosing the ridge costs, against one fit."""

import json
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.harness import Row, timed
from benchmarks.wide_softmax import FASHION
from oddsmith import images


def run() -> Iterator[Row]:
    if not FASHION.exists():
        print("Debian's dataset-fashion-mnist is not installed.", file=sys.stderr)
        return
    found = images.load(FASHION)
    one_seconds, one = timed(lambda: images.fit(found, ridge=1 / 60_000, threads=2), 2)
    seconds, chosen = timed(lambda: images.fit(found, threads=2), 2)
    yield Row(
        "Choose the ridge and fit, Fashion-MNIST",
        seconds,
        note=f"{seconds / one_seconds:.1f}× the time of one fit at C=1; test accuracy "
        f"{chosen.test_accuracy:.2%}, against its {one.test_accuracy:.2%}",
    )
    command = [sys.executable, "-m", "oddsmith", "images", FASHION, "--threads", "2", "--json"]
    seconds, output = timed(lambda: subprocess.check_output(command), 1)
    note = f"with start-up and reading; test accuracy {json.loads(output)['test_accuracy']:.2%}"
    yield Row("The command `oddsmith images`, Fashion-MNIST", seconds, note=note)
