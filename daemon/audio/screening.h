/* The one look that every sample gets as it comes in: for clipping, and for floats that are no
 * numbers. */
#pragma once

#include "analysis/signal_format.h"
#include "base/processor_features.h"

/* Adds each channel's clipped samples to its count in `clipped`. Replaces every NaN and infinity
 * with 0, and returns how many there were. `samples` are aligned for their format, and no other
 * thread writes to `clipped`. */
typedef uint64_t screening_kernel(const struct signal_format *format, uint8_t *samples,
                                  uint64_t sample_count, _Atomic uint64_t *clipped);

screening_kernel screen_baseline, screen_avx2;

static inline screening_kernel *screening_kernel_choose(void)
{
#if defined(__x86_64__)
    if (widest_instruction_set() >= INSTRUCTIONS_AVX2)
        return screen_avx2;
#endif
    return screen_baseline;
}
