#include "codec/picture/pixel_sink.h"

#include "base/error.h"
#include "base/macros.h"
#include "base/thread.h"
#include "base/thread_pool.h"
#include "codec/picture/picture_reader.h"

#include <endian.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

/* ---- Storing pixels -------------------------------------------------------------------------- */

/* Pixels that go into one row of the target. The steps are in bytes and in floats. */
struct pixel_line {
    const uint8_t *in;
    float *out;
    ptrdiff_t in_step, out_step, count;
    size_t plane_step;
};

static inline float level_at(const uint8_t *pixel, size_t channel, bool is_wide)
{
    return (float)(is_wide ? pixel[2 * channel] << 8 | pixel[2 * channel + 1] : pixel[channel]);
}

static inline void store_plane(struct pixel_line line, size_t channel, bool is_wide, bool mixes)
{
    for (ptrdiff_t i = 0; i < line.count; i++) {
        const uint8_t *pixel = line.in + i * line.in_step;
        line.out[i * line.out_step] =
            mixes ? gray_of(level_at(pixel, 0, is_wide), level_at(pixel, 1, is_wide),
                            level_at(pixel, 2, is_wide))
                  : level_at(pixel, channel, is_wide);
    }
}

static void store_gray_on(float background, struct pixel_line line, size_t channels, bool is_wide)
{
    float white = is_wide ? UINT16_MAX : UINT8_MAX;
    for (ptrdiff_t i = 0; i < line.count; i++) {
        const uint8_t *pixel = line.in + i * line.in_step;
        float gray = level_at(pixel, 0, is_wide);
        if (channels >= 3)
            gray = gray_of(gray, level_at(pixel, 1, is_wide), level_at(pixel, 2, is_wide));
        float opacity = level_at(pixel, channels - 1, is_wide) / white;
        line.out[i * line.out_step] = gray * opacity + background * white * (1 - opacity);
    }
}

static inline float level_in(uint32_t pixel, size_t channel)
{
    return (float)(int32_t)(pixel >> 8 * channel & 0xFF);
}

/* The usual case: 8-bit levels, into neighbouring floats. Each pixel is first loaded as one word,
 * whatever its size and step, so that the loops over the channels become vector code. */
static void store_words(struct pixel_line line, size_t planes, bool mixes)
{
    if (line.out_step < 0) {
        line.in += (line.count - 1) * line.in_step;
        line.out -= line.count - 1;
        line.in_step = -line.in_step;
    }
    uint32_t pixels[512];
    for (ptrdiff_t first = 0; first < line.count; first += COUNT_OF(pixels)) {
        ptrdiff_t count = MIN(line.count - first, (ptrdiff_t)COUNT_OF(pixels));
        for (ptrdiff_t i = 0; i < count; i++) {
            uint32_t word;
            memcpy(&word, line.in + (first + i) * line.in_step, sizeof word);
            pixels[i] = le32toh(word);
        }
        for (size_t plane = 0; plane < planes; plane++) {
            float *out = line.out + plane * line.plane_step + first;
            for (ptrdiff_t i = 0; i < count; i++)
                out[i] = mixes ? gray_of(level_in(pixels[i], 0), level_in(pixels[i], 1),
                                         level_in(pixels[i], 2))
                               : level_in(pixels[i], plane);
        }
    }
}

static void store_line(const struct pixel_sink *sink, struct pixel_line line)
{
    const struct picture_target *target = sink->target;
    bool mixes = target->as_gray && sink->header->channels >= 3;
    bool uses_alpha = target->as_gray && target->has_background && sink->header->has_alpha;
    bool is_wide = sink->header->depth == 16;
    size_t planes = target->as_gray ? 1 : sink->header->channels;
    if (!is_wide && !uses_alpha && labs(line.out_step) == 1) {
        store_words(line, planes, mixes);
        return;
    }
    float *first = line.out;
    for (size_t plane = 0; plane < planes; plane++) {
        line.out = first + plane * line.plane_step;
        if (uses_alpha)
            store_gray_on(target->background, line, sink->header->channels, is_wide);
        else
            store_plane(line, plane, is_wide, mixes);
        for (ptrdiff_t i = 0; target->as_complex && i < line.count; i++)
            line.out[i * line.out_step + 1] = 0;
    }
}

static ptrdiff_t pixel_bytes_of(const struct picture_header *header)
{
    return (ptrdiff_t)header->channels * header->depth / 8;
}

/* Where the stored picture's pixel belongs in the first plane, in floats. */
static ptrdiff_t place_of(const struct pixel_sink *sink, size_t stored_column, size_t stored_row)
{
    struct orientation turn = sink->orientation;
    ptrdiff_t column = (ptrdiff_t)(turn.transposes ? stored_row : stored_column);
    ptrdiff_t row = (ptrdiff_t)(turn.transposes ? stored_column : stored_row);
    if (turn.mirrors_columns)
        column = (ptrdiff_t)sink->header->width - 1 - column;
    if (turn.mirrors_rows)
        row = (ptrdiff_t)sink->header->height - 1 - row;
    return (row * (ptrdiff_t)sink->target->row_stride + column) *
           (sink->target->as_complex ? 2 : 1);
}

/* `band` holds the grid's rows, sink->row_bytes apart. */
static void store_band(const struct pixel_sink *sink, struct pixel_grid grid, const uint8_t *band)
{
    ptrdiff_t pixel_bytes = pixel_bytes_of(sink->header);
    ptrdiff_t corner = place_of(sink, grid.left, grid.top);
    ptrdiff_t next_column = place_of(sink, grid.left + grid.column_step, grid.top) - corner;
    ptrdiff_t next_row = place_of(sink, grid.left, grid.top + grid.row_step) - corner;
    float *out = sink->target->planes + corner;
    ptrdiff_t row_bytes = (ptrdiff_t)sink->row_bytes;
    ptrdiff_t columns = (ptrdiff_t)grid.columns, rows = (ptrdiff_t)grid.rows;
    size_t plane_step = sink->target->plane_stride * (sink->target->as_complex ? 2 : 1);

    if (sink->orientation.transposes) {
        for (ptrdiff_t i = 0; i < columns; i++)
            store_line(sink, (struct pixel_line){band + i * pixel_bytes, out + i * next_column,
                                                 row_bytes, next_row, rows, plane_step});
    } else {
        for (ptrdiff_t i = 0; i < rows; i++)
            store_line(sink, (struct pixel_line){band + i * row_bytes, out + i * next_row,
                                                 pixel_bytes, next_column, columns, plane_step});
    }
}

void picture_line_store(const struct picture_line *line, float *planes, size_t plane_stride)
{
    const struct picture_header *header = line->sink->header;
    struct orientation turn = line->sink->orientation;
    bool is_mirrored = turn.transposes ? turn.mirrors_rows : turn.mirrors_columns;
    ptrdiff_t length = (ptrdiff_t)(turn.transposes ? header->height : header->width);
    float *first = is_mirrored ? planes + length - 1 : planes;
    store_line(line->sink, (struct pixel_line){line->levels, first, pixel_bytes_of(header),
                                               is_mirrored ? -1 : 1, length, plane_stride});
}

/* As store_band, for a target that takes each line by itself. */
static bool hand_over_band(const struct pixel_sink *sink, struct pixel_grid grid,
                           const uint8_t *band, spectrad_error *error)
{
    struct orientation turn = sink->orientation;
    bool is_mirrored = turn.transposes ? turn.mirrors_columns : turn.mirrors_rows;
    size_t last = (turn.transposes ? sink->header->width : sink->header->height) - 1;
    for (size_t i = 0, row = grid.top; i < grid.rows; i++, row++) {
        struct picture_line line = {is_mirrored ? last - row : row, sink,
                                    band + i * sink->row_bytes};
        if (!sink->target->take_line(sink->target->user, &line, error))
            return false;
    }
    return true;
}

/* ---- Decoding in bands ----------------------------------------------------------------------- */

/* A band is a few tenths of a millisecond's decoding. That of a picture on its side has enough rows
 * to write whole cache lines when it is transposed. */
enum { BAND_BYTES = 256 << 10, TRANSPOSED_ROWS = 32 };

/* How far the decoder's thread may run ahead. A picture of fewer bands is not worth the thread. */
enum { RING_BANDS = 16, LEAST_BANDS_AHEAD = 4 };

/* Thread-safety: a band of the ring belongs to the decoder's thread from its wait for `has_room` to
 * its post of `has_band`. */
struct band_ring {
    const struct pixel_sink *sink;
    struct pixel_grid grid;
    size_t band_rows, bands, ring_bands;
    size_t band_pitch; /* with room after the last pixel, which store_words loads as a word */
    uint8_t *bytes;

    sem_t has_room, has_band;
    atomic_size_t decoded; /* bands; a post that does not raise it reports a failure */
    atomic_bool is_stopping;
};

static struct pixel_grid grid_of(const struct band_ring *ring, size_t band)
{
    struct pixel_grid part = ring->grid;
    size_t first = band * ring->band_rows;
    part.top += first * part.row_step;
    part.rows = MIN(ring->band_rows, part.rows - first);
    return part;
}

static uint8_t *bytes_of(const struct band_ring *ring, size_t band)
{
    return ring->bytes + band % ring->ring_bands * ring->band_pitch;
}

static bool decode_band(const struct band_ring *ring, size_t band)
{
    const struct pixel_sink *sink = ring->sink;
    uint8_t *bytes = bytes_of(ring, band);
    for (size_t i = 0, rows = grid_of(ring, band).rows; i < rows; i++)
        if (!sink->decode_row(sink->decoder, bytes + i * sink->row_bytes))
            return false;
    return true;
}

static bool deliver_band(const struct band_ring *ring, size_t band, spectrad_error *error)
{
    const struct pixel_sink *sink = ring->sink;
    if (!progress_go_on(sink->progress, error))
        return false;
    if (sink->target->take_line)
        return hand_over_band(sink, grid_of(ring, band), bytes_of(ring, band), error);
    store_band(sink, grid_of(ring, band), bytes_of(ring, band));
    return true;
}

static void wait_for(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0) /* interrupted by a signal */
        continue;
}

static void *decode_ahead(void *argument)
{
    struct band_ring *ring = argument;
    bool ok = true;
    for (size_t band = 0; ok && band < ring->bands; band++) {
        wait_for(&ring->has_room);
        ok = !ring->is_stopping && decode_band(ring, band);
        ring->decoded += ok;
        sem_post(&ring->has_band);
    }
    return NULL;
}

static bool deliver_behind_decoder(struct band_ring *ring, spectrad_error *error)
{
    pthread_t thread;
    if (!thread_start(&thread, "decoder", decode_ahead, ring, error))
        return false;
    spectrad_error own_error; /* the decoder fills `error` */
    bool is_decoded = true, is_delivered = true;
    for (size_t band = 0; is_decoded && is_delivered && band < ring->bands; band++) {
        wait_for(&ring->has_band);
        is_decoded = band < ring->decoded;
        is_delivered = !is_decoded || deliver_band(ring, band, &own_error);
        ring->is_stopping = !is_delivered;
        sem_post(&ring->has_room);
    }
    pthread_join(thread, NULL);
    if (!is_delivered && error)
        *error = own_error;
    return is_decoded && is_delivered;
}

bool pixel_sink_fill(const struct pixel_sink *sink, struct pixel_grid grid, spectrad_error *error)
{
    if (grid.columns == 0 || grid.rows == 0)
        return true;
    size_t least_rows = sink->orientation.transposes ? TRANSPOSED_ROWS : 1;
    struct band_ring ring = {.sink = sink, .grid = grid};
    ring.band_rows = MIN(MAX(BAND_BYTES / sink->row_bytes, least_rows), grid.rows);
    ring.bands = divide_up(grid.rows, ring.band_rows);
    bool runs_ahead =
        sink->can_run_ahead && ring.bands >= LEAST_BANDS_AHEAD && usable_processor_count() > 1;
    ring.ring_bands = runs_ahead ? MIN(ring.bands, RING_BANDS) : 1;
    ring.band_pitch = ring.band_rows * sink->row_bytes + sizeof(uint32_t);
    ring.bytes = malloc(ring.ring_bands * ring.band_pitch);
    if (!ring.bytes)
        return fail_memory(error);

    bool ok = true;
    if (runs_ahead) {
        sem_init(&ring.has_room, false, (unsigned)ring.ring_bands);
        sem_init(&ring.has_band, false, 0);
        ok = deliver_behind_decoder(&ring, error);
        sem_destroy(&ring.has_band);
        sem_destroy(&ring.has_room);
    } else {
        for (size_t band = 0; ok && band < ring.bands; band++)
            ok = decode_band(&ring, band) && deliver_band(&ring, band, error);
    }
    free(ring.bytes);
    return ok;
}
