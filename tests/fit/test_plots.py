import io
import pickle
import subprocess
import sys
from itertools import combinations, pairwise

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith import images
from oddsmith.report.plots.style import percent, told_apart


def texts(figure):
    return " | ".join(" ".join(text.get_text().split()) for text in figure.findobj(Text))


def boundary_points(figure):
    lines = [found for found in figure.axes[0].findobj(ContourSet) if not found.filled]
    return np.vstack([path.vertices for line in lines for path in line.get_paths()])


@pytest.mark.parametrize("response", ["disease", "chest_pain"])
def test_classes_tie_along_the_boundary(response, heart):
    fit = om.logistic(f"{response} ~ poly(age, 2) + poly(max_heart_rate, 2) + sex", heart)
    figure = fit.plot.boundary("age", "Max_Heart_Rate", at={"sex": "female"})

    on_line = pd.DataFrame(boundary_points(figure), columns=["age", "max_heart_rate"])
    second, first = np.sort(fit.predict_proba(on_line.assign(sex="female")), axis=1).T[-2:]
    assert_allclose(first, second, atol=0.01)  # the line is interpolated on a grid
    assert sum(len(line.get_xdata()) for line in figure.axes[0].lines) == len(heart)
    assert "held at sex = female" in texts(figure)
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_ylabel()) == ("age", "max_heart_rate")


def test_an_effect_is_the_prediction_at_the_held_values(heart):
    fit = om.logistic("disease ~ ns(age, 3) * sex + rest_bp", heart, event="no")
    figure = fit.plot.effect("age", by="sex", at={"rest_bp": 120})

    curves = [line for line in figure.axes[0].lines if line.get_linestyle() == "-"]
    for sex, curve in zip(["female", "male"], curves, strict=True):
        new = pd.DataFrame({"age": curve.get_xdata(), "sex": sex, "rest_bp": 120})
        assert_allclose(curve.get_ydata(), fit.predict_proba(new)["no"])
    assert figure.axes[0].get_ylabel() == "P(disease = no)"


def test_each_class_keeps_its_own_curve(heart):
    fit = om.logistic("chest_pain ~ age", heart, baseline="typical")
    ax = fit.plot.effect("age").axes[0]

    curves = [line for line in ax.lines if line.get_linestyle() == "-"]
    for text, curve in zip(ax.get_legend().get_texts(), curves, strict=True):
        wanted = fit.predict_proba({"age": curve.get_xdata()})[text.get_text().strip()]
        assert_allclose(curve.get_ydata(), wanted)


@pytest.mark.filterwarnings("ignore::oddsmith.errors.AliasWarning")
def test_aliased_variables_are_held_where_a_prediction_exists(heart):
    rows = heart.join(pd.get_dummies(heart["rest_ecg"], dtype=int)).assign(
        later=heart["age"] * 2.5 + 7
    )
    fit = om.logistic("disease ~ rest_bp + age + later + abnormal + hypertrophy + normal", rows)

    assert np.isfinite(fit.plot.effect("rest_bp").axes[0].lines[0].get_ydata()).all()


def test_observed_shares_follow_weights(heart):
    counted = heart.assign(w=np.where(heart["disease"] == "yes", 3, 1))
    ax = om.logistic("disease ~ sex", counted, weights="w").plot.effect("sex").axes[0]

    fitted, observed, _ = ax.lines
    assert_allclose(observed.get_ydata(), fitted.get_ydata())


def test_the_forest_has_references_and_a_panel_for_each_class(heart):
    fit = om.logistic("chest_pain ~ age + sex", heart)
    axes, ratios = fit.plot.odds_ratios(level=0.8).axes, fit.odds_ratios(level=0.8)

    assert [text.get_text() for text in axes[0].get_yticklabels()] == [
        "age",
        "sex",
        "female",
        "male",
    ]
    for ax, (name, own) in zip(axes, ratios.groupby("class"), strict=True):
        assert (ax.get_title("left"), ax.get_xscale()) == (name, "log")
        ends = np.array(ax.collections[0].get_segments())[:, :, 0]
        assert_allclose(ends, own[own["term"] != "Intercept"][["low", "high"]])


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
def test_the_forest_names_infinite_and_aliased_estimates(small):
    figure = om.logistic("y ~ z + x + x2", small.assign(x2=2 * small["x"])).plot.odds_ratios()
    assert all(word in texts(figure) for word in ("infinite", "aliased", "An arrow marks"))
    assert np.isfinite(figure.axes[0].get_xlim()).all()


@pytest.mark.filterwarnings("error")  # such as that the layout has no room left
def test_many_long_names_do_not_overlap_or_leave_the_figure():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 60))).add_prefix("a long name, $\\frac{ of " * 4)
    figure = om.logistic(X, rng.integers(0, 2, 400)).plot.odds_ratios()
    figure.savefig(io.BytesIO(), format="png")

    boxes = [text.get_window_extent() for text in figure.axes[0].get_yticklabels()]
    assert len(boxes) == 60 and min(box.x0 for box in boxes) >= 0
    assert not any(above.overlaps(below) for above, below in pairwise(boxes))
    assert len({text.get_text() for text in figure.axes[0].get_yticklabels()}) == 60


def assert_apart(some):
    # An annotation's own extent would take in its line.
    boxes = [Text.get_window_extent(text) for text in some]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    assert len({text.get_text() for text in some}) == len(some)


@pytest.mark.parametrize(
    "names",
    [
        [f"a long beginning {at} and a long ending" for at in range(12)],
        [f"{'x' * 20}{first}{'y' * 20}{last}{'z' * 20}" for first in "ab" for last in "ab"],
        ["a" * 30, "a" * 31, "a" * 14, "short"],
    ],
)
def test_shortened_names_stay_different(names):
    short = told_apart([*names, names[0]], 14)
    assert len(set(short)) == len(names) and short[0] == short[-1]
    assert max(map(len, short)) <= 14


@pytest.mark.filterwarnings("error")
def test_ten_long_classes_can_be_told_apart():
    rng, angles = np.random.default_rng(0), np.arange(10) * np.pi / 5
    X = rng.normal(size=(600, 2))
    codes = (3 * X @ [np.cos(angles), np.sin(angles)] + rng.gumbel(size=(600, 10))).argmax(axis=1)
    rows = pd.DataFrame(X, columns=["a", "b"]).assign(
        y=[f"disease of type {code} with complications" for code in codes],
        site=rng.choice([f"the teaching hospital in region {at}" for at in "NSW"], 600),
    )
    plot = om.logistic("y ~ .", rows).plot
    effect, boundary, confusion = plot.effect("site"), plot.boundary("a", "b"), plot.confusion()
    for figure in effect, boundary, confusion:
        figure.draw_without_rendering()

    assert_apart([text for text in effect.findobj(Text) if "type" in text.get_text()])
    assert min(ax.bbox.height for ax in effect.axes) > effect.dpi
    assert_apart(boundary.axes[0].texts)
    assert_apart(confusion.axes[0].get_yticklabels())


def test_a_long_key_goes_beside_the_curves_and_ticks_are_explained(heart):
    figure = om.logistic("disease ~ age + chest_pain", heart).plot.effect("age", "chest_pain")
    assert figure.axes[0].get_legend().get_title().get_text() == "chest_pain"
    assert "Ticks are rows" in texts(figure)


def test_rare_events_stay_in_view():
    rng = np.random.default_rng(0)
    ax = om.logistic(rng.normal(size=(900, 1)), rng.random(900) < 0.02).plot.effect(0).axes[0]

    ticks = ax.lines[-1]
    assert ax.get_ylim()[1] < 0.5
    assert ax.bbox.count_contains(ticks.get_transform().transform(ticks.get_xydata())) == 900


def test_only_none_and_all_round_to_0_and_100_percent():
    assert list(map(percent, [0, 0.001, 0.5, 0.999, 1])) == ["0%", "<1%", "50%", ">99%", "100%"]


def test_the_names_of_coinciding_rows_do_not_overlap(heart):
    rows = heart.copy()
    rows.loc[:4, ["age", "cholesterol"]] = [80, 900]
    figure = om.linear("cholesterol ~ age", rows).plot.influence()
    figure.draw_without_rendering()

    assert len(figure.axes[0].texts) == 5
    assert_apart(figure.axes[0].texts)


def test_performance_plots_say_which_rows_they_show(heart):
    fit = om.logistic("disease ~ age + sex + chest_pain", heart.head(200))
    for data, basis in (
        (None, "training"),
        (heart.tail(100), "new data"),
        (fit.out_of_fold(), "Cross"),
    ):
        metrics = data.metrics() if basis == "Cross" else fit.metrics(data)
        assert f"AUC {metrics['auc']:.3f}" in texts(fit.plot.roc(data))
        assert basis in texts(fit.plot.calibration(data))
        assert f"| {metrics['false_positives']:.0f} " in texts(fit.plot.confusion(data))


def test_influence_names_the_rows_that_matter(heart):
    rows = heart.set_axis([f"patient {at}" for at in range(len(heart))])
    fit = om.linear("cholesterol ~ age", rows)
    assert fit.influence()["cooks"].idxmax() in texts(fit.plot.influence())
    assert "patient" not in texts(fit.plot.influence(include_rows=False))
    assert_allclose(fit.plot.residuals().axes[0].lines[1].get_ydata(), fit.residuals()["residual"])


def test_degree_shows_both_criteria_of_each_refit():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 200)
    rows = pd.DataFrame({"x": x, "y": x**3 + x**2 + rng.normal(size=200)})
    choice = om.select(om.linear("y ~ poly(x, 6)", rows), "bic")
    axes = choice.plot.degree().axes

    fits = [om.linear(f"y ~ poly(x, {degree})", rows) for degree in range(1, 7)]
    for ax, figure in zip(axes, ["rss", "aic", "bic"], strict=False):
        assert_allclose(ax.lines[0].get_ydata(), [getattr(fit, figure) for fit in fits])
    titles = ["Under-fitted: degree 1", "Chosen: degree 3", "Over-fitted: degree 6"]
    for ax, title, fit in zip(axes[3:], titles, [fits[0], fits[2], fits[5]], strict=True):
        assert ax.get_title("left") == title
        assert_allclose(ax.lines[0].get_ydata(), fit.predict({"x": ax.lines[0].get_xdata()}))


def test_the_plots_of_a_search_show_its_table(heart):
    choice = om.select(om.logistic("disease ~ age + sex + rest_bp + cholesterol", heart), "aic")
    ax = choice.plot.terms().axes[0]

    names = np.array([text.get_text() for text in ax.get_yticklabels()])
    held = [set(names[column > 0]) for column in ax.collections[0].get_array().T]
    assert held == list(map(set, choice.table["terms"]))
    top = choice.plot.criterion().axes[0].lines[1].get_xydata()
    assert_allclose(top, choice.table[["k", "criterion"]])


def test_the_path_marks_the_chosen_strength(heart):
    fit = om.logistic("disease ~ age + sex + rest_bp", heart, lasso="bic")
    assert f"strength, {fit.penalty['lasso']:.3g}" in texts(fit.plot.path())


def test_weights_and_mistakes_of_images():
    rng = np.random.default_rng(0)
    labels, pixels = np.arange(120) % 2, rng.integers(0, 60, (120, 4, 6), dtype=np.uint8)
    pixels[labels == 1, 1, 4] = 255
    fit = images.fit((pixels, labels), test=(pixels[:6], [1, *labels[1:6]]), ridge=0.01)

    bluest = fit.plot.weights().axes[0].images[0].get_array()[..., 0].argmin()
    assert np.unravel_index(bluest, (4, 6)) == (1, 4)
    (ax,) = fit.plot.mistakes().axes
    assert_allclose(ax.images[0].get_array(), pixels[0])
    assert "test images" in texts(fit.plot.confusion())
    assert len(images.fit((pixels, labels)).plot.path().axes) == 1


def test_plots_go_on_the_axes_given_and_leave_settings_alone(heart):
    fit, before = om.logistic("chest_pain ~ age", heart), repr(mpl.rcParams)
    figure = Figure(layout="constrained")
    left, right = figure.subplots(1, 2)

    assert fit.plot.effect("age", ax=left) is fit.plot.odds_ratios(ax=right) is figure

    figure.savefig(io.BytesIO(), format="pdf")
    assert left.lines and len(figure.axes) == 2 + 3
    assert repr(mpl.rcParams) == before
    with pytest.raises(om.OddsmithError, match="3 panels"):
        fit.plot.odds_ratios(ax=[left, right])


def test_pyplot_is_never_imported(heart_path):
    script = """
import sys, oddsmith
oddsmith.logistic("disease ~ age", sys.argv[1]).plot.roc()._repr_png_()
sys.exit("matplotlib.pyplot" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, heart_path], check=True)


def test_refusals_give_the_remedy(heart):
    fit, linear = om.logistic("disease ~ age + sex", heart), om.linear("age ~ rest_bp", heart)
    loaded = pickle.loads(pickle.dumps(fit))
    for draw, message in [
        (lambda: fit.plot.effect("agee"), "Did you mean 'age'"),
        (lambda: fit.plot.effect("age", at={"sex": "other"}), "knows only 'female', 'male'"),
        (lambda: fit.plot.effect("sex", at={"age": "old"}), "Give a number"),
        (lambda: fit.plot.boundary("age", "age"), "given twice"),
        (lambda: fit.plot.roc(ax="left"), "matplotlib Axes"),
        (fit.plot.path, '"cv"'),
        (fit.plot.weights, "oddsmith.images"),
        (om.select(fit, "aic").plot.degree, "poly"),
        (linear.plot.odds_ratios, "coefficients"),
        (linear.plot.roc, "linear model"),
        (loaded.plot.residuals, "training rows"),
    ]:
        with pytest.raises(om.OddsmithError, match=message):
            draw()
