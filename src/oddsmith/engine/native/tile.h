/* A tile: some rows of a design, copied so that they stay in cache for all their products.
 *
 * Each dense column (the intercept, then the numeric ones less their shift) becomes a line of
 * doubles, and so does every other value of a row. Lines are padded with zeros. Whatever the type
 * and order of the caller's array, only the copy differs. Coded columns stay codes: their sums are
 * tables by code. */

#ifndef TILE_H
#define TILE_H

#include "register_tiles.h"
#include "row_pass.h"

/* How many lines of each kind a pass needs, and how many grams it sums. Any may be 0. */
typedef struct {
    int64_t n_predictors, n_slopes, n_curvatures, n_grams;
} Request;

typedef struct {
    const Design *design;
    int64_t n_predictors, n_slopes, n_grams;
    int64_t d, n_codes, n_crossed; /* dense columns; codes of all parts; pairs of such codes */
    int64_t most_rows, stride;
    int64_t first, n_rows, length; /* the rows in the tile now; `length` includes the padding */
    const int64_t *drawn;          /* if set, the rows of `numeric` that are the design's rows */
    Prefetch next;
    int64_t pace; /* cache lines to prefetch with each product of lines */

    double *dense, *values;         /* lines: (d), and one for each coded part */
    int64_t *codes;                 /* lines: positions among all `n_codes` */
    double *eta, *slope, *curvature; /* lines: (n_predictors), (n_slopes), (n_curvatures) */
    double *y, *weights, *offset, *odds; /* lines for a family: one each, and (n_slopes + 1) */
    double *weighted, *by_row;      /* four lines; the dense columns transposed */

    double *dense_coef, *coded_coef;
    double *dense_gradient, *coded_gradient, *extents;
    double *dense_grams, *coded_grams, *crossed_grams;
} Tile;

/* Divide the scratch space among the arrays. Returns 0, or the size that is needed. */
int64_t open_tile(Tile *tile, const Design *design, Request request, double *scratch, int64_t size);

/* Copy in the next rows. Returns 0 when there are none. */
int next_tile(Tile *tile);

/* Between lines and this tile's part of an array of shape (count, n). NULL reads as `absent`. */
void read_lines(const Tile *tile, double *lines, const double *from, int64_t count, double absent);
void write_lines(const Tile *tile, const double *lines, double *to, int64_t count);

/* Numbers of a design, at any address. `is_float32` is a constant at each call. */
INLINE double number_at(const char *from, int is_float32) {
    float narrow;
    double wide;
    if (is_float32) return memcpy(&narrow, from, sizeof narrow), narrow;
    return memcpy(&wide, from, sizeof wide), wide;
}

INLINE vec adjacent_numbers(const char *from, int is_float32) {
    float __attribute__((vector_size(4 * LANES))) narrow;
    vec wide;
    if (is_float32) return memcpy(&narrow, from, sizeof narrow), __builtin_convertvector(narrow, vec);
    return memcpy(&wide, from, sizeof wide), wide;
}

INLINE int64_t dense_column(const Design *design, int64_t j) {
    return j < design->intercept ? 0 : design->numeric_at[j - design->intercept];
}

/* Each product is prepared once, or written out once at the end, in the design's own columns. */
void set_coef(Tile *tile, const double *coef);
void find_eta(Tile *tile);
void add_gradient(Tile *tile);
void write_gradient(const Tile *tile, double *gradient);
void add_extents(Tile *tile);
void write_extents(const Tile *tile, double *extents);
void add_grams(Tile *tile);
void write_grams(const Tile *tile, double *grams);

/* From m lines of `eta` and the tile's `offset`, `y` and `weights`: fill m lines of `slope` and,
 * unless it is NULL, q lines of `curvature`. Returns the loss. */
typedef double Loss(const Tile *tile, int64_t m, const double *eta, double *slope, double *curvature);
Loss gaussian_loss, binary_loss, softmax_loss;

INLINE Loss *loss_of(int64_t family, int64_t m) {
    return family == GAUSSIAN ? gaussian_loss : m == 1 ? binary_loss : softmax_loss;
}

/* For passes that multiply rows where they lie: only what a loss needs, in 3 m + 4 lines. */
INLINE Tile loss_tile(double *lines, int64_t m, int64_t length) {
    memset(lines, 0, (size_t)((3 * m + 4) * length) * sizeof(double));
    Tile t = {.stride = length, .length = length, .y = lines, .weights = lines + length, .offset = lines + 2 * length};
    t.eta = lines + 3 * length, t.slope = t.eta + m * length, t.odds = t.slope + m * length;
    return t;
}

/* Put a row's outcome in place i of those lines. The row -1 is padding. */
INLINE void read_outcome(Tile *t, int64_t i, int64_t family, const void *y, const double *weights,
                         const double *offset, int64_t row) {
    t->y[i] = row < 0 ? 0 : family == LOGIT ? ((const int16_t *)y)[row] : ((const double *)y)[row];
    t->weights[i] = row < 0 ? 0 : weights ? weights[row] : 1;
    t->offset[i] = row >= 0 && offset ? offset[row] : 0;
}

#endif
