#include "audio/inputs/capture_stream.h"

#include "audio/ring.h"
#include "base/error.h"
#include "base/macros.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define DEFAULT_MAX_CHANNELS 2
#define RING_S 2.0 /* longer than the daemon may stay away before it reports a gap */
#define RING_MIN_SAMPLES 16384
#define NOT_BEGUN UINT64_MAX

struct capture_stream {
    PaStream *stream;
    struct ring *ring;
    size_t sample_bytes;
    int wake_fd;
    atomic_bool has_overrun, has_finished;
    uint64_t next; /* sample to deliver */
    uint8_t piece[256 * KIB];
};

static int on_samples(const void *input, void *output, unsigned long count,
                      const PaStreamCallbackTimeInfo *time, PaStreamCallbackFlags flags, void *user)
{
    (void)output;
    (void)time; /* its clock differs between plugins, and can step back */
    struct capture_stream *stream = user;
    if (flags & paInputOverflow)
        stream->has_overrun = true;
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
        ring_take_memory_ahead(stream->ring, slots);
    return stream->ring != NULL;
}

static bool start(struct capture_stream *stream, PaDeviceIndex device,
                  const struct signal_format *format, spectrad_error *error)
{
    const PaDeviceInfo *info = Pa_GetDeviceInfo(device);
    PaStreamParameters input = {
        .device = device,
        .channelCount = (int)format->channels,
        .sampleFormat = paFloat32,
        .suggestedLatency = info->defaultHighInputLatency, /* the low one overruns under load */
    };
    PaStream *opened = NULL;
    PaError result = Pa_OpenStream(&opened, &input, NULL, format->rate_hz,
                                   paFramesPerBufferUnspecified, paDitherOff, on_samples, stream);
    if (result == paNoError) {
        stream->stream = opened;
        if (!make_ring(stream, format, error))
            return false;
        Pa_SetStreamFinishedCallback(opened, on_finished);
        result = Pa_StartStream(opened);
    }
    return result == paNoError ||
           fail(error, SPECTRAD_ERROR_SYSTEM,
                "cannot capture %u channels at %.10g Hz from \"%s\" (%s); it offers up to %d "
                "channels and prefers %.10g Hz, and no other program may hold it",
                format->channels, format->rate_hz, info->name, Pa_GetErrorText(result),
                info->maxInputChannels, info->defaultSampleRate);
}

struct capture_stream *capture_stream_open(PaDeviceIndex device, struct signal_format *format,
                                           spectrad_error *error)
{
    const PaDeviceInfo *info = Pa_GetDeviceInfo(device);
    if (format->rate_hz == 0)
        format->rate_hz = info->defaultSampleRate;
    if (format->channels == 0)
        format->channels = (uint32_t)MIN(info->maxInputChannels, DEFAULT_MAX_CHANNELS);
    format->sample_format = SPECTRAD_SAMPLE_F32;

    struct capture_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        fail_memory(error);
        return NULL;
    }
    stream->wake_fd = -1;
    stream->next = NOT_BEGUN;
    if (!start(stream, device, format, error))
        capture_stream_close(&stream);
    return stream;
}

void capture_stream_close(struct capture_stream **handle)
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

static bool write_all(int fd, const uint8_t *bytes, size_t length)
{
    for (ssize_t written; length > 0; bytes += written, length -= (size_t)written)
        if ((written = write(fd, bytes, length)) < 0)
            return false;
    return true;
}

bool capture_stream_deliver(struct capture_stream *stream, int fd)
{
    if (stream->next == NOT_BEGUN) {
        stream->next = ring_end(stream->ring);
        stream->has_overrun = false;
    }
    while (!atomic_exchange(&stream->has_overrun, false)) {
        bool has_finished = stream->has_finished; /* before the count, which is then final */
        uint64_t end = ring_end(stream->ring);
        uint64_t count = MIN(end - stream->next, sizeof stream->piece / stream->sample_bytes);
        if (count == 0) {
            eventfd_t wakes;
            if (has_finished)
                return false;
            eventfd_read(stream->wake_fd, &wakes);
            continue;
        }
        if (!ring_read(stream->ring, stream->next, count, stream->piece)) {
            stream->next = end;
            return true;
        }
        if (!write_all(fd, stream->piece, count * stream->sample_bytes))
            return false;
        stream->next += count;
    }
    return true;
}
