import shutil

import numpy as np
import pytest

import oddsmith as om
from oddsmith import images
from tests.io.images.samples import striped

WRITERS = {
    "save": lambda fit, path: fit.save(path),
    "report": lambda fit, path: fit.report(path),
    "export": lambda fit, path: om.export(fit.table(), path),
    "after a search": lambda fit, path: om.select(fit, "aic").best.save(path),
}


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize("target", ["train.csv", "link.csv", "test.csv"])
def test_no_output_replaces_the_data(write, target, heart_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "train.csv", "test.csv":
        shutil.copy(heart_path, name)
    (tmp_path / "link.csv").symlink_to("train.csv")
    fit, before = om.logistic("disease ~ age", "train.csv"), (tmp_path / target).read_bytes()
    fit.metrics("test.csv")
    monkeypatch.chdir(tmp_path.parent)

    with pytest.raises(om.OddsmithError, match="would overwrite the input"):
        write(fit, tmp_path / target)
    assert (tmp_path / target).read_bytes() == before


def test_an_earlier_output_is_replaced(heart_path, tmp_path):
    for formula in "disease ~ age", "disease ~ sex":
        om.logistic(formula, heart_path).save(tmp_path / "model.json")
    assert om.load(tmp_path / "model.json").formula == "disease ~ sex"


def test_a_model_does_not_replace_its_images(tmp_path):
    pixels, labels = striped(30)
    np.savez(tmp_path / "set.npz", images=pixels, labels=labels)
    with pytest.raises(om.OddsmithError, match="would overwrite the input"):
        images.fit(tmp_path / "set.npz", ridge=1).save(tmp_path / "set.npz")
