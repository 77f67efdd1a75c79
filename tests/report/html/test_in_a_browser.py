"""The page in headless Chromium, with the calculator driven through its form."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.fit.predicting import prediction_for
from oddsmith.inference.prediction_intervals import prediction_bounds
from oddsmith.inference.predictors import inputs_of
from oddsmith.report.html.calculator import calculator
from oddsmith.report.html.page import page_html
from oddsmith.report.html.page_blocks import Section

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")

FIELDS = "#calculator-form [data-name]"
FITS = {
    "factors": ("disease ~ age + sex + C(chest_pain, ref='typical') + C(vessels) + old", {}),
    "interactions": ("disease ~ age * sex + chest_pain:rest_bp + sex:st_slope", {}),
    "no intercept": ("disease ~ 0 + st_slope:sex + age:sex", {}),
    "bases": ("disease ~ poly(age, 4) * sex + ns(rest_bp, 4) + poly(time, 2, raw=True)", {}),
    "basis by basis": ("disease ~ poly(age, 2):ns(log(cholesterol), 2) + ns(time, 1)", {}),
    "functions": (
        "disease ~ log(age) + log2(rest_bp) + log10(cholesterol) + log1p(st_depression)"
        " + sqrt(time) + exp(-time) + abs(center(max_heart_rate)) + scale(vessels)",
        {},
    ),
    "arithmetic": ("disease ~ I(rest_bp / age^2 * 10 - time + +1) + I(-time^-0.5)", {}),
    "logic": (
        "disease ~ I(age > 50 & !(sex == 'MALE') | time <= 2) + C(rest_bp >= 130)"
        " + I('flat' != st_slope) + I(high_sugar == exercise_angina) + I(grade == 2)"
        " + I(grade == vessels) + I(vessels != 1) + I(cholesterol < 240)",
        {},
    ),
    "lists": (
        "disease ~ cut(age, [50, 63]) + cut(time, [2], right=False):sex + ns(rest_bp, knots=[130])"
        " + C(st_slope, levels=['upsloping', 'flat', 'downsloping'])",
        {},
    ),
    "offsets": ("disease ~ age + offset(log(time))", {"offset": "st_depression"}),
    "multinomial": ("chest_pain ~ poly(age, 2) + sex * time", {"baseline": "non-anginal"}),
    "event": ("disease ~ age", {"event": "no", "cluster": "grade"}),
    "separated": ("disease ~ age + sure", {}),
    "separated classes": ("chest_pain ~ age + sure", {}),
    "aliased": ("disease ~ age + twice + sex", {}),
    "firth": ("disease ~ age + sure", {"firth": True}),
    "lasso": ("chest_pain ~ age + sex + time", {"lasso": 0.02}),
    "no terms": ("disease ~ 1", {}),
    "ordinal": ("vessels ~ ns(age, 2) + sex + offset(time)", {}),
    "ordinal, separated": ("I(vessels + 4 * sure) ~ age + sure", {}),
    "linear": ("max_heart_rate ~ ns(age, 3) * sex", {"cov": "hc3"}),
}


@pytest.fixture
def patients(heart):
    rows, rng = heart.dropna().astype({"vessels": int}), np.random.default_rng(0)
    return rows.assign(
        time=rng.uniform(1, 4, len(rows)),
        grade=pd.Categorical(rng.integers(1, 5, len(rows))),
        old=rows["age"] > 60,
        twice=2 * rows["age"],
        sure=((rows["disease"] == "yes") & (rows["age"] > 66)).astype(int),
    )


def new_patients(patients):
    """One row inside the training range, and two beyond; the last breaks the rule of `twice`."""
    new = pd.concat([patients[patients["sure"] == 1].head(1), patients.head(2)], ignore_index=True)
    new.loc[1, ["age", "twice", "rest_bp", "time"]] = [20, 40, 70, 0.5]
    new.loc[2, ["age", "twice", "rest_bp", "time"]] = [90, 33, 230, 6.25]
    return new


def enter(page, values):
    describe = "fields => fields.map(field => [field.dataset.name, field.type, field.value])"
    for at, (name, kind, shown) in enumerate(page.eval_on_selector_all(FIELDS, describe)):
        field, text = page.locator(FIELDS).nth(at), str(values[name])
        if kind != "text":
            field.select_option(label=text, force=True)
        elif text != shown:
            field.fill(text, force=True)


def results(page):
    """The value, low and high of each result, with NaN where there is none."""
    read = "rows => rows.map(({dataset: d}) => [d.value, d.low, d.high].map(x => x || 'nan'))"
    return np.array(page.eval_on_selector_all(".result", read), dtype=float)


def expected(fit, new):
    model, prediction = fit.model, prediction_for(fit.trained, new, None, "error")
    if model.classes is None:
        kinds = ["confidence", "prediction"]
        return np.hstack([prediction_bounds(model, prediction, kind=kind) for kind in kinds]).T
    shares = fit.predict_proba(new).to_numpy().T
    bounds = (
        [shares * np.nan] * 2 if model.root is None else prediction_bounds(model, prediction)[1:]
    )
    shown = [model.classes.order[1]] if len(shares) == 2 else slice(None)
    return np.array([shares, *bounds]).T[:, shown]


def calculator_page(fit, folder):
    block = calculator(fit.trained.described, inputs_of(fit.trained.described), 0.95)
    path = folder / "page.html"
    path.write_text(page_html("Title", "", [Section("calculator", "Form", [block])], ""), "utf-8")
    return path


@pytest.mark.parametrize("kind", FITS)
def test_the_calculator_equals_the_library(kind, patients, opened, tmp_path):
    formula, options = FITS[kind]
    fit = getattr(om, kind.split(",")[0], om.logistic)(formula, patients, **options)
    page, new = opened(calculator_page(fit, tmp_path)), new_patients(patients)

    for values, wanted in zip(new.to_dict("records"), expected(fit, new), strict=True):
        enter(page, values)
        assert_allclose(results(page), wanted, rtol=1e-10, atol=1e-10)


def test_the_calculator_takes_the_columns_of_an_array(opened, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    fit = om.logistic(X, rng.integers(0, 3, 200))
    page = opened(calculator_page(fit, tmp_path))

    enter(page, {f"x{at}": value for at, value in enumerate(X[0])})

    assert_allclose(results(page), expected(fit, X[:1])[0], atol=1e-10)


def test_bad_entries_get_a_message_and_never_a_stale_result(patients, opened, tmp_path):
    page = opened(calculator_page(om.logistic("disease ~ log(age)", patients), tmp_path))
    for age, message, has_result in [
        ("", "Enter a number for age", False),
        (50, "", True),
        (-1, "log(age) cannot be computed here. Check age.", False),
        (150, "Outside the range of the training rows: age", True),
    ]:
        enter(page, {"age": age})
        page.press("input", "Enter")
        said = page.inner_text("#calculator-message")
        assert message in said and bool(said) == bool(message)
        assert page.inner_text(".value").endswith("%") == has_result
        assert page.get_attribute("input", "aria-invalid") == str(not has_result).lower()


@pytest.mark.parametrize("language", ["en-US", "de-DE"])
def test_typed_keys_are_read_rightly_or_refused(language, patients, opened, tmp_path):
    fit = om.linear("age ~ st_depression", patients)
    page = opened(calculator_page(fit, tmp_path), locale=language)
    read = {"0,5": 0.5, "0.5": 0.5, " ,5 ": 0.5, "-1,25": -1.25, "0,125": 0.125, "2e-1": 0.2}
    read |= {"1.2340": 1.234, "1.234": 1.234 if language == "en-US" else None}
    refused = ["1.2.3", ">4", "1,234", "1,234.5", "1 2", "4mm", "1-2", "0x1", "1e999", "-"]

    for keys, number in (read | dict.fromkeys(refused)).items():
        page.fill("input", "")
        page.keyboard.type(keys)
        if number is None:
            assert np.isnan(results(page)).all(), keys
            assert f"“{keys}”" in (said := page.inner_text("#calculator-message"))
            assert "st_depression" in said
        else:
            assert_allclose(results(page)[0, 0], fit.predict({"st_depression": number}).item())

    page.fill("input", "2")
    page.hover("input")
    page.mouse.wheel(0, -300)
    page.keyboard.press("ArrowUp")
    assert page.input_value("input") == "2"


def test_a_broken_relation_names_its_fields(patients, opened, tmp_path):
    page = opened(calculator_page(om.logistic("disease ~ sex + age + twice", patients), tmp_path))
    page.fill("[data-name=twice]", "3")
    assert page.inner_text("#calculator-message").endswith("Check age, twice.")


def test_the_form_leaves_out_what_a_lasso_removed(patients, opened, tmp_path):
    fit = om.logistic("disease ~ log(time) + rest_ecg + max_heart_rate", patients, lasso=0.08)
    page = opened(calculator_page(fit, tmp_path))
    assert page.locator(FIELDS).count() == 1
    enter(page, patients.iloc[0])
    assert_allclose(results(page)[0, 0], fit.predict_proba(patients[:1])["yes"].item())


def test_on_a_narrow_screen_nothing_hides_a_field_or_its_level(heart, opened, tmp_path):
    long = "a defect that is seen under stress, and is gone at rest"
    fit = om.logistic("disease ~ .", heart.replace({"reversible": long}))
    page = opened(calculator_page(fit, tmp_path), viewport={"width": 320, "height": 568})
    page.select_option("[data-name=thallium]", label=long)
    assert page.inner_text(".chosen") == long
    is_seen = """() => {
        const field = document.activeElement, { x, y } = field.getBoundingClientRect();
        return document.elementFromPoint(x + 9, y + 2) === field;
    }"""
    page.focus("[data-name=thallium]")
    for _ in range(12):
        page.keyboard.press("Shift+Tab")
        page.wait_for_timeout(40)
        page.keyboard.type("?")  # a message makes the answer taller
        assert page.evaluate(is_seen)


def test_a_whole_report_works_on_a_phone_and_keeps_names_as_text(patients, opened, tmp_path):
    name, label = "</script><img src=x onerror=alert(1)>$x$", '"><script>alert(2)</script>'
    rows = patients.rename(columns={"age": name}).replace({"male": label, "yes": "<!--$"})
    fit = om.select(om.logistic(f"disease ~ `{name}` * sex + rest_bp + thallium", rows), "aic").best
    fit.report(tmp_path / "report.html")
    page = opened(tmp_path / "report.html")
    page.set_viewport_size({"width": 320, "height": 568})

    enter(page, rows.iloc[0])

    share = fit.predict_proba(rows.head(1))["<!--$"].iloc[0]
    assert page.inner_text(".result .value") == f"{share:.1%}"
    assert name in page.inner_text("#findings") and label in page.inner_text("#findings")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) > 8 and all(widths)
    hinted = """figures => figures.map(({children: [hint, plot]}) =>
        [hint.clientHeight > 0, plot.scrollWidth > plot.clientWidth])"""
    assert {tuple(pair) for pair in page.eval_on_selector_all("figure", hinted)} == {
        (True, True),
        (False, False),
    }
    assert page.locator("script").count() == 2
