"""The DATA argument and the flags that say how to read it, shared by the commands."""

import functools
from typing import Any

import click

from oddsmith.cli.flags import Command, bundle
from oddsmith.io.tables import open_table


def _line_numbers(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        return [] if text == "none" else [int(number) for number in text.split(",")]
    except ValueError:
        raise click.BadParameter("give line numbers, such as 2,305, or 'none'.") from None


_FLAGS: dict[str, dict[str, Any]] = {
    "--sep": {"metavar": "CHAR", "help": "The character between cells, or 'tab'."},
    "--decimal": {"type": click.Choice([".", ","]), "help": "The decimal mark."},
    "--encoding": {"metavar": "NAME", "help": "If not UTF-8 or UTF-16; guessed otherwise."},
    "--sheet": {"metavar": "NAME", "help": "The workbook's sheet, by name or number."},
    "--header": {"type": int, "metavar": "LINE", "help": "The line with the column names."},
    "--names": {"metavar": "A,B,C", "help": "Column names, for a file without a header."},
    "--skip-rows": {
        "metavar": "LINES",
        "callback": _line_numbers,
        "help": "Lines to leave out, such as 2,305.",
    },
    "--missing": {
        "metavar": "TEXT",
        "multiple": True,
        "callback": lambda _context, _option, values: values or None,
        "help": "A further value that means missing. May be repeated.",
    },
    "--merge-labels": {"is_flag": True, "help": "Read Male, male and male. as one label."},
    "--value-labels/--no-value-labels": {
        "default": True,
        "help": "Read Stata and SPSS labels, or their codes.",
    },
}


def reading_options(command: Command) -> Command:
    """Add DATA and the reading flags to a command, which receives them as one `data`."""

    @functools.wraps(command)
    def with_table(*, data: str, reading: dict[str, Any], **values: Any) -> Any:
        return command(data=open_table(data, **reading), **values)

    return click.argument("data")(bundle("reading", dict, _FLAGS)(with_table))
