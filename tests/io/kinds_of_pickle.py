"""Fits and estimators whose pickles every later release must open.

`python -m tests.io.kinds_of_pickle VERSION` writes those of a release, each with what it
predicted then. Those of earlier releases are never written again.
"""

import lzma
import pickle
import sys

import numpy as np

from oddsmith import images
from oddsmith.sklearn import BestSubsetSelector, LinearRegression, LogisticRegression
from tests.io.images.samples import striped
from tests.io.kinds_of_fit import HEART, KINDS, SAVED, X, data_for, fit_of

PIXELS, LABELS = striped(60)
_OTHERS = {
    "pictures": lambda: images.fit((PIXELS, LABELS), ridge=0.1),
    "logistic estimator": lambda: LogisticRegression().fit(X, HEART.disease),
    "plain logistic estimator": lambda: LogisticRegression(C=np.inf).fit(X, HEART.chest_pain),
    "linear estimator": lambda: LinearRegression().fit(X, HEART.max_heart_rate),
    "selector": lambda: BestSubsetSelector("aic").fit(X, HEART.disease),
}
PICKLED = (*KINDS, *_OTHERS)


def answers(kind, model):
    data = data_for(kind) if kind in KINDS else PIXELS if kind == "pictures" else X
    method = next(filter(None, (getattr(model, name, None) for name in ("transform", "predict"))))
    has_classes = getattr(model, "classes", None) or hasattr(model, "classes_")
    return np.asarray((model.predict_proba if has_classes else method)(data[:20]), float)


if __name__ == "__main__":
    models = {kind: fit_of(kind) for kind in KINDS} | {k: make() for k, make in _OTHERS.items()}
    saved = {k: (pickle.dumps(model), answers(k, model).tolist()) for k, model in models.items()}
    path = SAVED / f"release-{sys.argv[1]}.pickle.xz"
    path.write_bytes(lzma.compress(pickle.dumps(saved)))
