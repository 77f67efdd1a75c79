"""Restate a logistic model against another baseline class, without fitting it again."""

from dataclasses import replace

import numpy as np

from oddsmith.design.columns import Level
from oddsmith.design.learning import locate_level
from oddsmith.design.variables import Levels
from oddsmith.engine.solution import Separation
from oddsmith.errors import OddsmithError
from oddsmith.model.encoder import offset_terms
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows


def with_baseline(model: Model, baseline: Level) -> Model:
    old, solution, penalised = model.response.classes, model.solution, model.penalised
    model.response.require(
        model.response.has_classes, "classes, and so no baseline", "Leave it out."
    )
    at = locate_level(baseline, Levels(old.labels, old.totals), "baseline is")
    if at == old.baseline:
        return model
    _require_restatable(model)
    new, m = replace(old, baseline=at), len(solution.coef)
    # Each class's row of coefficients, less that of the new baseline.
    of_class = np.insert(np.eye(m), old.baseline, 0.0, axis=0)
    change = of_class[new.order[1:]] - of_class[at]

    def restated(flat: np.ndarray | None) -> np.ndarray | None:
        return None if flat is None else (change @ flat.reshape(m, -1)).reshape(flat.shape)

    separation, profile, pooled = solution.separation, model.profile, model.pooled
    if separation is not None:
        separation = Separation(-separation.direction, separation.null, 0 - separation.limits)
    if penalised is not None:
        own, path = penalised.baseline_coef, penalised.path
        penalised = replace(
            penalised,
            baseline_coef=None if own is None else own + of_class[at] @ solution.coef,
            path=path and replace(path, coef=change @ path.coef),
        )
    selected = model.selected
    if selected is not None and (quadratic := selected.quadratic) is not None:
        back = np.kron(np.linalg.inv(change), np.eye(solution.coef.shape[1]))
        quadratic = replace(quadratic, embedding=quadratic.embedding @ back)
        selected = replace(selected, quadratic=quadratic)
    return replace(
        model,
        options=replace(model.options, baseline=old.labels[at], event=None),
        classes=new,
        decision_threshold=1 - model.decision_threshold,
        solution=replace(
            solution,
            coef=change @ solution.coef,
            root=restated(solution.root),
            separation=separation,
        ),
        robust_root=restated(model.robust_root),
        penalised=penalised,
        profile=None if profile is None or m > 1 else profile[:, [0, 1, 3, 2]] * [-1, 1, -1, -1],
        pooled=pooled and replace(pooled, between_root=restated(pooled.between_root)),
        selected=selected,
    )


def recoded(model: Model, rows: Rows) -> Rows:
    """The same rows, with their classes coded as this model has them."""
    encoder = replace(rows.encoder, classes=model.classes, options=model.options)
    return replace(rows, encoder=encoder, source=rows.table.source(encoder))


def _require_restatable(model: Model) -> None:
    if model.options.trials:
        raise OddsmithError("With trials, the successes are the event. Fit the failures instead.")
    if offset_terms(model.schema, model.options):
        raise OddsmithError(
            "An offset acts against the baseline, so another baseline is another model. "
            "Fit it again, with the baseline option."
        )
    if model.solution.separation is not None and model.family.n_predictors > 1:
        raise OddsmithError(
            "The difference of two infinite estimates cannot be read off this separated fit. "
            "Fit it again, with the baseline option."
        )
