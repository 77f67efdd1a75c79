/* Lay out a tile, and copy rows into it. */

#include "tile.h"

/* Grams sum along lines, and pay for each sum's last step, so they want long ones. Other products
 * want the whole tile in the first-level cache. */
enum { GRAM_ROWS = 32 * LANES, CACHED_NUMBERS = 3400, FEWEST_ROWS = 32, MOST_ROWS = 256 };

INLINE double *take(double *scratch, int64_t size, int64_t *used, int64_t count) {
    int64_t at = *used;
    *used += round_up(count, 8);
    return *used <= size ? scratch + at : NULL;
}

int64_t open_tile(Tile *t, const Design *design, Request request, double *scratch, int64_t size) {
    int64_t n_predictors = request.n_predictors, n_slopes = request.n_slopes;
    int64_t n_grams = request.n_grams;
    int64_t d = design->intercept + design->n_numeric, n_coded = design->n_coded;
    *t = (Tile){.design = design, .n_predictors = n_predictors, .n_slopes = n_slopes,
                .n_grams = n_grams, .d = d};
    for (int64_t f = 0; f < n_coded; f++) {
        t->n_crossed += t->n_codes * design->coded[f].n_codes;
        t->n_codes += design->coded[f].n_codes;
    }
    int64_t cached = CACHED_NUMBERS / (d + 2 * n_coded + 1) / FEWEST_ROWS * FEWEST_ROWS;
    int64_t rows = n_grams || n_slopes > 1 ? GRAM_ROWS : FEWEST_ROWS;
    rows = smaller(cached > rows ? cached : rows, MOST_ROWS);
    t->most_rows = smaller(rows, round_up(design->n_rows, LINE_STEP));
    t->stride = t->most_rows + 8; /* at a power of two, lines would evict each other */

    int64_t used = (int64_t)(-(uintptr_t)scratch % 64 / 8), line = t->stride;
    int64_t padded = round_up(d, LANES) + LANES, has_grams = n_grams > 0;
#define TAKE(count) take(scratch, size, &used, count)
    t->dense = TAKE(round_up(d, 4) * line), t->values = TAKE(n_coded * line);
    t->codes = (int64_t *)TAKE(n_coded * line);
    t->eta = TAKE(n_predictors * line), t->slope = TAKE(n_slopes * line);
    t->curvature = TAKE(request.n_curvatures * line), t->odds = TAKE((n_slopes + 1) * line);
    t->y = TAKE(line), t->weights = TAKE(line), t->offset = TAKE(line);
    t->dense_coef = TAKE(n_predictors * d), t->coded_coef = TAKE(n_predictors * t->n_codes);
    int64_t first_sum = used;
    t->weighted = TAKE(4 * line), t->by_row = TAKE((has_grams && n_coded) * t->most_rows * padded);
    t->dense_gradient = TAKE(n_slopes * round_up(d, 4));
    t->coded_gradient = TAKE(n_slopes * t->n_codes);
    t->extents = TAKE(has_grams * (d + n_coded) * LANES);
    t->dense_grams = TAKE(has_grams * (n_grams * d * (d + 1) / 2 + 6 * d)); /* whole fours */
    t->coded_grams = TAKE(n_grams * t->n_codes * padded);
    t->crossed_grams = TAKE(n_grams * t->n_crossed);
    if (used > size) return used + 8;
    memset(scratch + first_sum, 0, (size_t)(used - first_sum) * sizeof(double));
    memset(t->dense + d * line, 0, (size_t)((round_up(d, 4) - d) * line) * sizeof(double));
    return 0;
}

INLINE double number_at(const char *from, int is_float32) {
    float narrow;
    double wide;
    if (is_float32) return memcpy(&narrow, from, sizeof narrow), narrow;
    return memcpy(&wide, from, sizeof wide), wide;
}

INLINE vec numbers_at(const char *from, int64_t step, int is_float32) {
#define NUMBER(lane) number_at(from + (lane) * step, is_float32)
    return (vec){EACH_LANE(NUMBER)};
}

INLINE int64_t column_bytes(const Design *design, int64_t j) {
    return (design->picked ? design->picked[j] : j) * design->column_stride;
}

/* Follow the caller's array in the order in which it lies. `is_float32` is a constant. */
INLINE void copy_numeric(Tile *t, int is_float32) {
    const Design design = *t->design;
    const int64_t step = design.row_stride, item = is_float32 ? 4 : 8, stride = t->stride;
    const int64_t whole = t->n_rows / LANES * LANES, pace = t->n_grams ? 0 : 1;
    const char *rows = design.numeric + t->first * step;
    double *lines = t->dense + design.intercept * stride;
    for (int64_t j = 0; j < design.n_numeric && step == item; j++) {
        const char *column = rows + column_bytes(&design, j);
        double shift = design.shift ? design.shift[j] : 0;
        prefetch(&t->next, pace * whole * item / 128);
        for (int64_t i = 0; i < whole; i += LANES)
            store(lines + j * stride + i, numbers_at(column + i * item, item, is_float32) - shift);
    }
    for (int64_t i = 0; i < whole && step != item; i += LANES) {
        prefetch(&t->next, pace * design.n_numeric * LANES * item / 128);
        for (int64_t j = 0; j < design.n_numeric; j++) {
            vec x = numbers_at(rows + i * step + column_bytes(&design, j), step, is_float32);
            store(lines + j * stride + i, x - (design.shift ? design.shift[j] : 0));
        }
    }
    for (int64_t j = 0; j < design.n_numeric && whole < t->length; j++) {
        double shift = design.shift ? design.shift[j] : 0, *line = lines + j * stride;
        for (int64_t i = whole; i < t->n_rows; i++)
            line[i] = number_at(rows + i * step + column_bytes(&design, j), is_float32) - shift;
        for (int64_t i = t->n_rows; i < t->length; i++) line[i] = 0;
    }
}

static void copy_coded(Tile *t) {
    for (int64_t f = 0, before = 0; f < t->design->n_coded; f++) {
        const Coded part = t->design->coded[f];
        double *values = t->values + f * t->stride;
        int64_t *codes = t->codes + f * t->stride;
        read_lines(t, values, part.values, 1, 1);
        for (int64_t i = 0; i < t->n_rows; i++) {
            int64_t code = part.codes[t->first + i];
            if (code < 0 || code >= part.n_codes) code = 0, values[i] = 0;
            codes[i] = before + code;
        }
        before += part.n_codes;
    }
}

/* Name the memory of the next tile: one run if rows are contiguous, else one for each column. */
static void plan_prefetch(Tile *t) {
    const Design *design = t->design;
    int64_t first = t->first + t->n_rows, rows = smaller(t->most_rows, design->n_rows - first);
    int64_t d = design->n_numeric, item = design->is_float32 ? 4 : 8;
    t->next.runs = 0;
    if (rows == 0 || d == 0) return;
    int64_t low = design->picked ? design->picked[0] : 0;
    int64_t span = (design->picked ? design->picked[d - 1] : d - 1) - low + 1;
    int is_by_column = design->row_stride == item;
    int64_t bytes = rows * design->row_stride, runs = is_by_column ? span : 1;
    /* Fetching a row or a column that is skipped would only waste the bandwidth. */
    if (bytes <= 0 || bytes * runs > 2 * rows * d * item) return;
    uintptr_t at = (uintptr_t)(design->numeric + first * design->row_stride);
    at += (uintptr_t)(is_by_column ? low * design->column_stride : 0);
    t->next = (Prefetch){at, at + (uintptr_t)bytes, bytes, design->column_stride, runs};
    t->pace = t->n_grams ? bytes * runs / 64 * 24 / (t->n_grams * t->d * t->d) + 1 : 0;
}

int next_tile(Tile *t) {
    t->first += t->n_rows;
    t->n_rows = smaller(t->most_rows, t->design->n_rows - t->first);
    if (t->n_rows == 0) return 0;
    t->length = round_up(t->n_rows, LINE_STEP);
    plan_prefetch(t);
    if (t->design->intercept) read_lines(t, t->dense, NULL, 1, 1);
    if (t->design->is_float32) copy_numeric(t, 1);
    else copy_numeric(t, 0);
    copy_coded(t);
    return 1;
}

void read_lines(const Tile *t, double *lines, const double *from, int64_t count, double absent) {
    const int64_t n_rows = t->n_rows, length = t->length;
    for (int64_t k = 0; k < count; k++, lines += t->stride) {
        if (from) memcpy(lines, from + k * t->design->n_rows + t->first, (size_t)n_rows * 8);
        for (int64_t i = 0; !from && i < length; i += LANES) store(lines + i, broadcast(absent));
        for (int64_t i = n_rows; i < length; i++) lines[i] = 0;
    }
}

void write_lines(const Tile *t, const double *lines, double *to, int64_t count) {
    for (int64_t k = 0; k < count; k++)
        memcpy(to + k * t->design->n_rows + t->first, lines + k * t->stride, (size_t)t->n_rows * 8);
}
