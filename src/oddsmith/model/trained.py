"""A model with its training rows, if it still has them.

The rows are not copied, so they are checked for edits before each reuse. A plain fit needs no
record for that: its gradient is zero in every column, and an edit to any column moves it. Other
fits take a digest of every column that they may read, at the cost of one pass.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar
from zlib import crc32

import numpy as np

from oddsmith.design.columns import Numbers
from oddsmith.design.expressions import Name
from oddsmith.design.frame import Frame
from oddsmith.design.tables import DeviceTable, MemoryTable
from oddsmith.design.variables import Tally, tally
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import Block, row_slices
from oddsmith.engine.data.partitions import RowsGoneError
from oddsmith.engine.data.sources import add_each
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.solvers.rank import ROUNDING
from oddsmith.engine.solvers.separating_sets import smallest_separating
from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows, limit_source

T = TypeVar("T")

_LEAST_SHIFT = 1e-4  # standard errors: an edit that moves the estimates less goes unnoticed


class Trained:
    def __init__(self, model: Model, rows: Rows | None = None) -> None:
        self.model, self.rows = model, rows
        self._digest = None if rows is None or _is_plain(model, rows) else _digest(rows)
        self._results: dict[Callable[..., Any], Any] = {}

    def once(self, compute: Callable[["Trained"], T]) -> T:
        """`compute(self)`, kept for all later outputs of this fit."""
        if compute not in self._results:
            self._results[compute] = compute(self)
        return self._results[compute]

    @cached_property
    def described(self) -> Model:
        """The model with what fitting does not wait for: an array's ranges, and what separates."""
        if self.rows is None or self.model.pictures:  # nothing shows the range of each pixel
            return self.model
        return _with_separating(_with_variables(self.model, self.rows), self.rows)

    def rows_for(self, purpose: str) -> Rows:
        """The training rows, checked to be as they were fitted."""
        model, rows = self.model, self.rows
        if model.adjustments:
            raise OddsmithError(
                f"{purpose} needs the training rows, which a {model.adjustments[-1].kind} model "
                "does not hold. Use the fit that it was made from, or new rows."
            )
        if rows is None:
            raise OddsmithError(
                f"{purpose} needs the training rows, which a saved or pickled model does not "
                "hold. Fit the model again from its data."
            )
        if not (
            _still_fits(model, rows) if self._digest is None else _digest(rows) == self._digest
        ):
            raise OddsmithError(
                "The training data has been changed since this model was fitted. "
                "Fit it again, or fit on a copy of the data."
            )
        return rows


def _is_plain(model: Model, rows: Rows) -> bool:
    """Whether the estimates maximise a likelihood that holds every value that may be read."""
    options, solution = model.options, model.solution
    reads_more = model.selected or options.cluster or rows.given is not rows.table
    is_degenerate = solution.separation or len(solution.aliased) or solution.loss == 0
    return not (reads_more or is_degenerate or options.penalty or options.firth)


def _digest(rows: Rows) -> list[int] | None:
    """None for rows on disk or on a cluster, which are the fit's own copy."""
    if not isinstance(rows.given, MemoryTable | DeviceTable):
        return None
    frame = rows.given.frame
    stored = (c.values if isinstance(c, Numbers) else c.codes for c in frame.columns.values())
    return [*map(_checksum, stored), *_array_checksums(frame)]


def _array_checksums(frame: Frame) -> list[int]:
    """Each block's columns are first summed with uneven weights, which is far quicker."""
    if frame.matrix is None:
        return []
    checksums, size = [], frame.matrix.block_rows
    weights = 2 + np.sin(np.arange(min(size, frame.n_rows)))[None]
    with steady_arithmetic():
        for some in row_slices(frame.n_rows, size):
            block = frame.matrix.rows(some)
            sums = to_host(block.transposed_times(weights[:, : block.n_rows]))[0]
            (gaps,) = np.nonzero(~np.isfinite(sums))
            checksums.append(_checksum(sums))
            checksums += [_checksum(block.columns(gaps).dense())] if len(gaps) else []
    return checksums


def _checksum(values: np.ndarray) -> int:
    return crc32(np.ascontiguousarray(to_host(values)).data)


def _still_fits(model: Model, rows: Rows) -> bool:
    """Whether the rows give the loss that they gave; and, for a plain fit, still no gradient."""
    family, solution, coef = model.family, model.solution, model.solution.coef

    def sums(block: Block) -> tuple[float, float, np.ndarray]:
        found = family.loss(block, block.predictor(coef))
        gradient = to_host(block.matrix.transposed_times(found.slope))
        return float(found.total), float(abs(found.slope).sum()), gradient

    with steady_arithmetic():
        try:
            # Blocks hold copies of some columns, so those of the user's own table are made anew.
            is_shared = isinstance(rows.table, MemoryTable)
            source = rows.table.source(rows.encoder) if is_shared else rows.source
            loss, sensitivity, gradient = limit_source(model, source).map_reduce(sums, add_each)
        except RowsGoneError:
            raise
        except OddsmithError:
            return False
        # Badly conditioned columns lose digits here that the fit, in its own basis, did not.
        sizes = to_host(abs(rows.source.sample(64).matrix.dense())).max(axis=0, initial=0)
        rounding = ROUNDING * (np.abs(coef) @ sizes).max()  # of a linear predictor
        slack = 1e-9 * solution.loss + 1e-12 * model.null_loss + rounding * sensitivity
        if not abs(loss - solution.loss) <= slack < np.inf:
            return False
        if solution.root is None or not _is_plain(model, rows):
            return True
        root, reach = solution.root[: coef.size], np.sqrt(model.census.mean_weight * source.n_rows)
        lost = ROUNDING * sensitivity * np.linalg.norm(np.tile(sizes, len(coef)) @ np.abs(root))
        # The solver stops within 1e-7 of each predictor.
        allowed = model.sigma * (_LEAST_SHIFT + 1e-7 * reach) + rounding * reach + lost
        return not np.linalg.norm(gradient.ravel() @ root) > allowed


def _with_separating(model: Model, rows: Rows) -> Model:
    if (separation := model.solution.separation) is None:
        return model
    groups = list(model.schema.term_columns.values())
    try:
        with steady_arithmetic():
            found = smallest_separating(rows.source, model.family, separation, groups)
    except RowsGoneError:
        return model
    names = {model.schema.names[at] for group in found for at in groups[group]}
    return replace(model, separating=tuple(name for name in model.infinite if name in names))


def _with_variables(model: Model, rows: Rows) -> Model:
    """Describe the columns of an array too. That takes a pass, so a fit puts it off."""
    schema = model.schema
    if len(schema.variables) == len(schema.formula.predictors):
        return model
    plain = {
        group.start: part.name
        for group in schema.groups
        if len(group.parts) == 1 and isinstance(part := group.parts[0].expression, Name)
        if part.name not in schema.variables
    }
    layout = rows.source.sample(64).matrix
    columns = np.intersect1d(list(plain), layout.dense_columns)  # sparse ones are left undescribed
    if len(columns) == 0:
        return model

    def in_block(block: Block) -> tuple[Tally, ...]:
        values = np.ascontiguousarray(to_host(block.matrix.columns(columns).dense()).T)
        weights = None if block.weights is None else to_host(block.weights)
        return tuple(tally(Numbers(column), weights) for column in values)

    try:
        tallies = rows.source.map_reduce(in_block, add_each)
    except RowsGoneError:
        return model  # a fit outlives its cluster, and can do without the ranges
    found = {plain[at]: seen.finished() for at, seen in zip(columns.tolist(), tallies, strict=True)}
    return replace(model, schema=replace(schema, variables=schema.variables | found))
