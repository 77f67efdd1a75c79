"""The functions that a formula may call, and the arguments that each takes."""

from collections.abc import Sequence

import numpy as np

from oddsmith.design import limits
from oddsmith.design.expressions import Call, Constant, Expression, Unary, spell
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
_USAGE = {name: f"{name}(x)" for name in [*POINTWISE, "I", "scale", "center", "offset"]} | {
    "C": 'C(x) or C(x, ref="a")',
    "poly": "poly(x, 3) or poly(x, 3, raw=True)",
    "ns": "ns(x, 4)",
}
_KEYWORDS = {"C": {"ref"}, "poly": {"degree", "raw"}, "ns": {"df"}}
_SYNONYMS = {"factor": "C", "as.factor": "C"}


def checked_call(
    function: str, arguments: Sequence[Expression], keywords: Sequence[tuple[str, Expression]]
) -> Call:
    function = _SYNONYMS.get(function, function.removeprefix("np."))
    if function == "cbind":
        raise OddsmithError(
            "Formulas have no cbind(). Put the count of events before ~, and name the column of "
            "totals with trials= or --trials."
        )
    if function not in _USAGE:
        raise OddsmithError(
            f"Formulas have no function {function!r}.{suggestion(function, _USAGE)} "
            f"They have {', '.join(_USAGE)}. For a column with brackets in its name, use backticks."
        )
    constants = {keyword: _constant(value) for keyword, value in keywords}
    given = tuple((keyword, value) for keyword, value in constants.items() if value is not None)
    call = Call(function, tuple(arguments), given)
    n_sizes = len({"degree", "df"} & constants.keys())
    if (
        len(given) < len(keywords)
        or not constants.keys() <= _KEYWORDS.get(function, set())
        or not arguments
        or len(arguments) + n_sizes != 1 + (function in BASES)
    ):
        raise OddsmithError(f"{function}() has the wrong arguments. Write {_USAGE[function]}.")
    if function in BASES:
        basis_size(call)
    return call


def _constant(expression: Expression) -> Constant | None:
    match expression:
        case Unary("-", Constant(int(value) | float(value))):
            return Constant(-value)
    return expression if isinstance(expression, Constant) else None


def keyword_of(call: Call, keyword: str) -> bool | int | float | str | None:
    return next((given.value for name, given in call.keywords if name == keyword), None)


def basis_size(call: Call) -> int:
    """The degree of `poly`, or the degrees of freedom of `ns`."""
    sizes = [*call.arguments[1:], *(value for name, value in call.keywords if name != "raw")]
    size = sizes[0].value if sizes and isinstance(sizes[0], Constant) else None
    if type(size) is not int or not 1 <= size <= limits.DEGREE:
        raise OddsmithError(
            f"In {spell(call)}, the size must be a whole number from 1 to {limits.DEGREE}."
        )
    return size


def with_basis_size(call: Call, size: int) -> Call:
    """The same `poly` or `ns`, of another size."""
    keywords = tuple((name, value) for name, value in call.keywords if name == "raw")
    return Call(call.function, (call.arguments[0], Constant(size)), keywords)
