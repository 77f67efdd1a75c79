"""What is particular to torch. Tensors are on the GPU if there is one."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import oddsmith as om
from oddsmith.design.conversion import to_column
from oddsmith.design.deferred import tensor_column
from oddsmith.engine.data import device, matrix
from oddsmith.engine.data.device import DeviceSource


@pytest.fixture
def where(strict_torch):
    return "cuda" if strict_torch.cuda.is_available() else "torch:cpu"


@pytest.fixture
def tensor(strict_torch, where):
    return lambda values: strict_torch.tensor(values, device=where.removeprefix("torch:"))


@pytest.fixture(scope="module")
def arrays():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(3_000, 5))
    return X, (X[:, :3] + rng.gumbel(size=(3_000, 3))).argmax(axis=1)


@pytest.mark.parametrize("dtype", ["float64", "float32", "uint8", "bool"])
def test_tensors_of_any_type_are_summed_in_float64(dtype, arrays, tensor, where, assert_same_fit):
    X, y = (arrays[0] > 0 if dtype == "bool" else 20 * arrays[0] + 120).astype(dtype), arrays[1]
    weights = np.arange(len(y)) % 3

    fit = om.logistic(tensor(X), tensor(y), weights=tensor(weights), device=where)

    assert isinstance(fit.trained.rows.source, DeviceSource)
    assert_same_fit(fit, om.logistic(X, y, weights=weights))
    pd.testing.assert_frame_equal(fit.predict_proba(tensor(X)), fit.predict_proba(X))
    assert fit.predict(tensor(X[0])).tolist() == fit.predict(X[:1]).tolist()


def test_tensors_choose_their_own_device(arrays, tensor, where, assert_same_fit):
    X, y = arrays[0].copy(), arrays[1]
    X[5, 1] = np.nan

    fit = om.logistic(tensor(X).requires_grad_(), tensor(y[:, None]))

    assert isinstance(fit.trained.rows.source, DeviceSource) == (where == "cuda")
    assert str(fit) == str(om.logistic(X, y))
    assert_same_fit(om.logistic(tensor(X), tensor(y), device="cpu"), fit)


def test_many_blocks_give_what_one_does(patients, where, monkeypatch, assert_same_fit):
    monkeypatch.setattr(matrix, "_DEVICE_BLOCK_NUMBERS", 10_000)

    fit = om.logistic("grade ~ age * ward", patients, device=where)

    assert fit.trained.rows.source.map_reduce(lambda block: 1) > 5
    assert_same_fit(fit, om.logistic("grade ~ age * ward", patients))


def test_a_wide_ridge_softmax_reaches_the_same_objective(where):
    rng = np.random.default_rng(4)
    X = rng.normal(size=(3_000, 300)).astype(np.float32)
    y = (X[:, :10] + rng.gumbel(size=(3_000, 10))).argmax(axis=1)

    def objective(fit):
        slopes = fit.affine()[0]
        return -fit.loglik / len(y) + 0.01 / 2 * np.sum((slopes - slopes.mean(axis=0)) ** 2)

    fits = [om.logistic(X, y, ridge=0.01, standardize=False, device=at) for at in (where, "cpu")]

    assert objective(fits[0]) == pytest.approx(objective(fits[1]), rel=2e-6)


def test_the_rows_move_once(arrays, where, monkeypatch):
    moved, move = [], device.to_device

    def counted(values, to):
        moved.append(np.shape(values) if isinstance(values, np.ndarray) else ())
        return move(values, to)

    monkeypatch.setattr(device, "to_device", counted)

    om.logistic(*arrays, device=where).term_tests()

    assert moved.count(arrays[0].shape) == 1


@pytest.mark.parametrize(
    "values", [[2, 0, 2], [True, False], [0.5, 1.0], [-1, 1], [0, 256], [1.0, np.nan]]
)
def test_a_tensor_makes_the_column_that_its_array_would(values, tensor):
    found, expected = tensor_column(tensor(np.array(values))), to_column(np.array(values), "y")

    def spelled(labels):
        return [repr(labels.levels[code]) if code >= 0 else None for code in labels.codes]

    np.testing.assert_array_equal(found.values, expected.values)
    np.testing.assert_array_equal(found.missing(), expected.missing())
    assert spelled(found.as_labels) == spelled(expected.as_labels)


def test_what_cannot_go_to_a_device_is_refused(arrays, where, patients, tmp_path):
    patients.to_csv(tmp_path / "rows.csv")

    with pytest.raises(om.OddsmithError, match=r"sparse X .* Leave device out"):
        om.logistic(scipy.sparse.csr_array(arrays[0]), arrays[1], device=where)
    with pytest.raises(om.OddsmithError, match=r"does not fit in memory.* Leave device out"):
        om.logistic("ill ~ age", tmp_path / "rows.csv", memory="20kB", device=where)


@pytest.mark.parametrize(
    ("name", "message"),
    [("cuda:99", "Leave device out|needs the torch extra"), ("mps", 'must be "cpu", "cuda"')],
)
def test_a_device_that_is_not_there_is_an_error(name, message, arrays):
    with pytest.raises(om.OddsmithError, match=message):
        om.logistic(*arrays, device=name)
