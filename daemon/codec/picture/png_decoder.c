/* Decodes PNG, through libpng.
 *
 * libpng reports an error by a longjmp. So each function that calls it first calls setjmp, and owns
 * nothing that the jump would leak. */
#include "base/error.h"
#include "codec/file.h"
#include "codec/picture/pixel_sink.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

enum { SIGNATURE_BYTES = 8, CRC_BYTES = 4, INPUT_BUFFER_BYTES = 1 << 16 };

struct png_decoder {
    struct picture_reader common;
    png_structp png;
    png_infop info;
    struct orientation orientation;
    spectrad_error *error; /* of the call in progress */
};

static void on_error(png_structp png, png_const_charp message)
{
    struct png_decoder *reader = png_get_error_ptr(png);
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
    struct png_decoder *reader = png_get_io_ptr(png);
    if (!file_read(reader->common.file, FILE_PNG, bytes, length, reader->error))
        png_longjmp(png, 1);
}

struct png_file_chunk {
    size_t next; /* where the following one begins */
    size_t length;
    char name[5];
};

/* Leaves the file at the chunk's content, and any damage for libpng to report. */
static bool step_to_next_chunk(FILE *file, struct png_file_chunk *chunk)
{
    uint8_t length_and_name[8];
    if (!file_seek(file, chunk->next, NULL) || fread(length_and_name, 8, 1, file) != 1)
        return false;
    chunk->length = png_get_uint_32(length_and_name);
    memcpy(chunk->name, length_and_name + 4, 4);
    chunk->next += sizeof length_and_name + chunk->length + CRC_BYTES;
    return strcmp(chunk->name, "IEND") != 0;
}

/* Searches the file for an eXIf chunk. That may follow the pixels, where libpng would find it too
 * late for the header's upright size. */
static struct orientation find_orientation(FILE *file)
{
    for (struct png_file_chunk chunk = {.next = SIGNATURE_BYTES}; step_to_next_chunk(file, &chunk);)
        if (strcmp(chunk.name, "eXIf") == 0)
            return orientation_read_exif(file, chunk.length);
    return (struct orientation){0};
}

/* The chunk has a name, a 0, a method, and the deflated profile, which begins with its length. */
static bool inflate_icc(const uint8_t *chunk, size_t length, struct colour_profile *profile,
                        spectrad_error *error)
{
    size_t start = strnlen((const char *)chunk, length) + 2;
    if (start >= length)
        return true;
    uint8_t stated[4] = {0};
    uncompress(stated, &(uLongf){sizeof stated}, chunk + start, length - start);
    if (!colour_profile_allocate(profile, png_get_uint_32(stated), error))
        return false;
    uLongf inflated = profile->icc_bytes;
    int status = profile->icc ? uncompress(profile->icc, &inflated, chunk + start, length - start)
                              : Z_DATA_ERROR;
    /* Padding may follow the profile, for which there is no room. */
    bool is_whole = (status == Z_OK || status == Z_BUF_ERROR) && inflated == profile->icc_bytes;
    return is_whole || colour_profile_allocate(profile, 0, error);
}

static bool read_icc_chunk(FILE *file, size_t length, struct colour_profile *profile,
                           spectrad_error *error)
{
    if (length == 0 || length > ICC_MAX_BYTES)
        return true;
    uint8_t *chunk = malloc(length);
    if (!chunk)
        return fail_memory(error);
    bool ok = file_read(file, FILE_PNG, chunk, length, error) &&
              inflate_icc(chunk, length, profile, error);
    free(chunk);
    return ok;
}

/* Reads the colour chunks without libpng, which knows cICP only from 1.6.45, and drops chunks that
 * contradict each other. */
static bool read_profile(struct picture_reader *common, struct colour_profile *profile,
                         spectrad_error *error)
{
    bool ok = true, has_seen_icc = false;
    struct png_file_chunk chunk = {.next = SIGNATURE_BYTES};
    while (ok && step_to_next_chunk(common->file, &chunk) && strcmp(chunk.name, "IDAT") != 0) {
        if (strcmp(chunk.name, "iCCP") == 0 && !has_seen_icc) {
            has_seen_icc = true;
            ok = read_icc_chunk(common->file, chunk.length, profile, error);
        }
        for (size_t i = 0; i < COLOUR_CHUNK_COUNT; i++) {
            const struct colour_chunk_layout *layout = &colour_chunk_layouts[i];
            if (strcmp(chunk.name, layout->name) == 0 && chunk.length == layout->length) {
                profile->chunks[i].is_present = true;
                ok = file_read(common->file, FILE_PNG, profile->chunks[i].bytes, chunk.length,
                               error);
            }
        }
    }
    return ok;
}

static bool read_header(struct png_decoder *reader)
{
    png_structp png = reader->png;
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_read_fn(png, reader, read_bytes);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_compression_buffer_size(png, INPUT_BUFFER_BYTES);
    /* Of the optional chunks libpng reads only tRNS, so no text is ever kept or inflated. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_chunk_malloc_max(png, 0);
    png_read_info(png, reader->info);

    struct picture_header *header = &reader->common.header;
    int colour_type = png_get_color_type(png, reader->info);
    header->kind = FILE_PNG;
    header->depth = png_get_bit_depth(png, reader->info) == 16 ? 16 : 8;
    header->has_alpha =
        (colour_type & PNG_COLOR_MASK_ALPHA) || png_get_valid(png, reader->info, PNG_INFO_tRNS);
    header->channels = (colour_type & PNG_COLOR_MASK_COLOR ? 3 : 1) + header->has_alpha;
    header->has_channel_axis = header->channels > 1;
    orientation_set_size(reader->orientation, png_get_image_width(png, reader->info),
                         png_get_image_height(png, reader->info), header);
    if (png_get_interlace_type(png, reader->info) != PNG_INTERLACE_NONE)
        header->lines = LINES_NONE;
    return true;
}

static bool start_pixels(struct png_decoder *reader)
{
    if (setjmp(png_jmpbuf(reader->png)))
        return false;
    png_set_expand(reader->png);
    png_read_update_info(reader->png, reader->info);
    return true;
}

static bool decode_row(void *decoder, uint8_t *row)
{
    struct png_decoder *reader = decoder;
    if (setjmp(png_jmpbuf(reader->png)))
        return false;
    png_read_row(reader->png, row, NULL);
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

static bool read_planes(struct picture_reader *common, const struct picture_target *target,
                        const struct progress *progress, spectrad_error *error)
{
    struct png_decoder *reader = (struct png_decoder *)common;
    reader->error = error;
    if (!start_pixels(reader))
        return false;
    struct pixel_sink sink = {.header = &common->header,
                              .target = target,
                              .orientation = reader->orientation,
                              .progress = progress,
                              .decode_row = decode_row,
                              .decoder = reader,
                              .can_run_ahead = true,
                              .row_bytes = png_get_rowbytes(reader->png, reader->info)};
    struct pixel_grid whole = {.column_step = 1,
                               .row_step = 1,
                               .columns = png_get_image_width(reader->png, reader->info),
                               .rows = png_get_image_height(reader->png, reader->info)};
    bool is_interlaced = common->header.lines == LINES_NONE;
    /* libpng has verified the checksums by the last row, so the rest of the file is not read. */
    return is_interlaced ? fill_interlaced(&sink, whole, error)
                         : pixel_sink_fill(&sink, whole, error);
}

static void destroy(struct picture_reader *common)
{
    struct png_decoder *reader = (struct png_decoder *)common;
    png_destroy_read_struct(&reader->png, &reader->info, NULL);
    free(reader);
}

struct picture_reader *png_decoder_open(FILE *file, spectrad_error *error)
{
    struct png_decoder *reader = malloc(sizeof *reader);
    if (!reader) {
        fail_memory(error);
        return NULL;
    }
    *reader = (struct png_decoder){.common = {.file = file,
                                              .read = read_planes,
                                              .read_profile = read_profile,
                                              .destroy = destroy},
                                   .orientation = find_orientation(file),
                                   .error = error};
    reader->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, reader, on_error, ignore_warning);
    reader->info = png_create_info_struct(reader->png);
    if ((reader->info || fail_memory(error)) && file_seek(file, 0, error) && read_header(reader))
        return &reader->common;
    destroy(&reader->common);
    return NULL;
}
