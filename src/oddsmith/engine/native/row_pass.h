/* One visit to the rows of a design matrix X, of n rows and p columns.
 *
 * Arrays are contiguous and in C order. Each function takes scratch space of `size` doubles. It
 * returns 0 when done; or, having done nothing, the size that it needs. */

#ifndef ROW_PASS_H
#define ROW_PASS_H

#include "vector.h"

/* Columns of which each row fills at most one: a factor, or its product with a number. */
typedef struct {
    int64_t n_codes;
    const int64_t *codes;   /* (n); a row whose code is out of range fills nothing */
    const int64_t *columns; /* (n_codes): the column of each code, or -1 */
    const double *values;   /* (n), or NULL for ones */
} Coded;

typedef struct {
    int64_t n_rows, n_columns, n_numeric, n_coded;
    int64_t intercept;                 /* 1 if column 0 is all ones */
    int64_t is_float32;                /* otherwise `numeric` holds doubles */
    int64_t row_stride, column_stride; /* of `numeric`, in bytes */
    const char *numeric;
    const int64_t *picked;     /* (n_numeric): the columns of `numeric` in use, rising; or NULL */
    const int64_t *numeric_at; /* (n_numeric): the column of X that each of them fills */
    const double *shift;       /* (n_numeric): taken from each of them; or NULL */
    const Coded *coded;        /* (n_coded) */
} Design;

enum { GAUSSIAN, LOGIT };

/* A family's loss and its derivatives, at each of `count` sets of coefficients. For LOGIT,
 * q = m (m + 1) / 2 counts the pairs of classes (0, 1), (0, 2), ..., (1, 2), ...; for GAUSSIAN,
 * m = q = 1.
 *
 * `sums` starts as zeros, and gets the losses (count). From order 1, the gradients (count, m, p)
 * follow. At order 2, so do the largest |X| in each column (p) and the grams (count, q, p, p);
 * or, if `curvature` is given, that gets each row's weights in them instead. */
EXPORT int64_t row_sums(const Design *design, int64_t family, int64_t order, int64_t count, int64_t m,
                        const void *y,         /* (n): doubles, or int16_t classes for LOGIT */
                        const double *weights, /* (n), or NULL */
                        const double *offset,  /* (n), or NULL */
                        const double *coef,    /* (count, m, p) */
                        double *sums, double *curvature, /* (count, q, n), or NULL */
                        double *scratch, int64_t size);

/* product (m, n) = coef (m, p) X' */
EXPORT int64_t times(const Design *design, int64_t m, const double *coef, double *product,
                     double *scratch, int64_t size);

/* product (m, p) = values (m, n) X, written over zeros */
EXPORT int64_t transposed_times(const Design *design, int64_t m, const double *values,
                                double *product, double *scratch, int64_t size);

/* grams (q, p, p) = X' diag(w) X for each w in weights (q, n), written over zeros.
 * NULL weights stand for ones. Without coded columns, `drawn` may list n of the rows to use. */
EXPORT int64_t weighted_grams(const Design *design, int64_t n, const int64_t *drawn, int64_t q,
                              const double *weights, double *grams, double *scratch, int64_t size);

/* With eta = coef X' + offset and change = step X', the largest of |change|, of
 * |change| / (1 + |eta|) and of |eta - offset|. */
EXPORT int64_t largest_change(const Design *design, int64_t m, const double *offset,
                              const double *coef_then_step, /* (2 m, p) */
                              double *largest,              /* (3) */
                              double *scratch, int64_t size);

/* Newton steps from `coef`, until one moves the predictors by less than `polished`, or two by less
 * than `tolerance`. `state` is the loss, coef (m, p), the Hessian (m p, m p) and zeros for its lower
 * Cholesky factor (m p, m p). The loss is NaN if the steps stopped short of that. */
EXPORT int64_t full_steps(const Design *design, int64_t family, int64_t m, const void *y,
                          const double *weights, const double *offset, double stall,
                          double tolerance, double polished, double *state, double *scratch,
                          int64_t size);

#endif
