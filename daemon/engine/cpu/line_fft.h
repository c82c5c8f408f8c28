/* Any kind of transform of one line, unscaled, in either precision. These are shared through the
 * shelf, and any number of threads may run one at once. */
#pragma once

#include "engine/plan_shape.h"

struct line_fft *line_fft_take(spectrad_context *context, enum fourier_kind kind, uint32_t length,
                               bool is_double, spectrad_error *error);
void line_fft_return(struct line_fft **fft);

const struct fourier_shape *line_fft_shape(const struct line_fft *fft);

/* The room that a line needs: an odd number of cache lines, so that neighbours do not evict each
 * other. */
size_t line_fft_pitch(const struct line_fft *fft);

/* Both lines start on a cache line. `values` is overwritten. */
void line_fft_run(const struct line_fft *fft, void *values, void *result);
