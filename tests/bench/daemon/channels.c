/* Many 16-bit channels from pipes, with a u8 client at fps=10 on each pipe. A pipe loses nothing,
 * but holds its writer back, so a load holds only if the writers keep to real time as well.
 * --most searches for the largest load that holds; --scaling compares with a tenth of the load. */
#include "base/clock.h"
#include "base/macros.h"
#include "pump.h"
#include "subject.h"
#include "tap.h"

#include <errno.h>
#include <math.h>
#include <poll.h>

#define HOP 512
#define FPS 10
#define WARM_UP_S 1.0 /* for buffers and plans to reach their size */
#define SPRINT_S 1.5
#define SPRINTS 3
#define CONFIRMATIONS 8
#define STEP_DOWN 0.85

#define MAX_WRITER_LAG_MS 100.0 /* a sound card's buffer, whose overrun would lose samples */
#define MAX_LAST_FRAME_MS 500.0 /* so that a backlog cannot hide in the ring */

/* One pipe, from its writer to its client. */
struct lane {
    struct noise noise;
    struct pump pump;
    struct tap tap;
    struct pump_run run;
    pthread_t thread;
    int64_t drain_ns; /* from the last sample to the last frame */
    spectrad_error failure;
};

struct rig {
    struct subject subject;
    struct lane lanes[MAX_PIPES];
    unsigned lane_count;
};

struct load {
    unsigned channels; /* of each pipe */
    double seconds;
    bool is_paced;
};

struct outcome {
    double speed; /* seconds of signal a second */
    double writer_lag_ms, last_frame_ms, lost, cpu_s, resident_mb;
};

static bool open_lane(struct rig *rig, unsigned index, spectrad_error *error)
{
    struct lane *lane = &rig->lanes[index];
    lane->pump = (struct pump){.fd = rig->subject.pipes[index], .noise = &lane->noise};
    const struct tap_params params = {rig->subject.port, index, &lane->noise, HOP, FPS};
    return tap_open(&lane->tap, &params, error) && tap_await(&lane->tap, 0, error) &&
           pump_write(&lane->pump, tap_samples(&lane->tap, 1), error) &&
           tap_await(&lane->tap, 1, error) && tap_check(&lane->tap, error);
}

static bool set_up(struct rig *rig, const struct options *options, unsigned channels,
                   spectrad_error *error)
{
    const struct subject_params params = {options, options->pipes, channels, NULL};
    rig->lane_count = options->pipes;
    if (!subject_start(&rig->subject, &params, error))
        return false;
    for (unsigned i = 0; i < rig->lane_count; i++) {
        if (!noise_init(&rig->lanes[i].noise, channels, i, error) || !open_lane(rig, i, error))
            return false;
    }
    return true;
}

static void tear_down(struct rig *rig)
{
    for (unsigned i = 0; i < rig->lane_count; i++) {
        tap_close(&rig->lanes[i].tap);
        noise_clear(&rig->lanes[i].noise);
    }
    subject_stop(&rig->subject);
}

static bool read_until(struct tap *tap, int64_t end_ns, spectrad_error *error)
{
    for (int64_t left_ns; (left_ns = end_ns - monotonic_ns()) > 0;) {
        const struct timespec left = timespec_of(left_ns);
        struct pollfd event = {.fd = tap->fd, .events = POLLIN};
        if (ppoll(&event, 1, &left, NULL) > 0 && !tap_read(tap, error))
            return false;
    }
    return true;
}

static void *run_lane(void *argument)
{
    struct lane *lane = argument;
    spectrad_error *error = &lane->failure;
    if (!pump_start(&lane->pump, lane->run, error))
        return NULL;
    bool has_read = read_until(&lane->tap, lane->run.end_ns, error);
    if (pump_join(&lane->pump, error) && has_read)
        tap_await(&lane->tap, tap_frames(&lane->tap, lane->pump.samples), error);
    lane->drain_ns = monotonic_ns() - lane->run.end_ns;
    return NULL;
}

static bool run_lanes(struct rig *rig, struct pump_run run, spectrad_error *error)
{
    bool has_run = true;
    unsigned started = 0;
    for (; started < rig->lane_count; started++) {
        struct lane *lane = &rig->lanes[started];
        lane->run = run;
        errno = pthread_create(&lane->thread, NULL, run_lane, lane);
        if (errno != 0) {
            has_run = fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot start a thread");
            break;
        }
    }
    for (struct lane *lane = rig->lanes; lane < rig->lanes + started; lane++) {
        pthread_join(lane->thread, NULL);
        if (lane->failure.code != SPECTRAD_OK)
            has_run = fail(error, lane->failure.code, "%s", lane->failure.message);
    }
    return has_run;
}

static bool measure(struct rig *rig, double seconds, bool is_paced, struct outcome *outcome,
                    spectrad_error *error)
{
    *outcome = (struct outcome){.cpu_s = -subject_cpu_s(&rig->subject)};
    double samples = 0;
    for (const struct lane *lane = rig->lanes; lane < rig->lanes + rig->lane_count; lane++) {
        samples -= (double)lane->pump.samples;
        outcome->lost -= (double)lane->tap.lost;
    }
    int64_t start_ns = monotonic_ns();
    const struct pump_run run = {HOP, start_ns, start_ns + (int64_t)(seconds * NS_PER_S), is_paced};
    if (!run_lanes(rig, run, error))
        return false;
    double elapsed_s = (double)(monotonic_ns() - start_ns) / NS_PER_S;

    for (const struct lane *lane = rig->lanes; lane < rig->lanes + rig->lane_count; lane++) {
        samples += (double)lane->pump.samples;
        outcome->lost += (double)lane->tap.lost;
        outcome->writer_lag_ms =
            fmax(outcome->writer_lag_ms, (double)lane->pump.worst_lag_ns / NS_PER_MS);
        outcome->last_frame_ms = fmax(outcome->last_frame_ms, (double)lane->drain_ns / NS_PER_MS);
    }
    outcome->speed = samples / rig->lane_count / RATE_HZ / elapsed_s;
    outcome->cpu_s += subject_cpu_s(&rig->subject);
    outcome->resident_mb = subject_resident_mb(&rig->subject);
    return true;
}

static bool apply(const struct options *options, struct load load, struct outcome *outcome,
                  spectrad_error *error)
{
    struct rig rig = {0};
    bool has_run = set_up(&rig, options, load.channels, error) &&
                   measure(&rig, WARM_UP_S, false, outcome, error) &&
                   measure(&rig, load.seconds, load.is_paced, outcome, error);
    if (has_run)
        printf("%u x %u channels, %s for %g s, %s: %.2f x real time, %.0f%% of a core, %.0f MB\n",
               options->pipes, load.channels, load.is_paced ? "paced" : "unpaced", load.seconds,
               rig.subject.device, outcome->speed, 100 * outcome->cpu_s / load.seconds,
               outcome->resident_mb);
    tear_down(&rig);
    return has_run;
}

static bool try_paced(const struct options *options, unsigned channels, struct outcome *outcome,
                      bool *holds, spectrad_error *error)
{
    if (!apply(options, (struct load){channels, options->seconds, true}, outcome, error))
        return false;
    *holds = judge("frames lost", outcome->lost, 0, "");
    *holds &= judge("the writer's worst lag", outcome->writer_lag_ms, MAX_WRITER_LAG_MS, "ms");
    *holds &= judge("the last frame", outcome->last_frame_ms, MAX_LAST_FRAME_MS, "ms");
    return true;
}

static unsigned scaled(unsigned channels, double factor)
{
    return (unsigned)fmax(1, fmin(channels * factor, SPECTRAD_MAX_CHANNELS));
}

/* Speed depends on the width of a pipe, so each sprint runs at the width that the last suggests. */
static bool find_most(const struct options *options, unsigned channels, bool *is_met,
                      spectrad_error *error)
{
    struct outcome outcome = {0};
    for (unsigned i = 0, before = 0; i < SPRINTS && channels != before; i++) {
        if (!apply(options, (struct load){channels, SPRINT_S, false}, &outcome, error))
            return false;
        before = channels;
        channels = scaled(channels, outcome.speed * STEP_DOWN);
    }
    for (unsigned i = 0; i < CONFIRMATIONS; i++, channels = scaled(channels, STEP_DOWN)) {
        if (!try_paced(options, channels, &outcome, is_met, error))
            return false;
        if (*is_met) {
            printf("%u channels hold\n", channels * options->pipes);
            break;
        }
    }
    return true;
}

static bool run(const struct options *options, bool *is_met, spectrad_error *error)
{
    unsigned channels = (unsigned)divide_up(options->channels, options->pipes);
    if (options->most)
        return find_most(options, channels, is_met, error);
    struct outcome few = {0}, many = {0};
    if (!try_paced(options, channels, &many, is_met, error))
        return false;
    if (!options->scaling)
        return true;
    bool holds;
    if (!try_paced(options, (unsigned)divide_up(channels, 10), &few, &holds, error))
        return false;
    *is_met &= holds;
    *is_met &= judge("time, over that of a tenth", many.cpu_s / few.cpu_s, 11, "x");
    *is_met &= judge("memory, over that of a tenth", many.resident_mb / few.resident_mb, 11, "x");
    return true;
}

int main(int argc, char **argv)
{
    const struct options defaults = {
        .seconds = 60, .channels = 4096, .pipes = 1, .takes_modes = true};
    return benchmark_main(run, defaults, argc, argv);
}
