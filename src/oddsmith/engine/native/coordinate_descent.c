/* One sweep of coordinate descent on a quadratic plus an elastic net, for one linear predictor.
 *
 * If the coefficients change by d and the intercept by t, row i's predictor changes by
 * r_i = x_i . d + t, and the quadratic by
 *
 *     gradient . d + intercept_gradient t + sum over i of (v_i r_i^2 / 2 + c_i r_i),
 *
 * where c carries what the other classes of a softmax have done. The intercept is kept at its best
 * throughout, which centres each column without filling in its zeros. */

#include <math.h>

#include "vector.h"

typedef struct {
    double variance, change; /* v, and r without t; side by side, since both are fetched at random */
} Cell;

typedef struct {
    int64_t n_rows, has_intercept;
    const int64_t *starts; /* X as compressed columns */
    const int32_t *rows;
    const double *values;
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
        const int64_t j = *at, start = s.starts[s.columns[j]], end = s.starts[s.columns[j] + 1];
        if (isnan(s.curvatures[j])) {
            double sum = 0, squares = 0;
            for (int64_t e = start; e < end; e++) {
                double weighted = s.cells[s.rows[e]].variance * s.values[e];
                sum += weighted, squares += weighted * s.values[e];
            }
            s.means[j] = s.has_intercept ? sum / total : 0;
            s.curvatures[j] = fmax(squares - sum * s.means[j], 1e-12 * squares) + 1e-300;
        }
#define TERM(e) s.values[e] * s.cells[s.rows[e]].variance * s.cells[s.rows[e]].change
        double slope = s.gradient[j] + s.ridge[j] * s.coef[j] + t * total * s.means[j], odd = 0;
        int64_t e = start;
        for (; e + 1 < end; e += 2) slope += TERM(e), odd += TERM(e + 1);
        slope += odd + (e < end ? TERM(e) : 0);
        for (e = start; s.coupling && e < end; e++) slope += s.values[e] * s.coupling[s.rows[e]];

        const double curvature = s.curvatures[j] + s.ridge[j], old = s.coef[j];
        const double aim = old * curvature - slope, excess = fabs(aim) - s.lasso[j];
        const double new = excess > 1e-12 * s.lasso[j] ? copysign(excess, aim) / curvature : 0, d = new - old;
        if (d == 0) continue;
        /* This form has no cancellation, so the gain keeps its digits to the end. */
        const double subgradient = new == 0 ? aim : copysign(s.lasso[j], new);
        gain += curvature * d * d / 2 + (s.lasso[j] * fabs(old) - subgradient * old) * (old * new <= 0);
        s.coef[j] = new, t -= d * s.means[j];
        for (e = start; e < end; e++) s.cells[s.rows[e]].change += d * s.values[e];
    }
    s.coef[0] += t;
    for (int64_t i = 0; i < s.n_rows; i++) s.cells[i].change += t;
    return gain;
}
