/* A pass for one predictor and no Grams, which reads contiguous rows where they lie.
 *
 * It has so little arithmetic that it waits for memory, and a core fetches four distant runs twice
 * as fast as one. So each tile takes its rows from the four quarters of the design in turn. */

#include "direct_pass.h"

#define ROWS 8
#define EACH_QUARTER _Pragma("GCC unroll 4") for (int k = 0; k < 4; k++)

int suits_direct_pass(const Design *design) {
    return design->column_stride == (design->is_float32 ? 4 : 8) && !design->picked && !design->n_coded &&
           design->n_numeric >= 16;
}

/* to[k] = (rows[k] - shift) . coef */
INLINE void dot_four(int is_float32, const char *const *rows, int64_t d, const double *shift,
                     const double *coef, double *to) {
    const int64_t item = is_float32 ? 4 : 8;
    vec sums[4] = {{0}};
    int64_t j = 0;
    for (; j + LANES <= d; j += LANES) EACH_QUARTER {
        __builtin_prefetch((const void *)((uintptr_t)(rows[k] + j * item) + 1024), 0, 2);
        sums[k] += (adjacent_numbers(rows[k] + j * item, is_float32) - load(shift + j)) * load(coef + j);
    }
    for (; j < d; j++) EACH_QUARTER sums[k][0] += (number_at(rows[k] + j * item, is_float32) - shift[j]) * coef[j];
    EACH_QUARTER to[k] = lane_sum(sums[k]);
}

/* sums += slopes @ (rows - shift) */
INLINE void add_four(int is_float32, const char *const *rows, int64_t d, const double *shift,
                     const double *slopes, double *sums) {
    const int64_t item = is_float32 ? 4 : 8;
    const double own[4] = {slopes[0], slopes[1], slopes[2], slopes[3]};
    int64_t j = 0;
    for (; j + LANES <= d; j += LANES) {
        vec sum = load(sums + j);
        EACH_QUARTER sum += (adjacent_numbers(rows[k] + j * item, is_float32) - load(shift + j)) * own[k];
        store(sums + j, sum);
    }
    for (; j < d; j++) EACH_QUARTER sums[j] += (number_at(rows[k] + j * item, is_float32) - shift[j]) * own[k];
}

INLINE void visit(int is_float32, const Design *design, DirectPass pass, double *scratch) {
    const int64_t n = design->n_rows, d = design->n_numeric, quarter = round_up(n, ROWS) / 4;
    Tile t = loss_tile(scratch, 1, ROWS);
    double curvature[ROWS], *shift = scratch + 7 * ROWS, *coef = shift + d, *gradient = coef + d;
    double loss = 0, total_slope = 0;
    for (int64_t j = 0; j < d; j++) {
        shift[j] = design->shift ? design->shift[j] : 0, gradient[j] = 0;
        coef[j] = pass.coef ? pass.coef[design->numeric_at[j]] : 0;
    }
    for (int64_t first = 0; first < quarter; first += ROWS / 4) {
        int64_t at[ROWS];
        const char *rows[ROWS];
        for (int i = 0; i < ROWS; i++) {
            at[i] = i % 4 * quarter + first + i / 4;
            rows[i] = design->numeric + smaller(at[i], n - 1) * design->row_stride;
        }
        for (int i = 0; pass.coef && i < ROWS; i += 4) dot_four(is_float32, rows + i, d, shift, coef, t.eta + i);
        for (int i = 0; i < ROWS; i++) {
            if (pass.coef && design->intercept) t.eta[i] += pass.coef[0];
            if (pass.y) read_outcome(&t, i, pass.family, pass.y, pass.weights, pass.offset, at[i] < n ? at[i] : -1);
            if (pass.slopes) t.slope[i] = at[i] < n ? pass.slopes[at[i]] : 0;
            if (pass.eta && at[i] < n) pass.eta[at[i]] = t.eta[i];
        }
        if (pass.y) loss += loss_of(pass.family, 1)(&t, 1, t.eta, t.slope, curvature);
        for (int i = 0; pass.curvature && i < ROWS; i++)
            if (at[i] < n) pass.curvature[at[i]] = curvature[i];
        if (!pass.gradient) continue;
        for (int i = 0; i < ROWS; i++) total_slope += t.slope[i];
        for (int i = 0; i < ROWS; i += 4) add_four(is_float32, rows + i, d, shift, t.slope + i, gradient);
    }
    if (pass.y) *pass.loss = loss;
    for (int64_t j = 0; pass.gradient && j < d; j++) pass.gradient[design->numeric_at[j]] = gradient[j];
    if (pass.gradient && design->intercept) pass.gradient[0] = total_slope;
}

int64_t direct_pass(const Design *design, DirectPass pass, double *scratch, int64_t size) {
    const int64_t needed = 7 * ROWS + 3 * design->n_numeric;
    if (size < needed) return needed;
    if (design->is_float32) visit(1, design, pass, scratch);
    else visit(0, design, pass, scratch);
    return 0;
}
