"""Cross-validation of the whole procedure: transforms, the choice of terms or penalty, the fit."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from oddsmith.design.columns import Labels, Numbers
from oddsmith.design.expressions import Call, Expression, Name, label
from oddsmith.design.formula import Formula
from oddsmith.design.frame import Frame
from oddsmith.design.tables import Table
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.errors import OddsmithError
from oddsmith.model.fitting import fit_table
from oddsmith.model.imputation.filled_fits import fit_again
from oddsmith.model.model import Model
from oddsmith.model.prediction import predict_frame
from oddsmith.model.rows import Rows
from oddsmith.selection.choosing import reselect
from oddsmith.validation.assessment import OWN_WEIGHTS, Assessment, Assessor, predicted_scores
from oddsmith.validation.folds import held_out_weights

_NOTES = {
    "unscored": (
        "Not scored: {:,.0f} of the observations, which have a level, or a combination of values, "
        "that the other folds lack."
    ),
    "settled": (
        "Firth's estimates predict {:,.0f} of the observations: without them the rows are "
        "separated, which would give a probability of exactly 0 or 1."
    ),
    "absent": (
        "A class was absent from the training rows of {:,.0f} of the folds; there it was given the "
        "probability of half an observation."
    ),
    "unproven": "The search met its time limit in {:,.0f} of the folds.",
}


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
    threshold: float = 0.5,
    time_limit: float | None = None,
) -> CrossValidation:
    """`time_limit` is for each fold's search; by default it is that of the original search."""
    options, groups = model.options, rows.encoder.groups
    with steady_arithmetic():
        frame, y, weights = _outcomes(rows)
        scorer = Assessor.of(model, len(y), threshold)
        clusters = groups.codes(frame) if groups and options.cluster else None
        strata = y if model.response.has_classes else np.zeros(len(y))
        dealt = held_out_weights(
            strata, weights, clusters, counts_repeats=scorer.counts_repeats, folds=folds, seed=seed
        )
        recipe, parts, formulas, events = _recipe(model, time_limit), [], [], Counter[str]()
        for fold, held in enumerate(dealt):
            report_progress(f"Cross-validating: fold {fold + 1} of {folds}", fold / folds)
            at = np.flatnonzero(held)
            try:
                with quietly():
                    trained = _Fold.train(recipe, rows.table, frame, y, weights - held)
                    scores, is_settled = trained.scores(frame.rows(at))
            except OddsmithError as error:
                raise OddsmithError(
                    f"Cross-validation cannot fit the rows outside fold {fold + 1} of {folds}. "
                    f"{error}"
                ) from error
            if trained.model.selected and trained.model.selected.stopped_by == "interrupt":
                raise KeyboardInterrupt  # a search takes Ctrl-C as a request for its best so far
            events["settled"] += (held[at] if scorer.counts_repeats else at >= 0) @ is_settled
            events["absent"] += trained.lacks_a_class
            events["unproven"] += bool(trained.model.selected and trained.model.selected.stopped_by)
            parts.append((at, np.full(len(at), fold), held[at], scores))
            formulas.append(str(trained.model.schema.formula))
        at, fold_of, held, scores = (np.concatenate(p, axis=-1) for p in zip(*parts, strict=True))
        found = scorer.assess(model, "cross-validation", y[at], scores, held)
    counts = {"unscored": found.unscored, **events}
    notes = tuple(note.format(counts[name]) for name, note in _NOTES.items() if counts[name])
    positions = frame.position_array()[at]
    assessment = replace(found, notes=notes)
    return CrossValidation(assessment, positions, fold_of, y[at], held, scores, tuple(formulas))


def _outcomes(rows: Rows) -> tuple[Frame, np.ndarray, np.ndarray]:
    """A frame in which each row has one outcome, with the outcomes and their weights."""
    frame, y, weights = rows.encoder.outcomes(
        rows.to_refit("Cross-validation").in_memory("Cross-validation")
    )
    response, trials = rows.encoder.schema.formula.response, rows.encoder.options.trials
    if trials:
        used = rows.encoder.schema.formula.predictors
        if not isinstance(response, Name) or {trials, response.name}.intersection(used):
            raise OddsmithError(
                f"Cross-validation splits each row's trials, so {label(response)!r} and {trials!r} "
                "must be columns of their own that no term uses. Copy them to new columns."
            )
        one_each = {response.name: Numbers(y.astype(float)), trials: Numbers(np.ones(len(y)))}
        frame = frame.with_columns(one_each)
    return frame, y, np.ones(len(y)) if weights is None else weights


def _recipe(model: Model, time_limit: float | None) -> Model:
    """The model with what a fold needs of it; robust errors would not change a prediction."""
    selected = model.selected
    if time_limit is not None:
        if selected is None or not time_limit > 0:
            raise OddsmithError("time_limit is a positive number of seconds, for a selected model.")
        selected = replace(selected, request=replace(selected.request, time_limit=time_limit))
    options = replace(
        model.options, cov="model", cluster=None, strata=None, subset=None, event=None
    )
    return replace(model, options=options, selected=selected)


@dataclass(frozen=True)
class _Fold:
    recipe: Model
    model: Model
    rows: Rows

    @classmethod
    def train(
        cls, recipe: Model, table: Table, frame: Frame, y: np.ndarray, weights: np.ndarray
    ) -> "_Fold":
        options, response, selected = recipe.options, recipe.response, recipe.selected
        is_used = weights > 0
        frame = frame.rows(is_used)
        if options.weights or options.trials:
            frame = frame.with_columns({OWN_WEIGHTS: Numbers(weights[is_used])})
            options = replace(options, weights=OWN_WEIGHTS)
        if response.has_classes and not options.trials:
            options = replace(options, baseline=response.classes.coded[y[is_used].min()])
        training = table.changed(lambda _: frame)
        formula = fittable(recipe.schema.formula if selected is None else selected.scope, frame)
        if selected is None:
            return cls(recipe, *fit_table(formula, training, options))
        asked = replace(recipe, options=options, selected=replace(selected, scope=formula))
        return cls(recipe, *reselect(asked, training))

    @property
    def lacks_a_class(self) -> bool:
        return self.model.family != self.recipe.family

    def scores(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """Also returns a mask of the rows that Firth's estimates had to predict."""
        model, is_settled = self.model, np.zeros(frame.n_rows, bool)
        scores = predicted_scores(model, predict_frame(model, frame, "nan"))
        if self.recipe.solution.separation is None and np.isinf(scores).any():
            is_settled, options = np.isinf(scores).any(axis=0), replace(model.options, firth=True)
            firth, _ = fit_again(model, self.rows, model.schema.formula, options)
            prediction = predict_frame(firth, frame.rows(is_settled), "nan")
            scores[:, is_settled] = predicted_scores(firth, prediction)
        return self._for_every_class(scores), is_settled

    def _for_every_class(self, scores: np.ndarray) -> np.ndarray:
        if not self.recipe.response.has_classes:
            return scores
        own, every = self.model.response.classes, self.recipe.response.classes
        rare = np.logaddexp.reduce(scores) - np.log(2 * self.model.census.n)
        return np.stack(
            [scores[own.coded.index(name)] if name in own.coded else rare for name in every.coded]
        )


def fittable(formula: Formula, frame: Frame) -> Formula:
    """Leave out the terms of a factor that has only one level in these rows."""

    def has_one_level(part: Expression) -> bool:
        is_declared = isinstance(part, Call) and part.function == "C"
        inner = part.arguments[0] if isinstance(part, Call) and is_declared else part
        column = frame.columns.get(inner.name) if isinstance(inner, Name) else None
        if column is None or not (is_declared or isinstance(column, Labels)):
            return False
        return len(np.unique(column.as_labels.codes[~column.missing()])) <= 1

    lost = set(filter(has_one_level, formula.parts))
    return replace(formula, terms=tuple(term for term in formula.terms if lost.isdisjoint(term)))
