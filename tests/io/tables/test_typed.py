import io
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest

import oddsmith as om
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
    kind, chunk_rows, tmp_path, heart_frame, heart_columns, monkeypatch, read
):
    monkeypatch.setattr(oddsmith.io.tables.typed, "_CHUNK_CELLS", 14 * chunk_rows)
    path = tmp_path / "no extension"
    WRITERS[kind](heart_frame, path)
    table = open_table(path)
    assert read(table) == heart_columns


LABELLING = pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])


def labelled(write, path, values, labels, **options):
    frame = pd.DataFrame({"x": values, "y": np.sin(np.arange(len(values)))})
    write(frame, path / "data", variable_value_labels={"x": labels}, column_labels=["The x", None])
    return open_table(path / "data", **options)


@LABELLING
def test_value_labels_are_kept_unedited_in_the_order_of_their_codes(write, tmp_path, read):
    labels = {2: "NA", 1: "version 2.0", 3: "10", 4: "?", 5: "never used"}
    table = labelled(write, tmp_path, [3, 1, None, 2, 4] * 3, labels)
    fit = om.linear("y ~ 0 + x", table)
    assert list(fit.coef.index) == ["x[version 2.0]", "x[NA]", "x[10]", "x[?]"]
    assert "declared level 'never used' of x" in " ".join(str(fit).split())
    assert fit.trained.rows.given.origin.variable_labels == {"x": "The x"}
    assert read(open_table(table.path, value_labels=False))["x"][:2] == [3, 1]


@LABELLING
def test_codes_that_share_a_label_stay_apart(write, tmp_path, read):
    table = labelled(write, tmp_path, [1, 2, 3], {1: "other", 2: "other", 3: "a"})
    assert read(table)["x"] == ["other (1)", "other (2)", "a"]


@LABELLING
@pytest.mark.parametrize("missing", [99, "refused"])
def test_a_label_among_numbers_is_refused_until_it_is_missing(write, missing, tmp_path, read):
    table = labelled(write, tmp_path, [30, 99, 0, 60], {0: "infant", 99: "refused"})
    with pytest.raises(OddsmithError, match=r"99 = refused.*--no-value-labels"):
        read(table)
    table = labelled(write, tmp_path, [30, 99, 50], {99: "refused"}, missing=missing)
    assert read(table)["x"] == [30, None, 50]


@LABELLING
def test_a_scale_labelled_at_its_ends_is_a_number(write, tmp_path, read):
    labels = {1: "disagree", 5: "agree", 9: "unsure"}
    found = read(labelled(write, tmp_path, [1, 2, 3, 4, 5, 9], labels, missing=9))
    assert found["x"] == [1, 2, 3, 4, 5, None]
    assert "from 1 (disagree) to 5 (agree)" in found.notes
    with pytest.raises(OddsmithError, match="9 = unsure"):
        read(labelled(write, tmp_path, [1, 2, 3, 4, 5, 9], labels))
    assert read(labelled(write, tmp_path, [1, 5], labels), numbers=["x"])["x"] == [1, 5]


def test_stored_types(tmp_path, read):
    columns = {
        "small": pa.array([1, None], pa.int8()),
        "single": pa.array([-99.9, 0.5], pa.float32()),
        "money": [Decimal("0.10"), Decimal("1.234")],
        "flag": [True, None],
        "nothing": [None, None],
        "text": pa.array(["1", " NA "], pa.large_string()),
        "id": [2**60, 2**60 + 1],
        "day": pa.array([0, 1], pa.date32()),
        "list": [[1], [2]],
    }
    pq.write_table(pa.table(columns), tmp_path / "data")
    table = open_table(tmp_path / "data", missing=-99.9)
    assert read(table, *table.names[:8], labels=["day"]) == {
        "small": [1, None],
        "single": [None, 0.5],
        "money": [0.1, 1.234],
        "flag": [True, None],
        "nothing": [None, None],
        "text": ["1", " NA "],
        "id": [2**60, 2**60 + 1],
        "day": ["1970-01-01", "1970-01-02"],
    }
    for name, message in [("day", "holds dates"), ("list", "neither numbers nor labels")]:
        with pytest.raises(OddsmithError, match=message):
            read(table, name)


@pytest.mark.parametrize("kind", WRITERS)
def test_a_truncated_file_is_refused(kind, tmp_path, heart_frame, read):
    WRITERS[kind](heart_frame, path := tmp_path / "data")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 800 * 560 + 7])
    with pytest.raises(OddsmithError, match=r"truncated|cannot be read"):
        read(open_table(path))


@pytest.mark.parametrize("kind", WRITERS)
def test_every_format_comes_through_a_pipe(
    kind, tmp_path, heart_frame, heart_columns, read, monkeypatch
):
    WRITERS[kind](heart_frame, path := tmp_path / "data")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    assert read(open_table("-")) == heart_columns


def test_an_encoding_may_have_pythons_name(tmp_path, read):
    pd.DataFrame({"g": ["é"]}).to_stata(tmp_path / "data", write_index=False, version=114)
    assert read(open_table(tmp_path / "data", encoding="latin-1")) == {"g": ["é"]}


@pytest.mark.parametrize(
    "rows",
    [
        "1.5,'é b',2020-01-02,'a, b'\n?,z,?,?",
        "{0 1.5,1 'é b',2 2020-01-02,3 'a, b'}\n{0 ?,2 ?,3 ?}",
    ],
)
def test_arff(rows, table_of, read):
    head = (
        "% About, it\n@RELATION t\n@attribute 'max x' integer\n@ATTRIBUTE\tg\t{z, 'é b'}\n"
        "@attribute day date 'yyyy-MM-dd'\n@attribute note string\n@data\n"
    )
    assert read(table_of(head + rows)) == {
        "max x": [1.5, None],
        "g": ["é b", "z"],
        "day": ["2020-01-02", None],
        "note": ["a, b", None],
    }


def test_a_transport_file_with_two_tables_is_refused(tmp_path, heart_frame, read):
    pyreadstat.write_xport(heart_frame, path := tmp_path / "data")
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])  # all but the library's header
    with pytest.raises(OddsmithError, match="several tables"):
        read(open_table(path))
