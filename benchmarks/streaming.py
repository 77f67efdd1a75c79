"""A fit to files far larger than the memory allowed. Linux only; it needs 33 GB of disk.

Passes are counted from the bytes that the process reads, not from anything the library says.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet
from scipy.special import expit

import oddsmith as om
from benchmarks.harness import Row

FILE_ROWS, N_FILES, N_COLUMNS = 1_000_000, 40, 50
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


def measure(folder: Path) -> dict[str, float]:
    """Fit in this process, which must be a new one for its peak memory to be the fit's."""
    process, start = psutil.Process(), time.perf_counter()
    before = process.io_counters()
    fit = om.logistic("y ~ .", folder, memory=CAP)
    seconds, after = time.perf_counter() - start, process.io_counters()
    in_files = sum(path.stat().st_size for path in folder.iterdir())
    spooled = after.write_chars - before.write_chars
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return {
        "seconds": seconds,
        "passes": 1 + (after.read_chars - before.read_chars - in_files) / spooled,
        "peak": int(status["VmHWM"].split()[0]) * 1024,
        "worst": float(np.abs((fit.coef.iloc[1:] - SLOPES) / fit.se.iloc[1:]).max()),
    }


def run(most_files: int = N_FILES) -> Iterator[Row]:
    if sys.platform != "linux":
        print("Streaming is measured on Linux only, so it is left out.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as name:
        room = int(0.9 * shutil.disk_usage(name).free / (2 * FILE_BYTES))
        folder, most = Path(name), min(most_files, room)
        for n_files in sorted({max(1, most // 16), max(1, most // 4), most}):
            for seed in range(len(list(folder.iterdir())), n_files):
                write_file(folder / f"part{seed}.parquet", seed)
            command = [sys.executable, "-m", "benchmarks.streaming", name]
            found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            assert found["peak"] < CAP and found["worst"] < 4.5, found
            yield Row(
                f"Streamed binary, {n_files * FILE_ROWS:,} × {N_COLUMNS} in Parquet, memory=1GB",
                found["seconds"],
                note=f"peak {found['peak'] / 1e6:.0f} MB; {found['passes']:.1f} passes with the "
                f"first reading; slopes within {found['worst']:.1f} standard errors of the truth",
            )


if __name__ == "__main__":
    print(json.dumps(measure(Path(sys.argv[1]))))
