"""The flags that write a report or single plots."""

import csv
from dataclasses import dataclass
from pathlib import Path

import click

from oddsmith.cli.flags import bundle, typed_command
from oddsmith.errors import OddsmithError, suggestion
from oddsmith.io.atomic import atomic_write
from oddsmith.report.analysis import Analysis
from oddsmith.report.handover.equation import equation
from oddsmith.report.handover.sql import sql_query
from oddsmith.report.plots.plot_kinds import PLOTS, named_plot, usages

_FORMATS = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class ReportFlags:
    report: str | None
    include_rows: bool
    plot: tuple[tuple[str, str], ...]  # what to draw, and where
    equation: str | None
    sql: str | None
    sql_table: str | None
    sql_keep: tuple[str, ...]

    @property
    def files(self) -> list[str | None]:
        return [self.report, *(path for _, path in self.plot)]

    @property
    def text_files(self) -> list[str | None]:
        return [self.equation, self.sql]

    def check(self) -> None:
        """Refuse, before the fit, what could only fail after it."""
        if self.include_rows and not self.report:
            raise click.UsageError("--include-rows belongs to a report. Add --report FILE.")
        if (self.sql_table or self.sql_keep) and not self.sql:
            raise click.UsageError("--sql-table and --sql-keep need --sql FILE.")
        for request, path in self.plot:
            _parsed(request)
            if Path(path).suffix.lower() not in _FORMATS:
                raise OddsmithError(f"Cannot write {path}: end its name in {', '.join(_FORMATS)}.")

    def write(self, analysis: Analysis) -> None:
        if self.report:
            from oddsmith.report.html.page import write_report

            write_report(analysis, self.report, typed_command(click.get_current_context()))
        for request, path in self.plot:
            kind, variables = _parsed(request)
            figure = named_plot(analysis.showing_rows(), kind, *variables).figure()
            with atomic_write(path) as temporary:
                figure.savefig(temporary, dpi=200)
        if self.equation:
            _write_text(equation(analysis.model), self.equation)
        if self.sql:
            table = (self.sql_table or "data").split(".")
            _write_text(sql_query(analysis.model, table, self.sql_keep), self.sql)


def _write_text(text: str, path: str) -> None:
    with atomic_write(path) as temporary:
        temporary.write_text(text + "\n", encoding="utf-8", newline="")


def _parsed(request: str) -> tuple[str, list[str]]:
    typed, _, names = request.partition(":")
    kind = typed.strip().lower().replace("-", "_")
    if kind not in PLOTS:
        raise OddsmithError(
            f"There is no plot {typed!r}.{suggestion(kind, PLOTS)} There are {', '.join(PLOTS)}."
        )
    variables = next(csv.reader(names.splitlines(), skipinitialspace=True), [])
    usage = " or ".join(usages(kind).values())
    has_more = PLOTS[kind].repeats_last and len(variables) > max(usages(kind))
    if len(variables) not in usages(kind) and not has_more:
        raise OddsmithError(f"{request!r} names the wrong number of variables. Write {usage}.")
    return kind, variables


report_flags = bundle(
    "showing",
    ReportFlags,
    {
        "--report": {"metavar": "FILE", "help": "Write the report, as one HTML file."},
        "--include-rows": {"is_flag": True, "help": "Let the report show individual rows."},
        "--equation": {"metavar": "FILE", "help": "Write the model's equation as text."},
        "--sql": {"metavar": "FILE", "help": "Write an SQL query that predicts."},
        "--sql-table": {"metavar": "NAME", "help": "The table that the query reads (data)."},
        "--sql-keep": {"multiple": True, "metavar": "COLUMN", "help": "Copy it, as for a key."},
        "--plot": {
            "nargs": 2,
            "multiple": True,
            "metavar": "KIND FILE",
            "help": "Write a plot as PNG, SVG or PDF. KIND is "
            + ", ".join(min(usages(kind).values()) for kind in PLOTS)
            + ". May be repeated.",
        },
    },
)
