/* The pass of direct_pass.c, to which those of row_pass.h hand the designs that suit it. */

#ifndef DIRECT_PASS_H
#define DIRECT_PASS_H

#include "tile.h"

/* What a pass reads and what it writes, as in row_pass.h. Whatever is NULL is left out. */
typedef struct {
    const double *coef;
    int64_t family;
    const void *y; /* the rows' slopes come from the loss; or, without this, from `slopes` */
    const double *weights, *offset, *slopes;
    double *loss, *gradient, *eta, *curvature;
} DirectPass;

int suits_direct_pass(const Design *design);
int64_t direct_pass(const Design *design, DirectPass pass, double *scratch, int64_t size);

#endif
