/*
 * libpng reports an error by a longjmp. Each function that calls it sets its own landing place
 * first, and owns nothing that the jump could lose.
 */
#include "base/error.h"
#include "base/macros.h"
#include "codec/file_io.h"
#include "codec/picture/picture_format.h"
#include "codec/picture/pixel_sink.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>

enum { SIGNATURE_BYTES = 8, CRC_BYTES = 4, INPUT_BUFFER_BYTES = 1 << 16 };

struct png_reader {
    struct picture_reader base;
    png_structp png;
    png_infop info;
    struct orientation orientation;
    spectrad_error *error; /* of the call in progress */
};

static void on_error(png_structp png, png_const_charp message)
{
    struct png_reader *reader = png_get_error_ptr(png);
    fail(reader->error, SPECTRAD_ERROR_INVALID, "the PNG file is damaged: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep bytes, size_t length)
{
    struct png_reader *reader = png_get_io_ptr(png);
    if (!file_read(reader->base.file, FILE_PNG, bytes, length, reader->error))
        png_longjmp(png, 1);
}

static struct orientation read_exif_chunk(FILE *file, size_t length)
{
    uint8_t exif[EXIF_MAX_BYTES] = EXIF_PREFIX;
    uint8_t *chunk = exif + sizeof EXIF_PREFIX;
    length = fread(chunk, 1, MIN(length, sizeof exif - sizeof EXIF_PREFIX), file);
    if (exif_has_prefix(chunk, length))
        return orientation_from_exif(chunk, length);
    return orientation_from_exif(exif, sizeof EXIF_PREFIX + length);
}

/*
 * eXIf may follow the pixels, too late for libpng to tell the upright size, so this steps through
 * the chunks beforehand. It leaves any damage for libpng to report.
 */
static struct orientation find_orientation(FILE *file)
{
    uint8_t length_and_type[8];
    size_t offset = SIGNATURE_BYTES;
    while (file_seek(file, offset, NULL) && fread(length_and_type, 8, 1, file) == 1 &&
           memcmp(length_and_type + 4, "IEND", 4) != 0) {
        size_t length = png_get_uint_32(length_and_type);
        if (memcmp(length_and_type + 4, "eXIf", 4) == 0)
            return read_exif_chunk(file, length);
        offset += sizeof length_and_type + length + CRC_BYTES;
    }
    return (struct orientation){0};
}

static bool read_header(struct png_reader *reader)
{
    png_structp png = reader->png;
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_read_fn(png, reader, read_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_compression_buffer_size(png, INPUT_BUFFER_BYTES);
    /* Of the optional chunks only tRNS is read, so no text or profile is ever kept or inflated. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_chunk_malloc_max(png, 0);
    png_read_info(png, reader->info);

    struct picture_header *header = &reader->base.header;
    int colour_type = png_get_color_type(png, reader->info);
    header->kind = FILE_PNG;
    header->depth = png_get_bit_depth(png, reader->info) == 16 ? 16 : 8;
    header->has_alpha =
        (colour_type & PNG_COLOR_MASK_ALPHA) || png_get_valid(png, reader->info, PNG_INFO_tRNS);
    header->channels = (colour_type & PNG_COLOR_MASK_COLOR ? 3 : 1) + header->has_alpha;
    header->has_channel_axis = header->channels > 1;
    orientation_set_size(reader->orientation, png_get_image_width(png, reader->info),
                         png_get_image_height(png, reader->info), header);
    return true;
}

static bool start_pixels(struct png_reader *reader)
{
    if (setjmp(png_jmpbuf(reader->png)))
        return false;
    png_set_expand(reader->png);
    png_read_update_info(reader->png, reader->info);
    return true;
}

static bool decode_row(void *decoder, uint8_t *row)
{
    struct png_reader *reader = decoder;
    if (setjmp(png_jmpbuf(reader->png)))
        return false;
    png_read_row(reader->png, row, NULL);
    return true;
}

static bool finish_pixels(struct png_reader *reader)
{
    if (setjmp(png_jmpbuf(reader->png)))
        return false;
    png_read_end(reader->png, NULL);
    return true;
}

/* Each pass goes straight to its places, so an interlaced picture needs no copy of its own. */
static bool fill_interlaced(const struct pixel_sink *sink, struct pixel_grid whole,
                            spectrad_error *error)
{
    for (int pass = 0; pass < PNG_INTERLACE_ADAM7_PASSES; pass++) {
        struct pixel_grid grid = {.left = PNG_PASS_START_COL(pass),
                                  .top = PNG_PASS_START_ROW(pass),
                                  .column_step = PNG_PASS_COL_OFFSET(pass),
                                  .row_step = PNG_PASS_ROW_OFFSET(pass),
                                  .columns = PNG_PASS_COLS(whole.columns, pass),
                                  .rows = PNG_PASS_ROWS(whole.rows, pass)};
        if (!pixel_sink_fill(sink, grid, error))
            return false;
    }
    return true;
}

static bool read_planes(struct picture_reader *base, const struct picture_target *target,
                        const struct progress *progress, spectrad_error *error)
{
    struct png_reader *reader = (struct png_reader *)base;
    reader->error = error;
    if (!start_pixels(reader))
        return false;
    struct pixel_sink sink = {.header = &base->header,
                              .target = target,
                              .orientation = reader->orientation,
                              .progress = progress,
                              .decode_row = decode_row,
                              .decoder = reader,
                              .row_bytes = png_get_rowbytes(reader->png, reader->info)};
    struct pixel_grid whole = {.column_step = 1,
                               .row_step = 1,
                               .columns = png_get_image_width(reader->png, reader->info),
                               .rows = png_get_image_height(reader->png, reader->info)};
    bool is_interlaced = png_get_interlace_type(reader->png, reader->info) != PNG_INTERLACE_NONE;
    bool ok =
        is_interlaced ? fill_interlaced(&sink, whole, error) : pixel_sink_fill(&sink, whole, error);
    return ok && finish_pixels(reader);
}

static void destroy(struct picture_reader *base)
{
    struct png_reader *reader = (struct png_reader *)base;
    png_destroy_read_struct(&reader->png, &reader->info, NULL);
    free(reader);
}

struct picture_reader *png_reader_open(FILE *file, spectrad_error *error)
{
    struct png_reader *reader = malloc(sizeof *reader);
    if (!reader) {
        fail_memory(error);
        return NULL;
    }
    *reader = (struct png_reader){.base = {.file = file, .read = read_planes, .destroy = destroy},
                                  .orientation = find_orientation(file),
                                  .error = error};
    reader->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, reader, on_error, ignore_warning);
    reader->info = png_create_info_struct(reader->png);
    if ((reader->info || fail_memory(error)) && file_seek(file, 0, error) && read_header(reader))
        return &reader->base;
    destroy(&reader->base);
    return NULL;
}
