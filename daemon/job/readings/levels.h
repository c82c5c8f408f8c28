/* A level meter for the selected channels of a signal, which takes its samples in pieces. */
#pragma once

#include "base/analysis/analysis_options.h"

/* Both have the offset added, and are never below SPECTRAD_FLOOR_DB. */
struct levels {
    double rms_db;  /* weighted; a full-scale sine reads 0, as in AES17 */
    double peak_db; /* of the largest sample, unweighted */
};

struct level_meter;

/* It follows the spec's signal, selection, weighting and offset. The spec must outlive it. */
struct level_meter *level_meter_create(const struct analysis_spec *spec, spectrad_error *error);
void level_meter_destroy(struct level_meter **meter);

/* How many samples its filter takes to settle; 0 with no weighting. */
uint64_t level_meter_settling_samples(const struct level_meter *meter);

/* Takes the next samples, interleaved and in the signal's format. The filter settles on a past that
 * is predicted from the first call's samples, so that call should bring at least as many as
 * settling takes, or all that there are. */
void level_meter_add(struct level_meter *meter, const void *samples, size_t count);

/* Of all the samples so far. */
struct levels level_meter_read(const struct level_meter *meter, uint32_t channel);
