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

static double bin_at(double band, unsigned bands)
{
    double hz = BANDS_FROM_HZ * pow((double)BANDS_TO_HZ / BANDS_FROM_HZ, band / bands);
    return hz * WINDOW_SIZE / RATE_HZ;
}

static double largest_amplitude(const struct noise *noise, struct frame_shape shape,
                                unsigned channel, unsigned index)
{
    unsigned first = index, last = index;
    if (shape.bands) {
        first = (unsigned)ceil(bin_at(index, shape.bands));
        last = (unsigned)ceil(bin_at(index + 1, shape.bands)) - 1;
    }
    if (first > last) /* a band that holds no bin takes the nearest */
        first = last = (unsigned)round(bin_at(index + 0.5, shape.bands));
    double largest = 0;
    for (uint64_t window = 0; window < shape.group; window++)
        for (unsigned bin = first; bin <= last; bin++)
            largest = fmax(largest, amplitude(noise, window * shape.hop, channel, bin));
    return largest;
}

bool noise_check(const struct noise *noise, const uint8_t *frame, struct frame_shape shape,
                 spectrad_error *error)
{
    unsigned values = frame_shape_values(shape);
    for (unsigned probe = 0; probe <= PROBES; probe++) {
        unsigned channel = probe * (noise->channels - 1) / PROBES;
        unsigned index = probe * (values - 1) / PROBES;
        double db = 20 * log10(largest_amplitude(noise, shape, channel, index));
        double expected = fmax(0, 255 * (1 - db / FLOOR_DB));
        int got = frame[(size_t)channel * values + index];
        if (fabs(got - expected) > TOLERANCE)
            return fail(error, SPECTRAD_ERROR_SELF_CHECK,
                        "channel %u, value %u reads %d, and should read %.2f", channel + 1, index,
                        got, expected);
    }
    return true;
}
