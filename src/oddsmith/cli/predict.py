"""The `predict` command."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, get_args

import click
import pyarrow as pa

from oddsmith.cli.flags import bundle
from oddsmith.cli.outputs import check_outputs
from oddsmith.cli.reading_flags import reading_options
from oddsmith.cli.scoring import BatchScorer
from oddsmith.errors import OddsmithError
from oddsmith.io.model_file import load_model
from oddsmith.io.table_writer import TYPED_FORMATS, csv_blocks, write_table
from oddsmith.io.tables import Dialect, TableFile
from oddsmith.model.prediction import Unseen, warn_of_rows
from oddsmith.report.document import printable

_SCORING_FLAGS: dict[str, dict[str, Any]] = {
    "--keep": {
        "metavar": "A,B,C",
        "multiple": True,
        "help": "The columns to pass through, or 'none'. By default, all. May be repeated.",
    },
    "--threshold": {
        "type": click.FloatRange(0, 1),
        "help": "Predict the event above this probability; by default the model's own, or 0.5.",
    },
    "--unseen": {
        "type": click.Choice(get_args(Unseen)),
        "default": "error",
        "help": "For a new label: no prediction, that of the pooled rare ones, or the average.",
    },
    "--interval": {
        "type": click.Choice(["confidence", "prediction"]),
        "help": "Add bounds for each probability or mean; or, if linear, for a new observation.",
    },
    "--explain": {
        "is_flag": True,
        "help": "Add what each variable contributes to the log-odds, or to the value.",
    },
    "--level": {
        "type": click.FloatRange(0, 1, min_open=True, max_open=True),
        "help": "Of the interval; 0.95 unless given.",
    },
}


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    help="Write a .csv, .csv.gz, .tsv, .xlsx, .parquet or .feather file, not standard output.",
)
@bundle("scoring", dict, _SCORING_FLAGS)
@click.argument("model_path", metavar="MODEL")
@reading_options
@click.argument("more", metavar="[IMAGES]...", nargs=-1)
def predict(
    model_path: str,
    data: TableFile,
    more: tuple[str, ...],
    output: str | None,
    scoring: dict[str, Any],
) -> None:
    """Score new rows or images with a saved model.

    MODEL is a file from --save. DATA is a table file, or - for standard input; its columns are
    matched by name. Each row comes back in order, followed by its prediction. A model of images
    takes any number of image files and folders instead, or one table of pixels or paths.

    \b
    Examples:
      oddsmith predict heart.json new_patients.csv
      oddsmith predict heart.json new_patients.xlsx -o scored.xlsx
      oddsmith predict heart.json new_patients.csv --keep id
      oddsmith predict digits.json photos/*.png
    """
    output = None if output == "-" else output
    check_outputs([output], [model_path, data.path, *more])
    model = load_model(model_path)
    scorer = BatchScorer(model, **scoring)
    if model.pictures is not None:
        from oddsmith.cli.image_command import predict_images

        _write([predict_images(scorer, data, more)], output, Dialect())
        return
    if more:
        raise OddsmithError(f"Only one table is scored at a time. Score {more[0]} separately.")
    typed = output is not None and output.lower().endswith(TYPED_FORMATS)
    as_lines = not typed and ".tsv" not in (output or "").lower()
    _write(scorer.scored(data, typed=typed, as_lines=as_lines), output, data.format.dialect)
    warn_of_rows(model, scorer.counts.undetermined, scorer.counts.decided)
    notes = [note.text for note in scorer.findings.notes.values()]
    for line in [*notes, *scorer.counts.describe()]:
        click.echo(printable(line), err=True)


def _write(batches: Iterable[pa.Table], output: str | None, dialect: Dialect) -> None:
    if output is not None:
        write_table(batches, output, dialect)
        return
    for block in csv_blocks(batches, replace(dialect, byte_order_mark=False)):
        if sys.stdout.isatty():
            block = "\n".join(map(printable, block.decode().split("\n"))).encode()
        click.echo(block, nl=False)
