"""Multiple imputation by chained equations (van Buuren and Groothuis-Oudshoorn 2011).

A chain starts from random observed values. It then visits each column with gaps in turn, regresses
it on all the others over the rows where it is known, and redraws the gaps:

- Numbers, by predictive mean matching. With A = X'X + I and b = inv(A) X'y, draw
  s^2 = RSS / chi-square and b* ~ N(b, s^2 inv(A)). A gap takes the value of one of the five rows
  whose x'b is nearest its own x'b*. The ridge, one row's worth, makes collinear columns harmless.
- Labels, from a logit whose coefficients are drawn about their estimates. Light extra rows, with
  every class on both sides of every column, rule out separation (White, Daniel and Royston 2010).

So every imputed value is one that some row has, and the result names that row: its donor.

On a small table the cost is that of calling NumPy, so chains advance in batches, as the first axis
of each array. Batches depend on the table's size alone, and each has its own random stream.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oddsmith.design.columns import Column
from oddsmith.engine.data.block import Block, row_slices
from oddsmith.engine.data.matrix import DesignMatrix
from oddsmith.engine.data.sources import MemorySource
from oddsmith.engine.data.threads import in_order
from oddsmith.engine.families.logit import Logit
from oddsmith.engine.progress import quietly, report_progress
from oddsmith.engine.solvers.solve import solve
from oddsmith.model.imputation.regressors import Regressor, spans_of

ROUNDS = 10
_DONORS = 5
_MOST_CHAINS, _BATCH_NUMBERS = 10, 250_000  # in a batch; more would leave cores idle
# Fitted values are compared as whole numbers, so that equal rows tie however BLAS rounds them.
_RESOLUTION, _CHAIN_GAP = 2.0**30, 2**48


@dataclass(frozen=True)
class _Target:
    """A column with gaps."""

    regressor: Regressor
    own: slice  # of the regressors' columns
    others: np.ndarray
    known: np.ndarray  # rows
    gaps: np.ndarray
    codes: np.ndarray | None  # of the known rows, for labels


def draw_donors(
    columns: Sequence[Column], regressors: list[Regressor], count: int, seed: int, threads: int
) -> list[np.ndarray]:
    """For each column, the row that fills each of its gaps in each completion: (count, gaps)."""
    coded = [regressor(column) for regressor, column in zip(regressors, columns, strict=True)]
    X = np.vstack([np.ones(coded[0].shape[1]), *coded])
    targets = {}
    for at, (regressor, own) in enumerate(zip(regressors, spans_of(regressors, 1), strict=True)):
        if (is_gap := columns[at].missing()).any():
            known, others = np.flatnonzero(~is_gap), np.delete(np.arange(len(X)), own)
            codes = regressor.codes(columns[at])[known] if regressor.width > 1 else None
            targets[at] = _Target(regressor, own, others, known, np.flatnonzero(is_gap), codes)
    batches = row_slices(count, int(np.clip(_BATCH_NUMBERS // X.size, 1, _MOST_CHAINS)))
    streams = np.random.default_rng(seed).spawn(len(batches))

    def run(number: int) -> list[np.ndarray]:
        size = batches[number].stop - batches[number].start
        with quietly():
            return _run_chains(X, list(targets.values()), size, streams[number])

    found = []
    report_progress(f"Imputing: 0 of {count:,} completions", 0)
    for batch, donors in zip(batches, in_order(run, range(len(batches)), threads), strict=True):
        found.append(donors)
        report_progress(f"Imputing: {batch.stop:,} of {count:,} completions", batch.stop / count)
    drawn = dict(zip(targets, map(np.concatenate, zip(*found, strict=True)), strict=True))
    return [drawn.get(at, np.zeros((count, 0), int)) for at in range(len(columns))]


def _run_chains(
    given: np.ndarray, targets: list[_Target], size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    X = np.repeat(given[None], size, axis=0)  # (chains, columns, rows)

    def put(target: _Target, donors: np.ndarray) -> np.ndarray:
        X[:, target.own, target.gaps] = given[target.own][:, donors].swapaxes(0, 1)
        return donors

    donors = [put(t, rng.choice(t.known, (size, len(t.gaps)))) for t in targets]
    gram = X @ X.mT
    starts: list[list[np.ndarray | None]] = [[None] * size for _ in targets]
    for _ in range(ROUNDS if len(targets) > 1 else 1):  # a lone column's model never changes
        for at, target in enumerate(targets):
            if target.codes is None:
                drawn = _match_means(X, gram, target, rng)
            else:
                drawn = _draw_labels(X, target, starts[at], rng)
            donors[at] = put(target, target.known[drawn])
            gram[:, target.own] = X[:, target.own] @ X.mT
            gram[:, :, target.own] = gram[:, target.own].mT
    return donors


def _match_means(
    X: np.ndarray, gram: np.ndarray, target: _Target, rng: np.random.Generator
) -> np.ndarray:
    (size, width, _), own, others = X.shape, target.own.start, target.others
    at_gaps, order = X[:, :, target.gaps], np.append(others, own)
    products = (gram - at_gaps @ at_gaps.mT)[:, order[:, None], order] + np.eye(width)
    products[:, -1, -1] -= 1 - 1e-6  # y takes no ridge, but for enough to survive an exact fit
    # With y last, the factor's last row holds inv(L) X'y, and then the root of the RSS.
    lower = np.linalg.cholesky(products)
    df = max(len(target.known) - len(others), 1)
    noise = rng.standard_normal((size, width - 1)) / np.sqrt(rng.chisquare(df, (size, 1)))
    sides = np.stack([lower[:, -1, :-1], lower[:, -1, :-1] + lower[:, -1, -1:] * noise], axis=2)
    coef = np.zeros((size, 2, width))
    coef[:, :, others] = np.linalg.solve(lower[:, :-1, :-1].mT, sides).mT
    return nearest((coef[:, :1] @ X)[:, 0, target.known], (coef[:, 1:] @ at_gaps)[:, 0], rng)


def nearest(offered: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each wanted value, (chains, k), the place of one of the nearest offered, (chains, n)."""
    (size, n), chains = offered.shape, np.arange(len(offered))[:, None]
    count, reach = min(_DONORS, n), _CHAIN_GAP // 8

    def keys(values: np.ndarray) -> np.ndarray:
        """Chains lie far apart on one line, so that one search serves them all."""
        whole = np.rint(values * _RESOLUTION).clip(-reach, reach).astype(np.int64)
        return whole + chains * _CHAIN_GAP

    # Ties keep the rows' order, whichever way the processor's sort would leave them.
    offered, wanted = keys(offered), keys(wanted)
    order = offered.argsort(axis=1, kind="stable")
    ends = np.full(count, _CHAIN_GAP)
    line = np.concatenate([-ends, offered[chains, order].ravel(), size * ends])
    after = line.searchsorted(wanted)
    # The nearest make a run, which moves right for each pair of its possible ends that says so.
    first = after - count
    for step in range(count):
        first += line[after - count + step] + line[after + step] < 2 * wanted
    place = first + rng.integers(count, size=wanted.shape)
    # Rows that tie, as those of one category do, are all donors. They are resampled first, since
    # their own distribution is uncertain too (Rubin and Schenker's approximate Bayesian bootstrap).
    if (line[count + 1 : -count] == line[count : -count - 1]).any():
        low = line.searchsorted(line[place])
        tied = line.searchsorted(line[place], side="right") - low
        place = low + (rng.random(len(line))[low + rng.integers(tied)] * tied).astype(int)
    return order.ravel()[place - count]


def _draw_labels(
    X: np.ndarray, target: _Target, starts: list[np.ndarray | None], rng: np.random.Generator
) -> np.ndarray:
    assert target.codes is not None
    family, columns, n = Logit(target.regressor.width), target.others[1:], len(target.known)
    p, n_classes = len(columns), target.regressor.width
    extra = np.repeat(np.vstack([np.eye(p), -np.eye(p)]), n_classes, axis=0)
    y = np.concatenate([target.codes, np.tile(np.arange(n_classes), 2 * p)]).astype(np.int16)
    weights = np.concatenate([np.ones(n), np.full(len(extra), (p + 1) / len(extra))])
    example = np.unique(target.codes, return_index=True)[1]
    drawn = np.empty((len(X), len(target.gaps)), int)
    for chain, values in enumerate(X):
        values = values[columns].T
        matrix = DesignMatrix.of(np.vstack([values[target.known], extra]), intercept=True)
        source = MemorySource(Block(matrix, y, weights))
        fit = solve(source, family, intercept=True, start=starts[chain])
        assert fit.root is not None
        starts[chain], noise = fit.coef, fit.root @ rng.standard_normal(fit.root.shape[1])
        coef = fit.coef + noise.reshape(fit.coef.shape)
        shares = family.mean(coef[:, :1] + coef[:, 1:] @ values[target.gaps].T, None)
        drawn[chain] = (rng.random(len(target.gaps)) > shares.cumsum(axis=0)[:-1]).sum(axis=0)
    return example[drawn]
