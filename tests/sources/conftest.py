"""Every place that rows can be kept in, behind one call."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="package")
def client():
    distributed = pytest.importorskip("distributed")
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address="127.0.0.1:0",
        silence_logs=50,
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def strict_torch(monkeypatch):
    """Make tensors on the CPU as strict as those on a GPU.

    They refuse to mix with NumPy, and with any tensor that was made without naming a device.
    """
    torch = pytest.importorskip("torch")
    pytest.importorskip("array_api_compat")

    def refuse(*arguments, **options):
        raise TypeError("A tensor was handed to NumPy.")

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    with torch.device("meta"):
        yield torch


@pytest.fixture(scope="session")
def patients():
    """Sorted by age, with gaps, and with a level that only the last rows have."""
    rng, n = np.random.default_rng(0), 1_500
    data = pd.DataFrame(
        {
            "age": np.sort(rng.uniform(20, 80, n)),
            "dose": rng.lognormal(size=n),
            "ward": rng.choice(["north", "south", "east", "west", "upper"], n),
            "stage": rng.integers(1, 4, n),
            "smoker": rng.random(n) < 0.3,
            "count": rng.integers(0, 4, n),
            "spread": rng.uniform(0.5, 2, n),
            "exposure": rng.normal(0, 0.3, n),
            "site": rng.integers(0, 40, n),
        }
    )
    data.loc[n - 90 :, "ward"] = "annex"
    risk = (data.age - 50) / 25 + 0.5 * (data.ward == "south") - 0.2 * data.dose
    data["ill"] = np.where(risk + rng.logistic(size=n) > 0, "yes", "no")
    data["grade"] = np.array(["a", "b", "c"])[np.digitize(risk + rng.logistic(size=n), [-1, 1])]
    data["score"] = 100 + 3 * risk + rng.normal(size=n)
    data["tries"] = data["count"] + rng.integers(1, 5, n)
    data["months"] = 12 * data.age
    data["year"] = 2000 + data.age / 10
    data["marker"] = ((data.grade == "c") & (data.ill == "yes") & (rng.random(n) < 0.2)) * 1.0
    data.loc[rng.choice(n, 40), "dose"] = np.nan
    data.loc[rng.choice(n, 25), "ward"] = None
    return data


@dataclass
class Place:
    name: str
    request: pytest.FixtureRequest
    numbers = count()

    def keep(self, data):
        """Return what to pass for `data`, and the options that go with it."""
        if self.name == "dask":
            self.request.getfixturevalue("client")
            import dask.dataframe as dd

            return dd.from_pandas(data, npartitions=3), {}
        if self.name in ("torch:cpu", "cuda"):
            torch = self.request.getfixturevalue("strict_torch")
            if self.name == "cuda" and not torch.cuda.is_available():
                pytest.skip("There is no GPU.")
            return data, {"device": self.name}
        path = self.request.getfixturevalue("tmp_path") / f"rows{next(self.numbers)}.csv"
        data.to_csv(path, index=False)
        return path, {"memory": "20kB"}

    @property
    def is_partitioned(self):
        return self.name in ("disk", "dask")


@pytest.fixture(params=["disk", "dask", "torch:cpu", "cuda"])
def place(request):
    return Place(request.param, request)


@pytest.fixture(scope="session")
def assert_same_fit():
    def check(found, expected, rtol=1e-8):
        for name in ("formula", "dropped_rows", "aliased", "infinite"):
            assert getattr(found, name) == getattr(expected, name), name
        assert found.coef.index.equals(expected.coef.index)
        model, truth = found.model, expected.model
        assert (model.classes is None) or model.classes.coded == truth.classes.coded
        scale = np.abs(expected.coef.to_numpy())
        slack = rtol * scale[np.isfinite(scale)].mean() * 1e-2  # for estimates near zero
        np.testing.assert_allclose(found.coef, expected.coef, rtol=rtol, atol=slack)
        names = ["n", "loglik", "null_loglik", "k", "aic", "bic", "se"]
        for name in names:
            try:
                wanted = getattr(expected, name)
            except ValueError:  # this kind of fit has no such figure
                continue
            np.testing.assert_allclose(getattr(found, name), wanted, rtol=rtol, err_msg=name)

    return check
