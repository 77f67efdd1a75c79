"""Apply a model to new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeVar, get_args

import numpy as np
import pandas as pd

from oddsmith.design.columns import Column, Labels, Numbers, as_number
from oddsmith.design.encoding import encode, part_values, recode
from oddsmith.design.evaluation import evaluate_numbers, require_finite
from oddsmith.design.expressions import Name, columns_in
from oddsmith.design.frame import Frame
from oddsmith.design.variables import Levels, Range
from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import row_slices
from oddsmith.engine.data.matrix import Matrix
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.family import Family
from oddsmith.engine.solution import Solution
from oddsmith.errors import AliasWarning, OddsmithError, SeparationWarning, listing, warn
from oddsmith.model.census import missing_cells, suspect_array_columns
from oddsmith.model.encoder import offset_of, offset_terms
from oddsmith.model.imputation.filling import POOLED_LEVEL, Filling, emptied
from oddsmith.model.model import Model
from oddsmith.model.options import require_choice
from oddsmith.model.unseen_levels import averaged_design

Unseen = Literal["error", "nan", "pool", "average"]
T = TypeVar("T", pd.Series, pd.DataFrame)

_TIE = 1e-6  # along the separating direction, on which training margins are at least 1
DEPENDENCY_TOLERANCE = 1e-10


@dataclass(frozen=True)
class Prediction:
    """Linear predictors for the rows of a frame that have all their values."""

    family: Family
    index: pd.Index  # of all rows
    usable: np.ndarray  # positions
    matrix: Matrix  # of the usable rows, as are the rest
    eta: np.ndarray  # (m, n); NaN where aliasing leaves it undetermined
    allowed: np.ndarray | None  # (K, n): the classes that separation leaves possible
    filled: dict[str, Column] = field(default_factory=dict)  # missing where not filled
    frame: Frame | None = None  # the usable rows as they were read; None if a label was averaged

    def spread(self, values: np.ndarray) -> np.ndarray:
        """Put values of shape (..., usable rows) among all rows, with NaN for the rest."""
        spread = np.full((*values.shape[:-1], len(self.index)), np.nan)
        spread[..., self.usable] = values
        return spread

    def mean(self) -> np.ndarray:
        """The values, or the probabilities with the baseline's first, of the usable rows."""
        with np.errstate(all="ignore"):
            return self.family.mean(self.eta, self.allowed)

    @property
    def n_undetermined(self) -> int:
        return int(np.isnan(self.eta).any(axis=0).sum())

    @property
    def is_decided(self) -> np.ndarray:
        """The usable rows for which separation rules out some class."""
        if self.allowed is None:
            return np.zeros(len(self.usable), bool)
        return np.count_nonzero(~self.allowed, axis=0) > 0


def needed_columns(model: Model) -> list[str]:
    offsets = columns_in(*offset_terms(model.schema, model.options))
    return list(dict.fromkeys([*model.schema.formula.predictors, *offsets]))


def columns_to_read(model: Model) -> list[str]:
    """Those that new data must have. A filled model makes its indicators from them."""
    needed = needed_columns(model)
    return model.filling.sources(needed) if model.filling else needed


def predict_frame(model: Model, frame: Frame, unseen: Unseen = "error") -> Prediction:
    """With `unseen="nan"`, rows with new labels or impossible values count as missing."""
    require_choice("unseen", unseen, get_args(Unseen))
    with steady_arithmetic():
        frame, filled, averaged = _completed(model, frame, unseen)
        usable = np.flatnonzero(_is_usable(model, frame, unseen))
        complete = frame if len(usable) == frame.n_rows else frame.rows(usable)
        matrix, offset = (
            encode(model.schema, complete),
            offset_of(model.schema, model.options, complete),
        )
        if averaged := {
            name: mask[usable] for name, mask in averaged.items() if mask[usable].any()
        }:
            matrix = averaged_design(model.schema, complete, averaged)
        eta = _times(matrix, model.solution.coef) + (0 if offset is None else offset)
        eta[:, is_undetermined(model.solution, matrix)] = np.nan
        return Prediction(
            model.family,
            frame.labels(),
            usable,
            matrix,
            eta,
            possible_classes(model, matrix),
            filled,
            None if averaged else complete,
        )


def _completed(
    model: Model, frame: Frame, unseen: Unseen
) -> tuple[Frame, dict[str, Column], dict[str, np.ndarray]]:
    """The rows as the model reads them; what was put in their cells; and the cells to average."""
    filling, variables = model.filling or Filling(), model.schema.variables
    if unseen == "pool" and not model.options.min_count:
        raise OddsmithError(
            'unseen="pool" needs the rare levels pooled. Fit with min_count, or use "average".'
        )
    given = filling.marked(frame, variables)
    frame = as_trained(model, given, unseen)
    frame = filling.filled(frame, gaps := filling.gaps_in(given), variables)
    filled, averaged = {name: emptied(frame[name], ~mask) for name, mask in gaps.items()}, {}
    for name, found in variables.items():
        if unseen in ("error", "nan") or not isinstance(found, Levels):
            continue
        codes = frame[name].as_labels.codes
        if (is_new := (codes < 0) & ~given[name].missing()).any():
            shown = (*found.levels, "(average)")
            if unseen == "pool" and name in filling.rare:
                stand_in = shown.index(POOLED_LEVEL)
            else:
                stand_in, averaged[name] = len(found.levels), is_new
            filled[name] = Labels(
                np.select([is_new, gaps.get(name, False)], [stand_in, codes], -1), shown
            )
            # A cell to be averaged needs some level until then.
            known = np.where(is_new, stand_in % len(found.levels), codes)
            frame = frame.with_columns({name: Labels(known, found.levels)})
    return frame, filled, averaged


def filled_table(prediction: Prediction) -> pd.DataFrame:
    """The values that were put in, and nothing elsewhere, for the columns that had any."""

    def values(column: Column) -> np.ndarray:
        if isinstance(column, Numbers):
            return column.values
        return np.array([*column.levels, None], object)[column.codes]

    return pd.DataFrame({n: values(c) for n, c in prediction.filled.items()}, prediction.index)


def _noting_fills(result: T, prediction: Prediction) -> T:
    if prediction.filled:
        result.attrs["filled"] = {
            n: int((~c.missing()).sum()) for n, c in prediction.filled.items()
        }
    return result


def possible_classes(model: Model, matrix: Matrix) -> np.ndarray | None:
    """Under separation, the classes that lead along the separating direction; (K, n)."""
    if (separation := model.solution.separation) is None:
        return None
    along = _times(matrix, separation.direction[:, : matrix.n_columns])
    return model.family.possible(along, separation.direction, _TIE)


def warn_about(model: Model, prediction: Prediction) -> None:
    warn_of_rows(model, prediction.n_undetermined, int(prediction.is_decided.sum()))


def warn_of_rows(model: Model, undetermined: int, decided: int) -> None:
    if undetermined:
        warn(
            f"{undetermined:,} of the rows get no prediction: they break the exact relation that "
            f"{listing(model.aliased)} had with other columns in the training rows.",
            AliasWarning,
        )
    if decided:
        warn(
            f"{decided:,} of the rows get a probability of exactly 0 or 1, because the "
            "training rows were separated. That is overconfident; a fit with firth=True is not.",
            SeparationWarning,
        )


def outside_range(model: Model, frame: Frame) -> dict[str, np.ndarray]:
    """For each numeric column that has any, a mask of the rows beyond its training range."""
    masks = {}
    for name, found in model.schema.variables.items():
        if model.filling and name in model.filling.indicators:
            continue
        if isinstance(found, Range) and isinstance(column := frame[name], Numbers):
            masks[name] = (column.values < found.low) | (column.values > found.high)
    return {name: mask for name, mask in masks.items() if mask.any()}


def _times(matrix: Matrix, coef: np.ndarray) -> np.ndarray:
    coef = np.ascontiguousarray(coef)  # BLAS rounds differently for other layouts
    blocks = (matrix.rows(rows) for rows in row_slices(matrix.n_rows, matrix.block_rows))
    return np.concatenate([to_host(block.times(coef)) for block in blocks], axis=1)


def as_trained(model: Model, frame: Frame, unseen: Unseen) -> Frame:
    """Give each column the type that it had in training, and labels their spelling there."""
    return frame.with_columns(dict(_retyped(model, frame, unseen)))


def _retyped(model: Model, frame: Frame, unseen: Unseen) -> Iterator[tuple[str, Column]]:
    for name, found in model.schema.variables.items():
        if isinstance(found, Levels):
            checked_as = Name(name) if unseen == "error" else None
            codes = recode(frame[name].as_labels, found.levels, frame, checked_as)
            yield name, Labels(codes, found.levels)
        elif isinstance(column := frame.columns.get(name), Labels):
            numbers = np.array([*map(as_number, column.levels), None], dtype=float)[column.codes]
            (words,) = np.nonzero(np.isnan(numbers) & ~column.missing())
            if len(words) and unseen != "nan":
                raise OddsmithError(
                    f"Column {name!r} held numbers when the model was fitted, but has "
                    f"{column.levels[column.codes[words[0]]]!r} in {frame.describe_row(words[0])}. "
                    "Correct it, or make it missing."
                )
            yield name, Numbers(numbers, found.is_boolean)


def _is_usable(model: Model, frame: Frame, unseen: Unseen) -> np.ndarray:
    suspects = set(suspect_array_columns(frame))
    columns = [name for name in needed_columns(model) if name in frame.columns or name in suspects]
    is_usable = np.ones(frame.n_rows, bool)
    for mask in missing_cells(frame, columns).values():
        is_usable &= ~mask
    for name in filter(suspects.__contains__, columns):
        values = np.where(is_usable, evaluate_numbers(Name(name), frame, {}), 0)
        is_usable &= np.isfinite(
            values if unseen == "nan" else require_finite(values, Name(name), frame)
        )
    if unseen == "nan" and frame.matrix is None:
        for part in [*model.schema.formula.parts, *offset_terms(model.schema, model.options)]:
            values = part_values(model.schema, part, frame, check=False)
            is_usable &= values >= 0 if values.ndim == 1 else np.isfinite(values).all(axis=0)
    return is_usable


def is_undetermined(solution: Solution, matrix: Matrix) -> np.ndarray:
    dependencies = solution.dependencies
    breaks = np.zeros(matrix.n_rows, bool)
    (involved,) = np.nonzero(dependencies.any(axis=0))
    if len(involved):
        dependencies, matrix = dependencies[:, involved], matrix.columns(involved)
        for rows in row_slices(matrix.n_rows, max(64, 2_000_000 // len(involved))):
            values = to_host(matrix.rows(rows).dense()).T
            allowance = DEPENDENCY_TOLERANCE * (np.abs(dependencies) @ np.abs(values))
            breaks[rows] = (np.abs(dependencies @ values) > allowance).any(axis=0)
    return breaks


def probability_table(model: Model, prediction: Prediction) -> pd.DataFrame:
    response = model.response
    response.require(response.has_classes, "probabilities", "Use predict().")
    in_order = prediction.spread(prediction.mean())[response.in_label_order]
    table = pd.DataFrame(in_order.T, prediction.index, list(response.classes.labels))
    return _noting_fills(table, prediction)


def predicted_values(
    model: Model, prediction: Prediction, threshold: float | None = None
) -> pd.Series:
    """The expected value, or the likeliest class. A tie goes to the baseline."""
    response, mean = model.response, prediction.spread(prediction.mean())
    threshold = model.threshold(threshold)
    if not response.has_classes:
        return _noting_fills(pd.Series(mean[0], prediction.index, name=response.name), prediction)
    codes = (mean[1] > threshold).astype(int) if response.has_event else mean.argmax(axis=0)
    is_missing, coded = np.isnan(mean[0]), response.classes.coded
    labels = pd.array(coded) if is_missing.any() else pd.Index(coded).array
    values = labels.take(np.where(is_missing, -1, codes), allow_fill=True)
    return _noting_fills(pd.Series(values, prediction.index, name=response.name), prediction)
