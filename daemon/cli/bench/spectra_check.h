/* Holds the frames of a benchmark's row to their definition, computed in double precision. */
#pragma once

#include "analysis/spec.h"

/* Every value must have been written, over NaN, and a spread of them must be as accurate as
 * promised. `frames` counts the merged frames in `values`.
 *
 * It knows what the rows use: a Hann window without padding, all channels, and either dBFS with
 * the maximum over bands and merged frames, or the power in filters. */
bool bench_check_spectra(const struct analysis_spec *spec, const void *samples, const float *values,
                         uint32_t frames, spectrad_error *error);
