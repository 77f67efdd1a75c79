"""Average marginal effects, with errors by the delta method. Offsets are held as they are."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from oddsmith.design.cuts import is_cut
from oddsmith.design.expressions import Call, Expression, Name, columns_in, label
from oddsmith.design.schema import Schema
from oddsmith.design.variables import Levels, Range
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.inference.derivatives import has_slope, is_condition
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.margin_sums import Effect, Slope, Switch, plain_effects, worked_effects
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows


@dataclass(frozen=True)
class _Subject:
    """A variable, or a part of the formula that has no slope, and how it is changed."""

    names: list[str]  # one for each effect
    columns: np.ndarray  # of the design, that it enters
    change: Slope | Switch | None  # None for a column that stands alone


def marginal_effects(model: Model, rows: Rows, level: float, estimates: Estimates) -> pd.DataFrame:
    """`term, estimate, se, p, low, high, kind`; with over two classes, for every `class`."""
    estimates.critical_value(level)
    subjects = list(_subjects(model.schema))
    plain = np.array([each.columns[0] for each in subjects if each.change is None], dtype=int)
    changes = [each.change for each in subjects if each.change is not None]
    dependencies = _binding_dependencies(model, subjects)
    names, columns, found = [], [], []
    with steady_arithmetic():
        of_plain, worked = plain_effects(model, rows, plain), worked_effects(model, rows, changes)
        for subject in subjects:
            for name in subject.names:
                effect = next(of_plain if subject.change is None else worked)
                names.append(name)
                columns.append(subject.columns)
                found.append(_with_gradient(estimates, subject, effect, dependencies))
    n_shown, labels = len(model.response.reported), model.response.classes.labels
    size = 1 + len(estimates.df) * (estimates.root is not None)
    by_row = np.reshape(found, (len(names), n_shown, size)).swapaxes(0, 1).reshape(-1, size)
    keys: dict[str, list] = {"term": names}
    if n_shown > 1:
        keys = {"class": [label for label in labels for _ in names], "term": names * n_shown}
    tests = estimates.tested(by_row[:, 0], by_row[:, 1:], level, columns * n_shown)
    kinds = [
        "change" if isinstance(s.change, Switch) else "slope" for s in subjects for _ in s.names
    ]
    return pd.DataFrame(keys | tests | {"kind": kinds * n_shown}).drop(columns="statistic")


def _with_gradient(
    estimates: Estimates, subject: _Subject, effect: Effect, dependencies: np.ndarray
) -> np.ndarray:
    """The effect on each outcome, then any gradient, in a row; NaN if the data cannot give them."""
    size, jacobian = 1 + len(estimates.df) * (estimates.root is not None), effect.jacobian
    found = np.full((len(effect.values), size), np.nan)
    if effect.is_unbounded or not np.isfinite(effect.values).all():
        return found
    if jacobian is None:
        return np.column_stack([effect.values, found[:, 1:]])
    if np.isin(subject.columns, estimates.solution.aliased).all():
        return found
    lacks = estimates.is_unbounded(jacobian) | estimates.is_aliased(jacobian, dependencies)
    return found if lacks.any() else np.column_stack([effect.values, jacobian])


def _binding_dependencies(model: Model, subjects: list[_Subject]) -> np.ndarray:
    """A variable that is wholly aliased is taken to be absent, and so does not bind the others."""
    aliased = model.solution.aliased
    if len(aliased) == 0:
        return np.zeros((0, model.schema.n_columns))
    absent = [
        at for each in subjects if np.isin(each.columns, aliased).all() for at in each.columns
    ]
    return model.solution.dependencies[~np.isin(aliased, absent)]


def _subjects(schema: Schema) -> Iterator[_Subject]:
    parts_of: dict[str, list[Expression]] = {name: [] for name in schema.formula.predictors}
    columns_of: dict[Expression, list[int]] = {part: [] for part in schema.formula.parts}
    for part in schema.formula.parts:
        for name in columns_in(part):
            parts_of[name].append(part)
    for group in schema.groups:
        for member in group.parts:
            columns_of[member.expression] += range(group.start, group.start + group.width)
    interacting = {part for term in schema.formula.terms if len(term) > 1 for part in term}

    def entered(parts: list[Expression]) -> np.ndarray:
        return np.unique([at for part in parts for at in columns_of[part]]).astype(int)

    switched: set[Expression] = set()
    for name, parts in parts_of.items():
        if switch := _variable_switch(schema, name, parts):
            yield _Subject(switch.names(), entered(parts), switch)
            continue
        if smooth := [part for part in parts if has_slope(part, name)]:
            stands_alone = smooth == [Name(name)] and Name(name) not in interacting
            slope = Slope(name, {part: np.array(columns_of[part], dtype=int) for part in smooth})
            yield _Subject([name], entered(smooth), None if stands_alone else slope)
        for part in parts:
            if part not in switched and (switch := _part_switch(schema, part)):
                switched.add(part)
                yield _Subject(switch.names(), entered([part]), switch)


def _variable_switch(schema: Schema, name: str, parts: list[Expression]) -> Switch | None:
    """The levels of a variable that holds labels or truth values, or is declared a factor."""
    found, own = schema.variables.get(name), Name(name)
    for part in parts:
        is_own = part == own or (isinstance(part, Call) and part.arguments[0] == own)
        if is_own and not is_cut(part) and (factor := schema.factor_of(part)):
            return Switch(name, factor.levels, factor.reference, tuple(parts), name)
    if isinstance(found, Levels):
        return Switch(name, found.levels, 0, tuple(parts), name)
    if isinstance(found, Range) and found.is_boolean:
        return Switch(name, None, 0, tuple(parts), name)
    return None


def _part_switch(schema: Schema, part: Expression) -> Switch | None:
    """A cut such as `I(age > 50)` is switched by itself, with its column left as it is."""
    if factor := schema.factor_of(part):
        return Switch(label(part), factor.levels, factor.reference, (part,))
    is_numeric = any(isinstance(schema.variables.get(name), Range) for name in columns_in(part))
    return Switch(label(part), None, 0, (part,)) if is_numeric and is_condition(part) else None
