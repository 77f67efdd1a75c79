"""`pool`."""

from collections.abc import Iterable

from oddsmith.errors import OddsmithError
from oddsmith.fit.fit import Fit
from oddsmith.model.cautions import warn_of_faults
from oddsmith.model.imputation.supplied import pool_models
from oddsmith.report.progress_line import showing_progress


def pool(fits: Iterable[Fit]) -> Fit:
    """Combine by Rubin's rules the fits of one formula to several completions of one table.

    The completions must have the same rows in the same order. Levels, knots and scales are learned
    again from all of them, so that a coefficient means the same in each.
    """
    given = list(fits) if isinstance(fits, Iterable) else []
    if not given or not all(isinstance(fit, Fit) for fit in given):
        raise OddsmithError(
            "pool takes a list of fits, as in pool([logistic(formula, d) for d in completions])."
        )
    with showing_progress():
        has_rows = all(fit.trained.rows for fit in given)
        rows = [fit.trained.rows_for("Pooling") for fit in given] if has_rows else None
        pooled = Fit(*pool_models([fit.model for fit in given], rows))
    warn_of_faults(pooled.trained)
    return pooled
