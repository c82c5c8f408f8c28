#include "base/error.h"
#include "codec/picture/jpeg_trap.h"
#include "codec/picture/picture_format.h"
#include "codec/picture/pixel_sink.h"

#include <stdlib.h>

/* A scan of a few bytes can cost a pass over the whole picture. Encoders write about ten. */
enum { MAX_SCANS = 500 };

struct jpeg_reader {
    struct picture_reader base;
    struct jpeg_decompress_struct jpeg;
    struct jpeg_trap trap;
    struct jpeg_progress_mgr monitor;
    const struct progress *progress;
    struct orientation orientation;
    bool has_seen_exif;
};

static uint8_t next_byte(j_decompress_ptr jpeg)
{
    if (jpeg->src->bytes_in_buffer == 0)
        jpeg->src->fill_input_buffer(jpeg);
    jpeg->src->bytes_in_buffer--;
    return *jpeg->src->next_input_byte++;
}

/* In place of jpeg_save_markers(), which would keep every such segment, however many. */
static boolean read_app1_segment(j_decompress_ptr jpeg)
{
    struct jpeg_reader *reader = jpeg->client_data;
    size_t length = (size_t)next_byte(jpeg) << 8;
    length |= next_byte(jpeg);
    length = length < 2 ? 0 : length - 2;
    uint8_t segment[EXIF_MAX_BYTES];
    for (size_t i = 0; i < length; i++)
        segment[i] = next_byte(jpeg);
    /* Once a scan has begun, the caller has been told the size, and that must stand. */
    if (!reader->has_seen_exif && jpeg->input_scan_number == 0 &&
        exif_has_prefix(segment, length)) {
        reader->has_seen_exif = true;
        reader->orientation = orientation_from_exif(segment, length);
    }
    return TRUE;
}

static bool read_header(struct jpeg_reader *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    if (setjmp(reader->trap.landing))
        return false;
    jpeg_create_decompress(jpeg);
    jpeg->client_data = reader;
    jpeg_stdio_src(jpeg, reader->base.file);
    jpeg_set_marker_processor(jpeg, JPEG_APP0 + 1, read_app1_segment);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return fail(reader->trap.error, SPECTRAD_ERROR_UNSUPPORTED,
                    "the JPEG file has %d components, and is not grey, colour or CMYK",
                    jpeg->num_components);

    struct picture_header *header = &reader->base.header;
    header->kind = FILE_JPEG;
    header->depth = 8;
    header->channels = jpeg->out_color_space == JCS_GRAYSCALE ? 1 : 3;
    header->has_channel_axis = header->channels > 1;
    orientation_set_size(reader->orientation, jpeg->image_width, jpeg->image_height, header);
    return true;
}

static void watch_scans(j_common_ptr jpeg)
{
    struct jpeg_reader *reader = jpeg->client_data;
    bool ok = reader->jpeg.input_scan_number <= MAX_SCANS ||
              fail(reader->trap.error, SPECTRAD_ERROR_LIMIT,
                   "the JPEG file has more than %d scans: save it again", MAX_SCANS);
    if (!ok || !progress_go_on(reader->progress, reader->trap.error))
        longjmp(reader->trap.landing, 1);
}

/* A file of several scans is read whole here, into two bytes a sample. */
static bool start_pixels(struct jpeg_reader *reader)
{
    if (setjmp(reader->trap.landing))
        return false;
    reader->monitor.progress_monitor = watch_scans;
    reader->jpeg.progress = &reader->monitor;
    jpeg_start_decompress(&reader->jpeg);
    reader->jpeg.progress = NULL;
    return true;
}

/* Inks are stored inverted, as Adobe's programs began: 255 is none. */
static void turn_cmyk_into_rgb(uint8_t *row, size_t width)
{
    for (size_t column = 0; column < width; column++) {
        unsigned lightness = row[4 * column + 3];
        for (size_t ink = 0; ink < 3; ink++)
            row[3 * column + ink] = (uint8_t)((row[4 * column + ink] * lightness + 127) / 255);
    }
}

static bool decode_row(void *decoder, uint8_t *row)
{
    struct jpeg_reader *reader = decoder;
    if (setjmp(reader->trap.landing))
        return false;
    jpeg_read_scanlines(&reader->jpeg, (JSAMPROW[]){row}, 1);
    if (reader->jpeg.out_color_space == JCS_CMYK)
        turn_cmyk_into_rgb(row, reader->jpeg.output_width);
    return true;
}

static bool finish_pixels(struct jpeg_reader *reader)
{
    if (setjmp(reader->trap.landing))
        return false;
    jpeg_finish_decompress(&reader->jpeg);
    return true;
}

static bool read_planes(struct picture_reader *base, const struct picture_target *target,
                        const struct progress *progress, spectrad_error *error)
{
    struct jpeg_reader *reader = (struct jpeg_reader *)base;
    const struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    reader->trap.error = error;
    reader->progress = progress;
    if (!start_pixels(reader))
        return false;
    struct pixel_sink sink = {.header = &base->header,
                              .target = target,
                              .orientation = reader->orientation,
                              .progress = progress,
                              .decode_row = decode_row,
                              .decoder = reader,
                              .row_bytes = (size_t)jpeg->output_width * jpeg->output_components};
    struct pixel_grid whole = {.column_step = 1,
                               .row_step = 1,
                               .columns = jpeg->output_width,
                               .rows = jpeg->output_height};
    return pixel_sink_fill(&sink, whole, error) && finish_pixels(reader);
}

static void destroy(struct picture_reader *base)
{
    struct jpeg_reader *reader = (struct jpeg_reader *)base;
    jpeg_destroy_decompress(&reader->jpeg);
    free(reader);
}

struct picture_reader *jpeg_reader_open(FILE *file, spectrad_error *error)
{
    struct jpeg_reader *reader = calloc(1, sizeof *reader);
    if (!reader) {
        fail_memory(error);
        return NULL;
    }
    reader->base = (struct picture_reader){.file = file, .read = read_planes, .destroy = destroy};
    reader->jpeg.err = jpeg_trap_init(&reader->trap, file, error);
    if (read_header(reader))
        return &reader->base;
    destroy(&reader->base);
    return NULL;
}
