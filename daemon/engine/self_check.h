/* FFT libraries and drivers can give wrong results without an error. So every new plan transforms a
 * signal whose transform has a closed form, and is refused if the result differs. */
#pragma once

#include "engine/plan_shape.h"
#include "spectrad.h"

/* ---- The real transform of an analysis ------------------------------------------------------- */

/* Writes the `size` samples to transform. */
void self_check_signal(uint32_t size, float *samples);

/* `spectrum` holds size / 2 + 1 complex values. */
bool self_check_spectrum(uint32_t size, const float *spectrum, spectrad_error *error);

/* The same for a transform that gives only their squared magnitudes. */
bool self_check_powers(uint32_t size, const float *powers, spectrad_error *error);

/* ---- Transforms of any shape ----------------------------------------------------------------- */

/* The checked array is all zeros but for a single 1. */

/* Where the 1 goes, in rows of the array and in real numbers along the row. */
uint64_t impulse_row(const struct fourier_shape *shape);
uint64_t impulse_column(const struct fourier_shape *shape);

/* Checks `count` real numbers, floats or doubles, from a column of one row of the output. */
bool impulse_check(const struct fourier_shape *shape, uint64_t row, uint64_t first_column,
                   size_t count, const void *values, spectrad_error *error);
