"""Run benchmarks beside their peers, then write the manual's table and chart.

python -m benchmarks              every topic that this machine can run
python -m benchmarks fitting      some topics
python -m benchmarks --page-only  just rewrite the pages from the recorded results
"""

import argparse
import json
import os
import platform
import subprocess
import sys
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.page import RESULTS, TOPICS, write_pages


def machine() -> str:
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    processor = names[0] if names else platform.processor()
    # A virtual machine may hide the processor's generation, but not its widest instructions.
    flags = {flag for line in lines if line.startswith("flags") for flag in line.split()}
    processor += " with AVX-512" if "avx512f" in flags else " with AVX2" if "avx2" in flags else ""
    return f"{os.cpu_count()} cores of {processor}, Python {platform.python_version()}"


def record(topic: str) -> None:
    rows = []
    for row in import_module(f"benchmarks.{topic}").run():
        print(row, flush=True)
        rows.append(asdict(row))
    if rows:  # a topic that cannot run here keeps the figures of a machine that could
        RESULTS.mkdir(exist_ok=True)
        text = json.dumps({"machine": machine(), "rows": rows}, indent=1, ensure_ascii=False)
        (RESULTS / f"{topic}.json").write_text(text + "\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=", ".join(TOPICS))
    parser.add_argument("--page-only", action="store_true")
    arguments = parser.parse_args()
    if len(arguments.topics) == 1:
        record(arguments.topics[0])
    elif not arguments.page_only:
        # A process for each topic keeps one's memory and thread pools from slowing the next.
        for topic in arguments.topics or TOPICS:
            subprocess.run([sys.executable, "-m", "benchmarks", topic], check=True)
    write_pages()


if __name__ == "__main__":
    main()
