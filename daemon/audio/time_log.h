/* A timeline with its past, so that a sample keeps the time that it had when it was new. */
#pragma once

#include "audio/timeline.h"

#include <stddef.h>

/* Set `current`, and zero the rest. */
struct time_log {
    struct timeline current;
    struct timeline *past; /* oldest first; each holds from its anchor up to the next one's */
    size_t count, capacity;
};

void time_log_clear(struct time_log *log);

/* As timeline_steer. The times of the samples before `oldest` may be forgotten. */
void time_log_steer(struct time_log *log, uint64_t sample, double observed_s, uint64_t oldest);

double time_log_time(const struct time_log *log, uint64_t sample);

/* The number of the sample nearest to a Unix time; negative before the first. A time that came
 * twice, because the clock was set back, means the later sample. One that the clock skipped means
 * the first sample after the jump. */
double time_log_sample(const struct time_log *log, double time_s);
