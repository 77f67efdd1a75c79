/* One sweep of coordinate descent on a quadratic plus an elastic net, for one linear predictor.
 *
 * If the coefficients change by d and the intercept by t, row i's predictor changes by
 * r_i = x_i . d + t, and the quadratic by
 *
 *     gradient . d + intercept_gradient t + sum over i of (v_i r_i^2 / 2 + c_i r_i),
 *
 * where c carries what the other classes of a softmax have done. The intercept is kept at its best
 * throughout, which centres each column without filling in its zeros. X only bends the quadratic,
 * so its values may be rounded to float32. */

#include <math.h>

#include "sparse_rows.h"

typedef struct {
    int32_t row;
    float value;
} Entry;

/* Copy X, without its intercept and with its columns multiplied by `scale`, to compressed columns.
 * `starts` (d + 2) begins as zeros, and its last is spare. */
EXPORT void compress_columns(const SparseRows *given, const double *scale, int64_t *starts, Entry *entries) {
    const SparseRows X = *given;
    int64_t *next = starts + 2, j[4], place[4];
    for (int64_t i = 0; i < X.n_rows; i++) {
        int64_t at = X.starts[i];
        for (; at + 3 < X.starts[i + 1]; at += 4) {
            EACH_OF(4) j[k] = X.columns[at + k], place[k] = next[j[k]];
            EACH_OF(4) next[j[k]] = place[k] + 1;
        }
        for (; at < X.starts[i + 1]; at++) next[X.columns[at]]++;
    }
    for (int64_t column = 1; column < X.n_columns; column++) next[column] += next[column - 1];
    next = starts + 1;
    for (int64_t i = 0; i < X.n_rows; i++) {
#define ENTRY(at) (Entry){(int32_t)i, (float)(X.values[at] * scale[X.columns[at]])}
        int64_t at = X.starts[i];
        for (Entry entry[4]; at + 3 < X.starts[i + 1]; at += 4) {
            EACH_OF(4) j[k] = X.columns[at + k], place[k] = next[j[k]], entry[k] = ENTRY(at + k);
            EACH_OF(4) next[j[k]] = place[k] + 1, entries[place[k]] = entry[k];
        }
        for (; at < X.starts[i + 1]; at++) entries[next[X.columns[at]]++] = ENTRY(at);
    }
}

typedef struct {
    double variance, change; /* v, and r without t; side by side, since both are fetched at random */
} Cell;

typedef struct {
    int64_t n_rows, has_intercept;
    const int64_t *starts; /* X as compressed columns */
    const Entry *entries;
    Cell *cells;            /* (n_rows) */
    const double *coupling; /* (n_rows): c; or NULL */
    /* For each coordinate. The first is the intercept's, even if there is none. */
    const int64_t *columns;
    const double *gradient, *ridge, *lasso;
    double *coef;
    double *means, *curvatures; /* weighted by v. Each is found at the first visit, if NaN */
} Descent;

/* Visit the `count` coordinates in `order`. Returns how far the objective fell. */
EXPORT double sweep_coordinates(const Descent *task, const int64_t *order, int64_t count) {
    const Descent s = *task;
    double total = 1e-300, pull = s.gradient[0];
    for (int64_t i = 0; i < s.n_rows; i++) {
        total += s.cells[i].variance;
        pull += s.cells[i].variance * s.cells[i].change + (s.coupling ? s.coupling[i] : 0);
    }
    double t = s.has_intercept ? -pull / total : 0, gain = -t * pull / 2;
    for (const int64_t *at = order; at != order + count; at++) {
        const int64_t j = *at;
        const Entry *start = s.entries + s.starts[s.columns[j]], *end = s.entries + s.starts[s.columns[j] + 1], *e;
        if (isnan(s.curvatures[j])) {
            double sum = 0, squares = 0;
            for (e = start; e < end; e++) {
                double weighted = s.cells[e->row].variance * e->value;
                sum += weighted, squares += weighted * e->value;
            }
            s.means[j] = s.has_intercept ? sum / total : 0;
            s.curvatures[j] = fmax(squares - sum * s.means[j], 1e-12 * squares) + 1e-300;
        }
#define TERM(e) (e)->value * s.cells[(e)->row].variance * s.cells[(e)->row].change
        double parts[4] = {s.gradient[j] + s.ridge[j] * s.coef[j] + t * total * s.means[j]};
        for (e = start; end - e > 3; e += 4) EACH_OF(4) parts[k] += TERM(e + k);
        for (; e < end; e++) parts[0] += TERM(e);
        for (e = start; s.coupling && e < end; e++) parts[1] += e->value * s.coupling[e->row];
        const double slope = (parts[0] + parts[1]) + (parts[2] + parts[3]);

        const double curvature = s.curvatures[j] + s.ridge[j], old = s.coef[j];
        const double aim = old * curvature - slope, excess = fabs(aim) - s.lasso[j];
        const double new = excess > 1e-12 * s.lasso[j] ? copysign(excess, aim) / curvature : 0, d = new - old;
        if (d == 0) continue;
        /* This form has no cancellation, so the gain keeps its digits to the end. */
        const double subgradient = new == 0 ? aim : copysign(s.lasso[j], new);
        gain += curvature * d * d / 2 + (s.lasso[j] * fabs(old) - subgradient * old) * (old * new <= 0);
        s.coef[j] = new, t -= d * s.means[j];
        for (e = start; end - e > 3; e += 4) {
            double *to[4];
            EACH_OF(4) to[k] = &s.cells[e[k].row].change, parts[k] = *to[k] + d * e[k].value;
            EACH_OF(4) *to[k] = parts[k];
        }
        for (; e < end; e++) s.cells[e->row].change += d * e->value;
    }
    s.coef[0] += t;
    for (int64_t i = 0; i < s.n_rows; i++) s.cells[i].change += t;
    return gain;
}
