/* Vectors of doubles, as wide as the instruction set, and the functions on them. */

#ifndef VECTOR_H
#define VECTOR_H

#include <stdint.h>
#include <string.h>

#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT __attribute__((visibility("default")))
#endif

#define INLINE static inline __attribute__((always_inline))

#ifndef LANES /* may be set by hand, to run one width on a processor of another */
#if defined(__AVX512F__)
#define LANES 8
#elif defined(__AVX2__)
#define LANES 4
#else
#define LANES 2
#endif
#endif

/* The list f(0), f(1), ..., for a macro f. */
#if LANES == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#elif LANES == 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#else
#define EACH_LANE(f) f(0), f(1)
#endif

typedef double vec __attribute__((vector_size(8 * LANES)));
typedef int64_t mask __attribute__((vector_size(8 * LANES))); /* what a comparison gives */
typedef uint64_t bits __attribute__((vector_size(8 * LANES)));

INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t round_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

/* Neither of these needs an aligned address. */
INLINE vec load(const double *from) {
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}
INLINE void store(double *to, vec v) { memcpy(to, &v, sizeof v); }

INLINE vec broadcast(double x) { return x - (vec){0}; }
INLINE vec choose(mask is, vec yes, vec no) { return (vec)(((mask)yes & is) | ((mask)no & ~is)); }
INLINE vec vec_max(vec a, vec b) { return choose((mask)(a > b), a, b); } /* b if either is NaN */
INLINE vec vec_min(vec a, vec b) { return choose((mask)(a < b), a, b); }
INLINE vec vec_abs(vec v) { return (vec)((mask)v & INT64_MAX); }

INLINE double lane_sum(vec v) {
    double sum = v[0];
    for (int lane = 1; lane < LANES; lane++) sum += v[lane];
    return sum;
}

INLINE double lane_max(vec v) {
    double most = v[0];
    for (int lane = 1; lane < LANES; lane++) most = v[lane] > most ? v[lane] : most;
    return most;
}

#define LOG_2_HIGH 0x1.62e42feep-1 /* its last bits are zero, so a whole multiple is exact */
#define LOG_2_LOW 0x1.a39ef35793c76p-33
#define ROUNDER 0x1.8p52 /* adding this rounds to a whole number, and leaves it in the low bits */

/* exp(x) for x <= 709, to within 2 ulp; 0 below -708, since subnormal numbers are slow.
 * With x = k log 2 + r and |r| <= log(2) / 2, Taylor's series in r needs 14 terms. */
INLINE vec vec_exp(vec x) {
    vec rounded = x * 0x1.71547652b82fep0 + ROUNDER, k = rounded - ROUNDER;
    vec r = x - k * LOG_2_HIGH - k * LOG_2_LOW, r2 = r * r, r4 = r2 * r2;
    vec low = 1. / 2 + r * (1. / 6) + r2 * (1. / 24 + r * (1. / 120));
    vec middle = 1. / 720 + r * (1. / 5040) + r2 * (1. / 40320 + r * (1. / 362880));
    vec high = 1. / 3628800 + r * (1. / 39916800) + r2 * (1. / 479001600 + r * (1. / 6227020800));
    vec series = 1 + (r + r2 * (low + r4 * (middle + r4 * high)));
    vec power = (vec)(((bits)rounded + 1023) << 52);
    return choose((mask)(x < -708), broadcast(0), series * power);
}

/* log(x + whole), for a positive normal sum and `whole` 0 or 1.
 * With the sum = 2^k (1 + f) and s = f / (2 + f), log(1 + f) = 2 atanh(s), where |s| < 0.172. */
INLINE vec log_of_sum(vec x, double whole) {
    bits exponent = (bits)((x + whole) * 0x1.6a09e667f3bcdp0) >> 52;
    vec k = (vec)(exponent | (bits)broadcast(0x1p52)) - (0x1p52 + 1023);
    vec scale = (vec)((2046 - exponent) << 52);
    vec f = x * scale + (whole * scale - 1), s = f / (2 + f), z = s * s, z2 = z * z, z4 = z2 * z2;
    vec low = 2. / 3 + z * (2. / 5) + z2 * (2. / 7 + z * (2. / 9));
    vec middle = 2. / 11 + z * (2. / 13) + z2 * (2. / 15 + z * (2. / 17));
    vec series = z * (low + z4 * (middle + z4 * (2. / 19 + z * (2. / 21))));
    return k * LOG_2_HIGH + (f - s * (f - series) + k * LOG_2_LOW);
}

INLINE vec vec_log(vec x) { return log_of_sum(x, 0); }
INLINE vec vec_log1p(vec x) { return log_of_sum(x, 1); }

#endif
