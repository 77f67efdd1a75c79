"""Which rows a fit is asked to analyse: those that meet a condition, written as inside `I()`."""

from collections.abc import Sequence
from operator import add, or_

import numpy as np

from oddsmith.design.columns import Labels, Level, plain_level, sorted_levels
from oddsmith.design.evaluation import evaluate
from oddsmith.design.expressions import (
    Call,
    Chain,
    Dot,
    Expression,
    Name,
    Unary,
    columns_in,
    label,
    renamed,
    spell,
    walk,
)
from oddsmith.design.frame import Frame
from oddsmith.design.functions import POINTWISE
from oddsmith.design.learning import check_compared_labels
from oddsmith.design.names import folded, match_names
from oddsmith.design.parser import parse_sides
from oddsmith.design.tables import Table
from oddsmith.design.variables import Levels, Variable
from oddsmith.errors import OddsmithError

MASK = "(subset)"  # the column of a subset that was passed as an array

_UNKNOWN = 0.5  # between false and true, so that "and" is the least and "or" the greatest
_EXAMPLE = "\"age >= 65 & sex == 'female'\""


def read_condition(text: str, columns: Sequence[str]) -> Expression:
    """A condition or a column's name, with each column spelled as the table has it."""
    is_name = folded(text) in map(folded, columns)
    condition = Name(text) if is_name else parse_condition(text)
    return renamed(condition, match_names(columns_in(condition), columns))


def parse_condition(text: str) -> Expression:
    if text == MASK:
        return Name(text)
    try:
        whole = parse_sides(f"y ~ I({text})")[1]
    except OddsmithError:
        whole = Dot()
    if not isinstance(whole, Call):
        raise OddsmithError(
            f"subset is {text[:200]!r}, which is not a condition. Compare with ==, !=, < or >, "
            f"and join with & or |, as in {_EXAMPLE}. Put a name with spaces in backticks."
        )
    (condition,) = whole.arguments
    for part in walk(condition):
        is_learned = isinstance(part, Call) and part.function not in ("I", *POINTWISE)
        if is_learned or isinstance(part, Dot):
            raise OddsmithError(f"{spell(part)} cannot stand in subset. Compare plain columns.")
    if not columns_in(condition):
        raise OddsmithError(f"subset is {text[:200]!r}, which names no column, unlike {_EXAMPLE}.")
    return condition


def take_subset(table: Table, subset: str | None) -> tuple[Table, int]:
    """The rows that meet the condition, and the count of the others.

    As in R, a row is outside if a missing value leaves the condition undecided.
    """
    if subset is None:
        return table, 0
    condition = parse_condition(subset)

    def is_inside(frame: Frame) -> np.ndarray:
        with np.errstate(all="ignore"):
            return _truth(condition, frame) == 1

    def count(frame: Frame) -> np.ndarray:
        return np.bincount(is_inside(frame), minlength=2)

    outside, inside = table.map_reduce(count, add)
    if outside and not inside:
        raise OddsmithError(f"No row is in the subset {subset}. Check the condition.")
    return table.changed(lambda f: f.rows(is_inside(f))) if outside else table, int(outside)


def check_labels(condition: Expression, table: Table) -> None:
    """A mistyped label would otherwise choose the wrong rows."""

    def in_frame(frame: Frame) -> set[tuple[str, Level]]:
        columns = {name: frame[name] for name in columns_in(condition)}
        held = {name: c.levels for name, c in columns.items() if isinstance(c, Labels)}
        return {(name, level) for name, levels in held.items() for level in levels}

    found = table.map_reduce(in_frame, or_)
    variables: dict[str, Variable] = {
        name: Levels(tuple(sorted_levels(level for own, level in found if own == name)), ())
        for name in {name for name, _ in found}
    }
    check_compared_labels([condition], variables)


def _truth(condition: Expression, frame: Frame) -> np.ndarray:
    match condition:
        case Unary("!", inner):
            return 1 - _truth(inner, frame)
        case Chain(operands, ("&" | "|" as operator, *_)):
            join = np.minimum if operator == "&" else np.maximum
            return join.reduce([_truth(operand, frame) for operand in operands])
    column = evaluate(condition, frame, {})
    is_known = ~column.missing()
    if isinstance(column, Labels):
        values, strays = column.codes, [column.levels[at] for at in column.codes[is_known][:1]]
    else:
        values = column.values
        strays = list(map(plain_level, values[is_known & (values != 0) & (values != 1)][:1]))
    if strays:
        name = "age" if condition == Name(MASK) else spell(condition)
        raise OddsmithError(
            f"subset must be true or false in each row, but {label(condition)!r} holds "
            f'{strays[0]!r}. Pass a mask, or a comparison such as "{name} == {strays[0]!r}".'
        )
    return np.where(is_known, values, _UNKNOWN)
