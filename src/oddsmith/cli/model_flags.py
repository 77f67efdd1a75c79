"""The flags that are passed on to `logistic`, `ordinal` and `linear`."""

import csv
from typing import Any, get_args

import click

from oddsmith.cli.flags import bundle
from oddsmith.model.options import Covariance, WeightKind


def strength(text: str) -> float | str:
    """A penalty's strength: a number, or the name of a way to choose it."""
    try:
        return float(text)
    except ValueError:
        return text.lower()


def classes(text: str) -> list[str]:
    """Labels between commas. One that holds a comma goes in double quotes."""
    return [label.strip() for label in next(csv.reader([text], skipinitialspace=True))]


def completions(text: str) -> int | str:
    return int(text) if text.isdecimal() else text.lower()


def _choice(literal: Any) -> dict[str, Any]:
    choices = get_args(literal)
    return {"type": click.Choice(choices, case_sensitive=False), "default": choices[0]}


_COLUMN = {"metavar": "COLUMN"}
_PENALTY = {"type": strength, "metavar": "STRENGTH"}

_CLASSES: dict[str, dict[str, Any]] = {
    "--baseline": {"metavar": "CLASS", "help": "The class that the others are compared with."},
    "--event": {"metavar": "CLASS", "help": "Of two classes, the one that is modelled."},
    "--trials": _COLUMN | {"help": "Trials in each row; the response counts successes."},
    "--matched": _COLUMN | {"help": "Matched sets, for a conditional logit."},
    "--class-weight": {"type": click.Choice(["balanced"]), "help": "Weigh the classes equally."},
    "--firth": {"is_flag": True, "help": "Bias-reduced estimates, finite under separation."},
}
_ORDER: dict[str, dict[str, Any]] = {
    "--order": {"type": classes, "metavar": "A,B,C", "help": "The classes, lowest first."},
}
_PENALTIES: dict[str, dict[str, Any]] = {
    "--ridge": _PENALTY | {"help": "A ridge penalty: a number, or cv, aic or bic."},
    "--lasso": _PENALTY | {"help": "A lasso penalty: a number, or cv, aic or bic."},
    "--standardize/--no-standardize": {"default": True, "help": "Penalise at unit variance."},
}
_COMMON: dict[str, dict[str, Any]] = {
    "--weights": _COLUMN | {"help": "The weight of each row."},
    "--weight-kind": _choice(WeightKind) | {"help": "What weights mean. By default, repeats."},
    "--offset": _COLUMN | {"help": "A term whose coefficient is fixed at 1."},
    "--cov": _choice(Covariance) | {"help": "Model-based or robust standard errors."},
    "--cluster": _COLUMN | {"help": "Groups of dependent rows, for clustered errors."},
    "--strata": _COLUMN | {"help": "A survey's strata, in which any clusters are nested."},
    "--subset": {"metavar": "CONDITION", "help": 'The rows to analyse, such as "age >= 65".'},
    "--impute": {
        "type": completions,
        "metavar": "N|fill",
        "help": "Keep incomplete rows: pool N imputations, such as 20; or fill, for prediction.",
    },
    "--auxiliary": {"type": classes, "metavar": "A,B", "help": "Columns that help to impute."},
    "--min-count": {"type": click.IntRange(1), "metavar": "N", "help": "Pool rarer levels."},
    "--threads": {"type": click.IntRange(1), "metavar": "N", "help": "By default, all cores."},
    "--memory": {"metavar": "SIZE", "help": "Stream a file that needs more, such as 2GB."},
    "--device": {"metavar": "NAME", "help": "cpu, or cuda for a GPU."},
}

logistic_flags = bundle("options", dict, _CLASSES | _PENALTIES | _COMMON)
ordinal_flags = bundle("options", dict, _ORDER | _COMMON)
linear_flags = bundle("options", dict, _PENALTIES | _COMMON)
