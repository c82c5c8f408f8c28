/* The one look that every sample gets as it comes in: for clipping, and for floats that are no
 * numbers. */
#pragma once

#include "analysis/signal_format.h"

/* Adds each channel's clipped samples to its count in `clipped`. Replaces every NaN and infinity
 * with 0, and returns how many there were. `samples` are aligned for their format, and no other
 * thread writes to `clipped`. */
uint64_t screen_samples(const struct signal_format *format, uint8_t *samples, uint64_t sample_count,
                        _Atomic uint64_t *clipped);
