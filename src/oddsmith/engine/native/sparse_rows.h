/* A sparse matrix X of n rows and d columns, in which no row has a column twice. */

#ifndef SPARSE_ROWS_H
#define SPARSE_ROWS_H

#include "vector.h"

typedef struct {
    int64_t n_rows, n_columns;
    int64_t intercept;      /* 1 if a column of ones comes before X; p = intercept + d */
    const int64_t *starts;  /* (n + 1): compressed rows */
    const int32_t *columns; /* each from 0 to d - 1 */
    const double *values;
} SparseRows;

/* An unrolled loop over k. Many processors let no load pass a store whose address is not yet known,
 * so scattered updates load several values in one such loop, and store them in the next. */
#define EACH_OF(count) _Pragma("GCC unroll 8") for (int k = 0; k < (count); k++)

#endif
