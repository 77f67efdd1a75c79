"""Lasso paths, sparse fits and cross-validation, against the fastest peer, on one thread.

Each peer runs in a process of its own that is stopped at a deadline. Our objective must not be
above the fastest one's. Tolerances are the defaults, but for skglm's, which is absolute and so
must shrink with the penalty.
"""

import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit

import oddsmith as om
from benchmarks.harness import Row, first_call, installed, limited_to, timed

Fitted = tuple[float, np.ndarray]  # seconds, and for each strength the intercept and coefficients

GLMNET = """
suppressMessages(library(glmnet))
read <- function(name, kind = "double") readBin(name, kind, file.size(name))
y <- read("y"); lambda <- read("strengths"); size <- read("size")
X <- if (file.exists("indptr")) {
  new("dgCMatrix", i = read("indices", "integer"), p = read("indptr", "integer"),
      x = read("data"), Dim = as.integer(size[1:2]))
} else matrix(read("data"), size[1])
glmnet.control(fdev = 0)  # the whole path
seconds <- Inf
for (run in seq_len(size[4])) seconds <- min(seconds, system.time(
  fit <- glmnet(X, y, "binomial", alpha = size[3], lambda = lambda, standardize = FALSE)
)[["elapsed"]])
writeBin(c(seconds, as.vector(coef(fit))), "result")
"""


def correlated(n: int = 100_000, p: int = 500) -> tuple[np.ndarray, np.ndarray]:
    """Standardised AR(1) columns, a tenth of which have an effect."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((p, n))
    for j in range(1, p):
        X[j] = 0.6 * X[j - 1] + 0.8 * X[j]
    X = np.ascontiguousarray(X.T)
    X -= X.mean(axis=0)
    X /= X.std(axis=0)
    coef = rng.standard_normal(p) * (rng.random(p) < 0.1) * 1.5 / np.sqrt(p / 10)
    return X, (rng.random(n) < expit(X @ coef - 1)).astype(int)


def documents(n: int = 200_000, p: int = 100_000) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Tf-idf rows of unit length: about 80 words each, from Zipf's law and one of 50 topics."""
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(n, dtype=np.int32), 1 + rng.poisson(rng.gamma(3, 80 / 3, n)))
    shares = 1 / (np.arange(p) + 3.0)
    words = rng.choice(p, len(rows), p=shares / shares.sum())
    own_words = rng.integers(p // 10, size=(50, 500))
    is_topical = (rng.random(len(rows)) < 0.3) & (words < 500)
    words[is_topical] = own_words[rows[is_topical] % 50, words[is_topical]]
    X = sparse.csr_matrix((np.ones(len(rows)), (rows, words.astype(np.int32))), (n, p))
    X.data = (1 + np.log(X.data)) * np.log(n / (1 + np.bincount(X.indices)))[X.indices]
    X.data /= np.repeat(np.sqrt(np.add.reduceat(X.data**2, X.indptr[:-1])), np.diff(X.indptr))
    eta = X @ (rng.standard_normal(p) * (rng.random(p) < 0.1))
    return X, (rng.random(n) < expit(3 * (eta - eta.mean()) / eta.std())).astype(int)


@dataclass(frozen=True)
class Job:
    X: Any
    y: np.ndarray
    strengths: np.ndarray
    is_lasso: bool
    deadline: float  # seconds allowed to each peer
    repeats: int = 1

    def objective(self, coef: np.ndarray, strength: float) -> float:
        eta, slopes = self.X @ coef[1:] + coef[0], coef[1:]
        penalty = np.abs(slopes).sum() if self.is_lasso else slopes @ slopes / 2
        return float(np.mean(np.logaddexp(0, eta) - eta * self.y) + strength * penalty)


def glmnet(job: Job) -> Fitted:
    arrays = {"y": job.y * 1.0, "strengths": job.strengths}
    arrays["size"] = np.array([*job.X.shape, job.is_lasso, job.repeats], float)
    if sparse.issparse(job.X):
        X = job.X.tocsc()
        arrays |= {"data": X.data, "indices": X.indices, "indptr": X.indptr}
    else:
        arrays["data"] = job.X.ravel(order="F")
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            array.tofile(Path(folder, name))
        subprocess.run(["Rscript", "-e", GLMNET], cwd=folder, check=True, timeout=job.deadline + 5)
        result = np.fromfile(Path(folder, "result"))
    return float(result[0]), result[1:].reshape(len(job.strengths), -1)


def skglm(job: Job) -> Fitted:
    from skglm import SparseLogisticRegression

    X = job.X.tocsc() if sparse.issparse(job.X) else np.asfortranarray(job.X)
    SparseLogisticRegression(alpha=1e-4).fit(X[:200, :50], job.y[:200])  # compiles it, untimed
    model = SparseLogisticRegression(warm_start=len(job.strengths) > 1)
    return one_by_one(
        job, lambda alpha: model.set_params(alpha=alpha, tol=min(1e-4, alpha / 100)).fit(X, job.y)
    )


def liblinear(job: Job) -> Fitted:
    from sklearn.linear_model import LogisticRegression

    # For a ridge, the dual is the faster of its two solvers.
    model = LogisticRegression(
        solver="liblinear", l1_ratio=float(job.is_lasso), dual=not job.is_lasso
    )
    n = len(job.y)
    return one_by_one(
        job, lambda strength: model.set_params(C=1 / (n * strength)).fit(job.X, job.y)
    )


def one_by_one(job: Job, fit: Callable[[float], Any]) -> Fitted:
    def path() -> np.ndarray:
        return np.array([np.append(m.intercept_, m.coef_) for m in map(fit, job.strengths)])

    return timed(path, job.repeats)


def on_one_thread(peer: Callable[[Job], Fitted], job: Job) -> Fitted:
    import_module(MODULES[peer])  # the limit reaches only the libraries that are loaded
    with limited_to(1), warnings.catch_warnings(action="ignore"):
        return peer(job)


MODULES = {glmnet: "subprocess", liblinear: "sklearn.linear_model", skglm: "skglm"}


def attempt(peer: Callable[[Job], Fitted], job: Job) -> Fitted | None:
    """None if the peer does not finish in time. Starting up and compiling get time of their own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(on_one_thread, (peer, job)).get(job.deadline + 20)
        except (multiprocessing.TimeoutError, subprocess.TimeoutExpired):
            return None


def is_available(peer: Callable[[Job], Fitted]) -> bool:
    if peer is not glmnet:
        return installed(MODULES[peer].split(".")[0])
    check = ["Rscript", "-e", "library(glmnet)"]
    if shutil.which("Rscript") and subprocess.run(check, capture_output=True).returncode == 0:
        return True
    print("R's glmnet is not installed, so it is left out.", file=sys.stderr)
    return False


def race(name: str, seconds: float, fit: om.Fit, job: Job, peers: list[Any], at: int = 0) -> Row:
    """`fit` is ours at the strength in position `at`."""
    results, notes = {}, []
    for peer in filter(is_available, peers):
        if found := attempt(peer, job):
            results[peer.__name__] = found
            notes.append(f"{peer.__name__} {found[0]:.3g} s")
            job = replace(job, deadline=min(job.deadline, found[0] * job.repeats))
        else:
            notes.append(f"{peer.__name__} stopped, as slower")
    if not results:
        return Row(name, seconds, threads=1, note=", ".join(notes))
    fastest = min(results, key=lambda peer: results[peer][0])
    peer_seconds, their_coef = results[fastest]
    ours, theirs = (
        job.objective(c, job.strengths[at]) for c in (fit.coef.to_numpy(), their_coef[at])
    )
    assert ours <= theirs * (1 + 1e-12), (name, ours, theirs)
    note = f"{', '.join(notes)}; objective {ours:.10f} against {theirs:.10f}"
    return Row(name, seconds, fastest, peer_seconds, threads=1, note=note)


def lasso_path() -> Row:
    X, y = correlated()
    seconds, fit = first_call(om.logistic, X, y, lasso="bic", threads=1, processes=2)
    path = fit.penalty_path()
    assert len(path) == 100
    job, peers = Job(X, y, path.lasso.to_numpy(), True, 60), [glmnet, skglm]
    name = "Lasso path of 100 values, 100,000 × 500"
    return race(name, seconds, fit, job, peers, int(path.chosen.argmax()))


def sparse_fit(X: sparse.csr_matrix, y: np.ndarray, kind: str, C: float = 1) -> Row:
    (n, p), strength = X.shape, 1 / (C * len(y))
    options = {kind: strength, "standardize": False, "threads": 1}
    seconds, fit = first_call(om.logistic, X, y, **options)
    job = Job(X, y, np.array([strength]), kind == "lasso", 60, 3 if n < 100_000 else 1)
    name = f"Sparse {kind}, C = {C}, text-like, {n:,} × {p:,}"
    peers = [liblinear, glmnet, *[skglm] * job.is_lasso]  # skglm's estimator has no ridge
    if job.repeats == 1:
        return race(name, seconds, fit, job, peers)
    row = race(name, timed(lambda: om.logistic(X, y, **options), job.repeats)[0], fit, job, peers)
    return replace(row, note=f"all warm; our first call takes {seconds:.3g} s; {row.note}")


def cities(n: int, rng: np.random.Generator) -> pd.DataFrame:
    """A rare outcome, one number that matters, and 700 cities of very uneven size that do not."""
    sizes, x = 1 / np.arange(1, 701), rng.standard_normal(n)
    city = pd.Series(rng.choice(700, n, p=sizes / sizes.sum())).map("c{}".format)
    return pd.DataFrame({"x": x, "city": city, "y": x + rng.logistic(size=n) > 3})


def ridge_by_cross_validation() -> Row:
    """The peer gets a sparse matrix, ready made, on which it is fastest."""
    from sklearn.linear_model import LogisticRegressionCV
    from sklearn.metrics import log_loss

    rows = cities(32_000, np.random.default_rng(0))
    train, test = rows[:16_000], rows[16_000:]
    test = test[test.city.isin(train.city)]
    X = sparse.csr_matrix(pd.get_dummies(rows[["x", "city"]]).to_numpy(float))
    seconds, fit = first_call(om.logistic, "y ~ x + city", train, ridge="cv", threads=1)
    with limited_to(1), warnings.catch_warnings(action="ignore"):
        peer, given = LogisticRegressionCV(cv=10, scoring="neg_log_loss"), X[:16_000]
        peer_seconds, _ = timed(lambda: peer.fit(given, train.y))
    shares = fit.predict_proba(test), peer.predict_proba(X[test.index])
    note = "log loss on new rows {:.4f} against {:.4f}".format(
        *(log_loss(test.y, s) for s in shares)
    )
    name = "Ridge by 10-fold cross-validation, 16,000 rows, 700 levels"
    return Row(name, seconds, "LogisticRegressionCV", peer_seconds, threads=1, note=note)


def run() -> Iterator[Row]:
    yield lasso_path()
    X, y = documents()
    yield sparse_fit(X, y, "ridge")
    yield sparse_fit(X, y, "lasso")
    X, y = documents(5_000, 10_000)
    yield sparse_fit(X, y, "lasso")
    yield sparse_fit(X, y, "lasso", C=10)
    if installed("sklearn"):
        yield ridge_by_cross_validation()
