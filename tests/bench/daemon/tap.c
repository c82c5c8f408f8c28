#include "tap.h"

#include "base/macros.h"
#include "subject.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES (256 * KIB)
#define HEADER_BYTES 32

/* RFC 6455, section 5.2. */
enum { FINAL = 0x80, OPCODE = 0x0f, TEXT = 1, BINARY = 2, LENGTH_16 = 126, LENGTH_64 = 127 };

bool tap_open(struct tap *tap, const struct tap_params *params, spectrad_error *error)
{
    *tap = (struct tap){
        .params = *params,
        .group =
            params->fps ? (unsigned)divide_up(RATE_HZ, (uint64_t)params->hop * params->fps) : 1,
        .frame_bytes = (size_t)params->noise->channels * BINS,
    };
    tap->first_frame = malloc(tap->frame_bytes);
    if (!tap->first_frame)
        return fail_memory(error);

    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(params->port),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    tap->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (tap->fd < 0 ||
        setsockopt(tap->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        connect(tap->fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        dprintf(tap->fd,
                "GET /v1/stream?source=p%u&encoding=u8&window_size=%d&hop=%u&fps=%u HTTP/1.1\r\n"
                "Host: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
                params->pipe, WINDOW_SIZE, params->hop, params->fps) < 0)
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot connect to the daemon");
    return true;
}

void tap_close(struct tap *tap)
{
    if (tap->first_frame && tap->fd >= 0)
        close(tap->fd);
    free(tap->first_frame);
    *tap = (struct tap){0};
}

static bool end_text(struct tap *tap, spectrad_error *error)
{
    tap->opening[MIN(tap->message_bytes, sizeof tap->opening - 1)] = '\0';
    if (strstr(tap->opening, "\"error\""))
        return fail(error, SPECTRAD_ERROR_INVALID, "the daemon says %s", tap->opening);
    tap->has_joined |= strstr(tap->opening, "\"format\"") != NULL;
    return true;
}

static bool end_binary(struct tap *tap, spectrad_error *error)
{
    struct {
        uint32_t id, frames;
        uint64_t sample;
    } header;
    memcpy(&header, tap->opening, sizeof header);
    uint64_t first = header.sample / ((uint64_t)tap->params.hop * tap->group);
    if (first < tap->next_frame ||
        tap->message_bytes != HEADER_BYTES + header.frames * tap->frame_bytes)
        return fail(error, SPECTRAD_ERROR_SELF_CHECK,
                    "the message at sample %" PRIu64 " is out of order, or has the wrong length",
                    header.sample);
    tap->lost += first - tap->next_frame;
    tap->next_frame = first + header.frames;
    tap->messages++;
    return true;
}

/* Copies what `bytes`, which lie at `place` in the message, hold of its part at `from`. */
static void keep(void *part, uint64_t from, size_t part_bytes, const uint8_t *bytes, uint64_t place,
                 size_t length)
{
    uint64_t first = MAX(from, place), end = MIN(from + part_bytes, place + length);
    if (first < end)
        memcpy((uint8_t *)part + (first - from), bytes + (first - place), end - first);
}

static void take_payload(struct tap *tap, const uint8_t *bytes, size_t length)
{
    keep(tap->opening, 0, sizeof tap->opening, bytes, tap->message_bytes, length);
    if (!tap->is_text && tap->messages == 0)
        keep(tap->first_frame, HEADER_BYTES, tap->frame_bytes, bytes, tap->message_bytes, length);
    tap->message_bytes += length;
    tap->fragment_left -= length;
}

static bool has_fragment_head(const struct tap *tap)
{
    uint8_t length = tap->fragment_head[1];
    return tap->fragment_head_bytes >= (length == LENGTH_64 ? 10 : length == LENGTH_16 ? 4 : 2);
}

static void begin_fragment(struct tap *tap)
{
    const uint8_t *head = tap->fragment_head;
    tap->fragment_left = head[1] < LENGTH_16 ? head[1] : 0;
    for (size_t i = 2; i < tap->fragment_head_bytes; i++)
        tap->fragment_left = tap->fragment_left << 8 | head[i];
    if (head[0] & OPCODE) {
        tap->is_text = (head[0] & OPCODE) != BINARY;
        tap->message_bytes = 0;
    }
}

static bool end_fragment(struct tap *tap, spectrad_error *error)
{
    tap->fragment_head_bytes = 0;
    if (!(tap->fragment_head[0] & FINAL))
        return true;
    return tap->is_text ? end_text(tap, error) : end_binary(tap, error);
}

static bool take(struct tap *tap, const uint8_t *bytes, const uint8_t *end, spectrad_error *error)
{
    for (; bytes < end && tap->blank_line_bytes < 4; bytes++)
        tap->blank_line_bytes = *bytes == '\r' || *bytes == '\n' ? tap->blank_line_bytes + 1 : 0;
    while (bytes < end) {
        if (has_fragment_head(tap)) {
            size_t length = MIN(tap->fragment_left, (size_t)(end - bytes));
            take_payload(tap, bytes, length);
            bytes += length;
        } else {
            tap->fragment_head[tap->fragment_head_bytes++] = *bytes++;
            if (!has_fragment_head(tap))
                continue;
            begin_fragment(tap);
        }
        if (tap->fragment_left == 0 && !end_fragment(tap, error))
            return false;
    }
    return true;
}

bool tap_read(struct tap *tap, spectrad_error *error)
{
    uint8_t bytes[READ_BYTES];
    ssize_t got = recv(tap->fd, bytes, sizeof bytes, 0);
    if (got < 0)
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "nothing comes from the daemon");
    if (got == 0)
        return fail(error, SPECTRAD_ERROR_SYSTEM, "the daemon closed a stream");
    return take(tap, bytes, bytes + got, error);
}

bool tap_await(struct tap *tap, uint64_t frames, spectrad_error *error)
{
    while (!tap->has_joined || tap->next_frame < frames) {
        if (!tap_read(tap, error))
            return false;
    }
    return true;
}

uint64_t tap_samples(const struct tap *tap, uint64_t frames)
{
    return (frames * tap->group - 1) * tap->params.hop + WINDOW_SIZE;
}

uint64_t tap_frames(const struct tap *tap, uint64_t samples)
{
    return samples < WINDOW_SIZE ? 0 : (1 + (samples - WINDOW_SIZE) / tap->params.hop) / tap->group;
}

bool tap_check(const struct tap *tap, spectrad_error *error)
{
    if (tap->messages == 0 || tap->lost > 0)
        return fail(error, SPECTRAD_ERROR_SELF_CHECK, "the first frame did not come");
    return noise_check(tap->params.noise, tap->first_frame, 0, tap->params.hop, tap->group, error);
}
