"""A schema: a formula with all that was learned for it, and so the columns of the design."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from oddsmith.design import limits
from oddsmith.design.columns import Level
from oddsmith.design.expressions import Call, Expression, label, spell
from oddsmith.design.formula import Formula, Term, term_label
from oddsmith.design.functions import BASES, basis_size
from oddsmith.design.transforms import Transform
from oddsmith.design.variables import Variable
from oddsmith.errors import OddsmithError

INTERCEPT = "Intercept"


@dataclass(frozen=True)
class Factor:
    levels: tuple[Level, ...]
    reference: int = 0  # a position in `levels`


@dataclass(frozen=True, slots=True)
class Part:
    """One of the things that a group multiplies."""

    expression: Expression
    factor: Factor | None = None
    is_reduced: bool = False  # whether the factor's reference level has no column

    @property
    def is_basis(self) -> bool:
        return isinstance(self.expression, Call) and self.expression.function in BASES

    @property
    def width(self) -> int:
        if self.factor is not None:
            return len(self.factor.levels) - self.is_reduced
        return basis_size(self.expression) if self.is_basis else 1  # type: ignore[arg-type]

    @property
    def levels(self) -> list[Level]:
        """The levels that have columns."""
        assert self.factor is not None
        left_out = self.factor.reference if self.is_reduced else None
        return [level for at, level in enumerate(self.factor.levels) if at != left_out]

    def names(self) -> list[str]:
        name = label(self.expression)
        if self.factor is not None:
            return [f"{name}[{'T.' * self.is_reduced}{level}]" for level in self.levels]
        return [f"{name}[{k + 1}]" for k in range(self.width)] if self.is_basis else [name]


@dataclass(frozen=True, slots=True)
class Group:
    """Adjacent columns: the products of its parts' columns, the first part varying fastest.

    A term is one group, unless some of its lower-order terms are absent.
    """

    term: Term
    parts: tuple[Part, ...]
    start: int
    width: int

    def names(self) -> list[str]:
        combinations = product(*(part.names() for part in reversed(self.parts)))
        return [":".join(reversed(combination)) for combination in combinations]


@dataclass(frozen=True)
class Schema:
    formula: Formula
    factors: dict[str, Factor]  # by the spelling of the part
    transforms: dict[str, Transform]  # by the spelling of the call
    variables: dict[str, Variable]  # by column; columns of an array are described on demand
    # See `_always_reduced`. Models saved by 0.1.0 did not.
    codes_as_r: bool = field(default=False, kw_only=True)

    @property
    def is_plain(self) -> bool:
        """Whether the design is just the data's own numeric columns."""
        return self.formula.is_plain and not self.factors

    def factor_of(self, expression: Expression) -> Factor | None:
        return self.factors.get(spell(expression)) if self.factors else None

    @cached_property
    def groups(self) -> list[Group]:
        groups, start = [], int(self.formula.intercept)
        spanned: set[frozenset[Expression]] = (
            {frozenset()} if self.formula.spans_constant else set()
        )
        margins: set[frozenset[Expression]] = set()
        stands_for_intercept = not self.formula.spans_constant
        for term in self.formula.terms:
            factors = {part: factor for part in term if (factor := self.factor_of(part))}
            reduced: set[Expression] = set()
            if self.codes_as_r and self.factors and len(term) > 1:
                reduced = _always_reduced(term, list(factors)[stands_for_intercept:], margins)
            stands_for_intercept &= not factors
            for coding in _codings(term, list(factors), spanned, reduced) if factors else [{}]:
                parts = tuple(
                    Part(part, factors.get(part), coding.get(part, False))
                    for part in term
                    if part in coding or part not in factors
                )
                groups.append(Group(term, parts, start, prod(part.width for part in parts)))
                start += groups[-1].width
                if start > limits.COLUMNS:
                    raise OddsmithError(
                        f"With {term_label(term)}, the model has more than {limits.COLUMNS:,} "
                        "columns. Use fewer interactions, or merge rare levels."
                    )
            if self.factors:
                spanned.add(frozenset(term))
        return groups

    @cached_property
    def n_columns(self) -> int:
        if self.is_plain:
            return self.formula.intercept + self.formula.n_terms
        return self.formula.intercept + sum(group.width for group in self.groups)

    @cached_property
    def names(self) -> list[str]:
        """The name of each column of the design."""
        names = self.formula.predictors
        if not self.is_plain:
            names = [name for group in self.groups for name in group.names()]
        return [INTERCEPT] * self.formula.intercept + names

    @cached_property
    def term_columns(self) -> dict[Term, np.ndarray]:
        """The positions of each term's columns."""
        columns: dict[Term, list[int]] = {term: [] for term in self.formula.terms}
        for group in self.groups:
            columns[group.term] += range(group.start, group.start + group.width)
        return {term: np.array(at, dtype=int) for term, at in columns.items()}


_Coding = dict[Expression, bool]  # the factors present, and whether each is reduced


def _always_reduced(
    term: Term, factors: list[Expression], margins: set[frozenset[Expression]]
) -> set[Expression]:
    """R drops a factor's reference level if the rest of the term lies within an earlier term.

    So in `a:b + a:f`, where `a` and `b` are numbers, the reference level of `f` has no slope.
    `margins` are the earlier terms, whole and less each part; this term is added.
    """
    own = {part: frozenset(term) - {part} for part in term}
    reduced = {factor for factor in factors if own[factor] in margins}
    margins.update([frozenset(term), *own.values()])
    return reduced


def _codings(
    term: Term,
    factors: list[Expression],
    spanned: set[frozenset[Expression]],
    reduced: set[Expression],
) -> list[_Coding]:
    """Code a term's factors so that it spans what earlier terms do not, and nothing twice.

    A factor with all its levels is the reduced factor plus the factor left out. So a term is the
    sum of one piece for each subset of its factors; the new ones are joined where they can be.
    """
    numeric, codings = frozenset(term).difference(factors), list[_Coding]()
    for subset in _subsets(factors):
        if numeric.union(subset) not in spanned and reduced.issubset(subset):
            spanned.add(numeric.union(subset))
            codings = _joined(codings, dict.fromkeys(subset, True))
    return codings


def _subsets(factors: list[Expression]) -> Iterator[list[Expression]]:
    for chosen in sorted(product([True, False], repeat=len(factors)), key=sum):
        yield [factor for factor, is_in in zip(factors, chosen, strict=True) if is_in]


def _joined(codings: list[_Coding], new: _Coding) -> list[_Coding]:
    for old in codings:
        extra = new.items() - old.items()
        if len(new) == len(old) + 1 and len(extra) == 1:
            ((factor, is_reduced),) = extra
            if is_reduced:
                others = [coding for coding in codings if coding is not old]
                rejoined: list[_Coding] = []
                for coding in sorted([*others, new | {factor: False}], key=len):
                    rejoined = _joined(rejoined, coding)
                return rejoined
    return [*codings, new]
