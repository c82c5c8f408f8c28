#include "cli/bench_pictures.h"

#include "base/error.h"
#include "base/macros.h"
#include "cli/bench_timing.h"

#include <complex.h>
#include <math.h>
#include <stdlib.h>

enum operation { FFT, REAL_FFT, DCT, BLOCK_DCT, BICUBIC, LANCZOS };

static const char *const operation_names[] = {"fft", "rfft", "dct", "dct8", "bicubic", "lanczos"};

struct workload {
    enum operation operation;
    uint32_t planes, height, width;
};

/* Resampling halves each side. */
static const struct workload workloads[] = {
    {FFT, 1, 4096, 4096},      {REAL_FFT, 1, 4096, 4096}, {FFT, 100, 512, 512},
    {REAL_FFT, 3, 1080, 1920}, {DCT, 1, 3072, 4096},      {BLOCK_DCT, 1, 4096, 4096},
    {BICUBIC, 3, 2160, 3840},  {LANCZOS, 3, 2160, 3840},
};

enum { SOFTWARE_DIVISOR = 8, CHECKED_VALUES = 3 };

struct row {
    struct workload work;
    spectrad_plan *plan;
    spectrad_buffer *input, *output;
    float *values; /* a copy of the input */
};

size_t bench_picture_count(void)
{
    return COUNT_OF(workloads);
}

static spectrad_plan *make_plan(spectrad_context *context, const struct workload *work,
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

/* By definition: what input `from` adds to output `to` along an axis. Filters are not normalised.
 */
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

static double complex by_definition(const struct row *row, size_t plane, uint32_t y, uint32_t x,
                                    double complex *across)
{
    const struct workload *work = &row->work;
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

static bool check_value(const struct row *row, size_t place, double complex *weights,
                        spectrad_error *error)
{
    const spectrad_plan_info *info = spectrad_plan_describe(row->plan);
    const struct workload *work = &row->work;
    size_t bytes = (work->operation <= REAL_FFT ? 2 : 1) * sizeof(float);
    size_t index = (info->output_bytes / bytes - 1) / CHECKED_VALUES * place;
    size_t line = index / info->output_width;
    float complex found = 0;
    if (!spectrad_buffer_read(row->output, index * bytes, &found, bytes, error))
        return false;
    double complex right =
        by_definition(row, line / info->output_height, (uint32_t)(line % info->output_height),
                      (uint32_t)(index % info->output_width), weights);
    double typical = work->operation <= REAL_FFT ? sqrt((double)work->width * work->height) : 1;
    return cabs(found - right) <= 4e-6 * typical ||
           fail(error, SPECTRAD_ERROR_SELF_CHECK, "value %zu is %g, not %g", index, crealf(found),
                creal(right));
}

static bool check_output(const struct row *row, spectrad_error *error)
{
    double complex *weights = calloc((size_t)row->work.width + row->work.height, sizeof *weights);
    if (!weights)
        return fail_memory(error);
    bool right = true;
    for (size_t place = 1; right && place <= CHECKED_VALUES; place++)
        right = check_value(row, place, weights, error);
    free(weights);
    return right;
}

static bool open_row(struct row *row, spectrad_context *context, spectrad_error *error)
{
    if (!(row->plan = make_plan(context, &row->work, error)))
        return false;
    const spectrad_plan_info *info = spectrad_plan_describe(row->plan);
    if (!(row->values = malloc(info->input_bytes)))
        return fail_memory(error);
    bench_fill(row->values, info->input_bytes / sizeof(float));
    return (row->input = bench_buffer(context, info->input_bytes, SPECTRAD_MEMORY_DEVICE, error)) &&
           (row->output =
                bench_buffer(context, info->output_bytes, SPECTRAD_MEMORY_DEVICE, error)) &&
           spectrad_buffer_write(row->input, 0, row->values, info->input_bytes, error);
}

static bool add_run(const void *argument, spectrad_batch *batch, spectrad_error *error)
{
    const struct row *row = argument;
    spectrad_plan_work work = {sizeof work, row->plan, row->input, .output = row->output};
    return spectrad_batch_add_plan(batch, &work, error);
}

bool bench_picture(spectrad_context *context, size_t index, struct picture_timing *timing,
                   spectrad_error *error)
{
    struct row row = {.work = workloads[index]};
    if (spectrad_context_device(context)->software) {
        row.work.height /= SOFTWARE_DIVISOR;
        row.work.width /= SOFTWARE_DIVISOR;
    }
    *timing = (struct picture_timing){operation_names[row.work.operation], row.work.planes,
                                      row.work.height, row.work.width, 0};
    bool done = open_row(&row, context, error) &&
                spectrad_plan_run(row.plan, row.input, NULL, row.output, error) &&
                check_output(&row, error) &&
                bench_device_seconds(context, add_run, &row, &timing->seconds, error);
    spectrad_plan_destroy(&row.plan);
    spectrad_buffer_destroy(&row.input);
    spectrad_buffer_destroy(&row.output);
    free(row.values);
    return done;
}
