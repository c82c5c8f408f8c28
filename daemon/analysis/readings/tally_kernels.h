/* The inner loops of the level tally. tally_kernels.c is compiled once for each instruction set.
 *
 * Each lane of a vector has a signal of its own, and `values` has one vector for each sample. */
#pragma once

#include "analysis/meter/kernels.h"
#include "analysis/signal_format.h"
#include "base/processor_features.h"

#include <stdalign.h>

/* A block's arrays together fit the nearest cache. */
enum { MOST_LANES = 8, TALLY_BLOCK = 128 };

/* Where the samples of each lane lie. */
struct lane_inputs {
    const uint8_t *first[MOST_LANES];
    size_t stride; /* in bytes */
    spectrad_sample_format format;
};

struct lane_sums {
    double sum[MOST_LANES], squares[MOST_LANES], peak[MOST_LANES];
};

/* The lanes' weighting filters. */
struct lane_filters {
    alignas(64) double line[(FIR_KEPT + TALLY_BLOCK) * MOST_LANES]; /* the FIR's input */
    double last[WEIGHTING_MAX_POLES + 1][MOST_LANES];               /* as for step_sections */
};

/* Each takes 1 to TALLY_BLOCK samples. */
struct tally_kernels {
    size_t lanes;
    /* Stores `share` times each sample_value, or with `adds` adds that to what is there. */
    void (*convert)(const struct lane_inputs *inputs, size_t count, double share, bool adds,
                    double *values);
    /* Takes the peaks, then subtracts each lane's baseline in place, and sums what is left. */
    void (*sum)(double *values, size_t count, const double *baselines, struct lane_sums *sums);
    /* Filters in place, and sums the result, without peaks. If `sums` is NULL, only the filters
     * move on. */
    void (*weight)(const struct weighting_filter *filter, struct lane_filters *filters,
                   double *values, size_t count, struct lane_sums *sums);
};

extern const struct tally_kernels tally_kernels_baseline, tally_kernels_avx2, tally_kernels_avx512;

static inline const struct tally_kernels *tally_kernels_choose(void)
{
#if defined(__x86_64__)
    enum instruction_set widest = widest_instruction_set();
    if (widest != INSTRUCTIONS_BASELINE)
        return widest == INSTRUCTIONS_AVX512 ? &tally_kernels_avx512 : &tally_kernels_avx2;
#endif
    return &tally_kernels_baseline;
}
