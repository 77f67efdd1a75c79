"""Every output says which class is modelled, and calls its figures what they are."""

import tomllib
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib.text import Text

import oddsmith as om
from oddsmith.cli.main import main

FORMULA = "disease ~ age + max_heart_rate + sex"
MODELLED = "disease = no, against yes"


def words_of(figure):
    return " ".join(" ".join(text.get_text() for text in figure.findobj(Text)).split())


def test_tables_and_their_exports_name_the_class(heart, tmp_path):
    fit = om.logistic(FORMULA, heart, event="no")
    tables = [fit.table(), fit.odds_ratios(), fit.contrast("age"), fit.marginal_effects()]
    for table in [*tables, fit.evaluate().roc(), fit.evaluate().calibration()]:
        assert MODELLED in str(table) and MODELLED in table[:1]._repr_html_()
    for table in [*tables, fit.metrics()]:
        for style in ("csv", "markdown", "latex"):
            assert MODELLED in om.format_table(table, style)
    om.export(fit.odds_ratios()[1:], tmp_path / "odds.csv")
    assert set(pd.read_csv(tmp_path / "odds.csv").modelled) == {MODELLED}
    assert "disease = no" in str(fit.evaluate())
    assert "against normal" in str(om.logistic("thallium ~ age", heart, baseline="normal").table())
    assert "odelled" not in om.format_table(om.linear("age ~ sex", heart).table())


@pytest.mark.parametrize("name", ["odds-ratios", "term-tests", "roc", "confusion", "residuals"])
def test_the_command_line_exports_name_the_class(heart_path, tmp_path, name):
    flags = ["--event", "no", "--export", f"{name}={tmp_path / 'table.csv'}"]
    assert CliRunner().invoke(main, ["logistic", str(heart_path), FORMULA, *flags]).exit_code == 0
    assert MODELLED in (tmp_path / "table.csv").read_text()


def test_plots_name_the_class(heart):
    fit = om.logistic(FORMULA, heart, event="no")
    plot, search = fit.plot, om.select(fit, "aic").plot
    path = om.logistic(FORMULA, heart, event="no", lasso="aic").plot.path
    plots = [plot.odds_ratios, plot.roc, plot.calibration, plot.residuals, plot.influence, path]
    plots += [search.criterion, search.terms, lambda: plot.effect("age")]
    for draw in [*plots, lambda: plot.boundary("age", "max_heart_rate")]:
        assert "disease = no" in words_of(draw()), draw


def test_without_an_intercept_a_factor_has_odds(heart):
    alone, mixed = (om.logistic(f"disease ~ 0 + {terms}", heart) for terms in ("sex", "sex + age"))
    men = heart.disease[heart.sex == "male"]
    assert alone.odds_ratios().odds_ratio[1] == pytest.approx(sum(men == "yes") / sum(men == "no"))
    assert list(mixed.odds_ratios().kind) == ["odds", "odds", "odds ratio"]
    for fit in (alone, mixed):
        for text in (" ".join(fit.summary().split()), words_of(fit.plot.odds_ratios())):
            assert "are odds, not ratios" in text and "Odds ratio" not in text
    assert "kind" not in om.logistic("disease ~ 0 + age:sex", heart).odds_ratios()


def test_a_multinomial_ratio_has_one_name(heart):
    fit = om.logistic("thallium ~ age", heart)
    for text in (fit.summary(), words_of(fit.plot.odds_ratios())):
        assert "Odds ratio" in text and "risk" not in text.lower()


def test_each_marginal_effect_is_a_slope_or_a_change(heart):
    fit = om.logistic("thallium ~ poly(age, 2) + sex + I(rest_bp > 140) + vessels", heart)
    assert list(fit.marginal_effects().kind) == ["slope", "change", "change", "slope"] * 3


def test_the_version_stands_in_one_place(heart, tmp_path):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    source = Path(__file__).parents[2] / project["tool"]["hatch"]["version"]["path"]
    assert "version" not in project["project"] and f'"{om.__version__}"' in source.read_text()
    assert om.__version__ in CliRunner().invoke(main, ["--version"]).output
