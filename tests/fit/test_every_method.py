"""Every method of every kind of fit gives a result, or refuses with our own error."""

import contextlib
import inspect

import pandas as pd
import pytest

import oddsmith as om
from tests.io.kinds_of_fit import HEART

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")

ROWS = HEART.assign(band=HEART.rest_bp // 4, region=HEART.index % 3).dropna()
GAPS = ROWS.assign(age=ROWS.age.mask(ROWS.index % 7 == 0))
TERMS = " ~ age + sex + st_depression"
SURVEY = {"weights": "count", "weight_kind": "sampling", "strata": "region", "cluster": "clinic"}

MODELS = {
    "linear": lambda data, **options: om.linear("max_heart_rate" + TERMS, data, **options),
    "binary": lambda data, **options: om.logistic("disease" + TERMS, data, **options),
    "multinomial": lambda data, **options: om.logistic("st_slope" + TERMS, data, **options),
    "ordinal": lambda data, **options: om.ordinal("vessels" + TERMS, data, **options),
    "matched": lambda data, **options: om.logistic(
        "disease" + TERMS, data, matched="band", **options
    ),
}
VARIANTS = {
    "plain": lambda fit: fit(ROWS),
    "chosen": lambda fit: om.select(fit(ROWS), "aic", keep=["age"]).best,
    "survey": lambda fit: fit(ROWS, **SURVEY, subset="age > 40"),
    "pooled": lambda fit: fit(GAPS, impute=2),
    "filled": lambda fit: fit(GAPS, impute="fill"),
    "shrunk": lambda fit: fit(ROWS).recalibrate(ROWS[:150]),
}
ARGUMENTS = {
    "contrast": ["age + st_depression"],
    "wald_test": ["age = 0"],
    "effect": ["age"],
    "risks": ["sex"],
    "subgroups": ["age", "sex"],
    "with_baseline": ["flat"],
    "with_threshold": [0.3],
    "validate": [3],
    "stability": [2],
    "cross_validate": [2],
    "out_of_fold": [2],
}
NEEDS_ROWS = {"recalibrate", "predict_interval", "predict_proba", "explain", "evaluate", "filled"}


def results_of(thing):
    found = {}
    for name, member in inspect.getmembers(type(thing)):
        if name.startswith("_") or name in ("save", "report"):
            continue
        with contextlib.suppress(om.OddsmithError):
            value = getattr(thing, name, None)
            if inspect.isfunction(member):
                value = value(*ARGUMENTS.get(name, [GAPS[:60]] * (name in NEEDS_ROWS)))
            found[name] = value
    return found


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("model", MODELS)
def test_a_fit_and_its_saved_copy_answer_or_refuse(model, variant, tmp_path):
    if model == "matched" and variant not in ("plain", "chosen"):
        with pytest.raises(om.OddsmithError, match=r"(?i)match"):
            VARIANTS[variant](MODELS[model])
        return
    fit = VARIANTS[variant](MODELS[model])
    fit.save(tmp_path / "model.json")
    live, loaded = results_of(fit), results_of(om.load(tmp_path / "model.json"))
    assert live["summary"] == loaded["summary"]
    if model != "matched":
        pd.testing.assert_frame_equal(live["explain"], loaded["explain"])


@pytest.mark.parametrize("model", MODELS)
def test_a_selection_answers_or_refuses(model):
    found = results_of(om.select(MODELS[model](ROWS), "aic"))
    assert {"table", "stability", "by_size", "summary"} <= found.keys()
    assert ("predict" in found) == (model != "matched")
