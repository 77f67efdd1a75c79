/* The types of a caller's array that the kernels for contiguous rows read in place. */

#ifndef STORED_VALUES_H
#define STORED_VALUES_H

#include "vector.h"

enum { UINT8 = 1, FLOAT32 = 4, FLOAT64 = 8 }; /* the bytes in a value */

/* Call a macro with the variable `type` as a constant, so that each type gets code of its own. */
#define FOR_TYPE(call) (type == FLOAT64 ? call(FLOAT64) : type == FLOAT32 ? call(FLOAT32) : call(UINT8))

INLINE double value_at(const char *X, int type, int64_t at) {
    if (type == FLOAT64) return ((const double *)X)[at];
    return type == FLOAT32 ? ((const float *)X)[at] : ((const uint8_t *)X)[at];
}

#endif
