/* The benchmark's rows for pictures and arrays, on random floats that stay on the device. */
#pragma once

#include "spectrad.h"

struct picture_timing {
    const char *operation;
    uint32_t planes, height, width;
    double seconds;
};

size_t bench_picture_count(void);

/* Fails with SPECTRAD_ERROR_SELF_CHECK if a result is wrong. */
bool bench_picture(spectrad_context *context, size_t index, struct picture_timing *timing,
                   spectrad_error *error);
