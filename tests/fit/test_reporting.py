import html
import pickle
import re
from base64 import b64decode
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith import images
from oddsmith.report.html.reproduction_section import python_call
from oddsmith.report.plots.plot import Plot

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")


@pytest.fixture
def report(tmp_path):
    def write(fit, **options):
        fit.report(tmp_path / "report.html", **options)
        return (tmp_path / "report.html").read_text("utf-8")

    return write


@pytest.fixture
def undrawn(monkeypatch):
    """Compute every plot, but skip the drawing, which takes most of a report's time."""
    monkeypatch.setattr(Plot, "svg", lambda plot: b"")


def pictures(page):
    return [b64decode(found).decode() for found in re.findall(r"svg\+xml;base64,([^\"]+)", page)]


def words(page):
    return html.unescape(re.sub(r"<(style|script)\b.*?</\1>|<[^>]*>", " ", page, flags=re.S))


def test_sections_come_in_order_with_the_figures_of_the_library(heart, report, undrawn):
    best = om.select(om.logistic("disease ~ age + sex + rest_bp + thallium", heart), "bic").best
    page = report(best)

    assert re.findall(r'<section id="(\w+)"', page) == [
        *("modelled", "findings", "estimates", "calculator"),
        *("choice", "performance", "diagnostics", "reproduce"),
    ]
    assert f"{best.cross_validate()['auc']:.3f}" in words(page)
    assert re.search(r'class="level">95% interval</th><td>0\.\d+ to 0', page)
    for said in "Dropped 2 rows", "Proven", "search was repeated in each fold":
        assert said in words(page)


@pytest.mark.parametrize("response", ["disease", "max_heart_rate"])
def test_rows_appear_only_when_asked_for(response, heart, report, tmp_path):
    rng = np.random.default_rng(0)
    rows = heart.assign(x=rng.normal(size=len(heart)), z=rng.normal(size=len(heart)))
    rows.loc[0, "x"] = 7.654321
    rows.index = [f"patient-{at}" for at in rows.index]
    fit = (om.logistic if response == "disease" else om.linear)(f"{response} ~ x + z", rows)

    private, full = report(fit), report(fit, include_rows=True)

    for secret in "patient-", "7.65", f"{rows['x'].min():.3f}", str(tmp_path):
        assert secret not in words(private) + re.sub(
            r'(d|transform)="[^"]*"|"[-\d. ]*"', "", "".join(pictures(private))
        )
    assert "7.654" not in private
    marks = [max(picture.count("<use") for picture in pictures(page)) for page in (private, full)]
    assert marks[0] < len(rows) / 3 < len(rows) <= marks[1]
    assert "patient-" in "".join(pictures(full)) and "shows individual rows" in full


def test_names_stay_text_in_plots(heart, report):
    name = "</script>$x$ \\$ & y"
    page = report(
        pickle.loads(
            pickle.dumps(om.linear(heart[["age"]].set_axis([name], axis=1), heart["rest_bp"]))
        )
    )

    assert page.count("</script>") == 2
    for picture in pictures(page):
        assert name in ElementTree.fromstring(picture).itertext()
    assert "which a saved model does not hold" in page


@pytest.mark.filterwarnings("ignore:overflow:RuntimeWarning")
@pytest.mark.parametrize("column", [0, 1])
def test_an_absurd_coefficient_does_not_stop_a_report(column, heart, report):
    for fit in om.linear("age ~ cholesterol", heart), om.logistic("disease ~ cholesterol", heart):
        loaded = pickle.loads(pickle.dumps(fit))
        coef = loaded.model.solution.coef
        coef.flags.writeable = True
        coef[0, column] = 1e308
        assert len(pictures(report(loaded))) == 2


def kinds(heart):
    rng, rows = np.random.default_rng(0), heart.dropna()
    rows = rows.assign(w=rng.integers(1, 4, len(rows)), twice=2 * rows["age"], n=5)
    rows["sure"] = (rows["disease"] == "yes") & (rows["age"] > 66)
    X, y = rng.normal(size=(80, 400)), rng.integers(0, 2, 80)
    return {
        "settled perfectly": lambda: om.logistic("disease ~ age + sure", rows),
        "exact combination": lambda: om.linear("rest_bp ~ age + twice", rows),
        "bias-reduced": lambda: om.logistic("disease ~ age + sure", rows, firth=True),
        "no measure of each row": lambda: om.logistic("chest_pain ~ age", rows, ridge=0.1),
        "chosen again in each fold": lambda: om.linear("age ~ sex + rest_bp", rows, lasso="bic"),
        "Clusters were kept": lambda: om.logistic("disease ~ age", rows, cluster="w", offset="w"),
        "out of n": lambda: om.logistic("w ~ age + sex", rows, trials="n"),
        "precision weights": lambda: om.linear(
            "age ~ sex", rows, weights="w", weight_kind="precision"
        ),
        "spline's knots": lambda: om.logistic("disease ~ ns(age, 2) * sex", rows, weights="w"),
        "has no terms": lambda: om.logistic("disease ~ 1", rows),
        "The fit is exact": lambda: om.select(om.linear("twice ~ poly(age, 2)", rows), "bic").best,
        "too many for a form": lambda: om.logistic(X, y, ridge=1.0),
        "would show single ones": lambda: om.logistic("disease ~ age", rows.head(12)),
    }


def test_every_kind_of_fit_gets_a_report_that_explains_it(heart, report, undrawn):
    for phrase, fit in kinds(heart).items():
        said = words(report(fit()))
        assert phrase in said
        assert not re.search(r"\bnan\b|\bNone\b", said), phrase


def test_a_separated_fit_says_why_figures_are_missing(heart, report, undrawn):
    rows = heart.assign(
        old=heart["age"] > 55, sure=(heart["disease"] == "yes") & (heart["age"] > 66)
    )
    whole = report(om.logistic("old ~ age + rest_bp", rows))
    assert "fitted exactly" in whole and "GVIF" not in whole and 'alt="Cook' not in whole
    partly = report(om.logistic("disease ~ age + sure", rows))
    assert "no interval or p-value in the table" in partly and "It is blank where" in partly


def test_a_lasso_names_what_it_removed(heart, report, undrawn):
    fit = om.logistic("disease ~ rest_ecg + thallium + cholesterol", heart, lasso=0.08)
    findings = words(report(fit)).rpartition("Findings")[2].partition("Estimates")[0]
    assert "no prediction depends on 'rest_ecg', 'cholesterol'" in findings
    assert "of cholesterol" not in findings


def test_advice_is_not_the_readers_warning(heart, report, undrawn):
    page = report(om.logistic("disease ~ vessels", heart))
    assert 'class="caution"' not in page
    assert "write C(vessels)" in page.partition("Notes for the analyst")[2]


def test_the_page_rounds_as_the_terminal_does(heart, report, undrawn):
    fit = om.linear("rest_bp ~ age", heart)
    slope = re.search(r"\nage +(\S+)", fit.summary())[1]
    assert f"changes rest_bp by +{slope} " in report(fit)
    fit = om.logistic("disease ~ age", heart)
    sensitivity = re.search(r"Sensitivity +(\S+)", repr(fit.evaluate()))[1]
    assert f"<td>{sensitivity}</td>" in report(fit)


def test_the_boundarys_colours_span_the_risks_of_a_rare_event():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (5000, 2))
    fit = om.logistic(X, X.sum(axis=1) / 2 + rng.logistic(size=5000) > 4)
    risks = fit.predict_proba()[True]
    low, high = fit.plot.boundary(0, 1, threshold=0.02).axes[1].get_ylim()
    assert low <= risks.min() and risks.max() <= high < 1.3 * risks.max()


def test_images_appear_only_when_asked_for(report):
    rng = np.random.default_rng(0)
    fit = images.fit((rng.integers(0, 256, (90, 4, 4), dtype=np.uint8), np.arange(90) % 3), ridge=1)

    assert "most confident mistakes are individual images" in report(fit)
    assert 'alt="The most confident mistakes"' not in report(fit)
    assert 'alt="The most confident mistakes"' in report(fit, include_rows=True)


def test_the_call_reproduces_the_fit(heart):
    data = heart.rename(columns={"age": "it's age"}).assign(w=1 + heart["age"] % 3)
    X, y, weights = heart[["age", "rest_bp"]].to_numpy(), heart["disease"], data["w"].to_numpy()
    full = om.logistic("disease ~ . - rest_ecg - st_slope - chest_pain", data, weights="w")
    for fit in [
        om.logistic("chest_pain ~ `it's age` + sex", data, baseline="typical", cov="hc1"),
        om.logistic("I(vessels > 0) ~ sex", data, event=False, firth=True),
        om.linear("rest_bp ~ sex + w", data, ridge=0.5, standardize=False),
        om.logistic(X, y, weights=weights, intercept=False),
        om.select(full, "bic", keep="cholesterol", method="forward", time_limit=None).best.refit(),
    ]:
        names = {"data": data, "X": X, "y": y, "weights": weights}
        exec(python_call(fit.model), names)
        assert names["fit"].summary() == fit.summary()
        assert_allclose(names["fit"].coef, fit.coef)


def test_a_failure_leaves_the_old_report(heart, tmp_path):
    path, rows = tmp_path / "report.html", heart[["age", "rest_bp"]].to_numpy(float, copy=True)
    path.write_text("old")
    fit = om.logistic(rows, heart["disease"])
    rows[:, 0] *= 2

    with pytest.raises(om.OddsmithError, match="has been changed"):
        fit.report(path)
    with pytest.raises(om.OddsmithError, match="True or False"):
        fit.report(path, include_rows="no")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
