"""Bootstrap optimism (Efron 1983; Harrell, Lee and Mark 1996).

The whole procedure is repeated on samples drawn with replacement. Each such fit does better on its
own sample than on the original rows. The mean of that gap is the optimism, and it is taken from
the apparent performance: that of the original fit on the original rows.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import chain
from math import isnan

import numpy as np
import pandas as pd

from oddsmith.engine.data.threads import in_order, steady_arithmetic
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.selection.choosing import default_threads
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
from oddsmith.validation.sample_metrics import ScoredSample, figures_of

MOST_SAMPLES = 100_000
_MOST_DRAWS = 200  # of one sample, until it has every class
_BATCH_ROWS = 5_000  # small samples are scored together, as many as stay in cache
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
            original = predicted_rows(made_finite(model, rows), procedure)
            apparent = figures_of([ScoredSample.of(original, original.weights, False)], procedure.y)
        fitter, sampler = sample_fitter(procedure, rows), _Sampler.of(procedure)
        n_rows, size, options = len(procedure.y), model.solution.coef.size, model.options
        is_heavy = (
            n_rows * size**2 > SMALL_WORK or model.selected or options.penalty or options.impute
        )
        threads = default_threads(rows) if is_heavy else 1
        if threads > 1 and isinstance(fitter, FromTable):
            fitter = FromTable(procedure.on_one_thread())

        def scored(number: int) -> tuple[ScoredSample, list[str]]:
            sample, is_redrawn = sampler.draw(np.random.default_rng([seed, number]))
            try:
                fit = fitter(sample)
            except OddsmithError as error:
                raise OddsmithError(
                    f"Bootstrap sample {number + 1:,} cannot be fitted. {error}"
                ) from error
            if fit.stopped_by == "interrupt":
                raise KeyboardInterrupt  # a search takes Ctrl-C as a request for its best so far
            found = ScoredSample.of(fit.predicted, sample.by_row(n_rows), fit.is_calibrated)
            lacks_slope = isnan(sum(found.slopes))
            events = fit.is_separated, is_redrawn, found.lacks_rows, lacks_slope, fit.stopped_by
            return found, [name for name, happened in zip(_NOTES, events, strict=True) if happened]

        def gaps_in(numbers: range) -> tuple[np.ndarray, Counter[str]]:
            with quietly():
                found, events = zip(*map(scored, numbers), strict=True)
            figures = np.array(list(figures_of(found, procedure.y).values()))
            return (figures[..., 0] - figures[..., 1]).T, Counter(chain.from_iterable(events))

        step = 1 if is_heavy else max(1, _BATCH_ROWS // n_rows)
        batches = [range(samples)[start : start + step] for start in range(0, samples, step)]
        gaps, counts = [], Counter[str]()
        for gap, events in in_order(gaps_in, batches, threads):
            gaps += list(gap)
            counts.update(events)
            report_progress(f"Bootstrap sample {len(gaps):,} of {samples:,}", len(gaps) / samples)
    found = pd.DataFrame(np.array(gaps), columns=list(apparent))
    table = pd.DataFrame({"apparent": {name: each[0, 1] for name, each in apparent.items()}})
    table.index.name = "metric"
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
    n_classes: int

    @classmethod
    def of(cls, procedure: Procedure) -> "_Sampler":
        weights, clusters, recipe = procedure.weights, procedure.clusters, procedure.recipe
        is_whole = (weights == np.floor(weights)).all() and weights.max() > 1
        return cls(
            weights,
            None if clusters is None else np.unique_inverse(clusters)[1],
            bool(is_whole) and recipe.options.weight_kind == "frequency" and clusters is None,
            procedure.y if recipe.response.has_classes else None,
            len(recipe.response.classes.labels),
        )

    def draw(self, rng: np.random.Generator) -> tuple[Sample, bool]:
        """Also says whether it took more than one draw to hold every class."""
        for attempt in range(_MOST_DRAWS):
            sample, y = self._draw(rng), self.classes
            if y is None or np.count_nonzero(np.bincount(y[sample.at])) == self.n_classes:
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
