/* A tile times coefficients, and its transpose times each row's slopes. */

#include "tile.h"

/* Without grams, copying a tile prefetches half of the next, and each of these products the rest
 * of it, or a quarter if both are taken. */
static int64_t pace_of(const Tile *t, int64_t n_steps) {
    int64_t shares = t->n_predictors && t->n_slopes ? 4 : 2;
    return t->n_grams ? 0 : t->next.run_bytes * t->next.runs / (64 * shares * n_steps + 1) + 1;
}

void set_coef(Tile *t, const double *coef) {
    const Design *design = t->design;
    double *by_code = t->coded_coef;
    for (int64_t k = 0; k < t->n_predictors; k++, coef += design->n_columns) {
        for (int64_t j = 0; j < t->d; j++) t->dense_coef[k * t->d + j] = coef[dense_column(design, j)];
        for (const Coded *part = design->coded; part != design->coded + design->n_coded; part++)
            for (int64_t code = 0; code < part->n_codes; code++)
                *by_code++ = part->columns[code] < 0 ? 0 : coef[part->columns[code]];
    }
}

void find_eta(Tile *t) {
    const int64_t m = t->n_predictors, n_rows = t->n_rows;
    int64_t pace = pace_of(t, t->length / LINE_STEP * ((m + 2) / 3));
    combine_lines(t->dense, t->d, t->dense_coef, m, t->eta, t->length, t->stride, &t->next, pace);
    for (int64_t k = 0; k < m; k++) {
        const double *by_code = t->coded_coef + k * t->n_codes;
        double *eta = t->eta + k * t->stride;
        for (int64_t f = 0; f < t->design->n_coded; f++) {
            const int64_t *codes = t->codes + f * t->stride;
            const double *values = t->values + f * t->stride;
            for (int64_t i = 0; i < n_rows; i++) eta[i] += by_code[codes[i]] * values[i];
        }
    }
}

void add_gradient(Tile *t) {
    const int64_t m = t->n_slopes, n_rows = t->n_rows;
    int64_t pace = pace_of(t, (t->d + 3) / 4 * ((m + 2) / 3));
    for (int64_t j = 0; j < t->d; j += 4)
        add_dots(t->dense + j * t->stride, t->slope, m, t->dense_gradient + j * m, t->length,
                 t->stride, &t->next, pace);
    for (int64_t k = 0; k < m; k++) {
        const double *slope = t->slope + k * t->stride;
        double *by_code = t->coded_gradient + k * t->n_codes;
        for (int64_t f = 0; f < t->design->n_coded; f++) {
            const int64_t *codes = t->codes + f * t->stride;
            const double *values = t->values + f * t->stride;
            for (int64_t i = 0; i < n_rows; i++) by_code[codes[i]] += slope[i] * values[i];
        }
    }
}

void write_gradient(const Tile *t, double *gradient) {
    const Design *design = t->design;
    const double *by_code = t->coded_gradient;
    for (int64_t k = 0; k < t->n_slopes; k++, gradient += design->n_columns) {
        for (int64_t j = 0; j < t->d; j++)
            gradient[dense_column(design, j)] = t->dense_gradient[(j / 4 * t->n_slopes + k) * 4 + j % 4];
        for (const Coded *part = design->coded; part != design->coded + design->n_coded; part++)
            for (int64_t code = 0; code < part->n_codes; code++, by_code++)
                if (part->columns[code] >= 0) gradient[part->columns[code]] = *by_code;
    }
}

void add_extents(Tile *t) {
    for (int64_t j = 0; j < t->d + t->design->n_coded; j++) {
        const double *x = j < t->d ? t->dense + j * t->stride : t->values + (j - t->d) * t->stride;
        vec most = load(t->extents + j * LANES);
        for (int64_t i = 0; i < t->length; i += LINE_STEP) {
            vec first = vec_max(vec_abs(load(x + i)), vec_abs(load(x + i + LANES)));
            vec second = vec_max(vec_abs(load(x + i + 2 * LANES)), vec_abs(load(x + i + 3 * LANES)));
            most = vec_max(vec_max(first, second), most);
        }
        store(t->extents + j * LANES, most);
    }
}

/* The columns of a coded part share the largest of its values. */
void write_extents(const Tile *t, double *extents) {
    const Design *design = t->design;
    for (int64_t j = 0; j < t->d; j++)
        extents[dense_column(design, j)] = lane_max(load(t->extents + j * LANES));
    for (int64_t f = 0; f < design->n_coded; f++) {
        const Coded part = design->coded[f];
        double most = lane_max(load(t->extents + (t->d + f) * LANES));
        for (int64_t code = 0; code < part.n_codes; code++)
            if (part.columns[code] >= 0) extents[part.columns[code]] = most;
    }
}
