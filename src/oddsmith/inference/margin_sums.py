"""The sums behind a marginal effect: its mean over the rows, and that mean's Jacobian."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from oddsmith.design.columns import Column, Labels, Level, Numbers
from oddsmith.design.encoding import assemble, part_values
from oddsmith.design.expressions import Expression, columns_in
from oddsmith.design.frame import Frame
from oddsmith.design.schema import Schema
from oddsmith.design.variables import Levels, Range
from oddsmith.engine.data.arrays import Array, like, to_host, zeros
from oddsmith.engine.data.block import Block, row_slices
from oddsmith.engine.data.matrix import Matrix
from oddsmith.engine.data.sources import add_each, view
from oddsmith.engine.data.threads import tree_reduce
from oddsmith.engine.progress import report_progress
from oddsmith.engine.row_sums import by_parameter
from oddsmith.inference.derivatives import derivative
from oddsmith.inference.estimates import Estimates
from oddsmith.model.encoder import offset_of
from oddsmith.model.model import Model
from oddsmith.model.prediction import possible_classes
from oddsmith.model.rows import Rows, limit_source

_TILE_NUMBERS = 1_000_000

_Values = dict[Expression, np.ndarray]


@dataclass(frozen=True)
class Slope:
    """The derivative in a numeric variable."""

    variable: str
    columns: dict[Expression, np.ndarray]  # of the design, for each part that has a slope in it


@dataclass(frozen=True)
class Switch:
    """The change from a reference level to each other level."""

    name: str
    levels: tuple[Level, ...] | None  # None for false and true
    reference: int
    parts: tuple[Expression, ...]  # those that change
    variable: str | None = None  # the column that is set; if absent, the one part is set itself

    def names(self) -> list[str]:
        if self.levels is None:
            return [self.name]
        return [f"{self.name}[T.{self.levels[at]}]" for at in self.others()]

    def others(self) -> list[int]:
        return [at for at in range(len(self.levels or (0, 1))) if at != self.reference]


@dataclass(frozen=True)
class Effect:
    """On the outcomes: a linear model's value, the event's probability, or every class's."""

    values: np.ndarray  # (outcomes,)
    jacobian: np.ndarray | None  # (outcomes, m p); None if the fit has no covariance
    is_unbounded: bool = False  # whether the change involves an infinite estimate

    def plus(self, other: "Effect", times: float = 1.0) -> "Effect":
        theirs = other.jacobian
        jacobian = None if theirs is None else self.jacobian + times * theirs
        is_unbounded = self.is_unbounded or other.is_unbounded
        return Effect(self.values + times * other.values, jacobian, is_unbounded)

    __add__ = plus


@dataclass(frozen=True)
class _Sensitivity:
    """How some rows' reported outcomes follow their m predictors, times the rows' weights."""

    model: Model
    mean: Array  # (J, n)
    weights: Array  # (n,), adding up to 1 over all rows

    def level(self) -> Array:
        return self._reported(self.mean)

    def gradient(self) -> Array:
        """Of the outcomes in the predictors and any thresholds: (outcomes, m + t, n)."""
        return self._reported(self.model.family.mean_derivative(self.mean))

    def along(self, slopes: Array) -> tuple[Array, Array]:
        """The outcomes' rate of change as the predictors move by `slopes`; and its gradient."""
        curvature = self.model.family.mean_curvature(self.mean, slopes)
        return (self.gradient()[:, : len(slopes)] * slopes).sum(axis=1), self._reported(curvature)

    def _reported(self, values: Array) -> Array:
        return values[self.model.response.reported] * self.weights


def _cells(model: Model) -> int:
    """How many derivatives the outcomes of one row have."""
    components = model.family.n_predictors + model.family.n_thresholds
    return components * (components + 1)


def _averaged(rows: Rows) -> Rows:
    """A pooled fit's completions; but where weights are ignored, so would their shares be."""
    return rows if rows.encoder.options.weight_kind == "precision" else rows.stacked


def plain_effects(model: Model, rows: Rows, columns: np.ndarray) -> Iterator[Effect]:
    """The slopes of columns that stand alone. All follow from the same few sums."""
    coef, response, total = model.solution.coef, model.response, model.census.n
    m, has_errors = len(coef), model.root is not None

    def sums(block: Block) -> tuple[Any, ...]:
        fitted = model.family.mean(block.predictor(coef), block.allowed)
        weights = zeros(fitted, (block.n_rows,)) + 1 / total
        is_weighted = response.options.weight_kind != "precision"
        found = _Sensitivity(model, fitted, block.weighted(weights) if is_weighted else weights)
        mean = to_host(found.gradient()[:, :m].sum(axis=2))
        if not has_errors:
            return mean, 0.0
        units = like(fitted, np.eye(m)[:, :, None])
        return mean, np.stack(
            [by_parameter(block.matrix, found.along(unit)[1], m) for unit in units]
        )

    source = view(limit_source(model, _averaged(rows).source), width=8 * _cells(model))
    mean, bends = source.map_reduce(sums, add_each)
    values = (estimates := Estimates.of(model)).by_predictor(estimates.values)
    for column in columns:
        jacobian = None
        if has_errors:
            jacobian = np.tensordot(coef[:, column], bends, 1)
            jacobian[:, :, column] += mean
            jacobian = jacobian.reshape(len(mean), -1)
        is_unbounded = not np.isfinite(values[:, column]).all()
        yield Effect(mean @ coef[:, column], jacobian, is_unbounded)


def worked_effects(model: Model, rows: Rows, changes: Sequence[Slope | Switch]) -> Iterator[Effect]:
    """The effects that need the design of changed rows."""
    yield from over_tiles(
        model, rows, lambda tile: tuple(each for c in changes for each in tile.effects(c))
    )


def over_tiles(
    model: Model, rows: Rows, sums: Callable[["Tile"], tuple[Any, ...]]
) -> tuple[Any, ...]:
    """Add up some sums over the rows, whose design is built a tile at a time."""
    encoder = replace(rows.encoder, groups=None)
    dense = sum(g.width for g in model.schema.groups if not any(part.factor for part in g.parts))
    tile_rows = max(256, _TILE_NUMBERS // (dense + 8 * _cells(model)))

    def in_tile(whole: Frame, some: slice) -> tuple[Any, ...]:
        report_progress("Averaging over the rows", some.start / max(whole.n_rows, 1))
        frame = whole.rows(some)
        # Rows count by their repeats or their sampling weights, but not by their precision.
        weights = None if model.options.weight_kind == "precision" else encoder.weights(frame)
        weights = (np.ones(frame.n_rows) if weights is None else weights) / model.census.n
        values = {p: part_values(model.schema, p, frame) for p in model.schema.formula.parts}
        offset = offset_of(model.schema, model.options, frame)
        return sums(Tile(model, frame, values, offset, weights))

    def in_frame(frame: Frame) -> tuple[Any, ...]:
        tiles = (in_tile(frame, some) for some in row_slices(frame.n_rows, tile_rows))
        return tree_reduce(tiles, add_each)

    return _averaged(rows).table.map_reduce(in_frame, add_each)


@dataclass(frozen=True)
class Tile:
    model: Model
    frame: Frame
    values: _Values
    offset: np.ndarray | None
    weights: np.ndarray

    def effects(self, change: Slope | Switch) -> Iterator[Effect]:
        if isinstance(change, Slope):
            yield self._slope(change)
            return
        before, pushed = self._level(self._switched(change, change.reference))
        for at in change.others():
            after, push = self._level(self._switched(change, at))
            yield replace(after.plus(before, -1), is_unbounded=_differs(push, pushed))

    def outcome_with(self, columns: dict[str, Column]) -> Effect:
        """The weighted sum of the outcomes, were these the rows' values.

        It is unbounded if the change takes a row to where an infinite estimate decides it.
        """
        schema, frame = self.model.schema, self.frame.with_columns(columns)
        parts = (part for part in self.values if not columns.keys().isdisjoint(columns_in(part)))
        changed = {part: part_values(schema, part, frame) for part in parts}
        moved = replace(self, offset=offset_of(schema, self.model.options, frame))
        effect, push = moved._level(changed)
        if push.size == 0:
            return effect
        is_counted = (self.weights > 0) & (np.abs(push) > 1e-9)
        pushed = self._push(self._design({}))
        return replace(effect, is_unbounded=_differs(push[is_counted], pushed[is_counted]))

    def _design(self, changed: _Values) -> Matrix:
        return assemble(self.model.schema, self.values | changed, self.frame.n_rows)

    def _respond(self, matrix: Matrix) -> _Sensitivity:
        model = self.model
        eta = matrix.times(model.solution.coef) + (0 if self.offset is None else self.offset)
        mean = model.family.mean(eta, possible_classes(model, matrix))
        return _Sensitivity(model, mean, self.weights)

    def _push(self, matrix: Matrix, mask: np.ndarray | float = 1.0) -> np.ndarray:
        """What the separating direction adds to the predictors."""
        separation = self.model.solution.separation
        return (
            np.zeros(0)
            if separation is None
            else matrix.times(separation.direction[:, : matrix.n_columns] * mask)
        )

    def _effect(self, values: np.ndarray, *routes: tuple[Matrix, np.ndarray, Any]) -> Effect:
        """Each route is a design, the gradient in its predictors, and a mask of its columns."""
        if self.model.root is None:
            return Effect(values.sum(axis=1), None)
        m = self.model.family.n_predictors
        jacobian = sum(by_parameter(matrix, rates, m) * mask for matrix, rates, mask in routes)
        return Effect(values.sum(axis=1), np.reshape(jacobian, (len(values), -1)))

    def _level(self, changed: _Values) -> tuple[Effect, np.ndarray]:
        matrix = self._design(changed)
        response = self._respond(matrix)
        effect = self._effect(response.level(), (matrix, response.gradient(), 1))
        return effect, self._push(matrix)

    def _slope(self, slope: Slope) -> Effect:
        """A column is linear in each of its parts, so its derivative is a sum over them."""
        schema, coef, matrix = self.model.schema, self.model.solution.coef, self._design({})
        response, rates = self._respond(matrix), []
        for part, columns in slope.columns.items():
            rate = derivative(part, slope.variable, self.frame, schema.transforms)
            mask = np.isin(np.arange(schema.n_columns), columns)
            rates.append((self._design({part: np.atleast_2d(rate)}), mask))
        # The parts' slopes may all but cancel, so they are added before anything multiplies them.
        values, gradient = response.along(sum(rate.times(coef * mask) for rate, mask in rates))
        direct = response.gradient()
        t = self.model.family.n_thresholds
        routes = [(rate, direct, np.pad(mask, (0, t))) for rate, mask in rates]
        effect = self._effect(values, (matrix, gradient, 1), *routes)
        return replace(effect, is_unbounded=any(self._push(*pair).any() for pair in rates))

    def _switched(self, switch: Switch, at: int) -> _Values:
        schema, n = self.model.schema, self.frame.n_rows
        if switch.variable is None:
            return {switch.parts[0]: np.full(n, at) if switch.levels else np.full((1, n), 1.0 * at)}
        frame = self.frame.with_columns({switch.variable: _constant(schema, switch, at, n)})
        return {part: part_values(schema, part, frame) for part in switch.parts}


def _constant(schema: Schema, switch: Switch, at: int, n_rows: int) -> Column:
    found = schema.variables[switch.variable or ""]
    if isinstance(found, Levels):
        return Labels(np.zeros(n_rows, int), ((switch.levels or ())[at],))
    assert isinstance(found, Range)
    value = at if switch.levels is None else switch.levels[at]
    return Numbers(np.full(n_rows, float(value)), found.is_boolean)


def _differs(first: np.ndarray, second: np.ndarray) -> bool:
    return not np.allclose(first, second, rtol=1e-9, atol=1e-9)
