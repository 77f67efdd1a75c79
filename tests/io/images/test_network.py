import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oddsmith as om
from oddsmith import images
from oddsmith.io.images.image_columns import image_columns
from oddsmith.io.images.network import extractor_of, named_network
from oddsmith.io.images.sets import Images
from oddsmith.model.pictures import Pictures
from tests.io.images.samples import striped, write_folders


@pytest.mark.parametrize("name", ["timm/net.a1", "hf-hub:timm/net.a1", "net.a1"])
def test_hub_names_have_one_form(name):
    assert named_network(name).name == "timm/net.a1"


@pytest.mark.parametrize("name", ["../no/such", "a/b@main", "a/..", "scheme://a/b", "a/b\n", ""])
def test_other_names_are_refused(name):
    with pytest.raises(om.OddsmithError, match="neither a folder nor the name"):
        named_network(name)


def test_without_timm_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(om.OddsmithError, match="torch extra"):
        extractor_of(named_network("timm/net"))


def write_network(folder, seed=0):
    """A small untrained network, saved as the hub keeps one."""
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    from safetensors.torch import save_file

    torch.manual_seed(seed)
    module = timm.create_model("test_resnet", zero_init_last=False).eval()
    settings = {"input_size": [3, 32, 32], "crop_pct": 1, "mean": [0.5] * 3, "std": [0.25] * 3}
    folder.mkdir(exist_ok=True)
    config = {"architecture": "test_resnet", "pretrained_cfg": settings}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(module.state_dict(), folder / "model.safetensors")
    return module


def test_features_are_the_networks_pooled_outputs(tmp_path):
    module, torch = write_network(tmp_path), pytest.importorskip("torch")
    pixels, _ = striped(11, (32, 32, 3))
    inputs = (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - 0.5) / 0.25
    expected = module.forward_features(inputs).mean((2, 3)).detach()

    X, _ = image_columns(Images(pixels), Pictures((1, 1, 1), named_network(tmp_path)), 2)

    assert_allclose(X, expected, rtol=1e-3, atol=1e-5)


def test_a_saved_model_predicts_files_with_the_same_weights_only(tmp_path):
    write_network(tmp_path / "net")
    folder = write_folders(tmp_path / "set", *striped(60, (24, 24)))
    fit = images.fit(folder, features=tmp_path / "net")
    fit.save(tmp_path / "model.json")
    loaded = om.load(tmp_path / "model.json")

    assert fit.test_accuracy > 0.6
    assert loaded.predict_proba(folder).equals(fit.predict_proba(folder))
    write_network(tmp_path / "net", seed=1)
    with pytest.raises(om.OddsmithError, match="not those that the model was fitted with"):
        loaded.predict(np.zeros((24, 24), np.uint8))


def test_pickled_weights_are_not_loaded(tmp_path):
    module, torch = write_network(tmp_path), pytest.importorskip("torch")
    (tmp_path / "model.safetensors").unlink()
    torch.save(module.state_dict(), tmp_path / "pytorch_model.bin")
    with pytest.raises(om.OddsmithError, match="pickles"):
        extractor_of(named_network(tmp_path))


def test_a_network_that_is_not_for_timm_is_refused(tmp_path):
    write_network(tmp_path)
    (tmp_path / "config.json").write_text('{"model_type": "vit"}')
    with pytest.raises(om.OddsmithError, match="published for timm"):
        extractor_of(named_network(tmp_path))
