/* Full Newton steps on a small block, where each call from Python would cost more than a step.
 *
 * There are no safeguards here. At the first step that needs one, the last good point is returned,
 * and solvers/newton.py carries on from it. */

#include <math.h>

#include "row_pass.h"

enum { MOST_STEPS = 40 };

INLINE double dot(const double *a, const double *b, int64_t length) {
    vec sums = {0};
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES) sums += load(a + i) * load(b + i);
    double sum = lane_sum(sums);
    for (; i < length; i++) sum += a[i] * b[i];
    return sum;
}

/* The sum of (e_a - e_b)(e_a - e_b)' x gram over the pairs of classes, without the baseline. */
static void join_grams(const double *gram, int64_t m, int64_t p, double *hessian) {
    const int64_t size = m * p;
    memset(hessian, 0, (size_t)(size * size) * sizeof(double));
    for (int64_t a = -p; a < size; a += p)
        for (int64_t b = a + p; b < size; b += p)
            for (int64_t i = 0; i < p; i++, gram += p) {
                for (int64_t j = 0; j < p; j++) hessian[(b + i) * size + b + j] += gram[j];
                for (int64_t j = 0; j < p && a >= 0; j++) {
                    hessian[(a + i) * size + a + j] += gram[j];
                    hessian[(a + i) * size + b + j] = hessian[(b + i) * size + a + j] = -gram[j];
                }
            }
}

/* Factor hessian = lower lower', and solve for step = -inverse(hessian) gradient.
 * Returns the promised fall of the loss, or NaN if the matrix is not positive definite. */
static double solve_step(const double *hessian, const double *gradient, int64_t size, double *lower,
                         double *step) {
    for (int64_t j = 0; j < size; j++) {
        double *row = lower + j * size, pivot = hessian[j * size + j] - dot(row, row, j);
        if (!(pivot > 0)) return NAN;
        double inverse = 1 / (row[j] = sqrt(pivot));
        for (int64_t i = j + 1; i < size; i++)
            lower[i * size + j] = (hessian[i * size + j] - dot(lower + i * size, row, j)) * inverse;
        step[j] = (-gradient[j] - dot(row, step, j)) * inverse;
    }
    double promise = dot(step, step, size) / 2;
    for (int64_t j = size - 1; j >= 0; j--) {
        double known = step[j] /= lower[j * size + j];
        for (int64_t i = 0; i < j; i++) step[i] -= lower[j * size + i] * known;
    }
    return promise;
}

EXPORT int64_t full_steps(const Design *design, int64_t family, int64_t m, const void *y,
                          const double *weights, const double *offset, double stall,
                          double tolerance, double polished, double *state, double *scratch,
                          int64_t size) {
    const int64_t p = design->n_columns, count = m * p;
    const int64_t n_sums = 1 + count + p + m * (m + 1) / 2 * p * p, own = 2 * count + n_sums;
    double *coef = state + 1, *hessian = coef + count, *lower = hessian + count * count;
    int64_t needed = row_sums(design, family, 2, 1, m, y, weights, offset, coef, NULL, NULL, NULL, 0);
    int64_t for_change = largest_change(design, m, offset, NULL, NULL, NULL, 0);
    needed = own + (needed > for_change ? needed : for_change);
    if (size < needed) return needed;

    double *trial = scratch, *step = trial + count, *sums = step + count, *rest = scratch + own;
    double ceiling = INFINITY, move[3];
    memcpy(trial, coef, (size_t)count * sizeof(double));
    state[0] = NAN;
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        memset(sums, 0, (size_t)n_sums * sizeof(double));
        row_sums(design, family, 2, 1, m, y, weights, offset, trial, sums, NULL, rest, size - own);
        if (!(sums[0] <= ceiling)) break;
        memcpy(coef, trial, (size_t)count * sizeof(double));
        join_grams(sums + 1 + count + p, m, p, hessian);
        double promise = solve_step(hessian, sums + 1, count, lower, step);
        if (isnan(promise)) break;
        largest_change(design, m, offset, trial, move, rest, size - own);
        if (!(move[0] <= 10 + 2 * move[2]) || (promise < stall && move[0] > 0.1)) break;
        for (int64_t j = 0; j < count; j++) trial[j] += step[j];
        if (move[1] < polished) {
            memcpy(coef, trial, (size_t)count * sizeof(double));
            state[0] = sums[0] - promise;
            break;
        }
        if (move[1] < tolerance) polished = tolerance;
        ceiling = sums[0] + 1e-12 * fabs(sums[0]);
    }
    return 0;
}
