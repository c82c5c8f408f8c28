#include "codec/sound/audio_layout.h"

#include "base/error.h"
#include "base/macros.h"

#include <inttypes.h>
#include <string.h>

enum { CHUNK_HEAD_BYTES = 8, FORM_HEAD_BYTES = 12, ID3_HEAD_BYTES = 10, OGG_HEAD_BYTES = 27 };
enum { MOST_HEADERS = 1000 }; /* tags or chunks before the sound */

static bool is_named(const uint8_t *bytes, const char *name)
{
    return memcmp(bytes, name, strlen(name)) == 0;
}

static uint64_t number_at(const uint8_t *bytes, size_t count, bool is_big_endian)
{
    uint64_t number = 0;
    for (size_t i = 0; i < count; i++)
        number = number << 8 | bytes[is_big_endian ? i : count - 1 - i];
    return number;
}

static uint64_t read_number(const struct audio_layout *layout, uint64_t position, size_t count)
{
    uint8_t bytes[8] = {0};
    byte_view_read_at(&layout->content, position, bytes, count);
    return number_at(bytes, count, layout->is_big_endian);
}

static void expect_bytes(struct audio_layout *layout, uint64_t position, uint64_t count)
{
    uint64_t present = byte_view_part(&layout->content, position, count).size;
    layout->missing_bytes = count - present;
}

static bool skip_id3_tags(struct audio_layout *layout)
{
    const uint8_t has_footer = 0x10;
    uint8_t head[ID3_HEAD_BYTES];
    int tags = 0;
    for (; tags < MOST_HEADERS; tags++) {
        if (byte_view_read_at(&layout->content, 0, head, sizeof head) < sizeof head ||
            !is_named(head, "ID3"))
            break;
        uint64_t size = 0;
        for (size_t i = 6; i < sizeof head; i++)
            size = size << 7 | (head[i] & 0x7F);
        size += head[5] & has_footer ? 2 * sizeof head : sizeof head;
        expect_bytes(layout, 0, size);
        layout->content = byte_view_part(&layout->content, size, UINT64_MAX);
    }
    return tags > 0;
}

/* ffmpeg leaves all ones for a length that it does not know; sox and arecord about 2^31. */
static bool is_placeholder(uint64_t size)
{
    return size == UINT32_MAX || (size >= 0x7F000000 && size <= 0x80000000);
}

/* Tells a WAV file that is really empty, and ends with its tags, from one with no length. */
static bool chunk_follows(const struct audio_layout *layout, uint64_t position)
{
    uint8_t head[CHUNK_HEAD_BYTES] = {0};
    byte_view_read_at(&layout->content, position, head, sizeof head);
    for (size_t i = 0; i < 4; i++) {
        if (head[i] < ' ' || head[i] > '~')
            return false;
    }
    return position + sizeof head + number_at(head + 4, 4, layout->is_big_endian) <=
           layout->content.size;
}

static void measure_wav_samples(struct audio_layout *layout, uint64_t position, uint64_t size)
{
    bool overshoots = position + size > layout->content.size;
    if (size == UINT32_MAX || (overshoots && is_placeholder(size)) ||
        (size == 0 && !chunk_follows(layout, position)))
        layout->unsized_from = position;
    else
        expect_bytes(layout, position, size);
}

/* WAV, its 64-bit form RF64, and AIFF. */
static void find_sound_chunk(struct audio_layout *layout, bool is_wav)
{
    const uint64_t mpeg_tag = 0x50, mp3_tag = 0x55;
    uint64_t position = FORM_HEAD_BYTES, long_size = 0, encoding = 0;
    uint8_t head[CHUNK_HEAD_BYTES];
    for (int chunks = 0; chunks < MOST_HEADERS; chunks++) {
        if (byte_view_read_at(&layout->content, position, head, sizeof head) < sizeof head)
            return;
        uint64_t size = number_at(head + 4, 4, layout->is_big_endian);
        position += sizeof head;
        if (is_named(head, "fmt "))
            encoding = read_number(layout, position, 2);
        if (is_named(head, "ds64"))
            long_size = read_number(layout, position + 8, 8);
        if (!is_named(head, is_wav ? "data" : "SSND")) {
            position += round_up(size, 2);
            continue;
        }
        if (is_wav && !long_size)
            measure_wav_samples(layout, position, size);
        else if (long_size || !is_placeholder(size))
            expect_bytes(layout, position, long_size ? long_size : size);
        layout->is_mpeg = encoding == mpeg_tag || encoding == mp3_tag;
        if (layout->is_mpeg)
            layout->content = byte_view_part(&layout->content, position,
                                             layout->unsized_from ? UINT64_MAX : size);
        return;
    }
}

struct audio_layout audio_layout_find(const struct byte_view *file)
{
    struct audio_layout layout = {.content = *file};
    bool has_tags = skip_id3_tags(&layout);
    uint8_t head[FORM_HEAD_BYTES] = {0};
    byte_view_read_at(&layout.content, 0, head, sizeof head);
    if (is_named(head + 8, "WAVE") || is_named(head + 8, "AIF")) {
        layout.is_big_endian = is_named(head, "RIFX") || is_named(head, "FORM");
        find_sound_chunk(&layout, is_named(head + 8, "WAVE"));
    } else if (is_named(head, "OggS")) {
        layout.is_ogg = true;
    } else if (!is_named(head, "fLaC")) {
        layout.is_mpeg = has_tags || (head[0] == 0xFF && head[1] >= 0xE0);
    }
    return layout;
}

/* Returns 0 if there is no page here. */
static uint64_t ogg_page_bytes(const struct byte_view *content, uint64_t position, uint8_t *flags)
{
    uint8_t head[OGG_HEAD_BYTES + UINT8_MAX] = {0};
    size_t got = byte_view_read_at(content, position, head, sizeof head);
    if (memcmp(head, "OggS", MIN(got, 4)) != 0)
        return 0;
    *flags = head[5];
    size_t segments = head[OGG_HEAD_BYTES - 1];
    uint64_t bytes = OGG_HEAD_BYTES + segments;
    for (size_t i = 0; i < segments; i++)
        bytes += head[OGG_HEAD_BYTES + i];
    return bytes;
}

/* Some recorders never mark a last page, so any whole page may be the last. */
static bool check_ogg_pages(const struct byte_view *content, const char *name,
                            const struct progress *progress, spectrad_error *error)
{
    const uint8_t begins = 2, ends = 4;
    bool has_ended = false;
    for (uint64_t position = 0, pages = 0; position < content->size; pages++) {
        if (pages % 1024 == 0 && !progress_go_on(progress, error))
            return false;
        uint8_t flags = 0;
        uint64_t bytes = ogg_page_bytes(content, position, &flags);
        if (bytes == 0)
            return has_ended || fail(error, SPECTRAD_ERROR_INVALID,
                                     "%s is damaged: an Ogg page is missing at byte %" PRIu64, name,
                                     content->start + position);
        if (bytes > content->size - position)
            return fail(error, SPECTRAD_ERROR_INVALID,
                        "%s is truncated: it ends within an Ogg page", name);
        if (has_ended && (flags & begins))
            return fail(error, SPECTRAD_ERROR_UNSUPPORTED,
                        "%s is a chain of several Ogg streams; join them with: ffmpeg -i FILE "
                        "sound.flac",
                        name);
        has_ended = has_ended || (flags & ends);
        position += bytes;
    }
    return true;
}

bool audio_layout_check(const struct audio_layout *layout, const char *name,
                        const struct progress *progress, spectrad_error *error)
{
    if (layout->missing_bytes)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "%s is truncated: its header promises %" PRIu64
                    " more bytes; save what it has with: ffmpeg -i FILE sound.flac",
                    name, layout->missing_bytes);
    return !layout->is_ogg || check_ogg_pages(&layout->content, name, progress, error);
}
