/* A signal whose transform has a closed form. FFT libraries and drivers can be wrong in silence, so
 * every new plan transforms this once. */
#pragma once

#include "spectrad.h"

void self_check_signal(uint32_t size, float *samples);

/* `spectrum` holds size / 2 + 1 complex values. */
bool self_check_spectrum(uint32_t size, const float *spectrum, spectrad_error *error);
