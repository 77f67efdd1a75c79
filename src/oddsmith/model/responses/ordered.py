"""Classes with an order, for the proportional-odds model."""

from itertools import pairwise

import numpy as np

from oddsmith.design.columns import Level, as_number, find_levels
from oddsmith.design.expressions import label
from oddsmith.design.frame import Frame
from oddsmith.design.learning import Weights
from oddsmith.design.schema import Schema
from oddsmith.design.tables import Table
from oddsmith.design.variables import Levels
from oddsmith.engine.families.ordinal import ProportionalOdds
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.census import Census
from oddsmith.model.options import Options
from oddsmith.model.response import Classes, class_codes, class_levels
from oddsmith.model.responses.interface import Outcomes, Response


class Ordered(Response):
    """The stored intercept is minus the first threshold; the others are stored less the first."""

    model_name = "ordinal"
    has_classes = has_ratios = True

    @classmethod
    def learn(
        cls, schema: Schema, table: Table, weights: Weights, options: Options, census: Census
    ) -> Classes:
        if not schema.formula.intercept:
            raise OddsmithError(
                "An ordinal model's thresholds are its intercepts, so it cannot go without. "
                "Leave out 0 + and - 1."
            )
        found = class_levels(schema, table, weights, options, census)
        order = _order_of(found, options.order, label(schema.formula.response))
        labels, totals = zip(*((found.levels[at], found.totals[at]) for at in order), strict=True)
        return Classes(labels, totals, 0)

    def notes(self, table: Table) -> tuple[str, ...]:
        asked = self.options.order or ()
        places = find_levels(asked, self.classes.labels)
        if empty := [level for level, at in zip(asked, places, strict=True) if at < 0]:
            return (f"No row used has the class {listing(empty)}, so it has no threshold.",)
        return ()

    @property
    def family(self) -> ProportionalOdds:
        return ProportionalOdds(len(self.classes.labels))

    def encode(self, frame: Frame, weights: np.ndarray | None) -> Outcomes:
        return frame, class_codes(self.schema, self.classes, frame), weights

    @property
    def title(self) -> str:
        return f"Ordinal regression (proportional odds) of {self.name}: {self._ranking}"

    @property
    def modelled(self) -> str:
        return f"higher {self.name}: {self._ranking}"

    @property
    def _ranking(self) -> str:
        titles = self.class_titles
        return " < ".join(titles if len(titles) <= 8 else [*titles[:3], "...", titles[-1]])

    @property
    def predicted(self) -> str:
        return "Probability"

    @property
    def effect_meaning(self) -> str:
        return "An odds ratio multiplies the odds of a higher class, at every threshold,"

    @property
    def reported(self) -> list[int]:
        return self.in_label_order

    @property
    def threshold_names(self) -> list[str]:
        return [f"{low}|{high}" for low, high in pairwise(self.class_titles)]

    def threshold_weights(self) -> np.ndarray:
        count, p = len(self.classes.labels) - 1, self.schema.n_columns
        weights = np.eye(count, p + count - 1, p - 1)
        weights[0], weights[:, 0] = 0, -1
        return weights


def _order_of(found: Levels, asked: tuple[Level, ...] | None, name: str) -> list[int]:
    """The positions of the levels, lowest first."""
    if asked is not None:
        places = [at for at in find_levels(asked, found.levels) if at >= 0]
        if len(set(places)) < len(places):
            raise OddsmithError(f"order names a class twice: {listing(asked)}. Name each once.")
        if unlisted := [level for at, level in enumerate(found.levels) if at not in places]:
            raise OddsmithError(
                f"{name!r} has {listing(unlisted)}, which order does not name. Give every class "
                "its place, or make the others missing."
            )
        return places
    if found.is_declared and found.order in ("ranked", "coded"):
        return list(range(len(found.levels)))
    numbers = [as_number(level) if isinstance(level, str) else level for level in found.levels]
    if None in numbers or len(set(numbers)) < len(numbers):
        raise OddsmithError(
            f"The classes of {name!r} are text with no order: {listing(found.levels)}. List them "
            "from lowest to highest, as in order=['low', 'mid', 'high'] (--order low,mid,high)."
        )
    return np.argsort(np.array(numbers, float)).tolist()
