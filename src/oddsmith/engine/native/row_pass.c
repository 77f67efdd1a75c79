/* The passes that row_pass.h declares. Each walks the tiles once. */

#include "tile.h"

static void read_classes(Tile *t, const int16_t *y) {
    const int64_t n_rows = t->n_rows;
    double *line = t->y;
    y += t->first;
    for (int64_t i = 0; i < n_rows; i++) line[i] = y[i];
    for (int64_t i = n_rows; i < t->length; i++) line[i] = 0;
}

EXPORT int64_t row_sums(const Design *design, int64_t family, int64_t m, const void *y,
                        const double *weights, const double *offset, const double *coef,
                        double *sums, int64_t has_grams, double *curvature, double *scratch,
                        int64_t size) {
    Tile t;
    const int64_t p = design->n_columns, q = m * (m + 1) / 2;
    Request request = {m, m, has_grams || curvature ? q : 0, has_grams ? q : 0};
    int64_t needed = open_tile(&t, design, request, scratch, size);
    if (needed) return needed;
    double *lines = request.n_curvatures ? t.curvature : NULL;
    set_coef(&t, coef);
    while (next_tile(&t)) {
        if (family == LOGIT) read_classes(&t, y);
        else read_lines(&t, t.y, y, 1, 0);
        read_lines(&t, t.weights, weights, 1, 1);
        read_lines(&t, t.offset, offset, 1, 0);
        find_eta(&t);
        sums[0] += (family == GAUSSIAN ? gaussian_loss : m == 1 ? binary_loss : softmax_loss)(&t, lines);
        add_gradient(&t);
        if (curvature) write_lines(&t, lines, curvature, q);
        if (has_grams) add_extents(&t), add_grams(&t);
    }
    write_gradient(&t, sums + 1);
    if (has_grams) write_extents(&t, sums + 1 + m * p), write_grams(&t, sums + 1 + m * p + p);
    return 0;
}

EXPORT int64_t times(const Design *design, int64_t m, const double *coef, double *product,
                     double *scratch, int64_t size) {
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

EXPORT int64_t weighted_grams(const Design *design, int64_t q, const double *weights, double *grams,
                              double *scratch, int64_t size) {
    Tile t;
    int64_t needed = open_tile(&t, design, (Request){0, 0, q, q}, scratch, size);
    if (needed) return needed;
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
