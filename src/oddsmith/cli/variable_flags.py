"""The flags that ask about chosen variables: effects, standardised risks and subgroups."""

from typing import Any, cast

import click

from oddsmith.design.names import folded
from oddsmith.errors import warn
from oddsmith.fit.fit import Fit
from oddsmith.inference.predictors import find_input
from oddsmith.model.prediction import needed_columns
from oddsmith.report.analysis import AnalysisOptions

_ASKING = ("effects", "risks", "subgroups")


def _comparison(text: str) -> dict[str, Any]:
    name, has_value, values = text.partition("=")
    value, has_versus, versus = values.partition(" vs ")
    given = {"value": value.strip()} if has_value else {}
    return {"variable": name.strip(), **given} | ({"versus": versus.strip()} if has_versus else {})


def _listed(text: str) -> dict[str, Any]:
    name, has_values, values = text.partition("=")
    given = {"values": [value.strip() for value in values.split(",")]} if has_values else {}
    return {"variable": name.strip(), **given}


def _setting(text: str) -> tuple[str, str]:
    name, has_value, value = text.partition("=")
    if not has_value:
        raise click.BadParameter(f"{text!r} is not a variable and a value, as sex=male is.")
    return name.strip(), value.strip()


def _repeatable(read: Any, metavar: str, text: str) -> dict[str, Any]:
    return {"type": read, "multiple": True, "metavar": metavar, "help": text}


FLAGS = {
    "--effect": _repeatable(
        _comparison, "X[=A vs B]", 'Compare values through every term, as in "age=70 vs 50".'
    ),
    "--risks": _repeatable(
        _listed, "X[=A,B]", "Show standardised risks or means, with differences and ratios."
    ),
    "--subgroups": _repeatable(
        _comparison, "X[=A vs B]", "Show an effect in the groups of --by, and test the interaction."
    ),
    "--by": _repeatable(str, "X", "Make groups, for --risks and --subgroups."),
    "--at": _repeatable(_setting, "X=VALUE", "Hold a variable, for --effect and --subgroups."),
}


def requests(flags: dict[str, Any]) -> AnalysisOptions:
    by, at = list(flags["by"]), {"at": dict(flags["at"])} if flags["at"] else {}
    for flag, is_idle, needed in [
        ("--by", by and not (flags["risks"] or flags["subgroups"]), "--risks or --subgroups"),
        ("--at", at and not (flags["effect"] or flags["subgroups"]), "--effect or --subgroups"),
        ("--subgroups", flags["subgroups"] and not by, "--by"),
    ]:
        if is_idle:
            raise click.UsageError(f"{flag} needs {needed}.")
    return AnalysisOptions(
        effects=[asked | at for asked in flags["effect"]],
        risks=[asked | {"by": other} for asked in flags["risks"] for other in by or [None]],
        subgroups=[asked | {"by": by} | at for asked in flags["subgroups"]],
    )


def _named(request: dict[str, Any]) -> list[str]:
    by = request.get("by") or []
    return [request["variable"], *([by] if isinstance(by, str) else by)]


def check_names(options: Any, full: Fit) -> None:
    for request in (request for option in _ASKING for request in options[option]):
        for name in [*_named(request), *request.get("at", ())]:
            find_input(full.model, name)


def about_kept(options: Any, fit: Fit) -> AnalysisOptions:
    """Nobody can know beforehand which variables a search will keep."""
    kept, remaining = {*map(folded, needed_columns(fit.model))}, dict[str, Any]()
    for option in _ASKING:
        remaining[option] = []
        for request in options[option]:
            if lost := [name for name in _named(request) if folded(name) not in kept]:
                warn(
                    f"The search left out {lost[0]!r}, so the {option} of {request['variable']!r} "
                    f"are not shown. --keep {lost[0]} would hold it in the model."
                )
            elif "at" in request:
                at = {name: value for name, value in request["at"].items() if folded(name) in kept}
                remaining[option].append(request | {"at": at})
            else:
                remaining[option].append(request)
    return cast(AnalysisOptions, remaining)
