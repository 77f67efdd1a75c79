"""Compute the value of an expression on a frame."""

from collections.abc import Mapping

import numpy as np

from oddsmith.design.columns import Column, Labels, Numbers, find_levels, plain_level
from oddsmith.design.cuts import Cut
from oddsmith.design.expressions import (
    COMPARISONS,
    Call,
    Chain,
    Constant,
    Expression,
    Name,
    Unary,
    columns_in,
    label,
    spell,
)
from oddsmith.design.frame import Frame
from oddsmith.design.functions import POINTWISE, basis_size, keyword_of
from oddsmith.design.transforms import Transform
from oddsmith.errors import OddsmithError, listing

Transforms = Mapping[str, Transform]  # by the spelling of the call

_OPERATORS = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


def evaluate(expression: Expression, frame: Frame, transforms: Transforms) -> Column:
    """Missing values, and results that do not exist, come out as NaN or infinite."""

    def numbers(part: Expression) -> np.ndarray:
        return evaluate_numbers(part, frame, transforms)

    match expression:
        case Name(name):
            return frame[name]
        case Constant(str(text)):
            return Labels(np.zeros(frame.n_rows, int), (text,))
        case Constant(value):
            return Numbers(np.full(frame.n_rows, float(value)), isinstance(value, bool))
        case Call("I", (inner,)):
            return evaluate(inner, frame, transforms)
        case Call("C", (inner,)):
            return evaluate(inner, frame, transforms).as_labels
        case Call("cut", (inner, _)):
            return Cut.of(expression)(numbers(inner))
        case Call("scale" | "center", (inner,)):
            return Numbers(transforms[spell(expression)](numbers(inner)))
        case Call(function, (inner,)) if function in POINTWISE:
            return Numbers(POINTWISE[function](numbers(inner)))
        case Unary("!", inner):
            values = numbers(inner)
            return _truth(values == 0, np.isnan(values))
        case Unary(sign, inner):
            return Numbers(-numbers(inner) if sign == "-" else numbers(inner))
        case Chain((left, right), (operator,)) if operator in COMPARISONS:
            sides = evaluate(left, frame, transforms), evaluate(right, frame, transforms)
            return _compare(
                operator, _as_typed(sides[0], right), _as_typed(sides[1], left), expression
            )
        case Chain((first, *rest), operators) if operators[0] not in (*COMPARISONS, ":"):
            total = Numbers(numbers(first))
            for operator, values in zip(operators, map(numbers, rest), strict=True):
                result = _OPERATORS[operator](total.values, values)
                missing = total.missing() | np.isnan(values)
                total = Numbers(np.where(missing, np.nan, result), operator in "&|")
            return total
    raise OddsmithError(
        f"{spell(expression)} cannot be computed. Join comparisons with &, as in I(1 < x & x < 5)."
    )


def evaluate_numbers(expression: Expression, frame: Frame, transforms: Transforms) -> np.ndarray:
    column = evaluate(expression, frame, transforms)
    if isinstance(column, Labels):
        raise OddsmithError(
            f"{label(expression)!r} is used as a number, but it holds the labels "
            f"{listing(column.levels, 4)}. Convert it to numbers, or use it as a factor."
        )
    return column.values


def evaluate_basis(call: Call, frame: Frame, transforms: Transforms) -> np.ndarray:
    """The columns of `poly` or `ns`, of shape (size, n)."""
    x = evaluate_numbers(call.arguments[0], frame, transforms)
    if keyword_of(call, "raw"):
        return x ** np.arange(1, basis_size(call) + 1)[:, None]
    return transforms[spell(call)](x)


def _truth(values: np.ndarray, missing: np.ndarray) -> Numbers:
    return Numbers(np.where(missing, np.nan, values), is_boolean=True)


def _as_typed(column: Column, other: Expression) -> Column:
    """The float32 that stands for 0.2 equals that constant, although its digits go on."""
    match other:
        case Unary("-", Constant(float(size))):
            value = -size
        case Constant(float(size)):
            value = size
        case _:
            return column
    with np.errstate(over="ignore"):
        stored = float(np.float32(value))
    if isinstance(column, Labels) or plain_level(stored) != value:
        return column
    return Numbers(np.where(column.values == stored, value, column.values))


def _compare(operator: str, left: Column, right: Column, expression: Expression) -> Numbers:
    missing = left.missing() | right.missing()
    if isinstance(left, Numbers) and isinstance(right, Numbers):
        return _truth(_OPERATORS[operator](left.values, right.values), missing)
    if operator not in ("==", "!="):
        raise OddsmithError(f"{spell(expression)} orders labels. Compare them with == or != only.")
    first, second = sorted([left.as_labels, right.as_labels], key=lambda side: -len(side.levels))
    in_first = np.array([*find_levels(second.levels, first.levels), -1])
    return _truth(_OPERATORS[operator](first.codes, in_first[second.codes]), missing)


def require_finite(values: np.ndarray, expression: Expression, frame: Frame) -> np.ndarray:
    """Pass values of shape (..., n) through, or name the first row that has no finite one."""
    if np.isfinite(values).all():
        return values
    row = int(np.argmin(np.isfinite(np.atleast_2d(values)).all(axis=0)))
    cells = {name: frame[name] for name in columns_in(expression)}
    inputs = {name: c.values[row] for name, c in cells.items() if isinstance(c, Numbers)}
    for name, value in inputs.items():
        if np.isinf(value):
            raise OddsmithError(
                f"Column {name!r} has the infinite value {value} in {frame.describe_row(row)}. "
                "Correct it, or make it missing."
            )
    where = ", ".join(f"{name} is {value:g}" for name, value in inputs.items())
    raise OddsmithError(
        f"{spell(expression)} has no finite value in {frame.describe_row(row)}, where {where}. "
        "Change the term, or leave such rows out."
    )
