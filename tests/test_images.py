import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.stats import binomtest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix, log_loss, precision_score, recall_score

import oddsmith as om
from oddsmith import images
from tests.io.images.samples import striped, write_folders

PIXELS, LABELS = striped(90)


@pytest.fixture(scope="module")
def digits():
    data = load_digits()
    pixels = (data.images * 15).astype(np.uint8)
    return (pixels[:600], data.target[:600]), (pixels[600:], data.target[600:])


def test_the_fit_and_its_scores_are_scikit_learns(digits):
    (X, y), (test_X, test_y) = digits
    peer = LogisticRegression(solver="newton-cg", tol=1e-10).fit(X.reshape(-1, 64) / 255, y)
    expected = peer.predict_proba(test_X.reshape(-1, 64) / 255)
    predicted = expected.argmax(axis=1)

    fit = images.fit(digits[0], test=digits[1], ridge=1 / 600)

    assert_allclose(fit.predict_proba(test_X), expected, atol=2e-4)
    assert fit.test_accuracy == (predicted == test_y).mean()
    assert_array_equal(fit.test_confusion(), confusion_matrix(test_y, predicted))
    assert_allclose(fit.per_class()["recall"], recall_score(test_y, predicted, average=None))
    assert_allclose(fit.per_class()["precision"], precision_score(test_y, predicted, average=None))
    scores = fit.model.pictures.test
    assert scores.log_loss == pytest.approx(log_loss(test_y, expected), rel=1e-4)
    wilson = binomtest(int((predicted == test_y).sum()), len(test_y)).proportion_ci(method="wilson")
    assert_allclose(scores.accuracy_interval, wilson)


def test_the_test_set_has_no_say_in_the_model(digits):
    train, (test_X, test_y) = digits
    fit = images.fit(train, test=(test_X, test_y))
    misled = images.fit(train, test=(test_X, (test_y + 1) % 10))
    assert fit.coef.equals(misled.coef)
    assert fit.test_accuracy > 0.9 > 0.1 > misled.test_accuracy


def test_a_seeded_fifth_of_each_class_is_held_out():
    first, again, other = (images.fit((PIXELS, LABELS), ridge=0.1, seed=s) for s in (0, 0, 1))
    assert (first.n, first.per_class()["images"].tolist()) == (72, [6, 6, 6])
    assert_array_equal(first.test_images.stored, again.test_images.stored)
    assert not np.array_equal(first.test_images.stored, other.test_images.stored)
    assert "18 held-out images" in str(first)


def test_noise_is_not_learned_from_the_held_out_images():
    pixels = np.random.default_rng(0).integers(0, 256, (200, 20, 20), dtype=np.uint8)
    assert images.fit((pixels, np.arange(200) % 2), ridge=1e-3).test_accuracy < 0.75


@pytest.mark.parametrize("n", [6, 9, 20])
def test_a_handful_of_images_is_enough(n):
    assert images.fit(striped(n, (30, 40, 3), 2)).test_accuracy == 1


def test_a_loaded_model_predicts_files_of_any_size_and_mode(tmp_path):
    fit = images.fit(write_folders(tmp_path / "set", PIXELS, LABELS))
    fit.save(tmp_path / "model.json")
    (tmp_path / "new").mkdir()
    picture = Image.fromarray(PIXELS[1]).convert("RGB").resize((300, 200))
    picture.save(tmp_path / "new/a.jpg")
    (tmp_path / "new/b.jpg").write_text("junk")

    for loaded in om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        with pytest.warns(om.OddsmithWarning, match=r"b\.jpg"):
            predicted = loaded.predict(tmp_path / "new")
        assert predicted[str(tmp_path / "new/a.jpg")] == "bee"
        assert predicted.isna().tolist() == [False, True]
        assert loaded.predict(picture).tolist() == ["bee"]
        assert str(loaded) == str(fit)


def test_an_unreadable_file_does_not_shift_the_classes(tmp_path):
    write_folders(tmp_path / "train", PIXELS, LABELS)
    write_folders(tmp_path / "test", *striped(9, seed=1))
    for part in ("train", "test"):
        (tmp_path / part / "ant/000.png").write_text("junk")
    with pytest.warns(om.OddsmithWarning, match=r"000\.png"):
        fit = images.fit(tmp_path)
    assert (fit.n, len(fit.test_images), fit.test_accuracy) == (89, 8, 1)


def test_test_classes_are_matched_by_name_across_formats_and_sizes(tmp_path):
    pixels, labels = striped(9, (16, 16), seed=1)
    folder = write_folders(tmp_path, pixels[labels > 0], labels[labels > 0], ["0", "1", "2"])
    fit = images.fit((PIXELS, LABELS), test=folder, size=(4, 6))
    assert fit.test_confusion().to_numpy().diagonal().tolist() == [0, 3, 3]
    assert len(fit.coef) == 25
    assert fit.metrics(folder)["accuracy"] == 1


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((PIXELS, LABELS * 0), {}, "one class"),
        ((PIXELS, None), {}, "no classes"),
        (PIXELS, {}, "as a pair"),
        ((PIXELS[:3], LABELS[:3]), {}, "Add images"),
        ((PIXELS, LABELS), {"test": (PIXELS, LABELS + 1)}, "classes 3, which the training"),
        ((["a.png", "b.png", "a.png"], [0, 1, 1]), {}, "a.png is listed twice"),
        ((PIXELS, LABELS), {"ridge": 0}, "above 0"),
        ((PIXELS, LABELS), {"size": 5_000}, "another size"),
        ((PIXELS, LABELS), {"size": 0}, "another size"),
        ((PIXELS, LABELS), {"size": "big"}, "whole number"),
        ((PIXELS, LABELS), {"size": 8, "features": "net"}, "Leave size out"),
        ((PIXELS, LABELS), {"seed": -1}, "seed"),
        ((PIXELS, LABELS), {"class_names": ["a", "b"]}, "a name of its own"),
        ((PIXELS, LABELS), {"class_names": ["a", "b", "a"]}, "a name of its own"),
    ],
)
def test_impossible_requests_are_refused(data, options, message):
    with pytest.raises(om.OddsmithError, match=message):
        images.fit(data, **options)


def test_testing_on_training_files_is_refused(tmp_path):
    with pytest.raises(om.OddsmithError, match="both the training and the test"):
        images.fit(write_folders(tmp_path, PIXELS, LABELS), test=tmp_path)


@pytest.mark.parametrize(
    ("dtype", "factor", "white"),
    [("uint16", 16, 4095), ("uint16", 257, 65535), ("uint32", 2**24, 2**32 - 1), ("f4", 1, 255)],
)
def test_a_deep_pictures_prediction_is_its_own(tmp_path, dtype, factor, white):
    deep = PIXELS.astype(dtype) * factor
    images.fit((deep, LABELS), ridge=0.1).save(tmp_path / "model.json")
    fit, shallow = om.load(tmp_path / "model.json"), images.fit((PIXELS, LABELS), ridge=0.1)
    assert fit.model.pictures.scale.white == white
    assert_allclose(fit.predict_proba(deep), shallow.predict_proba(PIXELS), atol=0.01)
    new = np.stack([PIXELS[0] > 110, PIXELS[0], deep[0]]).astype(dtype)
    for model, given in (fit, new), (shallow, new[:2]):
        alone = [model.predict_proba(picture).iloc[0] for picture in given]
        assert_allclose(alone, model.predict_proba(given), atol=1e-6)


@pytest.mark.parametrize(("dtype", "black"), [("uint16", 0), ("int32", -1000), ("float32", 0)])
def test_deep_files_keep_their_contrast_and_agree_with_arrays(tmp_path, dtype, black):
    deep = PIXELS.astype(dtype) * 16 + black
    paths = [tmp_path / f"{at}.tif" for at in range(len(deep))]
    for path, picture in zip(paths, deep, strict=True):
        Image.fromarray(picture).save(path)
    fit = images.fit((paths, LABELS), ridge=0.1)
    assert_allclose(fit.coef, images.fit((deep, LABELS), ridge=0.1).coef)
    assert np.asarray(fit.test_images.picture(0)).max() > 150
    expected = fit.predict_proba(deep[:1])
    assert_allclose(fit.predict_proba(paths[0]), expected)
    assert_allclose(fit.predict_proba(Image.fromarray(deep[0])), expected)
    with pytest.warns(om.OddsmithWarning, match="outside the range"):
        fit.predict(deep[0] * 2)


def test_pixels_from_0_to_1_and_from_0_to_255_serve_one_model():
    for trained_on in PIXELS, PIXELS.astype(int), PIXELS / 255:
        fit = images.fit((trained_on, LABELS), ridge=0.1)
        assert_allclose(fit.predict_proba(PIXELS / 255), fit.predict_proba(PIXELS.astype(int)))


def test_a_data_frame_of_pixels_is_matched_by_name_and_keeps_its_index():
    table = pd.DataFrame(PIXELS.reshape(90, -1), range(100, 190)).add_prefix("pixel")
    fit = images.fit(table.assign(kind=LABELS, age=1), label_column="kind", ridge=0.1)
    assert_allclose(fit.coef, images.fit((PIXELS, LABELS), ridge=0.1).coef)
    predicted = fit.predict_proba(table[sorted(table.columns)])
    assert_allclose(predicted, fit.predict_proba(PIXELS))
    assert predicted.index.equals(table.index)


def test_a_tables_colours_must_stand_together():
    colour = np.tile(np.array([200, 100, 0], np.uint8), (6, 4, 4, 1))
    found = images.load(pd.DataFrame(colour.reshape(6, -1)))
    assert_array_equal(found.train.stored, colour)
    with pytest.raises(om.OddsmithError, match="red values first"):
        images.load(pd.DataFrame(colour.transpose(0, 3, 1, 2).reshape(6, -1)))


@pytest.mark.parametrize("names", [["z", "b", "c"], {3: "c", "2": "b", 1: "z"}, list("azbc")])
def test_named_classes_and_test_results_survive_saving(tmp_path, names):
    fit = images.fit((PIXELS, LABELS + 1), class_names=names, ridge=0.1)
    fit.save(tmp_path / "model.json")
    for loaded in om.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert loaded.predict(PIXELS[:3]).tolist() == ["z", "b", "c"]
        assert loaded.metrics((PIXELS, LABELS + 1))["accuracy"] == loaded.test_accuracy == 1
        assert loaded.per_class().equals(fit.per_class())
        assert loaded.test_confusion().equals(fit.test_confusion())
