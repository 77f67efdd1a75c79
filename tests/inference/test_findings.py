import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import oddsmith as om
from oddsmith.inference.findings import findings
from oddsmith.inference.predictors import inputs_of
from oddsmith.inference.variable_ranking import ranked_variables
from oddsmith.report.html.findings_section import finding_blocks


def found(fit):
    model = fit.trained.described
    every = findings(
        model, inputs_of(model), ranked_variables(fit.trained), fit.analysis().combined, {}
    )
    return {finding.name: finding for finding in every}


def sentences(fit):
    statements = finding_blocks(fit.model, list(found(fit).values()), [], 0.95)[1]
    return {item.subject: list(item.sentences) for item in statements.items}


@pytest.mark.parametrize(
    "terms",
    [
        "age + sex + cholesterol",
        "age * sex * rest_bp + chest_pain",
        "poly(age, 3) * sex + log(rest_bp) + scale(cholesterol)",
        "age + I(age^2) + age:log(rest_bp) + offset(log(rest_bp))",
        "I(age > 55):sex + I(rest_bp / age) + C(vessels)",
        "0 + sex + sex:age",
    ],
)
def test_each_finding_is_true_of_any_row(terms, heart):
    heart = heart.dropna()
    fit = om.logistic(f"disease ~ {terms}", heart)
    for name, finding in found(fit).items():
        assert finding.comparisons
        for comparison in filter(None, [*finding.comparisons, finding.clearest]):
            rows = heart.head(5).assign(**comparison.context)
            start, end = comparison.start, comparison.end
            if finding.kind == "step":
                start, end = rows[name], rows[name] + end
            elif finding.kind == "doubling":
                start, end = rows[name], rows[name] * 2
            before, after = (
                logit(fit.predict_proba(rows.assign(**{name: at}))["yes"]) for at in (start, end)
            )
            assert_allclose(after - before, comparison.estimate[0], atol=1e-9)


def test_an_interval_within_an_interaction_is_that_of_a_releveled_fit(heart):
    males = found(om.logistic("disease ~ age * sex", heart))["age"].comparisons[1]
    table = om.logistic("disease ~ age * C(sex, ref='male')", heart).table().set_index("term")

    assert males.context == {"sex": "male"}
    assert_allclose([males.low[0], males.high[0]], table.loc["age", ["low", "high"]].astype(float))


def test_each_class_gets_its_own_figure(heart):
    fit = om.logistic("chest_pain ~ age + sex", heart, baseline="typical")

    assert_allclose(found(fit)["age"].comparisons[0].estimate, fit.coef.loc["age"])
    for name, estimate in fit.coef.loc["sex[T.male]"].items():
        assert f"of {name} by {np.exp(estimate):.3f}" in sentences(fit)["sex"][0]


@pytest.mark.parametrize("options", [{}, {"cov": "hc1"}, {"lasso": 0.01}])
def test_variables_rank_as_importance_ranks_their_terms(heart, options):
    fit = om.logistic("disease ~ .", heart, **options)
    assert ranked_variables(fit.trained)[:5] == list(fit.importance()["term"][:5])


def test_the_ranking_ignores_the_reference_level_even_without_rows(heart):
    def ranked(reference):
        fit = om.logistic(f"disease ~ age + sex + C(thallium, ref='{reference}') + rest_bp", heart)
        return ranked_variables(pickle.loads(pickle.dumps(fit)).trained)

    assert ranked("fixed") == ranked("normal") and ranked("fixed")[0] == "thallium"


def test_a_factor_gets_the_clearest_of_all_its_contrasts(heart):
    def z(start, end):
        table = om.logistic(f"disease ~ age + C(thallium, ref='{start}')", heart).table()
        return abs(table["statistic"][table["term"].str.endswith(f"[T.{end}]")].item())

    clearest = found(om.logistic("disease ~ age + thallium", heart))["thallium"].clearest
    pairs = combinations(["fixed", "normal", "reversible"], 2)
    assert (clearest.start, clearest.end) == max(pairs, key=lambda pair: z(*pair))


def test_of_many_levels_the_clearest_are_shown_and_the_rest_counted():
    rng = np.random.default_rng(0)
    site, arm = np.arange(900) % 30, rng.integers(0, 2, 900)
    rows = pd.DataFrame({"site": site, "arm": arm, "y": rng.normal(size=900) + 3 * (site == 29)})
    finding = found(om.linear("y ~ C(site)", rows))["site"]
    assert finding.comparisons[-1].end == 29
    assert len(finding.comparisons) + finding.more_levels == 29
    finding = found(om.linear("y ~ C(site) * arm", rows))["arm"]
    assert len(finding.comparisons) + finding.more_contexts == 30


def test_sentences(small, heart):
    assert sentences(om.logistic("y ~ x", small)) == {
        "x": [
            "Each extra unit of x multiplies the odds by 1.81 "
            "(95% interval 0.776 to 4.23, so the direction is unclear)."
        ]
    }
    fit = om.linear("age ~ I(cholesterol > 240) + I(rest_bp / max_heart_rate)", heart)
    (condition,), (ratio,) = (
        sentences(fit)[n] for n in ("cholesterol > 240", "rest_bp / max_heart_rate")
    )
    assert condition.startswith(f"Having cholesterol > 240 changes age by +{fit.coef.iloc[1]:.3f}")
    assert ratio.startswith("Each extra unit of rest_bp / max_heart_rate changes age by +")


def test_an_outlier_does_not_set_the_step(small):
    fit = om.logistic("y ~ x", pd.concat([small, small.tail(1).assign(x=1e6)]))
    assert sentences(fit)["x"][0].startswith("Each extra 10 units of x multiplies the odds by 380 ")


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
def test_no_figure_is_given_where_the_data_has_none(small):
    assert "separated" in sentences(om.logistic("y ~ z", small))["z"][0]
    twins = sentences(om.logistic("y ~ x + x2", small.assign(x2=2 * small["x"])))
    assert all("cannot be told apart" in said for (said,) in twins.values())
    both = sentences(om.logistic("y ~ z + x + x2", small.assign(x2=2 * small["x"])))
    assert "told apart" not in both["z"][0] and "separated" not in both["x"][0]

    cells = pd.DataFrame({"a": [*"ppqqqq"], "b": [*"uuuuvv"], "y": [1, 2, 4, 3, 9, 7]})
    in_empty_cell, in_full_cell = found(om.linear("y ~ a * b", cells))["b"].comparisons
    assert np.isnan(in_empty_cell.estimate[0])
    assert_allclose(in_full_cell.estimate, 4.5)
