import docx
import lxml.html
import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from oddsmith.report.tables.export import export, format_table

TABLE = pd.DataFrame(
    {
        "term": ["=cmd()", "a|b <i>_x_ max_hr", "[50%] \\input{x}\n"],
        "estimate": [-1234.567, 2e-7, np.inf],
        "p": [0.00001, 0.5, np.nan],
    }
)


def test_csv_keeps_every_digit_and_no_formula(tmp_path):
    export(TABLE, tmp_path / "table.csv")
    found = pd.read_csv(tmp_path / "table.csv")
    assert found.term[0] == "'=cmd()"
    pd.testing.assert_frame_equal(found.iloc[:, 1:], TABLE.iloc[:, 1:])
    assert format_table(TABLE, "csv") == (tmp_path / "table.csv").read_text()


def test_markdown_keeps_names_as_text():
    lines = format_table(TABLE).splitlines()
    assert [cell.strip() for cell in lines[2].split("|")[1:-1]] == ["=cmd()", "-1235", "<0.001"]
    assert r"a\|b &#60;i>\_x\_ max_hr" in lines[3]
    assert len(lines) == 5


def test_latex_keeps_names_as_text_and_sets_numbers_as_mathematics(tmp_path):
    export(TABLE, tmp_path / "table.tex", digits=5)
    lines = (tmp_path / "table.tex").read_text().splitlines()
    assert lines[0] == r"\begin{tabular}{lrr}"
    assert lines[4] == r"=cmd() & $-1234.6$ & $<0.001$ \\"
    assert r"\times 10^{-7}$" in lines[5]
    assert lines[6].startswith(r"{[}50\%{]} \textbackslash{}input\{x\}\textbackslash{}n & $\infty$")


@pytest.mark.parametrize("style", ["csv", "markdown", "latex"])
def test_every_shape_of_result_keeps_its_labels(heart, style):
    fit = om.logistic("st_slope ~ age", heart)
    assert "training rows" in format_table(fit.metrics(), style)
    assert "flat estimate" in format_table(fit.predict_interval(heart[:2]), style)
    assert format_table(fit.confusion_matrix(), style).count("upsloping") == 2
    assert "Intercept" in format_table(fit.coef, style)
    assert "Intercept" in format_table(fit.cov, style)
    assert "Intercept" in format_table(om.linear("age ~ sex", heart).coef, style)
    assert "age" in format_table(om.select(fit, "aic").table, style)


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(om.OddsmithError, match=r"\.tex"):
        export(TABLE, tmp_path / "table.odt")


def test_a_variable_named_like_a_statistic_is_not_shown_as_one(small):
    fit = om.linear("x ~ p + term", small.assign(p=-small.y, term=small.w))
    for table in (fit.coef, fit.cov):
        assert "<0.001" not in format_table(table) and "metric" not in format_table(table)
    assert f"{fit.coef['p']:.2f}" in format_table(fit.coef)
    assert "<0.001" in format_table(fit.wald_test("p = 100"))


def test_a_ranking_names_the_empty_model_and_sets_truth_as_text(small):
    text = format_table(om.select(om.logistic("y ~ x", small), "aic").table, "latex")
    assert "(none) &" in text and "& False" in text


@pytest.fixture
def awkward(heart):
    """A paper's table whose every kind of text could be taken for markup."""
    text = '=<b>"&amp;\\x{*_'
    rows = heart.assign(sex=heart["sex"].replace("male", f"{text}\x00"))
    return om.describe(
        rows, "disease", columns=["sex"], labels={"sex": text, "disease": text}
    ), text


def test_word_keeps_every_cell_as_text(awkward, tmp_path):
    table, text = awkward
    export(table, tmp_path / "a.docx")
    document = docx.Document(tmp_path / "a.docx")

    header, *rows = ([cell.text for cell in row.cells] for row in document.tables[0].rows)
    assert header == list(table.columns)
    assert [row[0] for row in rows] == [text, f"{text}\\x00", "female"]
    assert [row[1:] for row in rows] == [row[1:] for row in table.cells()]
    assert [each.text for each in document.paragraphs] == [table.title, *table.notes]
    export(TABLE, tmp_path / "b.docx")
    assert docx.Document(tmp_path / "b.docx").tables[0].cell(1, 2).text == "<0.001"
    with pytest.raises(om.OddsmithError, match="too large for Word"):
        export(pd.DataFrame(np.zeros((30_000, 1))), tmp_path / "c.docx")
    assert not (tmp_path / "c.docx").exists()


def test_the_other_formats_keep_a_papers_table_as_text(awkward, tmp_path):
    table, text = awkward
    page = lxml.html.fromstring(format_table(table, "html"))
    assert page.findtext(".//tbody/tr/th") == text and not page.findall(".//b")
    assert page.findtext(".//caption") == table.title
    assert "<b>" not in format_table(table) and "&emsp;female" in format_table(table)
    assert "\\x{" not in format_table(table, "latex")
    assert f"\"'{text[:4]}" in format_table(table, "csv")
    export(table, tmp_path / "a.xlsx")
    names = pd.read_excel(tmp_path / "a.xlsx", engine="openpyxl")["Characteristic"]
    assert (names.iloc[0], names.iloc[-1]) == (text, table.notes[-1])


def test_an_edited_table_keeps_its_notes(heart):
    table = om.describe(heart, "disease", columns="age")
    edited = table.drop(columns="SMD").rename(columns={"Characteristic": "Item"}).head(2)
    assert format_table(table.set_index("Characteristic")) == format_table(table)
    assert "Mean (SD)" in repr(table[["Characteristic"]])
    assert "| Item" in format_table(edited) and table.notes[0] in format_table(edited)
