"""`logistic`, `ordinal` and `linear`."""

from collections.abc import Iterable, Set
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from oddsmith.api.training_data import Outcome, Resources, TrainingData, training_data
from oddsmith.design.columns import Level, plain_level
from oddsmith.errors import OddsmithError
from oddsmith.fit.fit import Fit
from oddsmith.model.cautions import warn_of_faults
from oddsmith.model.fitting import fit_table
from oddsmith.model.options import Covariance, Impute, Options, WeightKind
from oddsmith.model.penalty import Strength, requested_penalty
from oddsmith.report.progress_line import showing_progress


def logistic(
    formula: Any,
    data: Any = None,
    *,
    baseline: Level | None = None,
    event: Level | None = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    cluster: Any = None,
    strata: Any = None,
    subset: Any = None,
    matched: Any = None,
    weight_kind: WeightKind = "frequency",
    class_weight: Literal["balanced"] | None = None,
    cov: Covariance = "model",
    firth: bool = False,
    ridge: Strength | None = None,
    lasso: Strength | None = None,
    standardize: bool = True,
    intercept: bool = True,
    impute: Impute | None = None,
    auxiliary: str | Iterable[str] = (),
    seed: int = 0,
    min_count: int | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    device: str | None = None,
) -> Fit:
    """Fit a logistic regression, of two classes or many, by maximum likelihood.

    Args:
        formula: Text such as "disease ~ age + sex"; or X, an array or a data frame.
        data: A path, or a pandas, Polars, Arrow or Dask table; or, after X, the classes y.
        baseline: The class that the others are compared with. By default the first level of an
            ordered categorical, or of any with over two classes; else a plainly negative label
            such as "no"; else the first declared or sorted.
        event: Of two classes, the one whose probability is modelled.
        weights: A column's name or an array, as are `offset`, `trials`, `cluster` and `strata`.
        offset: Added to the log-odds of every class against the baseline.
        trials: The number of trials in each row; the response then counts successes.
        cluster: Groups of dependent rows, for clustered standard errors.
        strata: A survey's strata, with sampling weights. Clusters are nested in them.
        subset: The rows to analyse: a condition such as "age >= 65 & sex == 'female'", a column
            of true and false, or a mask. A survey's errors still rest on its whole design.
        matched: The matched set of each row, for a conditional logit.
        weight_kind: "frequency" weights repeat rows; "sampling" weights give robust errors.
        class_weight: "balanced" gives each class the same total weight, as sampling weights.
        cov: "model", or "hc0" to "hc3" for robust standard errors.
        firth: Reduce the bias of the estimates, which keeps them finite under separation.
        ridge: The strength of a ridge penalty; or "cv", "validation", "aic" or "bic" to choose it.
        lasso: The same, for a lasso penalty.
        standardize: Penalise columns at unit variance. Estimates stay on the data's scale.
        intercept: False leaves the intercept out, as "0 +" does in a formula.
        impute: Keep the rows with missing predictors: impute this many completions, and pool their
            fits. "fill" is quicker, for prediction: medians with indicators.
        auxiliary: Columns that help to impute, but are not in the model.
        seed: The same seed draws the same completions.
        min_count: Pool the levels that occur fewer times, as "(other)".
        threads: By default, the cores that this process may use.
        memory: How much a file may take, such as "2GB", before it is streamed.
        device: "cpu" or "cuda".
    """
    if class_weight and any(role is not None for role in (weights, trials, matched)):
        raise OddsmithError(
            "class_weight weighs single, independent rows by their class, so it does not go with "
            "weights, trials or matched. Leave one of them out."
        )
    roles = {"weights": weights, "offset": offset, "trials": trials, "cluster": cluster}
    roles |= {"strata": strata, "subset": subset, "matched": matched}
    resources = Resources(threads, memory, device)
    gaps = _gap_options(impute, auxiliary, seed, min_count)
    with showing_progress():
        outcome: Outcome = "classes" if trials is None else "numbers"
        given = training_data(
            formula, data, roles, intercept, resources, outcome, auxiliary=gaps["auxiliary"]
        )
        options = Options(
            "logistic",
            baseline=None if baseline is None else plain_level(baseline),
            event=None if event is None else plain_level(event),
            weight_kind=weight_kind,
            class_weight=class_weight,
            cov=cov,
            firth=bool(firth),
            penalty=requested_penalty(ridge, lasso, standardize),
            array_width=given.array_width,
            **given.roles,
            **gaps,
        )
        if options.matched:  # each set has an intercept of its own, which is conditioned out
            given = replace(
                given, formula=replace(given.formula, intercept=False, is_absorbed=True)
            )
        return _fit(given, options)


def ordinal(
    formula: Any,
    data: Any = None,
    order: Iterable[Level] | None = None,
    *,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    strata: Any = None,
    subset: Any = None,
    weight_kind: WeightKind = "frequency",
    cov: Covariance = "model",
    impute: Impute | None = None,
    auxiliary: str | Iterable[str] = (),
    seed: int = 0,
    min_count: int | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    device: str | None = None,
) -> Fit:
    """Fit proportional odds, `P(Y <= j) = expit(threshold_j - x'b)`, as R's `polr` and `clm`.

    `order` lists the classes from lowest to highest. By default it is that of an ordered
    categorical, of value codes or of numbers. The other arguments are those of `logistic`.
    """
    if order is not None and (isinstance(order, str | Set) or not isinstance(order, Iterable)):
        raise OddsmithError(
            f"order is {order!r}. List the classes, as in ['low', 'middle', 'high']."
        )
    roles = {"weights": weights, "offset": offset, "cluster": cluster}
    roles |= {"strata": strata, "subset": subset}
    resources = Resources(threads, memory, device)
    gaps = _gap_options(impute, auxiliary, seed, min_count)
    with showing_progress():
        given = training_data(
            formula, data, roles, True, resources, "listed classes", auxiliary=gaps["auxiliary"]
        )
        options = Options(
            "ordinal",
            order=None if order is None else tuple(map(plain_level, order)),
            weight_kind=weight_kind,
            cov=cov,
            array_width=given.array_width,
            **given.roles,
            **gaps,
        )
        return _fit(given, options)


def linear(
    formula: Any,
    data: Any = None,
    *,
    weights: Any = None,
    offset: Any = None,
    cluster: Any = None,
    strata: Any = None,
    subset: Any = None,
    weight_kind: WeightKind = "frequency",
    cov: Covariance = "model",
    ridge: Strength | None = None,
    lasso: Strength | None = None,
    standardize: bool = True,
    intercept: bool = True,
    impute: Impute | None = None,
    auxiliary: str | Iterable[str] = (),
    seed: int = 0,
    min_count: int | None = None,
    threads: int | None = None,
    memory: str | int | None = None,
    device: str | None = None,
) -> Fit:
    """Fit a linear regression by least squares.

    The arguments are those of `logistic`. Here `weight_kind` may also be "precision":
    weights that are inverse variances, as in R's `lm`.
    """
    roles = {"weights": weights, "offset": offset, "cluster": cluster}
    roles |= {"strata": strata, "subset": subset}
    gaps = _gap_options(impute, auxiliary, seed, min_count)
    with showing_progress():
        given = training_data(
            formula,
            data,
            roles,
            intercept,
            Resources(threads, memory, device),
            auxiliary=gaps["auxiliary"],
        )
        options = Options(
            "linear",
            weight_kind=weight_kind,
            cov=cov,
            penalty=requested_penalty(ridge, lasso, standardize),
            array_width=given.array_width,
            **given.roles,
            **gaps,
        )
        return _fit(given, options)


def _gap_options(impute: Any, auxiliary: Any, seed: Any, min_count: Any) -> dict[str, Any]:
    is_listed = isinstance(auxiliary, Iterable) and not isinstance(auxiliary, str)
    names = list(auxiliary) if is_listed else [] if auxiliary is None else [auxiliary]
    if not all(isinstance(name, str) for name in names):
        raise OddsmithError('auxiliary takes the names of columns, as in ["weight", "height"].')
    counts = {"impute": None if impute is False else impute, "seed": seed, "min_count": min_count}
    plain = {name: v.item() if isinstance(v, np.generic) else v for name, v in counts.items()}
    return plain | {"auxiliary": tuple(sorted(set(names)))}


def _fit(given: TrainingData, options: Options) -> Fit:
    fit = Fit(*fit_table(given.formula, given.table, options))
    warn_of_faults(fit.trained)
    return fit
