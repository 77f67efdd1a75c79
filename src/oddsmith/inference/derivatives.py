"""Exact derivatives of a formula's expressions with respect to one column."""

from collections.abc import Callable

import numpy as np

from oddsmith.design.evaluation import Transforms, evaluate_numbers
from oddsmith.design.expressions import (
    COMPARISONS,
    Call,
    Chain,
    Expression,
    Name,
    Unary,
    children,
    spell,
)
from oddsmith.design.frame import Frame
from oddsmith.design.functions import BASES, FACTORS, basis_size, keyword_of
from oddsmith.design.transforms import Polynomial, Scaling, Spline

_POINTWISE: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "I": np.ones_like,
    "log": lambda x: 1 / x,
    "log2": lambda x: 1 / (x * np.log(2)),
    "log10": lambda x: 1 / (x * np.log(10)),
    "log1p": lambda x: 1 / (1 + x),
    "exp": np.exp,
    "sqrt": lambda x: 0.5 / np.sqrt(x),
    "abs": np.sign,
}


def is_condition(expression: Expression) -> bool:
    """Whether an expression is true or false."""
    match expression:
        case Call("I", (inner,)):
            return is_condition(inner)
        case Chain(_, operators):
            return operators[0] in (*COMPARISONS, "&", "|")
    return isinstance(expression, Unary) and expression.operator == "!"


def has_slope(expression: Expression, name: str) -> bool:
    """Whether the column occurs outside conditions and factors, which are flat."""
    is_factor = isinstance(expression, Call) and expression.function in FACTORS
    if is_factor or is_condition(expression):
        return False
    return expression == Name(name) or any(has_slope(part, name) for part in children(expression))


def derivative(
    expression: Expression, name: str, frame: Frame, transforms: Transforms
) -> np.ndarray:
    """Of shape (n,); or (size, n) for `poly` and `ns`."""

    def value(part: Expression) -> np.ndarray:
        return evaluate_numbers(part, frame, transforms)

    def slope(part: Expression) -> np.ndarray:
        return derivative(part, name, frame, transforms)

    if not has_slope(expression, name):
        return np.zeros(frame.n_rows)
    match expression:
        case Call(function, (inner, *_)) if function in _POINTWISE:
            return _POINTWISE[function](value(inner)) * slope(inner)
        case Call(function, (inner, *_)):
            if function in BASES and keyword_of(expression, "raw"):
                powers = np.arange(1, basis_size(expression) + 1)[:, None]
                return powers * value(inner) ** (powers - 1) * slope(inner)
            return _of_transform(transforms[spell(expression)], value(inner)) * slope(inner)
        case Unary(sign, inner):
            return -slope(inner) if sign == "-" else slope(inner)
        case Chain((first, *rest), operators):
            total, change = value(first), slope(first)
            for operator, part in zip(operators, rest, strict=True):
                total, change = _operate(operator, total, change, value(part), slope(part))
            return change
    return np.ones(frame.n_rows)


def _operate(
    operator: str, a: np.ndarray, da: np.ndarray, b: np.ndarray, db: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    match operator:
        case "+":
            return a + b, da + db
        case "-":
            return a - b, da - db
        case "*":
            return a * b, da * b + a * db
        case "/":
            return a / b, (da - a / b * db) / b
    by_base = np.where((da == 0) | (b == 0), 0, b * a ** (b - 1) * da)
    return a**b, by_base + np.where((db == 0) | (a == 0), 0, a**b * np.log(a) * db)


def _of_transform(transform: Scaling | Polynomial | Spline, x: np.ndarray) -> np.ndarray:
    if isinstance(transform, Scaling):
        return np.full(len(x), 1 / transform.scale)
    if isinstance(transform, Spline):
        return transform.curve()(np.clip(x, transform.knots[0], transform.knots[-1]), 1).T
    # The polynomials' recurrence, differentiated.
    norms, centred = transform.norms, x - transform.centre
    values = [np.full(len(x), 1 / norms[0]), *transform(x)]
    slopes = [np.zeros(len(x))] * 2
    for k, mean in enumerate(transform.means):
        rise = values[k] + (centred - mean) * slopes[-1] - norms[k] * slopes[-2]
        slopes.append(rise / norms[k + 1])
    return np.array(slopes[2:])
