"""The `describe` command."""

from typing import Any, get_args

import click

from oddsmith.api import describing
from oddsmith.cli.analysis_flags import LABEL_FLAG
from oddsmith.cli.flags import SectionedCommand
from oddsmith.cli.outputs import check_outputs
from oddsmith.cli.reading_flags import reading_options
from oddsmith.inference.descriptives import Summary
from oddsmith.io.files import paths_in
from oddsmith.io.tables import TableFile
from oddsmith.report.tables import export
from oddsmith.report.tables.records import as_json

_REPEATED: dict[str, Any] = {"metavar": "NAME", "multiple": True}


@click.command(cls=SectionedCommand)
@click.option("--by", metavar="COLUMN", help="Compare the groups that this column makes.")
@click.option("--column", "columns", **_REPEATED, help="Describe only this. May be repeated.")
@click.option("--label", "labels", **LABEL_FLAG)
@click.option("--categorical", **_REPEATED, help="Count this column of numbers by value.")
@click.option("--numeric", **_REPEATED, help="Summarise this column, however few its values.")
@click.option(
    "--summary",
    type=click.Choice(get_args(Summary)),
    default="both",
    help="Of numbers, show the mean (SD), the median (quartiles), or both (the default).",
)
@click.option("--tests", is_flag=True, help="Add p-values for differences between the groups.")
@click.option("--weights", metavar="COLUMN", help="The weight of each row.")
@click.option(
    "--weight-kind",
    type=click.Choice(["frequency", "sampling"]),
    default="frequency",
    help="Whether weights count repeats (the default), or come from a survey.",
)
@click.option(
    "--export",
    "exports",
    metavar="FILE",
    multiple=True,
    help=f"Write the table as {', '.join(export.EXTENSIONS)}.",
)
@click.option("--json", "wants_json", is_flag=True, help="Print the unrounded figures instead.")
@reading_options
def describe(
    data: TableFile,
    columns: tuple[str, ...],
    labels: tuple[tuple[str, str], ...],
    exports: tuple[str, ...],
    wants_json: bool,
    **options: Any,
) -> None:
    """Describe each column, overall and by group: a paper's Table 1.

    DATA is a table file, or - for standard input.

    \b
    Examples:
      oddsmith describe heart.csv --by disease
      oddsmith describe heart.csv --by disease --label "age=Age, years" --export table1.docx
    """
    for path in exports:
        export.checked_extension(path)
    check_outputs(exports, paths_in(data.path))
    table = describing.describe(data, columns=columns or None, labels=dict(labels), **options)
    for path in exports:
        export.export(table, path)
    click.echo(as_json({"table": table.figures, "notes": table.notes}) if wants_json else table)
