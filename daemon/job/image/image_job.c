#include "job/image/image_job.h"

#include "base/error.h"
#include "base/macros.h"

#include <math.h>
#include <stdlib.h>

#define INVALID(...) fail(error, SPECTRAD_ERROR_INVALID, __VA_ARGS__)

/* ---- Reading the parts ---- */

/* Makes the error say that it is about the kernel or the mask, if it is. Returns false. */
static bool name_part(enum job_part part, spectrad_error *error)
{
    return part != JOB_PART_FILE && fail_within(error, "the %s", job_part_names[part]);
}

static bool read_header(const struct image_job *image, enum job_part part,
                        struct picture_header *header, spectrad_error *error)
{
    struct picture_reader *reader = picture_reader_open(image->run->parts[part], error);
    if (!reader)
        return name_part(part, error);
    *header = *picture_reader_header(reader);
    picture_reader_destroy(&reader);
    return true;
}

bool image_read_part(const struct image_job *image, enum job_part part,
                     const struct picture_target *target, spectrad_error *error)
{
    struct progress progress = job_progress(image->run);
    struct picture_reader *reader = picture_reader_open(image->run->parts[part], error);
    bool is_read = reader && picture_reader_read(reader, target, &progress, error);
    picture_reader_destroy(&reader);
    return is_read || name_part(part, error);
}

struct picture_target image_picture_target(const struct image_job *image, float *planes)
{
    bool is_named = job_names(image->job, "background");
    struct picture_target target = {
        .as_gray = image->options->gray,
        .has_background = is_named || (image->output.kind == FILE_JPEG && !image->shows_values),
        .background = is_named ? (float)image->options->background : 1,
        .as_complex = image->input.is_complex,
        .profile = &image->profile,
    };
    target.planes = planes;
    return target;
}

/* ---- The operand ---- */

static enum job_part operand_part(const struct image_job *image)
{
    return image->operation == IMAGE_CONVOLVE ? JOB_PART_KERNEL : JOB_PART_MASK;
}

static bool check_operand_size(const struct image_job *image, double width, double height,
                               spectrad_error *error)
{
    const char *what = operand_part(image) == JOB_PART_KERNEL ? "the kernel" : "the mask";
    return job_check_size(image->run, what, width * height, "pixels", error) &&
           job_check_length(what, MAX(width, height), error);
}

static bool measure_file(struct image_job *image, enum job_part part, spectrad_error *error)
{
    struct picture_header *header = &image->operand;
    if (!read_header(image, part, header, error))
        return false;
    if (header->kind == FILE_NPY && (header->channels > 1 || header->is_complex))
        return fail(error, SPECTRAD_ERROR_INVALID, "the %s must be a real array of two axes",
                    job_part_names[part]);
    if (header->channels > 1)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "the %s must be a grey picture with no alpha, but it has %u channels; resample "
                    "with scale=1 and gray=true makes it one",
                    job_part_names[part], header->channels);
    return check_operand_size(image, (double)header->width, (double)header->height, error);
}

/* Finds the size of the operand as it is given, before any folding. */
static bool measure_operand(struct image_job *image, spectrad_error *error)
{
    if (image->run->parts[operand_part(image)])
        return measure_file(image, operand_part(image), error);
    const struct kernel_formula *kernel = &image->options->kernel;
    if (kernel->shape == KERNEL_NONE)
        return true;
    double side =
        kernel->shape == KERNEL_BOX ? kernel->size : 2 * floor(4 * kernel->size + 0.5) + 1;
    if (!check_operand_size(image, side, side, error))
        return false;
    image->operand.width = image->operand.height = (size_t)side;
    return true;
}

static struct operand_axis fold_axis(const struct image_job *image, size_t taps, size_t pixels)
{
    /* A kernel of this length reaches every pixel from its centre, and holds a whole period of the
     * reflected picture. It is odd or even as the given kernel is, so both have the same centre. */
    size_t length = 2 * pixels + taps % 2;
    if (image->operation != IMAGE_CONVOLVE || image->options->mode != SPECTRAD_CONVOLVE_SAME ||
        taps <= length)
        return (struct operand_axis){.length = taps};
    return (struct operand_axis){
        .length = length,
        .lead = (taps - length) / 2,
        .period = image->options->edge == SPECTRAD_EDGE_ZERO ? 0 : 2 * pixels,
    };
}

/* The folded kernel's tap to which a tap of the given one adds; `length` or more if none. */
static size_t folded_place(const struct operand_axis *axis, size_t tap)
{
    if (!axis->period)
        return tap - axis->lead;
    return (tap + axis->period - axis->lead % axis->period) % axis->period;
}

/* A formula's weights along one axis, which sum to 1 before folding. NULL without memory. */
static double *make_weights(const struct image_job *image, const struct operand_axis *axis)
{
    const struct kernel_formula *kernel = &image->options->kernel;
    double *weights = calloc(axis->length, sizeof *weights);
    if (!weights)
        return NULL;
    size_t side = image->operand.width;
    double sum = 0;
    for (size_t tap = 0; tap < side; tap++) {
        double sigmas = ((double)tap - (double)(side - 1) / 2) / kernel->size;
        double weight = kernel->shape == KERNEL_BOX ? 1 : exp(-sigmas * sigmas / 2);
        size_t place = folded_place(axis, tap);
        sum += weight;
        if (place < axis->length)
            weights[place] += weight;
    }
    for (size_t i = 0; i < axis->length; i++)
        weights[i] /= sum;
    return weights;
}

/* Both formulas are separable: the kernel is the product of a column and a row. */
static bool fill_formula(const struct image_job *image, float *values, spectrad_error *error)
{
    double *across = make_weights(image, &image->across), *down = make_weights(image, &image->down);
    bool has_weights = across && down;
    for (size_t row = 0; has_weights && row < image->down.length; row++)
        for (size_t column = 0; column < image->across.length; column++)
            *values++ = (float)(down[row] * across[column]);
    free(across);
    free(down);
    return has_weights || fail_memory(error);
}

/* An array is taken as it is. A picture is scaled: a mask so that white is 1, and a kernel so that
 * it sums to 1. */
static bool read_file(const struct image_job *image, float *values, spectrad_error *error)
{
    const struct picture_header *header = &image->operand;
    enum job_part part = operand_part(image);
    if (!image_read_part(image, part, &(struct picture_target){.planes = values}, error))
        return false;
    if (header->kind == FILE_NPY)
        return true;

    size_t count = header->width * header->height;
    double unit = part == JOB_PART_MASK ? white_of(header->depth) : 0;
    for (size_t i = 0; part == JOB_PART_KERNEL && i < count; i++)
        unit += values[i];
    if (unit == 0)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "the kernel is all black, so it cannot be scaled to sum 1");
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(values[i] / unit);
    return true;
}

/* Thousands of taps can fall on one place, so they are summed as doubles. */
static void fold_values(const struct image_job *image, const float *given, double *sums)
{
    const struct operand_axis *across = &image->across, *down = &image->down;
    for (size_t y = 0; y < image->operand.height; y++) {
        size_t row = folded_place(down, y);
        for (size_t x = 0; row < down->length && x < image->operand.width; x++) {
            size_t column = folded_place(across, x);
            if (column < across->length)
                sums[row * across->length + column] += given[y * image->operand.width + x];
        }
    }
}

bool image_operand_fill(const struct image_job *image, float *values, spectrad_error *error)
{
    if (!image->run->parts[operand_part(image)])
        return fill_formula(image, values, error);
    size_t count = image->across.length * image->down.length;
    size_t given_count = image->operand.width * image->operand.height;
    if (count == given_count)
        return read_file(image, values, error);

    float *given = calloc(given_count, sizeof *given);
    double *sums = calloc(count, sizeof *sums);
    if (!given || !sums)
        fail_memory(error);
    bool is_read = given && sums && read_file(image, given, error);
    if (is_read)
        fold_values(image, given, sums);
    for (size_t i = 0; is_read && i < count; i++)
        values[i] = (float)sums[i];
    free(given);
    free(sums);
    return is_read;
}

/* ---- The result ---- */

/* In doubles, since a size that has not passed the limits yet could overflow an integer. */
struct picture_size {
    double width, height;
};

static struct picture_size size_of(const struct picture_header *header)
{
    return (struct picture_size){(double)header->width, (double)header->height};
}

static bool check_picture_size(const struct image_job *image, const char *what,
                               struct picture_size size, spectrad_error *error)
{
    return job_check_size(image->run, what, size.width * size.height, "pixels", error) &&
           job_check_length(what, MAX(size.width, size.height), error);
}

static bool check_real_or_complex(const struct image_job *image, spectrad_error *error)
{
    if (image->operation == IMAGE_IFFT)
        return image->input.is_complex ||
               INVALID("ifft needs a complex npy, such as fft gives with format=npy");
    if (!image->input.is_complex)
        return true;
    if (image->operation != IMAGE_FFT)
        return INVALID("%s needs real values, but the array is complex",
                       job_operation_name(image->job));
    return (image->output.kind == FILE_NPY && !image->options->half) ||
           INVALID("the fft of a complex array needs format=npy and half=false");
}

static bool size_ifft(const struct image_job *image, struct picture_size *size,
                      spectrad_error *error)
{
    size_t columns = image->input.width, width = image->options->width;
    if (!image->options->half)
        return !width || width == columns ||
               INVALID("width=%zu needs half=true, because a whole spectrum is as wide as its "
                       "picture, here %zu",
                       width, columns);
    size->width = (double)(width ? width : MAX(2 * (columns - 1), 1));
    return !width || width / 2 + 1 == columns ||
           INVALID("width must be %zu or %zu for a half spectrum of %zu columns, not %zu",
                   MAX(2 * columns - 2, 1), 2 * columns - 1, columns, width);
}

static bool size_idct(const struct image_job *image, struct picture_size *size,
                      spectrad_error *error)
{
    const struct image_options *options = image->options;
    size_t width = image->input.width, height = image->input.height, block = options->block;
    if (block && (width % block || height % block))
        return INVALID("coefficients of %zu by %zu are not whole blocks of %zu; give the block "
                       "that dct was given",
                       width, height, block);
    if (options->width > width || options->height > height)
        return INVALID("width and height can only crop, and the coefficients are %zu by %zu", width,
                       height);
    size->width = (double)(options->width ? options->width : width);
    size->height = (double)(options->height ? options->height : height);
    return true;
}

static double whole_pixels(double length)
{
    return length > JOB_MAX_COUNT ? length : MAX(round_half_up(length), 1);
}

static struct picture_size size_resample(const struct image_options *options,
                                         struct picture_size from)
{
    if (options->scale > 0)
        return (struct picture_size){whole_pixels(from.width * options->scale),
                                     whole_pixels(from.height * options->scale)};
    double width = (double)options->width, height = (double)options->height;
    return (struct picture_size){
        width > 0 ? width : whole_pixels(from.width * height / from.height),
        height > 0 ? height : whole_pixels(from.height * width / from.width),
    };
}

spectrad_resample_params image_resample_params(const struct image_job *image)
{
    return (spectrad_resample_params){
        .size = sizeof(spectrad_resample_params),
        .width = (uint32_t)image->input.width,
        .height = (uint32_t)image->input.height,
        .planes = image->planes,
        .output_width = (uint32_t)image->output.width,
        .output_height = (uint32_t)image->output.height,
        .filter = image->options->filter,
        .white = white_of(image->input.depth),
        .flags = (image->options->linear ? SPECTRAD_RESAMPLE_LINEAR_LIGHT : 0) |
                 (image->input.has_alpha ? SPECTRAD_RESAMPLE_ALPHA : 0),
    };
}

static bool size_convolve(const struct image_job *image, struct picture_size *size,
                          spectrad_error *error)
{
    bool has_part = image->run->parts[JOB_PART_KERNEL];
    if (has_part == (image->options->kernel.shape != KERNEL_NONE))
        return INVALID("convolve needs one kernel: kernel=gaussian:SIGMA, kernel=box:N, or a file "
                       "as the form part kernel (offline, kernel=@FILE)");
    struct picture_size kernel = size_of(&image->operand);
    if (image->options->mode == SPECTRAD_CONVOLVE_VALID) {
        *size =
            (struct picture_size){size->width - kernel.width + 1, size->height - kernel.height + 1};
        return (size->width >= 1 && size->height >= 1) ||
               INVALID("mode=valid needs a kernel no larger than the picture, but the kernel is "
                       "%zu by %zu and the picture %zu by %zu",
                       image->operand.width, image->operand.height, image->input.width,
                       image->input.height);
    }
    struct picture_size full = {size->width + kernel.width - 1, size->height + kernel.height - 1};
    if (image->options->mode == SPECTRAD_CONVOLVE_FULL) {
        *size = full;
        return true;
    }
    /* mode=same computes the full result and crops it, so that needs a limit too. A kernel no
     * larger than the picture at most quadruples it, and so always passes. */
    return job_check_size(image->run, "a quarter of the picture with the kernel's margins",
                          round_up_whole(full.width * full.height / 4), "pixels", error);
}

static bool check_filter(const struct image_job *image, spectrad_error *error)
{
    bool has_mask = image->run->parts[JOB_PART_MASK];
    if (has_mask == (image->options->lowpass > 0 || image->options->highpass > 0))
        return INVALID("filter needs lowpass, highpass or both, or else a file as the form part "
                       "mask (offline, mask=@FILE)");
    const struct picture_header *mask = &image->operand, *input = &image->input;
    return !has_mask || (mask->width == input->width && mask->height == input->height) ||
           INVALID("the mask must have the picture's size, %zu by %zu, not %zu by %zu",
                   input->width, input->height, mask->width, mask->height);
}

static bool size_output(const struct image_job *image, struct picture_size *size,
                        spectrad_error *error)
{
    const struct image_options *options = image->options;
    size_t block = MAX(options->block, 1), half_width = image->input.width / 2 + 1;
    *size = size_of(&image->input);
    switch (image->operation) {
    case IMAGE_FFT:
        if (options->half)
            size->width = (double)half_width;
        break;
    case IMAGE_IFFT:
        return size_ifft(image, size, error);
    case IMAGE_DCT:
        size->width = (double)round_up(image->input.width, block);
        size->height = (double)round_up(image->input.height, block);
        break;
    case IMAGE_IDCT:
        return size_idct(image, size, error);
    case IMAGE_RESAMPLE:
        *size = size_resample(options, *size);
        break;
    case IMAGE_CONVOLVE:
        return size_convolve(image, size, error);
    case IMAGE_FILTER:
        return check_filter(image, error);
    }
    return true;
}

static void choose_encoding(struct image_job *image)
{
    const struct image_options *options = image->options;
    struct picture_encoding *output = &image->output;
    output->kind = image->input.kind == FILE_NPY ? FILE_NPY : FILE_PNG;
    if (job_names(image->job, "format"))
        output->kind = options->format;
    bool is_deep =
        job_names(image->job, "depth") ? options->depth == DEPTH_16 : image->input.depth == 16;
    output->depth = is_deep && output->kind == FILE_PNG ? 16 : 8;
    output->quality = (unsigned)options->quality;
    output->is_complex = image->operation == IMAGE_FFT && output->kind == FILE_NPY;

    image->shows_values = (image->operation == IMAGE_FFT || image->operation == IMAGE_DCT) &&
                          output->kind != FILE_NPY;
    output->source_depth = image->shows_values ? 0 : image->input.depth;
    image->is_shifted = job_names(image->job, "shift")
                            ? options->shift
                            : image->shows_values && image->operation == IMAGE_FFT;
}

static void choose_channels(struct image_job *image)
{
    struct picture_header *input = &image->input;
    if (image->options->gray) {
        input->channels = 1;
        input->has_alpha = input->has_channel_axis = false;
    }
    image->planes = image->output.channels = input->channels;
    image->output.has_channel_axis = input->has_channel_axis;

    /* A picture of coefficients is opaque. A second or fourth channel would be shown as alpha, so
     * it is dropped, even if the input is an array. */
    if (image->shows_values && input->channels % 2 == 0)
        image->output.channels = --image->planes;
    bool keeps_alpha =
        image->operation == IMAGE_FILTER ||
        (image->operation == IMAGE_CONVOLVE && image->options->mode == SPECTRAD_CONVOLVE_SAME);
    if (keeps_alpha && input->has_alpha)
        image->planes--;
}

static bool choose_output(struct image_job *image, spectrad_error *error)
{
    choose_encoding(image);
    choose_channels(image);
    struct picture_size size;
    if (!check_picture_size(image, "the picture", size_of(&image->input), error) ||
        !image_check_format(image->job, image->output.kind, error) ||
        !check_real_or_complex(image, error) || !size_output(image, &size, error) ||
        !check_picture_size(image, "the result", size, error))
        return false;
    image->output.width = (size_t)size.width;
    image->output.height = (size_t)size.height;
    return picture_encoding_check(&image->output, error);
}

bool image_prepare(struct image_job *image, struct job_result *result, spectrad_error *error)
{
    if (!read_header(image, JOB_PART_FILE, &image->input, error) || !measure_operand(image, error))
        return false;
    result->blames_options = !choose_output(image, error);
    if (result->blames_options)
        return false;
    result->content_type = file_kind_media_type(image->output.kind);
    image->across = fold_axis(image, image->operand.width, image->input.width);
    image->down = fold_axis(image, image->operand.height, image->input.height);
    return true;
}
