/* Sums over, and copies of, the rows of an n by d array X that is aligned and in C order. */

#include "stored_values.h"

INLINE vec values_at(const char *X, int type, int64_t at) {
#define VALUE(lane) value_at(X, type, at + lane)
    return (vec){EACH_LANE(VALUE)};
}

/* Eight rows are read side by side, so that the sums are stored once for all of them. */
INLINE void add_moments(const char *X, int type, int64_t n, int64_t d, const double *shift,
                        const double *weights, double *sums, double *squares) {
    for (int64_t first = 0; first < n; first += 8) {
        const int64_t last = smaller(first + 8, n);
        int64_t j = 0;
        for (; j + LANES <= d; j += LANES) {
            vec sum = {0}, square = {0};
            for (int64_t i = first; i < last; i++) {
                vec x = values_at(X, type, i * d + j) - load(shift + j), weighted = weights[i] * x;
                sum += weighted, square += weighted * x;
            }
            store(sums + j, load(sums + j) + sum), store(squares + j, load(squares + j) + square);
        }
        for (; j < d; j++)
            for (int64_t i = first; i < last; i++) {
                double x = value_at(X, type, i * d + j) - shift[j];
                sums[j] += weights[i] * x, squares[j] += weights[i] * x * x;
            }
    }
}

/* moments (2, d) += weights (X - shift), and the same of its squares. */
EXPORT void contiguous_moments(const char *X, int64_t type, int64_t n, int64_t d, const double *shift,
                               const double *weights, double *moments) {
#define ADD_MOMENTS(type) add_moments(X, type, n, d, shift, weights, moments, moments + d)
    FOR_TYPE(ADD_MOMENTS);
}

INLINE void copy_scaled(const char *X, int type, int64_t d, int64_t n_rows, const int64_t *rows,
                        const double *roots, int64_t width, const int64_t *columns,
                        const double *shift, const double *scale, float *restrict out) {
    for (int64_t i = 0; i < n_rows; i++, out += width) {
        const char *row = X + rows[i] * d * type, *next = X + rows[smaller(i + 1, n_rows - 1)] * d * type;
        const double root = roots[i];
        for (int64_t at = 0; at < d * type; at += 64) __builtin_prefetch(next + at, 0, 2);
        *out++ = (float)root;
        if (width == d) for (int64_t j = 0; j < d; j++) out[j] = (float)((value_at(row, type, j) - shift[j]) * scale[j] * root);
        else for (int64_t j = 0; j < width; j++) out[j] = (float)((value_at(row, type, columns[j]) - shift[j]) * scale[j] * root);
    }
}

/* out (n_rows, 1 + width) = diag(roots) [1, (X[rows][:, columns] - shift) scale]. Columns rise. */
EXPORT void scaled_rows(const char *X, int64_t type, int64_t d, int64_t n_rows, const int64_t *rows,
                        const double *roots, int64_t width, const int64_t *columns,
                        const double *shift, const double *scale, float *out) {
#define COPY_SCALED(type) copy_scaled(X, type, d, n_rows, rows, roots, width, columns, shift, scale, out)
    FOR_TYPE(COPY_SCALED);
}
