"""Logistic and linear regression that also chooses the model."""

from oddsmith.api.describing import describe
from oddsmith.api.loading import load
from oddsmith.api.models import linear, logistic, ordinal
from oddsmith.api.pooling import pool
from oddsmith.api.selecting import compare, select
from oddsmith.errors import (
    AliasWarning,
    ConvergenceError,
    OddsmithError,
    OddsmithWarning,
    SeparationWarning,
)
from oddsmith.fit.fit import Fit
from oddsmith.fit.performance import Evaluation
from oddsmith.fit.selection import Selection
from oddsmith.io.tables import open_table
from oddsmith.report.tables.export import export, format_table
from oddsmith.report.tables.paper_table import PaperTable
from oddsmith.version import __version__

__all__ = [
    "AliasWarning",
    "ConvergenceError",
    "Evaluation",
    "Fit",
    "OddsmithError",
    "OddsmithWarning",
    "PaperTable",
    "Selection",
    "SeparationWarning",
    "__version__",
    "compare",
    "describe",
    "export",
    "format_table",
    "linear",
    "load",
    "logistic",
    "open_table",
    "ordinal",
    "pool",
    "select",
]
