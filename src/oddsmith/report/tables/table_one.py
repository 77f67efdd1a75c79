"""Table 1: the characteristics of the rows, overall and by group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import floor, isnan, log10, nan
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.design.columns import Column, Labels, Level
from oddsmith.inference import descriptives
from oddsmith.inference.descriptives import Grouping, Summary
from oddsmith.report.figures import count, figure, p_value
from oddsmith.report.tables.paper_table import INDENT, PaperTable, level_text, with_minus

_FIGURES = "variable level group n share mean sd q1 median q3 missing smd p test"
_SUMMARIES = {"mean": "Mean (SD)", "median": "Median (Q1, Q3)"}
_LEGENDS = {
    "mean": "Numbers: mean (standard deviation).",
    "median": "Numbers: median (quartiles).",
    "both": "SD: standard deviation. Q1, Q3: quartiles.",
}


@dataclass(frozen=True)
class _Described:
    lines: list[tuple[str, list[str]]]  # a name, and a cell for each set of rows
    records: list[dict[str, Any]]
    smd: float
    test: tuple[str, float]


def table_one(
    columns: Mapping[str, Column],
    labels: Mapping[str, str],
    by: tuple[str, Sequence[Level]] | None,
    grouping: Grouping,
    *,
    summary: Summary,
    tests: bool,
    notes: Sequence[str],
) -> PaperTable:
    """`by` is the name and the levels of the column that made the groups."""
    groups: list[Level | None] = [None, *(by[1] if by else ())]
    sets = [np.arange(len(grouping.weights)), *grouping.members]
    rows, records, used_tests = [], [], dict[str, None]()
    for name, column in columns.items():
        if isinstance(column, Labels):
            found = _of_labels(column, sets, grouping, tests)
        else:
            found = _of_numbers(column.values, sets, grouping, summary, tests)
        is_missing = column.missing()
        missing = [grouping.count(own[is_missing[own]]) for own in sets]
        test, p = found.test
        used_tests[test] = None
        compared = [f"{found.smd:.2f}".replace("nan", "").replace("inf", "∞")] * bool(by)
        compared += [p_value(p)] * tests
        if summary != "both" and not isinstance(column, Labels):
            rows.append([labels[name], *found.lines[0][1], *compared])
        else:
            rows.append([labels[name], *[""] * len(sets), *compared])
            rows += [[INDENT + text, *cells] for text, cells in found.lines]
        rows += [[f"{INDENT}Missing", *map(count, missing)]] * bool(missing[0])
        whole = {"variable": name, "smd": found.smd, "p": p, "test": test}
        for at, record in enumerate(found.records):
            own = at % len(sets)
            records.append(record | whole | {"group": groups[own], "missing": missing[own]})

    names = ["Overall", *map(level_text, groups[1:])]
    header = [f"{n} (n = {count(grouping.count(own))})" for n, own in zip(names, sets, strict=True)]
    header = ["Characteristic", *header, *["SMD"] * bool(by), *["p"] * tests]
    figures = pd.DataFrame(records, columns=_FIGURES.split(), dtype=object)
    figures = figures.astype(dict.fromkeys(_FIGURES.split()[3:-1], float))
    figures = figures.drop(columns=["group", "smd"] * (not by) + ["p", "test"] * (not tests))
    title = f"Characteristics by {labels[by[0]]}" if by else "Characteristics"
    method = _method(columns, grouping, summary, list(filter(None, used_tests)))
    return PaperTable.of(title, header, rows, [" ".join(method), *notes], figures)


def _of_labels(
    column: Labels, sets: list[np.ndarray], grouping: Grouping, tests: bool
) -> _Described:
    found = [descriptives.level_summary(column, rows, grouping) for rows in sets]
    counts, shares = (np.array(each) for each in zip(*found, strict=True))
    lines, records = [], []
    for at, level in enumerate(column.levels):
        pairs = list(zip(counts[:, at], shares[:, at], strict=True))
        lines.append((level_text(level), [count(n) + _percent(share) for n, share in pairs]))
        records += [{"level": level, "n": n, "share": share} for n, share in pairs]
    smd = descriptives.difference_of_shares(list(shares[1:])) if grouping.members else nan
    test = descriptives.level_test(counts[1:]) if tests else ("", nan)
    return _Described(lines, records, smd, test)


def _percent(share: float) -> str:
    if isnan(share):
        return ""
    if 0 < min(share, 1 - share) < 0.0005:
        return " (<0.1%)" if share < 0.5 else " (>99.9%)"
    return f" ({share:.1%})"


def _of_numbers(
    values: np.ndarray, sets: list[np.ndarray], grouping: Grouping, summary: Summary, tests: bool
) -> _Described:
    found = [descriptives.number_summary(values, rows, grouping) for rows in sets]
    known = ~np.isnan(values)

    def cell(own: dict[str, float], keys: list[str]) -> str:
        # A skewed column's quartiles can be far closer together than its deviation suggests.
        whole = found[0]
        spread = whole["q3"] - whole["q1"] if "median" in keys else 0
        centre, *rest = (_rounded(own[key], spread or whole["sd"]) for key in keys)
        return f"{centre} ({', '.join(rest)})" if all(rest) else centre

    shown = {"mean": ["mean", "sd"], "median": ["median", "q1", "q3"]}
    lines = [
        (_SUMMARIES[kind], [cell(own, keys) for own in found])
        for kind, keys in shown.items()
        if summary in (kind, "both")
    ]
    sizes = [grouping.count(rows[known[rows]]) for rows in sets]
    records = [own | {"level": None, "n": n} for own, n in zip(found, sizes, strict=True)]
    smd = descriptives.difference_of_means(found[1:]) if grouping.members else nan
    test = descriptives.number_test(values, grouping, summary) if tests else ("", nan)
    return _Described(lines, records, smd, test)


def _rounded(value: float, spread: float) -> str:
    """To the decimals that give the column's spread two or three significant digits."""
    if isnan(value) or not 1e-5 < spread < 1e12:
        return with_minus(figure(value, 4))
    return with_minus(f"{value:z.{max(0, 1 - floor(log10(spread / 5)))}f}")


def _method(
    columns: Mapping[str, Column], grouping: Grouping, summary: Summary, tests: list[str]
) -> Iterator[str]:
    kinds = {isinstance(column, Labels) for column in columns.values()}
    if True in kinds:
        yield "Categories: n (% of those with a value)."
    if False in kinds:
        yield _LEGENDS[summary]
    if grouping.members:
        averaged = ", averaged over all pairs of groups" * (len(grouping.members) > 2)
        yield f"SMD: absolute standardised mean difference{averaged}."
    if tests:
        yield f"p: {'; '.join(tests)}."
    if not grouping.are_repeats:
        yield "Counts are of respondents; all other figures use the sampling weights."
