"""One fit of every kind that a model file must hold.

`python -m tests.io.kinds_of_fit` writes the saved files of the current format version.
Those of earlier versions are never written again: they are what users still have.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith as om
from oddsmith.io.model_file import VERSION

SAVED = Path(__file__).parent / "saved"
KEPT = ("transforms", "separated", "selected", "lasso")

HEART = pd.read_csv(Path(__file__).parents[2] / "examples" / "heart.csv").assign(
    twice=lambda heart: 2 * heart.age,
    count=lambda heart: 1 + heart.index % 3,
    clinic=lambda heart: heart.index % 25,
    sure=lambda heart: (heart.disease == "yes") & (heart.age > 68),
    **{"odd `name` é": lambda heart: heart.rest_ecg.map({"normal": "inf"}).fillna('a "b"\n')},
)
X = HEART[["age", "rest_bp", "cholesterol"]].to_numpy(float)

_KINDS = {
    "binary": lambda: om.logistic("disease ~ age * sex + C(vessels, ref=1)", HEART, event="no"),
    "multinomial": lambda: om.logistic("chest_pain ~ age + sex + thallium", HEART),
    "transforms": lambda: om.linear(
        "log(cholesterol) ~ poly(age, 3) + ns(rest_bp, 3):sex + scale(st_depression)"
        " + poly(vessels, 2, raw=True) + I(-max_heart_rate^2 / 1e4 < -2 & thallium != 'fixed')",
        HEART,
    ),
    "odd names": lambda: om.logistic("I(age > 55) ~ 0 + `odd ``name`` é`", HEART),
    "intercept only": lambda: om.logistic("disease ~ 1", HEART),
    "aliased": lambda: om.linear("cholesterol ~ age + twice + sex", HEART),
    "separated": lambda: om.logistic("disease ~ age + twice + sure", HEART),
    "exact": lambda: om.linear("twice ~ age", HEART),
    "weights and offset": lambda: om.logistic(
        "disease ~ sex + offset(age / 50)", HEART, weights="count", offset="st_depression"
    ),
    "trials": lambda: om.logistic("sure ~ rest_bp", HEART, trials="count"),
    "precision": lambda: om.linear("age ~ sex", HEART, weights="count", weight_kind="precision"),
    "robust": lambda: om.linear("cholesterol ~ age + sex", HEART, cov="hc3"),
    "clustered": lambda: om.logistic("disease ~ age + sex", HEART, cluster="clinic"),
    "firth": lambda: om.logistic("disease ~ age + sure", HEART, firth=True),
    "ridge": lambda: om.logistic("chest_pain ~ age + sex", HEART, ridge=0.1),
    "lasso": lambda: om.logistic("disease ~ age + sex + rest_bp", HEART, lasso="bic"),
    "selected": lambda: (
        om.select(
            om.logistic("disease ~ age + sex + high_sugar", HEART),
            method="backward",
            criterion="bic",
        ).best
    ),
    "arrays": lambda: om.logistic(X, np.asarray(HEART.disease)),
}
KINDS = tuple(_KINDS)


def fit_of(kind):
    with warnings.catch_warnings(action="ignore", category=om.OddsmithWarning):
        return _KINDS[kind]()


def data_for(kind):
    return X if kind == "arrays" else HEART


if __name__ == "__main__":
    for kind in KEPT:
        fit_of(kind).save(SAVED / f"version-{VERSION}-{kind}.json")
