"""A fit to files far larger than the memory allowed. Linux only; it needs 9 GB of disk.

Passes are counted from the bytes that the process reads, not from anything the library says.
If ODDSMITH_EARLIER names the `src` folder of 0.1.0, that release runs beside this one.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet
from scipy.special import expit

import oddsmith as om
from benchmarks.harness import Row

FILE_ROWS, N_FILES, N_COLUMNS = 1_000_000, 10, 50
FILE_BYTES = 8 * FILE_ROWS * (N_COLUMNS + 1)
CAP = 10**9
SLOPES = np.random.default_rng(0).standard_normal(N_COLUMNS) * 1.5 / N_COLUMNS**0.5


def write_file(path: Path, seed: int) -> None:
    rng = np.random.default_rng([1, seed])
    columns = rng.standard_normal((N_COLUMNS, FILE_ROWS))
    for j in range(1, N_COLUMNS):
        columns[j] = 0.6 * columns[j - 1] + 0.8 * columns[j]
    events = rng.random(FILE_ROWS) < expit(SLOPES @ columns - 1)
    table = pa.table({f"x{j}": column for j, column in enumerate(columns)} | {"y": events})
    pyarrow.parquet.write_table(table, path, 100_000, compression="none", use_dictionary=False)


def measure(folder: Path) -> dict[str, Any]:
    """Fit in this process, which must be a new one for its peak memory to be the fit's."""
    process, start = psutil.Process(), time.perf_counter()
    before = process.io_counters()
    fit = om.logistic("y ~ .", folder, memory=CAP)
    seconds, after = time.perf_counter() - start, process.io_counters()
    in_files = sum(path.stat().st_size for path in folder.iterdir())
    spooled = after.write_chars - before.write_chars
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {
        "source": om.__file__,
        "seconds": seconds,
        "passes": 1 + (after.read_chars - before.read_chars - in_files) / spooled,
        "peak": int(status["VmHWM"].split()[0]) * 1024,
        "worst": float(np.abs((fit.coef.iloc[1:] - SLOPES) / fit.se.iloc[1:]).max()),
    }


def measure_apart(folder: Path, **variables: str) -> dict[str, Any]:
    command = [sys.executable, "-m", "benchmarks.streaming", str(folder)]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | variables)
    return json.loads(done.stdout)


def run(most_files: int = N_FILES) -> Iterator[Row]:
    if sys.platform != "linux":
        print("Streaming is measured on Linux only, so it is left out.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as name:
        room = int(0.9 * shutil.disk_usage(name).free / (2 * FILE_BYTES))
        folder, most = Path(name), min(most_files, room)
        for n_files in sorted({max(1, most // 5), most}):
            for seed in range(len(list(folder.iterdir())), n_files):
                write_file(folder / f"part{seed}.parquet", seed)
            found = measure_apart(folder)
            assert found["peak"] < CAP and found["worst"] < 4.5, found
            row = Row(
                f"Streamed binary, {n_files * FILE_ROWS:,} × {N_COLUMNS} in Parquet, memory=1GB",
                found["seconds"],
                note=f"peak {found['peak'] / 1e6:.0f} MB; {found['passes']:.1f} passes with the "
                f"first reading; slopes within {found['worst']:.1f} standard errors of the truth",
            )
            if source := os.environ.get("ODDSMITH_EARLIER"):
                earlier = measure_apart(folder, PYTHONPATH=source)
                assert Path(earlier["source"]).is_relative_to(Path(source).absolute()), earlier
                row = replace(row, peer="oddsmith 0.1.0", peer_seconds=earlier["seconds"])
            yield row


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]))))
