/* From writing a window's last sample into a pipe to having its frame at a client. Samples come in
 * real time, so the daemon and the device fall idle between windows, as they do in use. */
#include "base/clock.h"
#include "pump.h"
#include "subject.h"
#include "tap.h"

#include <stdlib.h>

#define HOP 512
#define WARM_UP_FRAMES 50

struct rig {
    struct noise noise;
    struct subject subject;
    struct pump pump;
    struct tap tap;
};

static bool set_up(struct rig *rig, const struct options *options, spectrad_error *error)
{
    const struct subject_params params = {options, 1, options->channels, "compute.batch_wait=0"};
    if (!noise_init(&rig->noise, options->channels, 1, error) ||
        !subject_start(&rig->subject, &params, error))
        return false;
    rig->pump = (struct pump){.fd = rig->subject.pipes[0], .noise = &rig->noise};
    const struct tap_params tap = {.port = rig->subject.port, .noise = &rig->noise, .hop = HOP};
    return tap_open(&rig->tap, &tap, error) && tap_await(&rig->tap, 0, error) &&
           pump_write(&rig->pump, WINDOW_SIZE, error) && tap_await(&rig->tap, 1, error) &&
           tap_check(&rig->tap, error);
}

static bool time_frames(struct rig *rig, double *latencies_ms, size_t count, spectrad_error *error)
{
    const struct pump_run pace = {.chunk = HOP, .start_ns = monotonic_ns()};
    for (size_t i = 0; i < count; i++) {
        sleep_until(pump_due_ns(&pace, i));
        int64_t began_ns = monotonic_ns();
        if (!pump_write(&rig->pump, HOP, error) ||
            !tap_await(&rig->tap, rig->tap.next_frame + 1, error))
            return false;
        latencies_ms[i] = (double)(monotonic_ns() - began_ns) / NS_PER_MS;
    }
    return true;
}

static bool run(const struct options *options, bool *is_met, spectrad_error *error)
{
    size_t count = (size_t)options->seconds * RATE_HZ / HOP;
    double *latencies_ms = calloc(count + WARM_UP_FRAMES, sizeof *latencies_ms);
    if (!latencies_ms)
        return fail_memory(error);
    struct rig rig = {0};
    bool has_run = set_up(&rig, options, error) &&
                   time_frames(&rig, latencies_ms, count + WARM_UP_FRAMES, error);
    if (has_run) {
        double *timed_ms = latencies_ms + WARM_UP_FRAMES;
        printf("%zu frames of %u channels, %s\n", count, options->channels, rig.subject.device);
        *is_met = judge("median", quantile(timed_ms, count, 0.5), 0.7, "ms");
        *is_met &= judge("99%", quantile(timed_ms, count, 0.99), 3, "ms");
    }
    tap_close(&rig.tap);
    subject_stop(&rig.subject);
    noise_clear(&rig.noise);
    free(latencies_ms);
    return has_run;
}

int main(int argc, char **argv)
{
    return benchmark_main(run, (struct options){.seconds = 10, .channels = 2}, argc, argv);
}
