"""Whether the parts of a loaded model agree, so that using it cannot fail obscurely.

The checksum catches accidents. These checks hold even for a file whose checksum was redone.
"""

import math
from collections.abc import Sequence

import numpy as np

from oddsmith.design import limits
from oddsmith.design.columns import Level
from oddsmith.design.expressions import Call, Name, spell, walk
from oddsmith.design.formula import Formula, check_formula
from oddsmith.design.functions import FACTORS, basis_size, keyword_of
from oddsmith.design.schema import Schema
from oddsmith.design.transforms import Polynomial, Scaling, Spline, Transform
from oddsmith.design.variables import Levels
from oddsmith.errors import OddsmithError
from oddsmith.model.imputation.filling import POOLED_LEVEL, Filling
from oddsmith.model.imputation.pooled import Pooled
from oddsmith.model.model import Model
from oddsmith.model.penalty import Penalised
from oddsmith.model.responses.kinds import RESPONSES
from oddsmith.model.selected import CRITERIA, METHODS, SearchQuadratic, Selected


def check_model(model: Model) -> None:
    _check_classes(model)
    _check_counts(model)
    _check_schema(model.schema)
    _check_solution(model)
    threshold = model.decision_threshold
    _require(0 <= threshold <= 1 and (model.response.has_event or threshold == 0.5), "threshold")
    if model.penalised is not None:
        _check_penalised(model.penalised, *model.solution.coef.shape)
    if model.selected is not None:
        _check_selected(model.selected, len(model.solution.parameters))
    if model.pictures is not None:
        test, n_classes = model.pictures.test, len(model.response.classes.labels)
        _require(n_classes and (test is None or len(test.confusion) == n_classes), "pictures")
    if model.pooled is not None:
        _check_pooled(model, model.pooled)
    if model.filling is not None:
        _check_filling(model, model.filling)
    width = model.options.array_width
    if width is not None:
        read = (model.filling or Filling()).sources(model.schema.formula.predictors)
        names = (name.removeprefix("x") for name in read)
        fits = all(name.isdecimal() and len(name) < 10 and int(name) < width for name in names)
        _require(fits, "array_width and the terms")


def _require(condition: object, subject: str) -> None:
    if not condition:
        raise OddsmithError(f"there is an impossible value in {subject}.")


def _is_finite(*values: float) -> bool:
    return all(map(math.isfinite, values))


def _are_levels(levels: Sequence[Level], fewest: int) -> bool:
    return len(set(levels)) == len(levels) >= fewest and all(level == level for level in levels)


def _are_totals(totals: Sequence[float], levels: Sequence[Level]) -> bool:
    return len(totals) == len(levels) and all(0 < total < math.inf for total in totals)


def _are_positions(array: np.ndarray, count: int) -> bool:
    is_listed = array.ndim == 1 and array.dtype.kind == "i"
    return is_listed and len(np.unique(array[(array >= 0) & (array < count)])) == len(array)


def _check_classes(model: Model) -> None:
    classes = model.classes
    _require(bool(classes) == RESPONSES[model.options.kind].has_classes, "kind and classes")
    if classes:
        labels = classes.labels
        _require(_are_levels(labels, 2) and len(labels) <= limits.CLASSES, "classes.labels")
        _require(_are_totals(classes.totals, labels), "classes.totals")
        _require(0 <= classes.baseline < len(labels), "classes.baseline")


def _check_counts(model: Model) -> None:
    census = model.census
    _require(1e-300 < census.n < 1e300 and census.n_rows > 0, "census.n")
    _require(0 < census.mean_weight < math.inf and _is_finite(census.log_weight_sum), "census")
    _require(min(census.dropped_rows, census.weightless_rows, census.outside_rows) >= 0, "census")
    _require(not model.options.cluster or (census.n_clusters or 0) > 0, "census.n_clusters")
    _require(not model.options.strata or (census.n_strata or 0) > 0, "census.n_strata")
    for loss in (model.solution.loss, model.null_loss):
        _require(loss == 0 or 0 < loss / census.n < math.inf, "loss or null_loss")


def _check_terms(formula: Formula) -> None:
    _require(len(formula.terms) <= limits.COLUMNS, "the number of terms")
    for term in formula.terms:
        _require(0 < len(set(term)) == len(term) <= limits.INTERACTION_ORDER, "the terms")
    _require(len(set(map(frozenset, formula.terms))) == len(formula.terms), "the terms")
    check_formula(formula)


def _check_schema(schema: Schema) -> None:
    formula = schema.formula
    _check_terms(formula)
    for name, factor in schema.factors.items():
        is_valid = _are_levels(factor.levels, 2) and 0 <= factor.reference < len(factor.levels)
        _require(is_valid, f"the factor {name}")
    for name, found in schema.variables.items():
        if isinstance(found, Levels):
            is_valid = _are_levels(found.levels, 1) and _are_totals(found.totals, found.levels)
        else:
            numbers = (found.low, found.high, found.mean, *(found.whole_values or ()))
            is_valid = _is_finite(*numbers) and found.low <= found.high
        _require(is_valid, f"the variable {name}")
    _require(schema.variables.keys() <= set(formula.predictors), "the variables")
    for part in formula.parts:
        has_factor = schema.factor_of(part) is not None
        if isinstance(part, Name):
            is_valid = has_factor == isinstance(schema.variables.get(part.name), Levels)
        else:
            function = part.function if isinstance(part, Call) else None
            is_valid = function == "I" or has_factor == (function in FACTORS)
        _require(is_valid, f"the levels of {spell(part)}")
        inner = part.arguments[0] if isinstance(part, Call) and part.function == "C" else part
        seen = schema.variables.get(inner.name) if isinstance(inner, Name) else None
        if isinstance(seen, Levels) and (own := schema.factor_of(part)):
            _require(own.levels[own.reference] in seen.levels, f"the levels of {spell(part)}")
    for outer in (*formula.parts, formula.response, *formula.offsets):
        for call in walk(outer):
            if isinstance(call, Call):
                transform = schema.transforms.get(spell(call))
                _require(_suits(transform, call), f"the transform {spell(call)}")


def _suits(transform: Transform | None, call: Call) -> bool:
    match call.function, transform:
        case "scale" | "center", Scaling(centre, scale):
            return _is_finite(centre, scale) and scale > 0
        case "poly", Polynomial(centre, means, norms):
            is_sized = len(means) == basis_size(call) == len(norms) - 1
            return is_sized and _is_finite(centre, *means, *norms) and min(norms) > 0
        case "ns", Spline(knots):
            is_sized = len(knots) == basis_size(call) + 1
            is_sorted = is_sized and knots == tuple(sorted(knots)) and _is_finite(*knots)
            return is_sorted and knots[0] < knots[1] and knots[-2] < knots[-1]
        case "poly", None:
            return bool(keyword_of(call, "raw"))
    return transform is None and call.function not in ("scale", "center", "ns")


def _check_solution(model: Model) -> None:
    solution, m, p = model.solution, model.family.n_predictors, model.schema.n_columns

    def require_matrix(name: str, array: np.ndarray, rows: int | None, columns: int | None) -> None:
        is_matrix = array.ndim == 2 and array.dtype.kind == "f"
        fits = is_matrix and rows in (None, len(array)) and columns in (None, array.shape[1])
        _require(fits, f"the shape of {name}")

    require_matrix("coef", solution.coef, m, p)
    _require(np.isfinite(solution.coef).all(), "coef")
    _require(_are_positions(solution.aliased, p), "aliased")
    require_matrix("dependencies", solution.dependencies, len(solution.aliased), p)
    size, thresholds = m * p + model.response.family.n_thresholds, solution.thresholds
    _require(thresholds is None or thresholds.ndim == 1, "thresholds")
    _require(len(solution.parameters) == size, "thresholds")
    for name, root in (("root", solution.root), ("robust_root", model.robust_root)):
        if root is not None:
            require_matrix(name, root, size, None)
    if model.profile is not None:
        require_matrix("profile", model.profile, size, 4)
    if (separation := solution.separation) is not None:
        _require(model.response.has_classes, "separation")
        require_matrix("separation.direction", separation.direction, m, size // m)
        require_matrix("separation.limits", separation.limits, m, size // m)
        require_matrix("separation.null", separation.null, None, size)
        _require(np.isfinite(separation.direction).all(), "separation.direction")


def _check_penalised(found: Penalised, m: int, p: int) -> None:
    _require(0 <= found.degrees_of_freedom < math.inf, "penalised.degrees_of_freedom")
    _require(found.baseline_coef is None or found.baseline_coef.shape == (p,), "baseline_coef")
    if (path := found.path) is not None:
        length, columns = path.strengths.size, path.columns
        by_strength = (path.strengths, path.scores, path.score_errors, path.degrees_of_freedom)
        _require(all(a is None or a.shape == (length,) for a in by_strength), "penalised.path")
        _require(_are_positions(columns, p) and 0 <= path.chosen < length, "penalised.path")
        is_shaped = path.coef.shape == (length, m, len(columns))
        _require(is_shaped and path.spreads.shape == columns.shape, "penalised.path")


def _check_pooled(model: Model, found: Pooled) -> None:
    root, size = found.between_root, len(model.solution.parameters)
    _require(found.count > 1 and found.df_complete >= 0, "pooled")
    _require((root is None) == (model.root is None), "pooled.between_root")
    _require(root is None or (root.ndim == 2 and len(root) == size), "pooled.between_root")


def _check_filling(model: Model, found: Filling) -> None:
    variables, regressions = model.schema.variables, found.regressions
    _require({*found.rare, *found.columns, *found.indicators} <= variables.keys(), "filling")
    for name in found.rare:
        has_pool = POOLED_LEVEL in getattr(variables[name], "levels", ())
        _require(has_pool and model.options.min_count, "filling.rare")
    offered: dict[str, Sequence[Level]] = {
        name: (value,) for name, value in found.constants.items()
    }
    if regressions is not None:
        regressors, precision = regressions.regressors, regressions.precision
        offered |= {name: each.levels for name, each in regressors.items()}
        size = sum(each.width for each in regressors.values())
        _require(precision.shape == (size, size) and np.isfinite(precision).all(), "precision")
        _require((np.linalg.eigvalsh(precision + precision.T) > 0).all(), "precision")
        for each in regressors.values():
            is_sized = each.width == (len(each.levels) or 1)
            _require(is_sized and _is_finite(*each.centre) and 0 < each.scale < math.inf, "filling")
    for name, values in offered.items():
        if isinstance(known := variables[name], Levels):
            _require(values and {*values} <= {*known.levels}, f"the filling of {name}")
        else:
            _require(not any(isinstance(value, str) for value in values), f"the filling of {name}")


def _check_selected(found: Selected, n_parameters: int) -> None:
    request = found.request
    _require(request.criterion in CRITERIA and request.method in METHODS, "selected.request")
    _require(found.contenders, "selected.contenders")
    _check_terms(found.scope)
    if found.quadratic is not None:
        _check_quadratic(found.quadratic, n_parameters)


def _check_quadratic(found: SearchQuadratic, n_parameters: int) -> None:
    subject, n_units, size = "selected.quadratic", len(found.requires), found.position.size
    starts, owners, is_chosen = found.starts, found.owners, found.is_chosen
    _require(_are_positions(starts, size + 1) and len(starts) == n_units + 1, subject)
    _require(starts[0] == 0 and starts[-1] == size and (np.diff(starts) > 0).all(), subject)
    _require(is_chosen.dtype == bool and is_chosen.shape == (n_units,), subject)
    _require(all(0 <= u < at for at, units in enumerate(found.requires) for u in units), subject)
    _require(owners.dtype.kind == "i" and owners.shape == (n_parameters,), subject)
    _require(np.isin(owners, [-1, *np.flatnonzero(is_chosen)]).all(), subject)
    arrays = found.hessian, found.position, found.embedding
    shapes = [(size, size), (size,), (np.diff(starts) @ is_chosen, n_parameters)]
    _require([array.shape for array in arrays] == shapes, subject)
    _require(all(np.isfinite(array).all() for array in arrays), subject)
    _require(found.penalties.shape == (size + 1,) and (found.penalties >= 0).all(), subject)
    margins = np.zeros(n_units) if found.margins is None else found.margins
    _require(margins.shape == (n_units,) and np.isfinite(margins).all(), subject)
    _require(found.n_residuals > 0, subject)
