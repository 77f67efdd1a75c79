/* The passes that row_pass.h declares. Each walks the tiles once, unless the direct pass suits. */

#include "direct_pass.h"

static void read_classes(Tile *t, const int16_t *y) {
    const int64_t n_rows = t->n_rows;
    double *line = t->y;
    y += t->first;
    for (int64_t i = 0; i < n_rows; i++) line[i] = y[i];
    for (int64_t i = n_rows; i < t->length; i++) line[i] = 0;
}

EXPORT int64_t row_sums(const Design *design, int64_t family, int64_t order, int64_t count, int64_t m,
                        const void *y, const double *weights, const double *offset,
                        const double *coef, double *sums, double *curvature, double *scratch,
                        int64_t size) {
    if (count * m == 1 && (order < 2 || curvature) && suits_direct_pass(design)) {
        DirectPass pass = {coef, family, y, weights, offset, NULL, sums, order ? sums + 1 : NULL, NULL, curvature};
        return direct_pass(design, pass, scratch, size);
    }
    Tile t;
    const int64_t p = design->n_columns, q = order == 2 ? m * (m + 1) / 2 : 0;
    Request request = {count * m, count * m, count * q, curvature ? 0 : count * q};
    int64_t needed = open_tile(&t, design, request, scratch, size);
    if (needed) return needed;
    Loss *loss = loss_of(family, m);
    set_coef(&t, coef);
    while (next_tile(&t)) {
        if (family == LOGIT) read_classes(&t, y);
        else read_lines(&t, t.y, y, 1, 0);
        read_lines(&t, t.weights, weights, 1, 1);
        read_lines(&t, t.offset, offset, 1, 0);
        find_eta(&t);
        for (int64_t set = 0, at = 0; set < count; set++, at += t.stride)
            sums[set] += loss(&t, m, t.eta + m * at, t.slope + m * at, q ? t.curvature + q * at : NULL);
        if (order >= 1) add_gradient(&t);
        if (curvature) write_lines(&t, t.curvature, curvature, count * q);
        if (t.n_grams) add_extents(&t), add_grams(&t);
    }
    if (order >= 1) write_gradient(&t, sums + count);
    if (t.n_grams) {
        double *extents = sums + count + count * m * p;
        write_extents(&t, extents), write_grams(&t, extents + p);
    }
    return 0;
}

EXPORT int64_t times(const Design *design, int64_t m, const double *coef, double *product,
                     double *scratch, int64_t size) {
    if (m == 1 && suits_direct_pass(design))
        return direct_pass(design, (DirectPass){.coef = coef, .eta = product}, scratch, size);
    Tile t;
    int64_t needed = open_tile(&t, design, (Request){.n_predictors = m}, scratch, size);
    if (needed) return needed;
    set_coef(&t, coef);
    while (next_tile(&t)) {
        find_eta(&t);
        write_lines(&t, t.eta, product, m);
    }
    return 0;
}

EXPORT int64_t transposed_times(const Design *design, int64_t m, const double *values,
                                double *product, double *scratch, int64_t size) {
    if (m == 1 && suits_direct_pass(design))
        return direct_pass(design, (DirectPass){.slopes = values, .gradient = product}, scratch, size);
    Tile t;
    int64_t needed = open_tile(&t, design, (Request){.n_slopes = m}, scratch, size);
    if (needed) return needed;
    while (next_tile(&t)) {
        read_lines(&t, t.slope, values, m, 0);
        add_gradient(&t);
    }
    write_gradient(&t, product);
    return 0;
}

EXPORT int64_t weighted_grams(const Design *design, int64_t n, const int64_t *drawn, int64_t q,
                              const double *weights, double *grams, double *scratch, int64_t size) {
    Tile t;
    Design some = *design;
    some.n_rows = n;
    int64_t needed = open_tile(&t, &some, (Request){0, 0, q, q}, scratch, size);
    if (needed) return needed;
    t.drawn = drawn;
    while (next_tile(&t)) {
        read_lines(&t, t.curvature, weights, q, 1);
        add_grams(&t);
    }
    write_grams(&t, grams);
    return 0;
}

EXPORT int64_t largest_change(const Design *design, int64_t m, const double *offset,
                              const double *coef_then_step, double *largest, double *scratch,
                              int64_t size) {
    Tile t;
    int64_t needed = open_tile(&t, design, (Request){.n_predictors = 2 * m}, scratch, size);
    if (needed) return needed;
    vec change = {0}, relative = {0}, reach = {0}, invalid = {0};
    set_coef(&t, coef_then_step);
    while (next_tile(&t)) {
        read_lines(&t, t.offset, offset, 1, 0);
        find_eta(&t);
        for (int64_t k = 0; k < m; k++) {
            for (int64_t i = 0; i < t.length; i += LANES) {
                vec eta = load(t.eta + k * t.stride + i);
                vec moved = vec_abs(load(t.eta + (m + k) * t.stride + i));
                change = vec_max(moved, change), reach = vec_max(vec_abs(eta), reach);
                relative = vec_max(moved / (1 + vec_abs(eta + load(t.offset + i))), relative);
                invalid += 0 * moved; /* a maximum would pass over NaN */
            }
        }
    }
    largest[0] = lane_max(change) + lane_sum(invalid);
    largest[1] = lane_max(relative) + lane_sum(invalid);
    largest[2] = lane_max(reach);
    return 0;
}
