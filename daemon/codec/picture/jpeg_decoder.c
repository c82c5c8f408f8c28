/* Decodes JPEG, through libjpeg.
 *
 * Reading stops as soon as the picture is whole, because phones and cameras append videos, gain
 * maps and further pictures, and some leave out the end marker before them. */
#include "base/error.h"
#include "codec/file.h"
#include "codec/picture/jpeg_errors.h"
#include "codec/picture/pixel_sink.h"

#include <jerror.h>
#include <stdlib.h>
#include <string.h>

/* Limits the work of a hostile file: a scan of a few bytes can cost a pass over the whole picture.
 * Encoders write about ten. */
enum { MAX_SCANS = 500 };

/* An ICC profile is cut into segments, which begin with this, their number and their count. */
#define ICC_PREFIX "ICC_PROFILE"
enum { ICC_HEAD_BYTES = sizeof ICC_PREFIX + 2 };

/* libjpeg-turbo takes its fast way through the Huffman codes only while about 3 KiB are at hand,
 * and its own source reads just 4 KiB at a time. */
enum { INPUT_BUFFER_BYTES = 128 << 10 };

struct jpeg_decoder {
    struct picture_reader common;
    struct jpeg_decompress_struct jpeg;
    struct jpeg_errors errors;
    const struct progress *progress;
    struct orientation orientation;
    bool has_seen_exif;
    struct {
        size_t offset, length;
    } icc_pieces[UINT8_MAX + 1]; /* by their number */
    struct ink_converter inks;
    uint8_t input[INPUT_BUFFER_BYTES];
};

/* At the file's end it warns and makes up an end marker, as libjpeg's own source does. */
static boolean fill_input(j_decompress_ptr jpeg)
{
    static const uint8_t end_marker[] = {0xFF, JPEG_EOI};
    struct jpeg_decoder *reader = jpeg->client_data;
    size_t count = fread(reader->input, 1, sizeof reader->input, reader->common.file);
    if (count == 0)
        WARNMS(jpeg, JWRN_JPEG_EOF);
    jpeg->src->next_input_byte = count ? reader->input : end_marker;
    jpeg->src->bytes_in_buffer = count ? count : sizeof end_marker;
    return TRUE;
}

static uint8_t next_byte(j_decompress_ptr jpeg)
{
    if (jpeg->src->bytes_in_buffer == 0)
        jpeg->src->fill_input_buffer(jpeg);
    jpeg->src->bytes_in_buffer--;
    return *jpeg->src->next_input_byte++;
}

/* In place of jpeg_save_markers(), which would keep every segment, however many. */
static size_t read_segment(j_decompress_ptr jpeg, uint8_t segment[EXIF_MAX_BYTES])
{
    size_t length = (size_t)next_byte(jpeg) << 8;
    length |= next_byte(jpeg);
    length = length < 2 ? 0 : length - 2;
    for (size_t i = 0; i < length; i++)
        segment[i] = next_byte(jpeg);
    return length;
}

static boolean read_app2_segment(j_decompress_ptr jpeg)
{
    struct jpeg_decoder *reader = jpeg->client_data;
    uint8_t segment[EXIF_MAX_BYTES];
    size_t length = read_segment(jpeg, segment);
    if (length > ICC_HEAD_BYTES && memcmp(segment, ICC_PREFIX, sizeof ICC_PREFIX) == 0) {
        size_t end = (size_t)ftello(reader->common.file) - jpeg->src->bytes_in_buffer;
        uint8_t number = segment[sizeof ICC_PREFIX];
        reader->icc_pieces[number].length = length - ICC_HEAD_BYTES;
        reader->icc_pieces[number].offset = end - reader->icc_pieces[number].length;
    }
    return TRUE;
}

static boolean read_app1_segment(j_decompress_ptr jpeg)
{
    struct jpeg_decoder *reader = jpeg->client_data;
    uint8_t segment[EXIF_MAX_BYTES];
    size_t length = read_segment(jpeg, segment);
    /* Ignore EXIF data after the first scan has begun: the caller already has the upright size. */
    if (!reader->has_seen_exif && jpeg->input_scan_number == 0 &&
        exif_has_prefix(segment, length)) {
        reader->has_seen_exif = true;
        reader->orientation = orientation_from_exif(segment, length);
    }
    return TRUE;
}

static bool read_header(struct jpeg_decoder *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    if (setjmp(reader->errors.jump))
        return false;
    jpeg_create_decompress(jpeg);
    jpeg->client_data = reader;
    jpeg_stdio_src(jpeg, reader->common.file);
    jpeg->src->fill_input_buffer = fill_input;
    jpeg_set_marker_processor(jpeg, JPEG_APP0 + 1, read_app1_segment);
    jpeg_set_marker_processor(jpeg, JPEG_APP0 + 2, read_app2_segment);
    jpeg_read_header(jpeg, TRUE);
    if (jpeg->out_color_space == JCS_UNKNOWN)
        return fail(reader->errors.error, SPECTRAD_ERROR_UNSUPPORTED,
                    "the JPEG file has %d components, and is not grey, colour or CMYK",
                    jpeg->num_components);

    struct picture_header *header = &reader->common.header;
    header->kind = FILE_JPEG;
    header->depth = 8;
    header->channels = jpeg->out_color_space == JCS_GRAYSCALE ? 1 : 3;
    header->has_channel_axis = header->channels > 1;
    if (jpeg_has_multiple_scans(jpeg))
        header->decoder_bytes =
            (uint64_t)jpeg->image_width * jpeg->image_height * jpeg->num_components * sizeof(JCOEF);
    orientation_set_size(reader->orientation, jpeg->image_width, jpeg->image_height, header);
    return true;
}

static bool read_profile(struct picture_reader *common, struct colour_profile *profile,
                         spectrad_error *error)
{
    const struct jpeg_decoder *reader = (struct jpeg_decoder *)common;
    size_t total = 0;
    for (size_t i = 0; i <= UINT8_MAX; i++)
        total += reader->icc_pieces[i].length;
    bool ok = colour_profile_allocate(profile, total, error);
    for (size_t i = 0, done = 0; ok && done < profile->icc_bytes; i++) {
        size_t length = reader->icc_pieces[i].length;
        ok = file_seek(common->file, reader->icc_pieces[i].offset, error) &&
             file_read(common->file, FILE_JPEG, profile->icc + done, length, error);
        done += length;
    }
    return ok;
}

/* Whether the scans so far have given every bit of every component. */
static bool has_all_scans(const struct jpeg_decompress_struct *jpeg)
{
    for (int component = 0; component < jpeg->num_components; component++) {
        if (!jpeg->comp_info[component].quant_table) /* set by its first scan */
            return false;
        for (size_t i = 0; jpeg->progressive_mode && i < DCTSIZE2; i++)
            if (jpeg->coef_bits[component][i] != 0)
                return false;
    }
    return true;
}

static bool read_scans(struct jpeg_decoder *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    spectrad_error *error = reader->errors.error;
    while (progress_go_on(reader->progress, error)) {
        int reached = jpeg_consume_input(jpeg);
        if (reached == JPEG_SCAN_COMPLETED && has_all_scans(jpeg))
            return true;
        if (reached == JPEG_REACHED_EOI)
            return !reader->errors.has_run_out ||
                   fail_truncated(reader->common.file, FILE_JPEG, error);
        if (jpeg->input_scan_number > MAX_SCANS)
            return fail(error, SPECTRAD_ERROR_LIMIT,
                        "the JPEG file has more than %d scans: save it again", MAX_SCANS);
    }
    return false;
}

/* A file of several scans is read whole here, into two bytes a sample. */
static bool start_pixels(struct jpeg_decoder *reader)
{
    struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    if (setjmp(reader->errors.jump))
        return false;
    jpeg->buffered_image = jpeg_has_multiple_scans(jpeg);
    jpeg_start_decompress(jpeg);
    return !jpeg->buffered_image ||
           (read_scans(reader) && jpeg_start_output(jpeg, jpeg->input_scan_number));
}

static bool decode_row(void *decoder, uint8_t *row)
{
    struct jpeg_decoder *reader = decoder;
    if (setjmp(reader->errors.jump))
        return false;
    jpeg_read_scanlines(&reader->jpeg, (JSAMPROW[]){row}, 1);
    if (reader->jpeg.out_color_space == JCS_CMYK)
        ink_converter_run(&reader->inks, row, reader->jpeg.output_width);
    return true;
}

static bool read_planes(struct picture_reader *common, const struct picture_target *target,
                        const struct progress *progress, spectrad_error *error)
{
    struct jpeg_decoder *reader = (struct jpeg_decoder *)common;
    const struct jpeg_decompress_struct *jpeg = &reader->jpeg;
    reader->errors.error = error;
    reader->progress = progress;
    if (!start_pixels(reader))
        return false;
    if (jpeg->out_color_space == JCS_CMYK) /* stored inverted, by Adobe's convention */
        reader->inks = ink_converter_open(target->profile, true);
    struct pixel_sink sink = {.header = &common->header,
                              .target = target,
                              .orientation = reader->orientation,
                              .progress = progress,
                              .decode_row = decode_row,
                              .decoder = reader,
                              .can_run_ahead = true,
                              .row_bytes = (size_t)jpeg->output_width * jpeg->output_components};
    struct pixel_grid whole = {.column_step = 1,
                               .row_step = 1,
                               .columns = jpeg->output_width,
                               .rows = jpeg->output_height};
    return pixel_sink_fill(&sink, whole, error);
}

static void destroy(struct picture_reader *common)
{
    struct jpeg_decoder *reader = (struct jpeg_decoder *)common;
    jpeg_destroy_decompress(&reader->jpeg);
    ink_converter_close(&reader->inks);
    free(reader);
}

struct picture_reader *jpeg_decoder_open(FILE *file, spectrad_error *error)
{
    struct jpeg_decoder *reader = calloc(1, sizeof *reader);
    if (!reader) {
        fail_memory(error);
        return NULL;
    }
    reader->common = (struct picture_reader){
        .file = file, .read = read_planes, .read_profile = read_profile, .destroy = destroy};
    reader->jpeg.err = jpeg_errors_init(&reader->errors, file, error);
    if (read_header(reader))
        return &reader->common;
    destroy(&reader->common);
    return NULL;
}
