/* device:NAME. While the device delivers, its callback writes the ring and the source's thread only
 * watches. While it is away, that thread writes silence and tries it again. */
#include "audio/capture.h"
#include "audio/input.h"
#include "audio/system.h"
#include "base/error.h"
#include "base/log.h"
#include "base/macros.h"

#include <math.h>
#include <string.h>

#define START_UP_WAIT_NS (500 * NS_PER_MS)
#define OPENING_TICK_NS (10 * NS_PER_MS)
#define TICK_NS (100 * NS_PER_MS)
#define FROZEN_AFTER_NS NS_PER_S
#define FIRST_SAMPLES_WAIT_NS (5 * NS_PER_S) /* an idle sound server can take two seconds */
#define FIRST_RETRY_NS (100 * NS_PER_MS)
#define LAST_RETRY_NS (2 * NS_PER_S) /* each try probes every device */
/* A format that was refused will be again, and each time PortAudio prints lines of its own. */
#define UNSUPPORTED_RETRY_NS (60 * NS_PER_S)
#define STEER_EVERY_NS NS_PER_S
#define MEMORY_AHEAD_S 1.0

struct device_input {
    struct source *source;
    struct capture *capture;
    int64_t retry_ns, gap_steered_ns;
    /* When and where the sound broke off; 0 until there has been some. */
    int64_t lost_ns;
    uint64_t lost_sample;
    /* The Unix time of sample 0 at the nominal rate, by the promptest of the recent callbacks. */
    _Atomic double origin_s;
};

/* Unlike the monotonic clock, this one runs on through a suspend, which is a gap too. */
static int64_t now_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}

/* On the audio thread. */
static void store_samples(void *user, const float *samples, uint64_t count, bool overran)
{
    struct device_input *input = user;
    struct source *source = input->source;
    source->overruns += overran;
    while (count > 0) {
        struct ring_span span = source_claim(source, count);
        memcpy(span.bytes, samples, span.count * source->sample_bytes);
        source_publish(source, span);
        samples += span.count * source->format.channels;
        count -= span.count;
    }
    double origin_s =
        (double)unix_ns() / NS_PER_S - (double)ring_end(source->ring) / source->format.rate_hz;
    if (origin_s < input->origin_s)
        input->origin_s = origin_s;
}

static void steer_time(struct device_input *input)
{
    struct source *source = input->source;
    double origin_s = atomic_exchange(&input->origin_s, INFINITY);
    uint64_t end = ring_end(source->ring);
    if (isfinite(origin_s))
        source_steer_time(source, end, origin_s + (double)end / source->format.rate_hz);
}

static void extend_gap(struct device_input *input)
{
    if (input->lost_ns == 0)
        return;
    struct source *source = input->source;
    double away_s = (double)(now_ns() - input->lost_ns) / NS_PER_S;
    uint64_t end = input->lost_sample + (uint64_t)(away_s * source->format.rate_hz);
    source_publish_gap(source, end);
    /* Silence comes at the nominal rate, so the slope that suited the device would drift. */
    if (end == ring_end(source->ring) && now_ns() - input->gap_steered_ns > STEER_EVERY_NS) {
        source_steer_time(source, end, (double)unix_ns() / NS_PER_S);
        input->gap_steered_ns = now_ns();
    }
}

/* Once the source has a format, the device is always asked for that one. */
static bool request_capture(struct device_input *input, spectrad_error *error)
{
    struct source *source = input->source;
    const struct source_settings *settings = &source->settings;
    struct capture_params params = {
        .device = settings->input.argument,
        .rate_hz = source->has_format ? source->format.rate_hz : settings->rate_hz,
        .channels = source->has_format ? source->format.channels : (uint32_t)settings->channels,
        .sink = store_samples,
        .user = input,
    };
    input->capture = capture_request(source->system->capture_host, &params, error);
    return input->capture != NULL;
}

static bool demo_may_stand_in(const struct device_input *input)
{
    return input->source->settings.may_use_demo && !input->source->has_format &&
           capture_state(input->capture) == CAPTURE_NO_DEVICES;
}

static bool start_demo(struct device_input *input, spectrad_error *error)
{
    struct source *source = input->source;
    log_warning("source %s: no input is configured and this machine has no capture device, so the "
                "demo signal plays instead",
                source_name(source));
    source->demo_stands_in = true;
    source->demo_stands_in = demo_driver.open(source, NULL, error);
    return source->demo_stands_in;
}

/* Acts on PortAudio's answer to a request. */
static bool accept_answer(struct device_input *input, spectrad_error *error)
{
    struct source *source = input->source;
    if (demo_may_stand_in(input))
        return start_demo(input, error);
    enum capture_state state = capture_state(input->capture);
    if (state == CAPTURE_FAILED || state == CAPTURE_NO_DEVICES) {
        *error = *capture_error(input->capture);
        return false;
    }
    return source->has_format || source_set_format(source, capture_format(input->capture), error);
}

static bool await_answer(struct device_input *input, int64_t patience_ns)
{
    int64_t deadline_ns = now_ns() + patience_ns;
    while (capture_state(input->capture) == CAPTURE_OPENING) {
        if (input->source->stopping || now_ns() > deadline_ns)
            return false;
        source_wait(input->source, -1, OPENING_TICK_NS);
        extend_gap(input);
    }
    return true;
}

static bool await_samples(struct device_input *input, spectrad_error *error)
{
    struct source *source = input->source;
    int64_t deadline_ns = now_ns() + FIRST_SAMPLES_WAIT_NS;
    while (capture_last_heard_ns(input->capture) == 0) {
        if (source->stopping || now_ns() > deadline_ns ||
            capture_state(input->capture) != CAPTURE_OPEN)
            return fail(error, SPECTRAD_ERROR_TIMEOUT, "%s opens, but delivers no samples",
                        source->settings.input.text);
        source_wait(source, -1, OPENING_TICK_NS);
        extend_gap(input);
    }
    return true;
}

/* Hands the ring to the callback, and takes it back when the device goes; `cause` says how. */
static void watch_capture(struct device_input *input, spectrad_error *cause)
{
    struct source *source = input->source;
    if (input->lost_ns == 0)
        source_start_time(source);
    input->origin_s = INFINITY;
    source_set_state(source, SOURCE_RUNNING);
    capture_connect(input->capture);

    /* A frozen stream still calls itself active, so only the silence of its callback tells. The
     * time is read a tick ahead of that, so that a pause of the whole process shows as well. */
    int64_t steered_ns = now_ns();
    int64_t heard_ns = capture_last_heard_ns(input->capture);
    uint64_t heard_sample = ring_end(source->ring);
    while (!source->stopping && capture_state(input->capture) == CAPTURE_OPEN &&
           now_ns() - heard_ns < FROZEN_AFTER_NS) {
        heard_ns = capture_last_heard_ns(input->capture);
        heard_sample = ring_end(source->ring);
        if (heard_ns - steered_ns > STEER_EVERY_NS) {
            steer_time(input);
            steered_ns = heard_ns;
            input->retry_ns = FIRST_RETRY_NS;
        }
        ring_take_memory_ahead(source->ring, (uint64_t)(MEMORY_AHEAD_S * source->format.rate_hz));
        source_wait(source, -1, TICK_NS);
    }
    fail(cause, SPECTRAD_ERROR_SYSTEM, "%s %s", source->settings.input.text,
         capture_state(input->capture) == CAPTURE_OPEN ? "has frozen" : "has gone away");
    input->lost_ns = heard_ns;
    input->lost_sample = heard_sample;
}

/* One try, from the request to the loss of the device. */
static void try_device(struct device_input *input, spectrad_error *cause)
{
    struct source *source = input->source;
    if (!input->capture && !request_capture(input, cause))
        return;
    while (!await_answer(input, FIRST_SAMPLES_WAIT_NS)) {
        fail(cause, SPECTRAD_ERROR_TIMEOUT, "the sound system does not answer for %s",
             source->settings.input.text);
        if (source->stopping)
            return;
        source_complain(source, cause);
    }
    if (accept_answer(input, cause) && !source->demo_stands_in && await_samples(input, cause))
        watch_capture(input, cause);
}

static void pause_before_retry(struct device_input *input, const spectrad_error *cause)
{
    int64_t longest_ns =
        cause->code == SPECTRAD_ERROR_UNSUPPORTED ? UNSUPPORTED_RETRY_NS : LAST_RETRY_NS;
    int64_t until_ns = now_ns() + input->retry_ns;
    input->retry_ns = MIN(2 * input->retry_ns, longest_ns);
    while (!input->source->stopping && now_ns() < until_ns) {
        extend_gap(input);
        source_wait(input->source, -1, TICK_NS);
    }
}

/* Waits a moment for the first answer, so that the status is usually right from the start. */
static bool device_open(struct source *source, void *state, spectrad_error *error)
{
    struct device_input *input = state;
    input->source = source;
    input->retry_ns = FIRST_RETRY_NS;
    if (!request_capture(input, error))
        return false;
    if (!await_answer(input, START_UP_WAIT_NS))
        return true;

    spectrad_error cause;
    if (accept_answer(input, &cause))
        return true;
    if (capture_state(input->capture) == CAPTURE_OPEN || demo_may_stand_in(input))
        return fail(error, cause.code, "%s", cause.message); /* the settings do not suit it */
    source_complain(source, &cause);
    return true;
}

static void device_run(struct source *source, void *state)
{
    struct device_input *input = state;
    while (!source->stopping && !source->demo_stands_in) {
        spectrad_error cause = {0};
        try_device(input, &cause);
        capture_release(&input->capture);
        if (source->stopping || source->demo_stands_in)
            break;
        source_complain(source, &cause);
        pause_before_retry(input, &cause);
    }
    capture_release(&input->capture);
    if (source->demo_stands_in)
        demo_driver.run(source, NULL);
}

static void device_close(struct source *source, void *state)
{
    (void)source;
    struct device_input *input = state;
    capture_release(&input->capture);
}

const struct input_driver device_driver = {
    .state_bytes = sizeof(struct device_input),
    .open = device_open,
    .run = device_run,
    .close = device_close,
};
