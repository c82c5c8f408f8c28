#include "codec/picture/picture_writer.h"

#include "base/error.h"
#include "base/macros.h"
#include "codec/file.h"
#include "codec/npy.h"
#include "codec/picture/jpeg_errors.h"
#include "codec/picture/picture.h"
#include "codec/picture/png_compressor.h"

#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* A file being written. The encoding has been checked, and its depth and quality are not 0. */
struct picture_output {
    FILE *file;
    struct picture_encoding encoding;
    const struct picture_rows *rows;
    const struct progress *progress;
    float *scratch;  /* one channel's row, for rows->get */
    float *opacity;  /* a row, if the channel after the encoding's last is alpha to lay on white */
    uint8_t *packed; /* a row as the file wants it */
};

/* ---- Packing a row --------------------------------------------------------------------------- */

enum { DEFAULT_QUALITY = 90, JPEG_MAX_SIDE = 65500, PNG_MAX_SIDE = INT32_MAX };

/* NaN is 0. */
static inline float clamp_level(float value, float white)
{
    value = value > 0 ? value : 0;
    return value < white ? value : white;
}

/* Rounds to the nearest level, and a half to the even one, as NumPy does. */
static void quantise(const float *values, size_t count, const struct picture_encoding *encoding,
                     uint16_t *levels)
{
    float gain = encoding->source_depth == 8 && encoding->depth == 16 ? 257 : 1;
    float divisor = encoding->source_depth == 16 && encoding->depth == 8 ? 257 : 1;
    float white = encoding->depth == 16 ? UINT16_MAX : UINT8_MAX;
    for (size_t i = 0; i < count; i++) {
        float value = clamp_level(values[i] * gain / divisor, white);
        /* Adding 2²³ rounds, since such a float has no fraction. Unlike lrintf(), this is
         * vectorised. */
        levels[i] = (uint16_t)(int32_t)(value + 0x1p23F);
    }
}

static void pack_levels(const float *values, const struct picture_encoding *encoding, uint8_t *out)
{
    size_t step = encoding->channels * encoding->depth / 8;
    uint16_t levels[1024];
    for (size_t first = 0; first < encoding->width; first += COUNT_OF(levels)) {
        size_t count = MIN(encoding->width - first, COUNT_OF(levels));
        quantise(values + first, count, encoding, levels);
        if (encoding->depth == 8) {
            for (size_t i = 0; i < count; i++, out += step)
                *out = (uint8_t)levels[i];
        } else {
            for (size_t i = 0; i < count; i++, out += step) {
                out[0] = (uint8_t)(levels[i] >> 8);
                out[1] = (uint8_t)levels[i];
            }
        }
    }
}

static inline void pack_floats(const float *values, const struct picture_encoding *encoding,
                               size_t floats, float *out)
{
    for (size_t column = 0; column < encoding->width; column++, out += floats * encoding->channels)
        for (size_t part = 0; part < floats; part++)
            out[part] = *values++;
}

static float white_level(const struct picture_encoding *encoding)
{
    return encoding->source_depth == 16 ? UINT16_MAX : UINT8_MAX;
}

static void read_opacity(const struct picture_output *output, size_t row)
{
    const struct picture_rows *rows = output->rows;
    const float *alpha = rows->get(rows->user, output->encoding.channels, row, output->scratch);
    float white = white_level(&output->encoding);
    for (size_t i = 0; i < output->encoding.width; i++)
        output->opacity[i] = clamp_level(alpha[i], white) / white;
}

static const float *lay_on_white(const struct picture_output *output, const float *values)
{
    float white = white_level(&output->encoding);
    for (size_t i = 0; i < output->encoding.width; i++)
        output->scratch[i] =
            clamp_level(values[i], white) * output->opacity[i] + white * (1 - output->opacity[i]);
    return output->scratch;
}

/* Fills output->packed with interleaved channels: floats for .npy, else big-endian levels. */
static bool pack_row(const struct picture_output *output, size_t row, spectrad_error *error)
{
    const struct picture_encoding *encoding = &output->encoding;
    if (!progress_at_row(output->progress, row, encoding->width, error))
        return false;
    if (output->opacity)
        read_opacity(output, row);
    for (unsigned channel = 0; channel < encoding->channels; channel++) {
        const float *values = output->rows->get(output->rows->user, channel, row, output->scratch);
        if (output->opacity)
            values = lay_on_white(output, values);
        if (encoding->kind != FILE_NPY)
            pack_levels(values, encoding, output->packed + channel * encoding->depth / 8);
        else if (encoding->is_complex)
            pack_floats(values, encoding, 2, (float *)output->packed + 2 * (size_t)channel);
        else
            pack_floats(values, encoding, 1, (float *)output->packed + channel);
    }
    return true;
}

/* ---- PNG ------------------------------------------------------------------------------------- */

static void on_png_error(png_structp png, png_const_charp message)
{
    fail(png_get_error_ptr(png), SPECTRAD_ERROR_SYSTEM, "cannot make the PNG file: %s", message);
    png_longjmp(png, 1);
}

static void ignore_png_warning(png_structp png, png_const_charp message)
{
    (void)png;
    (void)message;
}

static void write_png_bytes(png_structp png, png_bytep bytes, size_t length)
{
    if (!file_write(png_get_io_ptr(png), bytes, length, png_get_error_ptr(png)))
        png_longjmp(png, 1);
}

/*
 * The content of an iCCP chunk, or none. png_set_iCCP() would refuse profiles that are in wide use,
 * such as the sRGB that Photoshop embeds.
 */
struct icc_chunk {
    uint8_t *bytes;
    size_t length;
};

static bool pack_icc(const struct colour_profile *profile, struct icc_chunk *chunk,
                     spectrad_error *error)
{
    static const char name_and_method[] = "ICC profile\0";
    if (!profile || !profile->icc)
        return true;
    uLongf packed = compressBound(profile->icc_bytes);
    chunk->bytes = malloc(sizeof name_and_method + packed);
    if (!chunk->bytes || compress2(chunk->bytes + sizeof name_and_method, &packed, profile->icc,
                                   profile->icc_bytes, Z_BEST_SPEED) != Z_OK)
        return fail_memory(error);
    memcpy(chunk->bytes, name_and_method, sizeof name_and_method);
    chunk->length = sizeof name_and_method + packed;
    return true;
}

static void write_profile(png_structp png, const struct colour_profile *profile,
                          const struct icc_chunk *icc)
{
    for (size_t i = 0; profile && i < COLOUR_CHUNK_COUNT; i++)
        if (profile->chunks[i].is_present)
            png_write_chunk(png, (png_const_bytep)colour_chunk_layouts[i].name,
                            profile->chunks[i].bytes, colour_chunk_layouts[i].length);
    if (icc->bytes)
        png_write_chunk(png, (png_const_bytep) "iCCP", icc->bytes, icc->length);
}

static bool write_png_rows(const struct picture_output *output, spectrad_error *error)
{
    const struct picture_encoding *encoding = &output->encoding;
    size_t row_bytes = encoding->width * encoding->channels * encoding->depth / 8;
    struct png_compressor *compressor =
        png_compressor_create(output->file, row_bytes, encoding->height, error);
    bool ok = compressor != NULL;
    for (size_t row = 0; ok && row < encoding->height; row++)
        ok = pack_row(output, row, error) &&
             png_compressor_add_row(compressor, output->packed, error);
    png_compressor_destroy(&compressor);
    return ok;
}

static bool encode_png(png_structp png, png_infop info, const struct picture_output *output,
                       const struct icc_chunk *icc, spectrad_error *error)
{
    static const int colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                       PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    const struct picture_encoding *encoding = &output->encoding;
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_write_fn(png, output->file, write_png_bytes, NULL);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_IHDR(png, info, (png_uint_32)encoding->width, (png_uint_32)encoding->height,
                 (int)encoding->depth, colour_types[encoding->channels - 1], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    write_profile(png, encoding->profile, icc);
    if (!write_png_rows(output, error))
        return false;
    png_write_chunk(png, (png_const_bytep) "IEND", NULL, 0);
    return true;
}

static bool write_png(const struct picture_output *output, spectrad_error *error)
{
    png_structp png =
        png_create_write_struct(PNG_LIBPNG_VER_STRING, error, on_png_error, ignore_png_warning);
    png_infop info = png_create_info_struct(png);
    struct icc_chunk icc = {0};
    bool ok = (info || fail_memory(error)) && pack_icc(output->encoding.profile, &icc, error) &&
              encode_png(png, info, output, &icc, error);
    free(icc.bytes);
    png_destroy_write_struct(&png, &info);
    return ok;
}

/* ---- JPEG ------------------------------------------------------------------------------------ */

static bool encode_jpeg(struct jpeg_compress_struct *jpeg, struct jpeg_errors *errors,
                        const struct picture_output *output)
{
    const struct picture_encoding *encoding = &output->encoding;
    if (setjmp(errors->jump))
        return false;
    jpeg_create_compress(jpeg);
    jpeg_stdio_dest(jpeg, output->file);
    jpeg->image_width = (JDIMENSION)encoding->width;
    jpeg->image_height = (JDIMENSION)encoding->height;
    jpeg->input_components = (int)encoding->channels;
    jpeg->in_color_space = encoding->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_quality(jpeg, (int)encoding->quality, TRUE);
    jpeg_start_compress(jpeg, TRUE);
    if (encoding->profile && encoding->profile->icc)
        jpeg_write_icc_profile(jpeg, encoding->profile->icc,
                               (unsigned)encoding->profile->icc_bytes);
    for (size_t row = 0; row < encoding->height; row++) {
        if (!pack_row(output, row, errors->error))
            return false;
        jpeg_write_scanlines(jpeg, (JSAMPROW[]){output->packed}, 1);
    }
    jpeg_finish_compress(jpeg);
    return true;
}

static bool write_jpeg(const struct picture_output *output, spectrad_error *error)
{
    struct jpeg_errors errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_errors_init(&errors, output->file, error)};
    bool ok = encode_jpeg(&jpeg, &errors, output);
    jpeg_destroy_compress(&jpeg);
    return ok;
}

/* ---- .npy ------------------------------------------------------------------------------------ */

static bool write_array(const struct picture_output *output, spectrad_error *error)
{
    const struct picture_encoding *encoding = &output->encoding;
    enum npy_type type = encoding->is_complex ? NPY_COMPLEX64 : NPY_FLOAT32;
    size_t shape[] = {encoding->height, encoding->width, encoding->channels};
    size_t axes = encoding->channels > 1 || encoding->has_channel_axis ? 3 : 2;
    bool ok = npy_write_header(output->file, type, axes, shape, error);
    for (size_t row = 0; ok && row < encoding->height; row++)
        ok = pack_row(output, row, error) &&
             npy_write_values(output->file, type, output->packed,
                              encoding->width * encoding->channels, NULL, error);
    return ok;
}

/* ---- Any kind -------------------------------------------------------------------------------- */

bool picture_encoding_check(const struct picture_encoding *encoding, spectrad_error *error)
{
    if (encoding->width == 0 || encoding->height == 0 || encoding->channels == 0 ||
        encoding->channels > PICTURE_MAX_CHANNELS)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "an image has at least one pixel, and 1 to %d channels", PICTURE_MAX_CHANNELS);
    if (encoding->kind == FILE_NPY)
        return true;
    const char *name = file_kind_name(encoding->kind);
    if (encoding->is_complex)
        return fail(error, SPECTRAD_ERROR_INVALID, "a %s cannot hold complex values: use npy",
                    name);
    size_t longest = encoding->kind == FILE_JPEG ? JPEG_MAX_SIDE : PNG_MAX_SIDE;
    if (encoding->width > longest || encoding->height > longest)
        return fail(error, SPECTRAD_ERROR_LIMIT,
                    "a %s can be at most %zu pixels wide and high, and this is %zux%zu: use %s",
                    name, longest, encoding->width, encoding->height,
                    encoding->kind == FILE_JPEG ? "png or npy" : "npy");
    return true;
}

static struct picture_encoding with_defaults(struct picture_encoding encoding)
{
    if (encoding.kind == FILE_JPEG)
        encoding.channels = encoding.channels >= 3 ? 3 : 1;
    if (encoding.kind == FILE_JPEG || encoding.depth != 16)
        encoding.depth = 8;
    if (encoding.quality == 0)
        encoding.quality = DEFAULT_QUALITY;
    return encoding;
}

bool picture_write_rows(FILE *file, const struct picture_encoding *encoding,
                        const struct picture_rows *rows, const struct progress *progress,
                        spectrad_error *error)
{
    if (!picture_encoding_check(encoding, error))
        return false;
    struct picture_output output = {
        .file = file, .encoding = with_defaults(*encoding), .rows = rows, .progress = progress};
    size_t value_bytes = sizeof(float) * (encoding->is_complex ? 2 : 1);
    size_t packed_bytes = encoding->kind == FILE_NPY ? value_bytes : output.encoding.depth / 8;
    output.scratch = malloc(encoding->width * value_bytes);
    // NOLINTNEXTLINE(clang-analyzer-optin.portability.UnixAPI): the check has refused a size of 0
    output.packed = malloc(encoding->width * encoding->channels * packed_bytes);
    bool loses_alpha = output.encoding.channels < encoding->channels;
    output.opacity = loses_alpha ? malloc(encoding->width * sizeof(float)) : NULL;

    bool ok;
    if (!output.scratch || !output.packed || (loses_alpha && !output.opacity))
        ok = fail_memory(error);
    else if (encoding->kind == FILE_PNG)
        ok = write_png(&output, error);
    else if (encoding->kind == FILE_JPEG)
        ok = write_jpeg(&output, error);
    else
        ok = write_array(&output, error);
    free(output.scratch);
    free(output.opacity);
    free(output.packed);
    return ok && file_flush(file, error);
}
