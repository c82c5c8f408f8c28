#include "frame_client.h"

#include "base/macros.h"
#include "daemon_process.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define READ_BYTES (256 * KIB)
#define HEADER_BYTES 32

/* RFC 6455, section 5.2. */
enum { FINAL = 0x80, OPCODE = 0x0f, TEXT = 1, BINARY = 2, LENGTH_16 = 126, LENGTH_64 = 127 };

bool frame_client_open(struct frame_client *client, const struct frame_client_params *params,
                       spectrad_error *error)
{
    unsigned group =
        params->fps ? (unsigned)divide_up(RATE_HZ, (uint64_t)params->hop * params->fps) : 1;
    *client =
        (struct frame_client){.params = *params, .shape = {params->hop, group, params->bands}};
    client->frame_bytes = (size_t)params->noise->channels * frame_shape_values(client->shape);
    client->first_frame = malloc(client->frame_bytes);
    if (!client->first_frame)
        return fail_memory(error);

    char bands[64] = "";
    if (params->bands)
        snprintf(bands, sizeof bands, "&scale=log&bands=%u&fmin=%d&fmax=%d", params->bands,
                 BANDS_FROM_HZ, BANDS_TO_HZ);
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(params->port),
                                        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    client->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (client->fd < 0 ||
        setsockopt(client->fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        connect(client->fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        dprintf(client->fd,
                "GET /v1/stream?source=p%u&encoding=u8&window_size=%d&hop=%u&fps=%u%s HTTP/1.1\r\n"
                "Host: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n",
                params->pipe, WINDOW_SIZE, params->hop, params->fps, bands) < 0)
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot connect to the daemon");
    return true;
}

void frame_client_close(struct frame_client *client)
{
    if (client->first_frame && client->fd >= 0)
        close(client->fd);
    free(client->first_frame);
    *client = (struct frame_client){0};
}

static bool end_text(struct frame_client *client, spectrad_error *error)
{
    client->opening[MIN(client->message_bytes, sizeof client->opening - 1)] = '\0';
    if (strstr(client->opening, "\"error\""))
        return fail(error, SPECTRAD_ERROR_INVALID, "the daemon says %s", client->opening);
    client->has_joined |= strstr(client->opening, "\"format\"") != NULL;
    return true;
}

static bool end_binary(struct frame_client *client, spectrad_error *error)
{
    struct {
        uint32_t id, frames;
        uint64_t sample;
    } header;
    memcpy(&header, client->opening, sizeof header);
    uint64_t first = header.sample / ((uint64_t)client->params.hop * client->shape.group);
    if (first < client->next_frame ||
        client->message_bytes != HEADER_BYTES + header.frames * client->frame_bytes)
        return fail(error, SPECTRAD_ERROR_SELF_CHECK,
                    "the message at sample %" PRIu64 " is out of order, or has the wrong length",
                    header.sample);
    client->lost += first - client->next_frame;
    client->next_frame = first + header.frames;
    client->messages++;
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

static void take_payload(struct frame_client *client, const uint8_t *bytes, size_t length)
{
    keep(client->opening, 0, sizeof client->opening, bytes, client->message_bytes, length);
    if (!client->is_text && client->messages == 0)
        keep(client->first_frame, HEADER_BYTES, client->frame_bytes, bytes, client->message_bytes,
             length);
    client->message_bytes += length;
    client->fragment_left -= length;
}

static bool has_fragment_head(const struct frame_client *client)
{
    uint8_t length = client->fragment_head[1];
    return client->fragment_head_bytes >= (length == LENGTH_64 ? 10 : length == LENGTH_16 ? 4 : 2);
}

static void begin_fragment(struct frame_client *client)
{
    const uint8_t *head = client->fragment_head;
    client->fragment_left = head[1] < LENGTH_16 ? head[1] : 0;
    for (size_t i = 2; i < client->fragment_head_bytes; i++)
        client->fragment_left = client->fragment_left << 8 | head[i];
    if (head[0] & OPCODE) {
        client->is_text = (head[0] & OPCODE) != BINARY;
        client->message_bytes = 0;
    }
}

static bool end_fragment(struct frame_client *client, spectrad_error *error)
{
    client->fragment_head_bytes = 0;
    if (!(client->fragment_head[0] & FINAL))
        return true;
    return client->is_text ? end_text(client, error) : end_binary(client, error);
}

static bool take(struct frame_client *client, const uint8_t *bytes, const uint8_t *end,
                 spectrad_error *error)
{
    for (; bytes < end && client->blank_line_bytes < 4; bytes++)
        client->blank_line_bytes =
            *bytes == '\r' || *bytes == '\n' ? client->blank_line_bytes + 1 : 0;
    while (bytes < end) {
        if (has_fragment_head(client)) {
            size_t length = MIN(client->fragment_left, (size_t)(end - bytes));
            take_payload(client, bytes, length);
            bytes += length;
        } else {
            client->fragment_head[client->fragment_head_bytes++] = *bytes++;
            if (!has_fragment_head(client))
                continue;
            begin_fragment(client);
        }
        if (client->fragment_left == 0 && !end_fragment(client, error))
            return false;
    }
    return true;
}

bool frame_client_read(struct frame_client *client, spectrad_error *error)
{
    uint8_t bytes[READ_BYTES];
    ssize_t got = recv(client->fd, bytes, sizeof bytes, 0);
    if (got < 0)
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "nothing comes from the daemon");
    if (got == 0)
        return fail(error, SPECTRAD_ERROR_SYSTEM, "the daemon closed a stream");
    return take(client, bytes, bytes + got, error);
}

bool frame_client_await(struct frame_client *client, uint64_t frames, spectrad_error *error)
{
    while (!client->has_joined || client->next_frame < frames) {
        if (!frame_client_read(client, error))
            return false;
    }
    return true;
}

uint64_t frame_client_samples(const struct frame_client *client, uint64_t frames)
{
    return (frames * client->shape.group - 1) * client->params.hop + WINDOW_SIZE;
}

uint64_t frame_client_frames(const struct frame_client *client, uint64_t samples)
{
    return samples < WINDOW_SIZE
               ? 0
               : (1 + (samples - WINDOW_SIZE) / client->params.hop) / client->shape.group;
}

bool frame_client_check(const struct frame_client *client, spectrad_error *error)
{
    if (client->messages == 0 || client->lost > 0)
        return fail(error, SPECTRAD_ERROR_SELF_CHECK, "the first frame did not come");
    return noise_check(client->params.noise, client->first_frame, client->shape, error);
}
