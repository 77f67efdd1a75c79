"""The `logistic`, `ordinal` and `linear` commands."""

import warnings
from collections.abc import Callable
from itertools import chain
from typing import Any

import click

from oddsmith.api import models
from oddsmith.cli.analysis_flags import AnalysisFlags, analysis_flags
from oddsmith.cli.flags import Command, SectionedCommand
from oddsmith.cli.model_flags import linear_flags, logistic_flags, ordinal_flags
from oddsmith.cli.outputs import check_outputs
from oddsmith.cli.reading_flags import reading_options
from oddsmith.cli.report_flags import ReportFlags, report_flags
from oddsmith.cli.saving_flags import Saving, saving_flags
from oddsmith.cli.scheduler_flag import Cluster, cluster_flags
from oddsmith.cli.selection_flags import Choosing, choosing_flags
from oddsmith.errors import AliasWarning, SeparationWarning
from oddsmith.fit.fit import Fit
from oddsmith.io.files import paths_in
from oddsmith.io.tables import TableFile
from oddsmith.report.document import as_text
from oddsmith.report.tables.catalogue import shown_tables, table_text
from oddsmith.report.tables.records import analysis_record, as_json
from oddsmith.report.text.summary import summary


def _regression_command(model_flags: Callable[[Command], Command]) -> Callable[[Command], Any]:
    decorators: list[Callable[[Any], Any]] = [
        click.command(cls=SectionedCommand),
        model_flags,
        choosing_flags,
        analysis_flags,
        report_flags,
        saving_flags,
        click.option("--json", "wants_json", is_flag=True, help="Print one JSON object instead."),
        reading_options,
        click.argument("formula"),
        cluster_flags,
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
    choosing: Choosing,
    analyses: AnalysisFlags,
    showing: ReportFlags,
    workers: Cluster,
    saving: Saving,
    wants_json: bool,
) -> None:
    inputs = [*paths_in(data.path), analyses.options["test"]]
    has_draws = bool(choosing.stability or showing.report or saving.shrink or options["impute"])
    analyses.check(has_pictures=any(showing.files), has_draws=has_draws)
    showing.check()
    saving.check()
    check_outputs(
        [saving.save, *showing.files, *showing.text_files, *(path for _, path in analyses.exports)],
        inputs,
    )
    with workers.holding(data) as held:
        with warnings.catch_warnings():
            if choosing.select:  # the full model is only the scope; the search warns of its winner
                warnings.simplefilter("ignore", SeparationWarning)
                warnings.simplefilter("ignore", AliasWarning)
            fit = fit_model(formula, held, **options, seed=analyses.options.get("seed", 0))
        analyses.try_on(fit)
        fit, search, search_record = choosing.apply(fit, analyses.options.get("seed", 0))
        analysis = analyses.analysis_of(fit, include_rows=showing.include_rows)
        ready, changes = saving.prepared(fit, analysis)
        if wants_json:
            printed = as_json(analysis_record(analysis) | search_record)
        else:
            tables = (table_text(analysis, name) for name in shown_tables(analysis))
            printed = as_text([*search, *summary(analysis), *chain.from_iterable(tables), *changes])
        analyses.write(analysis)
        if saving.save:
            ready.save(saving.save)
        showing.write(analysis)
    click.echo(printed)


@_regression_command(logistic_flags)
def logistic(**request: Any) -> None:
    """Model the probability of a class: yes or no, or one of many.

    DATA is a table file, or - for standard input. FORMULA names the response, then ~, then the
    terms; a dot stands for all other columns.

    \b
    Examples:
      oddsmith logistic heart.csv "disease ~ ."
      oddsmith logistic heart.csv "disease ~ ." --select bic --report heart.html
      oddsmith logistic heart.csv "disease ~ age + sex" --per age=10 --ci profile
      oddsmith logistic heart.csv "chest_pain ~ age + sex" --baseline typical
    """
    _run(models.logistic, **request)


@_regression_command(ordinal_flags)
def ordinal(**request: Any) -> None:
    """Model ordered classes, such as grades, by proportional odds.

    DATA is a table file, or - for standard input. FORMULA names the response, then ~, then the
    terms; a dot stands for all other columns.

    \b
    Examples:
      oddsmith ordinal heart.csv "vessels ~ age + sex" --proportional-odds
      oddsmith ordinal heart.csv "st_slope ~ age + sex" --order up,flat,down
    """
    _run(models.ordinal, **request)


@_regression_command(linear_flags)
def linear(**request: Any) -> None:
    """Model a number, by least squares.

    DATA is a table file, or - for standard input. FORMULA names the response, then ~, then the
    terms; a dot stands for all other columns.

    \b
    Examples:
      oddsmith linear heart.csv "max_heart_rate ~ age + sex"
      oddsmith linear heart.csv "cholesterol ~ poly(age, 6)" --select aic
    """
    _run(models.linear, **request)
