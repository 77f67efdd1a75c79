/* The search for the best subsets of a regression's columns.
 *
 * A unit is a run of columns that enters or leaves as one. A value is twice a loss: a deviance, or
 * a residual sum of squares. A floor is a value that a subset's minimum is certainly not below.
 * With K classes, coefficient j (K - 1) + c is that of line j for class c + 1.
 *
 *   search_tree.c    branch and bound over the units
 *   search_sweeps.c  the quadratic expansion of the loss, minimised over subsets by pivoting
 *   search_rows.c    the visits to the rows: derivatives, and the dual bound
 *   search_state.c   the layout of the caller's memory, and subsets asked about one by one
 *
 * Arrays are contiguous and in C order. A search lives wholly in the memory given to it. */

#ifndef SEARCH_H
#define SEARCH_H

#include <math.h>

#include "register_tiles.h"

typedef struct {
    int64_t n_units, size; /* `size` counts the coefficients */
    int64_t n_points;      /* how many expansions may be kept at once */
    int64_t n_cached;  /* `size`, or 0 where each one's effect on the rows is too much to keep */
    int64_t n_classes; /* 1 for least squares; 0 if the caller supplies the quadratic */
    int64_t n_rows, stride; /* lines are `stride` apart, padded with zeros to a multiple of 32 */
    int64_t nullity;        /* the coefficients less their rank */
    int64_t rank_cost;      /* what one more rank adds to a subset's cost */
    double rounding;        /* the relative error of a Hessian */
    double magnitude;       /* a value whose gradient has as much rounding as any here */
    double negligible;      /* the expected count below which a cell is left out */
    double longest_row;     /* the largest length of a row of the columns */
    const int64_t *starts;  /* (n_units + 1): the columns before starts[0] are in every subset */
    /* From falls[falls_with[u]] to falls[falls_with[u + 1]] are u and the units that need it. */
    const int64_t *falls_with, *falls;
    const int64_t *charge;    /* (n_units): the least that a unit adds to a subset's cost */
    const int64_t *surcharge; /* (n_units): the part of that which is not for rank */
    const double *columns;    /* lines: size / max(K - 1, 1) */
    const double *counts;     /* lines (K): each row's weight under its class; or the response */
    const double *weights, *offset; /* a line each */
    const float *single_columns;    /* `columns` again, if `n_cached` is not 0 */
    /* With no rows, gives a floor for the units marked. Any floor above `enough` is as good. */
    void (*ask_floor)(const int8_t *has_unit, double estimate, double enough, double *floor);
} SearchTask;

/* What a column is to a subset. HELD and ADDED ones are in it, but have nothing to add to the
 * solved ones, as when they are aliased or separate. They stay at the origin, and at zero. */
enum { ABSENT, HELD, ADDED, SOLVED };

/* A symmetric matrix, with the pivots that levels have applied to it since. */
typedef struct {
    double *rows, *pivots, *pivot_weights;
    int8_t *has_row;     /* other rows are formed when needed, from the layer before... */
    int64_t n_inherited; /* ...and this many of its pivots */
} Layer;

/* Where the loss was expanded. Lines are by class; see search_rows.c. */
typedef struct {
    double *origin, scale;
    int64_t layer;       /* the matrix swept on the columns... */
    int8_t *was_solved;  /* ...marked here */
    double anchor_value; /* -inf if nothing can be certified from here */
    double anchor_extent;
    float *p, *mass, *anchor, *inverse_room;
    float *effects;  /* for each column, the change of the predictors per unit of its multiplier */
    double *extents; /* a bound on the size of each; negative until it is computed */
} Point;

/* One subset, at the minimum of a point's quadratic. For a column that is not solved, `coef` is
 * the gradient and `variance` minus the curvature that is left. */
typedef struct {
    double value, floor;
    double moved; /* the sum of the sizes of the changes to `value` since the expansion */
    double error; /* the share of that which rounding may have spoilt */
    int64_t point, layer, n_pivots, n_present, n_unsolved, surcharge;
} Summary;

typedef struct {
    Summary is;
    int8_t *role;
    double *coef, *variance;
    /* As a node of the tree: */
    int64_t n_free, *order; /* the free units, strongest first */
    int64_t *cost;          /* for each child, the least cost of its fixed units */
    int64_t first, pending; /* children first to pending - 1 are still to be visited */
} Level;

typedef struct {
    SearchTask task;
    int64_t width, m, length; /* `size` and `n_rows` in whole vectors; the predictors of a row */
    int64_t n_layers, depth;  /* depth is -1 before the root is visited */
    int64_t work;             /* about the multiplications so far */
    Level *levels;
    Point *points;
    Layer *layers;
    /* Scratch: */
    double *step, *trial, *strength, *factors, *p, *packed, *dots;
    float *change, *multipliers;
    const float **lines;
    int64_t *spare, *used, *changed;
    int8_t *has_unit;
} Search;

#define PACKED_ROWS 256 /* of four columns, stay in the first cache */
#define PACKED_STRIDE (PACKED_ROWS + 8)

/* Returns the bytes needed; if `memory` has them, also sets up a search of all units in it. */
EXPORT int64_t search_open(const SearchTask *task, void *memory, int64_t bytes);

/* Make the root the quadratic with this value and these derivatives of the loss at `origin`. */
EXPORT void search_load(Search *s, const int8_t *has_unit, const double *origin, double value,
                        const double *gradient, const double *hessian);

/* Make the root a fit of these units, from `start`, where the value is about `expected`. */
EXPORT void search_fit(Search *s, const int8_t *has_unit, const double *start, double expected);

/* For each of `count` subsets, all near `via`: the minimum of the root's quadratic. Given `enough`,
 * the rows also raise each floor past it, or else close in on the subset's own minimum. */
EXPORT void search_estimate(Search *s, const int8_t *via, const int8_t *subsets, int64_t count,
                            const double *enough, /* (count), or NULL */
                            double *figures,      /* (count, 4): value, its error, floor, ceiling */
                            double *coefs);       /* (count, size), or NULL */

/* Go on through the tree for about `budget` of work. A subset of cost c matters if its minimum is
 * at most limits[c]. Returns how many that may matter were written, which is at most `capacity`. */
EXPORT int64_t search_advance(Search *s, const double *limits, int64_t budget, int64_t capacity,
                              int8_t *subsets, /* (capacity, n_units) */
                              double *bounds); /* (capacity, 2): floor and ceiling */

/* For each level with children to visit, their floor and least cost. Returns how many, or -1 if the
 * root is still to be visited. */
EXPORT int64_t search_pending(const Search *s, double *floors, int64_t *costs);

/* Move half of the children nearest the root to another search of the task. 0 if there are few. */
EXPORT int64_t search_split(Search *from, Search *to);

/* The subset last visited, and its floor. */
EXPORT double search_node(const Search *s, int8_t *has_unit);

INLINE int is_quadratic(const Search *s) { return s->task.n_classes == 1; }
INLINE void raise_floor(Level *level, double floor) {
    if (floor > level->is.floor) level->is.floor = floor; /* not for NaN */
}

void mark_units(const Search *s, const Level *level, int8_t *has_unit);

Level *inherit(Search *s, Level *level);
void push_layer(Search *s, Level *level);
const double *swept_row(Search *s, int64_t layer, int64_t column);
void drop_units(Search *s, Level *level, const int64_t *units, int64_t count);
void add_units(Search *s, Level *level, const int64_t *units, int64_t count);
void solve_expansion(Search *s, Level *level, double value);
void write_coef(const Search *s, const Level *level, double *coef);
double sure_value(const Search *s, const Level *level);
double certain_floor(Search *s, Level *level, double enough, int is_within);
double refit(Search *s, Level *level, const double *start, double enough, double close,
             int is_whole);

double weigh(Search *s, const double *coef, double *whole_value);
void differentiate(Search *s, const int8_t *role, double *gradient, double *matrix);
double set_anchor(Search *s, Level *level);
double find_excess(Search *s, Level *level, double *share);

#endif
