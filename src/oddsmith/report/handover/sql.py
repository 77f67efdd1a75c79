"""A model as one standard SQL query, which predicts what `predict_proba` does.

Nested queries take the inputs to numbers, those to the formula's parts, those to the linear
predictors, and those to the result. Whatever has no value is NULL, and stays NULL to the end: a
missing input, an unseen label, the logarithm of a negative number. Users' names and labels appear
only in quotes, in the innermost and the outermost query.
"""

from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise, product

import numpy as np

from oddsmith.design.columns import Level
from oddsmith.design.schema import Schema
from oddsmith.design.variables import Levels, Range
from oddsmith.errors import OddsmithError
from oddsmith.inference.contributions import coef_and_thresholds, require_plain_sum
from oddsmith.model.encoder import offset_terms
from oddsmith.model.imputation.filling import MISSING_LEVEL, POOLED_LEVEL, Filling
from oddsmith.model.model import Model
from oddsmith.model.prediction import DEPENDENCY_TOLERANCE, needed_columns
from oddsmith.report.compiled_parts import Compiler, Node

_LARGEST_EXPONENT = 700  # some databases stop at an overflow or an underflow
_MOST_PRODUCTS = 500_000  # once a database has written the nested queries out
_LONGEST_SUM = 50  # longer ones are bracketed in runs, since parsers limit an expression's depth


def sql_query(model: Model, table: str | Sequence[str], keep: str | Sequence[str] = ()) -> str:
    """`table` is a name, or its parts such as a schema and a name. `keep` are columns to copy."""
    require_plain_sum(model, "SQL query")
    model.response.require_predictions()
    schema, names, m = model.schema, needed_columns(model), len(model.solution.coef)
    if model.solution.coef.size * m * (m + 1) > _MOST_PRODUCTS:
        raise OddsmithError(
            f"With {schema.n_columns:,} columns and {m + 1:,} classes, the model is too large for "
            "one SQL query. Save it, and use oddsmith predict."
        )
    kept = [keep] if isinstance(keep, str) else list(keep)
    copied = {f"k{at}": f"k{at}" for at in range(len(kept))}
    inputs = {f"k{at}": f"t.{_name(name)}" for at, name in enumerate(kept)}
    inputs |= {f"x{at}": _filled_input(model, name) for at, name in enumerate(names)}

    compiler = Compiler(schema, {name: at for at, name in enumerate(names)})
    parts = {part: compiler.part(part) for part in schema.formula.parts}
    offsets = [compiler.part(term) for term in offset_terms(schema, model.options)]
    values = {
        f"v{at}": _value(part["value"]) for at, part in enumerate([*parts.values(), *offsets])
    }
    own = {part: list(_columns(parts[part], f"v{at}")) for at, part in enumerate(parts)}
    design = ["1"] * schema.formula.intercept
    for group in schema.groups:
        choices = [
            [text for at, text in enumerate(own[part.expression]) if at != left_out]
            for part in reversed(group.parts)
            for left_out in [part.factor.reference if part.factor and part.is_reduced else None]
        ]
        design += [" * ".join(reversed(factors)) for factors in product(*choices)]
    added = [f"v{at}" for at in range(len(parts), len(values))]
    predictors = {
        f"z{at}": _determined(model, design, _sum([*_weighted(coef, design), *added]))
        for at, coef in enumerate(coef_and_thresholds(model)[0], 1)
    }

    results = [*((_name(name), f"k{at}") for at, name in enumerate(kept)), *_results(model)]
    if len({name.casefold() for name, _ in results}) < len(results):
        raise OddsmithError(
            "Two columns of the query would have names that differ at most in letter case. "
            "Rename the classes, or keep other columns."
        )
    source = ".".join(map(_name, [table] if isinstance(table, str) else table)) + " AS t"
    for stage, columns in enumerate([inputs, copied | values, copied | predictors]):
        source = f"(\n{_select(columns or {'unused': '1'}, source)}\n) AS s{stage}"
    return _select(dict(results), source)


def _select(columns: dict[str, str], source: str) -> str:
    listed = (text if text == name else f"{text} AS {name}" for name, text in columns.items())
    return "SELECT\n  " + ",\n  ".join(listed) + f"\nFROM {source}"


def _quoted(text: str, mark: str) -> str:
    if "\0" in text:
        raise OddsmithError(f"SQL cannot hold {text!r}, which has a null character. Rename it.")
    return mark + text.replace(mark, 2 * mark) + mark


def _name(name: object) -> str:
    return _quoted(str(name), '"')


def _number(value: float) -> str:
    """With an exponent, which makes it floating point; whole numbers would divide as integers."""
    text = repr(float(np.clip(value, -1.7e308, 1.7e308)))
    text += "" if "e" in text else "e0"
    return f"({text})" if text.startswith("-") else text


def _literal(level: Level) -> str:
    return _quoted(level, "'") if isinstance(level, str) else repr(level)


def _filled_input(model: Model, name: str) -> str:
    """With rare levels pooled, and constants in the gaps. Regressions are too large to write."""
    filling, found = model.filling or Filling(), model.schema.variables.get(name)
    if source := filling.indicators.get(name):
        return _truth(f"NULLIF(CAST(t.{_name(source)} AS VARCHAR), '') IS NULL")
    added = [POOLED_LEVEL] * (name in filling.rare) + [MISSING_LEVEL] * bool(filling.constants)
    value, column = _input(model.schema, name, added), f"t.{_name(name)}"
    if isinstance(found, Levels) and name in filling.rare:
        rare, pool = ", ".join(map(_literal, filling.rare[name])), found.levels.index(POOLED_LEVEL)
        value = f"CASE WHEN {column} IN ({rare}) THEN {pool} ELSE {value} END"
    if (constant := filling.constants.get(name)) is None:
        return value
    code = found.levels.index(constant) if isinstance(found, Levels) else float(constant)
    is_gap = f"NULLIF(CAST({column} AS VARCHAR), '') IS NULL"
    return f"CASE WHEN {is_gap} THEN {_number(code)} ELSE {value} END"


def _input(schema: Schema, name: str, added: Collection[Level]) -> str:
    column, found = f"t.{_name(name)}", schema.variables.get(name)
    as_text = f"LOWER(CAST({column} AS VARCHAR))"
    truth = (
        f"CASE WHEN {as_text} IN ('true', '1', '1.0') THEN 1e0 "
        f"WHEN {as_text} IN ('false', '0', '0.0') THEN 0e0 END"
    )
    if isinstance(found, Levels):
        subject = truth if all(isinstance(level, bool) for level in found.levels) else column
        # A database may refuse to compare the names of our own levels with a column of numbers.
        own = [(at, level) for at, level in enumerate(found.levels) if level not in added]
        cases = (f"WHEN {_literal(level)} THEN {at}" for at, level in own)
        return f"CASE {subject} {' '.join(cases)} END"
    if isinstance(found, Range) and found.is_boolean:
        return truth
    # SQLite casts any text to 0, an empty cell of an imported file too. Such text is not equal.
    number = f"CAST({column} AS DOUBLE PRECISION)"
    return f"CASE WHEN {column} = {number} THEN {number} END"


def _truth(condition: str) -> str:
    return f"CASE ({condition}) WHEN TRUE THEN 1e0 WHEN FALSE THEN 0e0 END"


def _value(node: Node) -> str:
    if "input" in node:
        return f"x{node['input']}"
    if "constant" in node:
        return _number(float(node["constant"]))
    first, *rest = map(_value, node["operands"])
    if "breaks" in node:
        past = (f"{first} {'>' if closes else '>='} {_number(at)}" for at, closes in node["breaks"])
        return f"({_sum(list(map(_truth, past)))})"
    if "function" in node:
        return _function(node["function"], first)
    if "equalPairs" in node:
        pairs = [
            f"{_truth(f'{first} = {_number(a)}')} * {_truth(f'{rest[0]} = {_number(b)}')}"
            for a, b in node["equalPairs"]
        ]
        matches = _sum(pairs or [f"0 * {first} * {rest[0]}"])
        return _truth(f"{matches} {'>' if node['operators'][0] == '==' else '='} 0")
    if set(node["operators"]) <= {"+", "-"}:
        signed = zip(node["operators"], rest, strict=True)
        return f"({_sum([first, *(x if sign == '+' else f'(-{x})' for sign, x in signed)])})"
    for operator, operand in zip(node["operators"], rest, strict=True):
        first = _operation(operator, first, operand)
    return first


def _function(name: str, x: str) -> str:
    if name.startswith("log"):
        x = f"(1e0 + {x})" if name == "log1p" else x
        base = f" / {_number(np.log(int(name[3:])))}" if name[3:].isdigit() else ""
        return f"CASE WHEN {x} > 0 THEN LN({x}){base} END"
    return {
        "sqrt": f"CASE WHEN {x} >= 0 THEN SQRT({x}) END",
        "exp": f"CASE WHEN {x} < -708 THEN 0e0 WHEN {x} <= 709.78 THEN EXP({x}) END",
        "abs": f"ABS({x})",
        "-": f"(-{x})",
        "!": _truth(f"{x} = 0"),
    }[name]


def _operation(operator: str, a: str, b: str) -> str:
    match operator:
        case "*":
            return f"({a} * {b})"
        case "/":
            return f"({a} / NULLIF({b}, 0))"
        case "**" if b.endswith(".0e0") and b.removesuffix(".0e0").isdigit():
            return f"POWER({a}, {b})"
        case "**":
            exists = f"{a} > 0 OR ({a} = 0 AND {b} >= 0) OR ({a} < 0 AND {b} = FLOOR({b}))"
            return f"CASE WHEN {exists} THEN POWER({a}, {b}) END"
        case "&":  # in SQL, NULL AND FALSE would be FALSE
            return f"({_truth(f'{a} <> 0')} * {_truth(f'{b} <> 0')})"
        case "|":
            return _truth(f"ABS({a}) + ABS({b}) > 0")
    return _truth(f"{a} { {'==': '=', '!=': '<>'}.get(operator, operator) } {b}")


def _columns(part: Node, x: str) -> Iterator[str]:
    """A part's columns, from its value. A factor has one for every level."""
    match part["kind"]:
        case "number":
            yield x
        case "factor":
            codes = list(map(_number, part["codes"]))
            # Each column is NULL at an unseen level, which one of them is enough to show.
            known = f"WHEN {x} IN ({', '.join(codes)}) THEN 0e0"
            for at, code in enumerate(codes):
                yield f"CASE WHEN {x} = {code} THEN 1e0 {known if at < 2 else 'ELSE 0e0'} END"
        case "powers":
            yield from (f"POWER({x}, {k + 1})" for k in range(part["degree"]))
        case "polynomial":
            yield from _polynomials(part, x)
        case "spline":
            pieces = part["pieces"]
            ends = [f"< {_number(piece['origin'])}" for piece in pieces[1:]] + ["IS NOT NULL"]
            for at in range(len(pieces[0]["columns"])):
                cubics = (_horner(p["columns"][at], x, p["origin"]) for p in pieces)
                cases = (f"WHEN {x} {end} THEN {c}" for end, c in zip(ends, cubics, strict=True))
                yield f"CASE {' '.join(cases)} END"


def _polynomials(part: Node, x: str) -> Iterator[str]:
    """Each as a product over its roots, which keeps the digits that a sum of powers would lose.

    The roots are the eigenvalues of the recurrence's tridiagonal matrix.
    """
    means, norms = np.array(part["means"]), np.array(part["norms"])
    for degree in range(1, len(means) + 1):
        roots = np.linalg.eigvalsh(np.diag(means[:degree]) + np.diag(norms[1:degree], -1))
        centred = f"{x} - {_number(part['centre'])}"
        factors = (
            f"({centred} - {_number(root)}) / {_number(norm)}"
            for root, norm in zip(roots, norms[1:], strict=False)
        )
        yield f"({' * '.join(factors)} / {_number(norms[0])})"


def _horner(terms: list[float], x: str, origin: float) -> str:
    text = _number(terms[-1])
    for term in reversed(terms[:-1]):
        text = f"({_number(term)} + ({x} - {_number(origin)}) * {text})"
    return text


def _weighted(weights: np.ndarray, design: Sequence[str]) -> list[str]:
    """A column of weight zero stays, so that a row which lacks its value has no prediction."""
    pairs = zip(map(_number, weights), design, strict=True)
    return [weight if column == "1" else f"{weight} * {column}" for weight, column in pairs]


def _sum(terms: list[str]) -> str:
    while len(terms) > _LONGEST_SUM:
        runs = (terms[at : at + _LONGEST_SUM] for at in range(0, len(terms), _LONGEST_SUM))
        terms = [f"({_sum(run)})" for run in runs]
    return ("\n    + " if len(terms) > 2 else " + ").join(terms) or "0e0"


def _determined(model: Model, design: list[str], predictor: str) -> str:
    """NULL for a row that breaks a relation which held exactly in the training rows."""
    holds = []
    for dependency in model.solution.dependencies:
        (at,) = np.nonzero(dependency)
        terms = _weighted(dependency[at], [design[column] for column in at])
        size = _sum([f"ABS({term})" for term in terms])
        holds.append(_truth(f"ABS({_sum(terms)}) > {_number(DEPENDENCY_TOLERANCE)} * ({size})"))
    return f"CASE WHEN {_sum(holds)} = 0 THEN {predictor} END" if holds else predictor


def _exp(x: str) -> str:
    most = _LARGEST_EXPONENT
    return f"CASE WHEN ABS({x}) > {most} THEN EXP({most}e0 * SIGN({x})) ELSE EXP({x}) END"


def _results(model: Model) -> Iterator[tuple[str, str]]:
    response, thresholds = model.response, coef_and_thresholds(model)[1]
    if not response.has_classes:
        yield _name("predicted"), "z1"
        return
    if len(thresholds):
        below = ["0e0", *(f"1e0 / (1e0 + {_exp(f'z1 - {_number(t)}')})" for t in thresholds), "1e0"]
        shares = [f"{high} - {low}" for low, high in pairwise(below)]
    else:
        scores = ["0e0", *(f"z{at}" for at in range(1, len(response.classes.labels)))]
        rivals = ([_exp(f"{z} - {own}") for z in scores if z != own] for own in scores)
        coded = [f"1e0 / ({_sum(['1e0', *terms])})" for terms in rivals]
        shares = [coded[at] for at in response.in_label_order]
    for label, share in zip(response.classes.labels, shares, strict=True):
        yield _name(f"p_{label}"), share
