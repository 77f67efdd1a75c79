"""Type II tests: each term is tested after all others, except the interactions that contain it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
import pandas as pd

from oddsmith.design.formula import Term, term_label
from oddsmith.engine.data.sources import with_columns
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.engine.solvers.constrained import least_loss
from oddsmith.engine.solvers.solve import solve
from oddsmith.engine.solvers.workspace import Workspace
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.profile import about_estimate
from oddsmith.inference.wald import whitened
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.trained import Trained

_Columns = tuple[int, ...]
_Test = Callable[[_Columns, _Columns], tuple[float, int]]  # (above, own) -> chi-square and df


def _needs_refits(model: Model) -> bool:
    """Whether the tests need the training rows. A linear model's follow from its covariance."""
    if model.has_only_wald_tests or model.root is None:
        return False
    return not model.family.n_dispersions or len(model.solution.aliased) > 0


def statistic_name(model: Model) -> str:
    if model.has_only_wald_tests:
        return "Wald chi-square" if np.isinf(Estimates.of(model).least_df) else "Wald F"
    if model.family.n_dispersions:
        return "F"
    return f"{'penalised ' * model.options.firth}likelihood-ratio chi-square"


def term_tests(trained: Trained, estimates: Estimates) -> pd.DataFrame:
    """`term, df, statistic, p`; `attrs["test"]` names the statistic."""
    model = trained.model
    estimates.require_root("A test of terms")
    records, terms = list[dict[str, object]](), model.schema.formula.terms
    with steady_arithmetic():
        test = _usual_test(trained)
        for term, above, own in _hypotheses(model):
            report_progress("Testing terms", len(records) / len(terms))
            records.append({"term": term_label(term), **_result(estimates, test, above, own)})
    table = pd.DataFrame(records, columns=["term", "df", "statistic", "p"])
    table.attrs["test"] = statistic_name(model)
    if model.selected is not None:
        table.attrs["test"] += f"; p {'allows for' if estimates.search else 'ignores'} the search"
    return table


def _result(estimates: Estimates, test: _Test, above: _Columns, own: _Columns) -> dict[str, float]:
    chi_square, count = test(above, own)
    found = estimates.joint_test(chi_square, count, estimates.positions(own))
    if estimates.was_searched(estimates.positions(own)):
        found["p"] = _p_after_search(estimates, above, own, chi_square)
    return found


def _p_after_search(
    estimates: Estimates, above: _Columns, own: _Columns, chi_square: float
) -> float:
    """The constraints are on the term's coefficients as they would be without those above it."""
    assert estimates.root is not None
    root, tested, others = estimates.root, estimates.positions(own), estimates.positions(above)
    if not np.isfinite(estimates.values[tested]).all():
        return np.nan
    others = others[np.isfinite(estimates.values[others])]
    weights = (tested[:, None] == np.arange(len(root))).astype(float)
    weights[:, others] = -np.linalg.lstsq(root[others].T, root[tested].T)[0].T
    gaps = weights @ estimates.solution.parameters
    return estimates.joint_p_after_search(weights, gaps, tested, chi_square)


def joint_tests(
    trained: Trained, estimates: Estimates, sets: Sequence[Sequence[Term]]
) -> pd.DataFrame:
    """`df, statistic, p` of leaving out each set of terms. Without rows, the test is Wald's."""
    model, records = trained.model, list[object]()
    estimates.require_root("A test of terms")
    is_wald = trained.rows is None and _needs_refits(model)
    with steady_arithmetic():
        test = _by_covariance(estimates) if is_wald else _usual_test(trained)
        for terms in sets:
            report_progress("Testing variables", len(records) / len(sets))
            own = tuple(sorted(int(at) for term in terms for at in model.schema.term_columns[term]))
            records.append(_result(estimates, test, (), own))
    table = pd.DataFrame(records, columns=["df", "statistic", "p"], dtype=float)
    table.attrs["test"] = "Wald" if is_wald else statistic_name(model)
    return table


def _usual_test(trained: Trained) -> _Test:
    if not _needs_refits(model := trained.model):
        return _by_covariance(Estimates.of(model))
    rows = trained.rows_for("A test of terms")
    return _by_firth(model, rows) if model.options.firth else _by_refits(model, rows)


def _hypotheses(model: Model) -> Iterator[tuple[Term, _Columns, _Columns]]:
    """Each term, the columns of the interactions that contain it, and its own columns."""
    columns = model.schema.term_columns
    interactions = {frozenset(term): at.tolist() for term, at in columns.items() if len(term) > 1}
    for term, own in columns.items():
        parts = frozenset(term)
        above = [at for others, held in interactions.items() if parts < others for at in held]
        yield term, tuple(above), tuple(own.tolist())


def _by_covariance(estimates: Estimates) -> _Test:
    def test(above: _Columns, own: _Columns) -> tuple[float, int]:
        assert estimates.root is not None
        tested = estimates.positions(own)
        both = np.concatenate([estimates.positions(above), tested])
        values = estimates.values[both]
        scores = whitened(np.where(np.isfinite(values), values, np.nan), estimates.root[both])
        return float(np.sum(scores[len(both) - len(tested) :] ** 2)), len(tested)

    return test


def _by_refits(model: Model, rows: Rows) -> _Test:
    solution, family, intercept = model.solution, model.family, model.schema.formula.intercept
    variance, estimates = model.dispersion or np.nan, Estimates.of(model)

    def start_without(dropped: _Columns) -> np.ndarray | None:
        """The answer if the loss were quadratic. A refit from there takes a step or two."""
        if solution.separation is not None or len(solution.aliased) or solution.root is None:
            return None
        at = estimates.positions(dropped)
        turned = np.linalg.qr(solution.root[at].T)
        shift = turned.Q @ np.linalg.solve(turned.R.T, solution.coef.ravel()[at])
        start = (solution.parameters - solution.root @ shift).reshape(len(solution.coef), -1)
        return np.delete(start, dropped, axis=1)

    @cache
    def without(dropped: _Columns) -> tuple[float, int]:
        if not dropped:
            return solution.loss, solution.rank
        source = with_columns(rows.source, np.delete(np.arange(model.schema.n_columns), dropped))
        with quietly():
            found = solve(source, family, intercept=intercept, start=start_without(dropped))
        return found.loss, found.rank

    def test(above: _Columns, own: _Columns) -> tuple[float, int]:
        (loss, rank), (least, full_rank) = without(tuple(sorted(above + own))), without(above)
        return 2 * max(loss - least, 0) / variance, (full_rank - rank) * family.n_predictors

    return test


def _by_firth(model: Model, rows: Rows) -> _Test:
    """Coefficients are held at zero under the full model's penalty, as R's logistf does."""
    workspace = Workspace.of(rows.source, model.solution, intercept=model.schema.formula.intercept)
    space, estimates = about_estimate(model, rows, workspace), Estimates.of(model)

    @cache
    def without(dropped: _Columns) -> float:
        assert model.root is not None
        at = estimates.positions(dropped)
        if len(at) == 0:
            return space(np.zeros(space.axes.shape[1]), 0.0).loss
        return least_loss(space.where(model.root[at], -model.solution.coef.ravel()[at]))

    def test(above: _Columns, own: _Columns) -> tuple[float, int]:
        rise = without(tuple(sorted(above + own))) - without(above)
        return 2 * max(rise, 0), len(estimates.positions(own))

    return test
