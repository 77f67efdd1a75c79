import io
import json
import os

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image

from oddsmith.cli.main import main
from oddsmith.io.model_file import checksum
from tests.io.images.samples import striped, write_folders


def run(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    write_folders(tmp_path / "set", *striped(45), names=("=ant", "b\x1b[2J", "cat"))
    monkeypatch.chdir(tmp_path)


def test_the_summary_has_each_class_as_harmless_text():
    result = run("images", "set")
    assert "Test accuracy: 100.00% on 9 held-out images" in result.stdout
    assert "validation split" in " ".join(result.stdout.split())
    assert "b\\x1b[2J" in result.stdout and "\x1b" not in result.stdout


def test_json_follows_the_options():
    pixels, labels = striped(6, seed=1)
    np.savez("test.npz", images=pixels[labels == 2], labels=["cat", "=ant"])
    result = run("images", "set", "--test", "test.npz", "--size", "4x6", "--ridge", ".01", "--json")
    record = json.loads(result.stdout)
    assert {"k", "loglik", "aic", "bic", "coef"} <= set(record)
    assert (record["n"], record["test_accuracy"], record["ridge"]) == (45, 0.5, 0.01)
    assert record["shape"] == [4, 6, 1]
    assert record["per_class"][0]["mistaken_for"] == "cat"


def test_a_saved_model_scores_files_and_folders(tmp_path):
    assert run("images", "set", "--save", "m.json", "--report", "r.html").exit_code == 0
    assert "100.00%" in (tmp_path / "r.html").read_text()
    os.mkdir("new")
    Image.fromarray(striped(3)[0][2]).resize((90, 50)).save("new/a.jpg")
    (tmp_path / "new/b.png").write_text("junk")

    result = run("predict", "m.json", "new", "set/=ant/000.png")

    table = pd.read_csv(io.StringIO(result.stdout), keep_default_na=False)
    assert table["file"].tolist() == ["new/a.jpg", "new/b.png", "set/=ant/000.png"]
    assert table["predicted"].tolist() == ["cat", "", "'=ant"]
    assert "b.png" in result.stderr
    assert run("predict", "m.json", "new/a.jpg", "-o", "out.csv").exit_code == 0
    assert pd.read_csv("out.csv")["p_cat"][0] > 0.5


def test_a_model_file_cannot_name_anything_but_a_network(tmp_path):
    run("images", "set", "--save", "m.json")
    document = json.loads((tmp_path / "m.json").read_text())
    document["model"]["pictures"]["network"] = {"type": "Network", "name": "a/../b"}
    (tmp_path / "m.json").write_text(json.dumps(document | {"sha256": checksum(document["model"])}))
    result = run("predict", "m.json", "set")
    assert (result.exit_code, "a/../b" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no file or folder"),
        (["set/cat"], "no classes"),
        (["set", "--size", "big"], "24x32"),
        (["set", "--ridge", "some"], "ridge is 'some'"),
        (["set/cat/002.png", "--save", "set/cat/002.png"], "overwrite"),
    ],
)
def test_bad_input_gets_one_message(arguments, message):
    result = run("images", *arguments)
    assert result.exit_code and message in result.stderr and not result.stdout


@pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
@pytest.mark.parametrize("header", ["named", "numbered", "none"])
def test_a_table_of_pixels_is_fitted_and_scored(header):
    pixels, labels = striped(45)
    table = pd.DataFrame(pixels.reshape(45, -1), pd.Index(labels, name="label"))
    table = table.add_prefix("pixel") if header == "named" else table
    os.mkdir("digits")
    table.to_csv("digits/train.csv", header=header != "none")
    table[:3].to_csv("digits/test.csv", header=header != "none", index=False)

    fitted = run("images", "digits", "--class-names", "0=a,1=b,2=c", "--save", "m.json", "--json")

    assert json.loads(fitted.stdout)["test_accuracy"] == 1, fitted.stderr
    scored = pd.read_csv(io.StringIO(run("predict", "m.json", "digits/test.csv").stdout))
    assert list(scored) == ["image", "predicted", "p_a", "p_b", "p_c"]
    assert scored["predicted"].tolist() == ["a", "b", "c"]
    assert run("predict", "m.json", "digits/train.csv").stdout.startswith("label,predicted,")
    assert len(run("predict", "m.json", "digits").stdout.splitlines()) == 1 + 3
    kept = run("predict", "m.json", "digits/train.csv", "--keep", "image")
    assert kept.stdout.startswith("image,predicted,")
