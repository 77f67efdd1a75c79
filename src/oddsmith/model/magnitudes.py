"""Refuse numbers so large or so small that their squares cannot be computed.

No result depends on a column's units while sums of squares, and variances, stay within the range of
floating point. A fit shows when they may not have, so the rows are only measured then.
"""

import numpy as np

from oddsmith.design.variables import Range
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import Block
from oddsmith.engine.data.sources import view
from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows

_MOST_DIGITS = 140  # powers of ten; squares then leave room for their sum, and for their rounding
_USUAL = 1e60


def check_magnitudes(rows: Rows, model: Model | None = None) -> None:
    """Without a model, the solver has failed."""
    schema = rows.encoder.schema
    columns = (
        rows.source.sample(64).matrix.dense_columns if model is None else _doubtful_columns(model)
    )
    if model is not None and len(columns) == 0 and 1 / _USUAL < model.null_loss < _USUAL:
        return

    def largest(block: Block) -> np.ndarray:
        values = np.column_stack([to_host(block.y), to_host(block.matrix.columns(columns).dense())])
        return np.abs(values).max(axis=0, initial=0.0)

    sizes = view(rows.source, width=len(columns) + 1).map_reduce(
        largest, lambda a, b: np.fmax(a, b)
    )
    powers = np.log10(np.where(sizes > 0, sizes, 1))
    # A coefficient's size is that of the response over that of its column.
    if max(np.abs(powers).max(), np.abs(powers - powers[0]).max()) > _MOST_DIGITS + 1:
        at = int(np.abs(powers).argmax())
        name = schema.names[columns[at - 1]] if at else rows.response.name
        raise OddsmithError(
            f"The values of {name!r} are too {'large' if powers[at] > 0 else 'small'} to compute "
            f"with: the greatest in size is {sizes[at]:.3g}. Change its units, by multiplying it "
            f"by 1e{-round(powers[at])}; or, if that value is a slip, correct it."
        )


def _doubtful_columns(model: Model) -> np.ndarray:
    solution, schema = model.solution, model.schema
    if solution.root is None:  # there are no errors to go by, but the ranges are known
        return np.array(
            [
                schema.names.index(name)
                for name, found in schema.variables.items()
                if isinstance(found, Range)
                if 0 < max(-found.low, found.high) < 1 / _USUAL and name in schema.names
            ],
            dtype=int,
        )
    errors = np.abs(solution.root[: solution.coef.shape[1]]).max(axis=1, initial=0.0)
    return np.flatnonzero(~((errors > 1 / _USUAL) & (errors < _USUAL)))
