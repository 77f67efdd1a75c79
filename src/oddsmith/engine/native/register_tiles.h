/* The two products that do nearly all the arithmetic. They know nothing of statistics.
 *
 * Both work on lines: runs of `length` doubles, `stride` apart. `length` is a multiple of
 * LINE_STEP. */

#ifndef REGISTER_TILES_H
#define REGISTER_TILES_H

#include "vector.h"

#define LINE_STEP (4 * LANES)

/* Memory that will be read next, as `runs` runs of bytes. It is fetched a little at a time during
 * the arithmetic, since a burst of requests would stall that. */
typedef struct {
    uintptr_t at, end;
    int64_t run_bytes, run_stride, runs;
} Prefetch;

INLINE void prefetch(Prefetch *next, int64_t cache_lines) {
    uintptr_t at = next->at, stop = at + 64 * (uintptr_t)cache_lines;
    if (next->runs == 0) return;
    for (stop = stop < next->end ? stop : next->end; at < stop; at += 64)
        __builtin_prefetch((const void *)at);
    if (at >= next->end) {
        next->end += (uintptr_t)next->run_stride;
        at = (next->end - (uintptr_t)next->run_bytes) & ~(uintptr_t)63;
        next->runs--;
    }
    next->at = at;
}

/* out[k] = sum over j of factors[k][j] lines[j], for k < n_out and j < n_lines. */
void combine_lines(const double *lines, int64_t n_lines, const double *factors, int64_t n_out,
                   double *out, int64_t length, int64_t stride, Prefetch *next, int64_t pace);

/* dots[k][j] += four[j] . others[k], for j < 4 and k < n_others. */
void add_dots(const double *four, const double *others, int64_t n_others, double *dots,
              int64_t length, int64_t stride, Prefetch *next, int64_t pace);

#endif
