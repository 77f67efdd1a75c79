import csv
import io

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

import oddsmith.io.table_writer
from oddsmith.errors import OddsmithError
from oddsmith.io.table_writer import csv_blocks, write_table
from oddsmith.io.tables import Dialect

READERS = {
    ".csv": pd.read_csv,
    ".CSV": pd.read_csv,
    ".csv.gz": pd.read_csv,
    ".tsv": lambda path: pd.read_csv(path, sep="\t"),
    ".xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
    ".parquet": pd.read_parquet,
    ".feather": pd.read_feather,
}
FORMULAS = ["=1+1", "+A1", "-2+3", "-2-3", "@SUM(A1)", " =1", "\t=1", "{=1}"]


def csv_text(table, dialect):
    return b"".join(csv_blocks([table], dialect)).decode()


@pytest.mark.parametrize("extension", READERS)
def test_batches_round_trip(extension, tmp_path):
    frame = pd.DataFrame({"x": [0.25, None, -1e-9], "a, b": ['say "é"', "two\nlines", "a;b"]})
    batches = [
        pa.table({"x": pa.array(part["x"]), "a, b": pa.array(part["a, b"]).dictionary_encode()})
        for part in (frame[:1], frame[1:1], frame[1:])
    ]
    write_table(batches, tmp_path / f"out{extension}", Dialect())
    pd.testing.assert_frame_equal(READERS[extension](tmp_path / f"out{extension}"), frame)


def test_csv_text_cannot_become_a_formula_but_numbers_stay_numbers():
    harmless = ["-1.5", "+2", "-1,5e-3", "-", "a=b"]
    text = csv_text(pa.table({"=name": FORMULAS[:-1] + harmless}), Dialect())
    cells = [row[0] for row in csv.reader(io.StringIO(text))]
    assert cells == ["'=name", *(f"'{formula}" for formula in FORMULAS[:-1]), *harmless]


def test_a_sum_hidden_among_negative_numbers_is_found():
    assert csv_text(pa.table({"x": ["-1", "-2-3"]}), Dialect()) == "x\n-1\n'-2-3\n"


def test_excel_text_stays_text(tmp_path):
    cells = [*FORMULAS, "007", "1" * 18, "http://example.com"]
    write_table(
        [pa.table({"=name": [*cells, "-1.5"]})], tmp_path / "out.xlsx", Dialect(read_with=",")
    )
    written = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [cell.value for cell in written] == ["=name", *cells, -1.5]
    assert {cell.data_type for cell in written[:-1]} == {"s"}


def test_the_dialect_is_followed():
    table = pa.table({"x": ["2,5"], "p": [0.125]})
    assert csv_text(table, Dialect(";", ",")) == "x;p\n2,5;0,125\n"
    assert csv_text(table, Dialect(",", ",")) == 'x,p\n"2,5","0,125"\n'


def test_refusals_leave_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(oddsmith.io.table_writer, "EXCEL_ROWS", 3)
    for name, message in [("out.xlsx", "at most 3 rows"), ("out.doc", "Cannot tell a format")]:
        with pytest.raises(OddsmithError, match=message):
            write_table([pa.table({"x": [1, 2, 3]})], tmp_path / name, Dialect())
    assert not list(tmp_path.iterdir())
