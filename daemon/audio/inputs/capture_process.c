/* The capture process, spectrad-device: answers the daemon's requests (capture.h), and runs one
 * PortAudio stream, whose samples it writes to its standard output. */
#include "audio/inputs/capture_devices.h"
#include "audio/ring.h"
#include "base/error.h"
#include "base/macros.h"
#include "base/thread.h"

#include <fcntl.h>
#include <pa_jack.h>
#include <pa_linux_alsa.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

/* ---- The stream ---- */

/* The ring between PortAudio's callback and the pipe to the daemon. While the pipe is full, it
 * keeps so much sound before any is lost. */
#define RING_S 2.0
#define RING_MIN_SAMPLES 16384

/* Thread-safety: PortAudio's thread writes the ring and sets the flags; the main thread reads them.
 */
struct capture_stream {
    PaStream *stream;
    struct ring *ring;
    size_t sample_bytes;
    int wake_fd;
    atomic_bool has_overrun, has_finished;
    uint8_t block[256 * KIB];
};

/* PortAudio's real-time callback. It must never block, so it only copies into this process's ring,
 * and capture_stream_deliver writes from there. */
static int on_samples(const void *input, void *output, unsigned long count,
                      const PaStreamCallbackTimeInfo *time, PaStreamCallbackFlags flags, void *user)
{
    (void)output;
    (void)time; /* its clock differs between ALSA's plugins, and can step back */
    struct capture_stream *stream = user;
    if (flags & paInputOverflow)
        stream->has_overrun = true;
    if (stream->has_overrun) /* the ring ends at the loss until that has been reported */
        count = 0;
    for (const uint8_t *bytes = input; bytes && count > 0;) {
        struct ring_span span = ring_claim(stream->ring, count);
        memcpy(span.bytes, bytes, span.count * stream->sample_bytes);
        ring_publish(stream->ring, span.count);
        bytes += span.count * stream->sample_bytes;
        count -= span.count;
    }
    eventfd_write(stream->wake_fd, 1);
    return paContinue;
}

static void on_finished(void *user)
{
    struct capture_stream *stream = user;
    stream->has_finished = true;
    eventfd_write(stream->wake_fd, 1);
}

static bool make_ring(struct capture_stream *stream, const struct signal_format *format,
                      spectrad_error *error)
{
    stream->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (stream->wake_fd < 0)
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot make an event descriptor");
    uint64_t slots = MAX((uint64_t)(RING_S * format->rate_hz), RING_MIN_SAMPLES);
    stream->sample_bytes = format->channels * sizeof(float);
    stream->ring = ring_create(slots, stream->sample_bytes, error);
    if (stream->ring)
        ring_prefault(stream->ring, slots);
    return stream->ring != NULL;
}

static bool start(struct capture_stream *stream, PaDeviceIndex device, struct signal_format *format,
                  spectrad_error *error)
{
    const PaDeviceInfo *info = Pa_GetDeviceInfo(device);
    PaStreamParameters input = capture_parameters(device, format->channels);
    format->channels = (uint32_t)input.channelCount;
    PaAlsa_SetNumPeriods(CAPTURE_BUFFER_PERIODS);
    PaStream *opened = NULL;
    PaError result = Pa_OpenStream(&opened, &input, NULL, format->rate_hz,
                                   paFramesPerBufferUnspecified, paDitherOff, on_samples, stream);
    if (result == paNoError) {
        stream->stream = opened;
        format->rate_hz = Pa_GetStreamInfo(opened)->sampleRate;
        if (!make_ring(stream, format, error))
            return false;
        Pa_SetStreamFinishedCallback(opened, on_finished);
        result = Pa_StartStream(opened);
    }
    if (result == paDeviceUnavailable)
        return capture_fail_busy(error, info->name);
    if (result == paInvalidSampleRate && Pa_GetHostApiInfo(info->hostApi)->type == paJACK)
        return fail(error, SPECTRAD_ERROR_SYSTEM,
                    "JACK runs at %.10g Hz and cannot give %.10g Hz; leave rate out, and restart "
                    "spectrad whenever JACK's rate changes",
                    info->defaultSampleRate, format->rate_hz);
    return result == paNoError ||
           fail(error, SPECTRAD_ERROR_SYSTEM,
                "cannot capture %u channels at %.10g Hz from \"%s\" (%s); it offers up to %d "
                "channels, and spectrad devices shows a rate that suits it",
                format->channels, format->rate_hz, info->name, Pa_GetErrorText(result),
                info->maxInputChannels);
}

/* May hang, if the device is frozen or unplugged. */
static void capture_stream_close(struct capture_stream **handle)
{
    struct capture_stream *stream = *handle;
    if (!stream)
        return;
    if (stream->stream) {
        Pa_AbortStream(stream->stream);
        Pa_CloseStream(stream->stream);
    }
    ring_destroy(&stream->ring);
    if (stream->wake_fd >= 0)
        close(stream->wake_fd);
    free(stream);
    *handle = NULL;
}

/* Zeros in `format` become the usual values, and its rate the one that the device really runs at.
 */
static struct capture_stream *
capture_stream_open(PaDeviceIndex device, struct signal_format *format, spectrad_error *error)
{
    if (format->rate_hz == 0)
        format->rate_hz = capture_usual_rate(device, format->channels);
    format->sample_format = SPECTRAD_SAMPLE_F32;

    struct capture_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        fail_memory(error);
        return NULL;
    }
    stream->wake_fd = -1;
    if (!start(stream, device, format, error))
        capture_stream_close(&stream);
    return stream;
}

static bool write_all(int fd, const uint8_t *bytes, size_t length)
{
    for (ssize_t written; length > 0; bytes += written, length -= (size_t)written)
        if ((written = write(fd, bytes, length)) < 0)
            return false;
    return true;
}

/* Writes the samples that come from now on to `fd`, until some are lost (then true, and it may be
 * called again to go on) or the stream has finished. */
static bool capture_stream_deliver(struct capture_stream *stream, int fd)
{
    uint64_t next = ring_end(stream->ring);
    stream->has_overrun = false;
    for (;;) {
        /* The flags are read before the count of samples, which is final once either is set. */
        bool has_overrun = stream->has_overrun, has_finished = stream->has_finished;
        uint64_t count =
            MIN(ring_end(stream->ring) - next, sizeof stream->block / stream->sample_bytes);
        if (count == 0) {
            eventfd_t wakes;
            if (has_overrun || has_finished)
                return !has_finished;
            eventfd_read(stream->wake_fd, &wakes);
            continue;
        }
        if (!ring_read(stream->ring, next, count, stream->block))
            return true;
        if (!write_all(fd, stream->block, count * stream->sample_bytes))
            return false;
        next += count;
    }
}

/* ---- The daemon's requests ---- */

struct capture_process {
    const char *device;
    int samples_fd;
    struct capture_devices *devices;
    struct capture_stream *stream;
};

static void send_message(const struct capture_message *message)
{
    send(HELPER_CONTROL_FD, message, sizeof *message, MSG_NOSIGNAL);
}

static void send_type(enum capture_message_type type)
{
    send_message(&(struct capture_message){.type = type});
}

static void send_device(const struct audio_device *device, void *unused)
{
    (void)unused;
    send_message(&(struct capture_message){.type = CAPTURE_DEVICE, .device = *device});
}

static void list_devices(struct capture_process *process)
{
    struct capture_message message = {.type = CAPTURE_NO_DEVICES};
    if (capture_devices_list(process->devices, send_device, NULL, &message.error))
        message.type = CAPTURE_LISTED;
    send_message(&message);
}

/* PipeWire would mix a source's channels into mono or surround sound. An interface's third input
 * would then be made up from its first two, and mono could read 3 dB high. Stereo is left to it, so
 * that a mono microphone fills both channels. It is reached directly, or as PulseAudio. */
static void forbid_remixing(uint32_t channels)
{
    if (channels == 0 || channels == 2)
        return;
    setenv("PIPEWIRE_PROPS", "{ stream.dont-remix = true }", false);
    setenv("PULSE_PROP", "stream.dont-remix=true", false);
}

static enum capture_message_type open_stream(struct capture_process *process,
                                             struct capture_message *answer)
{
    capture_stream_close(&process->stream);
    forbid_remixing(answer->format.channels);
    struct capture_choice choice = capture_devices_choose(process->devices, process->device,
                                                          &answer->identity, &answer->error);
    if (choice.index == paNoDevice)
        return answer->error.code == SPECTRAD_ERROR_NOT_FOUND ? CAPTURE_NO_DEVICES : CAPTURE_FAILED;
    memcpy(answer->device.name, choice.name, sizeof answer->device.name);
    process->stream = capture_stream_open(choice.index, &answer->format, &answer->error);
    if (process->stream)
        return CAPTURE_OPENED;
    capture_devices_report_failure(process->devices, choice.index);
    return CAPTURE_FAILED;
}

static void deliver(struct capture_process *process)
{
    if (process->stream && capture_stream_deliver(process->stream, process->samples_fd)) {
        send_type(CAPTURE_OVERRAN);
        return;
    }
    send_type(CAPTURE_FINISHED);
    capture_stream_close(&process->stream); /* at once, or a replugged card gets a new number */
}

static void answer(struct capture_process *process, const struct capture_request *request)
{
    struct capture_message message = {
        .format = {.rate_hz = request->rate_hz, .channels = request->channels},
        .identity = request->identity,
    };
    switch (request->type) {
    case CAPTURE_LIST:
        list_devices(process);
        break;
    case CAPTURE_WATCH:
        capture_devices_await_any(process->devices);
        send_type(CAPTURE_FOUND);
        break;
    case CAPTURE_OPEN:
        message.type = open_stream(process, &message);
        send_message(&message);
        break;
    case CAPTURE_DELIVER:
        deliver(process);
        break;
    }
}

/* Ends the process when the daemon closes the control socket. It is a thread of its own, since the
 * main one may be stuck in PortAudio. */
static void *end_with_daemon(void *unused)
{
    while (poll(&(struct pollfd){.fd = HELPER_CONTROL_FD}, 1, -1) <= 0)
        continue;
    _exit(EXIT_SUCCESS);
    return unused;
}

/* ALSA, JACK and PortAudio print a page at every probe, some of it on standard output. */
static bool silence_libraries(void)
{
    int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return null_fd >= 0 && dup2(null_fd, STDOUT_FILENO) >= 0 && dup2(null_fd, STDERR_FILENO) >= 0;
}

#pragma weak PaJack_SetClientName /* PortAudio may be built without JACK */

static int serve(char **arguments)
{
    if (PaJack_SetClientName)
        PaJack_SetClientName("spectrad"); /* as a patchbay shows it */
    struct capture_process process = {
        .device = arguments[0],
        .samples_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0),
        .devices = capture_devices_create(),
    };
    pthread_t watcher;
    if (!process.device || process.samples_fd < 0 || !process.devices || !silence_libraries() ||
        !thread_start(&watcher, "lifeline", end_with_daemon, NULL, NULL))
        return EXIT_FAILURE;
    struct capture_request request;
    while (recv(HELPER_CONTROL_FD, &request, sizeof request, 0) == sizeof request)
        answer(&process, &request);
    return EXIT_SUCCESS;
}

const struct helper_role capture_role = {"spectrad-device", serve};
