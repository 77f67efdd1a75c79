"""The flags that write a report or single plots."""

import csv
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from oddsmith.cli.flags import bundle
from oddsmith.errors import OddsmithError, suggestion
from oddsmith.fit.fit import Fit
from oddsmith.io.atomic import atomic_write

_FORMATS = (".png", ".svg", ".pdf")
# How each plot is asked for, and how many variables it takes.
_USAGE = {
    "effect": ("effect:X or effect:X,BY", (1, 2)),
    "boundary": ("boundary:X,Y", (2,)),
    "degree": ("degree or degree:X", (0, 1)),
} | {
    kind: (kind, (0,))
    for kind in (
        *("odds_ratios", "coefficients", "roc", "calibration", "confusion", "residuals"),
        *("influence", "path", "criterion", "terms", "weights", "mistakes"),
    )
}
_OF_A_SEARCH = ("criterion", "terms", "degree")


@dataclass(frozen=True)
class Showing:
    report: str | None
    include_rows: bool
    plot: tuple[tuple[str, str], ...]  # what to draw, and where

    @property
    def files(self) -> list[str | None]:
        return [self.report, *(path for _, path in self.plot)]

    def check(self) -> None:
        """Refuse, before the fit, what could only fail after it."""
        if self.include_rows and not self.report:
            raise click.UsageError("--include-rows belongs to a report. Add --report FILE.")
        for request, path in self.plot:
            _parsed(request)
            if Path(path).suffix.lower() not in _FORMATS:
                raise OddsmithError(f"Cannot write {path}: end its name in {', '.join(_FORMATS)}.")

    def write(self, fit: Fit) -> None:
        if self.report:
            from oddsmith.fit.reporting import write_report

            command = shlex.join(_typed(click.get_current_context()))
            write_report(fit, self.report, include_rows=self.include_rows, command=command)
        for request, path in self.plot:
            from oddsmith.fit.plots import SelectionPlots

            kind, variables = _parsed(request)
            plots = SelectionPlots(fit) if kind in _OF_A_SEARCH else fit.plot
            figure = getattr(plots, kind)(*variables)
            with atomic_write(path) as temporary:
                figure.savefig(temporary, dpi=200)


def _parsed(request: str) -> tuple[str, list[str]]:
    typed, _, names = request.partition(":")
    kind = typed.strip().lower().replace("-", "_")
    if kind not in _USAGE:
        raise OddsmithError(
            f"There is no plot {typed!r}.{suggestion(kind, _USAGE)} There are {', '.join(_USAGE)}."
        )
    variables = next(csv.reader(names.splitlines(), skipinitialspace=True), [])
    usage, counts = _USAGE[kind]
    if len(variables) not in counts:
        raise OddsmithError(f"{request!r} names the wrong number of variables. Write {usage}.")
    return kind, variables


def _typed(context: click.Context) -> Iterator[str]:
    """The command as it was given, with each path cut down to its last name."""
    yield from ("oddsmith", context.command.name or "")
    for parameter in sorted(context.command.params, key=lambda p: isinstance(p, click.Option)):
        name = parameter.name or ""
        if context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
            continue
        value = context.params[name]
        if not isinstance(parameter, click.Option):
            yield str(value) if name == "formula" else _word(value)
        elif parameter.is_flag:
            yield (parameter.opts if value else parameter.secondary_opts)[0]
        else:
            for given in value if parameter.multiple else [value]:
                yield parameter.opts[0]
                yield from map(_word, given if parameter.nargs > 1 else [given])


def _word(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value)) or "none"
    text = str(value)
    path = os.path.normpath(os.path.expanduser(text))
    is_path = os.path.isdir(os.path.dirname(path)) and os.path.basename(path)
    return os.path.basename(path) if is_path else text


showing_flags = bundle(
    "showing",
    Showing,
    {
        "--report": {"metavar": "FILE", "help": "Write an HTML report, with a risk calculator."},
        "--include-rows": {"is_flag": True, "help": "Let the report show individual rows."},
        "--plot": {
            "nargs": 2,
            "multiple": True,
            "metavar": "KIND FILE",
            "help": "Write a plot as PNG, SVG or PDF. KIND is "
            + ", ".join(usage.split(" or ")[0] for usage, _ in _USAGE.values())
            + ". May be repeated.",
        },
    },
)
