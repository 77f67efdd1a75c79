import math
from pathlib import Path

import pandas as pd
import pytest

import oddsmith.io.tables.delimited
from oddsmith.design.columns import Labels
from oddsmith.io.files import Files
from oddsmith.io.scan import Findings
from oddsmith.io.streaming import read_whole
from oddsmith.io.tables import open_table
from oddsmith.io.wanted import Wanted

HEART = Path(__file__).parents[3] / "examples" / "heart.csv"


@pytest.fixture
def heart_text():
    return HEART.read_text()


@pytest.fixture
def heart_frame():
    return pd.read_csv(HEART)


@pytest.fixture
def heart_columns(heart_frame):
    """The heart data as lists, with None for missing, read independently by pandas."""
    return heart_frame.astype(object).where(heart_frame.notna(), None).to_dict("list")


@pytest.fixture
def table_of(tmp_path):
    """Write text or bytes to a file and open it."""

    def write(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_table(path, **options)

    return write


class Columns(dict):
    """Lists of values by name, with what was assumed in reading them."""

    notes = ""


def _values(column):
    if isinstance(column, Labels) or column.exact is not None:
        labels = column.as_labels
        return [labels.levels[code] if code >= 0 else None for code in labels.codes]
    kind = bool if column.is_boolean else float
    return [None if math.isnan(value) else kind(value) for value in column.values]


@pytest.fixture
def read():
    """Read some columns of an opened table, or all, with None for missing."""

    def columns(table, *names, **uses):
        wanted, findings = Wanted({name: name for name in names or table.names}, **uses), Findings()
        frame = read_whole(Files(table), wanted, findings)
        found = Columns({name: _values(column) for name, column in frame.columns.items()})
        found.notes = " ".join(note.text for note in findings.notes.values())
        return found

    return columns


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a few thousand rows span many chunks."""
    monkeypatch.setattr(oddsmith.io.tables.delimited, "BLOCK_BYTES", 2048)
