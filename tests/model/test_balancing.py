import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.cli.main import main
from oddsmith.report.html.reproduction_section import python_call


@pytest.mark.parametrize("options", [{}, {"ridge": 0.1}, {"subset": "age > 50"}], ids=str)
def test_balanced_classes_are_sampling_weights_of_the_rows_used(options, heart):
    formula = "thallium ~ age + vessels"
    used = heart.dropna(subset=["thallium", "vessels"]).query(options.get("subset", "age > 0"))
    heart["w"] = 1 / heart.thallium.map(used.thallium.value_counts()).astype(float).fillna(1)
    expected = om.logistic(formula, heart, weights="w", weight_kind="sampling", **options)
    fit = om.logistic(formula, heart, class_weight="balanced", **options)
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-7)
    assert fit.dropped_rows == expected.dropped_rows


def test_gaps_in_an_array_do_not_upset_the_balance(heart):
    X, y = heart[["age"]].to_numpy(float, copy=True), (heart.disease == "yes").to_numpy()
    X[np.flatnonzero(y)[:50]] = np.nan
    whole = ~np.isnan(X[:, 0])
    fits = [om.logistic(X[at], y[at], class_weight="balanced") for at in (slice(None), whole)]
    assert_allclose(*(fit.coef for fit in fits))


def test_a_balanced_fit_is_saved_validated_and_reproduced(heart, heart_path, tmp_path):
    fit = om.logistic("disease ~ age + sex", heart, class_weight="balanced")
    fit.save(tmp_path / "model.json")
    assert "each class counts the same" in str(om.load(tmp_path / "model.json"))
    assert 0.5 < fit.cross_validate()["auc"] < fit.metrics(heart)["auc"]
    names = {"data": heart}
    exec(python_call(fit.model), names)
    assert_allclose(names["fit"].coef, fit.coef)
    command = ["logistic", str(heart_path), "disease ~ age + sex", "--class-weight", "balanced"]
    assert CliRunner().invoke(main, command).stdout == f"{fit}\n"


@pytest.mark.parametrize(
    "options", [{"class_weight": "even"}, {"class_weight": "balanced", "weights": "age"}], ids=str
)
def test_what_cannot_be_balanced_is_refused(options, heart):
    with pytest.raises(om.OddsmithError, match="class_weight"):
        om.logistic("disease ~ sex", heart, **options)
