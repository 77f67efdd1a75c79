"""Profile-likelihood intervals, with the likelihood-ratio tests that agree with them."""

from collections.abc import Callable
from functools import cache
from math import sqrt

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import ndtr

from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.objective import Likelihood
from oddsmith.engine.progress import report_progress
from oddsmith.engine.solution import root_to_original
from oddsmith.engine.solvers.cholesky import factorise
from oddsmith.engine.solvers.constrained import least_loss
from oddsmith.engine.solvers.firth import FirthObjective
from oddsmith.engine.solvers.rank import gram_of
from oddsmith.engine.solvers.subspace import Subspace
from oddsmith.engine.solvers.workspace import Workspace
from oddsmith.errors import ConvergenceError, OddsmithError
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.firth_profile import reach_firth_goals
from oddsmith.inference.profile_steps import Goals, reach_goals
from oddsmith.inference.wald import quantile_for
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows, limit_source
from oddsmith.model.trained import Trained

_MOST_DOUBLINGS = 60
_STORED_LEVEL, _STORED_COLUMNS = 0.95, ["statistic", "p", "low", "high"]

_Rise = Callable[[float], float]  # of the least loss, when a coefficient is held at a value


def require_likelihood(model: Model) -> None:
    """Refuse a fit whose likelihood does not describe its uncertainty."""
    Estimates.of(model).require_root("A profile interval")
    if model.has_only_wald_tests:
        raise OddsmithError(
            "Profile intervals rest on the likelihood, which robust, clustered, pooled and "
            'sampling-weighted errors do not trust. Use ci="wald".'
        )


def profile_table(model: Model, rows: Rows, level: float = 0.95) -> pd.DataFrame:
    """A logistic model's table, in which `statistic` is the signed root of the chi-square."""
    require_likelihood(model)
    table, reach = Estimates.of(model).table(level), quantile_for(level)
    if model.solution.rank == 0:
        return table
    estimates, found = Estimates.of(model).values, np.full((3, len(table)), np.nan)
    is_wanted = np.ones(len(table), bool)
    if model.response.threshold_names:  # which are reported as other combinations
        is_wanted[0] = is_wanted[model.schema.n_columns :] = False
    with steady_arithmetic():
        space = Workspace.of(rows.source, model.solution, intercept=model.schema.formula.intercept)
        if (is_finite := np.isfinite(estimates) & is_wanted).any():
            about = about_estimate(model, rows, space)
            found[:, is_finite] = _of_finite(model, about, is_finite, reach)
        if (separation := model.solution.separation) is not None:
            (infinite,) = np.nonzero((separation.limits.ravel() != 0) & is_wanted)
            found[:, infinite] = _of_infinite(model, rows, space, infinite, reach)
    low, high, rise = found
    root = np.sqrt(2 * np.maximum(rise, 0))
    statistic = np.where(estimates < 0, -root, root)
    return table.assign(statistic=statistic, p=2 * ndtr(-root), low=low, high=high)


def has_default_profile(trained: Trained) -> bool:
    """Wald's intervals are poor where Firth's correction is needed, so it has these if it can."""
    model = trained.model
    if model.profile is not None or not model.options.firth or model.has_only_wald_tests:
        return model.profile is not None
    try:
        trained.rows_for("A profile interval")
    except OddsmithError:  # a fit outlives its rows, and its outputs then name Wald's
        return False
    return True


def stored_profile(trained: Trained) -> np.ndarray | None:
    """What a copy without rows keeps of the default table."""
    if not trained.once(has_default_profile):
        return None
    return profile_of(trained, _STORED_LEVEL)[_STORED_COLUMNS].to_numpy()


def profile_of(trained: Trained, level: float) -> pd.DataFrame:
    model = trained.model
    if model.profile is None:
        if level == _STORED_LEVEL:
            return trained.once(_at_stored_level).copy()
        return profile_table(model, trained.rows_for("A profile interval"), level)
    if level != _STORED_LEVEL:
        raise OddsmithError(
            f"A saved Firth fit holds its profile intervals at level {_STORED_LEVEL} only. For "
            f'level {level}, fit it again from its data, or use ci="wald".'
        )
    stored = dict(zip(_STORED_COLUMNS, model.profile.T, strict=True))
    return Estimates.of(model).table(level).assign(**stored)


def _at_stored_level(trained: Trained) -> pd.DataFrame:
    return profile_table(trained.model, trained.rows_for("A profile interval"), _STORED_LEVEL)


def about_estimate(model: Model, rows: Rows, space: Workspace) -> Subspace:
    """What the fit minimised, in coordinates u for the coefficients `estimate + root @ u`."""
    likelihood = Likelihood(space.basis.view(limit_source(model, rows.source)), model.family)
    objective = FirthObjective(likelihood) if model.options.firth else likelihood
    return Subspace(objective, space.coef.ravel(), space.root)


def _of_finite(model: Model, space: Subspace, is_finite: np.ndarray, reach: float) -> np.ndarray:
    """The lower bounds, the upper bounds, and the rises in loss at zero."""
    assert model.root is not None
    estimates, errors = Estimates.of(model).values[is_finite], Estimates.of(model).errors[is_finite]
    directions = np.tile(model.root[is_finite] / errors[:, None], (3, 1))
    sides = np.repeat([-1.0, 1.0, 0.0], len(errors))
    places = np.where(sides == 0, np.tile(-estimates / errors, 3), sides * reach)
    reach_them = reach_firth_goals if model.options.firth else reach_goals
    values, rises = reach_them(space, Goals(directions, places, sides))
    for at in np.flatnonzero(np.isnan(values)):
        report_progress("Profiling the likelihood", at / len(values))
        rise = _rise_along(space, directions[at], space(0 * directions[at], 0.0).loss)
        if sides[at] == 0:
            rises[at] = rise(places[at])
        else:
            values[at] = _crossing(rise, reach**2 / 2, 0.0, places[at])
    return np.vstack([estimates + errors * values.reshape(3, -1)[:2], rises[sides == 0]])


def _of_infinite(
    model: Model, rows: Rows, space: Workspace, infinite: np.ndarray, reach: float
) -> np.ndarray:
    """As `_of_finite`. The interval is open on the side of the estimate, or on both."""
    source, m = space.basis.view(rows.source), model.family.n_predictors
    # A unit step moves the predictors by 1 in the mean square.
    axes = np.kron(np.eye(m), factorise(gram_of(source) / model.census.n).inverse_root())
    t = model.family.n_thresholds
    origin, axes = np.append(np.zeros(len(axes)), 1 + np.arange(t)), block_diag(axes, np.eye(t))
    whole = Subspace(Likelihood(source, model.family), origin, axes)
    directions = root_to_original(space.basis, axes, m)[infinite]
    found = np.tile([[-np.inf], [np.inf], [0.0]], len(infinite))
    signs = np.sign(Estimates.of(model).values[infinite])
    for at in np.flatnonzero(~np.isnan(signs)):
        report_progress("Profiling the infinite estimates", at / len(signs))
        length = np.linalg.norm(directions[at])
        rise = _rise_along(whole, directions[at] / length, model.solution.loss)
        outwards = signs[at] if rise(0.0) > reach**2 / 2 else -signs[at]
        bound = _crossing(rise, reach**2 / 2, 0.0, outwards / sqrt(model.census.n))
        found[int(signs[at] < 0), at], found[2, at] = length * bound, rise(0.0)
    return found


def _rise_along(space: Subspace, direction: np.ndarray, least: float) -> _Rise:
    return cache(lambda value: least_loss(space.where(direction[None], np.array([value]))) - least)


def _crossing(rise: _Rise, target: float, near: float, far: float) -> float:
    """Walk outwards in doubling steps until the rise passes the target; then close in on it."""
    from scipy.optimize import brentq

    for _ in range(_MOST_DOUBLINGS):
        if (rise(near) > target) != (rise(far) > target):
            return float(brentq(lambda at: rise(at) - target, near, far, xtol=1e-9 * abs(far)))
        near, far = far, 2 * far
    raise ConvergenceError(
        "The likelihood is too flat to give a profile interval. Use fewer terms."
    )
