import pytest
from rich.cells import cell_len

import oddsmith as om
from oddsmith.report.figures import figure, ratio


def test_the_heart_summary_says_what_a_clinician_needs(heart):
    text = str(om.logistic("disease ~ .", heart))
    for wanted in ("P(disease = yes)", "sex (reference: female)", "vessels (4), thallium (2)"):
        assert wanted in text
    assert ["male", "4.69", "1.66", "to", "13.3", "0.004"] in [
        line.split()[:6] for line in text.splitlines()
    ]
    assert "C(vessels)" in text


@pytest.mark.parametrize(
    ("fit", "response"),
    [(om.logistic, "disease"), (om.logistic, "st_slope"), (om.linear, "rest_bp")],
)
def test_a_summary_fits_80_columns_whatever_the_names_and_units(heart, fit, response):
    name = "年齢" * 30 + " at the first visit"
    data = heart.assign(**{name: heart["age"] * 1e-9, "big": heart["cholesterol"] * 1e12})
    text = str(fit(f"{response} ~ `{name}` * sex + big", data))
    assert max(map(cell_len, text.splitlines())) <= 80


def test_names_stay_text_in_a_terminal_and_a_notebook(heart):
    data = heart.assign(sex=heart["sex"].replace({"male": "m\x1b[2J<script>"}))
    fit = om.logistic("disease ~ sex", data)
    assert "\x1b" not in str(fit)
    assert "<script>" not in fit._repr_html_()
    assert "&lt;script&gt;" in fit._repr_html_()


def test_numbers_keep_their_significant_digits():
    assert [figure(x) for x in (0.09996, -12.34, 98765.4, 2e-7)] == [
        "0.100",
        "-12.3",
        "98765",
        "2.0e-07",
    ]
    assert [ratio(x) for x in (1.0004, 0.99996, 1.26)] == ["1.0004", "0.99996", "1.26"]
