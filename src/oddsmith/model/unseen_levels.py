"""Score a label that the model does not know as the average of those that it does."""

from collections.abc import Mapping

import numpy as np

from oddsmith.design.columns import Labels
from oddsmith.design.encoding import encode
from oddsmith.design.expressions import columns_in
from oddsmith.design.frame import Frame
from oddsmith.design.schema import Schema
from oddsmith.design.variables import Levels
from oddsmith.engine.data.block import row_slices
from oddsmith.engine.data.matrix import DesignMatrix, Matrix

_MOST_ROWS = 200_000  # encoded at once


def averaged_design(schema: Schema, frame: Frame, unseen: Mapping[str, np.ndarray]) -> Matrix:
    """Each marked cell takes every level in turn, weighted by its share of the training rows."""
    X = np.array(encode(schema, frame).dense())
    for term, columns in schema.term_columns.items():
        used = columns_in(*term)
        if not (names := [name for name in used if name in unseen]):
            continue
        rows = np.flatnonzero(np.any([unseen[name] for name in names], axis=0))
        distinct = rows[:1] if len(used) == 1 else rows  # a factor alone has one average
        copies = int(np.prod([len(_shares(schema, name)) for name in names]))
        means = [
            _averages(schema, frame, distinct[some], {n: unseen[n] for n in names}, columns)
            for some in row_slices(len(distinct), max(1, _MOST_ROWS // copies // len(columns)))
        ]
        X[np.ix_(rows, columns)] = np.vstack(means)
    intercept = schema.formula.intercept
    return DesignMatrix.of(X[:, int(intercept) :], intercept=intercept)


def _shares(schema: Schema, name: str) -> np.ndarray:
    found = schema.variables[name]
    assert isinstance(found, Levels)
    return np.array(found.totals) / sum(found.totals)


def _averages(
    schema: Schema,
    frame: Frame,
    rows: np.ndarray,
    unseen: Mapping[str, np.ndarray],
    columns: np.ndarray,
) -> np.ndarray:
    owners, weights, frame = np.arange(len(rows)), np.ones(len(rows)), frame.rows(rows)
    for name, mask in unseen.items():
        shares, is_unseen = _shares(schema, name), mask[rows][owners]
        copied = np.repeat(np.arange(len(owners)), np.where(is_unseen, len(shares), 1))
        owners, weights, frame = owners[copied], weights[copied], frame.rows(copied)
        own, each = frame[name].as_labels, np.tile(np.arange(len(shares)), is_unseen.sum())
        codes = own.codes.copy()
        codes[is_unseen[copied]] = each
        weights[is_unseen[copied]] *= shares[each]
        frame = frame.with_columns({name: Labels(codes, own.levels)})
    values = encode(schema, frame).columns(columns).dense() * weights[:, None]
    return np.add.reduceat(values, np.searchsorted(owners, np.arange(len(rows))))
