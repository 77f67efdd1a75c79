/* The search's visits to the rows, which it holds as one line for each column.
 *
 * A cell is a row and a class, with fitted probability p and expected count, or mass, w p. A step
 * changes the predictors by d, and to first order each p by the factor 1 + x, where
 * x = d - sum(p d) over the row's cells. If the step minimises a subset's quadratic, then
 * a = p (1 + x) satisfies X'(y - a) = 0. If also no x is below -1, a is feasible for the dual
 * problem, and the subset's value is at least the quadratic's minimum less the excess
 *
 *     sum of mass (2 (1 + x) log(1 + x) - 2 x - x^2).
 *
 * The anchor is the x of a point's own Newton step. It is feasible for all smaller subsets, so
 * where one of theirs is not, a share of the way to it is taken. Cells of negligible mass, other
 * than a row's own, are left out. That can only lower the loss, and gives a separated subset a
 * feasible x.
 *
 * A smaller subset's d is the anchor's, plus a multiple of one line for each column that has
 * changed its role. Those lines are kept, in single precision: the excess is a small correction,
 * and its rounding is added to it. */

#include "search.h"

/* The least x allowed: short of -1 by more than its rounding. */
#define ANCHOR_EDGE -0.97f
#define EDGE -0.975f
#define SINGLE_ROUNDING 1.3e-7 /* of x, for each operation on numbers of size 1 */
#define WORST_ROUNDING 1e-2
#define MOST_ROUGH_EXTENT 60.0 /* a few dozen such lines stay within that */
#define SINGLES (2 * LANES)

typedef float singles __attribute__((vector_size(8 * LANES), aligned(4)));
typedef float half_of_singles __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t flags __attribute__((vector_size(8 * LANES)));

#define AT(line) (*(singles *)(line))

INLINE singles where(flags is, singles v) { return (singles)((flags)v & is); }
INLINE singles larger(singles a, singles b) {
    return (singles)(((flags)a & (a > b)) | ((flags)b & ~(a > b))); /* b if either is NaN */
}
INLINE void store_singles(float *to, vec v) {
    *(half_of_singles *)to = __builtin_convertvector(v, half_of_singles);
}
INLINE float largest(singles v) {
    float most = v[0];
    for (int lane = 1; lane < SINGLES; lane++) most = v[lane] > most ? v[lane] : most;
    return most;
}

/* Write each class's predictors, as doubles or else as singles. Returns the largest in size. */
static double predict(Search *s, const double *coef, double *doubles, float *to) {
    const int64_t m = s->m, stride = s->task.stride;
    vec most = {0};
    for (int64_t c = 0; c < m; c++) {
        int64_t count = 0;
        for (int64_t j = 0; j * m < s->task.size; j++) {
            s->used[count] = j * stride, s->factors[count] = coef[j * m + c];
            count += coef[j * m + c] != 0;
        }
        for (int64_t i = 0; i < s->length; i += LINE_STEP) {
            vec sums[4] = {{0}};
            for (int64_t k = 0; k < count; k++) {
                const double *line = s->task.columns + s->used[k] + i, factor = s->factors[k];
                sums[0] += factor * load(line), sums[1] += factor * load(line + LANES);
                sums[2] += factor * load(line + 2 * LANES),
                    sums[3] += factor * load(line + 3 * LANES);
            }
#pragma GCC unroll 4
            for (int part = 0; part < 4; part++) {
                if (doubles) store(doubles + c * stride + i + part * LANES, sums[part]);
                else store_singles(to + c * stride + i + part * LANES, sums[part]);
                most = vec_max(vec_abs(sums[part]), most);
            }
        }
        s->work += 2 * count * s->length;
    }
    return lane_max(most);
}

/* to = the sum of `count` lines, each times its factor. */
static void combine_singles(const float *const *lines, const float *factors, int64_t count,
                            float *to, int64_t length) {
    int64_t i = 0;
    for (; i + 4 * SINGLES <= length; i += 4 * SINGLES) {
        singles a = {0}, b = a, c = a, d = a;
        for (int64_t k = 0; k < count; k++) {
            const float *line = lines[k] + i, factor = factors[k];
            a += factor * AT(line), b += factor * AT(line + SINGLES);
            c += factor * AT(line + 2 * SINGLES), d += factor * AT(line + 3 * SINGLES);
        }
        AT(to + i) = a, AT(to + i + SINGLES) = b, AT(to + i + 2 * SINGLES) = c,
                AT(to + i + 3 * SINGLES) = d;
    }
    for (; i < length; i += SINGLES) {
        singles sum = {0};
        for (int64_t k = 0; k < count; k++) sum += factors[k] * AT(lines[k] + i);
        AT(to + i) = sum;
    }
}

/* Write the predictors as singles, for use `times` over. Where little cancels, single precision
 * does throughout, and is several times quicker. Returns an extent that covers the rounding. */
static double predict_singles(Search *s, const double *coef, double times, float *to) {
    const int64_t m = s->m, n_lines = s->task.size / m;
    double squares = 0;
    for (int64_t j = 0; j < s->task.size; j++) squares += coef[j] * coef[j];
    double extent = sqrt(squares) * s->task.longest_row * (1 + (double)n_lines / (double)(m + 6));
    if (!(fabs(times) * extent < MOST_ROUGH_EXTENT)) return predict(s, coef, NULL, to);
    for (int64_t c = 0; c < m; c++) {
        int64_t count = 0;
        for (int64_t j = 0; j < n_lines; j++) {
            s->lines[count] = s->task.single_columns + j * s->task.stride;
            s->multipliers[count] = (float)coef[j * m + c];
            count += coef[j * m + c] != 0;
        }
        combine_singles(s->lines, s->multipliers, count, to + c * s->task.stride, s->length);
        s->work += count * s->length;
    }
    return extent;
}

/* Set `p`, or for least squares the fitted values. Returns the value without the negligible cells;
 * `whole_value` is at least the value with them. */
double weigh(Search *s, const double *coef, double *whole_value) {
    const int64_t n_classes = s->task.n_classes, stride = s->task.stride;
    vec loss = {0}, left_out = {0}, zero = {0};
    predict(s, coef, s->p + (n_classes - s->m) * stride, NULL);
    for (int64_t i = 0; i < s->length; i += LANES) {
        double *p = s->p + i;
        const double *counts = s->task.counts + i;
        if (is_quadratic(s)) {
            vec residual = load(p) - load(counts);
            loss += residual * residual / 2;
            continue;
        }
        vec weight = load(s->task.weights + i), offset = load(s->task.offset + i);
        vec top = zero, total = zero, kept = zero;
        for (int64_t c = 1; c < n_classes; c++) top = vec_max(load(p + c * stride) + offset, top);
        for (int64_t c = 0; c < n_classes; c++) {
            vec lead = (c ? load(p + c * stride) + offset : zero) - top, odds = vec_exp(lead);
            loss -= load(counts + c * stride) * lead, total += odds;
            store(p + c * stride, odds);
        }
        for (int64_t c = 0; c < n_classes; c++) {
            vec odds = load(p + c * stride);
            mask is_own = (mask)(load(counts + c * stride) > 0);
            mask is_live = is_own | (mask)(weight * odds >= s->task.negligible * total);
            odds = choose(is_live, odds + 1e-100, zero); /* one that underflows stays live */
            store(p + c * stride, odds), kept += odds;
        }
        kept = choose((mask)(kept > 0), kept, total); /* padding has no cells */
        vec share = 1 / kept;
        for (int64_t c = 0; c < n_classes; c++) store(p + c * stride, load(p + c * stride) * share);
        loss += weight * vec_log(kept), left_out += weight * (total * share - 1);
    }
    s->work += 40 * n_classes * s->length;
    *whole_value = 2 * lane_sum(loss + left_out);
    return 2 * lane_sum(loss);
}

/* The weights of some rows in the block of minus the Hessian for two predictors. */
INLINE vec curvature(const Search *s, int64_t i, int64_t one, int64_t other) {
    const double *p = s->p + i;
    const int64_t stride = s->task.stride;
    if (is_quadratic(s)) return broadcast(-1);
    vec mass = load(s->task.weights + i) * load(p + (one + 1) * stride), rest = {0};
    if (one != other) return mass * load(p + (other + 1) * stride);
    for (int64_t c = 0; c < s->task.n_classes; c++) /* 1 - p would lose its digits */
        if (c != one + 1) rest -= load(p + c * stride);
    return mass * rest;
}

/* Sum that block's lower triangle, over the first `count` lines in `used`, four lines at a time. */
static void sum_block(Search *s, int64_t count, int64_t one, int64_t other) {
    double *weights = s->packed, *four = weights + PACKED_STRIDE, *lines = four + 4 * PACKED_STRIDE;
    Prefetch none = {0};
    memset(s->dots, 0, (size_t)(round_up(count, 4) * count) * sizeof(double));
    for (int64_t first = 0; first < s->length; first += PACKED_ROWS) {
        int64_t length = smaller(PACKED_ROWS, s->length - first);
        for (int64_t i = 0; i < length; i += LANES)
            store(weights + i, curvature(s, first + i, one, other));
        for (int64_t k = 0; k < count; k++) {
            const double *from = s->task.columns + s->used[k] * s->task.stride + first;
            double *line = lines + k * PACKED_STRIDE, *weighted = four + k % 4 * PACKED_STRIDE;
            for (int64_t i = 0; i < length; i += LANES) {
                vec values = load(from + i);
                store(line + i, values), store(weighted + i, values * load(weights + i));
            }
            if (k % 4 == 3 || k == count - 1)
                add_dots(four, lines, k + 1, s->dots + k / 4 * 4 * count, length, PACKED_STRIDE,
                         &none, 0);
        }
    }
    s->work += count * count * s->length / 2;
}

/* Write the gradient and minus the Hessian at the last `weigh`, for the columns that have a role,
 * or for all if `role` is NULL. */
void differentiate(Search *s, const int8_t *role, double *gradient, double *matrix) {
    const int64_t m = s->m, width = s->width, stride = s->task.stride;
    int64_t count = 0;
    for (int64_t j = 0; j * m < s->task.size; j++) {
        s->used[count] = j;
        count += !role || role[j * m] != ABSENT;
    }
    memset(gradient, 0, (size_t)width * sizeof(double));
    memset(matrix, 0, (size_t)(width * s->task.size) * sizeof(double));
    for (int64_t one = 0; one < m; one++) {
        int64_t own = (s->task.n_classes - m + one) * stride;
        double *slope = s->p + s->task.n_classes * stride;
        for (int64_t i = 0; i < s->length; i += LANES) {
            vec expected = load(s->task.weights + i) * load(s->p + own + i);
            store(slope + i, expected - load(s->task.counts + own + i));
        }
        for (int64_t k = 0; k < count; k++) {
            const double *line = s->task.columns + s->used[k] * stride;
            vec a = {0}, b = a, c = a, d = a;
            for (int64_t i = 0; i < s->length; i += LINE_STEP) {
                a += load(line + i) * load(slope + i);
                b += load(line + i + LANES) * load(slope + i + LANES);
                c += load(line + i + 2 * LANES) * load(slope + i + 2 * LANES);
                d += load(line + i + 3 * LANES) * load(slope + i + 3 * LANES);
            }
            gradient[s->used[k] * m + one] = lane_sum((a + b) + (c + d));
        }
        for (int64_t other = 0; other <= one; other++) {
            sum_block(s, count, one, other);
            for (int64_t k = 0; k < count; k++) {
                for (int64_t j = 0; j <= k; j++) {
                    double entry = s->dots[k / 4 * 4 * count + 4 * j + k % 4];
                    int64_t a = s->used[k] * m, b = s->used[j] * m;
                    matrix[(a + one) * width + b + other] = matrix[(b + other) * width + a + one] =
                        entry;
                    if (one == other) continue;
                    matrix[(b + one) * width + a + other] = matrix[(a + other) * width + b + one] =
                        entry;
                }
            }
        }
    }
}

/* Turn the changes of the predictors, in all lines of `change` but the first, into changes of x.
 * Returns how many times they overshoot the room between the anchor and the edge. */
INLINE float find_reach(Search *s, const Point *point, int64_t n_classes) {
    const int64_t stride = s->task.stride, length = s->length;
    const float *p = point->p, *inverse_room = point->inverse_room;
    float *change = s->change;
    singles reach = {0};
    for (int64_t i = 0; i < length; i += SINGLES) {
        singles mean = {0}, most = {0};
        for (int64_t c = 1; c < n_classes; c++)
            mean += AT(p + c * stride + i) * AT(change + c * stride + i);
        for (int64_t c = 0; c < n_classes; c++) {
            singles x = c ? AT(change + c * stride + i) - mean : -mean,
                    room = AT(inverse_room + c * stride + i);
            AT(change + c * stride + i) = where(room < 0, x);
            most = c ? larger(x * room, most) : x * room;
        }
        reach = larger(most, reach);
    }
    return largest(reach);
}

/* An upper bound on the excess, a share of the way from the anchor. It takes no logarithm: the
 * fraction is a Pade approximant, which errs upwards for x > 0, and the power covers x < 0. */
static double sum_excess(Search *s, const Point *point, float share) {
    const float *anchor = point->anchor, *mass = point->mass, *change = s->change;
    double total = 0;
    for (int64_t c = 0; c < s->task.n_classes; c++) {
        for (int64_t first = 0; first < s->length;
             first += 128 * SINGLES) { /* short sums round less */
            int64_t start = c * s->task.stride + first,
                    stop = start + smaller(128 * SINGLES, s->length - first);
            singles sum = {0};
            for (int64_t i = start; i < stop; i += SINGLES) {
                singles x = AT(anchor + i) + share * AT(change + i), below = where(x < 0, x);
                sum +=
                    AT(mass + i) * x * x * (x / (3 + 1.5f * x) + below * below * below * (1.f / 3));
            }
            for (int lane = 0; lane < SINGLES; lane++) total -= sum[lane];
        }
    }
    s->work += 10 * s->task.n_classes * s->length;
    return total;
}

/* What rounding may hide in the excess. Its slope in x is under 6 x^2, and the sum of mass x^2 is
 * at most twice what the value has moved. */
static double excess_error(const Level *level, double error_in_x) {
    return error_in_x < WORST_ROUNDING ? (12 * error_in_x + 4e-5) * level->is.moved : INFINITY;
}

/* Make the Newton step in `step` the anchor of a level's point. Returns its excess, or inf if it is
 * not feasible. */
double set_anchor(Search *s, Level *level) {
    Point *point = s->points + level->is.point;
    const int64_t n_classes = s->task.n_classes, stride = s->task.stride;
    for (int64_t c = 0; c < n_classes; c++) {
        for (int64_t i = 0, at = c * stride; i < s->length; i += LANES, at += LANES) {
            vec p = load(s->p + at), zero = {0};
            p = choose((mask)(p > 1e-25), p,
                       choose((mask)(p > 0), broadcast(1e-25), zero)); /* no subnormals */
            store_singles(point->p + at, p),
                store_singles(point->mass + at, p * load(s->task.weights + i));
            store_singles(point->inverse_room + at,
                          choose((mask)(p > 0), broadcast(1 / ANCHOR_EDGE), zero));
            store_singles(point->anchor + at, zero);
        }
    }
    point->anchor_extent = predict(s, s->step, NULL, s->change + stride);
    if (!(find_reach(s, point, n_classes) <= 1)) return INFINITY;
    double excess = sum_excess(s, point, 1);
    for (int64_t c = 0; c < n_classes; c++) {
        for (int64_t at = c * stride; at < c * stride + s->length; at += SINGLES) {
            singles x = AT(point->anchor + at) = AT(s->change + at);
            AT(point->inverse_room + at) = where(AT(point->p + at) > 0, 1 / (EDGE - x));
        }
    }
    for (int64_t column = 0; column < s->task.size; column++) point->extents[column] = -1;
    return excess +
           excess_error(level, SINGLE_ROUNDING * (double)(n_classes + 2) * point->anchor_extent);
}

/* The multiple of a column's direction that a level has moved by, since its point's own minimum:
 * the gradient of one that was solved there, and the coefficient's change of one that was not. */
INLINE double multiplier(const Level *level, const Point *point, int64_t column) {
    int role = level->role[column];
    if (point->was_solved[column]) return role == SOLVED ? 0 : level->coef[column];
    return role == HELD ? 0 : (role == SOLVED ? level->coef[column] : 0) - point->origin[column];
}

static void add_direction(Search *s, const Point *point, int64_t column, double times, double *to) {
    const double *row = swept_row(s, point->layer, column);
    double factor = point->was_solved[column] ? times : -times;
    for (int64_t j = 0; j < s->task.size; j++) to[j] += point->was_solved[j] ? factor * row[j] : 0;
    to[column] += point->was_solved[column] ? -2 * times : times; /* see `pivot` for the 2 */
}

/* Write the change of the predictors from the anchor to a level. Returns the rounding of x. */
static double find_change(Search *s, const Level *level, Point *point) {
    const int64_t size = s->task.size, stride = s->task.stride, length = s->length;
    int64_t count = 0;
    double extent = 0, times;
    for (int64_t column = 0; column < s->task.n_cached; column++) {
        if ((times = multiplier(level, point, column)) == 0) continue;
        if (point->extents[column] < 0) {
            memset(s->trial, 0, (size_t)size * sizeof(double));
            add_direction(s, point, column, 1, s->trial);
            point->extents[column] =
                predict_singles(s, s->trial, times, point->effects + column * s->m * stride);
        }
        extent += fabs(times) * point->extents[column], s->changed[count++] = column;
    }
    double error = SINGLE_ROUNDING * (double)(count + s->m + 5) * extent;
    if (s->task.n_cached == 0 || !(error < WORST_ROUNDING * 0.4)) { /* the lines would cancel */
        memset(s->trial, 0, (size_t)size * sizeof(double));
        for (int64_t column = 0; column < size; column++)
            if ((times = multiplier(level, point, column)) != 0)
                add_direction(s, point, column, times, s->trial);
        return SINGLE_ROUNDING * (double)(s->m + 3) *
               predict(s, s->trial, NULL, s->change + stride);
    }
    for (int64_t c = 0; c < s->m; c++) {
        for (int64_t k = 0; k < count; k++) {
            s->lines[k] = point->effects + (s->changed[k] * s->m + c) * stride;
            s->multipliers[k] = (float)multiplier(level, point, s->changed[k]);
        }
        combine_singles(s->lines, s->multipliers, count, s->change + (c + 1) * stride, length);
    }
    s->work += count * s->m * length;
    return error;
}

/* How much of the way from the anchor to a level's minimum is feasible, and the excess there. */
double find_excess(Search *s, Level *level, double *share) {
    Point *point = s->points + level->is.point;
    const int64_t n_classes = s->task.n_classes;
    double error = find_change(s, level, point);
    float reach = n_classes == 2 ? find_reach(s, point, 2) : find_reach(s, point, n_classes);
    *share = reach > 1 ? 1 / reach : 1;
    error = error * *share + SINGLE_ROUNDING * (double)(n_classes + 2) * point->anchor_extent;
    return sum_excess(s, point, (float)*share) + excess_error(level, error);
}
