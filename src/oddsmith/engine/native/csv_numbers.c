/* Take the columns of plain numbers out of lines of delimited text, in one visit.
 *
 * A number is m 10^e, with m of at most 19 digits, and is rounded correctly. If m < 2^53 and
 * |e| <= 22, both factors are exact doubles, so one operation does that (Clinger 1990). Otherwise,
 * for -27 <= e < 0, m / 5^-e is divided in 128 bits, and the remainder breaks ties.
 * Anything else is left to the caller's general parser. */

#include <math.h>
#include <string.h>

#include "vector.h"

enum { SKIPPED, TEXT, WHOLE, DECIMAL };

static const double TENS[] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,  1e10, 1e11,
                              1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

INLINE int is_digit(char c) { return (unsigned char)(c - '0') < 10; }

/* m / 10^k, for m > 0 and k <= 27. */
static double long_quotient(uint64_t m, int k) {
    uint64_t five = 1;
    for (int i = 0; i < k; i++) five *= 5;
    int m_shift = __builtin_clzll(m), five_shift = __builtin_clzll(five);
    unsigned __int128 top = (unsigned __int128)(m << m_shift) << 63;
    five <<= five_shift;
    uint64_t quotient = (uint64_t)(top / five);
    quotient |= (unsigned __int128)quotient * five != top;
    uint64_t bits = (uint64_t)(1023 + five_shift - m_shift - 63 - k) << 52;
    double power_of_two;
    memcpy(&power_of_two, &bits, sizeof bits);
    return (double)quotient * power_of_two;
}

/* Returns the end of the number at `at`, or NULL if there is none that we can round. */
INLINE const char *read_number(const char *at, int has_decimals, char mark, double *value) {
    int is_negative = *at == '-';
    const char *start = at += is_negative;
    uint64_t m = 0;
    int64_t e = 0, n_digits;
    for (; is_digit(*at); at++) m = 10 * m + (uint64_t)(*at - '0');
    n_digits = at - start;
    if (has_decimals && *at == mark) {
        const char *decimals = ++at;
        for (; is_digit(*at); at++) m = 10 * m + (uint64_t)(*at - '0');
        e = decimals - at;
        n_digits -= e;
    }
    if (n_digits == 0) return NULL;
    for (; n_digits > 19 && (*start == '0' || *start == mark); start++) n_digits -= *start == '0';
    if (n_digits > 19) return NULL;
    if (has_decimals && (*at | 32) == 'e') {
        int64_t sign = at[1] == '-' ? -1 : 1, power = 0;
        at += 1 + (at[1] == '-' || at[1] == '+');
        if (!is_digit(*at)) return NULL;
        for (; is_digit(*at) && power < 1000; at++) power = 10 * power + (*at - '0');
        e += sign * power;
    }
    double size;
    if (m >> 53 == 0 && -22 <= e && e <= 22)
        size = e > 0 ? (double)(int64_t)m * TENS[e] : (double)(int64_t)m / TENS[-e];
    else if (m && -27 <= e && e < 0)
        size = long_quotient(m, (int)-e);
    else
        return NULL;
    uint64_t bits; /* signs are too random to branch on */
    memcpy(&bits, &size, sizeof bits);
    bits |= (uint64_t)is_negative << 63;
    memcpy(value, &bits, sizeof bits);
    return at;
}

/* Returns the end of the cell at `at`, or NULL if its quotes hold a line break. */
INLINE const char *skip_cell(const char *at, char sep) {
    while (*at == '"') { /* a doubled quote closes and opens again */
        for (at++; *at != '"'; at++)
            if (*at == '\n' || *at == '\r') return NULL;
        at++;
    }
    while (*at != sep && *at != '\n' && *at != '\r') at++;
    return at;
}

/* `text` ends with a line feed. Writes the WHOLE and DECIMAL columns to `numbers`, with NaN for an
 * empty cell and, if `has_na`, for NA; and the TEXT columns as they are, as lines, to `rest`.
 *
 * Returns the length of `rest`; or -1 unless there are `n_rows` lines of `n_columns` cells; or
 * -2 - j if a cell in column j is not what its mode says. */
EXPORT int64_t split_numbers(const char *text, int64_t n_bytes, int64_t n_rows, int64_t n_columns,
                             const int8_t *modes, int64_t sep, int64_t mark, int64_t has_na,
                             double *numbers, /* (numeric columns, n_rows) */
                             char *rest) {    /* (n_bytes) */
    const char *at = text, *end = text + n_bytes;
    char *out = rest;
    for (int64_t row = 0; row < n_rows; row++) {
        double *value = numbers + row;
        char *line = out;
        if (at == end) return -1;
        for (int64_t j = 0; j < n_columns; j++) {
            const char *cell = at;
            if (modes[j] >= WHOLE) {
                at = read_number(cell, modes[j] == DECIMAL, (char)mark, value);
                if (!at) {
                    at = cell + 2 * (has_na && cell[0] == 'N' && cell[1] == 'A');
                    *value = NAN;
                }
                value += n_rows;
                if (*at != sep && *at != '\n' && *at != '\r') return -2 - j;
            } else if (!(at = skip_cell(cell, (char)sep))) {
                return -1;
            }
            const char *cell_end = at;
            at += *at == '\r';
            if (j + 1 < n_columns ? *cell_end != sep : *at != '\n') return -1;
            at++;
            if (modes[j] == TEXT) {
                while (cell < cell_end) *out++ = *cell++;
                *out++ = (char)sep;
            }
        }
        if (out > line) out[-1] = '\n';
    }
    return at == end ? out - rest : -1;
}
