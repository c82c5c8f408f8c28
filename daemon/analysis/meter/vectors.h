/* Vectors of doubles, as wide as the instruction set that a kernel is compiled for, and the two
 * halves of a weighting filter on them. */
#pragma once

#include "analysis/weighting.h"

#include <stddef.h>
#include <stdint.h>

#if defined(__AVX512F__)
#include <immintrin.h>
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX2__)
#include <immintrin.h>
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

enum { DOUBLE_LANES = VECTOR_BYTES / sizeof(double) };

/* It may lie at any address of a double. A vector aliases its element's type without may_alias,
 * with which GCC 14 for arm64 crashes on the functions below. */
typedef double doubles __attribute__((vector_size(VECTOR_BYTES), aligned(8)));
typedef int64_t masks __attribute__((vector_size(VECTOR_BYTES)));

#define DOUBLES_AT(pointer) (*(doubles *)(pointer))

/* Keeps a short loop's arrays in registers. */
#define UNROLLED _Pragma("GCC unroll 18")

static inline doubles larger(doubles a, doubles b)
{
#if defined(__AVX512F__)
    return _mm512_max_pd(a, b);
#elif defined(__AVX2__)
    return _mm256_max_pd(a, b);
#else
    masks is_larger = (masks)(a > b);
    return (doubles)(((masks)a & is_larger) | ((masks)b & ~is_larger));
#endif
}

/* Passes one sample through the recursive sections. `last` has the latest input, and then each
 * section's latest output. */
static inline void step_sections(const struct weighting_filter *filter, doubles *last,
                                 doubles value)
{
    UNROLLED
    for (int s = 0; s < WEIGHTING_MAX_POLES; s++) {
        doubles output = (value - filter->zeros[s] * last[s]) + filter->poles[s] * last[s + 1];
        last[s] = value;
        value = output;
    }
    last[WEIGHTING_MAX_POLES] = value;
}

/* The FIR's output for the sample at `centre`, whose neighbours lie `stride` values apart. */
static inline doubles apply_taps(const double *taps, const double *centre, size_t stride)
{
    doubles sum = taps[0] * DOUBLES_AT(centre);
    UNROLLED
    for (size_t tap = 1; tap <= WEIGHTING_SIDE_TAPS; tap++)
        sum += taps[tap] * (DOUBLES_AT(centre - tap * stride) + DOUBLES_AT(centre + tap * stride));
    return sum;
}
