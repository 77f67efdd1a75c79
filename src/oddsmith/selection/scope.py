"""A formula as units to choose among: which need which, their columns, and their formulas."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from oddsmith.design.expressions import Call, Chain, Constant, Expression, Name, columns_in, spell
from oddsmith.design.formula import Formula, Term, read_formula, term_label
from oddsmith.design.functions import BASES, basis_size, keyword_of, with_basis_size
from oddsmith.design.names import folded
from oddsmith.design.schema import Group, Schema
from oddsmith.design.transforms import Spline
from oddsmith.errors import OddsmithError, listing, suggestion
from oddsmith.selection.search_space import Subset

_MOST_UNITS = 1_000


@dataclass(frozen=True)
class Unit:
    term: Term
    degree: int | None = None  # of a `poly`; for an `ns`, 1 is its line and 2 its curve
    is_plain: bool = False  # whether it is shown as the variable itself

    @property
    def as_term(self) -> Term:
        """The term of a model in which this is the highest degree."""
        call = self.term[0]
        if isinstance(call, Call) and self.is_plain:
            return (_variable_of(call),)
        if isinstance(call, Call) and self.degree not in (None, _degree_of(call)):
            return (with_basis_size(call, self.degree or 0),)
        return self.term

    @cached_property
    def powers(self) -> Counter[Expression]:
        """The unit as a product of powers. It needs the units that divide it."""
        if self.degree is not None:
            return Counter({self.term[0]: self.degree})
        return sum(map(_powers, self.term), Counter())


def spellings(term: Term) -> set[str]:
    """The labels that a term of the scope may have in a sub-model."""
    degrees = range(1, 1 + ((len(term) == 1 and _degree_of(term[0])) or 0))
    units = [Unit(term), *(Unit(term, d, plain) for d in degrees for plain in (False, d == 1))]
    return {term_label(unit.as_term) for unit in units}


def _degree_of(part: Expression) -> int | None:
    if not isinstance(part, Call) or part.function not in BASES:
        return None
    return basis_size(part) if part.function == "poly" else min(basis_size(part), 2)


def _variable_of(call: Call) -> Expression:
    argument = call.arguments[0]
    return argument if isinstance(argument, Name | Call) else Call("I", (argument,))


def _powers(part: Expression) -> Counter[Expression]:
    match part:
        case Call("I", (Chain((base, Constant(power)), ("**",)),)) if (
            isinstance(power, int | float) and power >= 1 and power % 1 == 0
        ):
            return Counter({_bare(base): int(power)})
        case Call("I", (Chain(factors, signs),)) if set(signs) == {"*"} and len(set(factors)) == 1:
            return Counter({_bare(factors[0]): len(factors)})
    return Counter({_bare(part): _degree_of(part) or 1})


def _bare(part: Expression) -> Expression:
    return part.arguments[0] if isinstance(part, Call) and part.function == "I" else part


@dataclass(frozen=True)
class Recoded(Schema):
    """Each term coded as it would be beside only the terms that it needs."""

    own_groups: tuple[Group, ...]

    @cached_property
    def groups(self) -> list[Group]:
        return list(self.own_groups)


@dataclass(frozen=True)
class SplineFromLine(Spline):
    """Another basis of the same splines, whose first column is their straight line."""

    def __call__(self, x: np.ndarray) -> np.ndarray:
        low, high = self.knots[0], self.knots[-1]
        grid = np.concatenate([np.linspace(low, high, 200), self.knots])
        shares = np.linalg.lstsq(super().__call__(grid).T, grid - low)[0]
        others = np.delete(super().__call__(x), np.abs(shares).argmax(), axis=0)
        return np.vstack([(x - low) / (high - low), others])


class Scope:
    """The units of a schema, in the order written, but each after all that it needs."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.formula = schema, schema.formula
        if schema.factors and replace(schema, codes_as_r=False).groups != schema.groups:
            raise OddsmithError(
                "These terms cannot be searched, since the columns of one interaction depend on "
                "another. Add the lower-order term that they share, such as a for a:b + a:f."
            )
        written = list(_units_of(schema.formula))
        if len(written) > _MOST_UNITS:
            raise OddsmithError(
                f"The model has {len(written):,} terms; a search takes at most {_MOST_UNITS:,}. "
                "Use a lasso penalty to choose among so many."
            )
        sharing = defaultdict(list)
        for unit in written:
            sharing[next(iter(unit.powers))].append(unit)
        needs = {
            unit: [o for base in unit.powers for o in sharing[base] if o.powers < unit.powers]
            for unit in written
        }
        places: dict[Unit, int] = {}
        for unit in written:
            for earlier in [*sorted(needs[unit], key=lambda other: other.powers.total()), unit]:
                places.setdefault(earlier, len(places))
        self.units = list(places)
        self.requires = [frozenset(places[other] for other in needs[unit]) for unit in self.units]
        self.labels = [term_label(unit.as_term) for unit in self.units]

    def formula_of(self, subset: Iterable[int]) -> Formula:
        highest = {self.units[at].term: self.units[at].as_term for at in sorted(subset)}
        terms = (highest[term] for term in self.formula.terms if term in highest)
        return replace(self.formula, terms=tuple(dict.fromkeys(terms)))

    def with_needs(self, units: Iterable[int]) -> Subset:
        return frozenset(at for unit in units for at in (unit, *self.requires[unit]))

    def model_of(self, names: Iterable[str]) -> Subset:
        """The smallest model with these terms, given as labels, formula text or variables."""
        return self.with_needs(unit for name in names for unit in self._find(name))

    def _find(self, name: str) -> list[int]:
        if name in self.labels:
            return [self.labels.index(name)]
        places = {
            frozenset(spelling.as_term): at
            for at, unit in enumerate(self.units)
            for spelling in (unit, replace(unit, is_plain=False))
        }
        try:
            response, columns = spell(self.formula.response), self.formula.predictors
            columns = list(dict.fromkeys([*columns, *columns_in(self.formula.response)]))
            terms = read_formula(f"{response} ~ {name}", columns).formula.terms
        except OddsmithError:
            terms = ()
        if terms and all(frozenset(term) in places for term in terms):
            return [places[frozenset(term)] for term in terms]
        # A variable stands for the one term, such as C(x) or log(x), that it enters by.
        alone = [
            at
            for at, unit in enumerate(self.units)
            if list(map(folded, columns_in(*unit.term))) == [folded(name)] and not self.requires[at]
        ]
        if len(alone) == 1:
            return alone
        hint = suggestion(name, self.labels) or f" Its terms are {listing(self.labels, 20)}."
        if "," in name and "(" not in name:
            hint = ' Name each apart, as in keep=["a", "b"] or --keep a --keep b.'
        raise OddsmithError(f"keep names {name!r}, which is not a term of the model.{hint}")

    @cached_property
    def coding(self) -> Schema:
        """A schema in which dropping a term's columns is the same as dropping the term.

        That is the model's own, unless a term's coding leans on one that it does not need, as
        the second factor's does on the first when there is no intercept; or a spline offers its
        line.
        """
        old, lines = self.schema, {}
        for unit in self.units:
            spline = old.transforms.get(spell(unit.term[0])) if unit.degree == 2 else None
            if isinstance(spline, Spline):
                lines[spell(unit.term[0])] = SplineFromLine(spline.knots)
        groups = self._own_groups() if old.factors else None
        if not lines and (groups is None or groups == old.groups):
            return old
        transforms, groups = old.transforms | lines, groups or old.groups
        return Recoded(old.formula, old.factors, transforms, old.variables, tuple(groups))

    def _own_groups(self) -> list[Group]:
        groups, start = [], int(self.formula.intercept)
        for term in self.formula.terms:
            within = tuple(other for other in self.formula.terms if set(other) <= set(term))
            smallest = replace(self.schema, formula=replace(self.formula, terms=within))
            for group in smallest.groups:
                if group.term == term:
                    groups.append(replace(group, start=start))
                    start += group.width
        return groups

    @property
    def columns(self) -> list[np.ndarray]:
        """Each unit's columns in `coding`. The highest degree has all that are left."""
        found = []
        for unit in self.units:
            at, degree = self.coding.term_columns[unit.term], unit.degree
            is_last = degree is None or degree == _degree_of(unit.term[0])
            found.append(at[(degree or 1) - 1 : None if is_last else degree])
        return found


def _units_of(formula: Formula) -> Iterator[Unit]:
    lone = {term[0] for term in formula.terms if len(term) == 1}
    in_interactions = {part for term in formula.terms if len(term) > 1 for part in term}
    for term in formula.terms:
        call, degree = term[0], _degree_of(term[0]) if len(term) == 1 else None
        if degree is None or not isinstance(call, Call):
            yield Unit(term)
            continue
        # A first degree is the variable less a constant, which only an intercept can take up.
        is_plain = formula.intercept or bool(keyword_of(call, "raw"))
        is_plain &= _variable_of(call) not in lone and (degree > 1 or call not in in_interactions)
        if is_plain:
            lone.add(_variable_of(call))
        if is_plain or call.function == "poly":
            yield from (Unit(term, d, is_plain and d == 1) for d in range(1, degree + 1))
        else:
            yield Unit(term)
