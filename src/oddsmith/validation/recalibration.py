"""Models that are shrunk, or recalibrated to new rows. A correction goes into the coefficients."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.progress import quietly
from oddsmith.errors import OddsmithError
from oddsmith.inference.predictors import with_rounded_ranges
from oddsmith.model.adjustment import Adjustment
from oddsmith.model.model import Model
from oddsmith.model.trained import Trained
from oddsmith.validation.correction import best_correction
from oddsmith.validation.new_data import predicted_new
from oddsmith.validation.optimism import optimism_table
from oddsmith.validation.refitting import Procedure
from oddsmith.validation.resampled_fits import predicted_rows
from oddsmith.validation.scored_rows import Predicted


def shrunk(trained: Trained, factor: float | None, samples: int, seed: int) -> Model:
    model, rows = _adjustable(trained.described), trained.rows_for("Shrinking")
    if factor is None:
        corrected = optimism_table(model, rows, samples=samples, seed=seed)["corrected"]
        factor = float(corrected["calibration_slope"])
        if not factor > 0:
            raise OddsmithError(
                f"The corrected calibration slope is {factor:.3g}, so the terms predict nothing "
                "that lasts, and there is nothing to shrink. Use other terms, or a ridge penalty."
            )
    elif isinstance(factor, Real) and 0 < factor < np.inf:
        samples = 0
    else:
        raise OddsmithError(f"factor is {factor!r}, but it must be a positive number, such as 0.9.")
    with steady_arithmetic():
        training = predicted_rows(model, Procedure.of(model, rows, "Shrinking", None)).known()
    return _adjusted(
        _as_stored(trained), training, float(factor), Adjustment("shrunk", 1.0, float(samples))
    )


def recalibrated(
    trained: Trained, data: Any, y: Any, offset: Any, weights: Any, *, fits_slope: bool
) -> Model:
    model = _adjustable(trained.model)
    new = predicted_new(model, data, y, offset, weights)
    if len(new.y) < 3:
        raise OddsmithError("Fewer than 3 rows have both an outcome and a prediction. Give more.")
    n = new.weights.sum() if model.options.weight_kind == "frequency" else len(new.y)
    how = Adjustment("recalibrated", 1.0, float(n))
    return _adjusted(_as_stored(trained), new, None if fits_slope else 1.0, how)


def _as_stored(trained: Trained) -> Model:
    """The result has no rows, so like a saved model it must hold no one row's value."""
    return with_rounded_ranges(trained.described) if trained.rows else trained.model


def _adjustable(model: Model) -> Model:
    model.response.require_predictions()
    if model.solution.separation is not None:
        raise OddsmithError(
            "This fit is separated, and no factor makes an infinite estimate finite. Fit it with "
            "firth=True or a ridge penalty, or merge the rare levels."
        )
    if not model.schema.formula.intercept:
        raise OddsmithError("This estimates the intercept again, so fit the model with one.")
    return model


def _adjusted(model: Model, rows: Predicted, slope: float | None, how: Adjustment) -> Model:
    labels = model.response.classes.coded if model.response.has_classes else ()
    for absent in sorted(set(range(len(labels))) - set(np.unique(rows.y).tolist()))[:1]:
        raise OddsmithError(
            f"No usable row has the class {labels[absent]!r}, so its intercept cannot be "
            "estimated. Give rows of every class."
        )
    with steady_arithmetic(), quietly():
        found = best_correction(rows, slope)
    if found is None:
        raise OddsmithError(
            "These rows give no finite calibration slope: their predictions are all equal, or "
            "separate the classes. Give more rows, or pass slope=False to correct the level alone."
        )
    # Precision weights keep their unit; the others are shares of the observations.
    total = len(rows.y) if model.options.weight_kind == "precision" else rows.weights.sum()
    coef = model.solution.coef * found.slope
    coef[:, 0] += found.intercepts
    solution = replace(
        model.solution,
        coef=coef,
        root=None,
        thresholds=None if model.solution.thresholds is None else found.thresholds,
        # Only a linear model's residual variance is still read from it.
        loss=float(found.loss * model.census.n / total),
    )
    notes = [model.selected.describe()] if model.selected else []
    notes += ["The estimates were first bias-reduced (Firth)."] * model.options.firth
    return replace(
        model,
        options=replace(model.options, firth=False),
        census=replace(model.census, notes=(*model.census.notes, *notes)),
        solution=solution,
        robust_root=None,
        selected=None,
        saturated=None,
        profile=None,
        pooled=model.pooled and replace(model.pooled, between_root=None),
        adjustments=(*model.adjustments, replace(how, slope=found.slope)),
    )
