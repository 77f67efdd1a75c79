/* Branch and bound over the units.
 *
 * A node is a subset whose units are fixed or free, and stands for every subset between the fixed
 * units and the whole. None of those has a lower minimum than the node, or a lower cost than the
 * fixed units. So a node is skipped if its floor is above limits[cost of the fixed units].
 * Otherwise, with the free units in order of strength, child j drops unit j and fixes the stronger
 * ones. Weak children go first, since good subsets lie there.
 *
 * Most children are never made. Take disjoint groups G0, G1, ... of weak units. A subset either
 * avoids some first group Gi, and then pays for a unit from each of i others and has a minimum no
 * lower than the node's without Gi; or it pays for a unit from every group. If each case is above
 * its limit, only the children that drop a stronger unit remain. */

#include "search.h"

/* A logit's drift is how far its value has moved since the expansion, plus so many times the
 * distance between its value and its floor. Expansions are dear, but stale ones make more nodes.
 * These values were quickest on the real cases of benchmarks/selection.py, taken together. */
#define DRIFT_PER_SHORTFALL 20.0
#define LEAST_DRIFT 5.0
#define MOST_DRIFT 60.0 /* times the number of children */
#define MOST_MOVED 40.0
#define MARGIN 0.05  /* a logit's groups aim this much too high, since floors fall short */
#define FEW_PIVOTS 3 /* more than these are worth a layer of their own */

static void drop_with_dependants(Search *s, Level *level, int64_t unit) {
    const int64_t *falls_with = s->task.falls_with + unit;
    drop_units(s, level, s->task.falls + falls_with[0], falls_with[1] - falls_with[0]);
}

/* The sum of the Wald statistics of a unit's solved columns. */
INLINE double wald(const Search *s, const Level *level, int64_t unit) {
    double total = 0;
    for (int64_t j = s->task.starts[unit]; j < s->task.starts[unit + 1]; j++) {
        double statistic = level->coef[j] * level->coef[j] / level->variance[j];
        total += level->role[j] == SOLVED && statistic > 0 ? statistic : 0;
    }
    return total;
}

/* Order by the statistics of all that falls with a unit, so that it precedes its dependants. */
static void sort_units(Search *s, Level *level) {
    int64_t *order = level->order;
    for (int64_t at = 0; at < level->n_free; at++) {
        int64_t unit = order[at], place = at;
        double total = 0, *strength = s->strength;
        for (int64_t k = s->task.falls_with[unit]; k < s->task.falls_with[unit + 1]; k++)
            total += wald(s, level, s->task.falls[k]);
        strength[unit] = total;
        for (; place > 0; place--) {
            int64_t ahead = order[place - 1];
            if (total < strength[ahead] || (total == strength[ahead] && unit > ahead)) break;
            order[place] = ahead;
        }
        order[place] = unit;
    }
    s->work += 40 * level->n_free;
}

/* Remove from the spare units the weakest that completes a group, or else the one that adds most.
 */
static int64_t take_spare(Search *s, const Level *group, int64_t n_spare, double need) {
    int64_t best = 0;
    double most = -1;
    for (int64_t place = 0; place < n_spare && most <= need; place++) {
        double statistic = wald(s, group, s->spare[place]);
        if (statistic > most) best = place, most = statistic;
    }
    int64_t unit = s->spare[best];
    for (int64_t place = best + 1; place < n_spare; place++) s->spare[place - 1] = s->spare[place];
    return unit;
}

/* How many of the strongest units must be branched on, for groups to settle the rest. */
static int64_t count_children(Search *s, Level *level, const double *limits, int64_t cost) {
    const int64_t *order = level->order, *charges = s->task.charge, n_free = level->n_free;
    const double value = level->is.value, floor = level->is.floor;
    int64_t least = 0, charge = INT32_MAX;
    /* Units that will hardly be dropped are best left as children, where their whole cost counts.
     */
    while (least < n_free && floor <= limits[cost] &&
           value + s->strength[order[least]] > limits[cost])
        cost += charges[order[least++]];
    for (int64_t place = least; place < n_free; place++)
        charge = smaller(charge, charges[order[place]]);
    int64_t count = least, n_spare = 0, n_ungrouped = n_free;
    for (; floor <= limits[cost + (count - least) * charge]; count++)
        if (count == n_free) return n_free;
    if (s->points[level->is.point].anchor_value == -INFINITY) return count;
    for (; count > least; count--) {
        while (n_ungrouped >= count) s->spare[n_spare++] = order[--n_ungrouped];
        Level *group = inherit(s, level);
        double limit = limits[cost + (count - least - 1) * charge];
        double aim = limit + (is_quadratic(s) ? 0 : MARGIN * (limit - value));
        while (group->is.floor <= limit) {
            if (n_spare == 0) return count;
            drop_with_dependants(s, group, take_spare(s, group, n_spare--, aim - group->is.value));
            if (group->is.value > aim || (n_spare == 0 && group->is.value > limit)) {
                raise_floor(group, certain_floor(s, group, limit, 1));
                aim = group->is.value + limit - group->is.floor;
            }
        }
    }
    return least;
}

/* A lower bound on the cost of a node's own subset. */
static int64_t own_cost(const Search *s, const Level *level) {
    int64_t width = level->is.n_present - s->task.starts[0];
    int64_t rank =
        width - smaller(s->task.nullity, level->is.error < 1e-3 ? level->is.n_unsolved : width);
    return (rank > 0 ? rank : 0) * s->task.rank_cost + level->is.surcharge;
}

static Level *enter_child(Search *s, Level *level, int64_t child) {
    Level *next = inherit(s, level);
    drop_with_dependants(s, next, level->order[child]);
    next->n_free = 0;
    for (int64_t place = child + 1; place < level->n_free; place++) {
        int64_t unit = next->order[next->n_free] = level->order[place];
        next->n_free += next->role[s->task.starts[unit]] != ABSENT;
    }
    return next;
}

static void plan_children(Search *s, Level *level, const double *limits, int64_t cost) {
    int64_t reserved = 2 * (s->task.n_points - level->is.point); /* for expansions further down */
    if (level->is.n_pivots > FEW_PIVOTS && level->is.layer + reserved < s->n_layers)
        push_layer(s, level);
    sort_units(s, level);
    level->pending = count_children(s, level, limits, cost);
    for (int64_t child = 0; child < level->pending; child++) {
        level->cost[child] = cost;
        cost += s->task.charge[level->order[child]];
    }
}

/* Bound a new node as cheaply as will do, and plan its children. Returns a ceiling.
 *
 * A logit's node is expanded anew only if it may matter itself, or if the quadratic that it
 * inherits has been followed far and leaves it children. */
static double visit(Search *s, Level *level, const double *limits, int64_t cost) {
    const int is_root = level == s->levels;
    const double enough = limits[cost], close = limits[own_cost(s, level)];
    double ceiling = INFINITY;
    int may_refit = level->is.point + 1 < s->task.n_points;
    int is_stale = is_root || sure_value(s, level) == -INFINITY;
    level->first = level->pending = 0;
    if (!is_root || s->task.ask_floor) raise_floor(level, certain_floor(s, level, enough, 1));
    if (!is_stale && !is_quadratic(s))
        is_stale = s->points[level->is.point].anchor_value == -INFINITY ||
                   level->is.floor <= close || level->is.moved > MOST_MOVED;
    if (level->is.floor <= enough && !(is_stale && may_refit)) {
        plan_children(s, level, limits, cost);
        double drift =
            level->is.moved + DRIFT_PER_SHORTFALL * fabs(level->is.floor - level->is.value);
        is_stale =
            !is_quadratic(s) && (double)level->pending * drift > MOST_DRIFT && drift > LEAST_DRIFT;
    }
    if (level->is.floor <= enough && is_stale && may_refit) {
        if (is_root) memset(s->step, 0, (size_t)s->task.size * sizeof(double));
        else write_coef(s, level, s->step);
        ceiling = refit(s, level, s->step, enough, close, 0);
        level->pending = 0;
        if (level->is.floor <= enough) plan_children(s, level, limits, cost);
    }
    return is_quadratic(s) ? 2 * level->is.value - sure_value(s, level) : ceiling;
}

int64_t search_advance(Search *s, const double *limits, int64_t budget, int64_t capacity,
                       int8_t *subsets, double *bounds) {
    int64_t n_found = 0;
    for (s->work = 0; s->work < budget && n_found < capacity;) {
        Level *level = s->levels;
        int64_t cost = 0;
        if (s->depth >= 0) {
            level += s->depth;
            if (level->pending == level->first) {
                if (s->depth == 0) break;
                s->depth--;
                continue;
            }
            cost = level->cost[--level->pending];
            if (level->is.floor > limits[cost]) continue;
            level = enter_child(s, level, level->pending);
        }
        s->depth++, s->work += 200;
        double ceiling = visit(s, level, limits, cost);
        if (level->is.floor > limits[cost] || level->is.floor > limits[own_cost(s, level)])
            continue;
        mark_units(s, level, subsets + n_found * s->task.n_units);
        bounds[2 * n_found] = level->is.floor, bounds[2 * n_found + 1] = ceiling;
        n_found++;
    }
    return n_found;
}

int64_t search_pending(const Search *s, double *floors, int64_t *costs) {
    int64_t count = 0;
    for (const Level *level = s->levels; level <= s->levels + s->depth; level++) {
        if (level->first == level->pending) continue;
        floors[count] = level->is.floor, costs[count++] = level->cost[level->first];
    }
    return s->depth < 0 ? -1 : count;
}

int64_t search_split(Search *from, Search *to) {
    Level *level = from->levels, *last = level + from->depth, *root = to->levels;
    while (level < last && level->first == level->pending) level++;
    int is_alone = 1;
    for (const Level *below = level + 1; below <= last; below++)
        is_alone &= below->first == below->pending;
    if (is_alone || from->task.n_classes == 0) return 0;
    size_t bytes = (size_t)level->n_free * sizeof(int64_t);
    memcpy(root->order, level->order, bytes), memcpy(root->cost, level->cost, bytes);
    memcpy(root->role, level->role, (size_t)from->width);
    root->is = level->is, root->is.point = root->is.layer = -1;
    root->n_free = level->n_free, root->pending = level->pending;
    level->pending = root->first = (level->first + level->pending) / 2;
    write_coef(from, level, to->step);
    refit(to, root, to->step, INFINITY, -INFINITY, 0);
    to->depth = 0;
    return 1;
}

double search_node(const Search *s, int8_t *has_unit) {
    mark_units(s, s->levels + s->depth, has_unit);
    return s->levels[s->depth].is.floor;
}
