/* One row of the benchmark: random mono floats, Hann, a hop of a quarter, dB out. */
#pragma once

#include "spectrad.h"

struct stft_timing {
    const char *transform;
    uint32_t size, hop_samples, frames;
    double device_seconds; /* samples and results stay on the device */
    double host_seconds;   /* from a host buffer to a host buffer */
};

/* Fails with SPECTRAD_ERROR_SELF_CHECK, before timing anything, if a result is wrong. */
bool bench_stft(spectrad_context *context, uint32_t size, struct stft_timing *timing,
                spectrad_error *error);
