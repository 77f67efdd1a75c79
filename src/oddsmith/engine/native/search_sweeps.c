/* The quadratic expansion of the loss, minimised over a subset by Goodnight's sweep.
 *
 * With gradient g and Hessian H at a point, the matrix starts as -H and `coef` as g. To sweep on a
 * column, with v its row, is to subtract v v' / v[j]: that solves for it or, in reverse, drops it.
 * Then the solved block holds the inverse of H, and dropping column j adds coef[j]^2 / variance[j]
 * to the value. Only `coef` and the diagonal are updated at once. The vectors v are stacked, and a
 * row is formed from them when it is pivoted on, so a subset costs `size` for each earlier pivot.
 *
 * Each pivot that solves adds its condition, times the rounding of H, to the level's `error`. */

#include "search.h"

#define SMALLEST_PIVOT 400.0 /* in units of the Hessian's rounding */
#define NO_SLOPE 5e-7        /* likewise, for a squared gradient */
#define WORST_ERROR 0.02
#define MOST_ITERATIONS 30
#define ROUGH 0.5      /* what a further Newton step may still gain, in a node... */
#define CONVERGED 1e-3 /* ...and in a subset that may matter itself */

/* Make the next level a copy of this one's subset. */
Level *inherit(Search *s, Level *level) {
    Level *next = level + 1;
    next->is = level->is;
    /* `coef`, `variance` and `role` lie together. */
    memcpy(next->coef, level->coef, (size_t)s->width * (2 * sizeof(double) + 1));
    return next;
}

static void open_layer(Search *s, Level *level, int64_t layer, int has_rows) {
    s->layers[layer].n_inherited = level->is.n_pivots;
    memset(s->layers[layer].has_row, has_rows, (size_t)s->width);
    level->is.layer = layer, level->is.n_pivots = 0;
}

/* Keep the rows that are formed from now on, for all subsets below this level to share. */
void push_layer(Search *s, Level *level) { open_layer(s, level, level->is.layer + 1, 0); }

/* to = one row of a layer's matrix, after its first `count` pivots. */
static void form_row(Search *s, int64_t at, int64_t count, int64_t column, double *to) {
    const double *row = swept_row(s, at, column), *pivots = s->layers[at].pivots;
    const int64_t width = s->width;
    double *factors = s->factors;
    for (int64_t k = 0; k < count; k++)
        factors[k] = s->layers[at].pivot_weights[k] * pivots[k * width + column];
    for (int64_t i = 0; i < width; i += 2 * LANES) {
        vec first = load(row + i), second = load(row + i + LANES);
        for (int64_t k = 0; k < count; k++) {
            first -= factors[k] * load(pivots + k * width + i);
            second -= factors[k] * load(pivots + k * width + i + LANES);
        }
        store(to + i, first), store(to + i + LANES, second);
    }
    s->work += (count + 8) * width;
}

const double *swept_row(Search *s, int64_t at, int64_t column) {
    Layer *layer = s->layers + at;
    double *row = layer->rows + column * s->width;
    if (!layer->has_row[column]) form_row(s, at - 1, layer->n_inherited, column, row);
    layer->has_row[column] = 1;
    return row;
}

/* Form a level's row in the next free place among the pivots. */
static double *fetch(Search *s, const Level *level, int64_t column) {
    double *vector = s->layers[level->is.layer].pivots + level->is.n_pivots * s->width;
    form_row(s, level->is.layer, level->is.n_pivots, column, vector);
    return vector;
}

/* Sweep on the row just fetched: `sign` is 1 to solve for its column, and -1 to drop it. */
static void pivot(Search *s, Level *level, double *vector, int64_t column, double sign) {
    double *coef = level->coef, *variance = level->variance;
    double weight = 1 / variance[column], step = coef[column] * weight,
           change = coef[column] * step;
    /* One update then serves the pivot's own row too, but leaves its diagonal 2 sign too high. */
    vector[column] = variance[column] - sign;
    for (int64_t i = 0, width = s->width; i < width; i += LANES) {
        vec v = load(vector + i);
        store(coef + i, load(coef + i) - step * v);
        store(variance + i, load(variance + i) - weight * v * v);
    }
    coef[column] = sign * step, variance[column] = -weight;
    level->is.value += change, level->is.moved += fabs(change);
    s->layers[level->is.layer].pivot_weights[level->is.n_pivots++] = weight;
}

/* Set a held column to zero: the solved ones take over its part of the predictor. */
static void release(Search *s, Level *level, int64_t column) {
    double shift = s->points[level->is.point].origin[column], *vector = fetch(s, level, column);
    double change = -shift * (2 * level->coef[column] + shift * level->variance[column]);
    vector[column] = level->variance[column];
    for (int64_t i = 0; i < s->width; i += LANES)
        store(level->coef + i, load(level->coef + i) + shift * load(vector + i));
    level->is.value += change, level->is.moved += fabs(change);
}

/* Solve for each column that now has something of its own to add. */
static void solve_the_rest(Search *s, Level *level) {
    const Point *point = s->points + level->is.point;
    double noise = s->task.rounding * point->scale;
    for (int64_t column = 0, left = level->is.n_unsolved; left > 0; column++) {
        int role = level->role[column];
        if (role == ABSENT || role == SOLVED) continue;
        left--;
        double curvature = -level->variance[column];
        if (!(curvature > SMALLEST_PIVOT * noise)) continue;
        double *vector = fetch(s, level, column);
        vec squares = {0};
        vector[column] = curvature;
        for (int64_t i = 0; i < s->width; i += LANES)
            squares += load(vector + i) * load(vector + i);
        double spread = noise * (1 + lane_sum(squares)) / curvature;
        if (!(SMALLEST_PIVOT * spread < 1)) continue;
        pivot(s, level, vector, column, 1);
        level->coef[column] += role == HELD ? point->origin[column] : 0;
        level->role[column] = SOLVED;
        level->is.error += 4 * (double)s->task.size * spread, level->is.n_unsolved--;
    }
}

/* Take out those of the units that are present. */
void drop_units(Search *s, Level *level, const int64_t *units, int64_t count) {
    const int64_t *starts = s->task.starts;
    for (int64_t at = 0; at < count; at++) {
        if (level->role[starts[units[at]]] != ABSENT)
            level->is.surcharge -= s->task.surcharge[units[at]];
        for (int64_t column = starts[units[at]]; column < starts[units[at] + 1]; column++) {
            int role = level->role[column];
            if (role == HELD) release(s, level, column);
            else if (role == SOLVED && level->variance[column] > 0)
                pivot(s, level, fetch(s, level, column), column, -1);
            else if (role == SOLVED) level->is.error = INFINITY;
            level->is.n_unsolved -= role == HELD || role == ADDED;
            level->is.n_present -= role != ABSENT;
            level->role[column] = ABSENT;
        }
    }
    solve_the_rest(s, level);
}

/* Put in units that are absent. The expansion must have been of all columns. */
void add_units(Search *s, Level *level, const int64_t *units, int64_t count) {
    for (int64_t at = 0; at < count; at++) {
        int64_t first = s->task.starts[units[at]], width = s->task.starts[units[at] + 1] - first;
        memset(level->role + first, ADDED, (size_t)width);
        level->is.n_unsolved += width, level->is.n_present += width;
    }
    solve_the_rest(s, level);
}

/* Minimise a new quadratic: g is in the level's `coef`, and -H in its layer. */
void solve_expansion(Search *s, Level *level, double value) {
    Point *point = s->points + level->is.point;
    const double *matrix = s->layers[level->is.layer].rows;
    open_layer(s, level, level->is.layer, 1);
    point->scale = 1e-200;
    for (int64_t column = 0; column < s->task.size; column++) {
        level->variance[column] = matrix[column * s->width + column];
        if (-level->variance[column] > point->scale) point->scale = -level->variance[column];
        if (level->role[column] != ABSENT) level->role[column] = HELD;
    }
    level->is.value = value, level->is.moved = level->is.error = 0;
    level->is.n_unsolved = level->is.n_present;
    solve_the_rest(s, level);
    push_layer(s, level);
    point->layer = level->is.layer;
    for (int64_t column = 0; column < s->task.size; column++)
        point->was_solved[column] = level->role[column] == SOLVED;
}

void write_coef(const Search *s, const Level *level, double *coef) {
    const double *origin = s->points[level->is.point].origin;
    for (int64_t column = 0; column < s->task.size; column++) {
        int role = level->role[column];
        coef[column] = role == SOLVED ? level->coef[column] : role == HELD ? origin[column] : 0;
    }
}

/* The minimum of a level's quadratic, less what rounding may have added; or -inf if it is not at
 * the minimum, as when a column that could not be solved for has a slope. */
double sure_value(const Search *s, const Level *level) {
    if (!(level->is.error < WORST_ERROR)) return -INFINITY;
    double size = s->task.magnitude + fabs(level->is.value);
    double flat = NO_SLOPE * s->task.rounding * s->points[level->is.point].scale * size;
    for (int64_t column = 0, left = level->is.n_unsolved; left > 0; column++) {
        if (level->role[column] == ABSENT || level->role[column] == SOLVED) continue;
        if (!(level->coef[column] * level->coef[column] <= flat)) return -INFINITY;
        left--;
    }
    return level->is.value - level->is.error * level->is.moved;
}

/* A floor without a new expansion. `is_within` says that the level only drops columns. */
double certain_floor(Search *s, Level *level, double enough, int is_within) {
    double floor = -INFINITY, share, anchor = s->points[level->is.point].anchor_value;
    if (s->task.ask_floor) {
        mark_units(s, level, s->has_unit);
        s->task.ask_floor(s->has_unit, level->is.value, enough, &floor);
        s->work += (int64_t)1 << 32; /* the caller may want to read the clock */
        return floor;
    }
    double value = sure_value(s, level);
    if (is_quadratic(s) || value == -INFINITY) return value;
    if (anchor == -INFINITY) return floor;
    double excess = find_excess(s, level, &share);
    /* The anchor is feasible only for subsets of its own, so others need the whole step. */
    if (!is_within && share < 1) return floor;
    return anchor + (value - anchor) * share * (2 - share) - excess;
}

/* Move a point along the step, halving it until the loss falls. Returns 0 if it never does. */
static int descend(Search *s, double *origin, double *value, double *whole) {
    for (double length = 1; length > 1e-9; length /= 2) {
        double new_whole;
        for (int64_t j = 0; j < s->task.size; j++) s->trial[j] = origin[j] + length * s->step[j];
        double new_value = weigh(s, s->trial, &new_whole);
        if (new_whole < *whole || is_quadratic(s)) {
            memcpy(origin, s->trial, (size_t)s->task.size * sizeof(double));
            *value = new_value, *whole = new_whole;
            return 1;
        }
    }
    return 0;
}

/* Take Newton steps from `start` at the next point, and return a ceiling on the level's minimum.
 *
 * They stop once the floor passes `enough`, and go to convergence while it is under `close`. With
 * `is_whole`, the expansion covers the absent columns too. */
double refit(Search *s, Level *level, const double *start, double enough, double close,
             int is_whole) {
    Point *point = s->points + ++level->is.point;
    int64_t layer = level->is.layer + 1, size = s->task.size;
    double *origin = point->origin, whole;
    memcpy(origin, start, (size_t)size * sizeof(double));
    double value = weigh(s, origin, &whole);
    /* Dropping a column from a separated subset leaves large coefficients that no longer cancel. */
    for (double earlier = INFINITY;
         !is_quadratic(s) && whole > 2 * level->is.value + 10 && whole < earlier;) {
        for (int64_t j = 0; j < size; j++) origin[j] /= 2;
        earlier = whole, value = weigh(s, origin, &whole);
    }
    for (int iteration = 1;; iteration++) {
        level->is.layer = layer;
        differentiate(s, is_whole ? NULL : level->role, level->coef, s->layers[layer].rows);
        solve_expansion(s, level, value);
        write_coef(s, level, s->step);
        for (int64_t j = 0; j < size; j++) s->step[j] -= origin[j];
        double gain = value - level->is.value, sure = sure_value(s, level);
        double excess = is_quadratic(s) || sure == -INFINITY ? 0 : set_anchor(s, level);
        point->anchor_value = excess < INFINITY ? sure : -INFINITY;
        raise_floor(level, sure - excess);

        int is_done, has_anchor = point->anchor_value > -INFINITY;
        if (is_quadratic(s)) is_done = iteration > 1; /* the second refines the first */
        else if (level->is.floor <= close)
            is_done = gain < (has_anchor ? CONVERGED : 1e-9) || whole < CONVERGED;
        else if (has_anchor) is_done = gain < ROUGH;
        else is_done = gain < 1e-9 || whole < 1; /* all but separated: no floor is to be had */
        if (is_done || level->is.floor > enough || iteration == MOST_ITERATIONS) return whole;
        if (!descend(s, origin, &value, &whole)) return whole;
    }
}
