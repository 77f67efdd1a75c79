/* Each tile keeps up to 3 by 4 vector sums in registers: enough to fill two multiply-add units,
 * and with four operands, all 16 registers of AVX2. Each sum has a name, since compilers spill an
 * array of them. `count`, from 1 to 3, is a constant at each call. */

#include "register_tiles.h"

#define ADD_PRODUCTS(column, operand)              \
    do {                                           \
        vec x = operand;                           \
        a##column += a * x;                        \
        if (count > 1) b##column += b * x;         \
        if (count > 2) c##column += c * x;         \
    } while (0)

#define DECLARE_SUMS \
    vec a0 = {0}, a1 = a0, a2 = a0, a3 = a0, b0 = a0, b1 = a0, b2 = a0, b3 = a0, c0 = a0, c1 = a0, \
        c2 = a0, c3 = a0

INLINE void store_four(double *to, vec v0, vec v1, vec v2, vec v3) {
    store(to, v0), store(to + LANES, v1), store(to + 2 * LANES, v2), store(to + 3 * LANES, v3);
}

INLINE void combine_tile(int count, const double *lines, int64_t n_lines, const double *factors,
                         double *out, int64_t stride) {
    DECLARE_SUMS;
    for (int64_t j = 0; j < n_lines; j++, lines += stride) {
        vec a = broadcast(factors[j]);
        vec b = count > 1 ? broadcast(factors[n_lines + j]) : a;
        vec c = count > 2 ? broadcast(factors[2 * n_lines + j]) : a;
        ADD_PRODUCTS(0, load(lines));
        ADD_PRODUCTS(1, load(lines + LANES));
        ADD_PRODUCTS(2, load(lines + 2 * LANES));
        ADD_PRODUCTS(3, load(lines + 3 * LANES));
    }
    store_four(out, a0, a1, a2, a3);
    if (count > 1) store_four(out + stride, b0, b1, b2, b3);
    if (count > 2) store_four(out + 2 * stride, c0, c1, c2, c3);
}

void combine_lines(const double *lines, int64_t n_lines, const double *factors, int64_t n_out,
                   double *out, int64_t length, int64_t stride, Prefetch *next, int64_t pace) {
    for (int64_t i = 0; i < length; i += LINE_STEP) {
        for (int64_t k = 0; k < n_out; k += 3) {
            const double *own = factors + k * n_lines;
            double *to = out + k * stride + i;
            prefetch(next, pace);
            if (n_out - k > 2) combine_tile(3, lines + i, n_lines, own, to, stride);
            else if (n_out - k > 1) combine_tile(2, lines + i, n_lines, own, to, stride);
            else combine_tile(1, lines + i, n_lines, own, to, stride);
        }
    }
}

/* to[j] += the sum of the lanes of vj. Lanes of different vectors are added side by side. */
INLINE void add_lane_sums(double *to, vec v0, vec v1, vec v2, vec v3) {
#define EVEN(lane) ((lane) / 2 * 2 + (lane) % 2 * LANES)
#define ODD(lane) (EVEN(lane) + 1)
    typedef double four __attribute__((vector_size(32)));
    vec u = __builtin_shufflevector(v0, v1, EACH_LANE(EVEN)) + __builtin_shufflevector(v0, v1, EACH_LANE(ODD));
    vec w = __builtin_shufflevector(v2, v3, EACH_LANE(EVEN)) + __builtin_shufflevector(v2, v3, EACH_LANE(ODD));
#define PAIRS(at) __builtin_shufflevector(u, w, at, at + 1, LANES + at, LANES + at + 1)
    four sums;
    memcpy(&sums, to, sizeof sums);
#if LANES == 8
    sums += (PAIRS(0) + PAIRS(2)) + (PAIRS(4) + PAIRS(6));
#elif LANES == 4
    sums += PAIRS(0) + PAIRS(2);
#else
    sums += PAIRS(0);
#endif
    memcpy(to, &sums, sizeof sums);
}

INLINE void dot_tile(int count, const double *four, const double *others, double *dots,
                     int64_t length, int64_t stride) {
    DECLARE_SUMS;
    for (int64_t i = 0; i < length; i += LANES) {
        vec a = load(others + i);
        vec b = count > 1 ? load(others + stride + i) : a;
        vec c = count > 2 ? load(others + 2 * stride + i) : a;
        ADD_PRODUCTS(0, load(four + i));
        ADD_PRODUCTS(1, load(four + stride + i));
        ADD_PRODUCTS(2, load(four + 2 * stride + i));
        ADD_PRODUCTS(3, load(four + 3 * stride + i));
    }
    add_lane_sums(dots, a0, a1, a2, a3);
    if (count > 1) add_lane_sums(dots + 4, b0, b1, b2, b3);
    if (count > 2) add_lane_sums(dots + 8, c0, c1, c2, c3);
}

void add_dots(const double *four, const double *others, int64_t n_others, double *dots,
              int64_t length, int64_t stride, Prefetch *next, int64_t pace) {
    for (int64_t k = 0; k < n_others; k += 3, others += 3 * stride, dots += 12) {
        prefetch(next, pace);
        if (n_others - k > 2) dot_tile(3, four, others, dots, length, stride);
        else if (n_others - k > 1) dot_tile(2, four, others, dots, length, stride);
        else dot_tile(1, four, others, dots, length, stride);
    }
}
