"""Bootstrap optimism (Efron 1983; Harrell, Lee and Mark 1996).

The whole procedure is repeated on samples drawn with replacement. Each such fit does better on its
own sample than on the original rows. The mean of that gap is the optimism, and it is taken from
the apparent performance: that of the original fit on the original rows.
"""

from collections import Counter
from dataclasses import dataclass, replace
from math import nan

import numpy as np
import pandas as pd

from oddsmith.engine.data.threads import in_order, steady_arithmetic
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.selection.choosing import default_threads
from oddsmith.validation.correction import best_correction
from oddsmith.validation.folds import check_count
from oddsmith.validation.refitting import Procedure
from oddsmith.validation.resampled_fits import (
    SMALL_WORK,
    FromTable,
    Sample,
    made_finite,
    predicted_rows,
    sample_fitter,
)
from oddsmith.validation.scored_rows import Predicted

MOST_SAMPLES = 100_000
_MOST_DRAWS = 200  # of one sample, until it has every class
_NOTES = {
    "separated": (
        "{:,} of the samples were separated. None is left out: each is given finite estimates, by "
        "one more observation that is spread over its rows and classes."
    ),
    "redrawn": "{:,} of the samples lacked a class, and were drawn again.",
    "unscored": (
        "{:,} of the samples lacked a level, or a combination of values, and were tested on the "
        "rows that they could predict."
    ),
    "slopeless": (
        "{:,} of the samples have no calibration slope, since their predictions are all equal or "
        "separate the classes. The slope is corrected by the others."
    ),
    "unproven": "The search met its time limit in {:,} of the samples.",
}


def optimism_table(
    model: Model, rows: Rows, *, samples: int, seed: int, time_limit: float | None = None
) -> pd.DataFrame:
    """A row for each metric: `apparent, optimism, corrected`, and the Monte Carlo `error`."""
    check_count("samples", samples, 2, MOST_SAMPLES)
    check_count("seed", seed, 0)
    with steady_arithmetic():
        procedure = Procedure.of(model, rows, "The bootstrap", time_limit)
        with quietly():
            original = predicted_rows(made_finite(model, rows), procedure).known()
            apparent = _figures(original, original.weights[None], [_slope(original)])
        fitter, sampler = sample_fitter(procedure, rows), _Sampler.of(procedure)
        size = len(procedure.y) * model.solution.coef.size**2
        is_heavy = size > SMALL_WORK or model.selected or model.options.penalty
        threads = default_threads(rows) if is_heavy else 1
        if threads > 1 and isinstance(fitter, FromTable):
            fitter = FromTable(procedure.on_one_thread())

        def gap_in(number: int) -> tuple[np.ndarray, list[str]]:
            sample, is_redrawn = sampler.draw(np.random.default_rng([seed, number]))
            try:
                with quietly():
                    fit = fitter(sample)
                    drawn = sample.by_row(len(procedure.y))
                    gap = _gap(fit.predicted, drawn, is_calibrated=fit.is_calibrated)
            except OddsmithError as error:
                raise OddsmithError(
                    f"Bootstrap sample {number + 1:,} cannot be fitted. {error}"
                ) from error
            if fit.stopped_by == "interrupt":
                raise KeyboardInterrupt  # a search takes Ctrl-C as a request for its best so far
            lacks = np.isnan(fit.predicted.eta[0]).any()
            events = fit.is_separated, is_redrawn, lacks, np.isnan(gap).any(), fit.stopped_by
            return gap, [name for name, happened in zip(_NOTES, events, strict=True) if happened]

        gaps, counts = [], Counter[str]()
        for gap, events in in_order(gap_in, range(samples), threads):
            gaps.append(gap)
            counts.update(events)
            report_progress(f"Bootstrap sample {len(gaps):,} of {samples:,}", len(gaps) / samples)
    found = pd.DataFrame(np.array(gaps), columns=list(apparent))
    table = pd.DataFrame(apparent).T.set_axis(["apparent"], axis=1).rename_axis("metric")
    table["optimism"] = found.mean()
    table["corrected"] = table["apparent"] - table["optimism"]
    table["error"] = found.sem()
    notes = [note.format(counts[name]) for name, note in _NOTES.items() if counts[name]]
    if model.solution.separation is not None:
        notes.append("The model itself is separated; its apparent figures follow the same rule.")
    table.attrs = {"samples": int(samples), "separated": counts["separated"], "notes": notes}
    return table


@dataclass(frozen=True)
class _Sampler:
    """Draws observations: rows, the repeats that a frequency weight counts, or whole clusters."""

    weights: np.ndarray
    owners: np.ndarray | None  # each row's cluster, from 0
    has_repeats: bool
    classes: np.ndarray | None

    @classmethod
    def of(cls, procedure: Procedure) -> "_Sampler":
        weights, clusters, recipe = procedure.weights, procedure.clusters, procedure.recipe
        is_whole = (weights == np.floor(weights)).all() and weights.max() > 1
        return cls(
            weights,
            None if clusters is None else np.unique_inverse(clusters)[1],
            bool(is_whole) and recipe.options.weight_kind == "frequency" and clusters is None,
            procedure.y if recipe.response.has_classes else None,
        )

    def draw(self, rng: np.random.Generator) -> tuple[Sample, bool]:
        """Also says whether it took more than one draw to hold every class."""
        for attempt in range(_MOST_DRAWS):
            sample, y = self._draw(rng), self.classes
            if y is None or np.bincount(y[sample.at], minlength=y.max() + 1).all():
                return sample, attempt > 0
        raise OddsmithError(
            "Some classes are so rare that hardly any bootstrap sample holds them all. Merge "
            "them, or use cross_validate()."
        )

    def _draw(self, rng: np.random.Generator) -> Sample:
        weights, n_rows = self.weights, len(self.weights)
        if self.has_repeats:
            drawn = rng.multinomial(round(weights.sum()), weights / weights.sum())
            return Sample(np.flatnonzero(drawn), drawn[drawn > 0].astype(float))
        count = n_rows if self.owners is None else self.owners.max() + 1
        times = np.bincount(rng.integers(count, size=count), minlength=count)
        at = np.arange(n_rows).repeat(times if self.owners is None else times[self.owners])
        return Sample(at, weights[at])


def _gap(predicted: Predicted, drawn: np.ndarray, *, is_calibrated: bool) -> np.ndarray:
    """Each figure on the sample, less that on the original rows."""
    known, drawn = predicted.known(), drawn[~np.isnan(predicted.eta[0])]
    own_slope = 1.0 if is_calibrated else _slope(replace(known, weights=drawn).known())
    figures = _figures(known, np.array([drawn, known.weights]), [own_slope, _slope(known)])
    return np.array([own - original for own, original in figures.values()])


def _slope(predicted: Predicted) -> float:
    found = best_correction(predicted)
    return nan if found is None else found.slope


def _figures(rows: Predicted, weights: np.ndarray, slopes: list[float]) -> dict[str, np.ndarray]:
    """The metrics under each row of `weights`. `metric_series` costs more than a small fit does."""
    scores, shares = rows.scores(), weights / weights.sum(axis=1, keepdims=True)
    if len(scores) == 1:
        errors, centred = rows.y - scores[0], rows.y - (shares @ rows.y)[:, None]
        squared = shares @ errors**2
        return {
            "r_squared": 1 - squared / (shares * centred**2).sum(axis=1),
            "calibration_slope": np.array(slopes),
            "calibration_intercept": shares @ errors,
            "rmse": np.sqrt(squared),
            "mae": shares @ np.abs(errors),
        }
    is_binary, is_own = len(scores) == 2, rows.y == np.arange(len(scores))[:, None]
    logs = scores - np.logaddexp.reduce(scores)
    risks, own = np.exp(logs[int(is_binary) :]), is_own[int(is_binary) :]
    ranked = scores[1:] - scores[0] if is_binary else logs
    areas = [_areas(keys, is_case, shares) for keys, is_case in zip(ranked, own, strict=True)]
    figures = {"auc": np.add.reduce(areas) / len(areas), "calibration_slope": np.array(slopes)}
    if is_binary:
        figures["observed_over_expected"] = (shares @ own[0]) / (shares @ risks[0])
    return figures | {
        "brier": shares @ ((risks - own) ** 2).sum(axis=0),
        "log_loss": -(shares @ logs[rows.y, np.arange(len(rows.y))]),
    }


def _areas(keys: np.ndarray, is_case: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The AUC under each row of `weights`. Keys that differ by rounding alone are tied."""
    order = np.argsort(keys)
    keys, weights = keys[order], weights[:, order]
    (starts,) = np.nonzero(np.concatenate([[True], keys[1:] - keys[:-1] > 1e-10]))
    cases = np.add.reduceat(weights * is_case[order], starts, axis=1)
    controls = np.add.reduceat(weights, starts, axis=1) - cases
    below = controls.cumsum(axis=1)
    return np.vecdot(cases, below - controls / 2) / (cases.sum(axis=1) * below[:, -1])
