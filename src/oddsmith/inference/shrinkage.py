"""A model's penalty, and the path on which it was chosen, labelled for users."""

import numpy as np
import pandas as pd

from oddsmith.errors import OddsmithError
from oddsmith.model.model import Model
from oddsmith.model.penalty import Path


def penalty_strengths(model: Model) -> dict[str, float]:
    used = model.penalised
    return {"ridge": used.ridge if used else 0.0, "lasso": used.lasso if used else 0.0}


def path_of(model: Model) -> Path:
    if model.penalised is None or model.penalised.path is None:
        raise OddsmithError(
            'Only a chosen penalty has a path. Fit with ridge or lasso set to "cv", "aic" or "bic".'
        )
    return model.penalised.path


def path_table(model: Model) -> pd.DataFrame:
    path = path_of(model)
    table = pd.DataFrame(
        {
            path.varied: path.strengths,
            "df": path.degrees_of_freedom,
            "score": path.scores,
            "se": np.nan if path.score_errors is None else path.score_errors,
            "chosen": np.arange(len(path.scores)) == path.chosen,
        }
    )
    table.attrs["score"] = path.score_name
    return table
