"""Effects, standardised risks and subgroups, laid out for a terminal or a page."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.errors import listing
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Content, Grid, Heading, Paragraph
from oddsmith.report.figures import (
    count,
    effect_texts,
    figure,
    interval,
    p_value,
    ratio,
    value_text,
)
from oddsmith.report.tables.variable_tables import by_class, comparison_names, curve_effects

_MOST_CURVE_ROWS = 120


def _with_headings(headings: list[str], rows: list[list[str]]) -> list[list[str]]:
    """Indent each run of rows under its heading, if it has one."""
    laid_out, last = [], ""
    for heading, (first, *cells) in zip(headings, rows, strict=True):
        laid_out += [[heading]] * (heading not in ("", last))
        laid_out.append(["  " * bool(heading) + first, *cells])
        last = heading
    return laid_out


def _class_names(analysis: Analysis, table: pd.DataFrame) -> list[str]:
    if "class" not in table:
        return [""] * len(table)
    return [f"{analysis.model.response} = {label}" for label in table["class"]]


def _effect_cells(analysis: Analysis, table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """The header and the rows, with no interval for a fit that has none."""
    response = analysis.model.response
    values = response.as_effects(table[["estimate", "low", "high"]].to_numpy())
    texts = (effect_texts(row, response.has_ratios) for row in values)
    rows = [
        [estimate or "no estimate", interval(low, high), p_value(p)]
        for (estimate, low, high), p in zip(texts, table["p"], strict=True)
    ]
    name = "Odds ratio" if response.has_ratios else "Change"
    size = 1 if analysis.model.root is None else 3
    return [name, analysis.interval_header, "p"][:size], [row[:size] for row in rows]


def _effect_grid(analysis: Analysis, table: pd.DataFrame) -> Grid:
    header, cells = _effect_cells(analysis, table)
    rows = [[name, *own] for name, own in zip(comparison_names(table), cells, strict=True)]
    return Grid(["Comparison", *header], _with_headings(_class_names(analysis, table), rows))


def _title(analysis: Analysis, subject: str) -> Heading:
    response = analysis.model.response
    against = f", each class against {response.event(0)}" if response.predictor_labels else ""
    outcome = f"the odds of {response.event()}" if response.has_event else response.name
    return Heading(f"{subject} on {outcome}{against}")


def _method(analysis: Analysis) -> list[str]:
    return ["An effect through several coefficients has Wald's interval."] * (
        analysis.interval == "profile"
    )


def effects_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    notes = [Paragraph(lines)] if (lines := _method(analysis)) else []
    return [_title(analysis, "Effects"), _effect_grid(analysis, table), *notes]


def curves_summary(analysis: Analysis) -> list[Content]:
    """What stands for the columns of polynomials and splines, which have no unit."""
    tables = list(analysis.once(curve_effects).values())
    if not tables:
        return []
    table = pd.concat([t.astype({"value": object, "versus": object}) for t in tables])
    grid = _effect_grid(analysis, by_class(analysis.model, table)[:_MOST_CURVE_ROWS])
    rest = [["... and more, from effect()"]] * (len(table) > _MOST_CURVE_ROWS)
    heading = Heading("Effects through polynomials and splines, between stated values")
    return [heading, Grid(grid.header, [*grid.rows, *rest])]


def _groups(table: pd.DataFrame) -> list[str]:
    if "by" not in table:
        return [""] * len(table)
    pairs = zip(table["by"], table["group"], strict=True)
    return [f"{by} = {value_text(group)}" if isinstance(by, str) else "" for by, group in pairs]


def risks_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    response, has_errors = analysis.model.response, analysis.model.root is not None
    spellers: dict[str, Any] = {"mean": _number, "difference": _number}
    if response.has_classes:
        spellers = {"risk": _percent, "difference": _percent, "ratio": ratio}

    def cells(record: dict[Any, Any]) -> Iterator[str]:
        yield value_text(record["value"])
        is_first = record["difference"] == 0 and np.isnan(record["difference_low"])
        for name, spell in spellers.items():
            bounds = interval(spell(record[f"{name}_low"]), spell(record[f"{name}_high"]))
            text = f"{spell(record[name])} ({bounds})" if bounds else spell(record[name])
            is_compared = name in ("difference", "ratio")
            yield "" if is_first and is_compared and has_errors else text

    places = zip(_class_names(analysis, table), _groups(table), table["term"], strict=True)
    headings = [
        ", ".join(filter(None, [f"By {term}", name, group])) for name, group, term in places
    ]
    rows = _with_headings(headings, [list(cells(record)) for record in table.to_dict("records")])
    names = ["Risk, %", "Difference", "Ratio"] if response.has_classes else ["Mean", "Difference"]
    whom = "of its group " * ("by" in table)
    notes = [
        f"Each is the mean prediction, were every row {whom}given that value. "
        f"Differences{', in percentage points, and ratios' * response.has_classes}"
        " are against the first value."
        + f" In brackets: {analysis.interval_header}s, by the delta method."
        * has_errors
    ]
    if has_errors and analysis.model.selected is not None:
        which = "Those of the values themselves" if analysis.estimates.search else "They"
        notes.append(f"{which} ignore the search for terms.")
    outcome = response.event() if response.has_event else response.name
    title = f"Standardised {'risks' if response.has_classes else 'means'} of {outcome}"
    return [Heading(title), Grid(["Value", *names], rows), Paragraph(notes)]


def _percent(value: float) -> str:
    return f"{100 * value:.1f}" if abs(value) >= 0.01 else figure(100 * value, 2)


def _number(value: float) -> str:
    return figure(value, 4)


def subgroup_lines(table: pd.DataFrame) -> tuple[list[str], list[str], list[str]]:
    """For each row of a table of subgroups: its heading, its own name and its counts."""
    is_one = len({*zip(table["term"], table["value"], table["versus"], strict=True)}) == 1
    headings, names, counts = [], [], []
    for row, compared in zip(table.to_dict("records"), comparison_names(table), strict=True):
        p = p_value(row.get("interaction_p", np.nan))
        test = f" (interaction p {p.replace('<', '< ') if '<' in p else '= ' + p})" * bool(p)
        headings.append(row["by"] and row["by"] + test)
        detail = (f" ({row['at']})" * bool(row["at"])) if is_one else f", {compared}"
        names.append((value_text(row["group"]) if row["by"] else "Overall") + detail)
        figures = (row[key] for key in ("events", "n") if pd.notna(row.get(key)))
        counts.append(" / ".join(map(count, figures)))
    return headings, names, counts


def subgroups_subject(table: pd.DataFrame) -> str:
    compared = set(comparison_names(table.assign(at="")))
    return compared.pop() if len(compared) == 1 else ", ".join(dict.fromkeys(table["term"]))


def subgroups_note(analysis: Analysis, table: pd.DataFrame) -> str:
    added, test = table.attrs["added"], table.attrs["test"]
    notes = [f"Test of interaction: {test}."] * bool(test)
    if added:
        notes.append(f"The model was fitted again with the interaction of {listing(added, 30)}")
        notes[-1] += ", one at a time." if len(added) > 1 else "."
        notes += ["Those figures ignore the search."] * (analysis.model.selected is not None)
    return " ".join([*notes, *_method(analysis)])


def subgroups_summary(analysis: Analysis, table: pd.DataFrame) -> list[Content]:
    header, cells = _effect_cells(analysis, table)
    headings, names, counts = subgroup_lines(table)
    classes = _class_names(analysis, table)
    headings = [": ".join(filter(None, pair)) for pair in zip(classes, headings, strict=True)]
    counted = ["Events / n" if "events" in table else "n"] * ("n" in table)
    lines = zip(names, counts, cells, strict=True)
    rows = _with_headings(headings, [[name, *[n] * len(counted), *own] for name, n, own in lines])
    title = _title(analysis, f"Subgroups: the effect of {subgroups_subject(table)}")
    grid = Grid(["Subgroup", *counted, *header], rows)
    return [title, grid, Paragraph([subgroups_note(analysis, table)])]
