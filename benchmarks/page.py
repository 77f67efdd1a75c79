"""Write docs/speed.md and its chart from the recorded results."""

import json
from pathlib import Path

from benchmarks.harness import Row

RESULTS = Path(__file__).parent / "results"
DOCS = Path(__file__).parent.parent / "docs"

TOPICS = {
    "fitting": "Fitting",
    "shapes": "Shapes",
    "selection": "Choosing a model",
    "inference": "Inference",
    "files": "Files",
    "penalties": "Penalties",
    "wide_softmax": "Wide softmax",
    "images": "Images",
    "image_features": "Pretrained features",
    "report": "Reports",
    "scale": "Dask",
    "streaming": "Larger than memory",
    "gpu": "GPU",
}

INTRODUCTION = """# Speed

![How many times faster than each peer](figures/speed.png)

This page is written by `python -m benchmarks`, after `pip install ".[benchmarks]"`; name a
topic, such as `python -m benchmarks fitting`, to rerun one table. Peers that are not installed are
left out. The real selection cases need `ODDSMITH_SUBSETS`, a folder of their CSV files.

Each job is timed beside its peer in one run, on the same data and threads, and the answers are
checked against each other. A time is the shortest of a few runs; slow jobs run once. Kernels are
loaded beforehand, which takes about a second in each process, and up to 30 s to compile, once.
*Ratio* is the peer's time over ours, so a peer wins where it is below 1. *Floor* is the time of the
matrix products that the job cannot avoid. On a shared virtual machine, times vary by 30%.
"""


def _seconds(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value * 1e3:.3g} ms" if value < 0.1 else f"{value:.3g} s"


def _ratio(row: Row) -> float | None:
    return row.peer_seconds / row.seconds if row.peer_seconds and row.seconds else None


def _cells(row: Row) -> dict[str, str]:
    ratio = _ratio(row)
    is_missed = ratio is not None and row.target is not None and ratio < row.target
    verdict = ", peer wins" if ratio and ratio < 1 else ""
    return {
        "Job": row.job,
        "Threads": str(row.threads) if row.seconds else "",
        "oddsmith": _seconds(row.seconds),
        "Floor": _seconds(row.floor_seconds),
        "Peer": f"{row.peer}: {_seconds(row.peer_seconds)}" if row.peer_seconds else row.peer,
        "Ratio": f"**{ratio:.{int(ratio < 30)}f}×**{verdict}" if ratio else "",
        "Target": f"{row.target:.2g}×{', missed' * is_missed}" if row.target else "",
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
    axes.plot([row.target for row in rows], range(len(rows)), "k|", markersize=14, label="target")
    for bar, row, ratio in zip(bars, rows, ratios, strict=True):
        at = max(ratio, row.target, 1) * 1.08, bar.get_center()[1]
        axes.text(*at, f"{ratio:.{int(ratio < 30)}f}×", va="center", fontsize=8)
    axes.set_yticks(range(len(rows)), labels, fontsize=7.5)
    axes.set(xscale="log", ylim=(len(rows) - 0.4, -0.6), xlabel="Times faster than the peer")
    axes.set_xlim(0.8 * min(1, *ratios), 1.7 * max(ratios))
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    (DOCS / "figures").mkdir(exist_ok=True)
    figure.savefig(DOCS / "figures" / "speed.png", dpi=110)


def write_page() -> None:
    sections, raced = [INTRODUCTION], []
    for topic, title in TOPICS.items():
        if (path := RESULTS / f"{topic}.json").exists():
            recorded = json.loads(path.read_text("utf-8"))
            rows = [Row(**row) for row in recorded["rows"]]
            sections.append(f"## {title}\n\n`{topic}`, on {recorded['machine']}.\n\n{_table(rows)}")
            raced += [row for row in rows if _ratio(row) and row.target]
    (DOCS / "speed.md").write_text("\n".join(sections), "utf-8")
    if raced:
        _chart(raced)
