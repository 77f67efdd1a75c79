import numpy as np
import pandas as pd
import pytest

import oddsmith as om

N_ROWS = 600
RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame({"y": RNG.integers(0, 2, N_ROWS), "x": RNG.normal(size=N_ROWS).round(3)})
PLAIN["site"] = RNG.choice([f"site {k}" for k in range(8)], N_ROWS)
NOT_MEANT = {
    "name": [f"Person {k}, Dr" for k in range(N_ROWS)],
    "customer": [f"{7000 + k}-VHVEG" for k in range(N_ROWS)],
    "ticket": [f"A/5 {k // 6}" if k % 4 == 0 else str(k) for k in range(N_ROWS)],
    "cabin": [f"C{k}" if k % 5 == 0 else None for k in range(N_ROWS)],
    "comment": [f"this is the comment that very many people made {k % 40}" for k in range(N_ROWS)],
    "day": pd.date_range("2024-01-01", periods=N_ROWS),
    "typed day": [f"0{1 + k % 3}/02/2024" for k in range(N_ROWS)],
    "nothing": np.nan,
}


@pytest.fixture(params=["memory", "csv", "streamed", "parquet"])
def fit_to(request, tmp_path):
    def fit(formula, frame):
        if request.param == "memory":
            return om.logistic(formula, frame)
        write = frame.to_parquet if request.param == "parquet" else frame.to_csv
        write(tmp_path / "table", index=False)
        memory = "20kB" if request.param == "streamed" else None
        return om.logistic(formula, tmp_path / "table", memory=memory)

    return fit


def test_the_dot_leaves_out_what_cannot_be_meant_and_says_so(fit_to):
    fit = fit_to("y ~ .", PLAIN.assign(**NOT_MEANT))
    pd.testing.assert_series_equal(fit.coef, om.logistic("y ~ .", PLAIN).coef)
    summary = " ".join(str(fit).split())
    assert all(repr(name) in summary for name in NOT_MEANT)


@pytest.mark.parametrize("formula", ["y ~ .", "y ~ . - site", "y ~ .^2"])
def test_one_refusal_lists_all_that_might_be_meant_with_a_formula_that_works(formula, fit_to):
    doubts = {
        "line no": np.delete(np.arange(N_ROWS + 9), range(50, 59)),
        "patient_id": RNG.permutation(N_ROWS) * 977,
        "weight": [f"{50 + k % 40} kg" for k in range(N_ROWS)],
    }
    frame = PLAIN.assign(**doubts, **NOT_MEANT)
    with pytest.raises(om.OddsmithError) as refusal:
        fit_to(formula, frame)
    assert all(repr(name) in str(refusal.value) for name in doubts)
    pasted = str(refusal.value).split('"')[1]
    assert fit_to(pasted, frame).formula == om.logistic(formula, PLAIN).formula


def test_measurements_and_named_columns_stay(fit_to):
    frame = PLAIN.assign(income=RNG.permutation(N_ROWS) * 977, week=np.arange(N_ROWS))
    assert {"income", "week"} <= set(fit_to("y ~ . + week", frame).coef.index)


def test_numbers_with_a_stray_word_are_refused_and_never_left_out(fit_to):
    frame = PLAIN.assign(x=PLAIN.x.astype(str).mask(PLAIN.index == 9, "lost"))
    with pytest.raises(om.OddsmithError, match=r"'x' holds numbers.*'lost'"):
        fit_to("y ~ .", frame)


def test_a_table_of_nothing_but_keys_is_refused():
    with pytest.raises(om.OddsmithError, match=r"No column can be a predictor.*'name'"):
        om.logistic("y ~ .", PLAIN[["y"]].assign(name=NOT_MEANT["name"]))


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
def test_only_a_stray_label_in_a_formulas_plain_text_is_a_slip(fit_to):
    y = PLAIN.y.map({0: "neg", 1: "pos"}).mask(PLAIN.index == 5, "ngt")
    with pytest.raises(om.OddsmithError, match=r"'ngt' only once.*C\(y\)"):
        fit_to("y ~ x", PLAIN.assign(y=y))
    accepted = [
        fit_to("C(y) ~ x", PLAIN.assign(y=y)),
        fit_to("y ~ x", PLAIN.assign(y=PLAIN.y.mask(PLAIN.index == 5, 2))),
        om.logistic("y ~ x", PLAIN.assign(y=y.astype("category"))),
        om.logistic(PLAIN[["x"]], y),
    ]
    assert [len(fit.classes) for fit in accepted] == [3] * 4


def test_two_classes_in_three_spellings_are_ambiguous(tmp_path):
    PLAIN.assign(y=["0", "1", "1.0"] * 200).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(om.OddsmithError, match=r"'1\.0'.*merge_labels"):
        om.logistic("y ~ x", tmp_path / "t.csv")


def test_keys_as_classes_or_levels_are_refused_before_the_fit():
    frame = pd.DataFrame({"key": [f"p{k // 2}" for k in range(3000)], "b": np.arange(3000) % 2})
    with pytest.raises(om.OddsmithError, match="1,500 classes in 3,000 rows"):
        om.logistic("key ~ b", frame)
    with pytest.raises(om.OddsmithError, match="1,500 levels in 3,000 rows"):
        om.logistic("b ~ key", frame)


def test_digits_stored_as_text_are_a_key_only_if_they_have_one_length():
    fit = om.logistic("y ~ .", PLAIN.assign(account=[f"{7 * k:06}" for k in range(N_ROWS)]))
    assert "account" not in fit.formula
    with pytest.raises(om.OddsmithError, match="numbers stored as text"):
        om.logistic("y ~ .", PLAIN.assign(income=[str(77 * k) for k in range(N_ROWS)]))
