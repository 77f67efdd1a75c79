"""Ridge softmax on images, against scikit-learn's fastest solver that converges, on one thread."""

import gzip
import sys
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

import oddsmith as om
from benchmarks.harness import Row, limited_to, timed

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


def objective(X: np.ndarray, y: np.ndarray, A: np.ndarray, b: np.ndarray) -> float:
    """The summed loss plus the penalty of C=1, in float64."""
    A = A - A.mean(axis=0, dtype=float)
    scores = np.vstack([part @ A.T + b for part in np.array_split(X, 50)])
    return float((A**2).sum() / 2 - log_softmax(scores, axis=1)[np.arange(len(y)), y].sum())


def ours(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return om.logistic(X, y, ridge=1 / len(y), standardize=False, threads=1).affine()


def theirs(X: np.ndarray, y: np.ndarray, tol: float) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.linear_model import LogisticRegression

    with limited_to(1):
        model = LogisticRegression(C=1, solver="newton-cg", tol=tol, max_iter=1_000).fit(X, y)
    return model.coef_, model.intercept_


def race(job: str, X: np.ndarray, y: np.ndarray, target: float, tol: float = 1e-4) -> Row:
    tracemalloc.start()
    ours(X, y)
    peak = (tracemalloc.get_traced_memory()[1] + X.nbytes) / 1e9
    tracemalloc.stop()
    seconds, our_fit = timed(lambda: ours(X, y), 3)
    peer_seconds, their_fit = timed(lambda: theirs(X, y, tol), 1)
    reached, to_beat = objective(X, y, *our_fit), objective(X, y, *their_fit)
    assert reached <= to_beat, (reached, to_beat)
    note = f"objective {reached:.3f} against {to_beat:.3f}; {peak:.2f} GB with the data"
    return Row(job, seconds, "scikit-learn newton-cg", peer_seconds, target, 1, note=note)


def run() -> Iterator[Row]:
    if FASHION.exists():
        # At its default tolerance the peer stops 0.3% above the optimum; at 1e-5 it passes ours.
        yield race("Ridge softmax, Fashion-MNIST, 60,000 × 784", *fashion_mnist(), 20, tol=3e-5)
    else:
        print(
            "Debian's dataset-fashion-mnist is not installed, so it is left out.", file=sys.stderr
        )
    yield race("Ridge softmax, 50,000 × 3,072, 10 classes", *colour_fields(), 10)
