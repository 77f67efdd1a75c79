import click
import pytest
from click.testing import CliRunner

from oddsmith.cli.reading_flags import reading_options
from oddsmith.io.tables import open_table


@click.command()
@reading_options
def show(data):
    return data.options


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("", {}),
        ("--sep tab --decimal , --header 3", {"sep": "\t", "decimal": ",", "header": 3}),
        ("--encoding cp1251 --sheet visits", {"encoding": "cp1251", "sheet": "visits"}),
        ("--skip-rows 2,305", {"skip_rows": [2, 305]}),
        ("--skip-rows none", {"skip_rows": []}),
        ("--missing -99 --missing lost", {"missing": [-99, "lost"]}),
        ("--merge-labels --no-value-labels", {"merge_labels": True, "value_labels": False}),
    ],
)
def test_flags_mean_what_the_keywords_do(flags, options):
    result = CliRunner().invoke(show, f"data.csv {flags}", standalone_mode=False)
    assert result.return_value == open_table("data.csv", **options).options


def test_bad_line_numbers_are_refused():
    assert "give line numbers" in CliRunner().invoke(show, "data.csv --skip-rows last").stderr
