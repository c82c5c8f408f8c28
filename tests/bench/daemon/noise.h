/* The benchmarks' signal: seeded 16-bit noise that repeats, and what its frames must hold. */
#pragma once

#include "base/error.h"

#define RATE_HZ 48000
#define WINDOW_SIZE 2048
#define BINS (WINDOW_SIZE / 2 + 1)
#define BANDS_FROM_HZ 20
#define BANDS_TO_HZ 20000
#define NOISE_PERIOD 4099 /* samples; a prime, so that frames at any hop differ */

struct noise {
    int16_t *samples;
    unsigned channels;
};

bool noise_init(struct noise *noise, unsigned channels, uint64_t seed, spectrad_error *error);
void noise_clear(struct noise *noise);

/* Each value of a frame is the maximum of `group` windows, and of the bins in a logarithmic band.
 */
struct frame_shape {
    unsigned hop, group;
    unsigned bands; /* 0 for every bin */
};

static inline unsigned frame_shape_values(struct frame_shape shape)
{
    return shape.bands ? shape.bands : BINS;
}

/* Compares the first u8 frame with a plain Fourier sum in double precision, at places spread from
 * the first channel and value to the last. */
bool noise_check(const struct noise *noise, const uint8_t *frame, struct frame_shape shape,
                 spectrad_error *error);
