"""Ridge softmax on images, text and embeddings, against scikit-learn, on one thread."""

import gzip
import sys
import tracemalloc
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax

import oddsmith as om
from benchmarks.harness import Row, first_call, limited_to, timed

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def fashion_mnist() -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, -1, header)

    pixels = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    return pixels / 255.0, read("train-labels-idx1-ubyte.gz", 8).astype(int)


def colour_fields(n: int = 50_000) -> tuple[np.ndarray, np.ndarray]:
    """Random 32 × 32 × 3 images in ten overlapping classes, with the 1/f spectrum of photos."""
    rng = np.random.default_rng(0)
    frequency = np.hypot(np.fft.fftfreq(32, 1 / 32)[:, None], np.arange(17))

    def fields(count: int) -> np.ndarray:
        noise = rng.standard_normal((count, 1, 32, 32), np.float32)
        noise = noise + 0.35 * rng.standard_normal((count, 3, 32, 32), np.float32)
        return np.fft.irfft2(np.fft.rfft2(noise) / (0.7 + frequency) ** 1.3).reshape(count, -1)

    patterns, y = fields(10), rng.integers(10, size=n)
    X = np.empty((n, 3_072), np.float32)
    for start in range(0, n, 1_000):
        labels = y[start : start + 1_000]
        values = fields(len(labels)) + 0.025 * patterns[labels]
        X[start : start + 1_000] = np.round(np.clip(0.5 + 2.5 * values, 0, 1) * 255) / 255
    return X, y


def embeddings(n: int = 20_000, p: int = 384, k: int = 100) -> tuple[np.ndarray, np.ndarray]:
    """Rows of unit length around a centre for each class, with a falling spectrum."""
    rng = np.random.default_rng(0)
    y, centres = rng.integers(k, size=n), rng.standard_normal((k, p)) / 5
    X = rng.standard_normal((n, p)) + centres[y]
    X /= np.arange(1, p + 1) ** 0.4
    X /= np.linalg.norm(X, axis=1)[:, None]
    return X.astype(np.float32), y


def topics(n: int = 12_000, p: int = 30_000, k: int = 20) -> tuple[Any, np.ndarray]:
    """Tf-idf rows of 120 words from Zipf's law. A twelfth come from the class's own vocabulary."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(0)
    y, frequencies = rng.integers(k, size=n), 1 / (np.arange(p) + 10)
    rows, words = (
        np.arange(120 * n) // 120,
        rng.choice(p, 120 * n, p=frequencies / frequencies.sum()),
    )
    words += (rng.random(len(words)) < 1 / 12) * 977 * (1 + y[rows])
    counts = sparse.csr_matrix((np.ones(len(rows)), (rows, words % p)), (n, p))
    return TfidfTransformer().fit_transform(counts), y


def objective(X: Any, y: np.ndarray, C: float, A: np.ndarray, b: np.ndarray) -> float:
    """The summed loss plus the penalty, in float64."""
    A = A - A.mean(axis=0, dtype=float)
    scores = np.vstack([X[at : at + 1_000] @ A.T + b for at in range(0, len(y), 1_000)])
    return float((A**2).sum() / (2 * C) - log_softmax(scores, axis=1)[np.arange(len(y)), y].sum())


def race(job: str, X: Any, y: np.ndarray, C: float = 1, **settings: Any) -> Row:
    """`settings` are the peer's, if its default call will not do."""
    from sklearn.linear_model import LogisticRegression

    options = {"ridge": 1 / (C * len(y)), "standardize": False, "threads": 1}
    tracemalloc.start()
    om.logistic(X, y, **options)
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    seconds, fit = first_call(om.logistic, X, y, **options)
    with limited_to(1):
        peer = LogisticRegression(C=C, **settings)
        peer_seconds, _ = timed(lambda: peer.fit(X, y), 1 if settings else 2)
    reached = objective(X, y, C, *fit.affine())
    to_beat = objective(X, y, C, peer.coef_, peer.intercept_)
    assert reached <= to_beat, (reached, to_beat)
    note = f"objective {reached:.3f} against {to_beat:.3f}; {peak:.2f} GB beside the data"
    name = f"scikit-learn {settings.get('solver', 'by default')}"
    return Row(f"Ridge softmax, {job}", seconds, name, peer_seconds, threads=1, note=note)


def run() -> Iterator[Row]:
    yield race("text, 12,000 × 30,000, 20 classes, C = 100", *topics(), 100)
    yield race("embeddings, 20,000 × 384, 100 classes, C = 10", *embeddings(), 10)
    converging = {"solver": "newton-cg", "max_iter": 1_000}
    if FASHION.exists():
        # At its default tolerance the peer stops 0.3% above the optimum.
        yield race("Fashion-MNIST, 60,000 × 784", *fashion_mnist(), tol=3e-5, **converging)
    else:
        print(
            "Debian's dataset-fashion-mnist is not installed, so it is left out.", file=sys.stderr
        )
    yield race("50,000 × 3,072, 10 classes", *colour_fields(), **converging)
