/* The logit's loss and gradient for wide, contiguous rows, with both products in float32.
 *
 * The rows of a tile keep their order, less a shift, so the predictors are dot products along them
 * and the gradient is a combination of them. The loss itself is taken in doubles. Register tiles
 * are 3 by 4, as in register_tiles.c, and each of their steps prefetches some of the next rows. */

#include "stored_values.h"
#include "tile.h"

#define FLOATS (2 * LANES)
#define ROWS 16
#define LEAST_SLOPE 1e-25 /* subnormal numbers are slow */

typedef float floats __attribute__((vector_size(8 * LANES), aligned(4)));
typedef float half_floats __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint8_t bytes __attribute__((vector_size(FLOATS), aligned(1)));
typedef int32_t integers __attribute__((vector_size(8 * LANES)));

#define AT(address) (*(floats *)(address))
#define ADD_PRODUCTS(k, operand) x = operand, a##k += a * x, b##k += b * x, c##k += c * x
#define DECLARE_SUMS \
    floats x, a0 = {0}, a1 = a0, a2 = a0, a3 = a0, b0 = a0, b1 = a0, b2 = a0, b3 = a0, c0 = a0, c1 = a0, c2 = a0, c3 = a0
#define UNROLL _Pragma("GCC unroll 4")
#define FETCH __builtin_prefetch((const void *)next, 0, 2), next += pace

static uintptr_t copy_row(float *to, const char *from, int64_t type, int64_t d, const double *shift,
                          const float *narrow_shift, uintptr_t next, uintptr_t pace) {
    int64_t j = 0;
    if (type == FLOAT64) {
        const double *row = (const double *)from;
        for (; j + 4 * LANES <= d; FETCH) {
            UNROLL for (int part = 0; part < 4; part++, j += LANES)
                *(half_floats *)(to + j) = __builtin_convertvector(load(row + j) - load(shift + j), half_floats);
        }
        for (; j < d; j++) to[j] = (float)(row[j] - shift[j]);
    } else if (type == FLOAT32) {
        const float *row = (const float *)from;
        for (; j + FLOATS <= d; j += FLOATS) AT(to + j) = AT(row + j) - AT(narrow_shift + j);
        for (; j < d; j++) to[j] = row[j] - narrow_shift[j];
    } else {
        const uint8_t *row = (const uint8_t *)from;
        for (; j + FLOATS <= d; j += FLOATS) {
            integers whole = __builtin_convertvector(*(const bytes *)(row + j), integers);
            AT(to + j) = __builtin_convertvector(whole, floats) - AT(narrow_shift + j);
        }
        for (; j < d; j++) to[j] = row[j] - narrow_shift[j];
    }
    return next;
}

/* to[j] = the sum of the lanes of vj. Lanes of different vectors are added side by side. */
INLINE void write_lane_sums(double *to, floats v0, floats v1, floats v2, floats v3) {
#define EVEN(lane) (lane) / 2 * 4 + (lane) % 2 * FLOATS, (lane) / 2 * 4 + (lane) % 2 * FLOATS + 2
#define ODD(lane) (lane) / 2 * 4 + (lane) % 2 * FLOATS + 1, (lane) / 2 * 4 + (lane) % 2 * FLOATS + 3
#define ADD_PAIRS(u, v) \
    (__builtin_shufflevector(u, v, EACH_LANE(EVEN)) + __builtin_shufflevector(u, v, EACH_LANE(ODD)))
    floats first = ADD_PAIRS(v0, v1), second = ADD_PAIRS(v2, v3), all = ADD_PAIRS(first, second);
    float __attribute__((vector_size(16))) sums = {0}, part;
    for (int at = 0; at < FLOATS; at += 4) memcpy(&part, (float *)&all + at, sizeof part), sums += part;
    for (int j = 0; j < 4; j++) to[j] = sums[j];
}

/* eta[k][i] = coef[k] . rows[i], for k < 3 and i < 4. */
INLINE uintptr_t predict_four(const float *rows, const float *coef, double *eta, int64_t width,
                              uintptr_t next, uintptr_t pace) {
    DECLARE_SUMS;
    UNROLL for (int64_t j = 0; j < width; j += FLOATS, FETCH) {
        floats a = AT(coef + j), b = AT(coef + width + j), c = AT(coef + 2 * width + j);
        ADD_PRODUCTS(0, AT(rows + j)), ADD_PRODUCTS(1, AT(rows + width + j));
        ADD_PRODUCTS(2, AT(rows + 2 * width + j)), ADD_PRODUCTS(3, AT(rows + 3 * width + j));
    }
    write_lane_sums(eta, a0, a1, a2, a3);
    write_lane_sums(eta + ROWS, b0, b1, b2, b3);
    write_lane_sums(eta + 2 * ROWS, c0, c1, c2, c3);
    return next;
}

INLINE void add_four(float *to, floats v0, floats v1, floats v2, floats v3) {
    AT(to) += v0, AT(to + FLOATS) += v1, AT(to + 2 * FLOATS) += v2, AT(to + 3 * FLOATS) += v3;
}

/* sums[k] += sum over i of slopes[k][i] rows[i], for k < 3 and four vectors of columns. */
INLINE uintptr_t combine_rows(const float *rows, const float *slopes, float *sums, int64_t width,
                              uintptr_t next, uintptr_t pace) {
    DECLARE_SUMS;
    for (int64_t i = 0; i < ROWS; i++, rows += width, FETCH) {
        floats zero = {0}, a = slopes[i] - zero, b = slopes[ROWS + i] - zero, c = slopes[2 * ROWS + i] - zero;
        ADD_PRODUCTS(0, AT(rows)), ADD_PRODUCTS(1, AT(rows + FLOATS));
        ADD_PRODUCTS(2, AT(rows + 2 * FLOATS)), ADD_PRODUCTS(3, AT(rows + 3 * FLOATS));
    }
    add_four(sums, a0, a1, a2, a3);
    add_four(sums + width, b0, b1, b2, b3);
    add_four(sums + 2 * width, c0, c1, c2, c3);
    return next;
}

/* The design is an intercept and X - shift, with X of n by d, aligned and in C order. Unless X is of
 * doubles, float32 must hold the shift exactly. Scratch space is as in row_pass.h. */
EXPORT int64_t float32_row_sums(const char *X, int64_t type, int64_t n, int64_t d,
                                int64_t n_sets, int64_t set_size, /* m = n_sets set_size predictors */
                                const double *shift,   /* (d) */
                                const int16_t *y,      /* (n) */
                                const double *weights, /* (n), near 1; or NULL */
                                const double *offset,  /* (n), or NULL */
                                const double *coef,    /* (m, 1 + d) */
                                double *sums,          /* zeros; gets the losses, then the gradients */
                                double *predictors,    /* (m, n): if given, is all that is written */
                                double *scratch, int64_t size) {
    const int64_t m = n_sets * set_size, whole_m = round_up(m, 3);
    const int64_t width = round_up(d, 4 * FLOATS), row_bytes = d * type;
    const int64_t n_doubles = (3 * whole_m + 4) * ROWS;
    const int64_t needed = n_doubles + ((2 * whole_m + ROWS + 1) * width + whole_m * ROWS) / 2 + 8;
    if (size < needed) return needed;
    memset(scratch, 0, (size_t)needed * sizeof(double));
    double *lines = scratch + -(uintptr_t)scratch % 64 / 8;
    Tile t = loss_tile(lines, whole_m, ROWS);
    float *rows = (float *)(lines + n_doubles), *narrow_shift = rows + ROWS * width;
    float *narrow_coef = narrow_shift + width, *gradient = narrow_coef + whole_m * width;
    float *slopes = gradient + whole_m * width;
    for (int64_t j = 0; j < d; j++) narrow_shift[j] = (float)shift[j];
    for (int64_t k = 0; k < m; k++)
        for (int64_t j = 0; j < d; j++) narrow_coef[k * width + j] = (float)coef[k * (1 + d) + 1 + j];

    const int64_t n_steps = (predictors ? 1 : 2) * (whole_m / 3) * (ROWS / 4) * (width / FLOATS) +
                            (type == FLOAT64) * ROWS * d / (4 * LANES);
    const uintptr_t pace = (uintptr_t)smaller(ROWS * row_bytes / (n_steps + 1) + 1, 64);
    for (int64_t first = 0; first < n; first += ROWS) {
        const int64_t count = smaller(ROWS, n - first);
        uintptr_t next = (uintptr_t)(X + (first + count) * row_bytes);
        for (int64_t i = 0; i < ROWS; i += 4) {
            for (int64_t row = i; row < smaller(i + 4, count); row++)
                next = copy_row(rows + row * width, X + (first + row) * row_bytes, type, d, shift, narrow_shift, next, pace);
            for (int64_t k = 0; k < m; k += 3)
                next = predict_four(rows + i * width, narrow_coef + k * width, t.eta + k * ROWS + i, width, next, pace);
        }
        for (int64_t k = 0; k < m; k++) {
            double *eta = t.eta + k * ROWS;
            for (int64_t i = 0; i < ROWS; i += LANES) store(eta + i, load(eta + i) + coef[k * (1 + d)]);
            if (predictors) memcpy(predictors + k * n + first, eta, (size_t)count * sizeof(double));
        }
        if (predictors) continue;
        for (int64_t i = 0; i < ROWS; i++) read_outcome(&t, i, LOGIT, y, weights, offset, i < count ? first + i : -1);
        for (int64_t set = 0, at = 0; set < n_sets; set++, at += set_size * ROWS)
            sums[set] += loss_of(LOGIT, set_size)(&t, set_size, t.eta + at, t.slope + at, NULL);
        for (int64_t k = 0; k < m; k++) {
            vec total = {0};
            for (int64_t at = k * ROWS; at < (k + 1) * ROWS; at += LANES) {
                vec slope = load(t.slope + at);
                total += slope, slope = choose((mask)(vec_abs(slope) < LEAST_SLOPE), broadcast(0), slope);
                *(half_floats *)(slopes + at) = __builtin_convertvector(slope, half_floats);
            }
            sums[n_sets + k * (1 + d)] += lane_sum(total);
        }
        for (int64_t j = 0; j < width; j += 4 * FLOATS)
            for (int64_t k = 0; k < m; k += 3)
                next = combine_rows(rows + j, slopes + k * ROWS, gradient + k * width + j, width, next, pace);
    }
    for (int64_t k = 0; k < m; k++)
        for (int64_t j = 0; j < d; j++) sums[n_sets + 1 + k * (1 + d) + j] = gradient[k * width + j];
    return 0;
}
