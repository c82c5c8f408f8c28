#include "audio/inputs/raw_reader.h"

#include "base/error.h"
#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define PIPE_BUFFER_BYTES ((int)MIB) /* the most that Linux grants by default */

bool raw_set_format(struct source *source, spectrad_error *error)
{
    const struct source_settings *settings = &source->settings;
    if (settings->rate_hz == 0 || settings->channels == 0)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "%s carries raw samples, so it needs rate and channels", settings->input.text);
    struct signal_format format = {settings->rate_hz, (uint32_t)settings->channels,
                                   settings->sample_format};
    return source_set_format(source, format, error);
}

void raw_enlarge_pipe(int fd)
{
    if (fcntl(fd, F_GETPIPE_SZ) < PIPE_BUFFER_BYTES)
        fcntl(fd, F_SETPIPE_SZ, PIPE_BUFFER_BYTES);
}

static void accept_bytes(struct source *source, struct raw_reader *reader, struct ring_span room,
                         size_t byte_count)
{
    uint64_t first = ring_end(source->ring);
    if (first != reader->partial_sample) /* a gap has taken the place of the sample's first bytes */
        memset(room.bytes, 0, reader->partial_bytes);
    source->writer_bytes += byte_count;
    size_t filled_bytes = reader->partial_bytes + byte_count;
    room.count = filled_bytes / source->sample_bytes;
    reader->partial_bytes = filled_bytes % source->sample_bytes;
    reader->partial_sample = first + room.count;
    if (first == 0)
        source_start_time(source);
    source_set_state(source, SOURCE_RUNNING);
    source_publish(source, room);
}

enum raw_result raw_read(struct source *source, struct raw_reader *reader, int fd)
{
    struct ring_span room = source_claim_unheld(source);
    if (room.count == 0)
        return RAW_ENDED;
    ssize_t got = read(fd, room.bytes + reader->partial_bytes,
                       room.count * source->sample_bytes - reader->partial_bytes);
    if (got < 0)
        return errno == EAGAIN || errno == EINTR ? RAW_EMPTY : RAW_FAILED;
    if (got == 0)
        return RAW_ENDED;
    accept_bytes(source, reader, room, (size_t)got);
    return RAW_READ;
}

void raw_drop_partial_sample(struct source *source, struct raw_reader *reader)
{
    if (source->stopping)
        return;
    source->writer_bytes = 0;
    if (reader->partial_bytes > 0)
        log_throttled(&reader->partial_throttle, LOG_LEVEL_WARNING,
                      "source %s: the writer left after %zu of a sample's %zu bytes; check "
                      "channels and sample_format",
                      source_name(source), reader->partial_bytes, source->sample_bytes);
    reader->partial_bytes = 0;
}
