/* Ties the count of samples to Unix time: a straight line, whose slope can be steered. */
#pragma once

#include <stdint.h>

struct timeline {
    double rate_hz;
    double stretch; /* by this share, a sample lasts longer than the rate says */
    uint64_t anchor_sample;
    double anchor_s;
};

double timeline_time(const struct timeline *timeline, uint64_t sample);

/* Its inverse, not rounded. */
double timeline_sample(const struct timeline *timeline, double time_s);

/* Takes the system's word that `sample`, the newest, was at `observed_s`, and bends the line from
 * there towards it. The line jumps only when it is seconds off, as after the clock was set. */
void timeline_steer(struct timeline *timeline, uint64_t sample, double observed_s);
