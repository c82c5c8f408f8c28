/* The array job: Fourier transforms of npy arrays, as numpy.fft computes them. */
#include "base/error.h"
#include "base/macros.h"
#include "codec/npy.h"
#include "job/fft_work.h"

#include <glib.h>
#include <string.h>

struct array_options {
    uint64_t dimensions, length;
    spectrad_norm norm;
};

struct array_job {
    struct engine_work work;
    const struct job_run *run;
    struct npy_header input;
    spectrad_fft_params params;
    struct batching batching;
    size_t input_columns; /* as the plan takes them, which irfft's n can change */
    size_t output_shape[NPY_MAX_AXES];
};

static bool read_header(struct array_job *array, spectrad_error *error)
{
    FILE *file = array->run->parts[JOB_PART_FILE];
    enum file_kind kind;
    if (!file_kind_detect(file, &kind, error))
        return false;
    if (kind != FILE_NPY)
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED,
                    "the file is a %s picture, but the array operations take npy; the image "
                    "operations take pictures",
                    file_kind_name(kind));
    return npy_read_header(file, &array->input, error) &&
           job_check_size(array->run, "the array", (double)array->input.count, "values", error);
}

static bool check_suits(const struct job *job, const struct npy_header *input,
                        spectrad_error *error)
{
    const struct array_options *options = job_options(job);
    size_t kind = job_operation_index(job);
    if (options->dimensions > input->axes)
        return fail(error, SPECTRAD_ERROR_INVALID, "ndim is %u, but the array has only %zu %s",
                    (unsigned)options->dimensions, input->axes, input->axes > 1 ? "axes" : "axis");
    if (kind == SPECTRAD_FFT_REAL_FORWARD && input->is_complex)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "rfft takes a real array, but this one is complex; use fft");
    if (kind == SPECTRAD_FFT_REAL_INVERSE && !options->length && input->shape[input->axes - 1] == 1)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "irfft of a last axis of length 1 needs n, the length of the result");
    return true;
}

/* Works out the plan's parameters and the result's shape, and checks the limits. */
static bool shape_output(struct array_job *array, const struct job *job, spectrad_error *error)
{
    const struct array_options *options = job_options(job);
    const struct npy_header *input = &array->input;
    spectrad_fft_params *params = &array->params;
    *params = (spectrad_fft_params){
        .size = sizeof *params,
        .dimensions = (uint32_t)options->dimensions,
        .kind = (spectrad_fft_kind)job_operation_index(job),
        .norm = options->norm,
        .precision = input->is_double ? SPECTRAD_PRECISION_DOUBLE : SPECTRAD_PRECISION_SINGLE,
    };
    size_t last = input->axes - 1, length = input->shape[last];
    double rows = (double)input->count / (double)length;
    array->input_columns = length;
    if (params->kind == SPECTRAD_FFT_REAL_INVERSE) {
        length = options->length ? options->length : 2 * (length - 1);
        array->input_columns = length / 2 + 1;
    }
    memcpy(array->output_shape, input->shape, sizeof array->output_shape);
    array->output_shape[last] = params->kind == SPECTRAD_FFT_REAL_FORWARD ? length / 2 + 1 : length;
    if (!job_check_size(array->run, "the result", rows * (double)array->output_shape[last],
                        "values", error))
        return false;

    uint64_t arrays = 1, points = 1;
    for (size_t axis = 0; axis + params->dimensions < input->axes; axis++)
        arrays *= input->shape[axis];
    for (size_t i = 0; i < params->dimensions; i++) {
        size_t axis = input->axes - params->dimensions + i;
        size_t axis_length = axis == last ? length : input->shape[axis];
        if (!job_check_length("an axis", (double)axis_length, error))
            return false;
        params->lengths[i] = (uint32_t)axis_length;
        points *= axis_length;
    }
    array->batching = batching_of(arrays, points);
    params->batch = array->batching.items_per_batch;
    return true;
}

static enum npy_type type_of(const struct array_job *array, bool is_complex)
{
    if (array->input.is_double)
        return is_complex ? NPY_COMPLEX128 : NPY_FLOAT64;
    return is_complex ? NPY_COMPLEX64 : NPY_FLOAT32;
}

/* As NumPy does, irfft cuts its rows or fills them with zeros to suit n. */
static bool read_values(const struct array_job *array, char *values, spectrad_error *error)
{
    const struct npy_header *input = &array->input;
    struct progress progress = job_progress(array->run);
    FILE *file = array->run->parts[JOB_PART_FILE];
    enum npy_type type = type_of(array, array->params.kind != SPECTRAD_FFT_REAL_FORWARD);
    size_t columns = input->shape[input->axes - 1], each = npy_type_bytes(type);
    if (columns == array->input_columns)
        return npy_read(file, input, type, values, &progress, error);

    g_autofree char *stored = g_try_malloc(input->count * each);
    if (!stored)
        return fail_memory(error);
    bool is_read = npy_read(file, input, type, stored, &progress, error);
    size_t row_bytes = array->input_columns * each, kept = MIN(columns * each, row_bytes);
    for (size_t row = 0; is_read && row < input->count / columns; row++) {
        memcpy(values + row * row_bytes, stored + row * columns * each, kept);
        memset(values + row * row_bytes + kept, 0, row_bytes - kept);
    }

    return is_read;
}

static bool transform(struct array_job *array, struct workspace *workspace, spectrad_error *error)
{
    spectrad_plan_work work;
    if (!fft_work_prepare(workspace, &array->params, array->batching, &work, error))
        return false;
    array->work.cannot_restart = !read_values(array, spectrad_buffer_data(work.input), error);
    if (array->work.cannot_restart ||
        !workspace_run(workspace, array->batching, work, (spectrad_plan_work){0}, error))
        return false;

    array->work.cannot_restart = true;
    struct progress progress = job_progress(array->run);
    enum npy_type type = type_of(array, array->params.kind != SPECTRAD_FFT_REAL_INVERSE);
    return npy_write(array->run->output, type, array->input.axes, array->output_shape,
                     spectrad_buffer_data(work.output), &progress, error);
}

static bool attempt(struct engine_work *work, spectrad_context *context, spectrad_error *error)
{
    struct array_job *array = CONTAINER_OF(work, struct array_job, work);
    CLEANUP(workspace_clear)
    struct workspace workspace = {.work = work, .run = array->run, .context = context};
    return transform(array, &workspace, error);
}

static struct engine_work *make_trial(const struct engine_work *work, const struct job_run *run)
{
    const struct array_job *array = CONTAINER_OF(work, struct array_job, work);
    return fft_work_make_trial(run, &array->params, array->batching);
}

/* The input, the result, and the transform's scratch, which is at most about as large again. */
static uint64_t memory_needed(const struct array_job *array)
{
    uint64_t values = 1;
    for (size_t axis = 0; axis < array->input.axes; axis++)
        values *= MAX(array->input.shape[axis], array->output_shape[axis]);
    const uint32_t *lengths = array->params.lengths;
    uint64_t longest = MAX(lengths[0], MAX(lengths[1], lengths[2]));
    return 3 * values * npy_type_bytes(type_of(array, true)) +
           longest * WORKSPACE_BYTES_PER_LINE_POINT;
}

static bool run_array(const struct job *job, const struct job_run *run, struct job_result *result,
                      spectrad_error *error)
{
    struct array_job array = {.work = {.attempt = attempt, .make_trial = make_trial}, .run = run};
    if (!read_header(&array, error))
        return false;
    result->content_type = file_kind_media_type(FILE_NPY);
    result->blames_options = !check_suits(job, &array.input, error);
    if (result->blames_options || !shape_output(&array, job, error))
        return false;
    array.work.shape = fft_work_shape(&array.params);
    array.work.units = array.batching.items;
    return job_reserve(run, memory_needed(&array), error) && job_compute(run, &array.work, error);
}

#define AT(member) .offset = offsetof(struct array_options, member)

static const struct option_row common_rows[] = {
    {"ndim", &option_count, AT(dimensions), .default_text = "1", .minimum = 1, .maximum = 3,
     .help = "how many of the last axes are transformed"},
    {"norm", &option_word, AT(norm), .default_text = "backward", .words = job_norm_words,
     .help = "which direction is divided by the number of points"},
};
static const struct option_row irfft_rows[] = {
    {"n", &option_count, AT(length), .unset = "2 (m - 1) for m values", .minimum = 1,
     .maximum = JOB_MAX_COUNT, .help = "the last length of the result"},
};
static const struct option_table common_table = {common_rows, COUNT_OF(common_rows)};
static const struct option_table irfft_table = {irfft_rows, COUNT_OF(irfft_rows)};

static const struct job_operation operations[] = {
    [SPECTRAD_FFT_FORWARD] = {"fft", .summary = "as numpy.fft.fftn"},
    [SPECTRAD_FFT_INVERSE] = {"ifft", .summary = "as numpy.fft.ifftn"},
    [SPECTRAD_FFT_REAL_FORWARD] = {"rfft", .summary = "as numpy.fft.rfftn"},
    [SPECTRAD_FFT_REAL_INVERSE] = {"irfft", "as numpy.fft.irfftn", .tables = {&irfft_table}},
};

const struct job_kind array_jobs = {
    .name = "array",
    .operations = operations,
    .operation_count = COUNT_OF(operations),
    .common = &common_table,
    .options_size = sizeof(struct array_options),
    .run = run_array,
};
