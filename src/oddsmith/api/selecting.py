"""`select` and `compare`."""

from collections.abc import Iterable

import pandas as pd

from oddsmith.api.training_data import Resources
from oddsmith.errors import OddsmithError, SeparationWarning, warn
from oddsmith.fit.fit import Fit
from oddsmith.fit.selection import Selection
from oddsmith.report.progress_line import showing_progress
from oddsmith.report.text.search_summary import separation_note
from oddsmith.selection.choosing import checked_request, choose, default_threads
from oddsmith.selection.comparing import Fitted, comparison
from oddsmith.selection.criteria import checked_criterion

_HINTS = {
    "Selection": " Pass its .best, or its .full.",
    "list": " Pass each fit as an argument, as in compare(*fits).",
    "str": " Fit the formula first.",
}


def select(
    fit: Fit,
    criterion: str,
    *,
    method: str = "exact",
    top: int = 5,
    keep: str | Iterable[str] = (),
    time_limit: float | None = 60,
    threads: int | None = None,
) -> Selection:
    """Choose the terms and polynomial degrees of a fit, among all its sub-models, on its rows.

    Args:
        fit: The largest model to consider.
        criterion: "aic", "bic" or "aicc".
        method: "exact" proves its answer. "backward", "forward" and "both" (which starts from
            the full model) are stepwise, as R's `stepAIC`.
        top: How many of the best models to list.
        keep: Terms that every model has, along with those that they need.
        time_limit: Seconds, or None. At the limit, or on Ctrl-C, the best so far is returned.
        threads: By default, those of the fit. A proven result does not depend on them.
    """
    _require_fits("select", [fit])
    request = checked_request(criterion, method, top, keep, time_limit)
    with showing_progress():
        rows = fit.trained.rows_for("Selection")
        threads = Resources(threads).threads or default_threads(rows)
        choice = Selection(fit, choose(fit.model, rows, request, threads), threads)
    selected = choice._selected
    if fit.model.selected is not None:
        warn(
            "This fit's terms were already chosen by a search. Intervals, cross-validation and "
            "stability will allow only for the new one, and so flatter the result. Search the full "
            "model."
        )
    if note := separation_note(selected):
        warn(note, SeparationWarning)
    if method != "exact" and selected.stopped_by == "time limit":
        warn("The stepwise search reached its time limit before its last step. Raise time_limit.")
    return choice


def compare(*fits: Fit, criterion: str = "aic") -> pd.DataFrame:
    """Tabulate models of the same response on the same rows, in the order given.

    Returns:
        `formula, terms, k, loglik, aic, bic, aicc`; then `criterion, delta, weight` for the
        criterion named; then `df, statistic, p`. Those last test a model against the one before
        it, by likelihood ratio (linear: F), if one is nested in the other and neither is
        penalised or has robust errors.
    """
    _require_fits("compare", fits)
    given = [
        Fitted(fit.model, fit.trained.rows and fit.trained.rows_for("Comparing")) for fit in fits
    ]
    return comparison(given, checked_criterion(criterion))


def _require_fits(function: str, fits: Iterable[object]) -> None:
    kinds = [type(fit).__name__ for fit in fits if not isinstance(fit, Fit)]
    if kinds or not fits:
        found = f", not {kinds[0]}" if kinds else ""
        hint = _HINTS.get(kinds[0], "") if kinds else ""
        raise OddsmithError(f"{function} takes what logistic() or linear() returns{found}.{hint}")
