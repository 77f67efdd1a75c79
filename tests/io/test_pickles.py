import lzma
import pickle

import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from tests.io.kinds_of_fit import KINDS, SAVED
from tests.io.kinds_of_pickle import PICKLED, answers

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
RELEASES = ("0.1.0", "0.2.0")


def opened(release, kind):
    saved = pickle.loads(lzma.decompress((SAVED / f"release-{release}.pickle.xz").read_bytes()))
    model, expected = saved[kind]
    return pickle.loads(model), expected


@pytest.mark.parametrize("kind", PICKLED)
@pytest.mark.parametrize("release", RELEASES)
def test_a_pickle_of_any_release_predicts_as_it_did(release, kind):
    model, expected = opened(release, kind)
    assert_allclose(answers(kind, model), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("kind", [*KINDS, "pictures"])
@pytest.mark.parametrize("release", RELEASES)
def test_a_pickled_fit_of_any_release_prints_and_saves(release, kind, tmp_path):
    fit, _ = opened(release, kind)
    fit.save(tmp_path / "model.json")
    assert str(om.load(tmp_path / "model.json")) == str(fit)
