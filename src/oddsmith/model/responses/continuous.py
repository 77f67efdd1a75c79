"""A number, for linear regression."""

import numpy as np

from oddsmith.design.evaluation import evaluate_numbers, require_finite
from oddsmith.design.frame import Frame
from oddsmith.engine.families.gaussian import Gaussian
from oddsmith.model.responses.interface import Outcomes, Response


class Continuous(Response):
    model_name = "linear"
    misfit_name = "RSS"
    held_out_score = "mean squared error", 2

    @property
    def family(self) -> Gaussian:
        return Gaussian()

    def encode(self, frame: Frame, weights: np.ndarray | None) -> Outcomes:
        expression = self.schema.formula.response
        values = evaluate_numbers(expression, frame, self.schema.transforms)
        return frame, require_finite(values, expression, frame), weights

    @property
    def title(self) -> str:
        return f"Linear regression of {self.name}"

    @property
    def predicted(self) -> str:
        return self.name

    @property
    def effect_meaning(self) -> str:
        return f"An estimate is the change in {self.name}"
