/* Many 16-bit channels from pipes, with a u8 client at fps=10 on each pipe. A pipe loses nothing,
 * but holds its writer back, so a load holds only if the writers keep to real time as well.
 * --most searches for the largest load that holds; --scaling compares with a tenth of the load. */
#include "base/clock.h"
#include "base/macros.h"
#include "daemon_process.h"
#include "frame_client.h"
#include "pipe_writer.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <string.h>

#define HOP 512
#define FPS 10
#define WARM_UP_S 1.0 /* for buffers and plans to reach their size */
#define SPRINT_S 1.5
#define SPRINTS 3
#define CONFIRMATIONS 8
#define STEP_DOWN 0.85

#define CHANNELS_A_CORE 16384   /* beside a GPU */
#define MAX_WRITER_LAG_MS 100.0 /* a sound card's buffer, whose overrun would lose samples */
#define MAX_LAST_FRAME_MS 500.0 /* so that a backlog cannot hide in the ring */

/* One pipe, from its writer to its client. */
struct pipe_stream {
    struct noise noise;
    struct pipe_writer writer;
    struct frame_client client;
    struct write_schedule run;
    pthread_t thread;
    int64_t drain_ns; /* from the last sample to the last frame */
    spectrad_error failure;
};

struct rig {
    struct daemon_process daemon;
    struct pipe_stream streams[MAX_PIPES];
    unsigned stream_count;
};

struct load {
    unsigned channels; /* of each pipe */
    double seconds;
    bool is_paced;
};

struct load_outcome {
    double speed; /* seconds of signal a second */
    double writer_lag_ms, last_frame_ms, lost, cpu_s, resident_mb;
};

static bool open_stream(struct rig *rig, unsigned index, unsigned bands, spectrad_error *error)
{
    struct pipe_stream *stream = &rig->streams[index];
    stream->writer = (struct pipe_writer){.fd = rig->daemon.pipes[index], .noise = &stream->noise};
    const struct frame_client_params params = {
        rig->daemon.port, index, &stream->noise, HOP, FPS, bands};
    return frame_client_open(&stream->client, &params, error) &&
           frame_client_await(&stream->client, 0, error) &&
           pipe_writer_write(&stream->writer, frame_client_samples(&stream->client, 1), error) &&
           frame_client_await(&stream->client, 1, error) &&
           frame_client_check(&stream->client, error);
}

static bool set_up(struct rig *rig, const struct options *options, unsigned channels,
                   spectrad_error *error)
{
    const struct daemon_process_params params = {options, options->pipes, channels, NULL};
    rig->stream_count = options->pipes;
    if (!daemon_process_start(&rig->daemon, &params, error))
        return false;
    for (unsigned i = 0; i < rig->stream_count; i++) {
        if (!noise_init(&rig->streams[i].noise, channels, i, error) ||
            !open_stream(rig, i, options->bands, error))
            return false;
    }
    return true;
}

static void tear_down(struct rig *rig)
{
    for (unsigned i = 0; i < rig->stream_count; i++) {
        frame_client_close(&rig->streams[i].client);
        noise_clear(&rig->streams[i].noise);
    }
    daemon_process_stop(&rig->daemon);
}

static bool read_until(struct frame_client *client, int64_t end_ns, spectrad_error *error)
{
    for (int64_t left_ns; (left_ns = end_ns - monotonic_ns()) > 0;) {
        const struct timespec left = timespec_of(left_ns);
        struct pollfd event = {.fd = client->fd, .events = POLLIN};
        if (ppoll(&event, 1, &left, NULL) > 0 && !frame_client_read(client, error))
            return false;
    }
    return true;
}

static void *run_stream(void *argument)
{
    struct pipe_stream *stream = argument;
    spectrad_error *error = &stream->failure;
    if (!pipe_writer_start(&stream->writer, stream->run, error))
        return NULL;
    bool has_read = read_until(&stream->client, stream->run.end_ns, error);
    if (pipe_writer_join(&stream->writer, error) && has_read)
        frame_client_await(&stream->client,
                           frame_client_frames(&stream->client, stream->writer.samples), error);
    stream->drain_ns = monotonic_ns() - stream->run.end_ns;
    return NULL;
}

static bool run_streams(struct rig *rig, struct write_schedule run, spectrad_error *error)
{
    bool has_run = true;
    unsigned started = 0;
    for (; started < rig->stream_count; started++) {
        struct pipe_stream *stream = &rig->streams[started];
        stream->run = run;
        errno = pthread_create(&stream->thread, NULL, run_stream, stream);
        if (errno != 0) {
            has_run = fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot start a thread");
            break;
        }
    }
    for (struct pipe_stream *stream = rig->streams; stream < rig->streams + started; stream++) {
        pthread_join(stream->thread, NULL);
        if (stream->failure.code != SPECTRAD_OK)
            has_run = fail(error, stream->failure.code, "%s", stream->failure.message);
    }
    return has_run;
}

static bool measure(struct rig *rig, double seconds, bool is_paced, struct load_outcome *outcome,
                    spectrad_error *error)
{
    *outcome = (struct load_outcome){.cpu_s = -daemon_process_cpu_s(&rig->daemon)};
    double samples = 0;
    for (const struct pipe_stream *stream = rig->streams; stream < rig->streams + rig->stream_count;
         stream++) {
        samples -= (double)stream->writer.samples;
        outcome->lost -= (double)stream->client.lost;
    }
    int64_t start_ns = monotonic_ns();
    const struct write_schedule run = {HOP, start_ns, start_ns + (int64_t)(seconds * NS_PER_S),
                                       is_paced};
    if (!run_streams(rig, run, error))
        return false;
    double elapsed_s = (double)(monotonic_ns() - start_ns) / NS_PER_S;

    for (const struct pipe_stream *stream = rig->streams; stream < rig->streams + rig->stream_count;
         stream++) {
        samples += (double)stream->writer.samples;
        outcome->lost += (double)stream->client.lost;
        outcome->writer_lag_ms =
            fmax(outcome->writer_lag_ms, (double)stream->writer.worst_lag_ns / NS_PER_MS);
        outcome->last_frame_ms = fmax(outcome->last_frame_ms, (double)stream->drain_ns / NS_PER_MS);
    }
    outcome->speed = samples / rig->stream_count / RATE_HZ / elapsed_s;
    outcome->cpu_s += daemon_process_cpu_s(&rig->daemon);
    outcome->resident_mb = daemon_process_resident_mb(&rig->daemon);
    return true;
}

static bool apply(const struct options *options, struct load load, struct load_outcome *outcome,
                  spectrad_error *error)
{
    struct rig rig = {0};
    bool has_run = set_up(&rig, options, load.channels, error) &&
                   measure(&rig, WARM_UP_S, false, outcome, error) &&
                   measure(&rig, load.seconds, load.is_paced, outcome, error);
    if (has_run)
        printf("%u x %u channels, %s for %g s, %s: %.2f x real time, %.0f%% of a core, %.0f MB\n",
               options->pipes, load.channels, load.is_paced ? "paced" : "unpaced", load.seconds,
               rig.daemon.device, outcome->speed, 100 * outcome->cpu_s / load.seconds,
               outcome->resident_mb);
    tear_down(&rig);
    return has_run;
}

static bool try_paced(const struct options *options, unsigned channels,
                      struct load_outcome *outcome, bool *holds, spectrad_error *error)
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
    struct load_outcome outcome = {0};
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
    struct load_outcome few = {0}, many = {0};
    if (!try_paced(options, channels, &many, is_met, error))
        return false;
    if (!options->backend || strcmp(options->backend, "cpu") != 0)
        *is_met &= judge("the daemon's processor time", many.cpu_s / options->seconds,
                         fmax(1, (double)options->channels / CHANNELS_A_CORE), "cores");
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
        .seconds = 60, .channels = CHANNELS_A_CORE, .pipes = 4, .bands = 128, .takes_modes = true};
    return benchmark_main(run, defaults, argc, argv);
}
