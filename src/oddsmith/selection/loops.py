"""The twins of `steps.py` for numba: plain loops over rows held in memory, with no allocation."""

import math
from typing import NamedTuple

import numpy as np

from oddsmith.selection.rows import ANCHOR_EDGE, EDGE, cell_excess


class DenseRows(NamedTuple):
    """With K classes, coefficient `j * (K - 1) + c` is that of column j for class c + 1."""

    columns: np.ndarray  # (p + 1, n); the last is zero, to pad tiles with
    counts: np.ndarray  # (K, n): each row's weight under its class; or (1, n), the response
    weights: np.ndarray
    offset: np.ndarray
    negligible: float
    # By slot, each (K, n):
    p: np.ndarray  # for least squares, the residuals
    anchor: np.ndarray
    # Scratch:
    change: np.ndarray  # (K, n)
    per_row: np.ndarray  # (n,)
    scaled: np.ndarray  # (3, n)
    used: np.ndarray  # (p + 4,) positions
    factors: np.ndarray  # (p + 4,)
    tile: np.ndarray  # (3, 4)


def assign(target: np.ndarray, source: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


def subtract_scaled(target: np.ndarray, vector: np.ndarray, factor: float) -> None:
    for i in range(len(target)):
        target[i] -= factor * vector[i]


def subtract_squares(target: np.ndarray, vector: np.ndarray, factor: float) -> None:
    for i in range(len(target)):
        target[i] -= factor * vector[i] * vector[i]


def subtract_pivots(
    target: np.ndarray, pivots: np.ndarray, weights: np.ndarray, count: int, column: int
) -> None:
    for k in range(0, count - 3, 4):
        a, b, c, d = pivots[k], pivots[k + 1], pivots[k + 2], pivots[k + 3]
        by_a, by_b = weights[k] * a[column], weights[k + 1] * b[column]
        by_c, by_d = weights[k + 2] * c[column], weights[k + 3] * d[column]
        for i in range(len(target)):
            target[i] -= by_a * a[i] + by_b * b[i] + by_c * c[i] + by_d * d[i]
    for k in range(count - count % 4, count):
        a, by_a = pivots[k], weights[k] * pivots[k, column]
        for i in range(len(target)):
            target[i] -= by_a * a[i]


def sum_of_squares(vector: np.ndarray) -> float:
    return _dot(vector, vector)


def pick(
    target: np.ndarray, role: np.ndarray, solved: np.ndarray, held: np.ndarray, less: float
) -> None:
    for i in range(len(target)):
        chosen = solved[i] if role[i] == 2 else held[i] if role[i] == 1 else 0.0
        target[i] = chosen - less * held[i]


def wald_by_unit(
    target: np.ndarray, starts: np.ndarray, role: np.ndarray, coef: np.ndarray, variance: np.ndarray
) -> None:
    width, first = len(target), starts[0]
    if starts[width] - first == width:  # one column each, which vectorises
        role, coef, variance = role[first:], coef[first:], variance[first:]
        for i in range(width):
            wald = coef[i] * coef[i] / variance[i]
            target[i] = wald if (role[i] == 2) & (wald > 0) else 0.0
        return
    for unit in range(width):
        target[unit] = 0.0
        for i in range(starts[unit], starts[unit + 1]):
            wald = coef[i] * coef[i] / variance[i]
            target[unit] += wald if (role[i] == 2) & (wald > 0) else 0.0


def sweep_at_once(
    matrix: np.ndarray, coef: np.ndarray, role: np.ndarray, most: float
) -> tuple[float, float]:
    return np.inf, 0.0  # compiled, a column at a time is as fast


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


def _fill(target: np.ndarray, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


def _predict(rows: DenseRows, coef: np.ndarray) -> None:
    """Write the predictors to `change`, under the baseline's zeros, skipping zero coefficients."""
    n_classes, width = rows.counts.shape[0], rows.columns.shape[0] - 1
    m, used, factors = max(n_classes - 1, 1), rows.used, rows.factors
    _fill(rows.change[0], 0.0)
    for which in range(m):
        count, out = 0, rows.change[n_classes - m + which]
        for j in range(width):
            used[count], factors[count] = j, coef[j * m + which]
            count += factors[count] != 0
        for spare in range(count, count + 4):
            used[spare], factors[spare] = width, 0.0
        _fill(out, 0.0)
        for k in range(0, count, 4):
            a, b = rows.columns[used[k]], rows.columns[used[k + 1]]
            c, d = rows.columns[used[k + 2]], rows.columns[used[k + 3]]
            by_a, by_b, by_c, by_d = factors[k], factors[k + 1], factors[k + 2], factors[k + 3]
            for i in range(len(out)):
                out[i] += by_a * a[i] + by_b * b[i] + by_c * c[i] + by_d * d[i]


def weigh(rows: DenseRows, slot: int, coef: np.ndarray) -> tuple[float, float]:
    n_classes, n = rows.counts.shape
    eta, p = rows.change, rows.p[slot]
    _predict(rows, coef)
    if n_classes == 1:
        for i in range(n):
            p[0, i] = eta[0, i] - rows.counts[0, i]
        rss = _dot(p[0], p[0])
        return rss, rss
    loss, left_out = 0.0, 0.0
    for i in range(n):
        top = 0.0
        for c in range(1, n_classes):
            eta[c, i] += rows.offset[i]
            top = max(top, eta[c, i])
        total, kept = 0.0, 0.0
        for c in range(n_classes):
            p[c, i] = math.exp(eta[c, i] - top)
            total += p[c, i]
            loss += rows.counts[c, i] * (top - eta[c, i])
        for c in range(n_classes):
            if rows.counts[c, i] == 0 and rows.weights[i] * p[c, i] < rows.negligible * total:
                p[c, i] = 0.0
            kept += p[c, i]
        for c in range(n_classes):
            p[c, i] /= kept
        loss += rows.weights[i] * math.log(kept)
        left_out += rows.weights[i] * (total / kept - 1)
    return 2 * loss, 2 * (loss + left_out)


def _tile(rows: DenseRows, first: int) -> None:
    """Multiply the three scaled columns by four others: twelve sums fill the registers."""
    u, v, w = rows.scaled[0], rows.scaled[1], rows.scaled[2]
    a, b = rows.columns[rows.used[first]], rows.columns[rows.used[first + 1]]
    c, d = rows.columns[rows.used[first + 2]], rows.columns[rows.used[first + 3]]
    ua = ub = uc = ud = va = vb = vc = vd = wa = wb = wc = wd = 0.0
    for i in range(len(u)):
        ua, va, wa = ua + u[i] * a[i], va + v[i] * a[i], wa + w[i] * a[i]
        ub, vb, wb = ub + u[i] * b[i], vb + v[i] * b[i], wb + w[i] * b[i]
        uc, vc, wc = uc + u[i] * c[i], vc + v[i] * c[i], wc + w[i] * c[i]
        ud, vd, wd = ud + u[i] * d[i], vd + v[i] * d[i], wd + w[i] * d[i]
    tile = rows.tile
    tile[0, 0], tile[0, 1], tile[0, 2], tile[0, 3] = ua, ub, uc, ud
    tile[1, 0], tile[1, 1], tile[1, 2], tile[1, 3] = va, vb, vc, vd
    tile[2, 0], tile[2, 1], tile[2, 2], tile[2, 3] = wa, wb, wc, wd


def _write_gram(rows: DenseRows, count: int, one: int, other: int, matrix: np.ndarray) -> None:
    """Write the Gram matrix of the used columns, under `per_row`, for one pair of classes."""
    m = max(rows.counts.shape[0] - 1, 1)
    for top in range(0, count, 3):
        for k in range(3):
            scaled, column = rows.scaled[k], rows.columns[rows.used[top + k]]
            for i in range(len(scaled)):
                scaled[i] = rows.per_row[i] * column[i]
        for left in range(top, count, 4):
            _tile(rows, left)
            for k in range(min(3, count - top)):
                for j in range(min(4, count - left)):
                    a, b, entry = rows.used[top + k] * m, rows.used[left + j] * m, rows.tile[k, j]
                    matrix[a + one, b + other] = matrix[b + other, a + one] = entry
                    matrix[b + one, a + other] = matrix[a + other, b + one] = entry


def differentiate(
    rows: DenseRows, slot: int, role: np.ndarray, gradient: np.ndarray, matrix: np.ndarray
) -> None:
    n_classes, n = rows.counts.shape
    m, width, p = max(n_classes - 1, 1), rows.columns.shape[0] - 1, rows.p[slot]
    per_row, count = rows.per_row, 0
    for j in range(width):
        rows.used[count] = j
        count += role[j * m] != 0
    for spare in range(count, count + 4):
        rows.used[spare] = width
    _fill(gradient, 0.0)
    for j in range(len(gradient)):
        _fill(matrix[j], 0.0)
    for one in range(m):
        own = n_classes - m + one
        for i in range(n):
            per_row[i] = rows.weights[i] * p[own, i] - (n_classes > 1) * rows.counts[own, i]
        for k in range(count):
            gradient[rows.used[k] * m + one] = _dot(per_row, rows.columns[rows.used[k]])
        for other in range(one, m):
            _fill(per_row, -1.0 if n_classes == 1 else 0.0)
            for c in range(n_classes):
                # The other classes are summed, since 1 - p would lose its digits.
                sign = -1.0 * (c != own) if other == one else 1.0 * (c == other + 1)
                for i in range(n if sign != 0 else 0):
                    per_row[i] += sign * rows.weights[i] * p[own, i] * p[c, i]
            _write_gram(rows, count, one, other, matrix)


def _reach(rows: DenseRows, slot: int, step: np.ndarray, edge: float) -> float:
    """Write x to `change`; return how many times it overshoots the way from anchor to edge."""
    n_classes, n = rows.counts.shape
    mean, reach = rows.per_row, 0.0
    _predict(rows, step)
    _fill(mean, 0.0)
    for c in range(1, n_classes):
        x, p = rows.change[c], rows.p[slot, c]
        for i in range(n):
            mean[i] += p[i] * x[i]
    for c in range(n_classes):
        x, p, anchor, beyond = rows.change[c], rows.p[slot, c], rows.anchor[slot, c], 0
        for i in range(n):
            x[i] = (x[i] - mean[i]) * (p[i] > 0)
            beyond += x[i] < edge
        for i in range(n if beyond > 0 else 0):
            if x[i] < edge:
                reach = max(reach, (anchor[i] - x[i]) / (anchor[i] - edge))
    return reach


def _excess(rows: DenseRows, slot: int, share: float) -> float:
    total = 0.0
    for c in range(rows.counts.shape[0]):
        x, p, anchor = rows.change[c], rows.p[slot, c], rows.anchor[slot, c]
        for i in range(len(x)):
            total += rows.weights[i] * p[i] * cell_excess(anchor[i] + share * (x[i] - anchor[i]))
    return total


def set_anchor(rows: DenseRows, slot: int, step: np.ndarray) -> float:
    for c in range(rows.counts.shape[0]):
        _fill(rows.anchor[slot, c], 0.0)
    if _reach(rows, slot, step, ANCHOR_EDGE) > 1:
        return np.inf
    for c in range(rows.counts.shape[0]):
        assign(rows.anchor[slot, c], rows.change[c])
    return _excess(rows, slot, 1.0)


def certify(rows: DenseRows, slot: int, step: np.ndarray) -> tuple[float, float]:
    share = 1 / max(_reach(rows, slot, step, EDGE), 1.0)
    return share, _excess(rows, slot, share)
