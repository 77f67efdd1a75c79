"""Combine the fits to completed tables into one model. `pooled.py` has the equations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from oddsmith.engine.data.arrays import upper_triangle
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.imputation.pooled import Pooled
from oddsmith.model.model import Model


def combine(models: Sequence[Model], separated: int = 0) -> Model:
    """The models share a schema. An estimate that is infinite or aliased must be so in all."""
    first, m = models[0], len(models)
    for model in models:
        if not np.array_equal(_limits(model), _limits(first), equal_nan=True):
            raise OddsmithError(
                f"{listing(sorted({*model.infinite, *first.infinite}))} would be infinite in some "
                "completions and not in others, which cannot be pooled. Pool rare levels with "
                "min_count, or leave such terms out."
            )
        if columns := set(model.aliased) ^ set(first.aliased):
            raise OddsmithError(
                f"{listing(sorted(columns))} can be estimated in some completions, but is aliased "
                "in others, so nothing observed decides it. Leave that term out."
            )
    estimates = np.array([model.solution.parameters for model in models])
    mean, coef = estimates.mean(axis=0), first.solution.coef
    between = _compact((estimates - mean).T * np.sqrt((1 + 1 / m) / (m - 1)))
    solution = replace(
        first.solution,
        coef=mean[: coef.size].reshape(coef.shape),
        thresholds=None if first.solution.thresholds is None else mean[coef.size :],
        loss=float(np.mean([model.solution.loss for model in models])),
        root=_mean_root([model.solution.root for model in models]),
    )
    total = _compact(np.hstack([_mean_root([model.root for model in models]), between]))
    pooled = Pooled(m, between, float(min(first.df_errors, first.df_residual)), separated)
    return replace(first, solution=solution, robust_root=total, pooled=pooled)


def _limits(model: Model) -> np.ndarray:
    separation = model.solution.separation
    return np.zeros(0) if separation is None else separation.limits


def _mean_root(roots: list[np.ndarray | None]) -> np.ndarray:
    mean = np.zeros((len(roots[0]), 0))  # type: ignore[arg-type]
    for start in range(0, len(roots), 20):  # which bounds the memory
        mean = _compact(np.hstack([mean, *roots[start : start + 20]]))  # type: ignore[list-item]
    return mean / np.sqrt(len(roots))


def _compact(root: np.ndarray) -> np.ndarray:
    """A root of the same covariance, with no more columns than parameters that vary."""
    varies = root.any(axis=1)
    if root.shape[1] <= varies.sum():
        return root
    compact = np.zeros((len(root), varies.sum()))
    if varies.any():
        compact[varies] = upper_triangle(root[varies].T).T
    return compact
