"""A design with a column for every level of each factor, so that a penalty treats them alike.

It spans the same predictors as the model's own design, which leaves reference levels out. To carry
coefficients back, both are written in common columns: the products of a term's numbers with levels
other than the references. A reference level's column is 1 less those of the other levels.
"""

from functools import cached_property
from itertools import product
from math import prod

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from oddsmith.design.expressions import Expression
from oddsmith.design.schema import Group, Part, Schema


class AllLevels(Schema):
    @cached_property
    def groups(self) -> list[Group]:
        groups, start = [], int(self.formula.intercept)
        for term in self.formula.terms:
            parts = tuple(Part(part, self.factor_of(part)) for part in term)
            groups.append(Group(term, parts, start, prod(part.width for part in parts)))
            start += groups[-1].width
        return groups

    @property
    def level_sets(self) -> list[np.ndarray]:
        """The columns that split one product of numbers by levels, for each such product."""
        sets = []
        for group in self.groups:
            if axes := [at for at, part in enumerate(group.parts) if part.factor]:
                by_level = np.moveaxis(_positions(group), axes, range(-len(axes), 0))
                sets += list(by_level.reshape(-1, prod(by_level.shape[-len(axes) :])))
        return sets


def with_all_levels(schema: Schema) -> AllLevels:
    return AllLevels(schema.formula, schema.factors, schema.transforms, schema.variables)


class LevelMap:
    """Carries coefficients of shape (k, columns) from a design with all levels to the model's."""

    def __init__(self, all_levels: AllLevels, schema: Schema) -> None:
        common: dict[frozenset[tuple[Expression, int]], int] = {}
        own = _in_common_columns(schema, common)
        self._all, self._own = _in_common_columns(all_levels, common), splu(own)

    def __call__(self, coef: np.ndarray) -> np.ndarray:
        return self._own.solve(self._all @ coef.T).T + 0.0  # the sum turns -0 into 0


def _positions(group: Group) -> np.ndarray:
    """The group's columns, with an axis for each part."""
    columns = np.arange(group.start, group.start + group.width)
    return columns.reshape([part.width for part in group.parts], order="F")


def _in_common_columns(
    schema: Schema, common: dict[frozenset[tuple[Expression, int]], int]
) -> sparse.csc_array:
    """Each column of the design as a sum of the common ones, which are numbered as they are met."""
    cells = [(common.setdefault(frozenset(), 0), 0, 1.0)] if schema.formula.intercept else []
    for group in schema.groups:
        sums = [_part_in_common(part) for part in reversed(group.parts)]
        for column, chosen in enumerate(product(*sums), group.start):
            for pieces in product(*chosen):
                key = frozenset(piece for piece, _ in pieces if piece)
                sign = prod(sign for _, sign in pieces)
                cells.append((common.setdefault(key, len(common)), column, sign))
    rows, columns, signs = zip(*cells, strict=True)
    return sparse.csc_array((signs, (rows, columns)), (len(common), schema.n_columns), float)


def _part_in_common(part: Part) -> list[list[tuple[tuple[Expression, int] | None, float]]]:
    """For each of a part's columns, the common ones that it sums and their signs. None is 1."""
    if part.factor is None:
        return [[((part.expression, k), 1.0)] for k in range(part.width)]
    reference = part.factor.reference
    others = [(part.expression, k) for k in range(len(part.factor.levels)) if k != reference]
    sums: list[list[tuple[tuple[Expression, int] | None, float]]] = [[(key, 1.0)] for key in others]
    if not part.is_reduced:
        sums.insert(reference, [(None, 1.0), *((key, -1.0) for key in others)])
    return sums
