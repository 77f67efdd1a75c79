"""The kinds of interval that `ci` and `--ci` can name, and which of them is the default."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.profile import has_default_profile, profile_of, require_likelihood
from oddsmith.model.model import Model
from oddsmith.model.options import require_choice
from oddsmith.model.trained import Trained
from oddsmith.report.figures import counted
from oddsmith.selection.along_line import LineSearch
from oddsmith.selection.chosen_quadratic import quadratic_of

IntervalName = Literal["wald", "profile", "selective"]


@dataclass(frozen=True)
class IntervalMethod:
    table: Callable[[Trained, float], pd.DataFrame]  # as `Estimates.table`, at this level
    describe: Callable[[Model], str]  # completes "Intervals and p-values: ..."


def check_interval(asked: IntervalName | None) -> None:
    if asked is not None:
        require_choice("ci", asked, tuple(INTERVALS))


def interval_name(trained: Trained, asked: IntervalName | None) -> IntervalName:
    """Every output's `ci=None` is resolved here."""
    if asked is not None:
        return asked
    if trained.once(has_default_profile):
        return "profile"
    return "wald" if quadratic_of(trained) is None else "selective"


def estimates_for(trained: Trained, name: IntervalName) -> Estimates:
    estimates = Estimates.of(trained.model)
    return replace(estimates, search=trained.once(_search)) if name == "selective" else estimates


def _search(trained: Trained) -> LineSearch:
    if trained.model.selected is None:
        raise OddsmithError(
            'ci="selective" allows for a search, but none chose the terms of this fit. Leave ci '
            "out, or use the winner of select()."
        )
    if (quadratic := quadratic_of(trained)) is None:
        raise OddsmithError(
            'ci="selective" needs to repeat the search, but this model was saved without its '
            "search, or has lost its rows. Fit and select again."
        )
    return LineSearch(quadratic)


def _selective(trained: Trained, level: float) -> pd.DataFrame:
    return estimates_for(trained, "selective").table(level)


def _ignoring_search(model: Model, method: str) -> str:
    return method if model.selected is None else f"{method}, ignoring the search, so too confident"


def _wald(trained: Trained, level: float) -> pd.DataFrame:
    return Estimates.of(trained.model).table(level)


def _describe_wald(model: Model) -> str:
    if model.pooled:
        return _ignoring_search(model, "t, with Barnard and Rubin's degrees of freedom")
    if model.options.cluster or model.options.is_survey:
        return f"t, with {counted(Estimates.of(model).least_df, 'degree')} of freedom"
    return _ignoring_search(model, "t" if model.family.n_dispersions else "Wald")


def _profile(trained: Trained, level: float) -> pd.DataFrame:
    require_likelihood(trained.model)
    if trained.model.family.is_quadratic:  # its t intervals are its profile's
        return _wald(trained, level)
    return profile_of(trained, level)


def _describe_profile(model: Model) -> str:
    if model.family.is_quadratic:
        return _describe_wald(model)
    method = f"{'penalised ' * model.options.firth}profile likelihood and likelihood ratio"
    return _ignoring_search(model, method)


INTERVALS: dict[IntervalName, IntervalMethod] = {
    "wald": IntervalMethod(_wald, _describe_wald),
    "profile": IntervalMethod(_profile, _describe_profile),
    "selective": IntervalMethod(_selective, lambda _: "selective, allowing for the search"),
}
