#include "audio/timeline.h"

#include <math.h>

#define SETTLING_S 20.0  /* a crystal that is 100 ppm off then leaves an error of 2 ms */
#define MAX_STRETCH 1e-3 /* well beyond any crystal's error */
#define JUMP_BEYOND_S 2.0

double timeline_time(const struct timeline *timeline, uint64_t sample)
{
    double samples = (double)(int64_t)(sample - timeline->anchor_sample);
    return timeline->anchor_s + samples * (1 + timeline->stretch) / timeline->rate_hz;
}

double timeline_sample(const struct timeline *timeline, double time_s)
{
    double samples = (time_s - timeline->anchor_s) * timeline->rate_hz / (1 + timeline->stretch);
    return (double)timeline->anchor_sample + samples;
}

void timeline_steer(struct timeline *timeline, uint64_t sample, double observed_s)
{
    double expected_s = timeline_time(timeline, sample);
    double error_s = observed_s - expected_s;
    timeline->anchor_sample = sample;
    if (fabs(error_s) > JUMP_BEYOND_S) {
        timeline->anchor_s = observed_s;
        return;
    }
    timeline->anchor_s = expected_s;
    timeline->stretch = fmax(-MAX_STRETCH, fmin(MAX_STRETCH, error_s / SETTLING_S));
}
