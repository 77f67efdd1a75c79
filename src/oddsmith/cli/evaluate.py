"""The `evaluate` command."""

from typing import Any

import click

from oddsmith.api.loading import load
from oddsmith.cli.analysis_flags import destination, write_exports
from oddsmith.cli.flags import SectionedCommand
from oddsmith.cli.outputs import check_outputs
from oddsmith.cli.reading_flags import reading_options
from oddsmith.cli.report_flags import ReportFlags, report_flags
from oddsmith.errors import OddsmithError
from oddsmith.io.files import paths_in
from oddsmith.io.tables import TableFile
from oddsmith.report.document import Content, Heading, as_text
from oddsmith.report.tables.catalogue import shown_tables, table_record, table_text
from oddsmith.report.tables.export import checked_extension
from oddsmith.report.tables.records import as_json
from oddsmith.report.text.assessment_summary import comparison_summary

_TABLES = ("calibration", "decision-curve")


@click.command(cls=SectionedCommand)
@click.option("--threshold", type=float, help="Predict the event above this, not the model's own.")
@click.option("--level", type=float, default=0.95, help="The confidence level (0.95).")
@click.option("--weights", metavar="COLUMN", help="Weigh the rows by this column.")
@click.option("--calibration", is_flag=True, help="Show observed against predicted risk.")
@click.option("--decision-curve", is_flag=True, help="Show the net benefit at some thresholds.")
@click.option("--versus", metavar="MODEL", help="Test the AUC against that of another model.")
@click.option("--recalibrate", metavar="FILE", help="Save the model, recalibrated to these rows.")
@click.option("--keep-slope", is_flag=True, help="Recalibrate the intercept alone.")
@click.option(
    "--export",
    type=destination,
    multiple=True,
    metavar="[TABLE=]FILE",
    help="Write the metrics; or confusion, roc, precision-recall, calibration, "
    "smooth-calibration or decision-curve.",
)
@click.option("--json", "wants_json", is_flag=True, help="Print one JSON object instead.")
@report_flags
@click.argument("model_path", metavar="MODEL")
@reading_options
def evaluate(model_path: str, data: TableFile, showing: ReportFlags, **flags: Any) -> None:
    """Validate a saved model on new rows that have the outcome.

    MODEL is a file from --save. DATA is a table file; its columns are matched by name.

    \b
    Examples:
      oddsmith evaluate heart.json other_clinic.csv --report validation.html
      oddsmith evaluate heart.json other_clinic.csv --versus simpler.json
      oddsmith evaluate heart.json other_clinic.csv --recalibrate local.json
    """
    if flags["keep_slope"] and not flags["recalibrate"]:
        raise click.UsageError("--keep-slope needs --recalibrate FILE.")
    exports = [(name or "metrics", path) for name, path in flags["export"]]
    for _, path in exports:
        checked_extension(path)
    showing.check()
    outputs = [flags["recalibrate"], *showing.files, *showing.text_files]
    inputs = [model_path, flags["versus"], *paths_in(data.path)]
    check_outputs([*outputs, *(path for _, path in exports)], inputs)
    fit, weights = load(model_path), flags["weights"]
    if fit.model.pictures:
        raise OddsmithError("This is a model of images. Test it with: oddsmith images --test.")
    found = fit.evaluate(data, threshold=flags["threshold"], weights=weights)
    tables = [name for name in _TABLES if flags[name.replace("-", "_")]]
    analysis = fit.analysis(
        test=found, level=flags["level"], tables=tables, include_rows=showing.include_rows
    )
    record: dict[str, Any] = {"formula": fit.formula}
    document: list[Content] = [Heading(fit.model.response.title)]
    for name in shown_tables(analysis):
        record |= table_record(analysis, name)
        document += table_text(analysis, name)
    if flags["versus"]:
        other = load(flags["versus"]).evaluate(data, weights=weights)
        record["versus"] = found.compare_auc(other, analysis.level)
        document += comparison_summary(record["versus"], analysis.level)
    if flags["recalibrate"]:
        updated = fit.recalibrate(data, slope=not flags["keep_slope"], weights=weights)
    write_exports(analysis, exports)
    showing.write(analysis)
    if flags["recalibrate"]:
        updated.save(flags["recalibrate"])
    click.echo(as_json(record) if flags["wants_json"] else as_text(document))
