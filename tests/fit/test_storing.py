import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om


def saved(fit, folder):
    fit.save(folder / "model.json")
    return om.load(folder / "model.json")


def test_a_stored_model_holds_no_extreme_value(heart, tmp_path):
    income = np.random.default_rng(0).lognormal(10, 1, len(heart)).round()
    fit = om.logistic("disease ~ log(income) + age", heart.assign(income=income))
    for copy in (saved(fit, tmp_path), pickle.loads(pickle.dumps(fit))):
        found = copy.model.schema.variables["income"]
        assert 0 < found.low < income.min() and income.max() < found.high < 1.25 * income.max()
        assert len(om.compare(fit, copy)) == 2
        copy.plot.effect("income")
    assert f"{income.max():.0f}" not in (text := (tmp_path / "model.json").read_text())
    saved(om.load(tmp_path / "model.json"), tmp_path)
    assert (tmp_path / "model.json").read_text() == text


def test_a_firth_fit_has_profile_intervals_and_keeps_them(small, tmp_path):
    fit = om.logistic("y ~ z", small, firth=True)
    assert fit.table().equals(fit.table(ci="profile"))
    assert not fit.table().equals(fit.table(ci="wald"))
    for copy in (saved(fit, tmp_path), pickle.loads(pickle.dumps(fit))):
        assert copy.table().equals(fit.table()) and "penalised profile" in copy.summary()
        mirrored = [each.with_baseline(1).table().iloc[:, 1:] for each in (copy, fit)]
        assert_allclose(*mirrored, rtol=1e-5)
        with pytest.raises(om.OddsmithError, match='ci="wald"'):
            copy.table(0.9)
    robust = om.logistic("y ~ z", small, firth=True, cov="hc0")
    assert robust.table().equals(robust.table(ci="wald"))
