/* The inner loops of the meter. kernels.c is compiled once for each instruction set.
 *
 * The weighting kernels work on a group of `width` channels, interleaved, with a channel in each
 * lane of a vector. They may load and store GROUP_CHANNELS lanes whatever the width, so every array
 * needs that many values to spare at its end. The third-octave filters have a band in each lane. */
#pragma once

#include "analysis/weighting.h"
#include "base/processor_features.h"

#include <math.h>

enum {
    GROUP_CHANNELS = 4,
    STAGE_BANDS = 8,
    BAND_SECTIONS = 4,
    DECIMATION = 4,
    DECIMATOR_TAPS = 72
};

/* The most samples that the meter passes on at a time. */
enum { METER_BLOCK = 512 };

enum { WEIGHTING_COUNT = 3 };

/* A weighting's FIR gives a sample when it has seen FIR_DELAY more, and keeps FIR_KEPT. */
enum { FIR_DELAY = WEIGHTING_SIDE_TAPS, FIR_KEPT = 2 * FIR_DELAY };

/* Z is 0.07 dB down at 10 Hz. */
#define Z_CORNER_HZ 1.3

/* A's sections begin with C's, so one cascade gives both. Z is a single high pass. */
struct weighting_cascade {
    struct weighting_filter a, c;
    double z_pole;
};

static inline struct weighting_cascade weighting_cascade_design(double rate_hz)
{
    return (struct weighting_cascade){
        .a = weighting_filter_design(WEIGHTING_A, rate_hz),
        .c = weighting_filter_design(WEIGHTING_C, rate_hz),
        .z_pole = exp(-2 * M_PI * Z_CORNER_HZ / rate_hz),
    };
}

struct cascade_state {
    double last[WEIGHTING_MAX_POLES + 1][GROUP_CHANNELS]; /* the input, and each section's output */
    double last_z[GROUP_CHANNELS];
};

struct group_sums {
    double squares[WEIGHTING_COUNT][GROUP_CHANNELS];
    double largest_c_square[GROUP_CHANNELS];
};

/* Each section is (1 - z^-2) / (1 + a1 z^-1 + a2 z^-2). */
struct band_filters {
    float gain[STAGE_BANDS];
    float a1[BAND_SECTIONS][STAGE_BANDS], a2[BAND_SECTIONS][STAGE_BANDS];
};

struct band_state {
    float last[BAND_SECTIONS][STAGE_BANDS], before_last[BAND_SECTIONS][STAGE_BANDS];
};

/* Arrays of WEIGHTING_COUNT are indexed by enum weighting. */
struct meter_kernels {
    /* The recursive half of the weightings. A and C still need their FIR. */
    void (*run_cascade)(const struct weighting_cascade *cascade, struct cascade_state *state,
                        const double *samples, size_t width, size_t count, double *const *weighted);
    /* `middle` has WEIGHTING_SIDE_TAPS more samples before it and after its `count`. */
    void (*run_fir)(const double *taps, const double *middle, size_t width, size_t count,
                    double *filtered);
    void (*sum_squares)(const double *const *weighted, size_t width, size_t first, size_t count,
                        struct group_sums *sums);

    /* Gives the sum of the squares of each band's output. */
    void (*run_bands)(const struct band_filters *filters, struct band_state *state,
                      const float *samples, size_t count, float *squares);
    /* Output i is made of the DECIMATOR_TAPS samples from DECIMATION * i on. */
    void (*decimate)(const float *taps, const float *samples, size_t outputs, float *decimated);
};

extern const struct meter_kernels meter_kernels_baseline, meter_kernels_avx2;

static inline const struct meter_kernels *meter_kernels_choose(void)
{
#if defined(__x86_64__)
    if (widest_instruction_set() >= INSTRUCTIONS_AVX2)
        return &meter_kernels_avx2;
#endif
    return &meter_kernels_baseline;
}
