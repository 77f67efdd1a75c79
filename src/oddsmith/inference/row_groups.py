"""Training rows for a plot: a bounded sample, a few marks, and groups that single nobody out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.design.columns import Column, Labels, Numbers
from oddsmith.design.frame import Frame
from oddsmith.design.tables import MemoryTable, Table
from oddsmith.engine.data.threads import available_cores
from oddsmith.inference.predictors import Categories, Input
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows

SMALLEST_GROUP = 10  # rows
MOST_ROWS = 1_000_000
_MOST_MARKS = 3_000


@dataclass(frozen=True)
class PlottedRows:
    y: np.ndarray  # values, or class codes with 0 for the baseline
    weights: np.ndarray
    coordinates: np.ndarray  # (inputs, n): numbers, or positions among an input's levels
    smallest_group: int

    def rows(self, which: np.ndarray) -> "PlottedRows":
        coordinates = self.coordinates[:, which]
        return PlottedRows(self.y[which], self.weights[which], coordinates, self.smallest_group)


def _thinned(table: Table, share: float) -> Table:
    """About this share of the rows, the same ones however the table is cut into frames."""

    def thin(frame: Frame) -> Frame:
        return frame.rows(_scrambled(frame.position_array()) < share)

    return table if share >= 1 else table.changed(thin)


def in_memory(rows: Rows, share: float) -> Rows:
    """About this share of the rows, gathered from wherever they are."""

    def gathered(table: Table) -> Table:
        frames = _thinned(table, share).map_reduce(lambda frame: [frame], list.__add__)
        return MemoryTable(_joined(frames), available_cores())

    table, unfilled = gathered(rows.table), rows.unfilled and gathered(rows.unfilled)
    return Rows(table, table, rows.encoder, table.source(rows.encoder), unfilled)


def _joined(frames: list[Frame]) -> Frame:
    first, *rest = [frame for frame in frames if frame.n_rows] or frames
    if not rest:
        return first
    frames = [first, *rest]
    matrix = first.matrix and first.matrix.stacked([frame.matrix for frame in rest])  # type: ignore[misc]
    columns = {name: _joined_column([frame[name] for frame in frames]) for name in first.columns}
    positions = np.concatenate([frame.position_array() for frame in frames])
    return Frame(columns, positions, None, matrix, first.matrix_at)


def _joined_column(parts: list[Column]) -> Column:
    first = parts[0]
    if isinstance(first, Numbers):
        values = [part.values for part in parts if isinstance(part, Numbers)]
        return Numbers(np.concatenate(values), first.is_boolean)
    labels = [part.as_labels for part in parts]
    levels = tuple(dict.fromkeys(level for part in labels for level in part.levels))
    code_of = {level: code for code, level in enumerate(levels)}
    codes = [np.array([*map(code_of.get, part.levels), -1])[part.codes] for part in labels]
    return Labels(np.concatenate(codes), levels, first.is_declared)


def _scrambled(positions: np.ndarray) -> np.ndarray:
    """Numbers between 0 and 1 that follow no pattern in the rows' order (SplitMix64's mixing)."""
    bits = (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits / 2.0**64


def sample_of(model: Model, rows: Rows, inputs: Sequence[Input]) -> PlottedRows:
    encoder = rows.encoder

    def coordinate(found: Input, frame: Frame) -> np.ndarray:
        if isinstance(found, Categories):
            return found.positions(frame)
        return frame[found.name].values  # type: ignore[union-attr]

    def in_frame(frame: Frame) -> list[np.ndarray]:
        frame, y, weights = encoder.outcomes(frame)
        weights = np.ones(len(y)) if weights is None else weights
        return [np.array([y, weights, *(coordinate(found, frame) for found in inputs)], float)]

    table = _thinned(rows.table, MOST_ROWS / model.census.n_rows)
    columns = np.concatenate(table.map_reduce(in_frame, list.__add__), axis=1)
    y = columns[0].astype(int) if model.response.has_classes else columns[0]
    # A row of trials is split into its two outcomes, so a group takes twice as many.
    return PlottedRows(
        y, columns[1], columns[2:], SMALLEST_GROUP * (2 if model.options.trials else 1)
    )


def marked_rows(n_rows: int, priority: np.ndarray | None = None) -> np.ndarray:
    """Choose as many rows as stay legible: at random, but with those of highest priority."""
    if n_rows <= _MOST_MARKS:
        return np.arange(n_rows)
    drawn = np.random.default_rng(0).choice(n_rows, _MOST_MARKS, replace=False)
    if priority is None:
        return np.sort(drawn)
    return np.union1d(drawn, np.argpartition(-np.nan_to_num(priority), 50)[:50])


def grouped(x: np.ndarray, smallest: int, most: int) -> np.ndarray:
    """Number the rows by about `most` groups of neighbours in x, of at least `smallest` rows.

    Ties stay together. If there are too few rows for even one group, all get -1.
    """
    if len(x) < smallest:
        return np.full(len(x), -1)
    distinct, counts = np.unique(x, return_counts=True)
    return np.searchsorted(distinct[group_ends(np.cumsum(counts), smallest, most)], x)


def group_ends(reached: np.ndarray, smallest: float, most: int) -> list[int]:
    """Where each group but the last ends, given the running total of the rows."""
    size = smallest if len(reached) <= most else max(smallest, reached[-1] / most)
    ends, done = [], 0
    while (at := int(np.searchsorted(reached, done + size))) < len(reached):
        done = reached[at]
        if reached[-1] - done < max(smallest, size / 2):
            break
        ends.append(at)
    return ends


def group_means(groups: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The means of values of shape (..., n) in each group, of shape (..., groups)."""
    inside = groups >= 0
    groups, weights = groups[inside], weights[inside]
    totals = np.bincount(groups, weights)
    means = [np.bincount(groups, weights * row[inside]) / totals for row in np.atleast_2d(values)]
    return np.reshape(means, (*values.shape[:-1], len(totals)))
