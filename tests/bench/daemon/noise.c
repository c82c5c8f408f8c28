#include "noise.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

#define PROBES 32
#define FLOOR_DB (-120.0)
#define TOLERANCE 0.51 /* of a step of u8: its rounding, and a little for single precision */

bool noise_init(struct noise *noise, unsigned channels, uint64_t seed, spectrad_error *error)
{
    size_t count = (size_t)NOISE_PERIOD * channels;
    *noise = (struct noise){calloc(count, sizeof *noise->samples), channels};
    if (!noise->samples)
        return fail_memory(error);
    for (size_t i = 0; i < count; i++) {
        seed = seed * 6364136223846793005u + 1442695040888963407u; /* Knuth's generator */
        noise->samples[i] = (int16_t)(seed >> 48);
    }
    return true;
}

void noise_clear(struct noise *noise)
{
    free(noise->samples);
    *noise = (struct noise){0};
}

static double amplitude(const struct noise *noise, uint64_t sample, unsigned channel, unsigned bin)
{
    double complex sum = 0;
    for (unsigned i = 0; i < WINDOW_SIZE; i++) {
        double angle = 2 * M_PI * i / WINDOW_SIZE;
        double value = noise->samples[(sample + i) % NOISE_PERIOD * noise->channels + channel];
        sum += value / 32768 * (0.5 - 0.5 * cos(angle)) * cexp(-I * angle * bin);
    }
    double sides = bin == 0 || bin == BINS - 1 ? 1 : 2;
    return sides * cabs(sum) / (WINDOW_SIZE / 2.0);
}

bool noise_check(const struct noise *noise, const uint8_t *frame, uint64_t sample, unsigned hop,
                 unsigned group, spectrad_error *error)
{
    for (unsigned probe = 0; probe <= PROBES; probe++) {
        unsigned channel = probe * (noise->channels - 1) / PROBES;
        unsigned bin = probe * (BINS - 1) / PROBES;
        double largest = 0;
        for (uint64_t window = 0; window < group; window++)
            largest = fmax(largest, amplitude(noise, sample + window * hop, channel, bin));
        double expected = fmax(0, 255 * (1 - 20 * log10(largest) / FLOOR_DB));
        int got = frame[(size_t)channel * BINS + bin];
        if (fabs(got - expected) > TOLERANCE)
            return fail(error, SPECTRAD_ERROR_SELF_CHECK,
                        "channel %u, bin %u reads %d, and should read %.2f", channel + 1, bin, got,
                        expected);
    }
    return true;
}
