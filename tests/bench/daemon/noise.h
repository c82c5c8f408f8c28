/* The benchmarks' signal: seeded 16-bit noise that repeats, and what its frames must hold. */
#pragma once

#include "base/error.h"

#define RATE_HZ 48000
#define WINDOW_SIZE 2048
#define BINS (WINDOW_SIZE / 2 + 1)
#define NOISE_PERIOD 4099 /* samples; a prime, so that frames at any hop differ */

struct noise {
    int16_t *samples;
    unsigned channels;
};

bool noise_init(struct noise *noise, unsigned channels, uint64_t seed, spectrad_error *error);
void noise_clear(struct noise *noise);

/* Compares a u8 frame, the maximum of `group` windows from `sample` on, with a plain Fourier sum
 * in double precision, at places spread from the first channel and bin to the last. */
bool noise_check(const struct noise *noise, const uint8_t *frame, uint64_t sample, unsigned hop,
                 unsigned group, spectrad_error *error);
