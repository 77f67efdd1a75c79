"""The model that gives each row of trials its own risk. A residual deviance is measured from it."""

from dataclasses import dataclass
from operator import add

import numpy as np
from scipy.special import entr

from oddsmith.design.frame import Frame
from oddsmith.design.tables import Table
from oddsmith.model.encoder import Encoder
from oddsmith.model.response import successes


@dataclass(frozen=True)
class Saturated:
    loss: float
    n_groups: float  # the rows, each as often as its frequency weight says


def saturated_model(table: Table, encoder: Encoder) -> Saturated | None:
    """None unless the rows count successes."""
    column = encoder.options.trials

    def in_frame(frame: Frame) -> np.ndarray:
        assert column
        counts, trials = successes(encoder.schema, frame, column)
        weights = encoder.weights(frame)
        assert weights is not None
        losses = entr(counts / trials) + entr((trials - counts) / trials)
        is_repeated = encoder.options.weight_kind == "frequency"
        return np.array(
            [weights @ losses, (weights / trials).sum() if is_repeated else len(trials)]
        )

    return Saturated(*table.map_reduce(in_frame, add).tolist()) if column else None
