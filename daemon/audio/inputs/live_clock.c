#include "audio/inputs/live_clock.h"

#include "base/macros.h"

#include <math.h>

#define PERIOD_NS NS_PER_S

static double unix_s(void)
{
    return (double)unix_ns() / NS_PER_S;
}

static void begin_period(struct live_clock *clock)
{
    clock->period_ns = clock->heard_ns;
    clock->period_sample = clock->heard_sample;
    clock->current = (struct live_period){.origin_s = INFINITY};
}

bool live_clock_hear(struct live_clock *clock, const struct source *source, int64_t heard_ns)
{
    double rate_hz = source->format.rate_hz;
    clock->heard_ns = heard_ns;
    clock->heard_sample = ring_end(source->ring);
    if (!clock->is_present)
        begin_period(clock);
    clock->is_present = true;

    struct live_period *period = &clock->current;
    period->sound_s = (double)(clock->heard_sample - clock->period_sample) / rate_hz;
    period->elapsed_s = (double)(clock->heard_ns - clock->period_ns) / NS_PER_S;
    period->origin_s = fmin(period->origin_s, unix_s() - (double)clock->heard_sample / rate_hz);
    if (clock->heard_ns - clock->period_ns < PERIOD_NS)
        return false;
    clock->last = *period;
    begin_period(clock);
    return true;
}

void live_clock_steer(const struct live_clock *clock, struct source *source)
{
    source_steer_time(source, clock->heard_sample,
                      clock->last.origin_s + (double)clock->heard_sample / source->format.rate_hz);
}

void live_clock_extend_gap(struct live_clock *clock, struct source *source)
{
    clock->is_present = false;
    if (clock->heard_sample == 0)
        return;
    int64_t now_ns = live_now_ns();
    double away_s = (double)(now_ns - clock->heard_ns) / NS_PER_S;
    uint64_t end = clock->heard_sample + (uint64_t)(away_s * source->format.rate_hz);
    source_publish_gap(source, end);
    /* Silence comes at the nominal rate, so the slope that suited the input would drift. */
    if (end == ring_end(source->ring) && now_ns - clock->period_ns >= PERIOD_NS) {
        source_steer_time(source, end, unix_s());
        clock->period_ns = now_ns;
    }
}

void live_clock_pause(struct live_clock *clock, struct source *source, int64_t pause_ns)
{
    int64_t until_ns = live_now_ns() + pause_ns;
    for (; pause_ns > 0 && !source->stopping; pause_ns = until_ns - live_now_ns()) {
        live_clock_extend_gap(clock, source);
        source_wait(source, -1, MIN(pause_ns, LIVE_TICK_NS));
    }
}
