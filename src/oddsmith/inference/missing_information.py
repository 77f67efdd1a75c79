"""How much of each coefficient's information the gaps in the data have cost."""

import numpy as np
import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.inference.estimates import Estimates
from oddsmith.model.model import Model


def missing_information_table(model: Model) -> pd.DataFrame:
    if (pooled := model.pooled) is None:
        raise OddsmithError(
            "Only a fit that pools several completions has missing information. Fit data that has "
            "gaps with impute=20."
        )
    estimates = Estimates.of(model)
    root = estimates.require_root("The missing information")
    columns = {
        "missing_information": pooled.missing_information(root),
        "df": estimates.df,
        "monte_carlo_error": estimates.errors * np.sqrt(pooled.shares(root) / (pooled.count + 1)),
    }
    columns = {
        name: np.where(np.isfinite(estimates.values), v, np.nan) for name, v in columns.items()
    }
    return pd.DataFrame(estimates.keys | columns).iloc[: model.solution.coef.size]
