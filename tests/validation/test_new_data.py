import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith.cli.main import main

FORMULA = "disease ~ age + sex + C(exercise_angina) + cholesterol"


@pytest.mark.parametrize("column", ["sex", "exercise_angina", "disease"])
def test_rows_with_a_new_label_are_unscored(heart, column):
    fit, test = om.logistic(FORMULA, heart), heart.astype({column: object})
    test.loc[:2, column] = "other"
    with pytest.warns(om.OddsmithWarning, match=f"'{column}' has 'other' .* not scored"):
        found = fit.metrics(test)
    assert found["unscored"] == 3
    assert_allclose(found.drop("unscored"), fit.metrics(heart[3:]).drop("unscored"))
    with pytest.raises(om.OddsmithError, match=f"No row can be scored. Column '{column}'"):
        fit.metrics(test[:3])


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
def test_a_new_label_in_the_test_file_does_not_lose_the_model(heart, heart_path, tmp_path):
    heart.assign(sex=["other", *heart.sex[1:]]).to_csv(tmp_path / "test.csv", index=False)
    flags = ["--test", str(tmp_path / "test.csv"), "--save", str(tmp_path / "model.json")]
    result = CliRunner().invoke(main, ["logistic", str(heart_path), FORMULA, *flags])
    assert result.exit_code == 0 and "Left out 1 row" in result.stdout
    assert om.load(tmp_path / "model.json").n == len(heart)


def test_many_rows_outside_the_training_range_are_pointed_out(heart):
    fit = om.logistic(FORMULA, heart[:60])
    assert not fit.metrics(heart[60:]).attrs["notes"]
    with pytest.warns(om.OddsmithWarning, match="303 of the 303 rows lie outside .* 'cholesterol'"):
        found = fit.evaluate(heart.assign(cholesterol=heart.cholesterol / 38.7))
    assert "extrapolations" in str(found)
