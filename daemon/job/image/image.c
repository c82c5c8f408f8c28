/* The image job. Once image_prepare has worked out its sizes, this makes the engine's plans,
 * decodes the pixels straight into the engine's buffers, runs the plans, and encodes the result
 * from those buffers. A large picture that shrinks takes the way of resample_strips.h instead. */
#include "base/digest.h"
#include "base/error.h"
#include "base/macros.h"
#include "job/image/image_job.h"
#include "job/image/resample_strips.h"
#include "job/image/spectrum_layout.h"
#include "job/workspace.h"

#include <glib.h>

struct image_pipeline {
    const struct image_job *image;
    struct batching batching;
    spectrad_plan_work main,
        view; /* `view` turns coefficients into a picture; it may have no plan */
};

static uint32_t flag_if(bool condition, uint32_t flag)
{
    return condition ? flag : 0;
}

static struct spectrum_layout layout_of(const struct image_job *image)
{
    bool is_inverse = image->operation == IMAGE_IFFT;
    size_t width = is_inverse ? image->output.width : image->input.width;
    return (struct spectrum_layout){
        .width = width,
        .height = image->input.height,
        .engine_columns = !is_inverse && image->input.is_complex ? width : width / 2 + 1,
        .is_half = image->options->half,
        .is_shifted = image->is_shifted,
    };
}

/* ---- Plans and buffers ---- */

static spectrad_plan *plan_fft(const struct image_job *image, spectrad_context *context,
                               uint32_t planes, spectrad_error *error)
{
    struct spectrum_layout layout = layout_of(image);
    spectrad_fft_params params = {
        .size = sizeof params,
        .batch = planes,
        .dimensions = 2,
        .lengths = {(uint32_t)layout.height, (uint32_t)layout.width},
        .kind = image->input.is_complex ? SPECTRAD_FFT_FORWARD : SPECTRAD_FFT_REAL_FORWARD,
        .norm = image->shows_values ? SPECTRAD_NORM_BACKWARD : image->options->norm,
    };
    if (image->operation == IMAGE_IFFT)
        params.kind = SPECTRAD_FFT_REAL_INVERSE;
    return spectrad_plan_fft(context, &params, error);
}

static spectrad_plan *plan_dct(const struct image_job *image, spectrad_context *context,
                               uint32_t planes, spectrad_error *error)
{
    spectrad_dct_params params = {
        .size = sizeof params,
        .width = (uint32_t)image->input.width,
        .height = (uint32_t)image->input.height,
        .planes = planes,
        .block = (uint32_t)image->options->block,
        .flags = flag_if(image->operation == IMAGE_IDCT, SPECTRAD_DCT_INVERSE),
    };
    return spectrad_plan_dct(context, &params, error);
}

static spectrad_plan *plan_resample(const struct image_job *image, spectrad_context *context,
                                    uint32_t planes, spectrad_error *error)
{
    spectrad_resample_params params = image_resample_params(image);
    params.planes = planes;
    return spectrad_plan_resample(context, &params, error);
}

static spectrad_plan *plan_convolve(const struct image_job *image, spectrad_context *context,
                                    uint32_t planes, spectrad_error *error)
{
    spectrad_convolve_params params = {
        .size = sizeof params,
        .width = (uint32_t)image->input.width,
        .height = (uint32_t)image->input.height,
        .planes = planes,
        .kernel_width = (uint32_t)image->across.length,
        .kernel_height = (uint32_t)image->down.length,
        .mode = image->options->mode,
        .edge = image->options->edge,
    };
    return spectrad_plan_convolve(context, &params, error);
}

static spectrad_plan *plan_filter(const struct image_job *image, spectrad_context *context,
                                  uint32_t planes, spectrad_error *error)
{
    spectrad_filter_params params = {
        .size = sizeof params,
        .width = (uint32_t)image->input.width,
        .height = (uint32_t)image->input.height,
        .planes = planes,
        .flags = flag_if(image->operand.width > 0, SPECTRAD_FILTER_MASK),
        .lowpass = image->options->lowpass,
        .highpass = image->options->highpass,
        .order = image->options->order,
    };
    return spectrad_plan_filter(context, &params, error);
}

static spectrad_plan *plan_view(const struct image_job *image, spectrad_context *context,
                                spectrad_error *error)
{
    spectrad_view_params params = {
        .size = sizeof params,
        .width = (uint32_t)image->output.width,
        .height = (uint32_t)image->output.height,
        .planes = image->planes,
        .view = image->operation == IMAGE_DCT ? SPECTRAD_VIEW_REAL_MAGNITUDE : image->options->view,
        .white = white_of(image->output.depth),
        .flags = flag_if(image->is_shifted, SPECTRAD_VIEW_CENTRED),
    };
    return spectrad_plan_view(context, &params, error);
}

static bool make_plans(struct image_pipeline *pipeline, struct workspace *workspace,
                       spectrad_error *error)
{
    typedef spectrad_plan *planner(const struct image_job *, spectrad_context *, uint32_t,
                                   spectrad_error *);
    static planner *const planners[] = {
        [IMAGE_FFT] = plan_fft,           [IMAGE_IFFT] = plan_fft,
        [IMAGE_DCT] = plan_dct,           [IMAGE_IDCT] = plan_dct,
        [IMAGE_RESAMPLE] = plan_resample, [IMAGE_CONVOLVE] = plan_convolve,
        [IMAGE_FILTER] = plan_filter,
    };
    const struct image_job *image = pipeline->image;
    pipeline->batching =
        batching_of(image->planes, MAX(image->input.width * image->input.height,
                                       image->output.width * image->output.height));
    if (image->operation == IMAGE_RESAMPLE && image->input.has_alpha)
        pipeline->batching.items_per_batch = image->planes; /* the colours are weighted by alpha */
    uint32_t planes = (uint32_t)pipeline->batching.items_per_batch;
    pipeline->main.plan = workspace_keep(
        workspace, planners[image->operation](image, workspace->context, planes, error));
    if (!pipeline->main.plan || !image->shows_values)
        return pipeline->main.plan != NULL;
    pipeline->view.plan = workspace_keep(workspace, plan_view(image, workspace->context, error));
    return pipeline->view.plan != NULL;
}

static bool make_buffers(struct image_pipeline *pipeline, struct workspace *workspace,
                         spectrad_error *error)
{
    spectrad_plan_work *work = &pipeline->main, *view = &pipeline->view;
    const spectrad_plan_info *info = spectrad_plan_describe(work->plan);
    size_t plane_bytes = info->input_bytes / pipeline->batching.items_per_batch;
    work->input = workspace_buffer(workspace, plane_bytes * pipeline->image->input.channels,
                                   SPECTRAD_MEMORY_HOST, error);
    if (!work->input)
        return false;
    work->output =
        workspace_buffer(workspace, batching_total_bytes(pipeline->batching, info->output_bytes),
                         view->plan ? SPECTRAD_MEMORY_DEVICE : SPECTRAD_MEMORY_HOST, error);
    if (!work->output)
        return false;
    if (info->operand_bytes) {
        work->operand =
            workspace_buffer(workspace, info->operand_bytes, SPECTRAD_MEMORY_HOST, error);
        return work->operand != NULL;
    }
    if (!view->plan)
        return true;
    view->input = work->output;
    view->output = workspace_buffer(workspace, spectrad_plan_describe(view->plan)->output_bytes,
                                    SPECTRAD_MEMORY_HOST, error);
    return view->output != NULL;
}

/* ---- Pixels in and out ---- */

static bool read_picture(const struct image_job *image, float *planes, spectrad_error *error)
{
    struct picture_target target = image_picture_target(image, planes);
    return image_read_part(image, JOB_PART_FILE, &target, error);
}

static bool read_spectrum(const struct image_job *image, float *planes, spectrad_error *error)
{
    struct spectrum_layout layout = layout_of(image);
    if (layout.is_half && !layout.is_shifted)
        return read_picture(image, planes, error);
    size_t stored_floats = 2 * image->input.width * layout.height;
    size_t folded_floats = 2 * layout.engine_columns * layout.height;
    g_autofree float *stored = g_try_new(float, stored_floats * image->planes);
    if (!stored)
        return fail_memory(error);
    bool is_read = read_picture(image, stored, error);
    for (size_t plane = 0; is_read && plane < image->planes; plane++)
        spectrum_fold(&layout, stored + plane * stored_floats, planes + plane * folded_floats);
    return is_read;
}

static bool read_inputs(const struct image_pipeline *pipeline, spectrad_error *error)
{
    const struct image_job *image = pipeline->image;
    const spectrad_plan_work *work = &pipeline->main;
    if (work->operand && !image_operand_fill(image, spectrad_buffer_data(work->operand), error))
        return false;
    float *planes = spectrad_buffer_data(work->input);
    return image->operation == IMAGE_IFFT ? read_spectrum(image, planes, error)
                                          : read_picture(image, planes, error);
}

static const float *output_row(void *user, unsigned channel, size_t row, float *scratch)
{
    const struct image_pipeline *pipeline = user;
    const struct image_job *image = pipeline->image;
    const spectrad_plan_work *last = pipeline->view.plan ? &pipeline->view : &pipeline->main;
    const spectrad_plan_info *info = spectrad_plan_describe(last->plan);
    size_t width = info->output_width, plane_values = width * info->output_height;
    const float *planes =
        spectrad_buffer_data(channel < image->planes ? last->output : pipeline->main.input);
    if (!image->output.is_complex)
        return planes + channel * plane_values + row * width;
    struct spectrum_layout layout = layout_of(image);
    return spectrum_file_row(&layout, planes + 2 * plane_values * channel, row, scratch);
}

static bool write_result(struct image_job *image, struct picture_rows rows, spectrad_error *error)
{
    image->work.cannot_restart = true;
    struct progress progress = job_progress(image->run);
    return picture_write_rows(image->run->output, &image->output, &rows, &progress, error);
}

struct packed_planes {
    const float *values;
    size_t width, height;
};

// NOLINTNEXTLINE(readability-non-const-parameter): the type is picture_rows's
static const float *packed_row(void *user, unsigned channel, size_t row, float *scratch)
{
    (void)scratch;
    const struct packed_planes *planes = user;
    return planes->values + (channel * planes->height + row) * planes->width;
}

static bool transform_in_strips(struct image_job *image, struct workspace *workspace,
                                spectrad_error *error)
{
    g_autofree float *values = resample_strips_run(image, workspace->context, error);
    struct packed_planes result = {values, image->output.width, image->output.height};
    return values && write_result(image, (struct picture_rows){packed_row, &result}, error);
}

static bool transform(struct image_job *image, struct workspace *workspace, spectrad_error *error)
{
    if (resample_strips_suit(image))
        return transform_in_strips(image, workspace, error);
    struct image_pipeline pipeline = {.image = image};
    if (!make_plans(&pipeline, workspace, error) || !make_buffers(&pipeline, workspace, error))
        return false;
    image->work.cannot_restart = !read_inputs(&pipeline, error);
    return !image->work.cannot_restart &&
           workspace_run(workspace, pipeline.batching, pipeline.main, pipeline.view, error) &&
           write_result(image, (struct picture_rows){output_row, &pipeline}, error);
}

/* ---- A trial: the job's plans and buffers, with no pixels ---- */

struct image_trial {
    struct image_job image;
    struct image_options options;
};

static bool attempt_trial(struct engine_work *work, spectrad_context *context,
                          spectrad_error *error)
{
    const struct image_job *image = CONTAINER_OF(work, struct image_job, work);
    CLEANUP(workspace_clear)
    struct workspace workspace = {.work = work, .run = image->run, .context = context};
    struct image_pipeline pipeline = {.image = image};
    return make_plans(&pipeline, &workspace, error) && make_buffers(&pipeline, &workspace, error) &&
           workspace_run(&workspace, pipeline.batching, pipeline.main, pipeline.view, error);
}

static void destroy_trial(struct engine_work *work)
{
    g_free(CONTAINER_OF(work, struct image_trial, image.work));
}

static struct engine_work *make_trial(const struct engine_work *work, const struct job_run *run)
{
    const struct image_job *model = CONTAINER_OF(work, struct image_job, work);
    struct image_trial *trial = g_new(struct image_trial, 1);
    *trial = (struct image_trial){*model, *model->options};
    trial->image.work =
        (struct engine_work){.attempt = attempt_trial, .destroy = destroy_trial, .units = 1};
    trial->image.job = NULL;
    trial->image.run = run;
    trial->image.options = &trial->options;
    return &trial->image.work;
}

/* Resampling gets no trial: a GPU takes longer to fetch a picture than the CPU to resample it. */
static void describe_work(struct image_job *image)
{
    const uint64_t words[] = {
        image->operation,   image->input.width,  image->input.height,   image->input.is_complex,
        image->planes,      image->output.width, image->output.height,  image->across.length,
        image->down.length, image->shows_values, image->options->block, image->options->mode,
    };
    image->work.shape = digest_of_words(words, COUNT_OF(words));
    image->work.units = 1;
    image->work.make_trial = image->operation == IMAGE_RESAMPLE ? NULL : make_trial;
}

/* ---- The job ---- */

static bool read_profile(const struct image_job *image, struct colour_profile *profile,
                         spectrad_error *error)
{
    struct picture_reader *reader = picture_reader_open(image->run->parts[JOB_PART_FILE], error);
    bool is_read = reader && picture_reader_read_profile(reader, profile, error);
    picture_reader_destroy(&reader);
    return is_read;
}

/* Gives the result the input's colour profile, unless it holds coefficients or is an array. */
static bool keep_colours(struct image_job *image, spectrad_error *error)
{
    bool is_same_picture = image->operation == IMAGE_RESAMPLE ||
                           image->operation == IMAGE_CONVOLVE || image->operation == IMAGE_FILTER;
    if (!is_same_picture || image->output.kind == FILE_NPY)
        return true;
    image->output.profile = &image->output_profile;
    return read_profile(image, &image->profile, error) &&
           colour_profile_adapt(&image->profile, image->output.kind, image->output.channels < 3,
                                &image->output_profile, error);
}

static bool attempt(struct engine_work *work, spectrad_context *context, spectrad_error *error)
{
    struct image_job *image = CONTAINER_OF(work, struct image_job, work);
    CLEANUP(workspace_clear)
    struct workspace workspace = {.work = work, .run = image->run, .context = context};
    return transform(image, &workspace, error);
}

static uint64_t pixels_of(const struct picture_header *header)
{
    return (uint64_t)header->width * header->height;
}

/* The input, the result and the operand as floats; the transform's scratch, which is about two
 * planes of the largest of them; and what a decoder holds. */
static uint64_t memory_needed(const struct image_job *image)
{
    uint64_t input = pixels_of(&image->input) * (image->input.is_complex ? 2 : 1);
    uint64_t output =
        (uint64_t)image->output.width * image->output.height * (image->output.is_complex ? 2 : 1);
    uint64_t plane = MAX(input, output);
    if (image->operation == IMAGE_CONVOLVE)
        plane = (uint64_t)(image->input.width + image->across.length) *
                (image->input.height + image->down.length);
    uint64_t operand = image->across.length * image->down.length;
    if (image->run->parts[JOB_PART_KERNEL])
        operand += pixels_of(&image->operand);
    uint64_t longest = MAX(MAX(image->input.width, image->input.height),
                           MAX(image->output.width, image->output.height));
    return sizeof(float) * ((input + output) * image->input.channels + operand + 2 * plane) +
           longest * WORKSPACE_BYTES_PER_LINE_POINT +
           MAX(image->input.decoder_bytes, image->operand.decoder_bytes);
}

static bool run_image(const struct job *job, const struct job_run *run, struct job_result *result,
                      spectrad_error *error)
{
    struct image_job image = {
        .work.attempt = attempt,
        .job = job,
        .run = run,
        .options = job_options(job),
        .operation = (enum image_operation)job_operation_index(job),
    };
    if (!image_prepare(&image, result, error))
        return false;
    describe_work(&image);
    bool is_done = job_reserve(run, memory_needed(&image), error) && keep_colours(&image, error) &&
                   job_compute(run, &image.work, error);
    colour_profile_clear(&image.profile);
    colour_profile_clear(&image.output_profile);
    return is_done;
}

const struct job_kind image_jobs = {
    .name = "image",
    .operations = image_operations,
    .operation_count = IMAGE_OPERATION_COUNT,
    .common = &image_common_options,
    .options_size = sizeof(struct image_options),
    .check = image_check_options,
    .run = run_image,
};
