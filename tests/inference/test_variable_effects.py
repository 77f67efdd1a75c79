"""Effects, standardised risks and subgroups, against R, predictions and finite differences."""

import json
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.text import Text
from numpy.testing import assert_allclose
from scipy.special import logit

import oddsmith as om
from oddsmith.cli.main import main
from oddsmith.design.natural_order import natural_order
from oddsmith.report.document import as_text
from oddsmith.report.tables.catalogue import table_text
from tests.io.kinds_of_fit import HEART, KINDS, fit_of

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
CURVED = "disease ~ ns(age, 3) * sex + max_heart_rate + st_slope"


def words(plot):
    return [text.get_text() for text in plot.findobj(Text)]


def test_an_effect_and_risks_are_rs(heart):
    # glm, with the delta method written out.
    fit = om.logistic(CURVED, heart)
    effect, risks = fit.effect("age", 65, versus=50, at={"sex": "male"}), fit.risks("sex")

    found = [*effect.loc[0, ["estimate", "se"]], *risks["risk"]]
    found += [*risks.loc[1, ["difference_low", "ratio_high"]]]
    assert_allclose(
        found,
        [0.654817009, 0.45600111, 0.27844668, 0.552378171, 0.182647758, 2.60019401],
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    "terms",
    ["poly(age, 3) * sex", "cut(age, [52, 60]):sex + log(age)", "sex * age + offset(age / 9)"],
)
def test_an_effect_is_the_change_in_the_predicted_log_odds(heart, terms):
    fit = om.logistic(f"disease ~ rest_bp + {terms}", heart)
    table = fit.effect("age", [45, 65], versus=55)

    rows = pd.DataFrame({"sex": ["female"] * 2 + ["male"] * 2, "rest_bp": 120})
    after, before = (logit(fit.predict_proba(rows.assign(age=a)).yes) for a in ([45, 65] * 2, 55))
    assert_allclose(table["estimate"], after - before)
    assert list(table["at"]) == list("sex = " + rows["sex"])


@pytest.mark.parametrize("options", [{"firth": True}, {"cluster": "clinic"}, {}])
def test_the_effect_of_one_coefficient_is_the_tables(options):
    fit = om.logistic("disease ~ age + high_sugar + st_slope", HEART, **options)
    fit = fit if options else om.select(fit, "aic").best
    figures = ["estimate", "se", "p", "low", "high"]

    assert_allclose(fit.effect("st_slope")[figures], fit.table()[figures][-2:], rtol=1e-6)
    assert_allclose(fit.effect("age", 50, 60)[figures], fit.table(per={"age": -10})[figures][1:2])


@pytest.mark.parametrize("response", ["disease", "chest_pain", "cholesterol"])
def test_risks_are_mean_predictions_with_the_delta_methods_errors(response):
    is_linear, rows = response == "cholesterol", HEART
    fit = (om.linear if is_linear else om.logistic)(
        f"{response} ~ age * sex + exercise_angina", rows, weights="count"
    )
    table, solution = fit.risks("age", by="sex", values=[50, 60]), fit.model.solution

    def means(coef):
        moved = om.Fit(replace(fit.model, solution=replace(solution, coef=coef)))
        predict = moved.predict if is_linear else moved.predict_proba
        found = [
            [np.average(predict(own.assign(age=a)), 0, own["count"]) for a in (50, 60)]
            for _, own in rows.groupby("sex")
        ]
        return np.atleast_3d(found).transpose(2, 0, 1)[int(response == "disease") :]

    steps = 1e-4 * fit.model.root.T.reshape(-1, *solution.coef.shape)
    slopes = np.array([means(solution.coef + s) - means(solution.coef - s) for s in steps]) / 2e-4
    errors = np.linalg.norm(slopes[..., 1] - slopes[..., 0], axis=0).ravel()
    reach = fit.analysis().estimates.critical_value(0.95)
    assert_allclose(table["mean" if is_linear else "risk"], means(solution.coef).ravel())
    assert_allclose((table.difference_high - table.difference)[1::2], reach * errors, rtol=1e-5)


def test_subgroups_are_those_of_the_model_with_the_interaction(heart):
    heart = heart.dropna()
    plain = om.logistic("disease ~ sex + age + vessels + st_slope", heart)
    table = plain.subgroups("sex", by=["st_slope", "vessels"]).set_index("by")

    assert_allclose(table.loc["", "estimate"], plain.coef["sex[T.male]"])
    for by, other in ("st_slope", "vessels"), ("vessels", "st_slope"):
        wider = om.logistic(f"disease ~ age + {other} + sex * C({by})", heart)
        assert_allclose(table.loc[by, "estimate"], wider.effect("sex")["estimate"])
        assert_allclose(table.loc[by, "interaction_p"], wider.term_tests()["p"].iloc[-1])
        assert list(table.loc[by, "events"]) == list(
            heart.disease.eq("yes").groupby(heart[by]).sum()
        )
    shown = " ".join(words(plain.plot.subgroups("sex", "st_slope")))
    assert f"interaction p = {table.loc['st_slope', 'interaction_p'].iloc[0]:.3f}" in shown


def test_steps_may_be_negative_or_the_interquartile_range():
    fit = om.logistic("disease ~ age * sex + log(rest_bp) + I(cholesterol > 240)", HEART)
    unit = fit.odds_ratios().set_index("term")
    steps = fit.odds_ratios(per="iqr").set_index("term")["per"]
    fall = fit.odds_ratios(per={"age": -2, "log(rest_bp)": "iqr"}).set_index("term")

    spread = np.ptp(np.quantile(HEART.age, [0.25, 0.75]))
    assert_allclose(steps[["age", "age:sex[T.male]", "I(cholesterol > 240)"]], [spread, spread, 1])
    assert_allclose(
        fall.per["log(rest_bp)"], np.ptp(np.quantile(np.log(HEART.rest_bp), [0.25, 0.75]))
    )
    assert_allclose(fall.loc["age", ["low", "high"]], unit.loc["age", ["high", "low"]] ** -2)


def test_no_output_shows_a_basis_column_as_an_odds_ratio(heart):
    fit = om.logistic("disease ~ poly(age, 2) + sex", heart)
    stated, ratios = fit.effect("age"), fit.odds_ratios()
    name = f"age: {stated.value[0]} vs {stated.versus[0]}"

    assert ratios.term[1] == name and not ratios.term.str.contains("poly").any()
    assert_allclose(ratios.odds_ratio[1:3], stated.odds_ratio)
    assert not any("poly(" in text for text in words(fit.plot.odds_ratios()))
    lines = fit.summary().splitlines()
    assert " to " not in next(line for line in lines if line.startswith("poly(age, 2)[1]"))
    assert f"{stated.odds_ratio[0]:.2f}" in next(line for line in lines if line.startswith(name))


def test_a_curves_partner_is_given_at_a_typical_value(heart):
    fit = om.logistic(CURVED, heart)
    ratios = fit.odds_ratios().set_index("term")["odds_ratio"]

    assert "sex[T.male]" not in ratios
    expected = fit.effect("sex", at={"age": 54})["odds_ratio"]
    assert_allclose(ratios["sex: male vs female (age = 54)"], expected)


def test_curves_show_the_tables_figures(heart):
    fit = om.logistic(CURVED, heart)

    x, risks = fit.plot.effect("age").axes[0].lines[0].get_data()
    assert_allclose(risks, fit.risks("age", values=x)["risk"])
    x, ratios = fit.plot.effect("age", versus=50, at={"sex": "female"}).axes[0].lines[0].get_data()
    assert_allclose(ratios, fit.effect("age", x, 50, {"sex": "female"})["odds_ratio"])


@pytest.mark.parametrize(
    "ordered",
    [
        ["0-39", "40-79", "80-119", "120+"],
        ["<5", "5 to 9", "10", ">10"],
        ["(-Inf,-2]", "(-2,5]", "(5,100]", "(100,Inf]"],
        ["under 900", "900-9,999", "10,000-19,999", "unknown"],
        ["stage 2", "stage 10"],
    ],
)
def test_labels_take_their_natural_order(heart, ordered):
    mixed = sorted(ordered)
    assert [mixed[at] for at in natural_order(mixed)] == ordered
    fit = om.logistic("disease ~ g + age", heart.assign(g=np.resize(ordered, len(heart))))
    assert [text.get_text() for text in fit.plot.effect("g").axes[0].get_xticklabels()] == ordered
    assert [t.get_text() for t in fit.plot.odds_ratios().axes[0].get_yticklabels()][1:-1] == ordered


def test_grouped_rows_have_rs_residual_deviance(tmp_path):
    rows = pd.DataFrame({"dead": [0, 4, 9, 13, 18, 20], "n": 20, "dose": range(6)})
    fit = om.logistic("dead ~ dose", rows, trials="n")
    fit.save(tmp_path / "m.json")

    for each in fit, om.load(tmp_path / "m.json"), om.select(fit, "aic").best:
        assert_allclose([each.deviance, each.df_residual], [3.86678481, 4], rtol=1e-6)
        assert "on 4 degrees of freedom" in each.summary()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "intercept only"])
def test_every_kind_of_fit_answers_or_gives_a_reason(kind):
    fit = fit_of(kind)
    *_, first, last = ["", *fit.model.schema.formula.predictors]
    loaded = pickle.loads(pickle.dumps(fit))

    if kind != "separated":
        pd.testing.assert_frame_equal(loaded.effect(last, ci="wald"), fit.effect(last, ci="wald"))
    with pytest.raises(om.OddsmithError, match="needs the training rows"):
        loaded.risks(last)
    for asked in {"risks": [last]}, {"subgroups": [{"variable": last, "by": first or last}]}:
        try:
            tables = as_text(table_text(fit.analysis(**asked), *asked))
            assert "nan" not in tables.split()
        except om.OddsmithError as error:
            assert re.search("given twice|has no estimate|no term of its own", str(error))


def test_what_an_infinite_estimate_decides_has_no_interval():
    fit = om.logistic("disease ~ sex + sure", HEART)

    assert fit.risks("sure")[["risk", "risk_low"]].notna().to_numpy().tolist() == [[1, 1], [1, 0]]
    assert fit.risks("sex")["difference_low"].notna()[1]
    with pytest.raises(om.OddsmithError, match="firth=True"):
        fit.effect("sure")


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.effect("agee", 60), "Did you mean 'age'"),
        (lambda fit: fit.effect("age", "old"), "Give a number"),
        (lambda fit: fit.effect("age", 60, at={"sex": "m"}), "knows only 'female', 'male'"),
        (lambda fit: fit.effect("age", 60, at={"age": 50}), "the variable compared"),
        (lambda fit: fit.risks("sex", by="age"), r"cut\(age"),
        (lambda fit: fit.subgroups("sex", by="thallium"), "must be in it"),
        (lambda fit: fit.table(per={"max_heart_rate": 0}), "other than 0"),
    ],
)
def test_a_bad_request_is_refused(heart, ask, message):
    with pytest.raises(om.OddsmithError, match=message):
        ask(om.logistic(CURVED, heart))


def test_the_command_line_gives_the_same_tables(heart_path):
    flags = ["--effect", "age=65 vs 50", "--at", "sex=male", "--risks", "sex", "--by", "st_slope"]
    flags += ["--subgroups", "max_heart_rate", "--per", "iqr", "--json"]
    result = CliRunner().invoke(main, ["logistic", str(heart_path), CURVED, *flags])
    record, fit = json.loads(result.stdout), om.logistic(CURVED, heart_path)

    for name, column, table in [
        ("effects", "low", fit.effect("age", 65, 50, {"sex": "male"})),
        ("risks", "risk_low", fit.risks("sex", "st_slope")),
        ("subgroups", "low", fit.subgroups("max_heart_rate", "st_slope")),
        ("table", "per", fit.table(per="iqr")),
    ]:
        assert_allclose([row[column] for row in record[name]], table[column])
