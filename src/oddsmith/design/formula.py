"""A formula: a response and terms, expanded from the operators that combine terms."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from oddsmith.design import limits
from oddsmith.design.expressions import (
    Call,
    Chain,
    Constant,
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
from oddsmith.design.functions import BASES, FACTORS
from oddsmith.design.names import ArrayColumns, match_names
from oddsmith.design.parser import parse_sides
from oddsmith.errors import OddsmithError

Term = tuple[Expression, ...]  # the parts that are multiplied, in written order
_Terms = dict[frozenset[Expression], Term]  # a set of terms that keeps its order

_INTERCEPT: _Terms = {frozenset(): ()}


@dataclass(frozen=True)
class Formula:
    response: Expression
    terms: tuple[Term, ...]  # sorted stably by their number of parts
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    is_absorbed: bool = False  # there is no intercept, but something else does its work

    array_width: ClassVar[int | None] = None  # set by `of_array`

    @classmethod
    def of_array(cls, response: Name, width: int, intercept: bool) -> "Formula":
        """`response ~ x0 + x1 + ...`. A fit needs only their count, so the terms are put off."""
        formula = cls(response, (), intercept)
        vars(formula).update(array_width=width, is_plain=True)
        del vars(formula)["terms"]
        return formula

    if not TYPE_CHECKING:  # or any misspelt name would pass

        def __getattr__(self, name: str) -> tuple[Term, ...]:
            if name != "terms" or self.array_width is None:
                raise AttributeError(name)
            return vars(self).setdefault(name, tuple(zip(map(Name, self.predictors))))

    @property
    def n_terms(self) -> int:
        return len(self.terms) if self.array_width is None else self.array_width

    @property
    def spans_constant(self) -> bool:
        """Whether every factor can do without its reference level."""
        return self.intercept or self.is_absorbed

    def __str__(self) -> str:
        terms = [":".join(map(spell, term)) for term in self.terms]
        terms += [f"offset({spell(offset)})" for offset in self.offsets]
        terms = (terms or ["1"]) if self.spans_constant else ["0", *terms]
        return f"{spell(self.response)} ~ {' + '.join(terms)}"

    @cached_property
    def is_plain(self) -> bool:
        """Whether each term is just a column. An array may have 100,000, so that gets shortcuts."""
        return all(len(term) == 1 and type(term[0]) is Name for term in self.terms)

    @cached_property
    def parts(self) -> list[Expression]:
        """Each distinct part of the terms."""
        if self.is_plain:
            return [term[0] for term in self.terms]
        return list(dict.fromkeys(part for term in self.terms for part in term))

    @cached_property
    def predictors(self) -> list[str]:
        """The columns of the data that the terms use."""
        if self.array_width is not None:
            return list(ArrayColumns(self.array_width))
        return list(map(label, self.parts)) if self.is_plain else columns_in(*self.parts)

    def predictors_among(self, names: Collection[str]) -> list[str]:
        """Those of the predictors that are among these names, in their own order."""
        if self.array_width is None:
            return [name for name in self.predictors if name in names]
        at = ArrayColumns(self.array_width)
        return sorted((name for name in names if name in at), key=at.__getitem__)


def factor_columns(formula: Formula) -> list[str]:
    """The columns that stand alone in `C()`."""
    calls = (part for part in (formula.response, *formula.parts) if isinstance(part, Call))
    inner = (call.arguments[0] for call in calls if call.function == "C")
    return [part.name for part in inner if isinstance(part, Name)]


def term_label(term: Term) -> str:
    return ":".join(map(label, term))


@dataclass(frozen=True)
class Reading:
    """A formula, as it applies to one table."""

    formula: Formula
    spellings: dict[str, str]  # the data's name for each column that the formula names
    swept: frozenset[str]  # the columns that only '.' brought in


def read_formula(text: str, columns: Sequence[str], reserved: Iterable[str] = ()) -> Reading:
    """Parse and expand a formula. The `reserved` columns are left out of '.'."""
    left, right = parse_sides(text)
    spellings = match_names(columns_in(left, right), columns)
    written = {column: name for name, column in reversed(spellings.items())}
    first_spelling = {name: written[column] for name, column in spellings.items()}
    left, right = renamed(left, first_spelling), renamed(right, first_spelling)
    in_offsets = columns_in(*filter(_is_offset, walk(right)))
    taken = {*reserved, *(spellings[name] for name in [*columns_in(left), *in_offsets])}
    others = {written.get(column, column): column for column in columns if column not in taken}

    expansion = _Expansion([Name(name) for name in others])
    terms = expansion.apply(dict(_INTERCEPT), "+", right)
    ordered = sorted(filter(None, terms.values()), key=len)
    offsets = [term[0] for term in ordered if len(term) == 1 and _is_offset(term[0])]
    formula = Formula(
        left,
        tuple(term for term in ordered if len(term) > 1 or term[0] not in offsets),
        frozenset() in terms,
        tuple(offset.arguments[0] for offset in offsets if isinstance(offset, Call)),
    )
    check_formula(formula)
    swept = frozenset(formula.predictors) - spellings.keys()
    if len(set(columns)) < len(columns):
        match_names(swept, columns)
    return Reading(formula, others | spellings, swept)


def _is_offset(expression: Expression) -> bool:
    return isinstance(expression, Call) and expression.function == "offset"


def check_formula(formula: Formula) -> None:
    """Refuse expressions that stand where they have no meaning."""
    if (formula.response,) in formula.terms:
        raise OddsmithError(
            f"{label(formula.response)!r} is the response, so it cannot be a term too. Remove it."
        )
    allowed_outermost: list[tuple[Expression, tuple[str, ...]]]
    allowed_outermost = [(part, (*FACTORS, *BASES)) for part in formula.parts]
    allowed_outermost += [(formula.response, FACTORS), *((part, ()) for part in formula.offsets)]
    for outer, allowed in allowed_outermost:
        if not columns_in(outer):
            raise OddsmithError(f"{spell(outer)} names no column. Put a column's name in it.")
        for inner in walk(outer):
            match inner:
                case Call(function) if function in ("offset", *FACTORS, *BASES):
                    if inner is not outer or function not in allowed:
                        raise OddsmithError(
                            f"{spell(inner)} cannot stand there. Write it as a term of its own."
                        )
                case Dot():
                    raise OddsmithError(f"'.' cannot stand in {spell(outer)}. Name the columns.")
                case Chain(_, operators) if ":" in operators:
                    raise OddsmithError(f"':' cannot stand in {spell(outer)}. Multiply with '*'.")


@dataclass
class _Expansion:
    others: list[Name]
    steps: int = 0

    def count(self, steps: int) -> None:
        self.steps += steps
        if self.steps > limits.EXPANSION_STEPS:
            raise OddsmithError(
                f"Expanding the formula forms more than {limits.EXPANSION_STEPS:,} terms, counting "
                "repeats. Use fewer interactions, and write each once."
            )

    def apply(self, terms: _Terms, sign: str, expression: Expression) -> _Terms:
        """Add or remove an expression's terms. Adding 0 removes the intercept."""
        match expression:
            case Unary("+" | "-" as inner, operand):
                return self.apply(terms, "+" if inner == sign else "-", operand)
            case Chain(operands, ("+" | "-", *_) as operators) if (
                sign == "+" and terms == _INTERCEPT
            ):
                for operator, operand in zip(("+", *operators), operands, strict=True):
                    terms = self.apply(terms, operator, operand)
                return terms
            case Constant(0):
                return self.apply(terms, "+" if sign == "-" else "-", Constant(1))
        more = self.expand(expression)
        self.count(len(more))
        for key, term in more.items():
            if sign == "+":
                terms.setdefault(key, term)
            else:
                terms.pop(key, None)
        return _within_limit(terms)

    def expand(self, expression: Expression) -> _Terms:
        match expression:
            case Name() | Call():
                return {frozenset([expression]): (expression,)}
            case Dot():
                return {frozenset([name]): (name,) for name in self.others}
            case Constant(1):
                return dict(_INTERCEPT)
            case Constant(value):
                raise OddsmithError(
                    f"{value!r} is not a term. Put arithmetic inside I(), as in I(2 * x), "
                    "and an unusual column name in backticks."
                )
            case Chain(operands, ("+" | "-", *_) as operators):
                terms: _Terms = {}
                for operator, operand in zip(("+", *operators), operands, strict=True):
                    terms = self.apply(terms, operator, operand)
                return terms
            case Chain((base, exponent), ("**",)):
                return self.power(base, exponent)
            case Chain((first, *rest), ("*" | "/" | ":", *_) as operators):
                terms = self.expand(first)
                for operator, operand in zip(operators, rest, strict=True):
                    terms = self.combine(terms, operator, self.expand(operand))
                return terms
        raise OddsmithError(
            f"{spell(expression)} is not a term. To compute it, write I({spell(expression)})."
        )

    def power(self, base: Expression, exponent: Expression) -> _Terms:
        terms = self.expand(base)
        if len(terms) == 1 and not isinstance(base, Dot):
            power = f"{spell(base)}^{spell(exponent)}"
            raise OddsmithError(
                f"In a formula, {power} crosses a term with itself, which changes nothing. "
                f"For the power, write I({power})."
            )
        order = exponent.value if isinstance(exponent, Constant) else None
        if type(order) is not int or not 1 <= order <= limits.INTERACTION_ORDER:
            raise OddsmithError(
                f"The power {spell(exponent)} in the formula asks for interactions up to that "
                f"order. It must be a whole number from 1 to {limits.INTERACTION_ORDER}."
            )
        crossed = terms
        for _ in range(order - 1):
            crossed = self.combine(crossed, ":", terms)
        return crossed

    def combine(self, left: _Terms, operator: str, right: _Terms) -> _Terms:
        outer = list(left.values())
        if operator == "/":
            outer = [tuple(dict.fromkeys(part for term in outer for part in term))]
        terms = {} if operator == ":" else dict(left)
        if operator == "*":
            terms |= {key: term for key, term in right.items() if key not in terms}
        self.count(len(terms))
        for first in outer:
            self.count(len(right))
            for second in right.values():
                term = tuple(dict.fromkeys(first + second))
                if len(term) > limits.INTERACTION_ORDER:
                    raise OddsmithError(
                        f"The formula has an interaction of {len(term)} variables; the limit is "
                        f"{limits.INTERACTION_ORDER}. Use '+' between terms that need not interact."
                    )
                terms.setdefault(frozenset(term), term)
            _within_limit(terms)
        return terms


def _within_limit(terms: _Terms) -> _Terms:
    if len(terms) > limits.TERMS:
        raise OddsmithError(
            f"The formula expands to more than {limits.TERMS:,} terms. Use fewer interactions, "
            "or pass the columns as an array X."
        )
    return terms
