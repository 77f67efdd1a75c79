"""The `predict` command."""

import sys
from collections.abc import Iterable
from dataclasses import replace

import click
import pyarrow as pa

from oddsmith.cli.reading import reading_options
from oddsmith.cli.scoring import Scorer
from oddsmith.io.atomic import refuse_overwriting
from oddsmith.io.model_file import load_model
from oddsmith.io.table_writer import TYPED_FORMATS, csv_blocks, write_table
from oddsmith.io.tables import TableFile
from oddsmith.io.tables.source import Dialect
from oddsmith.model.prediction import Unseen, warn_of_rows
from oddsmith.report.document import printable


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write a .csv, .tsv, .xlsx, .parquet or .feather file, not standard output.",
)
@click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    default=0.5,
    show_default=True,
    help="Of two classes, the probability above which the event is predicted.",
)
@click.option(
    "--unseen",
    type=click.Choice(["error", "nan"]),
    default="error",
    show_default=True,
    help="With nan, a row with a label that the model does not know gets no prediction.",
)
@click.argument("model_path", metavar="MODEL")
@reading_options
def predict(
    model_path: str, data: TableFile, output: str | None, threshold: float, unseen: Unseen
) -> None:
    """Score new rows with a saved model.

    MODEL is a file from --save. DATA is a table file, or - for standard input; its columns are
    matched by name. Each row comes back in order, followed by its prediction.

    \b
    Examples:
      oddsmith predict heart.json new_patients.csv
      oddsmith predict heart.json new_patients.xlsx -o scored.xlsx
    """
    output = None if output == "-" else output
    if output is not None:
        refuse_overwriting(output, [model_path, data.path])
    model = load_model(model_path)
    scorer = Scorer(model, threshold, unseen)
    if output is None:
        _print(scorer.scored(data, typed=False), data.dialect)
    else:
        typed = output.lower().endswith(TYPED_FORMATS)
        write_table(scorer.scored(data, typed=typed), output, data.dialect)
    warn_of_rows(model, scorer.counts.undetermined, scorer.counts.decided)
    for line in scorer.counts.describe():
        click.echo(printable(line), err=True)


def _print(batches: Iterable[pa.Table], dialect: Dialect) -> None:
    for block in csv_blocks(batches, replace(dialect, byte_order_mark=False)):
        if sys.stdout.isatty():
            click.echo("\n".join(map(printable, block.decode().split("\n"))), nl=False)
        else:
            click.echo(block, nl=False)
