#include "cli/bench/pictures.h"

#include "base/error.h"
#include "base/macros.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

/* The largest picture's input and output, and as much again for its plan. */
#define FULL_MEMORY_BYTES GIB

enum operation { FFT, REAL_FFT, DCT, BLOCK_DCT, BICUBIC, LANCZOS };

static const char *const operation_names[] = {"fft", "rfft", "dct", "dct8", "bicubic", "lanczos"};

struct picture_workload {
    enum operation operation;
    uint32_t planes, height, width;
};

/* Resampling halves each side. */
static const struct picture_workload picture_workloads[] = {
    {FFT, 1, 4096, 4096},      {REAL_FFT, 1, 4096, 4096}, {FFT, 100, 512, 512},
    {REAL_FFT, 3, 1080, 1920}, {DCT, 1, 3072, 4096},      {BLOCK_DCT, 1, 4096, 4096},
    {BICUBIC, 3, 2160, 3840},  {LANCZOS, 3, 2160, 3840},
};

enum { LARGEST_DIVISOR = 8, CHECKED_PICTURE_VALUES = 3 };

struct picture_row {
    struct picture_workload work;
    spectrad_plan *plan;
    spectrad_buffer *input, *output;
    float *values; /* a copy of the input */
};

static spectrad_plan *make_plan(spectrad_context *context, const struct picture_workload *work,
                                spectrad_error *error)
{
    if (work->operation <= REAL_FFT) {
        spectrad_fft_params fft = {
            .size = sizeof fft,
            .batch = work->planes,
            .dimensions = 2,
            .lengths = {work->height, work->width},
            .kind = work->operation == FFT ? SPECTRAD_FFT_FORWARD : SPECTRAD_FFT_REAL_FORWARD,
        };
        return spectrad_plan_fft(context, &fft, error);
    }
    if (work->operation <= BLOCK_DCT) {
        spectrad_dct_params dct = {sizeof dct, work->width, work->height, work->planes,
                                   .block = work->operation == BLOCK_DCT ? 8 : 0};
        return spectrad_plan_dct(context, &dct, error);
    }
    spectrad_resample_params resample = {sizeof resample,
                                         work->width,
                                         work->height,
                                         work->planes,
                                         work->width / 2,
                                         work->height / 2,
                                         .filter = work->operation == BICUBIC
                                                       ? SPECTRAD_RESAMPLE_BICUBIC
                                                       : SPECTRAD_RESAMPLE_LANCZOS};
    return spectrad_plan_resample(context, &resample, error);
}

static double dct_basis(double frequency, double position, double length)
{
    return sqrt((frequency > 0 ? 2 : 1) / length) *
           cos(M_PI * frequency * (position + 0.5) / length);
}

/* The weight of input `from` in output `to` along one axis, by the definition of the operation.
 * fill_weights normalises those of the filters. */
static double complex weight(enum operation operation, uint64_t to, uint64_t from, uint32_t length)
{
    double x = fabs(((double)from - 0.5) / 2 - (double)to);
    switch (operation) {
    case DCT:
        return dct_basis((double)to, (double)from, length);
    case BLOCK_DCT:
        return to / 8 == from / 8 ? dct_basis((double)(to % 8), (double)(from % 8), 8) : 0;
    case BICUBIC:
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? -0.5 * (x - 1) * (x - 2) * (x - 2) : 0;
    case LANCZOS:
        return x < 3 ? sin(M_PI * x) * sin(M_PI * x / 3) / (x * x) : 0;
    default:
        return cexp(-2 * M_PI * I * (double)(to * from % length) / length);
    }
}

static void fill_weights(double complex *weights, enum operation operation, uint32_t to,
                         uint32_t length)
{
    double complex sum = 0;
    for (uint32_t from = 0; from < length; from++)
        sum += weights[from] = weight(operation, to, from, length);
    for (uint32_t from = 0; operation >= BICUBIC && from < length; from++)
        weights[from] /= sum;
}

static double complex picture_value_by_definition(const struct picture_row *row, size_t plane,
                                                  uint32_t y, uint32_t x, double complex *across)
{
    const struct picture_workload *work = &row->work;
    double complex *down = across + work->width, total = 0;
    fill_weights(across, work->operation, x, work->width);
    fill_weights(down, work->operation, y, work->height);
    size_t parts = work->operation == FFT ? 2 : 1;
    for (size_t j = 0; j < work->height; j++) {
        const float *line = row->values + (plane * work->height + j) * work->width * parts;
        double complex sums[2] = {0};
        for (size_t i = 0; down[j] != 0 && i < work->width * parts; i++)
            sums[i % parts] += across[i / parts] * line[i];
        total += down[j] * (sums[0] + I * sums[1]);
    }
    return total;
}

static bool check_picture_value(const struct picture_row *row, size_t place,
                                double complex *weights, spectrad_error *error)
{
    const spectrad_plan_info *info = spectrad_plan_describe(row->plan);
    const struct picture_workload *work = &row->work;
    size_t bytes = (work->operation <= REAL_FFT ? 2 : 1) * sizeof(float);
    size_t index = (info->output_bytes / bytes - 1) / CHECKED_PICTURE_VALUES * place;
    size_t line = index / info->output_width;
    float complex found = 0;
    if (!spectrad_buffer_read(row->output, index * bytes, &found, bytes, error))
        return false;
    double complex right = picture_value_by_definition(
        row, line / info->output_height, (uint32_t)(line % info->output_height),
        (uint32_t)(index % info->output_width), weights);
    double typical = work->operation <= REAL_FFT ? sqrt((double)work->width * work->height) : 1;
    return cabs(found - right) <= 4e-6 * typical ||
           fail(error, SPECTRAD_ERROR_SELF_CHECK, "value %zu is %g, not %g", index, crealf(found),
                creal(right));
}

static bool check_picture(const struct picture_row *row, spectrad_error *error)
{
    double complex *weights = calloc((size_t)row->work.width + row->work.height, sizeof *weights);
    if (!weights)
        return fail_memory(error);
    bool right = true;
    for (size_t place = 1; right && place <= CHECKED_PICTURE_VALUES; place++)
        right = check_picture_value(row, place, weights, error);
    free(weights);
    return right;
}

static bool open_picture_row(struct picture_row *row, const struct bench *bench,
                             spectrad_error *error)
{
    if (!(row->plan = make_plan(bench->context, &row->work, error)))
        return false;
    const spectrad_plan_info *info = spectrad_plan_describe(row->plan);
    if (!(row->values = malloc(info->input_bytes)))
        return fail_memory(error);
    bench_fill(row->values, info->input_bytes / sizeof(float));
    return (row->input = bench_buffer(bench, info->input_bytes, SPECTRAD_MEMORY_DEVICE, error)) &&
           (row->output = bench_buffer(bench, info->output_bytes, SPECTRAD_MEMORY_DEVICE, error)) &&
           spectrad_buffer_write(row->input, 0, row->values, info->input_bytes, error);
}

static void close_picture_row(struct picture_row *row)
{
    spectrad_plan_destroy(&row->plan);
    spectrad_buffer_destroy(&row->input);
    spectrad_buffer_destroy(&row->output);
    free(row->values);
}

static bool add_picture_run(const void *argument, spectrad_batch *batch, spectrad_error *error)
{
    const struct picture_row *row = argument;
    spectrad_plan_work work = {sizeof work, row->plan, row->input, .output = row->output};
    return spectrad_batch_add_plan(batch, &work, error);
}

static bool measure_picture(struct bench *bench, struct picture_workload work, double *seconds,
                            spectrad_error *error)
{
    struct picture_row row = {.work = work};
    bool done = open_picture_row(&row, bench, error) &&
                spectrad_plan_run(row.plan, row.input, NULL, row.output, error) &&
                check_picture(&row, error) &&
                bench_device_seconds(bench, add_picture_run, &row, seconds, error);
    close_picture_row(&row);
    return done;
}

/* By how much each side shrinks on a slow or a small device. */
static uint32_t side_divisor(const struct bench *bench)
{
    if (spectrad_context_device(bench->context)->software)
        return LARGEST_DIVISOR;
    uint32_t divisor = 1;
    while (divisor < LARGEST_DIVISOR && FULL_MEMORY_BYTES / divisor / divisor > bench->memory_bytes)
        divisor *= 2;
    return divisor;
}

bool bench_pictures(struct bench *bench, json_t *report, spectrad_error *error)
{
    bool needs_heading = !report;
    for (size_t i = 0; i < COUNT_OF(picture_workloads); i++) {
        struct picture_workload work = picture_workloads[i];
        work.height /= side_divisor(bench);
        work.width /= side_divisor(bench);
        const char *operation = operation_names[work.operation];
        char name[64];
        snprintf(name, sizeof name, "pictures/%s/%ux%ux%u", operation, work.planes, work.height,
                 work.width);
        if (!bench_choose(bench, name))
            continue;
        if (needs_heading)
            printf("\nPictures: planes x height x width, float32, on the device. Resampling halves "
                   "each side.\n\n%-36s %9s\n",
                   "", "us");
        needs_heading = false;

        double seconds;
        if (!measure_picture(bench, work, &seconds, error))
            return fail_within(error, "%s", name);
        if (report)
            json_array_append_new(json_object_get(report, "pictures"),
                                  json_pack("{s:s, s:s, s:[i, i, i], s:f}", "name", name,
                                            "operation", operation, "shape", work.planes,
                                            work.height, work.width, "seconds", seconds));
        else
            printf("%-36s %9.0f\n", name, seconds * 1e6);
    }
    return true;
}
