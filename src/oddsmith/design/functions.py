"""The functions that a formula may call, and the arguments that each takes."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from oddsmith.design import limits, r_habits
from oddsmith.design.cuts import Cut, is_cut, is_rising
from oddsmith.design.expressions import Call, Constant, Expression, Listed, Unary, spell
from oddsmith.errors import OddsmithError, suggestion

POINTWISE = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
BASES = ("poly", "ns")  # these make several columns
FACTORS = ("C", "cut")  # these make labels
_USAGE = {name: f"{name}(x)" for name in [*POINTWISE, "I", "scale", "center", "offset"]} | {
    "C": 'C(x), C(x, ref="a") or C(x, levels=["b", "a"])',
    "cut": 'cut(x, [40, 60]), with any of right=False, labels=["a", "b", "c"] and ref="b"',
    "poly": "poly(x, 3) or poly(x, 3, raw=True)",
    "ns": "ns(x, 4) or ns(x, knots=[40, 60])",
}
_KEYWORDS = {
    "C": {"ref", "levels"},
    "cut": {"right", "include.lowest", "labels", "ref"},
    "poly": {"degree", "raw"},
    "ns": {"df", "knots", "Boundary.knots"},
}
_SIZES = ("degree", "df", "knots")
_LISTS = ("levels", "labels", "knots", "Boundary.knots")
_SYNONYMS = {"factor": "C", "as.factor": "C"}
_KEYWORD_SYNONYMS = {"include_lowest": "include.lowest", "bins": "breaks"}


def known_function(written: str) -> str:
    function = _SYNONYMS.get(written, written.removeprefix("np.").removeprefix("pd."))
    if function in r_habits.FUNCTIONS:
        raise OddsmithError(f"Formulas have no {function}(). {r_habits.FUNCTIONS[function]}")
    if function not in _USAGE:
        raise OddsmithError(
            f"Formulas have no function {function!r}.{suggestion(function, _USAGE)} "
            f"They have {', '.join(_USAGE)}. For a column with brackets in its name, use backticks."
        )
    return function


def checked_call(
    function: str, arguments: Sequence[Expression], keywords: Sequence[tuple[str, Expression]]
) -> Call:
    if function == "C" and not keywords and len(arguments) == 1 and is_cut(arguments[0]):
        return cast(Call, arguments[0])
    named = {_KEYWORD_SYNONYMS.get(keyword, keyword): value for keyword, value in keywords}
    is_repeated = len(named) < len(keywords)
    if function == "cut" and "breaks" in named:
        arguments = [*arguments, named.pop("breaks")]
    given = tuple((name, c) for name, value in named.items() if (c := _constant(name, value)))
    call = Call(function, tuple(arguments), given)
    if (
        is_repeated
        or len(given) < len(named)
        or not named.keys() <= _KEYWORDS.get(function, set())
        or not arguments
        or isinstance(arguments[0], Listed)
        or len(arguments) + len(named.keys() & _SIZES) != 1 + (function in (*BASES, "cut"))
    ):
        raise OddsmithError(f"{function}() has the wrong arguments. Write {_USAGE[function]}.")
    if function in BASES:
        _check_knots(call)
        basis_size(call)
    if function == "cut":
        Cut.of(call)
    if len(set(levels := list_of(call, "levels"))) < len(levels):
        raise OddsmithError(f"{spell(call)} lists a level twice. List each once.")
    return call


def _constant(keyword: str, expression: Expression) -> Constant | Listed | None:
    match expression:
        case Unary("-", Constant(int(value) | float(value))):
            expression = Constant(-value)
    if keyword not in _LISTS:
        return expression if isinstance(expression, Constant) else None
    if isinstance(expression, Constant):
        return Listed((expression.value,))
    return expression if isinstance(expression, Listed) else None


def _check_knots(call: Call) -> None:
    for keyword in ("knots", "Boundary.knots"):
        knots = list_of(call, keyword)
        if knots and not (is_rising(knots) and np.isfinite(knots).all()):
            raise OddsmithError(f"In {spell(call)}, {keyword} must be rising numbers.")
    ends = list_of(call, "Boundary.knots")
    if ends and (len(ends) != 2 or not list_of(call, "knots")):
        raise OddsmithError(
            f"In {spell(call)}, Boundary.knots takes two numbers, and needs knots beside it, as in "
            "ns(x, knots=[40, 60], Boundary.knots=[20, 80])."
        )


def keyword_of(call: Call, keyword: str) -> Any:
    return next((given.value for name, given in call.keywords if name == keyword), None)


def list_of(call: Call, keyword: str) -> tuple[Any, ...]:
    return keyword_of(call, keyword) or ()


def basis_size(call: Call) -> int:
    """The degree of `poly`, or the degrees of freedom of `ns`."""
    sizes = [*call.arguments[1:], *(value for name, value in call.keywords if name in _SIZES)]
    size = sizes[0].value if sizes and isinstance(sizes[0], Constant) else None
    size = len(knots) + 1 if (knots := list_of(call, "knots")) else size
    if type(size) is not int or not 1 <= size <= limits.DEGREE:
        raise OddsmithError(
            f"In {spell(call)}, the size must be a whole number from 1 to {limits.DEGREE}."
        )
    return size


def with_basis_size(call: Call, size: int) -> Call:
    """The same `poly` or `ns`, of another size."""
    keywords = tuple((name, value) for name, value in call.keywords if name == "raw")
    return Call(call.function, (call.arguments[0], Constant(size)), keywords)
