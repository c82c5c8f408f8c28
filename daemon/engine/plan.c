/* The spectrad_plan calls of spectrad.h. For each kind of plan, a function resolve_KIND validates
 * the parameters, fills in their defaults and works out the sizes of the buffers. */
#include "base/error.h"
#include "base/macros.h"
#include "engine/plan_shape.h"
#include "engine/taps.h"
#include "engine/validate.h"

#include <math.h>

ASSERT_NO_TAIL_PADDING(spectrad_fft_params, flags);
ASSERT_NO_TAIL_PADDING(spectrad_view_params, flags);
ASSERT_NO_TAIL_PADDING(spectrad_dct_params, reserved);
ASSERT_NO_TAIL_PADDING(spectrad_resample_params, output_rows);
ASSERT_NO_TAIL_PADDING(spectrad_convolve_params, flags);
ASSERT_NO_TAIL_PADDING(spectrad_filter_params, order);

/* Far beyond any memory, and small enough that no sum or product of sizes overflows. */
enum { MAX_LENGTH = 1 << 30 };
static const double max_values = 0x1p40;

static bool check_length(const char *name, uint32_t length, spectrad_error *error)
{
    return (length >= 1 && length <= MAX_LENGTH) ||
           INVALID("%s is %u, but must be from 1 to %d", name, length, MAX_LENGTH);
}

static bool count_bytes(size_t *bytes, double columns, double rows, double count, size_t each,
                        spectrad_error *error)
{
    double values = columns * rows * count;
    if (values > max_values || values * (double)each > (double)PTRDIFF_MAX)
        return fail(error, SPECTRAD_ERROR_LIMIT, "%.3g values are too many for a plan", values);
    *bytes = (size_t)values * each;
    return true;
}

static bool set_input(spectrad_plan *plan, uint32_t width, uint32_t height, uint32_t *planes,
                      spectrad_error *error)
{
    *planes = MAX(*planes, 1);
    return check_length("width", width, error) && check_length("height", height, error) &&
           count_bytes(&plan->info.input_bytes, width, height, *planes, sizeof(float), error);
}

static bool set_output(spectrad_plan *plan, uint32_t width, uint32_t height, uint32_t planes,
                       spectrad_error *error)
{
    plan->info.output_width = width;
    plan->info.output_height = height;
    return check_length("the output's width", width, error) &&
           check_length("the output's height", height, error) &&
           count_bytes(&plan->info.output_bytes, width, height, planes, sizeof(float), error);
}

static bool resolve_white(float *white, spectrad_error *error)
{
    if (*white == 0)
        *white = 255;
    return (*white > 0 && isfinite(*white)) || INVALID("white is %g, but must be above 0", *white);
}

static bool resolve_fft(spectrad_plan *plan, spectrad_error *error)
{
    spectrad_fft_params *params = &plan->params.fft;
    params->batch = MAX(params->batch, 1);
    params->dimensions = MAX(params->dimensions, 1);
    if (params->dimensions > 3)
        return INVALID("dimensions is %u, but must be 1, 2 or 3", params->dimensions);
    if ((unsigned)params->kind > SPECTRAD_FFT_REAL_INVERSE ||
        (unsigned)params->norm > SPECTRAD_NORM_FORWARD ||
        (unsigned)params->precision > SPECTRAD_PRECISION_DOUBLE)
        return INVALID("the transform's kind, norm or precision is unknown");
    for (uint32_t axis = 0; axis < params->dimensions; axis++) {
        if (!check_length("a length", params->lengths[axis], error))
            return false;
    }

    struct fourier_shape shape = fourier_shape_of(params);
    bool halves = params->kind == SPECTRAD_FFT_REAL_FORWARD;
    plan->info.output_width = halves ? shape.lengths[0] / 2 + 1 : shape.lengths[0];
    plan->info.output_height = shape.lengths[1];
    double rows = (double)fourier_rows(&shape), batch = (double)params->batch;
    return params_check_flags(params->flags, 0, error) &&
           count_bytes(&plan->info.input_bytes, (double)fourier_input_columns(&shape), rows, batch,
                       fourier_real_bytes(&shape), error) &&
           count_bytes(&plan->info.output_bytes, (double)fourier_output_columns(&shape), rows,
                       batch, fourier_real_bytes(&shape), error);
}

static bool resolve_view(spectrad_plan *plan, spectrad_error *error)
{
    spectrad_view_params *params = &plan->params.view;
    if ((unsigned)params->view > SPECTRAD_VIEW_REAL_MAGNITUDE)
        return INVALID("%d is not a view", params->view);
    if (!params_check_flags(params->flags, SPECTRAD_VIEW_CENTRED, error) ||
        !resolve_white(&params->white, error) ||
        !set_input(plan, params->width, params->height, &params->planes, error))
        return false;
    if (params->view != SPECTRAD_VIEW_REAL_MAGNITUDE)
        plan->info.input_bytes =
            plan->info.input_bytes / params->width * 2 * (params->width / 2 + 1);
    return set_output(plan, params->width, params->height, params->planes, error);
}

static bool resolve_dct(spectrad_plan *plan, spectrad_error *error)
{
    spectrad_dct_params *params = &plan->params.dct;
    if (params->block == 1 || params->block > 64)
        return INVALID("block is %u, but must be from 2 to 64", params->block);
    uint32_t block = MAX(params->block, 1);
    return params_check_flags(params->flags, SPECTRAD_DCT_INVERSE, error) &&
           params_check_flags(params->reserved, 0, error) &&
           set_input(plan, params->width, params->height, &params->planes, error) &&
           set_output(plan, (uint32_t)round_up(params->width, block),
                      (uint32_t)round_up(params->height, block), params->planes, error);
}

/* Narrows the sizes of the whole picture to those of the strip. */
static bool resolve_strip(spectrad_plan *plan, spectrad_error *error)
{
    spectrad_resample_params *params = &plan->params.resample;
    uint32_t first = params->first_output_row, height = params->output_height;
    if (first >= height || params->output_rows > height - first)
        return INVALID("a strip of %u rows from row %u does not lie within the output's %u",
                       params->output_rows, first, height);
    if (params->output_rows == 0)
        params->output_rows = height - first;
    struct tap_run rows = resampling_input_rows(params);
    plan->info.first_input_row = rows.first;
    plan->info.input_rows = rows.count;
    return set_input(plan, params->width, rows.count, &params->planes, error) &&
           set_output(plan, params->output_width, params->output_rows, params->planes, error);
}

static bool resolve_resample(spectrad_plan *plan, spectrad_error *error)
{
    spectrad_resample_params *params = &plan->params.resample;
    if ((unsigned)params->filter > SPECTRAD_RESAMPLE_NEAREST)
        return INVALID("%d is not a resampling filter", params->filter);
    if (params->flags & SPECTRAD_RESAMPLE_ALPHA && params->planes < 2)
        return INVALID("a picture with alpha needs at least two planes");
    return params_check_flags(params->flags,
                              SPECTRAD_RESAMPLE_LINEAR_LIGHT | SPECTRAD_RESAMPLE_ALPHA, error) &&
           resolve_white(&params->white, error) &&
           set_input(plan, params->width, params->height, &params->planes, error) &&
           set_output(plan, params->output_width, params->output_height, params->planes, error) &&
           resolve_strip(plan, error);
}

static uint32_t convolved_length(spectrad_convolve_mode mode, uint32_t length, uint32_t kernel)
{
    if (mode == SPECTRAD_CONVOLVE_SAME)
        return length;
    return mode == SPECTRAD_CONVOLVE_FULL ? length + kernel - 1 : length - kernel + 1;
}

static bool resolve_convolve(spectrad_plan *plan, spectrad_error *error)
{
    spectrad_convolve_params *params = &plan->params.convolve;
    if ((unsigned)params->mode > SPECTRAD_CONVOLVE_VALID ||
        (unsigned)params->edge > SPECTRAD_EDGE_WRAP)
        return INVALID("the convolution's mode or edge is unknown");
    if (!params_check_flags(params->flags, 0, error) ||
        !set_input(plan, params->width, params->height, &params->planes, error) ||
        !check_length("kernel_width", params->kernel_width, error) ||
        !check_length("kernel_height", params->kernel_height, error))
        return false;
    if (params->mode == SPECTRAD_CONVOLVE_VALID &&
        (params->kernel_width > params->width || params->kernel_height > params->height))
        return INVALID("a kernel of %u by %u leaves nothing valid of a picture of %u by %u",
                       params->kernel_width, params->kernel_height, params->width, params->height);
    return count_bytes(&plan->info.operand_bytes, params->kernel_width, params->kernel_height, 1,
                       sizeof(float), error) &&
           set_output(plan, convolved_length(params->mode, params->width, params->kernel_width),
                      convolved_length(params->mode, params->height, params->kernel_height),
                      params->planes, error);
}

static bool resolve_filter(spectrad_plan *plan, spectrad_error *error)
{
    spectrad_filter_params *params = &plan->params.filter;
    if (params->order == 0)
        params->order = 2;
    if (!(params->lowpass >= 0 && params->highpass >= 0 && params->order > 0 &&
          isfinite(params->lowpass + params->highpass + params->order)))
        return INVALID("lowpass, highpass and order must be finite and not negative");
    if (!params_check_flags(params->flags, SPECTRAD_FILTER_MASK, error) ||
        !set_input(plan, params->width, params->height, &params->planes, error))
        return false;
    if (params->flags & SPECTRAD_FILTER_MASK)
        plan->info.operand_bytes = plan->info.input_bytes / params->planes;
    return set_output(plan, params->width, params->height, params->planes, error);
}

static spectrad_plan *create(spectrad_context *context, enum plan_kind kind, const void *params,
                             size_t params_size, bool (*resolve)(spectrad_plan *, spectrad_error *),
                             spectrad_error *error)
{
    spectrad_plan common = {.context = context, .kind = kind, .info.size = sizeof common.info};
    if (!context_check(context, error) ||
        !params_read(&common.params, params_size, params, error) || !resolve(&common, error))
        return NULL;
    return context->backend->plan_create(&common, error);
}

spectrad_plan *spectrad_plan_fft(spectrad_context *context, const spectrad_fft_params *params,
                                 spectrad_error *error)
{
    return create(context, PLAN_FFT, params, sizeof *params, resolve_fft, error);
}

spectrad_plan *spectrad_plan_view(spectrad_context *context, const spectrad_view_params *params,
                                  spectrad_error *error)
{
    return create(context, PLAN_VIEW, params, sizeof *params, resolve_view, error);
}

spectrad_plan *spectrad_plan_dct(spectrad_context *context, const spectrad_dct_params *params,
                                 spectrad_error *error)
{
    return create(context, PLAN_DCT, params, sizeof *params, resolve_dct, error);
}

spectrad_plan *spectrad_plan_resample(spectrad_context *context,
                                      const spectrad_resample_params *params, spectrad_error *error)
{
    return create(context, PLAN_RESAMPLE, params, sizeof *params, resolve_resample, error);
}

spectrad_plan *spectrad_plan_convolve(spectrad_context *context,
                                      const spectrad_convolve_params *params, spectrad_error *error)
{
    return create(context, PLAN_CONVOLVE, params, sizeof *params, resolve_convolve, error);
}

spectrad_plan *spectrad_plan_filter(spectrad_context *context, const spectrad_filter_params *params,
                                    spectrad_error *error)
{
    return create(context, PLAN_FILTER, params, sizeof *params, resolve_filter, error);
}

void spectrad_plan_destroy(spectrad_plan **handle)
{
    if (!handle || !*handle)
        return;
    spectrad_batch_destroy(&(*handle)->own_batch);
    (*handle)->context->backend->plan_destroy(*handle);
    *handle = NULL;
}

const spectrad_plan_info *spectrad_plan_describe(const spectrad_plan *plan)
{
    return &plan->info;
}

bool spectrad_plan_run(spectrad_plan *plan, spectrad_buffer *input, spectrad_buffer *operand,
                       spectrad_buffer *output, spectrad_error *error)
{
    if (!plan)
        return INVALID("the plan is NULL");
    if (!plan->own_batch && !(plan->own_batch = spectrad_batch_create(plan->context, error)))
        return false;
    spectrad_plan_work work = {
        .size = sizeof work,
        .plan = plan,
        .input = input,
        .operand = operand,
        .output = output,
    };
    return spectrad_batch_add_plan(plan->own_batch, &work, error) &&
           spectrad_batch_submit(plan->own_batch, error) &&
           spectrad_batch_collect(plan->own_batch, SPECTRAD_FOREVER, error);
}
