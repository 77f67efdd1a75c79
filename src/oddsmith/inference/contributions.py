"""What each variable adds to a row's linear predictor, against a typical row.

The predictor is a sum of terms. A term of one variable gives it all of its change. A term f of
the variables S is shared by Shapley's rule: with f(A) its value when those in A are the row's own
and the rest are typical, variable v gets

    sum over A in S without v of  |A|! (|S| - |A| - 1)! / |S|!  (f(A + v) - f(A)).

So the contributions and the typical row's predictor add up to the row's own.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd

from oddsmith.design.columns import Level
from oddsmith.design.encoding import part_values
from oddsmith.design.expressions import Expression, columns_in
from oddsmith.design.frame import Frame
from oddsmith.design.schema import Group
from oddsmith.engine.data.block import row_slices
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.errors import OddsmithError, listing
from oddsmith.inference.predictors import as_read, column_at, frame_at, held_values, inputs_of
from oddsmith.model.encoder import offset_terms
from oddsmith.model.model import Model
from oddsmith.model.prediction import Prediction

TYPICAL = "(typical)"

_MOST_SHARING = 10  # variables in a term; sharing it takes 2 ** this many evaluations
_MOST_NUMBERS = 200_000_000
_TILE_NUMBERS = 2_000_000


@dataclass(frozen=True)
class Summand:
    """The groups of columns, and the offsets, that hold just these variables."""

    variables: tuple[str, ...]
    groups: Sequence[Group]
    offsets: Sequence[Expression]

    def value(self, model: Model, frame: Frame) -> np.ndarray:
        """Its part in the predictors, (m, n); NaN where it has no value."""
        coef, schema = model.solution.coef, model.schema
        total = np.zeros((len(coef), frame.n_rows))
        with steady_arithmetic():
            for offset in self.offsets:
                total += part_values(schema, offset, frame, check=False)
            for group in self.groups:
                widths = [part.width for part in reversed(group.parts)]
                own = coef[:, group.start : group.start + group.width].reshape(-1, *widths, 1)
                for part in group.parts:  # the first varies fastest, so it has the last axis
                    values = part_values(schema, part.expression, frame, check=False)
                    if part.factor is not None:
                        codes = np.arange(len(part.factor.levels))
                        codes = (
                            np.delete(codes, part.factor.reference) if part.is_reduced else codes
                        )
                        values = np.where(values < 0, np.nan, values == codes[:, None])
                    own = (own * values).sum(axis=-2)
                total += own
        return total


def summands(model: Model) -> list[Summand]:
    found = defaultdict[frozenset[str], tuple[list, list]](lambda: ([], []))
    for group in model.schema.groups:
        found[frozenset(columns_in(*(part.expression for part in group.parts)))][0].append(group)
    for offset in offset_terms(model.schema, model.options):
        found[frozenset(columns_in(offset))][1].append(offset)
    return [Summand(tuple(sorted(names)), *own) for names, own in found.items()]


def require_plain_sum(model: Model, wanted: str) -> None:
    """Refuse a model whose predictor is not a finite sum over named variables."""
    if model.pictures is not None:
        raise OddsmithError(
            f"A model of images has no {wanted}. Save it, and use oddsmith predict."
        )
    if model.solution.separation is not None:
        raise OddsmithError(
            f"A separated fit has no {wanted}: it is infinite in {listing(model.infinite)}. "
            "Fit with firth=True or a ridge penalty."
        )


def coef_and_thresholds(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """As they are reported: any thresholds take the intercept's place."""
    coef = model.solution.coef.copy()
    if not model.response.threshold_names:
        return coef, np.zeros(0)
    coef[:, 0] = 0
    return coef, model.response.threshold_weights() @ model.solution.parameters


def contribution_table(
    model: Model, prediction: Prediction, at: Mapping[str, Level] | None = None
) -> pd.DataFrame:
    """A column for the typical row and one for each variable; under each class, if there are many.

    A row that the prediction leaves without a value has none here.
    """
    inputs = inputs_of(model)
    held = held_values(model, inputs, at or {})
    m, place = len(model.solution.coef), {name: k for k, name in enumerate(inputs, 1)}
    if (usable := prediction.frame) is None:
        raise OddsmithError('An average of levels has no shares to explain. Use unseen="nan".')
    if m * len(inputs) * len(prediction.index) > _MOST_NUMBERS:
        raise OddsmithError(
            f"The contributions of {len(inputs):,} variables to {len(prediction.index):,} rows "
            f"would be over {_MOST_NUMBERS:,} numbers. Explain fewer rows at a time."
        )
    shares = np.zeros((m, 1 + len(inputs), usable.n_rows))
    shares[:, 0] = coef_and_thresholds(model)[0][:, :1] if model.schema.formula.intercept else 0.0
    typical = frame_at(inputs, held, {"": [0.0]})
    for summand in summands(model):
        names, base = summand.variables, summand.value(model, typical)
        _check(names, base)
        shares[:, 0] += base
        width = max((group.width for group in summand.groups), default=1)
        for rows in row_slices(usable.n_rows, max(64, _TILE_NUMBERS // (m * width))):
            own = usable.rows(rows)
            usual = {n: column_at(inputs[n], np.full(own.n_rows, held[n])) for n in names}
            for size in range(1, len(names) + 1):
                for kept in combinations(names, size):
                    mixed = own.with_columns({n: usual[n] for n in names if n not in kept})
                    change = summand.value(model, mixed) - base
                    for name in names:
                        weight = _shapley(len(names), size, name in kept)
                        shares[:, place[name], rows] += weight * change
    shares[:, :, np.isnan(prediction.eta).any(axis=0)] = np.nan
    columns, labels = pd.Index([TYPICAL, *inputs]), model.response.predictor_labels
    if labels:
        columns = pd.MultiIndex.from_product([labels, columns], names=["class", None])
    values = prediction.spread(shares).reshape(len(columns), -1).T
    table = pd.DataFrame(values, prediction.index, columns)
    table.attrs["typical"] = {name: as_read(found, held[name]) for name, found in inputs.items()}
    return table


def _shapley(count: int, size: int, is_kept: bool) -> float:
    """The weight of a set of `size` of `count` variables, for one inside it or outside."""
    if is_kept:
        return 1 / (count * comb(count - 1, size - 1))
    return -1 / (count * comb(count - 1, size))


def _check(names: tuple[str, ...], typical: np.ndarray) -> None:
    if len(names) > _MOST_SHARING:
        raise OddsmithError(
            f"A term holds {len(names)} variables; at most {_MOST_SHARING} can share one. "
            "Compute it as a column of the data."
        )
    if not np.isfinite(typical).all():
        raise OddsmithError(
            f"The terms of {listing(names)} have no value at the typical row. Give another in at."
        )
