from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import oddsmith.io.tables.typed
from oddsmith.errors import OddsmithError
from oddsmith.io.tables import open_table

WRITERS = {
    "parquet": lambda frame, path: frame.set_axis(frame.index[::-1] ** 2).to_parquet(path),
    "feather": lambda frame, path: frame.to_feather(path, chunksize=100),
    "stata": pyreadstat.write_dta,
    "old stata": lambda frame, path: frame.to_stata(path, write_index=False, version=114),
    "spss": pyreadstat.write_sav,
    "compressed spss": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "sas transport": pyreadstat.write_xport,
}


@pytest.mark.parametrize("chunk_rows", [4, 10_000])
@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_gives_the_clean_table(
    kind, chunk_rows, tmp_path, heart_frame, heart_columns, monkeypatch
):
    monkeypatch.setattr(oddsmith.io.tables.typed, "_chunk_rows", lambda _: chunk_rows)
    path = tmp_path / "no extension"
    WRITERS[kind](heart_frame, path)
    table = open_table(path)
    assert table.read(table.names).to_pydict() == heart_columns
    assert pa.concat_tables(table.batches(table.names)).to_pydict() == heart_columns


def levels_of(path, name):
    column = open_table(path).read([name])[name].combine_chunks()
    return column.dictionary.to_pylist(), column.type.ordered


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_value_labels_are_kept_in_the_order_of_their_codes(write, tmp_path):
    frame = pd.DataFrame({"pain": [3, 1, None, 2], "age": [30, 99, 50, 60]})
    labels = {"pain": {2: "mild", 1: "none", 3: "bad"}, "age": {99: "refused"}}
    path = tmp_path / "data"
    write(frame, path, variable_value_labels=labels)
    assert open_table(path).read(["pain"])["pain"].to_pylist() == ["bad", "none", None, "mild"]
    assert levels_of(path, "pain") == (["none", "mild", "bad"], True)
    with pytest.raises(OddsmithError, match=r"'refused' on row 2.*--no-value-labels"):
        open_table(path).read(["age"])
    assert open_table(path, missing="refused").read(["age"])["age"].to_pylist()[:2] == [30, None]
    assert open_table(path, value_labels=False).read(["pain"])["pain"][0].as_py() == 3


@pytest.mark.parametrize("method", ["to_parquet", "to_feather"])
def test_only_pandas_categoricals_declare_an_order(method, tmp_path):
    declared = pd.Categorical(["high", "low", "mid"], ["low", "mid", "high"])
    getattr(pd.DataFrame({"g": declared, "text": list(declared)}), method)(tmp_path / "data")
    assert levels_of(tmp_path / "data", "g") == (["low", "mid", "high"], True)
    assert levels_of(tmp_path / "data", "text")[1] is False


def test_stored_types(tmp_path):
    columns = {
        "small": pa.array([1, None], pa.int8()),
        "single": pa.array([0.5, float("nan")], pa.float32()),
        "money": [Decimal("0.10"), Decimal("1.234")],
        "flag": [True, None],
        "nothing": [None, None],
        "long": pa.array(["a", " b "], pa.large_string()),
        "id": [2**60, 2**60 + 1],
        "day": pa.array([0, 1], pa.date32()),
        "list": [[1], [2]],
    }
    pq.write_table(pa.table(columns), tmp_path / "data")
    table = open_table(tmp_path / "data")
    assert table.empty_names == {"nothing"}
    assert table.read(table.names[:7], labels=["id"]).to_pydict() == {
        "small": [1, None],
        "single": [0.5, None],
        "money": [0.1, 1.234],
        "flag": [True, None],
        "nothing": [None, None],
        "long": ["a", "b"],
        "id": [str(2**60), str(2**60 + 1)],
    }
    for name, message in [("day", "holds dates"), ("list", "neither numbers nor labels")]:
        with pytest.raises(OddsmithError, match=message):
            table.read([name])
