"""Cross-validation of the whole procedure: transforms, the choice of terms or penalty, the fit."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from oddsmith.design.frame import Frame
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.errors import OddsmithError
from oddsmith.model.imputation.filled_fits import fit_again
from oddsmith.model.model import Model
from oddsmith.model.prediction import predict_frame
from oddsmith.model.rows import Rows
from oddsmith.validation.assessment import Assessment, Assessor, predicted_scores
from oddsmith.validation.folds import as_folds, check_count, held_out_weights
from oddsmith.validation.metrics import CHIEF_METRICS, metric_series
from oddsmith.validation.refitting import Procedure
from oddsmith.validation.resampled_fits import made_finite
from oddsmith.validation.scored_rows import ScoredRows

_NOTES = {
    "unscored": (
        "Not scored: {:,.0f} of the observations, which have a level, or a combination of values, "
        "that the other folds lack."
    ),
    "settled": (
        "Firth's estimates predict {:,.0f} of the observations: without them the rows are "
        "separated, which would give a probability of exactly 0 or 1."
    ),
    "augmented": (
        "For {:,.0f} of the observations the other rows are separated, which would give a "
        "probability of exactly 0 or 1. Their fit was given one more observation."
    ),
    "absent": (
        "A class was absent from the training rows of {:,.0f} of the folds; there it was given the "
        "probability of half an observation."
    ),
    "unproven": "The search met its time limit in {:,.0f} of the folds.",
}
_HELD_OUT = (
    "These rows were predicted by repeating the whole fit without them. The model itself uses "
    "every row."
)


@dataclass(frozen=True)
class CrossValidation:
    """Out-of-fold predictions. A row with repeats or trials may occur several times."""

    assessment: Assessment
    positions: np.ndarray  # in the user's table
    fold: np.ndarray
    y: np.ndarray  # values, or the engine's class codes
    weights: np.ndarray
    scores: np.ndarray  # (1, n) values, or (K, n) log-probabilities up to a constant; NaN if none
    formulas: tuple[str, ...]  # what each fold fitted


def cross_validate(
    model: Model,
    rows: Rows,
    *,
    folds: int = 10,
    seed: int = 0,
    threshold: float | None = None,
    time_limit: float | None = None,
    held_out: int | None = None,
) -> CrossValidation:
    """`time_limit` is for each fold's search; by default it is that of the original search.

    With `held_out`, there is one split: so many of the folds are predicted from the others.
    """
    with steady_arithmetic():
        purpose = "Holding out rows" if held_out else "Cross-validation"
        procedure = Procedure.of(model, rows, purpose, time_limit)
        frame, y, weights = procedure.frame, procedure.y, procedure.weights
        scorer = Assessor.of(model, len(y), threshold)
        strata = y if model.response.has_classes else np.zeros(len(y))
        dealt = held_out_weights(
            strata,
            weights,
            procedure.clusters,
            counts_repeats=scorer.counts_repeats,
            folds=folds,
            seed=seed,
        )
        if held_out:
            dealt, folds = iter([sum(islice(dealt, held_out), np.zeros(len(y)))]), 1
        parts, formulas, events = [], [], Counter[str]()
        for fold, held in enumerate(dealt):
            report_progress(f"Cross-validating: fold {fold + 1} of {folds}", fold / folds)
            at, used = np.flatnonzero(held), np.flatnonzero(weights > held)
            try:
                with quietly():
                    trained = _Fold(procedure.recipe, *procedure.fit(used, (weights - held)[used]))
                    scores, is_settled = trained.scores(frame.rows(at))
            except OddsmithError as error:
                rest = "that are left" if held_out else f"outside fold {fold + 1} of {folds}"
                raise OddsmithError(f"{purpose} cannot fit the rows {rest}. {error}") from error
            if trained.model.selected and trained.model.selected.stopped_by == "interrupt":
                raise KeyboardInterrupt  # a search takes Ctrl-C as a request for its best so far
            rule = "settled" if _has_firth(model) else "augmented"
            events[rule] += (held[at] if scorer.counts_repeats else at >= 0) @ is_settled
            events["absent"] += trained.lacks_a_class
            events["unproven"] += bool(trained.model.selected and trained.model.selected.stopped_by)
            parts.append((at, np.full(len(at), fold), held[at], scores))
            formulas.append(str(trained.model.schema.formula))
        at, fold_of, held, scores = (np.concatenate(p, axis=-1) for p in zip(*parts, strict=True))
        positions = frame.position_array()[at]
        scored = ScoredRows(positions, y[at], scores, held)
        found = scorer.assess(model, "held-out rows" if held_out else "cross-validation", scored)
    counts = dict.fromkeys(_NOTES, 0.0) | {"unscored": found.unscored, **events}
    notes = tuple(note.format(counts[name]) for name, note in _NOTES.items() if counts[name])
    assessment = replace(found, notes=notes + (_HELD_OUT,) * bool(held_out))
    return CrossValidation(assessment, positions, fold_of, y[at], held, scores, tuple(formulas))


def hold_out(
    model: Model, rows: Rows, share: float, *, seed: int, threshold: float | None
) -> Assessment:
    held, folds = as_folds(share)
    found = cross_validate(model, rows, folds=folds, seed=seed, threshold=threshold, held_out=held)
    return found.assessment


def repeated_metrics(
    validate: Callable[[int], Assessment], repeats: int, seed: int, level: float
) -> pd.Series:
    """The mean of each metric over consecutive seeds; and the chief ones' `_sd, _min, _max`."""
    check_count("repeats", repeats, 1, 1_000)
    check_count("seed", seed, 0)
    if repeats == 1:
        return metric_series(validate(seed), level)
    runs = []
    for repeat in range(repeats):
        report_progress(f"Cross-validating: repeat {repeat + 1} of {repeats}", repeat / repeats)
        with quietly():
            runs.append(metric_series(validate(seed + repeat), level))
    table = pd.DataFrame([run.to_dict() for run in runs])
    # A mean of p-values is no p-value.
    found = table.loc[:, ~table.columns.str.startswith("hosmer")].mean().to_dict()
    for name in filter(found.__contains__, CHIEF_METRICS):
        with np.errstate(invalid="ignore"):
            spread = {"sd": table[name].std(), "min": table[name].min(), "max": table[name].max()}
        found |= {f"{name}_{key}": value for key, value in spread.items()}
    series = pd.Series(found | {"repeats": repeats}, dtype=float, name=runs[0].name)
    series.attrs["notes"] = list(dict.fromkeys(n for run in runs for n in run.attrs["notes"]))
    return series


def _has_firth(model: Model) -> bool:
    """Whether this kind of model has Firth's estimates."""
    return isinstance(model.family, Logit)


@dataclass(frozen=True)
class _Fold:
    recipe: Model
    model: Model
    rows: Rows

    @property
    def lacks_a_class(self) -> bool:
        return self.model.response.family != self.recipe.response.family

    def scores(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Also returns a mask of the rows that finite estimates had to predict."""
        model, is_settled = self.model, np.zeros(frame.n_rows, bool)
        scores = predicted_scores(model, predict_frame(model, frame, "nan"))
        if self.recipe.solution.separation is None and np.isinf(scores).any():
            is_settled = np.isinf(scores).any(axis=0)
            if _has_firth(model):
                options = replace(model.options, firth=True)
                finite, _ = fit_again(model, self.rows, model.schema.formula, options)
            else:
                finite = made_finite(model, self.rows)
            prediction = predict_frame(finite, frame.rows(is_settled), "nan")
            scores[:, is_settled] = predicted_scores(finite, prediction)
        return self._for_every_class(scores), is_settled

    def _for_every_class(self, scores: np.ndarray) -> np.ndarray:
        if not self.recipe.response.has_classes:
            return scores
        own, every = self.model.response.classes, self.recipe.response.classes
        rare = np.logaddexp.reduce(scores) - np.log(2 * self.model.census.n)
        return np.stack(
            [scores[own.coded.index(name)] if name in own.coded else rare for name in every.coded]
        )
