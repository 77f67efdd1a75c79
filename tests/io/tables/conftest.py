from pathlib import Path

import pandas as pd
import pytest

import oddsmith.io.tables.delimited
from oddsmith.io.tables import open_table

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


@pytest.fixture
def small_chunks(monkeypatch):
    """Make a few thousand rows span many chunks."""
    monkeypatch.setattr(oddsmith.io.tables.delimited, "CHUNK_BYTES", 2048)
    monkeypatch.setattr(oddsmith.io.tables.delimited, "_SLOW_CHUNK_CELLS", 500)
