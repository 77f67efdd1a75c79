"""Folders, globs, and files larger than the memory allowed."""

import gzip
import os
import stat
import tempfile

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from oddsmith.design.tables import MemoryTable, PartitionedTable
from oddsmith.engine.data import partitions
from oddsmith.engine.progress import listening
from oddsmith.io import spool, streaming
from oddsmith.io.tables.delimited import Delimited

FORMULA = "ill ~ age + dose + ward"

both_ways = pytest.mark.parametrize("memory", [None, "20kB"])


def write_parts(folder, parts, suffix=".csv"):
    folder.mkdir(exist_ok=True)
    for number, part in enumerate(parts):
        write = part.to_csv if suffix == ".csv" else part.to_parquet
        write(folder / f"part{number}{suffix}", index=False)
    return folder


def thirds(data):
    return [data[:500].copy(), data[500:1_000].copy(), data[1_000:].copy()]


@pytest.fixture
def opened(monkeypatch):
    """The temporary files that get made."""
    files, make = [], tempfile.TemporaryFile

    def recorded(**options):
        files.append(make(**options))
        return files[-1]

    monkeypatch.setattr(tempfile, "TemporaryFile", recorded)
    return files


@both_ways
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_folder_and_a_glob_are_one_table(suffix, memory, patients, tmp_path, assert_same_fit):
    first, second, third = thirds(patients)
    parts = [first, first[:0], second[second.columns[::-1]], third]
    folder = write_parts(tmp_path / "parts", parts, suffix)
    (folder / "_SUCCESS").touch()
    expected = om.logistic(FORMULA, patients)

    for data in (folder, f"{tmp_path}/**/part*{suffix}"):
        fit = om.logistic(FORMULA, data, memory=memory)
        assert isinstance(fit.trained.rows.table, PartitionedTable if memory else MemoryTable)
        assert_same_fit(fit, expected)


def test_predictions_for_a_folder_follow_the_numbers_in_its_names(patients, tmp_path):
    folder = write_parts(tmp_path, [patients[at : at + 125] for at in range(0, 1_500, 125)])
    fit = om.logistic(FORMULA, patients)

    pd.testing.assert_frame_equal(fit.predict_proba(folder), fit.predict_proba(patients))


@both_ways
def test_folders_named_key_equals_value_are_columns(memory, patients, tmp_path, assert_same_fit):
    patients.to_parquet(tmp_path / "lake", partition_cols=["ward", "stage"])
    formula = "ill ~ age + ward + stage"

    fit = om.logistic(formula, tmp_path / "lake", memory=memory)

    assert_same_fit(fit, om.logistic(formula, patients))


@both_ways
@pytest.mark.parametrize("column", ["ward", "smoker", "dose"])
def test_a_column_may_be_empty_until_the_last_file(
    column, memory, patients, tmp_path, assert_same_fit
):
    parts = thirds(patients[["ill", "age", column]])
    for part in parts[:2]:
        part[column] = None

    fit = om.logistic("ill ~ .", write_parts(tmp_path, parts), memory=memory)

    assert_same_fit(fit, om.logistic("ill ~ .", pd.concat(parts)))


@both_ways
def test_codes_that_turn_to_text_in_the_last_file(memory, patients, tmp_path, assert_same_fit):
    data = patients.assign(code="0" + patients.stage.astype(str))
    data.loc[1_400:, "code"] = "x9"
    folder = write_parts(tmp_path, thirds(data))

    fit = om.logistic("ill ~ age + C(code)", folder, memory=memory)

    assert "C(code)[T.02]" in fit.coef.index
    assert_same_fit(fit, om.logistic("ill ~ age + C(code)", data))


@both_ways
def test_numbers_that_turn_to_words_are_refused(memory, patients, tmp_path):
    parts = thirds(patients)
    parts[2]["dose"] = np.where(parts[2].smoker, "high", "low")

    with pytest.raises(
        om.OddsmithError,
        match=r"part2.csv: Column 'dose' holds numbers, but has '(low|high)' on line 2",
    ):
        om.logistic(FORMULA, write_parts(tmp_path, parts), memory=memory)


def test_long_cluster_labels_stay_distinct_when_streamed(patients, tmp_path, assert_same_fit):
    folder = write_parts(tmp_path, [patients.assign(site=10**17 + patients.site)])

    fit = om.logistic("ill ~ age", folder, cluster="site", memory="20kB")

    assert_same_fit(fit, om.logistic("ill ~ age", patients, cluster="site"))


def test_a_dot_does_not_pass_over_a_column_that_one_file_lacks(patients, tmp_path):
    parts = thirds(patients[["ill", "age", "dose"]])
    folder = write_parts(tmp_path, [parts[0].drop(columns="dose"), *parts[1:]])

    assert om.logistic("ill ~ age", folder).n == 1_500
    with pytest.raises(om.OddsmithError, match=r"part0\.csv: The data has no column 'dose'"):
        om.logistic("ill ~ .", folder)


@pytest.mark.parametrize("pattern", ["", "*.csv"])
def test_no_files_is_an_error(pattern, tmp_path):
    with pytest.raises(om.OddsmithError, match="no files"):
        om.logistic(FORMULA, tmp_path / pattern)


def test_a_file_streams_by_itself_when_memory_is_short(patients, tmp_path, monkeypatch):
    path = tmp_path / "rows.csv.gz"
    path.write_bytes(gzip.compress(patients.to_csv(index=False).encode()))
    assert isinstance(om.logistic(FORMULA, path).trained.rows.table, MemoryTable)

    monkeypatch.setattr(streaming, "available_memory", lambda: 100_000)
    monkeypatch.setattr(streaming, "_ALWAYS_FITS", 0)

    assert isinstance(om.logistic(FORMULA, path).trained.rows.table, PartitionedTable)


def test_text_is_parsed_once_and_progress_is_reported(patients, tmp_path, monkeypatch):
    path, scans, chunks, said = tmp_path / "rows.csv", [], Delimited.chunks, []
    pd.concat([patients] * 30).to_csv(path, index=False)  # more than one batch
    monkeypatch.setattr(Delimited, "chunks", lambda *given: scans.append(1) or chunks(*given))

    with listening(lambda activity, share: said.append(activity)):
        om.logistic("ill ~ poly(age, 2) + C(stage) + smoker", path, memory="2MB")

    assert len(scans) == 1
    assert {"Reading: 45,000 rows", "Scanning 45,000 rows"} <= set(said)


def test_a_word_long_after_true_and_false_makes_them_labels(patients, tmp_path, assert_same_fit):
    path, rows = tmp_path / "rows.csv", pd.concat([patients] * 30, ignore_index=True)
    rows.assign(smoker=rows.smoker.astype(str).mask(rows.index > 44_000, "unsure")).to_csv(path)

    streamed = om.logistic("ill ~ age + smoker", path, memory="2MB")

    assert "smoker[T.unsure]" in streamed.coef
    assert_same_fit(streamed, om.logistic("ill ~ age + smoker", path))


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
def test_the_spool_is_private_and_goes_with_the_fit(patients, tmp_path, opened):
    fit = om.logistic(FORMULA, write_parts(tmp_path, [patients]), memory="20kB", threads=2)

    found = [os.fstat(file.fileno()) for file in opened]
    assert [(stat.S_IMODE(each.st_mode), each.st_nlink) for each in found] == [(0o600, 0)] * 2
    del fit
    assert all(file.closed for file in opened)


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space left"), om.OddsmithError)],
)
def test_the_spool_is_closed_on_failure(failure, raised, patients, tmp_path, opened, monkeypatch):
    def fail(store, frame):
        raise failure

    monkeypatch.setattr(spool._Store, "append", fail)

    with pytest.raises(raised):
        om.logistic(FORMULA, write_parts(tmp_path, [patients]), memory="20kB")
    assert {file.closed for file in opened} == {True}


def test_threads_do_not_change_a_streamed_fit(patients, tmp_path):
    folder = write_parts(tmp_path, [patients])

    one, three = (om.logistic(FORMULA, folder, memory="200kB", threads=n) for n in (1, 3))

    assert one.coef.equals(three.coef)


@pytest.mark.parametrize("reserve", [100, 1_450, 5_000])
def test_samples_stand_for_all_rows(reserve, patients, tmp_path, monkeypatch):
    monkeypatch.setattr(partitions, "_MOST_RESERVE_ROWS", reserve)
    source = om.logistic(
        "ill ~ age", write_parts(tmp_path, [patients]), memory="20kB"
    ).trained.rows.source

    some, whole = source.sample(500), source.sample(1_500)

    assert some.n_rows == pytest.approx(500, rel=0.15)
    assert some.weights.sum() == pytest.approx(1_500, rel=0.15)
    assert whole.weights is None
    np.testing.assert_array_equal(whole.matrix.dense()[:, 1], patients.age)


@pytest.mark.parametrize(("intercept", "passes"), [(0.0, 3), (-4.5, 4)], ids=["common", "rare"])
def test_a_fit_reads_its_rows_few_times(intercept, passes, tmp_path, monkeypatch, assert_same_fit):
    """A rare class costs the pass that draws it. The rows are sorted, which must not matter."""
    rng, n = np.random.default_rng(0), 200_000
    data = pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("x").sort_values("x0")
    data["y"] = intercept + data.x0 - data.x1 / 2 + rng.logistic(size=n) > 0
    data["ward"] = np.arange(n) % 3
    weights, formula = rng.integers(1, 3, n), "y ~ . - ward + C(ward)"
    data.to_parquet(tmp_path / "rows.parquet")
    read, numbers = [], spool._Store._numbers

    def counted(store, stored, start, out):
        read.append(len(out) * (out.dtype == stored.dtype))
        return numbers(store, stored, start, out)

    monkeypatch.setattr(spool._Store, "_numbers", counted)
    monkeypatch.setattr(partitions, "_MOST_RESERVE_ROWS", 10_000)

    fit = om.logistic(formula, tmp_path / "rows.parquet", memory="50MB")

    assert sum(read) / (8 * n) == pytest.approx(passes, abs=0.1)
    # On this many rows, each fit's errors are from a Hessian that may be 1e-6 from the estimates.
    assert_same_fit(fit, expected := om.logistic(formula, data), rtol=1e-6)
    np.testing.assert_allclose(fit.coef, expected.coef, rtol=1e-8)
    sample = fit.trained.rows.source.sample(4_000)
    assert sample.weights @ sample.y == pytest.approx(data.y.sum(), rel=0.1)
    data.iloc[::7, 2] = np.nan
    data.to_parquet(tmp_path / "rows.parquet")
    fit = om.logistic(formula, tmp_path / "rows.parquet", weights=weights, memory="50MB")
    assert_same_fit(fit, om.logistic(formula, data, weights=weights), rtol=1e-6)
