"""Build the design matrix of a frame: integer codes for all but the smallest factors."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, product
from math import prod
from operator import mul

import numpy as np

from oddsmith.design.columns import Labels, Level, find_levels
from oddsmith.design.deferred import StoredNumbers
from oddsmith.design.evaluation import evaluate, evaluate_basis, evaluate_numbers, require_finite
from oddsmith.design.expressions import Call, Expression, Name, columns_in
from oddsmith.design.frame import Frame
from oddsmith.design.names import ArrayColumns
from oddsmith.design.schema import Group, Part, Schema
from oddsmith.engine.data.matrix import Coded, DesignMatrix, Matrix
from oddsmith.errors import OddsmithError, listing, suggestion

_MOST_DUMMIES = 3  # so few columns are multiplied faster than their codes are counted
_COSTLY_COPY = 4_000_000  # cells of a design; beyond it, copying them takes longer than that saves


class UnseenLevelError(OddsmithError):
    """New data has a label that the training rows did not."""


def encode(schema: Schema, frame: Frame) -> Matrix:
    """The frame must have no missing values. Any other value that is no good is an error."""
    if frame.matrix is not None and (columns := _columns_of_array(schema, frame)) is not None:
        return frame.matrix.columns(columns)
    stored = _stored_terms(schema, frame)
    parts = schema.formula.parts
    if stored:
        others = (group for group in schema.groups if group.start not in stored)
        needed = {part.expression for group in others for part in group.parts}
        parts = [part for part in parts if part in needed]
    values = {part: part_values(schema, part, frame) for part in parts}
    if frame.is_part or stored:
        return _filled(schema, values, frame.n_rows, stored)
    return assemble(schema, values, frame.n_rows)


def _stored_terms(schema: Schema, frame: Frame) -> dict[int, StoredNumbers]:
    """The terms that can be read from a disk straight into the design, by their columns in it."""
    return {
        group.start: column
        for group in schema.groups
        if len(group.parts) == 1 and not (part := group.parts[0]).factor
        if isinstance(part.expression, Name)
        if isinstance(column := frame.columns.get(part.expression.name), StoredNumbers)
    }


def assemble(schema: Schema, values: dict[Expression, np.ndarray], n_rows: int) -> Matrix:
    """Multiply the values of the parts out into the columns of the design."""
    is_large = n_rows * schema.n_columns > _COSTLY_COPY
    if is_large and (shared := _without_copy(schema, values, n_rows)):
        return shared
    return _filled(schema, values, n_rows, {})


def _filled(
    schema: Schema,
    values: dict[Expression, np.ndarray],
    n_rows: int,
    stored: Mapping[int, StoredNumbers],
) -> DesignMatrix:
    dense = filter(_is_dense, schema.groups)
    numeric_at = [at for group in dense for at in range(group.start, group.start + group.width)]
    numeric, coded = np.empty((len(numeric_at), n_rows)), []
    place = dict(zip(numeric_at, numeric, strict=True))
    for group in schema.groups:
        if group.start in stored:
            stored[group.start].read(0, place[group.start])
            continue
        if not any(part.factor for part in group.parts):
            for first, column in _products(group, values):
                place[first][:] = column
            continue
        for part in _coded(group, values):
            if not _is_dense(group):
                coded.append(part)
                continue
            for code in np.flatnonzero(part.columns >= 0):
                place[part.columns[code]][:] = part.scale(part.codes == code)
    at = np.array(numeric_at, dtype=int)
    return DesignMatrix(numeric.T, at, schema.n_columns, schema.formula.intercept, tuple(coded))


def _without_copy(
    schema: Schema, values: dict[Expression, np.ndarray], n_rows: int
) -> DesignMatrix | None:
    """The design, if its numbers are rising rows of one array, as those read from files are."""
    plain = [group for group in schema.groups if not any(part.factor for part in group.parts)]
    lines = [values[group.parts[0].expression] for group in plain]
    whole = lines[0].base if lines else None
    if not isinstance(whole, np.ndarray) or whole.shape[1:] != (n_rows,) or whole.dtype != float:
        return None
    are_lines = (v.base is whole and v.shape == (1, n_rows) and v.strides[1] == 8 for v in lines)
    if any(len(group.parts) > 1 for group in plain) or not all(are_lines):
        return None
    picked = np.array([line.ctypes.data - whole.ctypes.data for line in lines]) / (8 * n_rows)
    if not whole.flags.c_contiguous or (np.diff(picked) <= 0).any() or (picked % 1).any():
        return None
    factors = (group for group in schema.groups if any(part.factor for part in group.parts))
    coded = [part for group in factors for part in _coded(group, values)]
    at, intercept = np.array([group.start for group in plain]), schema.formula.intercept
    return DesignMatrix(whole.T, at, schema.n_columns, intercept, tuple(coded), picked.astype(int))


def _coded(group: Group, values: dict[Expression, np.ndarray]) -> Iterator[Coded]:
    codes, columns = _crossed(group, values)
    for first, column in _products(group, values):
        yield Coded(codes, np.array([at + first if at >= 0 else -1 for at in columns]), column)


def _is_dense(group: Group) -> bool:
    return group.width <= _MOST_DUMMIES or not any(part.factor for part in group.parts)


def _columns_of_array(schema: Schema, frame: Frame) -> np.ndarray | None:
    """Where the terms are just columns of the frame's array, in order: their positions."""
    formula = schema.formula
    if not schema.is_plain or formula.predictors_among(frame.columns):
        return None
    if isinstance(frame.matrix_at, ArrayColumns) and formula.array_width == len(frame.matrix_at):
        return np.arange(1 - formula.intercept, 1 + len(frame.matrix_at))
    at = np.array(
        [0] * formula.intercept + [frame.matrix_at[name] for name in formula.predictors], int
    )
    return at if (np.diff(at) > 0).all() else None


def part_values(schema: Schema, part: Expression, frame: Frame, check: bool = True) -> np.ndarray:
    """A factor's codes, of shape (n,); or numbers, of shape (width, n).

    Without `check`, values that are no good come back as -1 or as not finite.
    """
    if factor := schema.factor_of(part):
        labels = evaluate(part, frame, schema.transforms).as_labels
        return recode(labels, factor.levels, frame, part if check else None)
    if isinstance(part, Call) and Part(part).is_basis:
        values = evaluate_basis(part, frame, schema.transforms)
    else:
        values = evaluate_numbers(part, frame, schema.transforms)[None]
    return require_finite(values, part, frame) if check else values


def recode(
    labels: Labels, known: Sequence[Level], frame: Frame, checked_as: Expression | None
) -> np.ndarray:
    """Give each row's position among the known levels; -1 if missing or, unchecked, unseen."""
    positions = np.array([*find_levels(labels.levels, known), -1])
    codes = positions[labels.codes]
    if checked_as is not None and (positions[:-1] < 0).any():
        (unseen,) = np.nonzero((codes < 0) & (labels.codes >= 0))
        if len(unseen):
            level = labels.levels[labels.codes[unseen[0]]]
            raise UnseenLevelError(
                f"Column {listing(columns_in(checked_as))} has {level!r} in "
                f"{frame.describe_row(unseen[0])}, but the model knows only {listing(known)}."
                f"{suggestion(str(level), map(str, known))} Correct it, or pass "
                'unseen="nan" (--unseen nan) to leave such rows without a prediction, or "average".'
            )
    return codes


def _strides(group: Group) -> list[int]:
    return list(accumulate((part.width for part in group.parts[:-1]), mul, initial=1))


def _products(
    group: Group, values: dict[Expression, np.ndarray]
) -> Iterator[tuple[int, np.ndarray | None]]:
    """Each product of the numeric parts, in column order, and the first column that it fills."""
    choices = [
        [(stride * k, column) for k, column in enumerate(values[part.expression])]
        for part, stride in zip(group.parts, _strides(group), strict=True)
        if not part.factor
    ]
    for chosen in product(*reversed(choices)):
        columns = [column for _, column in chosen]
        first = group.start + sum(step for step, _ in chosen)
        yield first, prod(columns[1:], start=columns[0]) if columns else None


def _crossed(group: Group, values: dict[Expression, np.ndarray]) -> tuple[np.ndarray, list[int]]:
    """One code for each combination of the factors' levels, and its column within the group."""
    codes, columns = None, [0]
    for part, stride in zip(group.parts, _strides(group), strict=True):
        if part.factor:
            own, steps = values[part.expression], list(range(part.width))
            if part.is_reduced:
                steps.insert(part.factor.reference, -1)
            codes = own if codes is None else codes * len(steps) + own
            columns = [-1 if at < 0 or k < 0 else at + k * stride for at in columns for k in steps]
    assert codes is not None
    return codes, columns
