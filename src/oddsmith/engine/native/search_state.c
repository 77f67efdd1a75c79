/* How a search divides the caller's memory, and subsets asked about one by one. */

#include "search.h"

typedef struct {
    uintptr_t start;
    int64_t used;
} Arena;

static void *take(Arena *arena, int64_t count, size_t item_bytes) {
    uintptr_t at = arena->start + (uintptr_t)arena->used;
    arena->used += round_up(count * (int64_t)item_bytes, 64);
    return (void *)at;
}

#define TAKE(array, count) ((array) = take(arena, count, sizeof *(array)))

/* Writes to the arena only if `is_real`; otherwise it just measures. */
static void lay_out(Search *s, Arena *arena, int is_real) {
    const int64_t n_units = s->task.n_units, width = s->width, n_levels = n_units + 3;
    const int64_t stride = s->task.stride, cells = s->task.n_classes * stride, p = width / s->m + 4;
    const int64_t n_pivots = 2 * s->task.size + 1; /* a column enters once and leaves once */
    TAKE(s->levels, n_levels), TAKE(s->points, s->task.n_points), TAKE(s->layers, s->n_layers);
    TAKE(s->step, width), TAKE(s->trial, width), TAKE(s->factors, n_pivots), TAKE(s->used, p);
    TAKE(s->strength, n_units), TAKE(s->spare, n_units), TAKE(s->has_unit, n_units);
    TAKE(s->multipliers, width), TAKE(s->lines, width), TAKE(s->changed, width),
        TAKE(s->change, cells);
    TAKE(s->p, cells + stride), TAKE(s->dots, p * p), TAKE(s->packed, (p + 5) * PACKED_STRIDE);
    if (is_real) memset(s->packed, 0, 5 * PACKED_STRIDE * sizeof(double));
    for (int64_t at = 0; at < n_levels; at++) {
        Level level = {0};
        TAKE(level.coef, width), TAKE(level.variance, width), TAKE(level.role, width);
        TAKE(level.order, n_units), TAKE(level.cost, n_units);
        if (is_real) s->levels[at] = level;
    }
    for (int64_t at = 0; at < s->task.n_points; at++) {
        Point point = {0};
        TAKE(point.origin, width), TAKE(point.was_solved, width), TAKE(point.extents, width);
        TAKE(point.p, cells), TAKE(point.mass, cells), TAKE(point.anchor, cells);
        TAKE(point.inverse_room, cells), TAKE(point.effects, s->task.n_cached * s->m * stride);
        if (is_real) s->points[at] = point;
    }
    for (int64_t at = 0; at < s->n_layers; at++) {
        Layer layer = {0};
        TAKE(layer.has_row, width), TAKE(layer.pivot_weights, n_pivots);
        TAKE(layer.rows, s->task.size * width), TAKE(layer.pivots, n_pivots * width);
        if (is_real) s->layers[at] = layer;
    }
}

/* Make the root a subset of which nothing is known yet. NULL stands for all units. */
static Level *set_root(Search *s, const int8_t *has_unit) {
    Level *root = s->levels;
    const int64_t *starts = s->task.starts;
    root->is = (Summary){.value = INFINITY, .point = -1, .layer = -1, .n_present = starts[0]};
    memset(root->coef, 0, (size_t)s->width * (2 * sizeof(double) + 1));
    memset(root->role, HELD, (size_t)starts[0]);
    root->n_free = 0, s->depth = -1;
    for (int64_t unit = 0; unit < s->task.n_units; unit++) {
        if (has_unit && !has_unit[unit]) continue;
        memset(root->role + starts[unit], HELD, (size_t)(starts[unit + 1] - starts[unit]));
        root->is.n_present += starts[unit + 1] - starts[unit],
            root->is.surcharge += s->task.surcharge[unit];
        root->order[root->n_free++] = unit;
    }
    return root;
}

int64_t search_open(const SearchTask *task, void *memory, int64_t bytes) {
    Search s = {.task = *task, .m = task->n_classes > 1 ? task->n_classes - 1 : 1};
    s.width = round_up(task->size, LANES > 4 ? 2 * LANES : 8),
    s.length = round_up(task->n_rows, LINE_STEP);
    s.n_layers = 3 * task->n_points; /* each has two, and one to share among its nodes */
    Arena arena = {0, round_up(sizeof s, 64)};
    lay_out(&s, &arena, 0);
    if (bytes < arena.used + 64) return arena.used + 64;
    arena = (Arena){(uintptr_t)memory / 64 * 64 + 64, round_up(sizeof s, 64)};
    lay_out(&s, &arena, 1);
    set_root(&s, NULL);
    memcpy(memory, &s, sizeof s);
    return bytes;
}

void mark_units(const Search *s, const Level *level, int8_t *has_unit) {
    for (int64_t unit = 0; unit < s->task.n_units; unit++)
        has_unit[unit] = level->role[s->task.starts[unit]] != ABSENT;
}

void search_load(Search *s, const int8_t *has_unit, const double *origin, double value,
                 const double *gradient, const double *hessian) {
    Level *root = set_root(s, has_unit);
    const int64_t size = s->task.size;
    root->is.point = root->is.layer = 0;
    memcpy(s->points->origin, origin, (size_t)size * sizeof(double));
    memcpy(root->coef, gradient, (size_t)size * sizeof(double));
    for (int64_t j = 0; j < size; j++)
        for (int64_t k = 0; k < s->width; k++)
            s->layers->rows[j * s->width + k] = k < size ? -hessian[j * size + k] : 0;
    solve_expansion(s, root, value);
    s->points->anchor_value = s->task.ask_floor ? 0 : -INFINITY;
}

void search_fit(Search *s, const int8_t *has_unit, const double *start, double expected) {
    Level *root = set_root(s, has_unit);
    root->is.value = expected;
    refit(s, root, start, INFINITY, INFINITY, 1);
}

/* Make the next level the subset marked. */
static Level *move_to(Search *s, Level *from, const int8_t *has_unit) {
    Level *level = inherit(s, from);
    for (int is_adding = 0; is_adding < 2; is_adding++) {
        int64_t count = 0;
        for (int64_t unit = 0; unit < s->task.n_units; unit++) {
            s->spare[count] = unit;
            count += has_unit[unit] == is_adding &&
                     (from->role[s->task.starts[unit]] == ABSENT) == is_adding;
        }
        if (count) (is_adding ? add_units : drop_units)(s, level, s->spare, count);
    }
    return level;
}

void search_estimate(Search *s, const int8_t *via, const int8_t *subsets, int64_t count,
                     const double *enough, double *figures, double *coefs) {
    Level *root = s->levels, *near = move_to(s, root, via);
    push_layer(s, near);
    for (int64_t at = 0; at < count; at++, subsets += s->task.n_units, figures += 4) {
        Level *level = move_to(s, near, subsets);
        figures[0] = level->is.value, figures[1] = level->is.value - sure_value(s, level);
        figures[2] = 0, figures[3] = INFINITY;
        if (enough) {
            int is_within = 1;
            for (int64_t j = 0; j < s->task.size; j++)
                is_within &= level->role[j] == ABSENT || root->role[j] != ABSENT;
            if (!is_within) level->is.floor = 0;
            raise_floor(level, certain_floor(s, level, enough[at], is_within));
            int is_settled = is_quadratic(s) && figures[1] < 1e-9 * figures[0];
            if (level->is.floor <= enough[at] && !is_settled) {
                write_coef(s, level, s->step);
                figures[3] = refit(s, level, s->step, enough[at], INFINITY, 0);
            }
            if (is_quadratic(s)) figures[3] = 2 * level->is.value - sure_value(s, level);
            figures[2] = level->is.floor;
        }
        if (coefs) write_coef(s, level, coefs + at * s->task.size);
    }
}
