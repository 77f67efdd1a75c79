"""The `images` command, and the part of `predict` that is for images."""

import re
from collections.abc import Sequence
from typing import Any

import click
import pyarrow as pa

from oddsmith import images as image_models
from oddsmith.cli.flags import SectionedCommand, bundle
from oddsmith.cli.model_flags import strength
from oddsmith.cli.outputs import check_outputs
from oddsmith.cli.report_flags import ReportFlags, report_flags
from oddsmith.cli.scoring import BatchScorer, chosen_columns, unused_name
from oddsmith.io.images.image_columns import image_frame
from oddsmith.io.images.image_reader import image_table
from oddsmith.io.images.image_tables import TableHints
from oddsmith.io.tables import TableFile
from oddsmith.model.prediction import predict_frame
from oddsmith.report.tables.records import as_json, model_record
from oddsmith.report.text.image_summary import picture_record


def _size(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9})(?:[x×](\d{1,9}))?", text.lower())):
        raise click.BadParameter("give a side such as 32, or a height and width such as 24x32.")
    return int(match[1]), int(match[2] or match[1])


def _class_names(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None or not all("=" in item for item in text.split(",")):
        return text
    return {label.strip(): name for label, name in (i.split("=", 1) for i in text.split(","))}


_FLAGS: dict[str, dict[str, Any]] = {
    "--test": {"metavar": "PATH", "help": "Test images. By default the set's own, or a fifth."},
    "--label-column": {"metavar": "NAME", "help": "The column of a table that holds the classes."},
    "--class-names": {
        "metavar": "A,B,C",
        "callback": _class_names,
        "help": "Names for the classes in order, or pairs such as 0=cat,1=dog.",
    },
    "--features": {"metavar": "NAME", "help": "Fit to a pretrained network's features."},
    "--size": {"metavar": "HxW", "callback": _size, "help": "The size to stretch images to."},
    "--ridge": {
        "type": strength,
        "metavar": "STRENGTH",
        "default": "validation",
        "help": "A number, or cv. By default, chosen on a validation split.",
    },
    "--seed": {"type": click.IntRange(0), "default": 0, "help": "Picks the held-out images."},
    "--threads": {"type": click.IntRange(1), "metavar": "N", "help": "By default, all cores."},
}


@click.command(cls=SectionedCommand)
@click.argument("path")
@bundle("options", dict, _FLAGS)
@report_flags
@click.option("--save", metavar="FILE", help="Save the model as JSON, to predict with.")
@click.option("--json", "wants_json", is_flag=True, help="Print one JSON object instead.")
def images(
    path: str, options: dict[str, Any], showing: ReportFlags, save: str | None, wants_json: bool
) -> None:
    """Classify images, and test on images that took no part in the fit.

    PATH is a folder of PNG or JPEG files, in a folder for each class or named as in cat.1.jpg; a
    table of pixels, or of paths and labels; a folder of IDX files or CIFAR-10 batches; an .npz
    file; or mnist, fashion-mnist or cifar10, to download.

    \b
    Examples:
      oddsmith images fashion-mnist --report fashion.html
      oddsmith images pets --features timm/resnet18.a1_in1k --save pets.json
      oddsmith predict pets.json new_photos
    """
    showing.check()
    check_outputs([save, *showing.files], [path, options["test"]])
    fit = image_models.fit(path, **options)
    if save:
        fit.save(save)
    showing.write(fit.analysis(include_rows=showing.include_rows))
    model = fit.model
    click.echo(
        as_json(picture_record(model) | model_record(model)) if wants_json else fit.summary()
    )


def predict_images(scorer: BatchScorer, data: TableFile, more: Sequence[str]) -> pa.Table:
    """A row for each image: which it is, or a table's other columns, then its prediction."""
    model = scorer.model
    assert model.pictures is not None
    table = None if more else image_table(data, TableHints(size=model.pictures.shape[:2]))
    given = table.images() if table else [data.path, *more] if more else data.path
    frame = image_frame(model, given)
    index = frame.labels()
    # A file's name need not be valid Unicode, which Arrow insists on.
    names = [at.encode(errors="replace").decode() if isinstance(at, str) else at for at in index]
    usual = table.other_names if table and table.other_names else [index.name]
    own = table.table.names if table else []
    kept = usual
    if scorer.keep:
        kept = chosen_columns(scorer.keep, own if index.name in own else [index.name, *own])
    columns = {
        name: pa.array(table.text(name) if table and name in own else names) for name in kept
    }
    added = list(scorer.results(predict_frame(model, frame)))
    if model.pictures.names:
        added.insert(1, ("name", pa.array(model.pictures.names).take(added[0][1])))
    for name, values in added:
        columns[unused_name(name, list(columns))] = values
    return pa.table(columns)
