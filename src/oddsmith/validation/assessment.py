"""Sums that compare predictions with outcomes. Every metric and curve is read from them."""

from dataclasses import dataclass
from operator import add
from typing import Literal

import numpy as np
from scipy.special import logit

from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.block import Block, row_slices
from oddsmith.engine.data.keyed import KeyedSums
from oddsmith.engine.data.sources import add_each, view
from oddsmith.engine.data.threads import steady_arithmetic, tree_reduce
from oddsmith.engine.families.classes import is_own_class
from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.prediction import Prediction
from oddsmith.model.rows import Rows, limit_source
from oddsmith.validation.scored_rows import ScoredRows

Basis = Literal["training rows", "new data", "cross-validation", "held-out rows"]

OWN_WEIGHTS = "(scoring weights)"  # a column that no data has

_MOST_TESTED_CLASSES = 12  # for the Hosmer-Lemeshow test
FINE_STEP = 2.0**-32  # of log-odds: equal rows must tie, although BLAS may round them apart
_EXACT_SCORES = 2_000_000  # beyond this many, scores share bins, so that memory stays bounded
_BINS_PER_LOG_ODDS = 2**16  # over all classes


@dataclass(frozen=True)
class ClassSums:
    """Classes are in the engine's order, the baseline first."""

    confusion: np.ndarray  # (observed, predicted)
    log_loss: float
    brier: float
    # By log-odds, for the event or for each class: the weights of the other rows and of its own,
    # then the same with each weight squared, unless it counts repeats.
    risks: tuple[KeyedSums, ...]
    # With several classes, by the log-odds against the baseline: observed, then expected, weights.
    outcomes: tuple[KeyedSums, ...]

    @property
    def weight(self) -> float:
        return float(self.confusion.sum())

    def __add__(self, other: "ClassSums") -> "ClassSums":
        return ClassSums(
            self.confusion + other.confusion,
            self.log_loss + other.log_loss,
            self.brier + other.brier,
            add_each(self.risks, other.risks),
            add_each(self.outcomes, other.outcomes),
        )


@dataclass(frozen=True)
class ValueSums:
    """Moments of (observed, predicted), about their means so that no digits cancel."""

    weight: float
    means: np.ndarray  # (2,)
    products: np.ndarray  # (2, 2)
    errors: np.ndarray  # the sums of absolute and of squared errors

    def __add__(self, other: "ValueSums") -> "ValueSums":
        weight, gap = self.weight + other.weight, other.means - self.means
        share = other.weight / weight if weight else 0.0
        products = self.products + other.products + np.outer(gap, gap) * self.weight * share
        return ValueSums(weight, self.means + gap * share, products, self.errors + other.errors)


@dataclass(frozen=True)
class Assessment:
    model: Model
    basis: Basis
    sums: ClassSums | ValueSums
    n: float  # observations scored
    unscored: float = 0  # observations with a missing value, or that the model cannot predict
    threshold: float = 0.5
    notes: tuple[str, ...] = ()
    rows: ScoredRows | None = None  # of two classes, for a paired test; never the training rows


@dataclass(frozen=True)
class Assessor:
    threshold: float
    step: float
    counts_repeats: bool

    @classmethod
    def of(cls, model: Model, n_rows: int, threshold: float | None) -> "Assessor":
        m = model.family.n_predictors
        threshold = model.threshold(threshold)
        step = FINE_STEP if n_rows * m <= _EXACT_SCORES else min(m / _BINS_PER_LOG_ODDS, 2**-8)
        return cls(threshold, step, model.options.weight_kind == "frequency")

    def __call__(
        self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None
    ) -> ClassSums | ValueSums:
        """`scores` are fitted values, (1, n); or log-probabilities up to a constant, (K, n)."""
        weights = np.ones(len(y)) if weights is None else weights
        if len(scores) > 1:
            return self._of_classes(y.astype(int), scores, weights)
        pair, weight = np.stack([y, scores[0]]), float(weights.sum())
        means, gap = pair @ weights / (weight or 1), np.abs(y - scores[0])
        centred = pair - means[:, None]
        errors = np.array([gap @ weights, gap**2 @ weights])
        return ValueSums(weight, means, centred * weights @ centred.T, errors)

    def assess(self, model: Model, basis: Basis, rows: ScoredRows) -> Assessment:
        """Score rows that are all at hand, and count those whose scores are NaN."""
        y, scores, weights = rows.y, rows.scores, rows.weights
        (scored,) = np.nonzero(~np.isnan(scores[0]))
        if len(scored) == 0:
            raise OddsmithError(
                "No row has both an outcome and a prediction, so there is nothing to score. "
                "Check the data for missing values, and the model for factors of rare levels."
            )
        tiles = (scored[some] for some in row_slices(len(scored), 500_000 // len(scores)))
        sums = tree_reduce((self(y[at], scores[:, at], weights[at]) for at in tiles), add)
        counts = weights if self.counts_repeats else np.ones(len(y))
        n, unscored = float(counts[scored].sum()), float(np.delete(counts, scored).sum())
        kept = rows.only(scored) if model.response.has_event else None
        return Assessment(model, basis, sums, n, unscored, self.threshold, rows=kept)

    def _of_classes(self, y: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> ClassSums:
        n_classes, likeliest = len(scores), scores.argmax(axis=0)
        is_own, is_top = is_own_class(y, n_classes), is_own_class(likeliest, n_classes)
        lead = scores - scores.max(axis=0)
        odds = np.exp(lead)
        # The likeliest class's rivals are summed by themselves, so that 1 - p keeps its digits.
        rivals = (odds * ~is_top).sum(axis=0)
        shares = odds / (1 + rivals)
        log_odds = lead - np.log(np.where(is_top, rivals, 1 + rivals - odds))
        if n_classes == 2:
            log_odds[1] = scores[1] - scores[0]
            likeliest = (log_odds[1] > logit(self.threshold)).astype(int)
        keys = np.round(log_odds / self.step) * self.step
        squares = weights if self.counts_repeats else weights**2
        risks = []
        for at in range(n_classes == 2, n_classes):
            sides = np.stack([~is_own[at], is_own[at]])
            risks.append(KeyedSums.of(keys[at], np.vstack([sides * weights, sides * squares]).T))
        outcomes = []
        if 2 < n_classes <= _MOST_TESTED_CLASSES:
            outcomes.append(KeyedSums.of(-keys[0], (np.vstack([is_own, shares]) * weights).T))
        confusion = np.bincount(y * n_classes + likeliest, weights, n_classes**2)
        return ClassSums(
            confusion.reshape(n_classes, n_classes),
            float((np.log1p(rivals) - lead[y, np.arange(len(y))]) @ weights),
            float(((shares - is_own)[int(n_classes == 2) :] ** 2).sum(axis=0) @ weights),
            tuple(risks),
            tuple(outcomes),
        )


def assess_training(model: Model, rows: Rows, threshold: float | None = None) -> Assessment:
    """Score the training rows, in one pass."""
    scorer = Assessor.of(model, rows.source.n_rows, threshold)

    def in_block(block: Block) -> ClassSums | ValueSums:
        weights, allowed = (
            None if part is None else to_host(part) for part in (block.weights, block.allowed)
        )
        scores = model.family.scores(to_host(block.predictor(model.solution.coef)), allowed)
        return scorer(to_host(block.y), scores, weights)

    with steady_arithmetic():
        source = view(limit_source(model, rows.source), width=8 * model.family.n_predictors)
        sums = source.map_reduce(in_block)
    return Assessment(model, "training rows", sums, model.census.n, 0, scorer.threshold)


def predicted_scores(model: Model, prediction: Prediction) -> np.ndarray:
    """Scores for all rows of a frame, with NaN for those that have no prediction."""
    scores = prediction.spread(model.family.scores(prediction.eta, prediction.allowed))
    return np.where(np.isnan(scores).any(axis=0), np.nan, scores)
