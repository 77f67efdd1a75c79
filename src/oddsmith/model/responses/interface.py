"""What a response offers: how an outcome is encoded and labelled, and what its effects are called.

Its family has the numbers. A response is never stored: it follows from a model's options, formula
and classes. The defaults here suit an outcome that is one number.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeVar

import numpy as np
import pandas as pd

from oddsmith.design.columns import Level
from oddsmith.design.expressions import label
from oddsmith.design.frame import Frame
from oddsmith.design.learning import Weights
from oddsmith.design.schema import Schema
from oddsmith.design.tables import Table
from oddsmith.engine.data.block import Block
from oddsmith.engine.families.family import Family
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.census import Census
from oddsmith.model.options import Options
from oddsmith.model.response import Classes
from oddsmith.model.responses.labelled_table import LabelledTable

Tabulated = TypeVar("Tabulated", pd.DataFrame, pd.Series)
Outcomes = tuple[Frame, np.ndarray, np.ndarray | None]  # rows, their `y` and their weights


@dataclass(frozen=True)
class Response(ABC):
    schema: Schema
    classes: Classes
    options: Options
    class_title: Callable[[Level], str] = str

    model_name: ClassVar[str]  # completes "a ... model"
    # What it has decides which tables, metrics and plots apply.
    has_classes: ClassVar[bool] = False  # whose probabilities are predicted
    has_event: ClassVar[bool] = False  # one of two classes, which a threshold decides
    has_ratios: ClassVar[bool] = False  # effects are shown as `exp(coefficient)`
    misfit_name: ClassVar[str] = "Deviance"  # twice the loss
    held_out_score: ClassVar[tuple[str, float]] = "log loss", 1  # and its ratio to the mean loss

    why_no_predictions: ClassVar[str | None] = None
    empty_column: ClassVar[str] = "is zero in every row"  # says why such a column is aliased

    @classmethod
    def learn(
        cls, schema: Schema, table: Table, weights: Weights, options: Options, census: Census
    ) -> Classes | None:
        """What a model must store of the outcome."""
        return None

    @classmethod
    def variant(cls, classes: Classes, options: Options) -> type["Response"]:
        """The class that serves this outcome, where a kind of model has several."""
        return cls

    @cached_property
    def name(self) -> str:
        return label(self.schema.formula.response)

    def __str__(self) -> str:
        return self.name

    @property
    @abstractmethod
    def family(self) -> Family: ...

    @abstractmethod
    def encode(self, frame: Frame, weights: np.ndarray | None) -> Outcomes:
        """The outcomes as the family takes them. A row with several is split into one for each."""

    def arranged(self, block: Block, frame: Frame) -> Block:
        """The frame's block, in the form that the family takes."""
        return block

    def notes(self, table: Table) -> tuple[str, ...]:
        """Check the rows in use, and say what the summary should tell of them."""
        return ()

    def n_for_criteria(self, census: Census) -> float:
        """The n of BIC and AICc."""
        return census.n

    @property
    @abstractmethod
    def title(self) -> str:
        """What is modelled, as a heading."""

    @property
    @abstractmethod
    def predicted(self) -> str:
        """What a prediction is, as the name of an axis."""

    @property
    @abstractmethod
    def effect_meaning(self) -> str:
        """Begins a sentence that goes on "for 1 more unit of the term"."""

    @property
    def modelled(self) -> str:
        """Which way the figures point, as in "disease = yes, against no"; empty for a number."""
        if not self.has_classes:
            return ""
        event = self.event() if self.has_event else f"each class of {self.name}"
        is_condition = self.has_event and not event.endswith(f" = {self.class_titles[1]}")
        return event if is_condition else f"{event}, against {self.class_titles[0]}"

    def labelled(self, table: Tabulated) -> Tabulated:
        """Make a table say what is `modelled` when it is printed or exported."""
        if self.modelled and type(table) is pd.DataFrame:
            attrs, table = table.attrs, LabelledTable(table)
            table.attrs = attrs
        if self.modelled:
            table.attrs["modelled"] = self.modelled
        return table

    @property
    def odds_columns(self) -> list[int]:
        """Without an intercept, the first factor has no reference: its figures are odds."""
        if not self.has_ratios or self.schema.formula.intercept or self.why_no_predictions:
            return []
        return [
            at
            for group in self.schema.groups
            if all(part.factor and not part.is_reduced for part in group.parts)
            for at in range(group.start, group.start + group.width)
        ]

    @property
    def effect_name(self) -> str:
        if not (odds := self.odds_columns):
            return "Odds ratio" if self.has_ratios else "Estimate"
        return "Odds" if len(odds) == self.schema.n_columns else "Odds, or their ratio"

    @property
    def odds_note(self) -> str:
        if not (odds := self.odds_columns):
            return ""
        where = ", where other terms are 0 or at their reference" * (
            len(odds) < self.schema.n_columns
        )
        names = listing([self.schema.names[at] for at in odds], 3)
        return f"With no intercept, the figures of {names} are odds, not ratios{where}."

    @property
    def caution(self) -> str | None:
        """A sign that this is the wrong kind of model for the outcome."""
        return None

    @property
    def bias(self) -> str | None:
        """A sign that the estimates are far off, which is worth a warning."""
        return None

    @property
    def reported(self) -> list[int]:
        """The rows of the family's mean that tables and plots show, in the order shown."""
        return [0]

    @property
    def in_label_order(self) -> list[int]:
        """All the rows of the family's mean, in the order of the classes' labels."""
        return np.argsort(self.classes.order).tolist() if self.has_classes else [0]

    @property
    def predictor_labels(self) -> list[Level]:
        """The class that each linear predictor belongs to; empty if there is only one."""
        return []

    @property
    def threshold_names(self) -> list[str]:
        """Of the thresholds as they are reported, which take the intercept's place."""
        return []

    def threshold_weights(self) -> np.ndarray:
        """Each reported threshold as a combination of the parameters."""
        return np.zeros((0, self.schema.n_columns))

    def require_predictions(self) -> None:
        if self.why_no_predictions:
            raise OddsmithError(self.why_no_predictions)

    @property
    def class_titles(self) -> list[str]:
        """The classes as a reader knows them, the baseline first."""
        return list(map(self.class_title, self.classes.coded)) if self.has_classes else []

    def event(self, code: int = 1) -> str:
        """A class as an event, such as "disease = yes"."""
        title, inner = self.class_titles[code], self.name.removeprefix("I(").removesuffix(")")
        is_condition = title == "True" and self.name == f"I({inner})"
        return inner if is_condition else f"{self.name} = {title}"

    def as_effects(self, coefficients: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(coefficients) if self.has_ratios else np.asarray(coefficients)

    @property
    def a_model(self) -> str:
        return f"a{'n' * (self.model_name[0] in 'aeiou')} {self.model_name} model"

    def require(self, has: bool, wanted: str, remedy: str) -> None:
        """Refuse what this kind of model lacks, as in `require(response.has_ratios, ...)`."""
        if not has:
            raise OddsmithError(f"{self.a_model.capitalize()} has no {wanted}. {remedy}")

    def check_threshold(self, threshold: float) -> None:
        if threshold != 0.5 and not self.has_event:
            raise OddsmithError("A threshold applies to models of two classes only. Leave it out.")
        if not 0 <= threshold <= 1:
            raise OddsmithError(f"threshold is {threshold!r}, but it must lie between 0 and 1.")
