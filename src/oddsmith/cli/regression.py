"""The `logistic` and `linear` commands."""

from collections.abc import Callable
from typing import Any

import click

from oddsmith.api import fitting
from oddsmith.cli.flags import Command
from oddsmith.cli.model_flags import linear_flags, logistic_flags
from oddsmith.cli.reading import reading_options
from oddsmith.fit.fit import Fit
from oddsmith.io.atomic import refuse_overwriting
from oddsmith.io.tables import TableFile
from oddsmith.report.records import as_json, model_record


def _regression_command(model_flags: Callable[[Command], Command]) -> Callable[[Command], Any]:
    decorators = [
        click.command(),
        model_flags,
        click.option("--save", metavar="FILE", help="Save the model as JSON, to predict with."),
        click.option("--json", "wants_json", is_flag=True, help="Print one JSON object instead."),
        reading_options,
        click.argument("formula"),
    ]

    def decorate(command: Command) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _run(
    fit_model: Callable[..., Fit],
    data: TableFile,
    formula: str,
    options: dict[str, Any],
    save: str | None,
    wants_json: bool,
) -> None:
    if save:
        refuse_overwriting(save, [data.path])
    fit = fit_model(formula, data, **options)
    if save:
        fit.save(save)
    record = model_record(fit._described) | {"table": fit.table()}
    click.echo(as_json(record) if wants_json else fit.summary())


@_regression_command(logistic_flags)
def logistic(**request: Any) -> None:
    """Model the probability of a class: yes or no, or one of many.

    DATA is a table file, or - for standard input. FORMULA names the response, then ~, then the
    terms; a dot stands for all other columns.

    \b
    Examples:
      oddsmith logistic heart.csv "disease ~ ."
      oddsmith logistic heart.csv "disease ~ age * sex + C(vessels)"
      oddsmith logistic heart.csv "chest_pain ~ age + sex" --baseline typical
    """
    _run(fitting.logistic, **request)


@_regression_command(linear_flags)
def linear(**request: Any) -> None:
    """Model a number, by least squares.

    DATA is a table file, or - for standard input. FORMULA names the response, then ~, then the
    terms; a dot stands for all other columns.

    \b
    Examples:
      oddsmith linear heart.csv "max_heart_rate ~ age + sex"
      oddsmith linear heart.csv "cholesterol ~ poly(age, 2)" --json
    """
    _run(fitting.linear, **request)
