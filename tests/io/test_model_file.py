import copy
import json
import random
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest

import oddsmith as om
from oddsmith.io import model_file
from oddsmith.io.model_file import VERSION, checksum
from tests.io.kinds_of_fit import KEPT, KINDS, SAVED, data_for, fit_of

pytestmark = pytest.mark.filterwarnings("ignore::oddsmith.errors.OddsmithWarning")
fitted = cache(fit_of)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def uses(data):
    """Everything that a model without rows offers."""
    return [
        str,
        lambda fit: fit.table(),
        lambda fit: fit.odds_ratios(),
        lambda fit: fit.cov,
        lambda fit: pd.Series([fit.loglik, fit.null_loglik, fit.aic, fit.bic, fit.k, fit.n]),
        lambda fit: pd.DataFrame(np.column_stack(fit.affine())),
        lambda fit: fit.predict(data),
        lambda fit: fit.predict_proba(data),
        lambda fit: fit.predict_interval(data),
    ]


def outcome(use, fit):
    try:
        return use(fit)
    except om.OddsmithError as error:
        return str(error)


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_model_answers_bit_for_bit_as_the_original(kind, path):
    fit = fitted(kind)
    fit.save(path)
    loaded = om.load(path)
    assert loaded.predict(data_for(kind)).notna().sum() > 290
    for use in uses(data_for(kind)):
        before, after = outcome(use, fit), outcome(use, loaded)
        assert before == after if isinstance(before, str) else before.equals(after)
    saved = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == saved


@pytest.mark.parametrize("kind", KEPT)
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_the_files_of_every_version_still_load(version, kind):
    loaded, fit, data = (
        om.load(SAVED / f"version-{version}-{kind}.json"),
        fitted(kind),
        data_for(kind),
    )
    assert loaded.formula == fit.formula
    if (version, kind) == (1, "lasso"):  # which standardised a factor's columns as numbers
        data = data.assign(male=(data.sex == "male") * 1.0)
        fit = om.logistic("disease ~ age + male + rest_bp", data, lasso="bic")
    coef = fit.coef.set_axis(loaded.coef.index) if kind == "lasso" else fit.coef
    pd.testing.assert_series_equal(loaded.coef, coef, rtol=1e-6)
    pd.testing.assert_series_equal(loaded.predict(data), fit.predict(data), rtol=1e-6)
    assert loaded.summary()


def test_the_file_is_strict_json_although_the_model_has_infinities(path):
    fitted("separated").save(path)
    document = json.loads(path.read_text("ascii"), parse_constant=pytest.fail)
    assert {"float": "inf"} in document["model"]["solution"]["separation"]["limits"]["values"]


def test_the_file_does_not_grow_with_the_rows_and_says_that_it_has_none(path):
    rng, sizes = np.random.default_rng(0), []
    for n in (100, 10_000):
        om.linear(rng.normal(size=(n, 2)), rng.normal(size=n)).save(path)
        sizes.append(path.stat().st_size)
    assert abs(sizes[1] - sizes[0]) < 100
    with pytest.raises(om.OddsmithError, match="needs the training rows"):
        om.load(path).predict()


def test_other_indentation_and_encoding_are_not_edits(path):
    fitted("odd names").save(path)
    text = json.dumps(json.loads(path.read_text()), indent="\t", ensure_ascii=False)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert str(om.load(path)) == str(fitted("odd names"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: text.replace('"male"', '"man"'), "edited"),
        (lambda text: text.replace('"version": 2', '"version": 99'), "99, which is newer"),
        (lambda text: text.replace('"version": 2', '"version": "2"'), "edited"),
        (lambda text: text.replace("null", "NaN", 1), "NaN is not JSON"),
        (lambda text: "", "not an oddsmith model"),
        (lambda text: '{"a": 1}', "not an oddsmith model"),
        (lambda text: '{"a":' + "[" * 200_000, "nests too deeply"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(change, message, path):
    fitted("binary").save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(om.OddsmithError, match=f"model.json.*{message}"):
        om.load(path)


def test_the_size_limit_holds_for_saving_and_loading(path, monkeypatch):
    fitted("binary").save(path)
    saved = path.read_bytes()
    monkeypatch.setattr(model_file, "MOST_BYTES", 1000)
    for action in (om.load, fitted("aliased").save):
        with pytest.raises(om.OddsmithError, match="the limit is"):
            action(path)
    assert path.read_bytes() == saved


def rewrite(path, document):
    path.write_text(json.dumps(document | {"sha256": checksum(document["model"])}))


def test_a_term_is_never_run_as_code(path, tmp_path):
    fitted("binary").save(path)
    document = json.loads(path.read_text())
    document["model"]["schema"]["formula"]["terms"][0] = [f"open('{tmp_path}/ran', 'w')"]
    rewrite(path, document)
    with pytest.raises(om.OddsmithError, match="no function 'open'"):
        om.load(path)
    assert not (tmp_path / "ran").exists()


ODD_VALUES = [
    *(None, True, 0, 1, -1, 2, 10**9, 10**30, 0.5, -0.5, 1e308, 5e-324, "", "age", "sex", "."),
    *("C(age)", "I(sex)", "poly(age, 30)", "linear", "hc1", [], {}, [[]], [0], ["age", "age"]),
    *({"float": "nan"}, {"float": "inf"}, {"float": []}),
]


def places(node):
    """List every (container, key) in a JSON value, but few of an array's numbers."""
    keys = (
        node if isinstance(node, dict) else range(len(node))[:6] if isinstance(node, list) else ()
    )
    return [place for key in keys for place in [(node, key), *places(node[key])]]


def damage(document, rng):
    everywhere = places(document["model"])
    container, key = rng.choice(everywhere)
    other, other_key = rng.choice(everywhere)
    match rng.randrange(6):
        case 0:
            del container[key]
        case 1:
            container[key] = copy.deepcopy(other[other_key])
        case 2 if isinstance(container, list):
            container.append(container[key])
        case _:
            alike = [odd for odd in ODD_VALUES if type(odd) is type(container[key])]
            container[key] = rng.choice(rng.choice([alike or ODD_VALUES, ODD_VALUES]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # 1e308 as a coefficient may overflow
@pytest.mark.parametrize("kind", KINDS)
def test_any_damage_under_a_fresh_checksum_gives_results_or_our_error(kind, path, n_trials=60):
    fitted(kind).save(path)
    text, rng, n_refused = path.read_text(), random.Random(kind), 0
    for _ in range(n_trials):
        document = json.loads(text)
        damage(document, rng)
        rewrite(path, document)
        try:
            loaded = om.load(path)
        except om.OddsmithError:
            n_refused += 1
            continue
        for use in uses(data_for(kind)[:5]):
            with suppress(om.OddsmithError):
                use(loaded)
    assert 0 < n_refused < n_trials


def test_damaged_bytes_are_refused_or_change_nothing(path):
    fit, rng = fitted("binary"), random.Random(0)
    fit.save(path)
    saved = path.read_bytes()
    for _ in range(300):
        at = rng.randrange(len(saved))
        path.write_bytes(saved[:at] + rng.randbytes(rng.randrange(3)) + saved[at + 1 :])
        with suppress(om.OddsmithError):
            assert om.load(path).coef.equals(fit.coef)
