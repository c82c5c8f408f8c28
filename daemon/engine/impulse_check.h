/* The self-check of a transform of any shape: each checked array is zero but for a single 1, whose
 * transform has a closed form. */
#pragma once

#include "engine/plan_shape.h"

/* Where the 1 goes, in rows of the array and in real numbers along the row. */
uint64_t impulse_row(const struct fourier_shape *shape);
uint64_t impulse_column(const struct fourier_shape *shape);

/* Checks `count` real numbers, floats or doubles, from a column of one row of the output. */
bool impulse_check(const struct fourier_shape *shape, uint64_t row, uint64_t first_column,
                   size_t count, const void *values, spectrad_error *error);
