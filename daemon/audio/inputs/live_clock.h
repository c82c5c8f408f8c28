/* Keeps a device's or a command's samples in step with the system's clock: it steers their times,
 * and counts on in silence while the input is away. For the source's thread. */
#pragma once

#include "audio/input.h"

/* How often a gap grows. */
#define LIVE_TICK_NS (100 * NS_PER_MS)

/* Unlike the monotonic clock, this one runs on through a suspend, which is a gap too. */
static inline int64_t live_now_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}

/* What came in about a second. */
struct live_period {
    double sound_s, elapsed_s;
    double origin_s; /* the Unix time of sample 0 at the nominal rate, by the promptest arrival */
};

/* Starts as all zeros. */
struct live_clock {
    bool is_present;
    int64_t heard_ns; /* when samples last came; 0 if none have */
    uint64_t heard_sample;

    int64_t period_ns; /* when the current one began, and where */
    uint64_t period_sample;
    struct live_period current, last;
};

/* Call it after publishing samples that came at `heard_ns`. True if that completes a period, which
 * is then `last`. */
bool live_clock_hear(struct live_clock *clock, const struct source *source, int64_t heard_ns);

/* Bends the source's time towards what the last period showed. */
void live_clock_steer(const struct live_clock *clock, struct source *source);

/* Makes the input absent, and publishes silence from its last samples up to now. */
void live_clock_extend_gap(struct live_clock *clock, struct source *source);

/* Extends the gap for so long, or until the source is stopping. */
void live_clock_pause(struct live_clock *clock, struct source *source, int64_t pause_ns);
