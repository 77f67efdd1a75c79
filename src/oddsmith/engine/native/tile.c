/* Lay out a tile, and copy rows into it. */

#include "tile.h"

/* Sums run along lines and pay for their last step, and columns arrive faster in long runs, so
 * both want many rows. One predictor of contiguous rows does better with a tile that is quick to
 * fill. Without grams, a tile and the next must also share the second-level cache. */
static int64_t choose_rows(const Design *design, Request request) {
    int64_t width = design->n_numeric + 2 * design->n_coded + 2, many = 32 * LANES;
    int is_by_row = design->row_stride > design->column_stride;
    int64_t rows = width < 16 ? 256 : many < 128 ? 128 : many;
    if (request.n_grams) return rows;
    if (is_by_row && request.n_slopes < 2 && width > 50) rows = 64;
    return smaller(rows, round_up(24000 / width + 1, 32));
}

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
    t->most_rows = smaller(choose_rows(design, request), round_up(design->n_rows, LINE_STEP));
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

/* Transpose LANES vectors, by exchanging blocks of 1, 2 and 4 lanes between pairs of them. */
INLINE void transpose(vec *v) {
#define LOW(lane) ((lane) & size ? LANES + (lane) - size : (lane))
#define HIGH(lane) (LOW(lane) + size)
#define EXCHANGE(block)                                                             \
    _Pragma("GCC unroll 8") for (int k = 0; k < LANES; k++) {                       \
        enum { size = block };                                                      \
        if (k & size) continue;                                                     \
        vec first = v[k], second = v[k | size];                                     \
        v[k] = __builtin_shufflevector(first, second, EACH_LANE(LOW));              \
        v[k | size] = __builtin_shufflevector(first, second, EACH_LANE(HIGH));      \
    }
    EXCHANGE(1)
#if LANES > 2
    EXCHANGE(2)
#endif
#if LANES > 4
    EXCHANGE(4)
#endif
}

/* Copy one column, or LANES of them if they lie side by side in each row. Returns how many.
 * The last two arguments are constants at each call. */
INLINE int64_t copy_columns(Tile *t, int64_t j, int is_float32, int is_drawn) {
#define ROW(i) (from + (is_drawn ? drawn[i] : first + (i)) * step)
    const int64_t first = t->first, *drawn = is_drawn ? t->drawn + first : NULL;
    const Design *design = t->design;
    const int64_t *picked = design->picked, item = is_float32 ? 4 : 8, step = design->row_stride;
    const int64_t whole = t->n_rows / LANES * LANES, stride = t->stride;
    const char *from = design->numeric + (picked ? picked[j] : j) * design->column_stride;
    double *to = t->dense + (design->intercept + j) * stride;
    int is_square = design->column_stride == item && j + LANES <= design->n_numeric &&
                    (!picked || picked[j + LANES - 1] - picked[j] == LANES - 1);
    int64_t count = is_square ? LANES : 1;
    prefetch(&t->next, t->n_grams ? 0 : (count * whole * item + 127) / 128);
    if (is_square) {
        vec shift = design->shift ? load(design->shift + j) : broadcast(0), v[LANES];
        for (int64_t i = 0; i < whole; i += LANES) {
            _Pragma("GCC unroll 8") for (int k = 0; k < LANES; k++) {
                if (is_drawn) __builtin_prefetch((const void *)((uintptr_t)ROW(i + k) + 128));
                v[k] = adjacent_numbers(ROW(i + k), is_float32) - shift;
            }
            transpose(v);
            _Pragma("GCC unroll 8") for (int k = 0; k < LANES; k++) store(to + k * stride + i, v[k]);
        }
    } else {
        double shift = design->shift ? design->shift[j] : 0;
#define NUMBER(lane) number_at(ROW(i + lane), is_float32)
        const int is_run = step == item && !is_drawn;
        for (int64_t i = 0; i < whole && is_run; i += LANES)
            store(to + i, adjacent_numbers(ROW(i), is_float32) - shift);
        for (int64_t i = 0; i < whole && !is_run; i += LANES)
            store(to + i, (vec){EACH_LANE(NUMBER)} - shift);
    }
    for (int64_t k = 0; k < count && whole < t->length; k++, from += item, to += stride) {
        double shift = design->shift ? design->shift[j + k] : 0;
        for (int64_t i = whole; i < t->length; i++) to[i] = i < t->n_rows ? NUMBER(0) - shift : 0;
    }
    return count;
}

static void copy_coded(Tile *t) {
    for (int64_t f = 0, before = 0; f < t->design->n_coded; f++) {
        const Coded part = t->design->coded[f];
        double *values = t->values + f * t->stride;
        int64_t *codes = t->codes + f * t->stride;
        const int64_t *given = part.codes + t->first, n_rows = t->n_rows;
        int64_t is_invalid = 0;
        for (int64_t i = 0; i < n_rows; i += 8)
            __builtin_prefetch((const void *)((uintptr_t)given + 8 * (uintptr_t)(n_rows + i)));
        read_lines(t, values, part.values, 1, 1);
        for (int64_t i = 0; i < n_rows; i++) {
            is_invalid |= (uint64_t)given[i] >= (uint64_t)part.n_codes;
            codes[i] = (int64_t)((uint64_t)before + (uint64_t)given[i]);
        }
        for (int64_t i = 0; is_invalid && i < n_rows; i++)
            if (given[i] < 0 || given[i] >= part.n_codes) codes[i] = before, values[i] = 0;
        before += part.n_codes;
    }
}

/* Name the memory of the next tile: one run if rows are contiguous, else one for each column. */
static void plan_prefetch(Tile *t) {
    const Design *design = t->design;
    int64_t first = t->first + t->n_rows, rows = smaller(t->most_rows, design->n_rows - first);
    int64_t d = design->n_numeric, item = design->is_float32 ? 4 : 8;
    t->next.runs = 0;
    if (rows == 0 || d == 0 || t->drawn) return;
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
#define COPY_COLUMNS(is_drawn) (t->design->is_float32 ? copy_columns(t, j, 1, is_drawn) : copy_columns(t, j, 0, is_drawn))
    for (int64_t j = 0; j < t->design->n_numeric;) j += t->drawn ? COPY_COLUMNS(1) : COPY_COLUMNS(0);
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
