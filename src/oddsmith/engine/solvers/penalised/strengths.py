"""The penalty in a problem's coordinates, where each column has strengths of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SLACK = 1 + 1e-12  # a slope must exceed the lasso by more than rounding to move a zero


@dataclass(frozen=True)
class Strengths:
    ridge: np.ndarray  # (p,)
    lasso: np.ndarray

    @cached_property
    def is_smooth(self) -> bool:
        return not self.lasso.any()

    def of(self, coef: np.ndarray) -> float:
        squares = float(np.einsum("kj,kj->j", coef, coef) @ self.ridge) / 2
        return squares if self.is_smooth else squares + float(np.abs(coef).sum(axis=0) @ self.lasso)

    def lone_gains(
        self, coef: np.ndarray, slope: np.ndarray, loss_curvature: np.ndarray | float = 1.0
    ) -> np.ndarray:
        """What moving each coefficient alone would gain; by default, at least.

        `slope` is the gradient of the loss and the ridge. No curvature of the loss is above 1.
        """
        curvature = loss_curvature + self.ridge
        curvature[curvature == 0] = 1
        if self.is_smooth:
            return np.square(slope) * (0.5 / curvature)
        at_zero = np.maximum(np.abs(slope) - self.lasso * SLACK, 0)
        pull = np.where(coef == 0, at_zero, slope + self.lasso * np.sign(coef))
        length = np.abs(pull) / curvature
        is_shrinking = (pull * coef > 0) & (self.lasso > 0)
        return np.abs(pull) * np.where(is_shrinking, np.minimum(length, np.abs(coef)), length) / 2

    def balanced(self, coef: np.ndarray) -> np.ndarray:
        """Move all classes alike, which the loss does not notice, to where the penalty is least.

        Under a lasso, that is by a median of the coefficients and of the points between which
        the penalty would be level (Li and Osher, 2009).
        """
        if (n_classes := len(coef)) == 1:
            return coef
        mean = coef.mean(axis=0)
        if self.is_smooth:
            return coef - mean
        if self.ridge.any():
            ratio = np.divide(self.lasso, self.ridge, out=0 * mean, where=self.ridge > 0)
            level = mean + np.linspace(-1, 1, n_classes + 1)[:, None] * ratio
            shift = np.sort(np.vstack([coef, level]), axis=0)[n_classes]
        else:
            ordered = np.sort(coef, axis=0)
            shift = np.clip(0, ordered[(n_classes - 1) // 2], ordered[n_classes // 2])
        return coef - np.where(self.lasso > 0, shift, mean)
