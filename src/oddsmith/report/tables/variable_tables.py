"""The tables of an analysis about chosen variables: effects, standardised risks and subgroups."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from inspect import signature
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.design.formula import Term
from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.predictors import (
    Categories,
    Input,
    Intervals,
    as_groups,
    find_input,
    in_intervals,
    in_reading_order,
    inputs_of,
)
from oddsmith.inference.standardised import risk_table
from oddsmith.inference.subgroups import interactions_of, subgroup_counts, with_interaction
from oddsmith.inference.term_tests import joint_tests
from oddsmith.inference.variable_effects import (
    Change,
    compared_values,
    contexts,
    effect_table,
    given_values,
    partners_of,
    reference_of,
    require_some_estimate,
    unitless_groups,
    variables_in,
)
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis

Variable = str | int  # a name, or the position of an array's column
At = Mapping[str, Any] | None

_MOST_STATED_CONTEXTS = 12


def variable_inputs(analysis: Analysis) -> dict[str, Input]:
    return in_intervals(analysis.model, inputs_of(analysis.model))


def _inputs(analysis: Analysis, *wanted: Variable | None) -> dict[str, Input]:
    """A model lacks the ranges of sparse columns and offsets, so those wanted are measured."""
    model = analysis.model
    names = [find_input(model, name) for name in wanted if name is not None]
    if all(name in model.schema.variables for name in names):
        return analysis.once(variable_inputs)
    return in_intervals(model, inputs_of(model, analysis.rows, names))


def effect(
    analysis: Analysis, variable: Variable, value: Any = None, versus: Any = None, at: At = None
) -> pd.DataFrame:
    model, inputs = analysis.model, _inputs(analysis, variable)
    name = find_input(model, variable)
    pairs, settings = (
        compared_values(inputs[name], value, versus),
        contexts(model, inputs, name, at),
    )
    changes = [Change(*pair, setting) for setting in settings for pair in pairs]
    table = effect_table(model, inputs, name, changes, analysis.combined)
    require_some_estimate(model, name, table["estimate"])
    return model.response.labelled(table)


def curve_effects(analysis: Analysis) -> dict[str, pd.DataFrame]:
    """For each variable whose columns mean nothing alone, its effect between stated values.

    A variable is absent if its terms have no value there.
    """
    model, tables = analysis.model, {}
    for name in variables_in(unitless_groups(model)):
        inputs = analysis.once(variable_inputs)
        typical = [{other: inputs[other].typical for other in partners_of(model, name)}]
        settings = typical
        with suppress(OddsmithError):
            settings = contexts(model, inputs, name, None)
        settings = settings if len(settings) <= _MOST_STATED_CONTEXTS else typical
        changes = [Change(*pair, at) for at in settings for pair in compared_values(inputs[name])]
        with suppress(OddsmithError):
            tables[name] = effect_table(model, inputs, name, changes, analysis.combined)
    return tables


def comparison_names(table: pd.DataFrame, *, with_term: bool = True) -> list[str]:
    """As in "age: 60 vs 50 (sex = male)"."""
    rows = table[["term", "value", "versus", "at"]].itertuples(index=False)
    return [
        f"{term}: " * with_term + f"{_text(value)} vs {_text(versus)}" + f" ({at})" * bool(at)
        for term, value, versus, at in rows
    ]


def by_class(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """Gather each class's rows, which otherwise keep their order."""
    if "class" in table:
        order = table["class"].map(model.response.predictor_labels.index).to_numpy()
        table = table.iloc[np.argsort(order, kind="stable")]
    return table.reset_index(drop=True)


def _text(value: object) -> str:
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def risks(
    analysis: Analysis, variable: Variable, by: Variable | None = None, values: Any = None
) -> pd.DataFrame:
    model, name = analysis.model, find_input(analysis.model, variable)
    model.response.require_predictions()
    by = None if by is None else _other(analysis, name, by)
    inputs = _inputs(analysis, name, by)
    found, groups = inputs[name], None if by is None else as_groups(inputs[by])
    if by is not None and groups is None:
        raise OddsmithError(
            f"by is {by!r}, a number with many values. Put it in the formula in intervals, as in "
            f"cut({by}, [40, 60])."
        )
    if values is not None:
        chosen = given_values(found, values, "values gives")
    elif isinstance(found, Categories):
        chosen = list(dict.fromkeys([reference_of(found), *found.values]))
    else:
        chosen = list(found.few_values or found.landmarks)
    rows = analysis.rows_for("A standardised risk")
    table = risk_table(model, rows, analysis.estimates, found, chosen, groups, analysis.level)
    require_some_estimate(model, found.name, table["risk" if "risk" in table else "mean"])
    return model.response.labelled(table) if model.response.has_event else table


def _other(analysis: Analysis, name: str, by: Variable) -> str:
    try:
        other = find_input(analysis.model, by)
    except OddsmithError as error:
        raise OddsmithError(f"{error} A variable that makes groups must be in it.") from None
    if other == name:
        raise OddsmithError(f"{name!r} is given twice. Name two different variables.")
    return other


def subgroups(
    analysis: Analysis,
    variable: Variable,
    by: Variable | Sequence[Variable],
    value: Any = None,
    versus: Any = None,
    at: At = None,
) -> pd.DataFrame:
    """`attrs["added"]` lists the variables whose interaction the model lacked."""
    model = analysis.model
    name, listed = find_input(model, variable), [by] if isinstance(by, str | int) else list(by)
    others = list(dict.fromkeys(_other(analysis, name, each) for each in listed))
    if not others:
        raise OddsmithError("by is empty. Name the variables that make the subgroups.")
    inputs = _inputs(analysis, name, *others)
    if value is None and not isinstance(found := inputs[name], Categories):
        value, versus = found.landmarks[-1], found.landmarks[0] if versus is None else versus
    tables, tests = [], set()
    if not partners_of(model, name):
        counts = subgroup_counts(model, analysis.rows, None) if analysis.rows else {}
        overall = effect(analysis, name, value, versus, at)
        tables.append(_in_group(overall, "", "overall", {k: v[0] for k, v in counts.items()}))
    added = [other for other in others if not interactions_of(model, name, other)]
    for other in others:
        own = analysis
        if other in added:
            trained = with_interaction(analysis.trained, inputs, name, other)
            ci = None if analysis.interval == "selective" else analysis.ci
            own = Analysis(trained, analysis.level, ci)
        p, test = _interaction_test(own, interactions_of(own.model, name, other))
        tables += [t.assign(interaction_p=p) for t in _by(own, name, other, value, versus, at)]
        tests.add(test)
    table = by_class(model, pd.concat(tables))
    table.attrs |= {"added": added, "test": " or ".join(sorted(tests))}
    return model.response.labelled(table)


def _by(
    analysis: Analysis, name: str, other: str, value: Any, versus: Any, at: At
) -> Iterator[pd.DataFrame]:
    """A table for each subgroup; for a number with many values, for three of them."""
    model, inputs = analysis.model, _inputs(analysis, name, other)
    inputs = inputs | in_reading_order(model, {other: inputs[other]})
    found, groups = inputs[other], as_groups(inputs[other])
    counts = subgroup_counts(model, analysis.rows, groups) if analysis.rows and groups else {}
    pairs = compared_values(inputs[name], value, versus)
    for number, level in enumerate(groups.levels if groups else found.landmarks):  # type: ignore[union-attr]
        given = found.values[number] if isinstance(found, Intervals) else level
        settings = contexts(model, inputs, name, {**(at or {}), other: given})
        changes = [Change(*pair, setting) for setting in settings for pair in pairs]
        table = effect_table(model, inputs, name, changes, analysis.combined, unsaid=other)
        yield _in_group(table, other, level, {k: v[number] for k, v in counts.items()})


def _in_group(table: pd.DataFrame, by: str, group: object, counts: dict[str, Any]) -> pd.DataFrame:
    whole = {key: int(n) if float(n).is_integer() else n for key, n in counts.items()}
    keys = pd.DataFrame({"by": by, "group": pd.Series(group, table.index, object), **whole})
    return pd.concat(
        [table.filter(["class"]), keys, table.drop(columns="class", errors="ignore")], axis=1
    )


def _interaction_test(analysis: Analysis, terms: list[Term]) -> tuple[float, str]:
    if analysis.model.root is None:
        return np.nan, ""
    table = joint_tests(analysis.trained, analysis.estimates, [terms])
    return float(table["p"].iloc[0]), table.attrs["test"]


def asked_effects(analysis: Analysis) -> pd.DataFrame:
    return _stacked(analysis, effect, "effects", analysis.effects)


def asked_risks(analysis: Analysis) -> pd.DataFrame:
    return _stacked(analysis, risks, "risks", analysis.risks)


def asked_subgroups(analysis: Analysis) -> pd.DataFrame:
    return _stacked(analysis, subgroups, "subgroups", analysis.subgroups)


def _stacked(analysis: Analysis, tabulate: Any, option: str, asked: Any) -> pd.DataFrame:
    """A request is a variable's name, or the arguments of the method by keyword."""
    if not asked:
        raise OddsmithError(f"There are no {option} to show. Name a variable for them.")
    tables, expected = [], signature(tabulate)
    for request in [asked] if isinstance(asked, str | Mapping) else asked:
        arguments = request if isinstance(request, Mapping) else {"variable": request}
        try:
            expected.bind(analysis, **arguments)
        except TypeError as error:
            keys = listing(list(expected.parameters)[1:])
            raise OddsmithError(f"{option} has {request!r}: {error}. Use {keys}.") from None
        tables.append(tabulate(analysis, **arguments))
    if len(tables) == 1:
        return tables[0]
    labels = dict.fromkeys(["value", "versus", "group"], object)  # so that 1 does not become 1.0
    typed = [table.astype({k: v for k, v in labels.items() if k in table}) for table in tables]
    stacked = pd.concat(typed, ignore_index=True)
    stacked.attrs = dict(tables[0].attrs)
    if "added" in stacked.attrs:
        stacked.attrs["added"] = list(dict.fromkeys(chain(*(t.attrs["added"] for t in tables))))
    return stacked
