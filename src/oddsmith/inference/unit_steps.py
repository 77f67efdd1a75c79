"""The steps of `per`, as numbers."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any, Literal

import numpy as np

from oddsmith.design.encoding import part_values
from oddsmith.design.frame import Frame
from oddsmith.design.schema import Group
from oddsmith.design.transforms import quantiles
from oddsmith.errors import OddsmithError
from oddsmith.inference.coefficients import slope_names
from oddsmith.model.rows import Rows
from oddsmith.model.trained import Trained

Per = Mapping[str, float | Literal["iqr"]] | Literal["iqr"] | None


def numeric_steps(trained: Trained, per: Any) -> Any:
    """Replace "iqr" with a term's interquartile range. Alone, it stands for every term's.

    That leaves out terms of only two values, and those whose quartiles are equal.
    """
    is_for_all = _is_iqr(per)
    slopes = slope_names(trained.model) if is_for_all or isinstance(per, Mapping) else []
    wanted = {name for name in slopes if is_for_all or _is_iqr(per.get(name))}
    if not wanted:
        return {} if is_for_all else per
    rows, steps = trained.rows_for('per="iqr"'), dict[str, float]()
    for group in trained.model.schema.groups:
        if names := [name for name in group.names() if name in wanted]:
            least, low, high, most = _quartiles(rows, group)
            if low == high and not is_for_all:
                raise OddsmithError(
                    f"Both quartiles of {names[0]!r} are {low:g}, so it has no interquartile "
                    "range. Give its step as a number."
                )
            if not is_for_all or (low < high and (low, high) != (least, most)):
                steps |= dict.fromkeys(names, float(f"{high - low:.12g}"))
    return steps if is_for_all else {**per, **steps}


def _is_iqr(step: object) -> bool:
    return isinstance(step, str) and step.lower() == "iqr"


def _quartiles(rows: Rows, group: Group) -> np.ndarray:
    """Of the product of a group's numbers, with its extremes on either side."""
    schema, is_weighted = rows.encoder.schema, rows.encoder.options.weight_kind != "precision"

    def summing(function: Callable[..., Any], combine: Callable[[Any, Any], Any]) -> Any:
        def in_frame(frame: Frame) -> Any:
            numbers = (part.expression for part in group.parts if not part.factor)
            x: Any = prod(part_values(schema, part, frame)[0] for part in numbers)
            weights = rows.encoder.weights(frame) if is_weighted else None
            return function(x, np.ones(len(x)) if weights is None else weights)

        return rows.table.map_reduce(in_frame, combine)

    return quantiles(summing, np.array([0, 0.25, 0.75, 1]))
