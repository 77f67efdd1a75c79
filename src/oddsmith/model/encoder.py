"""Turn frames into the blocks that the engine sums over."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from oddsmith.design.encoding import encode
from oddsmith.design.evaluation import evaluate_numbers, require_finite
from oddsmith.design.expressions import Expression, Name
from oddsmith.design.frame import Frame
from oddsmith.design.schema import Schema
from oddsmith.engine.data.block import Block
from oddsmith.model.census import row_weights
from oddsmith.model.groups import Groups
from oddsmith.model.imputation.completions import shared
from oddsmith.model.options import Options
from oddsmith.model.response import Classes
from oddsmith.model.responses.interface import Response
from oddsmith.model.responses.kinds import response_of


def offset_terms(schema: Schema, options: Options) -> list[Expression]:
    return [*schema.formula.offsets, *([Name(options.offset)] if options.offset else [])]


def offset_of(schema: Schema, options: Options, frame: Frame) -> np.ndarray | None:
    terms = [_finite_numbers(schema, term, frame) for term in offset_terms(schema, options)]
    return sum(terms[1:], start=terms[0]) if terms else None


def _finite_numbers(schema: Schema, expression: Expression, frame: Frame) -> np.ndarray:
    values = evaluate_numbers(expression, frame, schema.transforms)
    return require_finite(values, expression, frame)


@dataclass(frozen=True)
class Encoder:
    """Encodes complete rows. Sampling weights are scaled to a mean of 1."""

    schema: Schema
    classes: Classes | None
    options: Options
    mean_weight: float = 1.0
    groups: Groups | None = None

    def weights(self, frame: Frame) -> np.ndarray | None:
        weights = row_weights(self.options, frame)
        is_sampling = weights is not None and self.options.weight_kind == "sampling"
        scaled = weights / self.mean_weight if weights is not None and is_sampling else weights
        return shared(scaled, frame)

    @cached_property
    def response(self) -> Response:
        return response_of(self.schema, self.classes, self.options)

    def outcomes(self, frame: Frame) -> tuple[Frame, np.ndarray, np.ndarray | None]:
        """The frame, response and weights, with a row of trials split into its two outcomes."""
        return self.response.encode(frame, self.weights(frame))

    def __call__(self, frame: Frame) -> Block:
        frame, y, weights = self.outcomes(frame)
        clusters = None if self.groups is None else self.groups.codes(frame)
        offset = offset_of(self.schema, self.options, frame)
        start = int(frame.positions[0]) if frame.n_rows else 0
        block = Block(encode(self.schema, frame), y, weights, offset, clusters, start=start)
        return self.response.arranged(block, frame)
