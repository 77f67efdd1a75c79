"""The training rows of a fit. They are not copied, so they are checked before each reuse."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.design.columns import Numbers
from oddsmith.design.expressions import Name
from oddsmith.design.tables import MemoryTable, Table
from oddsmith.design.variables import Tally, tally
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.partitions import RowsGoneError
from oddsmith.engine.data.sources import Source, add_each, view
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.solvers.rank import ROUNDING
from oddsmith.errors import OddsmithError
from oddsmith.model.encoder import Encoder
from oddsmith.model.model import Model
from oddsmith.model.responses.interface import Response
from oddsmith.model.responses.kinds import response_of


@dataclass(frozen=True)
class Rows:
    given: Table  # with the rows that were dropped
    table: Table  # the rows used
    encoder: Encoder
    source: Source  # the blocks of `table`

    @property
    def response(self) -> Response:
        return response_of(self.encoder.schema, self.encoder.classes, self.encoder.options)


def limit_source(model: Model, source: Source) -> Source:
    """The blocks with the classes that separation rules out marked, as the fit saw them."""
    separation = model.solution.separation
    if separation is None:
        return source
    return view(source, lambda block: replace(block, allowed=separation.allowed(block)))


def require_unchanged(model: Model, rows: Rows) -> None:
    """Refuse rows that were edited in place after the fit."""
    family, coef = model.family, model.solution.coef

    def loss(block: Block) -> np.ndarray:
        found = family.loss(block, block.predictor(coef))
        return np.array([float(found.total), float(abs(found.slope).sum())])

    with steady_arithmetic():
        try:
            # Blocks hold copies of some columns, so those of the user's own table are made anew.
            is_shared = isinstance(rows.table, MemoryTable)
            source = rows.table.source(rows.encoder) if is_shared else rows.source
            found, sensitivity = limit_source(model, source).map_reduce(loss)
        except RowsGoneError:
            raise
        except OddsmithError:
            found = sensitivity = np.nan
        # Badly conditioned columns lose digits here that the fit, in its own basis, did not.
        sizes = to_host(abs(rows.source.sample(64).matrix.dense())).max(axis=0, initial=0)
        rounding = ROUNDING * (np.abs(coef) @ sizes).max() * sensitivity
    slack = 1e-9 * model.solution.loss + 1e-12 * model.null_loss + rounding
    if not abs(found - model.solution.loss) <= slack < np.inf:
        raise OddsmithError(
            "The training data has been changed since this model was fitted. "
            "Fit it again, or fit on a copy of the data."
        )


def with_variables(model: Model, rows: Rows) -> Model:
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
