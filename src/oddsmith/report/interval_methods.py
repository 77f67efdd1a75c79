"""The kinds of interval that `ci` and `--ci` can name, and which of them is the default."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import pandas as pd

from oddsmith.inference.estimates import Estimates
from oddsmith.inference.profile import profile_table, require_likelihood
from oddsmith.model.model import Model
from oddsmith.model.options import require_choice
from oddsmith.model.trained import Trained
from oddsmith.report.figures import counted

IntervalName = Literal["wald", "profile"]


@dataclass(frozen=True)
class IntervalMethod:
    table: Callable[[Trained, float], pd.DataFrame]  # as `Estimates.table`, at this level
    describe: Callable[[Model], str]  # completes "Intervals and p-values: ..."


def interval_name(model: Model, asked: IntervalName | None) -> IntervalName:
    """Every output's `ci=None` is resolved here."""
    name = "wald" if asked is None else asked
    require_choice("ci", name, tuple(INTERVALS))
    return name


def _wald(trained: Trained, level: float) -> pd.DataFrame:
    return Estimates.of(trained.model).table(level)


def _describe_wald(model: Model) -> str:
    if model.options.cluster:
        return f"t, with {counted(Estimates.of(model).least_df, 'degree')} of freedom"
    return "t" if model.family.n_dispersions else "Wald"


def _profile(trained: Trained, level: float) -> pd.DataFrame:
    require_likelihood(trained.model)
    if trained.model.family.is_quadratic:  # its t intervals are its profile's
        return _wald(trained, level)
    return profile_table(trained.model, trained.rows_for("A profile interval"), level)


def _describe_profile(model: Model) -> str:
    if model.family.is_quadratic:
        return _describe_wald(model)
    return f"{'penalised ' * model.options.firth}profile likelihood and likelihood ratio"


INTERVALS: dict[IntervalName, IntervalMethod] = {
    "wald": IntervalMethod(_wald, _describe_wald),
    "profile": IntervalMethod(_profile, _describe_profile),
}
