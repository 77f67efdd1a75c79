/* The products of a sparse matrix X, of n rows and d columns, with several vectors.
 *
 * Inside, coefficients and sums are held by column, with the m vectors side by side, so that a
 * stored value touches one run of memory. Scratch space is as in row_pass.h. */

#include "sparse_rows.h"
#include "tile.h"

#define ROWS 8 /* of a tile: the columns that its predictors read are still cached for its gradient */

/* Values for each of p columns. `width` of them lie side by side, `stride` apart. */
typedef struct {
    double *at;
    int64_t width, stride;
} ByColumn;

enum { DOT, ADD, ADD_SQUARES }; /* what a visit to a row does; a constant at each call */

/* Between one row's `count` vectors, held in registers, and those of its columns. */
INLINE void visit_vectors(int action, int count, const SparseRows *X, int64_t i, double *row,
                          double *by_column, int64_t stride) {
    vec own[6];
    EACH_OF(count) own[k] = load(row + k * LANES);
    for (int64_t at = X->starts[i], end = X->starts[i + 1]; at < end; at++) {
        double *other = by_column + X->columns[at] * stride, value = X->values[at];
        if (action == ADD_SQUARES) value *= value;
        EACH_OF(count) {
            if (action == DOT) own[k] += value * load(other + k * LANES);
            else store(other + k * LANES, load(other + k * LANES) + value * own[k]);
        }
    }
    EACH_OF(count) store(row + k * LANES, own[k]);
}

INLINE void visit_numbers(int action, const SparseRows *X, int64_t i, double *row, double *by_column,
                          int64_t stride) {
#define OTHER(at) by_column[X->columns[at] * stride]
#define TERM(at) X->values[at] * OTHER(at)
    int64_t at = X->starts[i];
    const int64_t end = X->starts[i + 1];
    double a = *row, b = 0, c = 0, d = 0;
    if (action == DOT) {
        for (; at + 3 < end; at += 4) a += TERM(at), b += TERM(at + 1), c += TERM(at + 2), d += TERM(at + 3);
        for (; at < end; at++) a += TERM(at);
        *row = (a + b) + (c + d);
    } else {
#define ADDED(at) OTHER(at) + (action == ADD ? a : a * X->values[at]) * X->values[at]
        for (; at + 7 < end; at += 8) {
            double sums[8], *to[8];
            EACH_OF(8) to[k] = &OTHER(at + k), sums[k] = ADDED(at + k);
            EACH_OF(8) *to[k] = sums[k];
        }
        for (; at < end; at++) OTHER(at) = ADDED(at);
    }
}

/* Row i's m values lie `step` apart in `values`, and `row` is room for a copy of them. */
INLINE void visit_row(int action, const SparseRows *X, int64_t i, int64_t m, double *values, int64_t step,
                      double *row, ByColumn table) {
    double *first = table.at + X->intercept * table.stride;
    for (int64_t k = 0; k < table.width; k++)
        row[k] = action == DOT ? (X->intercept ? table.at[k] : 0) : k < m ? values[k * step] : 0;
    for (int64_t k = 0; action != DOT && X->intercept && k < m; k++) table.at[k] += row[k];
    if (m == 1) visit_numbers(action, X, i, row, first, table.stride);
#define VISIT(count) case count: visit_vectors(action, count, X, i, row + k, first + k, table.stride); break
    for (int64_t k = 0; m > 1 && k < table.width; k += 6 * LANES)
        switch (smaller((table.width - k) / LANES, 6)) { VISIT(1); VISIT(2); VISIT(3); VISIT(4); VISIT(5); VISIT(6); }
    for (int64_t k = 0; action == DOT && k < m; k++) values[k * step] = row[k];
}

INLINE int64_t width_for(int64_t m) { return m == 1 ? 1 : round_up(m, LANES); }
INLINE double *aligned(double *scratch) { return scratch + -(uintptr_t)scratch % 64 / 8; }

/* Between a table and an array of shape (m, p). NULL reads as zeros. */
INLINE void read_table(ByColumn table, const double *from, int64_t m, int64_t p) {
    for (int64_t j = 0; j < p; j++)
        for (int64_t k = 0; k < table.width; k++) table.at[j * table.stride + k] = from && k < m ? from[k * p + j] : 0;
}

INLINE void write_table(ByColumn table, double *to, int64_t m, int64_t p) {
    for (int64_t j = 0; j < p; j++)
        for (int64_t k = 0; k < m; k++) to[k * p + j] = table.at[j * table.stride + k];
}

INLINE int64_t multiply(int action, SparseRows X, int64_t m, const double *given, double *product,
                        double *scratch, int64_t size) {
    const int64_t n = X.n_rows, p = X.intercept + X.n_columns, width = width_for(m);
    if (size < (p + 1) * width + 8) return (p + 1) * width + 8;
    ByColumn table = {aligned(scratch), width, width};
    read_table(table, action == DOT ? given : NULL, m, p);
    double *values = action == DOT ? product : (double *)given;
    for (int64_t i = 0; i < n; i++) visit_row(action, &X, i, m, values + i, n, table.at + p * width, table);
    if (action != DOT) write_table(table, product, m, p);
    return 0;
}

/* With m constant, one vector needs no loops over vectors. */
#define PRODUCT(name, action)                                                                     \
    EXPORT int64_t name(const SparseRows *X, int64_t m, const double *given, double *product,     \
                        double *scratch, int64_t size) {                                          \
        if (m == 1) return multiply(action, *X, 1, given, product, scratch, size);                \
        return multiply(action, *X, m, given, product, scratch, size);                            \
    }

PRODUCT(sparse_times, DOT)                     /* product (m, n) = given (m, p) X' */
PRODUCT(sparse_transposed_times, ADD)          /* product (m, p) = given (m, n) X */
PRODUCT(sparse_transposed_squares, ADD_SQUARES) /* the same, with every value of X squared */

INLINE int64_t sum_rows(SparseRows X, int64_t family, int64_t m, const void *y, const double *weights,
                        const double *offset, const double *coef, double *sums, double *scratch,
                        int64_t size) {
    const int64_t n = X.n_rows, p = X.intercept + X.n_columns, width = width_for(m);
    const int64_t n_lines = 3 * m + 4, needed = n_lines * ROWS + (2 * p + 1) * width + 8;
    if (size < needed) return needed;
    double *lines = aligned(scratch), *first = lines + n_lines * ROWS, *row = first + 2 * p * width;
    Tile t = loss_tile(lines, m, ROWS);
    Loss *loss = loss_of(family, m);
    ByColumn coefs = {first, width, 2 * width}, gradient = {first + width, width, 2 * width};
    read_table((ByColumn){first, 2 * width, 2 * width}, coef, m, p); /* with zeros for the gradient */
    for (int64_t start = 0; start < n; start += ROWS) {
        const int64_t count = smaller(ROWS, n - start);
        for (int64_t i = 0; i < count; i++) visit_row(DOT, &X, start + i, m, t.eta + i, ROWS, row, coefs);
        for (int64_t i = 0; i < ROWS; i++) read_outcome(&t, i, family, y, weights, offset, i < count ? start + i : -1);
        sums[0] += loss(&t, m, t.eta, t.slope, NULL);
        for (int64_t i = 0; i < count; i++) visit_row(ADD, &X, start + i, m, t.slope + i, ROWS, row, gradient);
    }
    write_table(gradient, sums + 1, m, p);
    return 0;
}

/* As `row_sums` of row_pass.h, at order 1 and for one set of coefficients. */
EXPORT int64_t sparse_row_sums(const SparseRows *X, int64_t family, int64_t m, const void *y,
                               const double *weights, const double *offset, const double *coef,
                               double *sums, double *scratch, int64_t size) {
    if (m == 1) return sum_rows(*X, family, 1, y, weights, offset, coef, sums, scratch, size);
    return sum_rows(*X, family, m, y, weights, offset, coef, sums, scratch, size);
}
