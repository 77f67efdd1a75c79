"""What is particular to Dask, on a real cluster of worker processes."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import oddsmith as om
from oddsmith.cli.main import main
from oddsmith.engine.data import partitions
from oddsmith.engine.data.cluster import ClusterPartitions
from oddsmith.engine.data.partitions import PartitionedSource
from oddsmith.engine.objective import Likelihood

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

FORMULA = "ill ~ age + dose + ward"


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(4_000, 4))
    return X, (X[:, 0] - X[:, 1] + rng.logistic(size=len(X)) > 0) * 1


def cut(data, ends):
    parts = [dask.delayed(data[a:b]) for a, b in zip([0, *ends], [*ends, None], strict=True)]
    return dd.from_delayed(parts, meta=data[:0])


def test_empty_uneven_and_sorted_partitions(client, patients, assert_same_fit):
    data = patients.sort_values("grade")
    formula = "grade ~ age + dose + ward"

    fit = om.logistic(formula, cut(data, [0, 1, 1, 4, 900, 1_499, 1_500]))

    assert_same_fit(fit, om.logistic(formula, data))


@pytest.mark.parametrize("cluster", [None, "site"])
def test_a_subpopulation_of_a_survey(client, patients, assert_same_fit, cluster):
    design = {"weights": "count", "weight_kind": "sampling", "strata": "ward", "cluster": cluster}
    design["subset"] = "age > 45 & ward != 'north'"

    fit = om.logistic(FORMULA, cut(patients, [0, 300, 900]), **design)

    expected = om.logistic(FORMULA, patients, **design)
    assert_same_fit(fit, expected)
    np.testing.assert_allclose(fit.table().p, expected.table().p, rtol=1e-6)


def test_sums_of_many_parts_meet_in_a_tree_in_row_order(client):
    parts = ClusterPartitions.of(client, client.map(int, range(300)), 300)

    assert parts.map_reduce(lambda number: [number], list.__add__) == list(range(300))


def test_arrays_cut_in_different_places(client, arrays, assert_same_fit):
    X, y = arrays[0].copy(), arrays[1]
    X[7, 2], weights = np.nan, np.arange(len(y)) % 3

    fit = om.logistic(da.from_array(X, (1_500, 3)), da.from_array(y, 700), weights=weights)

    assert_same_fit(fit, om.logistic(X, y, weights=weights))
    with pytest.raises(om.OddsmithError, match="y has 3,999 values, but the data has 4,000"):
        om.logistic(da.from_array(X), da.from_array(y[1:]))


def test_an_array_whose_chunks_are_misstated_is_refused(client, arrays):
    X, y = arrays
    blocks = [
        da.from_delayed(dask.delayed(part), (2_000, X.shape[1]), float)
        for part in np.split(X, [1_900])
    ]

    with pytest.raises(om.OddsmithError, match=r"has [12],[19]00 rows, but its chunks say 2,000"):
        om.logistic(da.concatenate(blocks), y)


def test_large_and_small_parts_give_one_sample(client, assert_same_fit):
    """Only the large part could share its numbers with a design, which has another layout."""

    def part(n_rows):
        data = pd.DataFrame(np.random.default_rng(n_rows).normal(size=(n_rows, 22)))
        return data.add_prefix("x").copy().assign(half=np.arange(n_rows) % 2)

    sizes, formula = [200_000, 900], "x0 ~ . - half + C(half)"

    fit = om.linear(formula, dd.from_map(part, sizes, meta=part(0)))

    assert_same_fit(fit, om.linear(formula, pd.concat(map(part, sizes))))


def test_a_table_and_a_series_of_unknown_lengths(client, patients, assert_same_fit):
    data = dd.from_pandas(patients, npartitions=4)
    data, expected = data[data.age > 40].astype({"ward": "category"}), patients[patients.age > 40]

    fit = om.logistic(data[["age", "ward"]], data.ill)

    assert_same_fit(fit, om.logistic(expected[["age", "ward"]], expected.ill))


def test_only_a_bounded_sample_reaches_the_client(client, monkeypatch):
    X = da.random.default_rng(0).normal(size=(200_000, 4), chunks=(50_000, 4))
    received, gather = [], client.gather

    def weighed(*futures, **options):
        results = gather(*futures, **options)
        received.append(dask.sizeof.sizeof(results))
        return results

    monkeypatch.setattr(client, "gather", weighed)
    monkeypatch.setattr(partitions, "_MOST_RESERVE_ROWS", 5_000)
    monkeypatch.setattr(ClusterPartitions, "overhead", lambda *_: 0.0)

    om.logistic(X, da.sin(1e4 * X[:, 0]) > X[:, 1])

    assert 0 < sum(received) < X.nbytes / 8


def test_predictions_are_lazy_and_equal(client, patients, arrays):
    fit, data = om.logistic(FORMULA, patients), dd.from_pandas(patients, npartitions=3)
    on_arrays = om.logistic(*arrays)

    shares, classes = fit.predict_proba(data), fit.predict(data)

    assert isinstance(shares, dd.DataFrame)
    pd.testing.assert_frame_equal(shares.compute(), fit.predict_proba(patients))
    assert classes.compute().equals(fit.predict(patients))
    found = on_arrays.predict(da.from_array(arrays[0], (1_500, 2))).compute()
    assert found.tolist() == on_arrays.predict(arrays[0]).tolist()
    with pytest.raises(om.OddsmithError, match="no column 'ward'"):
        fit.predict(data.drop(columns="ward"))


def test_what_would_collect_the_rows_is_refused(client, patients):
    fit, data = om.logistic(FORMULA, patients), dd.from_pandas(patients, npartitions=3)

    with pytest.raises(om.OddsmithError, match="would have to collect"):
        fit.metrics(data)
    with pytest.raises(om.OddsmithError, match="dates or times"):
        om.logistic("ill ~ day", data.assign(day=pd.Timestamp("2020-01-01")))


def test_the_command_line_fits_files_on_a_scheduler(client, patients, tmp_path):
    for number, at in enumerate([0, 500, 1_000]):
        patients[at : at + 500].to_csv(tmp_path / f"{number}.csv", sep=";", decimal=",")
    flags = ["--json", "--scheduler", client.scheduler.address]
    before = client.cluster.scheduler.n_tasks

    result = CliRunner().invoke(main, ["logistic", str(tmp_path), FORMULA, *flags])

    assert client.cluster.scheduler.n_tasks > before
    assert json.loads(result.stdout)["aic"] == pytest.approx(om.logistic(FORMULA, patients).aic)


def test_a_fit_outlives_its_client(client, arrays):
    from distributed import Client

    with Client(client.scheduler.address):
        fit = om.logistic(da.from_array(arrays[0], 1_500), arrays[1])

    assert "x3" in str(fit)
    with pytest.raises(om.OddsmithError, match="client has been closed"):
        fit.term_tests()


def test_without_a_client_the_rows_are_spooled(patients, monkeypatch, assert_same_fit):
    def no_client():
        raise ValueError

    monkeypatch.setattr("distributed.get_client", no_client)

    with dask.config.set(scheduler="sync"):
        fit = om.logistic(FORMULA, dd.from_pandas(patients, npartitions=3))

    assert not isinstance(fit.trained.rows.table.frames, ClusterPartitions)
    assert_same_fit(fit, om.logistic(FORMULA, patients))


def test_killing_a_worker_in_mid_fit_changes_nothing(
    client, patients, monkeypatch, assert_same_fit
):
    passes, sums = [], Likelihood.sums

    def interrupted(likelihood, *arguments):
        if isinstance(source := getattr(likelihood.source, "parent", None), PartitionedSource):
            passes.append(source)
        if source and len(passes) == 2:
            parts = source.blocks
            (holder, *_), *_ = client.who_has(parts.runs[0]).values()
            nannies = client.cluster.workers.values()
            (nanny,) = (each for each in nannies if each.worker_address == holder)
            client.sync(nanny.process.process.kill)
        return sums(likelihood, *arguments)

    data = pd.concat([patients] * 4, ignore_index=True)  # fewer rows would be fitted on the client
    expected = om.logistic(FORMULA, data)
    monkeypatch.setattr(Likelihood, "sums", interrupted)

    fit = om.logistic(FORMULA, dd.from_pandas(data, npartitions=4))

    assert len(passes) > 2
    assert_same_fit(fit, expected)
