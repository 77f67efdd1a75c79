"""A typed table gives the same model however it arrives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import oddsmith as om

WORDS = ["low", "Mid", "high", "01", "2.50", "NA", "version 2.0", "é b", "10", "None"]
FORMULA = "outcome ~ x + grade + place + digits + C(dose) + C(stage) + flag"
N_ROWS = 640


def random_frame(seed):
    """Sorted by one factor, so that parts lack levels; with gaps, and an index of its own."""
    rng = np.random.default_rng(seed)

    def categorical(levels):
        codes = rng.integers(0, len(levels), N_ROWS)
        return pd.Categorical.from_codes(codes, list(levels), ordered=bool(rng.integers(2)))

    frame = pd.DataFrame(
        {
            "x": np.where(rng.random(N_ROWS) < 0.05, np.nan, rng.normal(size=N_ROWS).round(3)),
            "grade": categorical(rng.choice(WORDS, 4, replace=False).tolist()),
            "place": pd.array(rng.choice(np.array(["b", "a", "C", None]), N_ROWS), "string"),
            "digits": rng.choice(["01", "1", "10", "2"], N_ROWS),
            "dose": rng.choice([0.1, 0.2, 2.0], N_ROWS).astype("float32"),
            "stage": rng.choice([2, 10, 1], N_ROWS),
            "flag": rng.integers(0, 2, N_ROWS),
            "key": 2**60 + rng.integers(0, 60, N_ROWS),
            "part": rng.choice(["07", "8"], N_ROWS),
            "outcome": categorical(rng.permutation(["ill", "not ill"]).tolist()),
        }
    )
    frame = frame.sort_values("grade", kind="stable")
    return frame.set_axis(pd.Index(np.arange(N_ROWS) // 2, name="visit"))


def to_polars(frame):
    """An Enum is the only Polars type that declares an order."""
    enums = {name: pl.Enum(list(frame[name].cat.categories)) for name in ("grade", "outcome")}
    return pl.from_pandas(frame).cast(enums)


def to_dask(frame, path):
    import dask.dataframe as dd

    return dd.from_pandas(frame, npartitions=4, sort=False)


def through_dask_and_parquet(frame, path):
    import dask.dataframe as dd

    to_dask(frame, path).to_parquet(path)
    return dd.read_parquet(path)


def with_value_labels(write):
    """These formats hold a categorical as labelled codes, and a long key only as text."""

    def written(frame, path):
        names = ("grade", "outcome")
        labels = {name: dict(enumerate(frame[name].cat.categories, 1)) for name in names}
        coded = frame.assign(**{name: frame[name].cat.codes + 1.0 for name in names})
        coded = coded.astype({"key": str, "place": object}).fillna({"place": ""})
        write(coded.reset_index(drop=True), path, variable_value_labels=labels)

    return written


def to_excel(frame, path):
    with path.open("wb") as file:
        frame.astype({"key": str}).to_excel(file, index=False, engine="openpyxl")


def ranked(frame):
    return frame.assign(outcome=frame.outcome.cat.as_ordered())


def unranked(frame):
    return frame.assign(outcome=frame.outcome.cat.as_unordered())


def as_text(frame):
    return frame.astype({"grade": str, "outcome": str})


def unchanged(frame):
    return frame


# How to make each route's data, and the frame in memory that holds the same types.
ROUTES = {
    "arrow": (lambda frame, path: pa.Table.from_pandas(frame), unchanged),
    "polars": (lambda frame, path: to_polars(frame), ranked),
    "dask": (to_dask, unchanged),
    "dask from parquet": (through_dask_and_parquet, unchanged),
    "parquet": (lambda frame, path: frame.to_parquet(path, row_group_size=100), unchanged),
    "feather": (lambda frame, path: frame.to_feather(path, chunksize=100), unchanged),
    "polars parquet": (lambda frame, path: to_polars(frame).write_parquet(path), ranked),
    "polars feather": (lambda frame, path: to_polars(frame).write_ipc(path), ranked),
    "folder": (lambda frame, path: frame.to_parquet(path, partition_cols=["part"]), unchanged),
    "stata": (with_value_labels(pyreadstat.write_dta), unranked),
    "spss": (with_value_labels(pyreadstat.write_sav), unranked),
    "excel": (to_excel, as_text),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("route", ROUTES)
def test_every_route_gives_the_same_model(route, seed, tmp_path, assert_same_fit):
    make, equivalent = ROUTES[route]
    frame, path = random_frame(seed), tmp_path / "table"
    formula = FORMULA + " + part"
    if route == "excel":  # typed-in text is checked for slips, and NA may be a gap
        formula = formula.replace("grade", "C(grade)")
    data = make(frame, path)
    is_file = data is None
    data = om.open_table(path, missing="") if is_file else data
    expected = om.logistic(formula, equivalent(frame), cluster="key")
    assert expected.model.census.n_clusters == 60
    assert {"C(dose)[T.0.2]", "digits[T.1]"} <= set(expected.coef.index)

    for memory in [None, "20kB"] if is_file else [None]:
        assert_same_fit(om.logistic(formula, data, cluster="key", memory=memory), expected)
    assert "visit" not in om.logistic("outcome ~ . - key - grade", data).formula
    if route != "folder":  # which reorders the rows
        shares = expected.predict_proba(data)
        shares = shares.compute() if "dask" in route else shares
        np.testing.assert_allclose(shares, expected.predict_proba(frame), rtol=1e-6)


def test_a_number_and_its_text_are_one_level(tmp_path, assert_same_fit):
    frame = random_frame(0)[["x", "stage"]].reset_index(drop=True)
    expected = om.linear("x ~ C(stage)", frame.astype({"stage": str}))
    mixed = frame.assign(stage=[k if at % 2 else str(k) for at, k in enumerate(frame.stage)])
    frame[:300].to_parquet(tmp_path / "numbers")
    frame[300:].astype({"stage": str}).to_parquet(tmp_path / "text")
    for data, memory in [(mixed, None), (tmp_path, None), (tmp_path, "20kB")]:
        assert_same_fit(om.linear("x ~ C(stage)", data, memory=memory), expected)
    np.testing.assert_allclose(expected.predict(frame), expected.predict(mixed))


@pytest.mark.parametrize("memory", [None, "20kB"])
def test_spellings_stay_apart_across_files_and_in_scoring(memory, tmp_path):
    for name, codes in {"a.csv": ["250.1", "7"], "b.csv": ["250.10", "7"]}.items():
        pd.DataFrame({"g": codes * 400, "y": np.sin(np.arange(800))}).to_csv(tmp_path / name)
    fit = om.linear("y ~ 0 + C(g)", tmp_path, memory=memory)
    assert list(fit.coef.index) == ["C(g)[250.1]", "C(g)[250.10]", "C(g)[7]"]
    assert fit.predict(tmp_path / "b.csv")[0] == pytest.approx(fit.coef.iloc[1])
    with pytest.raises(om.OddsmithError, match=r"'250\.100'"):
        fit.predict({"g": "250.100"})


def test_levels_that_are_numbers_are_matched_by_value(tmp_path):
    frame = random_frame(0)
    fit = om.linear("x ~ C(stage) + C(dose) + I(dose == 0.2):flag", frame)
    assert not fit.aliased
    (tmp_path / "new.csv").write_text("stage,dose,flag\n2.0,0.2,1\n2,0.20,1\n")
    expected = fit.coef.drop(["C(stage)[T.10]", "C(dose)[T.2]"]).sum()
    np.testing.assert_allclose(fit.predict(tmp_path / "new.csv"), [expected] * 2)


def test_a_polars_categorical_is_sorted_and_a_128_bit_key_is_exact(assert_same_fit):
    frame = random_frame(0)[["x", "digits", "key"]]
    data = pl.from_pandas(frame).cast({"digits": pl.Categorical, "key": pl.Int128})
    fits = (om.linear("x ~ digits", table, cluster="key") for table in (data, frame))
    assert_same_fit(*fits)
