"""A model's equation as text, in the data's own units.

Orthogonal polynomials become powers of `x - centre`. A natural spline with knots k becomes

    a + b x + sum_j c_j max(x - k_j, 0)^3,

where c_j is a sixth of the jump in its third derivative at k_j. Tied knots add a square as well.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise, product
from numbers import Integral

import numpy as np
from numpy.polynomial import Polynomial as Powers

from oddsmith.design.cuts import Cut, is_cut
from oddsmith.design.expressions import Call, Chain, Constant, Expression, Name, Unary, spell
from oddsmith.design.functions import keyword_of
from oddsmith.design.schema import Part, Schema
from oddsmith.design.transforms import Polynomial, Scaling, Spline
from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.contributions import coef_and_thresholds, require_plain_sum
from oddsmith.inference.derivatives import is_condition
from oddsmith.model.encoder import offset_terms
from oddsmith.model.imputation.filling import POOLED_LEVEL
from oddsmith.model.model import Model
from oddsmith.report.compiled_parts import spline_pieces
from oddsmith.report.document import printable

# Some factors of a product, "" for 1; and a part's columns as sums of them, (columns, factors).
_Expansion = tuple[list[str], np.ndarray]


def equation(model: Model, digits: int = 6) -> str:
    require_plain_sum(model, "equation")
    if not isinstance(digits, Integral) or not 1 <= digits <= 17:
        raise OddsmithError(f"digits is {digits!r}, but it must be a whole number from 1 to 17.")
    response, sums = model.response, _sums(model)
    offsets = [_written(model.schema, term) for term in offset_terms(model.schema, model.options)]
    count = len(model.solution.coef)
    names = [f"z{k}" for k in range(1, count + 1)] if count > 1 else ["z"]
    lines = []
    for at, name in enumerate(names if response.has_classes else [response.name]):
        terms = [
            ("- " if values[at] < 0 else "+ ") + " * ".join([f"{abs(values[at]):.{digits}g}", *key])
            for key, values in sums.items()
            if values[at]
        ]
        first, *rest = [*terms, *(f"+ {offset}" for offset in offsets)] or ["0"]
        start = first.removeprefix("+ ").replace("- ", "-", first.startswith("-"))
        lines += [f"{name} = {start}", *(f"    {term}" for term in rest), ""]
    lines += _probabilities(model, names, digits)
    if any(factor.startswith("[") for key in sums for factor in key):
        lines.append("[...] is 1 where it is true, and 0 where it is not.")
    if filling := model.filling:
        lines += [f"In {n}, {POOLED_LEVEL} is any of {list(v)}." for n, v in filling.rare.items()]
        lines += [f"A missing {name} is {value!r}." for name, value in filling.constants.items()]
    if model.aliased:
        lines.append(f"It holds only where {listing(model.aliased)} follow the others as they did.")
    return "\n".join(map(printable, lines)).rstrip()


def _probabilities(model: Model, names: list[str], digits: int) -> Iterator[str]:
    response, thresholds = model.response, coef_and_thresholds(model)[1]
    if response.why_no_predictions:
        yield "z is the log-odds, less a constant that the model does not estimate."
    elif len(thresholds):
        for label, value in zip(response.classes.labels, thresholds, strict=False):
            shift = f"{'+' if value < 0 else '-'} {abs(value):.{digits}g}"
            yield f"P({response} <= {label}) = 1 / (1 + exp(z {shift}))"
    elif response.has_event:
        yield f"P({response.event()}) = 1 / (1 + exp(-z))"
    elif response.has_classes:
        yield f"total = 1 + {' + '.join(f'exp({name})' for name in names)}"
        for code, above in enumerate(["1", *(f"exp({name})" for name in names)]):
            yield f"P({response.event(code)}) = {above} / total"


def _sums(model: Model) -> dict[tuple[str, ...], np.ndarray]:
    """The coefficient of each product of factors, in each predictor. The constant comes first."""
    coef, schema = coef_and_thresholds(model)[0], model.schema
    sums = defaultdict[tuple[str, ...], np.ndarray](lambda: np.zeros(len(coef)))
    spelled: dict[tuple[str, ...], tuple[str, ...]] = {}  # a product as it was first written
    sums[()] = coef[:, 0] * schema.formula.intercept if coef.size else np.zeros(len(coef))
    for group in schema.groups:
        expansions = [_expanded(schema, part) for part in reversed(group.parts)]
        own = coef[:, group.start : group.start + group.width]
        own = own.reshape(-1, *(part.width for part in reversed(group.parts)))
        for _, change in expansions:
            own = np.tensordot(own, change, (1, 0))
        products = product(*(factors for factors, _ in expansions))
        for factors, values in zip(products, own.reshape(len(coef), -1).T, strict=True):
            key = tuple(filter(None, reversed(factors)))
            sums[spelled.setdefault(tuple(sorted(key)), key)] += values
    return sums


def _expanded(schema: Schema, part: Part) -> _Expansion:
    call = part.expression
    if not (isinstance(call, Call) and (part.factor or part.is_basis)):
        x = _written(schema, call)
        names = [f"[{x} = {level}]" for level in part.levels] if part.factor else [x]
        return names, np.eye(part.width)
    x = _written(schema, call.arguments[0])
    if part.factor:
        relation = "in" if is_cut(call) else "="
        plain = _intervals(call, part) if is_cut(call) else part.levels
        return [f"[{x} {relation} {level}]" for level in plain], np.eye(part.width)
    if keyword_of(call, "raw"):
        return [_power(x, k + 1) for k in range(part.width)], np.eye(part.width)
    learned = schema.transforms[spell(call)]
    if isinstance(learned, Spline):
        return _truncated_powers(x, learned)
    assert isinstance(learned, Polynomial)
    return _centred_powers(x, learned)


def _intervals(call: Call, part: Part) -> list[str]:
    """The levels of a `cut` by their ends, even if they have labels."""
    unlabelled = tuple(keyword for keyword in call.keywords if keyword[0] != "labels")
    ends = Cut.of(Call("cut", call.arguments, unlabelled)).levels
    by_label = dict(zip(Cut.of(call).levels, ends, strict=True))
    return [str(by_label[level]) for level in part.levels]


def _centred_powers(x: str, basis: Polynomial) -> _Expansion:
    degree, centre = len(basis.means), basis.centre
    if spread := basis.norms[1]:  # the standard deviation, within which the centre may be round
        centre = round(centre, 1 - int(np.floor(np.log10(spread))))
    before, last, rows = Powers([0]), Powers([1 / basis.norms[0]]), np.zeros((degree, degree + 1))
    for k, mean in enumerate(basis.means):
        step = Powers([centre - basis.centre - mean, 1])
        before, last = last, (step * last - basis.norms[k] * before) / basis.norms[k + 1]
        rows[k, : k + 2] = last.coef
    centred = f"({_less(x, centre)})" if centre else x
    return ["", *(_power(centred, k + 1) for k in range(degree))], rows


def _truncated_powers(x: str, spline: Spline) -> _Expansion:
    pieces = spline_pieces(spline)
    cubics = [np.pad(p["columns"], [(0, 0), (0, 4 - len(p["columns"][0]))]) for p in pieces]
    value, slope = cubics[0][:, :2].T
    factors, columns = ["", x], [value - slope * pieces[0]["origin"], slope]
    if len(spline.knots) == 2:  # a straight line
        return factors, np.transpose(columns)
    for (left, before), (right, after) in pairwise(zip(pieces, cubics, strict=True)):
        knot = right["origin"]
        beyond = f"max({_less(x, knot)}, 0)"
        if spline.knots.count(knot) > 1:
            factors.append(f"{beyond}^2")
            columns.append(after[:, 2] - before[:, 2] - 3 * before[:, 3] * (knot - left["origin"]))
        factors.append(f"{beyond}^3")
        columns.append(after[:, 3] - before[:, 3])
    return factors, np.transpose(columns)


def _less(x: str, value: float) -> str:
    return f"{x} {'+' if value < 0 else '-'} {abs(value):.12g}" if value else x


def _power(x: str, exponent: int) -> str:
    return x if exponent == 1 else f"{x}^{exponent}"


def _written(schema: Schema, expression: Expression) -> str:
    """An expression as one factor of a product."""
    plain = _in_numbers(schema, expression)
    text = spell(plain)
    if is_condition(plain):
        return f"[{text}]"
    return text if isinstance(plain, Name | Call) else f"({text})"


def _in_numbers(schema: Schema, expression: Expression) -> Expression:
    """Without `I`, and with what `center` and `scale` learned."""
    match expression:
        case Call("I", (inner,)):
            return _in_numbers(schema, inner)
        case Call("center" | "scale" as function, (inner,)):
            learned = schema.transforms[spell(expression)]
            assert isinstance(learned, Scaling)
            centre, scale = (float(f"{v:.12g}") for v in (learned.centre, learned.scale))
            operands = _in_numbers(schema, inner), Constant(abs(centre))
            centred = Chain(operands, ("+" if centre < 0 else "-",))
            return centred if function == "center" else Chain((centred, Constant(scale)), ("/",))
        case Call(function, arguments):
            return Call(function, tuple(_in_numbers(schema, part) for part in arguments))
        case Unary(operator, operand):
            return Unary(operator, _in_numbers(schema, operand))
        case Chain(parts, operators):
            return Chain(tuple(_in_numbers(schema, part) for part in parts), operators)
    return expression
