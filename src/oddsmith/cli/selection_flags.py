"""The flags that choose a model's terms."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import click

from oddsmith.api.selecting import select as select_terms
from oddsmith.cli.flags import bundle
from oddsmith.fit.fit import Fit
from oddsmith.model.selected import CRITERIA, METHODS
from oddsmith.report.document import Content
from oddsmith.report.text.search_summary import (
    selection_record,
    selection_summary,
    stability_summary,
)
from oddsmith.selection.model_weights import weighed_among_all


class Chosen(NamedTuple):
    fit: Fit
    document: list[Content]  # to print before the fit's own summary
    record: dict[str, Any]  # to add to its JSON


@dataclass(frozen=True)
class Choosing:
    select: str | None
    method: str | None
    top: int | None
    keep: tuple[str, ...]
    time_limit: float | None
    stability: int | None
    refit: bool

    def __post_init__(self) -> None:
        given = [name for name, value in vars(self).items() if value not in (None, ())]
        given = [name for name in given if name != "refit" or self.refit]
        if given and self.select is None:
            flag = given[0].replace("_", "-")
            raise click.UsageError(f"--{flag} needs a criterion. Add --select aic or --select bic.")

    def apply(self, fit: Fit, seed: int) -> Chosen:
        """Run the search that was asked for; with none, the fit stands."""
        if self.select is None:
            return Chosen(fit, [], {})
        options = {"method": self.method, "top": self.top, "time_limit": self.time_limit}
        given: dict[str, Any] = {name: v for name, v in options.items() if v is not None}
        choice = select_terms(fit, self.select, keep=self.keep, **given)
        best = choice.best.refit() if self.refit else choice.best
        weighed = weighed_among_all(choice.best.model, choice.best.trained.rows)
        if self.refit and weighed.selected:
            weighed = replace(weighed, selected=replace(weighed.selected, recoverable_rows=0))
        document, record = selection_summary(weighed), selection_record(weighed)
        if self.stability:
            record["stability"] = choice.stability(self.stability, seed=seed)
            record["winner_rate"] = record["stability"].attrs["winner_rate"]
            document += stability_summary(record["stability"])
        return Chosen(best, document, {"selection": record})


choosing_flags = bundle(
    "choosing",
    Choosing,
    {
        "--select": {
            "type": click.Choice(list(CRITERIA), case_sensitive=False),
            "help": "Choose the terms and degrees by this criterion, and show the winner.",
        },
        "--method": {
            "type": click.Choice(list(METHODS)),
            "help": "Search all models (exact, the default), or stepwise.",
        },
        "--top": {"type": int, "metavar": "N", "help": "List the N best models (5)."},
        "--keep": {
            "multiple": True,
            "metavar": "TERM",
            "help": "A term that every model must have. Repeat it for several.",
        },
        "--time-limit": {
            "type": float,
            "metavar": "SECONDS",
            "help": "Stop searching, and show the best so far (60; inf for no limit).",
        },
        "--stability": {
            "type": click.IntRange(min=1),
            "metavar": "N",
            "help": "Repeat the search on N bootstrap samples, and count the terms kept.",
        },
        "--refit": {
            "is_flag": True,
            "help": "Refit the winner with the rows that only rejected variables were missing.",
        },
    },
)
