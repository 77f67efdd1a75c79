"""Results as strict JSON, for programs."""

import json
from math import isinf, isnan
from typing import Any

import numpy as np
import pandas as pd

from oddsmith.inference.coefficients import by_column, thresholds_of
from oddsmith.inference.estimates import Estimates
from oddsmith.inference.missing_information import missing_information_table
from oddsmith.inference.shrinkage import penalty_strengths
from oddsmith.model.cautions import cautions
from oddsmith.model.model import Model
from oddsmith.report.analysis import Analysis
from oddsmith.report.tables.catalogue import shown_tables, table_record


def analysis_record(analysis: Analysis) -> dict[str, Any]:
    record = model_record(analysis.model)
    record |= {"table": analysis.table, "level": analysis.level, "ci": analysis.interval}
    for name in shown_tables(analysis):
        record |= table_record(analysis, name)
    return record


def model_record(model: Model) -> dict[str, Any]:
    classes, census, estimates = model.response.classes, model.census, Estimates.of(model)
    record: dict[str, Any] = {"formula": str(model.schema.formula)}
    if model.response.has_classes:
        record |= {"classes": classes.labels, "baseline": classes.coded[0]}
    if model.response.threshold_names:
        record |= {"thresholds": thresholds_of(estimates).to_dict()}
    if model.family.n_dispersions:
        record |= {"sigma": model.sigma, "r_squared": model.r_squared}
        record |= {"adj_r_squared": model.adj_r_squared}
    else:
        record |= {"mcfadden_r_squared": model.r_squared}
    if model.filling is not None:
        record |= {"filled": model.filling.gaps, "pooled_levels": model.filling.rare}
    if model.pooled is not None:
        record["completions"] = model.pooled.count
        if model.root is not None:
            record["missing_information"] = missing_information_table(model)
    return record | {
        "n": int(census.n) if census.n.is_integer() else census.n,
        "dropped_rows": census.dropped_rows,
        "missing": census.missing,
        "k": model.k,
        "loglik": model.loglik,
        "null_loglik": model.null_loglik,
        "deviance": model.residual_deviance[0],
        "df_residual": model.residual_deviance[1],
        "aic": model.aic,
        "bic": model.bic,
        "coef": by_column(estimates, estimates.values).to_dict(),
        "se": by_column(estimates, estimates.errors).to_dict(),
        "penalty": penalty_strengths(model),
        "aliased": model.aliased,
        "infinite": model.infinite,
        "notes": [*census.notes, *cautions(model)],
    }


def as_json(record: Any) -> str:
    """Infinities become "inf" and "-inf", NaN becomes null, and a table a list of its rows."""
    return json.dumps(_strict(record), indent=2, allow_nan=False)


def _strict(value: Any) -> Any:
    match value:
        case pd.DataFrame():
            return _strict(value.to_dict("records"))
        case pd.Series():
            return _strict(value.to_dict())
        case np.ndarray() | np.generic():
            return _strict(value.tolist())
        case dict():
            return {str(key): _strict(item) for key, item in value.items()}
        case list() | tuple():
            return [_strict(item) for item in value]
        case float() if isnan(value) or isinf(value):
            return None if isnan(value) else str(value)
    return value
