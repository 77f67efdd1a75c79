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
from oddsmith.cli.scoring import BatchScorer
from oddsmith.io.images.image_columns import image_frame
from oddsmith.model.prediction import predict_frame
from oddsmith.report.tables.records import as_json, model_record
from oddsmith.report.text.image_summary import picture_record


def _size(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9})(?:[x×](\d{1,9}))?", text.lower())):
        raise click.BadParameter("give a side such as 32, or a height and width such as 24x32.")
    return int(match[1]), int(match[2] or match[1])


_FLAGS: dict[str, dict[str, Any]] = {
    "--test": {"metavar": "PATH", "help": "Test images. By default the set's own, or a fifth."},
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

    PATH is a folder with a folder of PNG or JPEG files for each class, a folder of IDX files or
    CIFAR-10 binary batches, or an .npz file; or mnist, fashion-mnist or cifar10, to download.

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


def predict_images(scorer: BatchScorer, paths: Sequence[str]) -> pa.Table:
    """A row for each image in these files and folders: which it is, then its prediction."""
    model = scorer.model
    assert model.pictures is not None
    frame = image_frame(model, paths[0] if len(paths) == 1 else paths)
    index = frame.labels()
    # A file's name need not be valid Unicode, which Arrow insists on.
    names = [at.encode(errors="replace").decode() if isinstance(at, str) else at for at in index]
    columns = dict(scorer.results(predict_frame(model, frame)))
    leading = {index.name: pa.array(names), "predicted": columns["predicted"]}
    if model.pictures.names:
        leading["name"] = pa.array(model.pictures.names).take(columns["predicted"])
    return pa.table(leading | columns)
