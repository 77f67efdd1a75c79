"""Classes with no order, for logistic regression: many, two, or successes out of trials."""

import numpy as np

from oddsmith.design.columns import Level
from oddsmith.design.frame import Frame
from oddsmith.design.learning import Weights
from oddsmith.design.schema import Schema
from oddsmith.design.tables import Table
from oddsmith.engine.families.logit import Logit
from oddsmith.model.census import Census
from oddsmith.model.options import Options
from oddsmith.model.response import Classes, class_codes, learn_classes, successes
from oddsmith.model.responses.interface import Outcomes, Response
from oddsmith.model.responses.matched import Matched

# With levels of n rows, the other coefficients are too large by about 1 / (n - 1).
_MANY_LEVELS, _TINY_LEVEL = 15, 10


class Multinomial(Response):
    model_name = "logistic"
    has_classes = has_ratios = True

    @classmethod
    def learn(
        cls, schema: Schema, table: Table, weights: Weights, options: Options, census: Census
    ) -> Classes:
        return learn_classes(schema, table, weights, options, census)

    @classmethod
    def variant(cls, classes: Classes, options: Options) -> type[Response]:
        if options.matched:
            return Matched
        return Binomial if options.trials else Binary if len(classes.labels) == 2 else Multinomial

    @property
    def family(self) -> Logit:
        return Logit(len(self.classes.labels))

    def encode(self, frame: Frame, weights: np.ndarray | None) -> Outcomes:
        return frame, class_codes(self.schema, self.classes, frame), weights

    @property
    def title(self) -> str:
        return f"Multinomial regression of {self.name}: each class against {self.classes.coded[0]}"

    @property
    def predicted(self) -> str:
        return "Probability"

    @property
    def effect_meaning(self) -> str:
        return f"An odds ratio multiplies the odds P(class) / P({self.classes.coded[0]})"

    @property
    def caution(self) -> str | None:
        if self.classes.is_ranked and not self.has_event:
            return (
                f"The classes of {self.name} are ordered, which this model ignores. For one odds "
                "ratio for each term, use ordinal."
            )
        if self.has_event or any(isinstance(label, str) for label in self.classes.labels):
            return None
        return (
            f"The values of {self.name} are treated as classes with no order. If they are grades, "
            "use ordinal; if they count successes, pass trials; if they are measurements, use a "
            "linear model."
        )

    @property
    def reported(self) -> list[int]:
        return [1] if self.has_event else self.in_label_order

    @property
    def predictor_labels(self) -> list[Level]:
        return [] if self.has_event else self.classes.modelled


class Binary(Multinomial):
    has_event = True

    @property
    def title(self) -> str:
        baseline, event = self.classes.coded
        return f"Logistic regression of P({self.name} = {event}), against {baseline}"

    @property
    def predicted(self) -> str:
        return f"P({self.event()})"

    @property
    def effect_meaning(self) -> str:
        return "An odds ratio multiplies the odds"

    @property
    def bias(self) -> str | None:
        for name, factor in ({} if self.options.penalty else self.schema.factors).items():
            count = len(factor.levels)
            if count >= _MANY_LEVELS and (size := sum(self.classes.totals) / count) <= _TINY_LEVEL:
                return (
                    f"{name} has {count:,} levels of about {size:.0f} observations each. A "
                    "coefficient for each exaggerates the other odds ratios. If the levels are "
                    "matched sets, pass matched= (--matched) in place of the term."
                )
        return None


class Binomial(Binary):
    def encode(self, frame: Frame, weights: np.ndarray | None) -> Outcomes:
        assert self.options.trials
        counts, trials = successes(self.schema, frame, self.options.trials)
        by_outcome = np.column_stack([trials - counts, counts]) * (weights / trials)[:, None]
        (pairs,) = np.nonzero(by_outcome.ravel())
        y = (pairs % 2 != self.classes.baseline).astype(np.int16)
        return frame.rows(pairs // 2), y, by_outcome.ravel()[pairs]

    @property
    def title(self) -> str:
        return f"Logistic regression of P(success), with {self.name} out of {self.options.trials}"

    @property
    def modelled(self) -> str:
        return f"{self.event()}, with {self.name} out of {self.options.trials}"

    def event(self, code: int = 1) -> str:
        return self.class_titles[code]
