/* X' diag(w) X for each of q lines of weights, in three parts.
 *
 * Dense by dense: the d q weighted columns w x_j, with j varying slowest, are formed four at a
 * time, and multiplied with the columns up to the last j among them. So one triangle is computed.
 * Coded by dense: each code has a row of sums, which ends with the entry on the diagonal.
 * Coded by coded: a weighted cross-tabulation. */

#include "tile.h"

/* So many lines of a tile stay in the second-level cache. A multiple of 3. */
enum { CACHED_COLUMNS = 768 / LANES };

static void add_dense(Tile *t, int64_t low, int64_t high) {
    const int64_t q = t->n_grams, count = t->d * q, stride = t->stride, length = t->length;
    double *dots = t->dense_grams;
    for (int64_t first = 0, j = 0, k = 0; first < count; first += 4) {
        int64_t n_columns = 0;
        for (int64_t line = 0; line < smaller(4, count - first); line++) {
            const double *x = t->dense + j * stride, *w = t->curvature + k * stride;
            double *to = t->weighted + line * stride;
            for (int64_t i = 0; i < length && j >= low; i += 2 * LANES) {
                store(to + i, load(w + i) * load(x + i));
                store(to + i + LANES, load(w + i + LANES) * load(x + i + LANES));
            }
            n_columns = j + 1;
            if (++k == q) k = 0, j++;
        }
        add_dots(t->weighted, t->dense + low * stride, smaller(n_columns, high) - low,
                 dots + 4 * smaller(low, n_columns), length, stride, &t->next, t->pace);
        dots += 4 * n_columns;
    }
}

INLINE int64_t row_width(const Tile *t) { return round_up(t->d, LANES) + LANES; }

static void add_coded(Tile *t, int64_t k) {
    const int64_t width = row_width(t), stride = t->stride, n_rows = t->n_rows;
    const double *w = t->curvature + k * stride, *by_row = t->by_row;
    double *by_code = t->coded_grams + k * t->n_codes * width;
    double *crossed = t->crossed_grams + k * t->n_crossed, *scales = t->weighted;
    for (int64_t f = 0, before = 0; f < t->design->n_coded; f++) {
        const int64_t *codes = t->codes + f * stride;
        const double *values = t->values + f * stride;
        for (int64_t i = 0; i < n_rows; i++) {
            const double scale = scales[i] = w[i] * values[i], *x = by_row + i * width;
            double *sums = by_code + codes[i] * width;
            for (int64_t j = 0; j < width - LANES; j += LANES)
                store(sums + j, load(sums + j) + scale * load(x + j));
            sums[width - 1] += scale * values[i];
        }
        for (int64_t earlier = 0; earlier < f; earlier++) {
            const int64_t *other_codes = t->codes + earlier * stride;
            const double *other_values = t->values + earlier * stride;
            for (int64_t i = 0; i < n_rows; i++)
                crossed[(codes[i] - before) * before + other_codes[i]] += scales[i] * other_values[i];
        }
        crossed += before * t->design->coded[f].n_codes;
        before += t->design->coded[f].n_codes;
    }
}

void add_grams(Tile *t) {
    for (int64_t low = 0; low < t->d; low += CACHED_COLUMNS) add_dense(t, low, low + CACHED_COLUMNS);
    if (t->design->n_coded == 0) return;
    for (int64_t j = 0, width = row_width(t), n_rows = t->n_rows; j < t->d; j++) {
        const double *line = t->dense + j * t->stride;
        double *to = t->by_row + j;
        for (int64_t i = 0; i < n_rows; i++) to[i * width] = line[i];
    }
    for (int64_t k = 0; k < t->n_grams; k++) add_coded(t, k);
}

INLINE void write_both(double *gram, int64_t p, int64_t a, int64_t b, double value) {
    if (a >= 0 && b >= 0) gram[a * p + b] = gram[b * p + a] = value;
}

static void write_coded(const Tile *t, int64_t k, double *gram) {
    const Design *design = t->design;
    const int64_t p = design->n_columns, width = row_width(t);
    const double *sums = t->coded_grams + k * t->n_codes * width;
    const double *cell = t->crossed_grams + k * t->n_crossed;
    for (int64_t f = 0; f < design->n_coded; f++) {
        for (int64_t code = 0; code < design->coded[f].n_codes; code++, sums += width) {
            int64_t at = design->coded[f].columns[code];
            for (int64_t j = 0; j < t->d; j++) write_both(gram, p, at, dense_column(design, j), sums[j]);
            write_both(gram, p, at, at, sums[width - 1]);
            for (const Coded *earlier = design->coded; earlier != design->coded + f; earlier++)
                for (int64_t other = 0; other < earlier->n_codes; other++)
                    write_both(gram, p, at, earlier->columns[other], *cell++);
        }
    }
}

void write_grams(const Tile *t, double *grams) {
    const Design *design = t->design;
    const int64_t p = design->n_columns, q = t->n_grams, count = t->d * q;
    const double *dots = t->dense_grams;
    for (int64_t first = 0; first < count; first += 4) {
        int64_t last = smaller(first + 3, count - 1);
        for (int64_t line = first; line <= last; line++) {
            int64_t j = line / q, at = dense_column(design, j);
            double *gram = grams + line % q * p * p;
            for (int64_t other = 0; other <= j; other++)
                write_both(gram, p, at, dense_column(design, other), dots[4 * other + line - first]);
        }
        dots += 4 * (last / q + 1);
    }
    for (int64_t k = 0; k < q; k++) write_coded(t, k, grams + k * p * p);
}
