"""A formula's parts as plain trees of arithmetic, which the page's calculator and SQL follow.

Every value in them is a number: an input that holds labels is a position among its levels.
"""

from collections.abc import Mapping
from math import factorial
from typing import Any

import numpy as np

from oddsmith.design.columns import Level, as_number, find_levels, plain_level
from oddsmith.design.cuts import Cut
from oddsmith.design.expressions import (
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
from oddsmith.design.functions import basis_size, keyword_of
from oddsmith.design.schema import Part, Schema
from oddsmith.design.transforms import Polynomial, Scaling, Spline
from oddsmith.design.variables import Levels

Node = dict[str, Any]


class Compiler:
    def __init__(self, schema: Schema, input_at: Mapping[str, int]) -> None:
        self.schema, self.input_at = schema, input_at

    def part(self, expression: Expression) -> Node:
        """What turns a part's value into its columns, and what to blame if it has none."""
        inputs = [self.input_at[name] for name in columns_in(expression)]
        common = {"name": label(expression), "inputs": inputs}
        if factor := self.schema.factor_of(expression):
            own = self.labels(expression)
            codes = factor.levels if own is None else find_levels(factor.levels, own)
            kind: Node = {"kind": "factor", "codes": list(map(float, codes))}
            return common | kind | {"value": self.node(expression)}
        if isinstance(expression, Call) and Part(expression).is_basis:
            return common | self.basis(expression) | {"value": self.node(expression.arguments[0])}
        return common | {"kind": "number", "value": self.node(expression)}

    def basis(self, call: Call) -> Node:
        if keyword_of(call, "raw"):
            return {"kind": "powers", "degree": basis_size(call)}
        learned = self.schema.transforms[spell(call)]
        if isinstance(learned, Spline):
            return {"kind": "spline", "pieces": spline_pieces(learned)}
        assert isinstance(learned, Polynomial)
        recurrence = {"centre": learned.centre, "means": learned.means, "norms": learned.norms}
        return {"kind": "polynomial"} | recurrence

    def node(self, expression: Expression) -> Node:
        match expression:
            case Name(name):
                return {"input": self.input_at[name]}
            case Constant(value):
                # As text, since JSON has no infinity.
                number = 0.0 if isinstance(value, str) else float(value)
                return {"constant": repr(number).replace("inf", "Infinity")}
            case Call("I" | "C", (inner,)) | Unary("+", inner):
                return self.node(inner)
            case Call("cut", (inner, _)):
                cut = Cut.of(expression)
                breaks = list(zip(cut.breaks, cut.closes_below, strict=True))
                return {"breaks": breaks, "operands": [self.node(inner)]}
            case Call("scale" | "center", (inner,)):
                scaling = self.schema.transforms[spell(expression)]
                assert isinstance(scaling, Scaling)
                steps = (inner, Constant(scaling.centre)), ("-",)
                return self.node(Chain((Chain(*steps), Constant(scaling.scale)), ("/",)))
            case Call(function, (inner,)) | Unary(function, inner):
                return {"function": function, "operands": [self.node(inner)]}
            case Chain(operands, operators):
                node: Node = {"operators": operators, "operands": list(map(self.node, operands))}
                if any(self.labels(operand) is not None for operand in operands):
                    node["equalPairs"] = self.equal_pairs(*operands)
                return node
        raise AssertionError(f"A fitted formula cannot hold {spell(expression)}.")

    def labels(self, expression: Expression) -> tuple[Level, ...] | None:
        """The labels whose positions an expression gives; None if it gives plain numbers."""
        match expression:
            case Name(name) if isinstance(found := self.schema.variables.get(name), Levels):
                return found.levels
            case Constant(str(text)):
                return (text,)
            case Call("I" | "C", (inner,)):
                return self.labels(inner)
            case Call("cut"):
                return Cut.of(expression).levels
        return None

    def equal_pairs(self, left: Expression, right: Expression) -> list[tuple[float, float]]:
        """The values for which two sides match, by the same loose rules as in Python."""
        first, second = self.labels(left), self.labels(right)
        if first is None or (second is not None and len(second) > len(first)):
            return [(a, b) for b, a in self.equal_pairs(right, left)]
        if second is not None:
            return [(at, own) for own, at in enumerate(find_levels(second, first)) if at >= 0]
        numbers = [n for n in map(as_number, first) if n is not None and np.isfinite(n)]
        found = find_levels(map(plain_level, numbers), first)
        return [(at, number) for at, number in zip(found, numbers, strict=True) if at >= 0]


def spline_pieces(spline: Spline) -> list[Node]:
    """Each stretch as a cubic about its origin. The first and the last are straight lines."""
    curve, knots = spline.curve(), sorted(set(spline.knots))

    def piece(origin: float, degree: int) -> Node:
        terms = [curve(origin, power) / factorial(power) for power in range(degree + 1)]
        return {"origin": origin, "columns": np.transpose(terms).tolist()}

    return [piece(knots[0], 1), *(piece(knot, 3) for knot in knots[:-1]), piece(knots[-1], 1)]
