"""Write docs/speed.md with its chart, and docs/coverage.md, from the recorded results."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parent.parent / "docs"

TIMINGS = {
    "fitting": "Fitting",
    "shapes": "Shapes",
    "designs": "Ordered outcomes and matched sets",
    "selection": "Choosing a model",
    "inference": "Inference",
    "imputation": "Imputation",
    "validation": "Validation",
    "files": "Files",
    "penalties": "Penalties",
    "wide_softmax": "Wide softmax",
    "preconditioners": "What each part of the penalised solver is worth",
    "images": "Images",
    "image_features": "Pretrained features",
    "report": "Reports",
    "scale": "Dask",
    "streaming": "Larger than memory",
    "gpu": "GPU",
}

SIMULATIONS = {
    "coverage": "A model that was fixed in advance",
    "after_search": "A model that a search chose",
    "missing_at_random": "Values missing at random: 500 rows, 20 completions",
}
TOPICS = TIMINGS | SIMULATIONS

SPEED = """# Speed

![How many times faster than each peer](figures/speed.png)

Each job is timed beside its peer in one run, on the same data and threads, and the answers are
checked against each other. A time is the shortest of a few runs; slow jobs run once. Nothing is
compiled or cached at first use, and searches and penalised fits are timed as the first call of a
new process.
*Ratio* is the peer's time over ours. *Floor* is the time that BLAS takes for the matrix products
which the job cannot avoid. On a shared virtual machine, times vary by 30%.

`python -m benchmarks` writes this page, after `pip install ".[benchmarks]"`; name a topic, such as
`python -m benchmarks fitting`, to rerun one table. Peers that are not installed are left out. The
real selection cases need `ODDSMITH_SUBSETS`, a folder of their CSV files, which are public data
sets that the project does not hold.
"""

COVERAGE = """# Do the intervals hold the truth?

A 95% interval should hold the true value in 95% of samples. These seeded simulations count how
often ours do. [Inference](inference.md) explains the methods, and
[Selection](selection.md#intervals-after-a-search) those after a search. A noise coefficient is one
whose true value is zero. To rerun a table, name its topic,
as in `python -m benchmarks coverage`.
"""


def _seconds(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value * 1e3:.3g} ms" if value < 0.1 else f"{value:.3g} s"


def _ratio(row: Row) -> float | None:
    return row.peer_seconds / row.seconds if row.peer_seconds and row.seconds else None


def _cells(row: Row) -> dict[str, str]:
    ratio = _ratio(row)
    return {
        "Job": row.job,
        "Threads": str(row.threads) if row.seconds else "",
        "oddsmith": _seconds(row.seconds),
        "Floor": _seconds(row.floor_seconds),
        "Peer": f"{row.peer}: {_seconds(row.peer_seconds)}" if row.peer_seconds else row.peer,
        "Ratio": f"**{ratio:.{int(ratio < 30)}f}×**" if ratio else "",
        "Note": row.note,
    }


def _table(rows: list[Row]) -> str:
    cells = [_cells(row) for row in rows]
    names = [name for name in cells[0] if any(row[name] for row in cells)]
    lines = [names, ["---"] * len(names), *([row[name] for name in names] for row in cells)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _chart(rows: list[Row]) -> None:
    from matplotlib.figure import Figure

    ratios = [_ratio(row) for row in rows]
    figure = Figure(figsize=(9, 1 + 0.36 * len(rows)), layout="constrained")
    axes = figure.subplots()
    labels = [f"{row.job}\nagainst {row.peer}" for row in rows]
    bars = axes.barh(
        range(len(rows)), [ratio - 1 for ratio in ratios], 0.6, left=1, color="#56B4E9"
    )
    for bar, ratio in zip(bars, ratios, strict=True):
        at = max(ratio, 1) * 1.08, bar.get_center()[1]
        axes.text(*at, f"{ratio:.{int(ratio < 30)}f}×", va="center", fontsize=8)
    axes.set_yticks(range(len(rows)), labels, fontsize=7.5)
    axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6), xlabel="Times faster than the peer")
    axes.set_xlim(0.8 * min(1, *ratios), 1.7 * max(ratios))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    (DOCS / "figures").mkdir(exist_ok=True)
    figure.savefig(DOCS / "figures" / "speed.png", dpi=110)


def _recorded(topics: dict[str, str]) -> Iterator[tuple[str, str, list[Row]]]:
    """The name, the machine and the rows of each topic that has been run."""
    for topic in topics:
        if (path := RESULTS / f"{topic}.json").exists():
            recorded = json.loads(path.read_text("utf-8"))
            yield topic, recorded["machine"], [Row(**row) for row in recorded["rows"]]


def write_pages() -> None:
    speed, coverage, raced = [SPEED], [COVERAGE], []
    for topic, machine, rows in _recorded(TIMINGS):
        speed.append(f"## {TIMINGS[topic]}\n\n`{topic}`, on {machine}.\n\n{_table(rows)}")
        raced += filter(_ratio, rows)
    for topic, _, rows in _recorded(SIMULATIONS):
        lines = "".join(f"| {row.job} | {row.note} |\n" for row in rows)
        table = f"| Case | Result |\n| --- | --- |\n{lines}"
        coverage.append(f"## {SIMULATIONS[topic]}\n\nTopic `{topic}`.\n\n{table}")
    (DOCS / "speed.md").write_text("\n".join(speed), "utf-8")
    (DOCS / "coverage.md").write_text("\n".join(coverage), "utf-8")
    _chart(raced)
