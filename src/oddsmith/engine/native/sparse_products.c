/* The products of a sparse matrix X, of n rows and d columns, with several vectors.
 *
 * Inside, coefficients and sums are held by column, with the m vectors side by side, so that a
 * stored value touches one run of memory. Scratch space is as in row_pass.h. */

#include "vector.h"

typedef struct {
    int64_t n_rows, n_columns;
    int64_t intercept;      /* 1 if a column of ones comes before X; p = intercept + d */
    const int64_t *starts;  /* (n + 1): compressed rows */
    const int32_t *columns; /* each from 0 to d - 1 */
    const double *values;
} SparseRows;

/* Between one row's `count` vectors, held in registers, and those of its columns. */
INLINE void visit_vectors(int is_transposed, int count, const SparseRows *X, int64_t i, double *row,
                          double *by_column, int64_t width) {
#define EACH_VECTOR _Pragma("GCC unroll 6") for (int k = 0; k < count; k++)
    vec own[6];
    EACH_VECTOR own[k] = load(row + k * LANES);
    for (int64_t at = X->starts[i], end = X->starts[i + 1]; at < end; at++) {
        double *other = by_column + X->columns[at] * width, value = X->values[at];
        EACH_VECTOR {
            if (is_transposed) store(other + k * LANES, load(other + k * LANES) + value * own[k]);
            else own[k] += value * load(other + k * LANES);
        }
    }
    EACH_VECTOR store(row + k * LANES, own[k]);
}

INLINE void visit_row(int is_transposed, const SparseRows *X, int64_t i, double *row, double *by_column,
                      int64_t width) {
#define VISIT(count) case count: visit_vectors(is_transposed, count, X, i, row + k, by_column + k, width); break
    for (int64_t k = 0; k < width; k += 6 * LANES)
        switch (smaller((width - k) / LANES, 6)) { VISIT(1); VISIT(2); VISIT(3); VISIT(4); VISIT(5); VISIT(6); }
}

INLINE double sparse_dot(const SparseRows *X, int64_t at, int64_t end, const double *coef) {
#define TERM(at) X->values[at] * coef[X->columns[at]]
    double a = 0, b = 0, c = 0, d = 0;
    for (; at + 3 < end; at += 4) a += TERM(at), b += TERM(at + 1), c += TERM(at + 2), d += TERM(at + 3);
    for (; at < end; at++) a += TERM(at);
    return (a + b) + (c + d);
}

/* product (m, n) = coef (m, p) X' */
EXPORT int64_t sparse_times(const SparseRows *given, int64_t m, const double *coef, double *product,
                            double *scratch, int64_t size) {
    const SparseRows X = *given;
    const int64_t n = X.n_rows, p = X.intercept + X.n_columns, width = round_up(m, LANES);
    if (m == 1) {
        for (int64_t i = 0; i < n; i++)
            product[i] = (X.intercept ? coef[0] : 0) + sparse_dot(&X, X.starts[i], X.starts[i + 1], coef + X.intercept);
        return 0;
    }
    if (size < (p + 1) * width + 8) return (p + 1) * width + 8;
    double *row = scratch + -(uintptr_t)scratch % 64 / 8, *by_column = row + width;
    for (int64_t j = 0; j < p; j++)
        for (int64_t k = 0; k < width; k++) by_column[j * width + k] = k < m ? coef[k * p + j] : 0;
    for (int64_t i = 0; i < n; i++) {
        for (int64_t k = 0; k < width; k++) row[k] = X.intercept ? by_column[k] : 0;
        visit_row(0, &X, i, row, by_column + X.intercept * width, width);
        for (int64_t k = 0; k < m; k++) product[k * n + i] = row[k];
    }
    return 0;
}

/* product (m, p) = values (m, n) X */
EXPORT int64_t sparse_transposed_times(const SparseRows *given, int64_t m, const double *values,
                                       double *product, double *scratch, int64_t size) {
    const SparseRows X = *given;
    const int64_t n = X.n_rows, p = X.intercept + X.n_columns, width = round_up(m, LANES);
    if (m == 1) {
        double *sums = product + X.intercept;
        memset(product, 0, (size_t)p * sizeof(double));
        for (int64_t i = 0; i < n; i++) {
            const double value = values[i];
            if (X.intercept) product[0] += value;
            _Pragma("GCC unroll 4") for (int64_t at = X.starts[i]; at < X.starts[i + 1]; at++)
                sums[X.columns[at]] += value * X.values[at];
        }
        return 0;
    }
    if (size < (p + 1) * width + 8) return (p + 1) * width + 8;
    double *row = scratch + -(uintptr_t)scratch % 64 / 8, *by_column = row + width;
    memset(by_column, 0, (size_t)(p * width) * sizeof(double));
    for (int64_t i = 0; i < n; i++) {
        for (int64_t k = 0; k < width; k++) row[k] = k < m ? values[k * n + i] : 0;
        for (int64_t k = 0; X.intercept && k < m; k++) by_column[k] += row[k];
        visit_row(1, &X, i, row, by_column + X.intercept * width, width);
    }
    for (int64_t j = 0; j < p; j++)
        for (int64_t k = 0; k < m; k++) product[k * p + j] = by_column[j * width + k];
    return 0;
}
