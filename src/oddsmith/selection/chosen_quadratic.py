"""From a chosen model and its rows to the quadratic on which its search can be repeated."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, lstsq, pinvh

from oddsmith.engine.data.arrays import to_host
from oddsmith.engine.data.sources import Source
from oddsmith.engine.data.threads import steady_arithmetic
from oddsmith.engine.objective import PROBE_ROWS, Curvature, Likelihood
from oddsmith.engine.progress import quietly
from oddsmith.errors import OddsmithError, warn
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows
from oddsmith.model.selected import SearchQuadratic
from oddsmith.model.trained import Trained
from oddsmith.selection.along_line import LineSearch
from oddsmith.selection.expansion import expand, rows_in_the_limit
from oddsmith.selection.paths import search_again
from oddsmith.selection.region_loss import RegionLoss, by_class
from oddsmith.selection.scope import Scope
from oddsmith.selection.search_space import SubsetFit
from oddsmith.selection.spans import ColumnSpans

_NEGLIGIBLE = 1e-9  # the share of a column that is rounding


def quadratic_of(trained: Trained) -> SearchQuadratic | None:
    """As saved, or made from the rows when first asked for. None if there is neither."""
    selected = trained.model.selected
    if selected is None:
        return None
    return selected.quadratic or trained.once(_from_rows)


def with_quadratic(trained: Trained) -> Model:
    """The model with what a copy without rows needs to allow for its search."""
    model = trained.described
    if model.selected is None:
        return model
    return replace(model, selected=replace(model.selected, quadratic=quadratic_of(trained)))


def _from_rows(trained: Trained) -> SearchQuadratic | None:
    if trained.rows is None:
        return None
    try:
        with steady_arithmetic(), quietly():
            return _expand(trained.model, trained.rows_for("Allowing for the search"))
    except OddsmithError as error:  # a fit outlives its rows, and must still print and be saved
        warn(f"The intervals and p-values ignore the search, and so are too confident. {error}")
        return None


def _expand(model: Model, rows: Rows) -> SearchQuadratic:
    scope, space, winner, searched = search_again(model, rows)
    if searched.response.classes.labels != model.response.classes.labels:
        raise OddsmithError("The refit brought back a class that the search never saw.")
    m, n_thresholds = model.family.n_predictors, model.family.n_thresholds
    own_source = searched.table.source(rows.encoder)
    recoding = _recoding(model, own_source, space.source, scope, space.columns_of(winner))
    fit, spans = space.fit(winner, model.solution.coef @ recoding.T), ColumnSpans(space)
    region = spans.whole
    is_chosen = np.isin(region.units, list(winner))
    is_in = np.repeat(is_chosen, np.diff(region.starts))
    # The rows are those of the search's columns. Then come the base's and the units', by class.
    base, free = (by_class(spans.to_source @ part, m) for part in (region.base, region.free))
    fixed, free = block_diag(base, np.eye(n_thresholds)), np.pad(free, [(0, n_thresholds), (0, 0)])
    here = _curvature(model, spans, fit)
    assert here.hessian is not None
    if fixed.size:
        free = free - fixed @ pinvh(fixed.T @ here.hessian @ fixed) @ fixed.T @ here.hessian @ free
    hessian, scores = free.T @ here.hessian @ free, -here.gradient @ free
    # A pooled term's information is discounted as it was in the search: by its pooled variance.
    sizes = m * np.diff(region.starts)
    discounts = sizes / np.maximum(sizes + space.extra_parameters[list(region.units)], 1)
    kept = np.repeat(discounts, sizes)
    hessian, scores = hessian * np.sqrt(np.outer(kept, kept)), scores * kept
    n_residuals = space.n if model.family.n_dispersions else np.inf
    variance = model.family.dispersion(fit.loss, space.n) or 1.0

    # The coefficients of the chosen units that give each column's predictor, then the fit's own.
    vectors = spans.predictors(np.vstack([recoding.T, fit.coef]))
    made = _regression(region.free[:, is_in], vectors.T - region.base @ (region.base.T @ vectors.T))
    embedding = np.einsum("ab,ij->iabj", np.eye(m), made[:, :-m])
    position = scores / variance
    position[np.repeat(is_in, m)] = made[:, -m:].ravel()

    owners = np.full(model.schema.n_columns, -1)
    for place, unit in enumerate(region.units):  # each comes after those that it needs
        owners[recoding[space.columns[unit]].any(axis=0)] = place
    places = {unit: place for place, unit in enumerate(region.units)}
    quadratic = SearchQuadratic(
        (hessian + hessian.T) / (2 * variance),
        position,
        m * region.starts,
        tuple(tuple(places[u] for u in sorted(space.requires[v] - space.forced)) for v in places),
        is_chosen,
        space.penalty(base.shape[1] + np.arange(len(position) + 1)),
        np.pad(embedding.reshape(m * len(made), m * len(owners)), [(0, 0), (0, n_thresholds)]),
        np.pad(np.tile(owners, m), (0, n_thresholds), constant_values=-1),
        n_residuals,
    )
    if model.family.is_quadratic or not is_chosen.any():
        return quadratic
    return replace(quadratic, margins=discounts * _margins(LineSearch(quadratic), spans, fit))


def _margins(search: LineSearch, spans: ColumnSpans, fit: SubsetFit) -> np.ndarray:
    """Zero for a unit whose rivals the quadratic can be trusted with."""
    margins = np.zeros(len(spans.whole.units))
    rivals = list(search.doubtful_rivals(2 * fit.loss))
    if not rivals:
        return margins
    loss = RegionLoss.whole(spans)
    free = np.unique(np.vstack([marks for _, marks in rivals]), axis=0)
    marks = loss.marks(free)
    ceilings = expand(loss, fit.subset).bounds(marks, np.full(len(marks), np.inf))[1]
    distances = np.abs(ceilings + spans.penalties(marks) - fit.score)
    for unit, _ in rivals:
        margins[unit] = distances[~free[:, unit]].min()
    return np.where(np.isfinite(margins), margins, 0.0)


def _curvature(model: Model, spans: ColumnSpans, fit: SubsetFit) -> Curvature:
    """Of the full model at the chosen one's fit, without the cells that separation rules out."""
    solution = replace(model.solution, coef=spans.basis.from_original(fit.coef))
    return Likelihood(rows_in_the_limit(spans, fit), spans.space.family)(solution.parameters, 1.0)


def _recoding(
    model: Model, own: Source, searched: Source, scope: Scope, columns: np.ndarray
) -> np.ndarray:
    """Each of the model's columns as a combination of these columns of the search.

    Most are the same column. Others are coded anew, as a polynomial of lower degree is.
    """
    assert model.selected is not None
    names = scope.coding.names
    recoding = np.zeros((len(names), model.schema.n_columns))
    places = {names[at]: at for at in columns.tolist()}
    for column, name in enumerate(model.schema.names):
        if name in places:
            recoding[places[name], column] = 1
    is_same = recoding.any(axis=0)
    if is_same.all() and scope.coding is scope.schema and not model.selected.is_refitted:
        return recoding
    n_rows = max(PROBE_ROWS, 4 * len(columns))
    mine = to_host(own.sample(n_rows).matrix.dense())
    theirs = to_host(searched.sample(n_rows).matrix.columns(columns).dense())
    # A refit learns its transforms anew, and a search recodes splines: a name may mean two columns.
    (others,) = np.nonzero(~is_same | (theirs @ recoding[columns] != mine).any(axis=0))
    sizes = np.maximum(np.linalg.norm(theirs, axis=0), np.finfo(float).tiny)[:, None]
    shares = _regression(theirs / sizes.T, mine[:, others])
    shares[np.abs(shares) <= _NEGLIGIBLE * np.linalg.norm(mine[:, others], axis=0)] = 0
    recoding[np.ix_(columns, others)] = shares / sizes
    return recoding


def _regression(columns: np.ndarray, targets: np.ndarray) -> np.ndarray:
    if columns.size == 0 or targets.size == 0:
        return np.zeros((columns.shape[1], targets.shape[1]))
    return lstsq(columns, targets, cond=1e-13, lapack_driver="gelsy", check_finite=False)[0]
