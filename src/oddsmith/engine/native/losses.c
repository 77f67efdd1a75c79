/* Each family's loss and its first two derivatives in eta, times the weights. The files of
 * `families/` state the same in array code. Padding has weight zero. */

#include "tile.h"

double gaussian_loss(const Tile *t, int64_t m, const double *eta, double *slope, double *curvature) {
    (void)m;
    vec total = {0};
    for (int64_t i = 0; i < t->length; i += LANES) {
        vec w = load(t->weights + i);
        vec error = load(eta + i) + load(t->offset + i) - load(t->y + i);
        total += w * error * error;
        store(slope + i, w * error);
        if (curvature) store(curvature + i, w);
    }
    return lane_sum(total) / 2;
}

/* `lead` is the log-odds of the wrong class. In exp(-|lead|) both tails keep their digits. */
double binary_loss(const Tile *t, int64_t m, const double *eta, double *slope, double *curvature) {
    (void)m;
    vec total = {0}, zero = {0};
    for (int64_t i = 0; i < t->length; i += LANES) {
        vec w = load(t->weights + i), sign = 1 - 2 * load(t->y + i);
        vec lead = sign * (load(eta + i) + load(t->offset + i));
        vec odds = vec_exp(-vec_abs(lead)), larger = 1 / (1 + odds), lesser = odds * larger;
        total += w * (vec_max(zero, lead) + vec_log1p(odds));
        store(slope + i, w * sign * choose((mask)(lead > 0), larger, lesser));
        if (curvature) store(curvature + i, w * larger * lesser);
    }
    return lane_sum(total);
}

/* The other classes are summed by themselves, so that 1 - p keeps its digits. */
double softmax_loss(const Tile *t, int64_t m, const double *eta, double *slope, double *curvature) {
    const int64_t stride = t->stride;
    vec total = {0}, zero = {0};
    for (int64_t i = 0; i < t->length; i += LANES) {
        vec y = load(t->y + i), w = load(t->weights + i), offset = load(t->offset + i);
        vec top = zero, own_eta = zero, own = zero, rest = zero;
        double *odds = t->odds + i;
        for (int64_t k = 0; k < m; k++) top = vec_max(top, load(eta + k * stride + i) + offset);
        for (int64_t k = 0; k <= m; k++) {
            vec predictor = k ? load(eta + (k - 1) * stride + i) + offset : zero;
            vec each = vec_exp(predictor - top);
            mask is_own = (mask)(y == (double)k);
            own_eta = choose(is_own, predictor, own_eta), own = choose(is_own, each, own);
            rest += choose(is_own, zero, each);
            store(odds + k * stride, each);
        }
        total += w * (top - own_eta + vec_log1p(own - 1 + rest));
        vec inverse = 1 / (own + rest);
        for (int64_t k = 1; k <= m; k++) {
            vec excess = choose((mask)(y == (double)k), -rest, load(odds + k * stride));
            store(slope + (k - 1) * stride + i, w * inverse * excess);
        }
        for (int64_t a = 0, pair = 0; curvature && a < m; a++) {
            vec first = load(odds + a * stride) * w * inverse * inverse;
            for (int64_t b = a + 1; b <= m; b++, pair++)
                store(curvature + pair * stride + i, first * load(odds + b * stride));
        }
    }
    return lane_sum(total);
}
