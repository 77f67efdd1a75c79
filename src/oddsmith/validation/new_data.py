"""Assess a model on rows that it was not fitted to."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from oddsmith.design.columns import Numbers
from oddsmith.design.encoding import UnseenLevelError, recode
from oddsmith.design.evaluation import evaluate, evaluate_numbers
from oddsmith.design.expressions import Name, columns_in
from oddsmith.design.frame import Frame
from oddsmith.design.names import folded, match_names
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.errors import OddsmithError, listing, warn
from oddsmith.io.files import paths_in
from oddsmith.io.tables import TableFile
from oddsmith.io.training_files import protect
from oddsmith.io.user_data import Wanted, aligned_column, named_columns, new_frame
from oddsmith.model.encoder import Encoder
from oddsmith.model.model import Model
from oddsmith.model.prediction import Prediction, outside_range, predict_frame
from oddsmith.model.trained import Trained
from oddsmith.validation.assessment import (
    OWN_WEIGHTS,
    Assessment,
    Assessor,
    assess_training,
    predicted_scores,
)
from oddsmith.validation.scored_rows import Predicted, ScoredRows

_MANY_OUTSIDE = 0.05  # the share of new rows, beyond chance, that is worth a warning


def assess(
    trained: Trained,
    data: Any = None,
    y: Any = None,
    threshold: float | None = None,
    *,
    offset: Any = None,
    weights: Any = None,
) -> Assessment:
    """Score new rows; without any, the training rows."""
    if data is not None:
        protect_files_of(data)
        return _assess_new(trained.model, data, y, threshold, offset=offset, weights=weights)
    require_no_new_values(y=y, offset=offset, weights=weights)
    return assess_training(trained.model, trained.rows_for("Scoring without data"), threshold)


def protect_files_of(data: Any) -> None:
    if isinstance(data, str | os.PathLike | TableFile):
        protect(paths_in(Path(data.path if isinstance(data, TableFile) else data)))


def _assess_new(
    model: Model, data: Any, y: Any, threshold: float | None, *, offset: Any, weights: Any
) -> Assessment:
    """Rows with a missing value, or a label that the model lacks, are counted as `unscored`."""
    threshold = model.threshold(threshold)
    new = _new_rows(model, data, y, offset, weights)
    with steady_arithmetic():
        scores = predicted_scores(model, new.prediction)
        scored = ScoredRows(new.frame.position_array(), new.y, scores, new.weights)
        found = Assessor.of(model, len(new.y), threshold).assess(model, "new data", scored)
    return replace(found, unscored=found.unscored + new.lacking, notes=new.notes)


def predicted_new(model: Model, data: Any, y: Any, offset: Any, weights: Any) -> Predicted:
    """The new rows that have both an outcome and a prediction."""
    protect_files_of(data)
    new = _new_rows(model, data, y, offset, weights)
    return Predicted.of(model, new.frame, new.prediction, new.y, new.weights).known()


@dataclass(frozen=True)
class _NewRows:
    frame: Frame  # the rows with an outcome, one in each
    y: np.ndarray
    weights: np.ndarray
    prediction: Prediction
    lacking: float  # the other observations
    notes: tuple[str, ...]


def _new_rows(model: Model, data: Any, y: Any, offset: Any, weights: Any) -> _NewRows:
    model.response.require_predictions()
    frame = _with_outcomes(model, data, y, offset)
    sizes = new_weights(model, data, frame, weights)
    is_known = ~np.isnan(sizes)
    for name in [*columns_in(model.schema.formula.response), *filter(None, [model.options.trials])]:
        is_known &= ~frame[name].missing()
    notes: list[str] = []
    is_known &= _has_known_class(model, frame, is_known & (sizes > 0), notes)
    known = frame.with_columns({OWN_WEIGHTS: Numbers(sizes)}).rows(is_known & (sizes > 0))
    encoder = Encoder(model.schema, model.classes, replace(model.options, weights=OWN_WEIGHTS))
    with steady_arithmetic():
        known, outcomes, used = encoder.outcomes(known)
        try:
            prediction = predict_frame(model, known)
        except UnseenLevelError as error:
            prediction = predict_frame(model, known, "nan")
            notes.append(_unscored_for(error))
    if notes and np.isnan(prediction.eta).all():
        raise OddsmithError(f"No row can be scored. {notes[0]}")
    assert used is not None
    counts_repeats = model.options.weight_kind == "frequency"
    lacking = np.nan_to_num(sizes[~is_known], nan=1) if counts_repeats else ~is_known
    notes += _extrapolation(model, frame)
    for note in notes:
        warn(note)
    return _NewRows(known, outcomes, used, prediction, float(lacking.sum()), tuple(notes))


def _has_known_class(model: Model, frame: Frame, is_used: np.ndarray, notes: list[str]) -> Any:
    """Which rows' classes the model has, or True for all. Any other adds a note."""
    if not model.response.has_classes or model.options.trials:
        return True
    response, classes = model.schema.formula.response, model.response.classes.labels
    labels = evaluate(response, frame, model.schema.transforms).as_labels
    try:
        recode(replace(labels, codes=np.where(is_used, labels.codes, -1)), classes, frame, response)
    except UnseenLevelError as error:
        notes.append(_unscored_for(error))
    return recode(labels, classes, frame, None) >= 0


def _unscored_for(error: UnseenLevelError) -> str:
    cause = str(error).split(" Correct it")[0]  # its remedy is an option of `predict`
    return f"{cause} Rows with such labels are not scored."


def _extrapolation(model: Model, frame: Frame) -> list[str]:
    """Of new rows like the old, about 2 in n + 1 lie outside each column's range by chance."""
    masks = outside_range(model, frame)
    outside = int(np.any(list(masks.values()), axis=0).sum())
    by_chance = min(2 * len(model.schema.variables) / (model.census.n_rows + 1), 0.2)
    if outside <= 2 + (_MANY_OUTSIDE + 2 * by_chance) * frame.n_rows:
        return []
    names = sorted(masks, key=lambda name: -masks[name].sum())
    return [
        f"{outside:,} of the {frame.n_rows:,} rows lie outside the training range, in "
        f"{listing(names, 4)}. Their predictions are extrapolations; check the units."
    ]


def require_no_new_values(*, y: Any = None, offset: Any = None, weights: Any = None) -> None:
    for name, given in {"y": y, "offset": offset, "weights": weights}.items():
        if given is not None:
            raise OddsmithError(f"{name} describes new rows. Give those as data, or leave it out.")


def warn_of_unscored(assessment: Assessment) -> None:
    """Cross-validation that could not score every row may look better than it should."""
    if assessment.unscored:
        warn(assessment.notes[0])


def _with_outcomes(model: Model, data: Any, y: Any, offset: Any) -> Frame:
    names = [*columns_in(model.schema.formula.response), *filter(None, [model.options.trials])]
    if model.options.trials == "(trials)":
        raise OddsmithError(
            "The model's trials were an array, so those of new rows are unknown. Fit it to a "
            "table, with trials as the name of a column."
        )
    if y is None:
        if model.pictures is None and (model.options.array_width or named_columns(data) is None):
            raise OddsmithError("An array holds no response. Pass it too, as in metrics(X, y).")
        return new_frame(model, data, offset, with_outcome=True)
    if len(names) > 1:
        raise OddsmithError(
            f"The outcome is made of {listing(names)}. Leave y out, and pass a table with those."
        )
    frame = new_frame(model, data, offset)
    return frame.with_columns({names[0]: aligned_column(y, "y", frame)})


def new_weights(model: Model, data: Any, frame: Frame, given: Any) -> np.ndarray:
    """Those given, by name or as values; else the fit's own column, if the new rows have it."""
    name = given if isinstance(given, str) else model.options.weights
    table = named_columns(data) if name and model.pictures is None else None
    if given is not None and not isinstance(given, str):
        name, column = "weights", aligned_column(given, "weights", frame)
    elif name and table and (given or folded(name) in map(folded, table.names)):
        column = table.frame(Wanted(match_names([name], table.names)))[name]
    elif given is None:
        return np.ones(frame.n_rows)
    else:
        raise OddsmithError(f"An array has no column {given!r}. Pass its values instead.")
    weights = evaluate_numbers(Name(name), frame.with_columns({name: column}), {})
    for row in np.flatnonzero((weights < 0) | np.isinf(weights))[:1]:
        raise OddsmithError(
            f"Column {name!r} has {weights[row]:g} in {frame.describe_row(row)}. "
            "Weights must be finite and not negative."
        )
    return weights
