"""Predictions along one input or over two, and the observed outcomes to show beside them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from oddsmith.design.columns import Level
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.prediction_intervals import prediction_bounds
from oddsmith.inference.predictors import Categories, Input, Setting, as_read, frame_at
from oddsmith.inference.row_groups import PlottedRows, group_means, grouped, in_memory, marked_rows
from oddsmith.inference.standardised import mean_bounds, standardised_means
from oddsmith.inference.variable_effects import Change, Combine, change_figures
from oddsmith.model.model import Model
from oddsmith.model.prediction import predict_frame
from oddsmith.model.rows import Rows

_CURVE_POINTS = 160
_AVERAGED_POINTS = 60  # each takes a pass over the rows
_AVERAGED_NUMBERS = 500_000  # in the design of the rows that a curve averages over
_FEWEST_AVERAGED = 500  # rows
_SURFACE_POINTS = 200  # along each side
_SURFACE_NUMBERS = 10_000_000  # wide models get a coarser grid
_RULED_OUT = 1e3  # how far below the others separation puts a class's score
_FEW_GROUPS, _MANY_GROUPS = 10, 25


@dataclass(frozen=True)
class Curve:
    """Values of shape (K, points), the baseline first; a linear model has one row."""

    x: np.ndarray  # numbers, or positions among the levels
    values: np.ndarray
    low: np.ndarray  # NaN where there is no interval
    high: np.ndarray


@dataclass(frozen=True)
class ProbabilityGrid:
    x: np.ndarray
    y: np.ndarray
    probabilities: np.ndarray  # (K, len(y), len(x)), the baseline first
    leads: np.ndarray  # the same shape: each class's log-odds against its strongest rival


@dataclass(frozen=True)
class Observed:
    """Single rows, or the means of groups of them."""

    coordinates: np.ndarray  # (inputs, marks)
    outcomes: np.ndarray  # (K, marks): the share of each class; or (1, marks): values
    out_of: int  # rows


def single_rows(model: Model, sample: PlottedRows) -> Observed:
    # A rare class would vanish from a random choice.
    rarity = 1 / np.bincount(sample.y)[sample.y] if model.response.has_classes else None
    marked = sample.rows(marked_rows(len(sample.y), rarity))
    return Observed(marked.coordinates, model.family.observed(marked.y), len(sample.y))


def groups_along(model: Model, sample: PlottedRows, along: Input) -> Observed:
    """Group the rows by their first coordinate. Different levels are never pooled."""
    x, least = sample.coordinates[0], sample.smallest_group
    if isinstance(along, Categories):
        is_large = np.bincount(x.astype(int)) >= least
        groups = np.where(is_large, np.cumsum(is_large) - 1, -1)[x.astype(int)]
    else:
        groups = grouped(x, least, _FEW_GROUPS if len(x) < 5_000 else _MANY_GROUPS)
    return _means(model, sample, groups)


def groups_over(model: Model, sample: PlottedRows) -> Observed:
    """Cut the rows into strips by their first coordinate, and each strip by their second."""
    (x, y), least = sample.coordinates, sample.smallest_group
    most = int(np.clip(np.sqrt(len(x) / least), 1, 12))
    strips, groups = grouped(x, least, most), np.full(len(x), -1)
    for strip in range(strips.max() + 1):
        inside = strips == strip
        groups[inside] = groups.max() + 1 + grouped(y[inside], least, most)
    return _means(model, sample, groups)


def _means(model: Model, sample: PlottedRows, groups: np.ndarray) -> Observed:
    coordinates = group_means(groups, sample.weights, sample.coordinates)
    outcomes = group_means(groups, sample.weights, model.family.observed(sample.y))
    return Observed(coordinates, outcomes, len(sample.y))


def split_by(
    by: Input, held: Setting, sample: PlottedRows | None, most: int
) -> list[tuple[Level, Setting, PlottedRows | None]]:
    """A setting for a few values of `by`, with the rows whose second coordinate is nearest."""
    values = by.values[:most] if isinstance(by, Categories) else by.landmarks
    parts: list[PlottedRows | None] = [None] * len(values)
    if sample is not None:
        nearest = sample.coordinates[1]
        if not isinstance(by, Categories):
            nearest = np.searchsorted(np.convolve(values, [0.5, 0.5])[1:-1], nearest)
        parts = [sample.rows(nearest == at) for at in range(len(values))]
    cases = zip(values, parts, strict=True)
    return [(as_read(by, value), held | {by.name: value}, part) for value, part in cases]


def curve(
    model: Model, inputs: Mapping[str, Input], held: Setting, along: Input, level: float
) -> Curve:
    """With every other input held."""
    x, values = _places(along, _CURVE_POINTS)
    prediction = predict_frame(model, frame_at(inputs, held, {along.name: values}), "nan")
    if model.root is not None:
        order = np.argsort(model.response.in_label_order)
        return Curve(x, *(bound[order] for bound in prediction_bounds(model, prediction, level)))
    fitted = prediction.spread(prediction.mean())
    return Curve(x, fitted, fitted * np.nan, fitted * np.nan)


def _places(along: Input, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Places along the x axis, and the input's value at each."""
    if isinstance(along, Categories):
        return np.arange(len(along.levels), dtype=float), np.array(along.values)
    x = np.linspace(along.low, along.high, points)
    return x, x


def rows_to_average(model: Model, rows: Rows) -> tuple[Rows, bool]:
    """All the rows or, if there are too many, a sample; and whether it is one."""
    most = max(_FEWEST_AVERAGED, _AVERAGED_NUMBERS // max(model.solution.coef.size, 10))
    return in_memory(rows, most / model.census.n_rows), most < model.census.n_rows


def standardised_curves(
    model: Model, rows: Rows, along: Input, by: Input | None, level: float
) -> list[Curve]:
    """A curve over the rows of each level of `by`, or over all rows at each of its landmarks."""
    x, values = _places(along, _AVERAGED_POINTS)
    inputs = {found.name: found for found in (along, by) if found}
    settings = [{along.name: value} for value in values]
    if by is None or isinstance(by, Categories):
        groups = standardised_means(model, rows, inputs, settings, by)
    else:
        crossed = ([each | {by.name: value} for each in settings] for value in by.landmarks)
        groups = [standardised_means(model, rows, inputs, own)[0] for own in crossed]
    curves, reported = [], model.response.reported
    for means in groups:
        figures = np.full((3, max(reported) + 1, len(x)), np.nan)
        bounds = mean_bounds(Estimates.of(model), means, level)
        figures[:, reported] = np.transpose([means.values, *bounds], (0, 2, 1))
        curves.append(Curve(x, *figures))
    return curves


def curve_against(
    model: Model,
    inputs: Mapping[str, Input],
    at: Setting,
    along: Input,
    versus: float,
    combine: Combine,
) -> Curve:
    """Effects on the coefficients' scale, with a row for each linear predictor."""
    x, values = _places(along, _AVERAGED_POINTS)
    if not isinstance(along, Categories):
        x = values = np.union1d(values, [versus])
    changes = [Change(value, versus, at) for value in values]
    found = change_figures(model, inputs, along.name, changes, combine)
    return Curve(x, found["estimate"], found["low"], found["high"])


def surface(
    model: Model, inputs: Mapping[str, Input], held: Setting, across: Input, up: Input
) -> ProbabilityGrid:
    points = int(np.clip(np.sqrt(_SURFACE_NUMBERS / len(inputs)), 12, _SURFACE_POINTS))
    (x, x_values), (y, y_values) = _side(across, points), _side(up, points)
    varied = {across.name: np.tile(x_values, points), up.name: np.repeat(y_values, points)}
    prediction = predict_frame(model, frame_at(inputs, held, varied), "nan")
    scores = model.family.scores(prediction.eta)
    if prediction.allowed is not None:
        scores = np.where(prediction.allowed, scores, scores - _RULED_OUT)
    second, first = np.sort(scores, axis=0)[-2:]
    leads = scores - np.where(scores == first, second, first)
    probabilities, leads = (
        prediction.spread(values).reshape(-1, points, points)
        for values in (prediction.mean(), leads)
    )
    return ProbabilityGrid(x, y, probabilities, leads)


def _side(found: Input, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Places along one side of the plot, and the input's value at each."""
    if isinstance(found, Categories):
        places = np.linspace(-0.499, len(found.levels) - 0.501, points)
        return places, np.array(found.values)[np.round(places).astype(int)]
    margin = 0.04 * (found.high - found.low) or 0.5
    places = np.linspace(found.low - margin, found.high + margin, points)
    return places, places
