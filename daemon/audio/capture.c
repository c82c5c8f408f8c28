#include "audio/capture.h"

#include "audio/capture_devices.h"
#include "audio/thread.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/macros.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define LIST_WAIT_NS (10 * NS_PER_S)
#define DEFAULT_MAX_CHANNELS 2

/* Lets the sink be taken from the callback without a lock, and without asking PortAudio. */
enum gate { GATE_SHUT, GATE_OPEN, GATE_IN_USE };

struct capture {
    struct capture_host *host;
    struct capture *next;
    bool released; /* under the host's lock, like `next` */
    struct capture_params params;
    PaStream *stream;
    struct signal_format format; /* written before `state`, like `error` */
    spectrad_error error;
    _Atomic enum capture_state state;
    _Atomic enum gate gate;
    _Atomic int64_t last_heard_ns;
    char device[];
};

struct device_listing {
    capture_device_visitor *visit;
    void *user;
    spectrad_error *error;
    bool done, succeeded;
};

struct capture_host {
    atomic_int references; /* the owner's and the thread's */
    pthread_mutex_t lock;  /* never held during a call that may hang */
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread, quitting;
    struct capture *captures; /* only the thread removes them */
    struct device_listing *listing;

    /* The thread's own. */
    bool is_scanned;
    int64_t hardware_stamp;
    size_t open_streams;
};

/* ---- On the audio thread ---- */

static int on_samples(const void *input, void *output, unsigned long count,
                      const PaStreamCallbackTimeInfo *time, PaStreamCallbackFlags flags, void *user)
{
    (void)output;
    (void)time; /* its clock differs between plugins, and can step back */
    struct capture *capture = user;
    enum gate expected = GATE_OPEN;
    if (input && atomic_compare_exchange_strong(&capture->gate, &expected, GATE_IN_USE)) {
        capture->params.sink(capture->params.user, input, count, flags & paInputOverflow);
        capture->gate = GATE_OPEN;
    }
    capture->last_heard_ns = clock_read_ns(CLOCK_BOOTTIME);
    return paContinue;
}

static void on_finished(void *user)
{
    struct capture *capture = user;
    enum capture_state expected = CAPTURE_OPEN;
    atomic_compare_exchange_strong(&capture->state, &expected, CAPTURE_FINISHED);
}

/* ---- On the host's thread ---- */

static void close_stream(struct capture *capture)
{
    if (!capture->stream)
        return;
    Pa_AbortStream(capture->stream);
    Pa_CloseStream(capture->stream);
    capture->stream = NULL;
    capture->host->open_streams--;
    on_finished(capture);
}

static void end_portaudio(struct capture_host *host)
{
    pthread_mutex_lock(&host->lock);
    struct capture *first = host->captures; /* others only add before it */
    pthread_mutex_unlock(&host->lock);
    for (struct capture *capture = first; capture; capture = capture->next)
        close_stream(capture);
    if (host->is_scanned)
        Pa_Terminate();
    host->is_scanned = false;
}

/* A new list takes a restart of PortAudio, which ends every stream. Running ones are interrupted
 * only if the device is missing and the hardware has changed; their sources then reopen them. */
static bool refresh_devices(struct capture_host *host, const char *wanted, spectrad_error *error)
{
    int64_t stamp = capture_devices_hardware_stamp();
    if (host->open_streams > 0 &&
        (stamp == host->hardware_stamp || capture_devices_find(wanted, NULL) != paNoDevice))
        return true;
    end_portaudio(host);
    host->hardware_stamp = stamp;
    host->is_scanned = capture_devices_scan(error);
    return host->is_scanned;
}

static bool start_stream(struct capture *capture, PaDeviceIndex index)
{
    const PaDeviceInfo *info = Pa_GetDeviceInfo(index);
    const struct capture_params *params = &capture->params;
    uint32_t own_channels = (uint32_t)MIN(info->maxInputChannels, DEFAULT_MAX_CHANNELS);
    capture->format = (struct signal_format){
        .rate_hz = params->rate_hz != 0 ? params->rate_hz : info->defaultSampleRate,
        .channels = params->channels != 0 ? params->channels : own_channels,
        .sample_format = SPECTRAD_SAMPLE_F32,
    };
    PaStreamParameters input = {
        .device = index,
        .channelCount = (int)capture->format.channels,
        .sampleFormat = paFloat32,
        .suggestedLatency = info->defaultHighInputLatency, /* the low one overruns under load */
    };
    PaStream *stream = NULL;
    PaError result = Pa_OpenStream(&stream, &input, NULL, capture->format.rate_hz,
                                   paFramesPerBufferUnspecified, paDitherOff, on_samples, capture);
    if (result == paNoError) {
        capture->stream = stream;
        capture->host->open_streams++;
        Pa_SetStreamFinishedCallback(stream, on_finished);
        result = Pa_StartStream(stream);
    }
    if (result == paNoError)
        return true;
    close_stream(capture);
    bool is_unsupported = result == paInvalidSampleRate || result == paInvalidChannelCount;
    return fail(&capture->error,
                is_unsupported ? SPECTRAD_ERROR_UNSUPPORTED : SPECTRAD_ERROR_SYSTEM,
                "cannot capture %u channels at %.10g Hz from \"%s\" (%s); it offers up to %d "
                "channels and prefers %.10g Hz, and no other program may hold it",
                capture->format.channels, capture->format.rate_hz, info->name,
                Pa_GetErrorText(result), info->maxInputChannels, info->defaultSampleRate);
}

static enum capture_state open_capture(struct capture *capture)
{
    if (!refresh_devices(capture->host, capture->device, &capture->error))
        return CAPTURE_NO_DEVICES;
    PaDeviceIndex index = capture_devices_find(capture->device, &capture->error);
    if (index == paNoDevice)
        return capture->error.code == SPECTRAD_ERROR_NOT_FOUND ? CAPTURE_NO_DEVICES
                                                               : CAPTURE_FAILED;
    return start_stream(capture, index) ? CAPTURE_OPEN : CAPTURE_FAILED;
}

/* The next three are entered and left with the lock held, and return whether they found work. */

static bool close_one(struct capture_host *host)
{
    struct capture **link = &host->captures;
    while (*link && !(*link)->released)
        link = &(*link)->next;
    struct capture *capture = *link;
    if (!capture)
        return false;
    *link = capture->next;
    pthread_mutex_unlock(&host->lock);
    close_stream(capture);
    free(capture);
    pthread_mutex_lock(&host->lock);
    return true;
}

static bool open_one(struct capture_host *host)
{
    struct capture *oldest = NULL;
    for (struct capture *capture = host->captures; capture; capture = capture->next)
        if (capture->state == CAPTURE_OPENING)
            oldest = capture;
    if (!oldest)
        return false;
    pthread_mutex_unlock(&host->lock);
    oldest->state = open_capture(oldest);
    pthread_mutex_lock(&host->lock);
    return true;
}

static bool answer_listing(struct capture_host *host)
{
    if (!host->listing || host->listing->done)
        return false;
    spectrad_error error;
    pthread_mutex_unlock(&host->lock);
    bool scanned = refresh_devices(host, "default", &error);
    pthread_mutex_lock(&host->lock);

    struct device_listing *listing = host->listing;
    if (!listing)
        return true; /* the caller has given up */
    struct capture_device device;
    for (PaDeviceIndex index = 0; scanned && index < Pa_GetDeviceCount(); index++)
        if (capture_devices_describe(index, &device))
            listing->visit(&device, listing->user);
    listing->succeeded = scanned || fail(listing->error, error.code, "%s", error.message);
    listing->done = true;
    pthread_cond_broadcast(&host->changed);
    return true;
}

static void unref_host(struct capture_host *host)
{
    if (--host->references > 0)
        return;
    pthread_cond_destroy(&host->changed);
    pthread_mutex_destroy(&host->lock);
    free(host);
}

static void *run_host(void *argument)
{
    struct capture_host *host = argument;
    pthread_mutex_lock(&host->lock);
    for (;;) {
        if (close_one(host) || open_one(host) || answer_listing(host))
            continue;
        if (host->quitting)
            break;
        pthread_cond_wait(&host->changed, &host->lock);
    }
    pthread_mutex_unlock(&host->lock);
    end_portaudio(host);
    unref_host(host);
    return NULL;
}

/* ---- On other threads ---- */

struct capture_host *capture_host_create(spectrad_error *error)
{
    struct capture_host *host = calloc(1, sizeof *host);
    if (!host) {
        fail_memory(error);
        return NULL;
    }
    host->references = 1;
    pthread_mutex_init(&host->lock, NULL);
    pthread_cond_init(&host->changed, NULL);
    return host;
}

void capture_host_destroy(struct capture_host **handle)
{
    struct capture_host *host = *handle;
    if (!host)
        return;
    pthread_mutex_lock(&host->lock);
    host->quitting = true;
    pthread_cond_broadcast(&host->changed);
    pthread_mutex_unlock(&host->lock);
    if (host->has_thread)
        audio_thread_join_or_leave(host->thread);
    unref_host(host);
    *handle = NULL;
}

/* With the lock held. */
static bool wake_thread(struct capture_host *host, spectrad_error *error)
{
    if (!host->has_thread) {
        host->has_thread = audio_thread_start(&host->thread, "portaudio", run_host, host, error);
        host->references += host->has_thread;
    }
    pthread_cond_broadcast(&host->changed);
    return host->has_thread;
}

bool capture_host_list(struct capture_host *host, capture_device_visitor *visit, void *user,
                       spectrad_error *error)
{
    struct device_listing listing = {.visit = visit, .user = user, .error = error};
    struct timespec deadline = audio_thread_deadline(LIST_WAIT_NS);
    pthread_mutex_lock(&host->lock);
    while (host->listing)
        pthread_cond_wait(&host->changed, &host->lock);
    host->listing = &listing;
    bool in_time = wake_thread(host, error);
    while (in_time && !listing.done)
        in_time = pthread_cond_timedwait(&host->changed, &host->lock, &deadline) == 0;
    if (host->has_thread && !listing.done)
        fail(error, SPECTRAD_ERROR_TIMEOUT,
             "the sound system does not answer; restart the sound server, or replug the device");
    host->listing = NULL;
    pthread_cond_broadcast(&host->changed);
    pthread_mutex_unlock(&host->lock);
    return listing.succeeded;
}

struct capture *capture_request(struct capture_host *host, const struct capture_params *params,
                                spectrad_error *error)
{
    size_t name_bytes = strlen(params->device) + 1;
    struct capture *capture = calloc(1, sizeof *capture + name_bytes);
    if (!capture) {
        fail_memory(error);
        return NULL;
    }
    capture->host = host;
    capture->params = *params;
    capture->params.device = memcpy(capture->device, params->device, name_bytes);

    pthread_mutex_lock(&host->lock);
    if (wake_thread(host, error)) {
        capture->next = host->captures;
        host->captures = capture;
    } else {
        free(capture);
        capture = NULL;
    }
    pthread_mutex_unlock(&host->lock);
    return capture;
}

void capture_release(struct capture **handle)
{
    struct capture *capture = *handle;
    if (!capture)
        return;
    enum gate seen = GATE_OPEN;
    while (!atomic_compare_exchange_strong(&capture->gate, &seen, GATE_SHUT) && seen != GATE_SHUT) {
        seen = GATE_OPEN;
        sched_yield(); /* for the length of one copy */
    }
    struct capture_host *host = capture->host;
    pthread_mutex_lock(&host->lock);
    capture->released = true;
    pthread_cond_broadcast(&host->changed);
    pthread_mutex_unlock(&host->lock);
    *handle = NULL;
}

enum capture_state capture_state(const struct capture *capture)
{
    return capture->state;
}

struct signal_format capture_format(const struct capture *capture)
{
    return capture->format;
}

const spectrad_error *capture_error(const struct capture *capture)
{
    return &capture->error;
}

int64_t capture_last_heard_ns(const struct capture *capture)
{
    return capture->last_heard_ns;
}

void capture_connect(struct capture *capture)
{
    capture->gate = GATE_OPEN;
}
