"""Robust and clustered covariance."""

from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.rows import Rows


def with_covariance(model: Model, rows: Rows) -> Model:
    """Give a model the kind of covariance that its options ask for."""
    if model.options.is_robust and not model.penalised:
        raise OddsmithError("Only model-based standard errors are available.")
    return model
