/* FFTs of arrays, and DCTs of whole planes, on Vulkan. The arrays are taken in chunks that fit the
 * device. Where it can, VkFFT goes straight from the input to the output. Otherwise it works in
 * scratch memory, with a copy before and after. One of the copies also scales. */
#include "engine/vulkan/plan.h"

#include "base/macros.h"
#include "engine/vulkan/checked_fft.h"

enum { COPY };
enum { RESULT, INPUT };

/* Enough arrays to fill a GPU. More would only need more scratch. */
static const uint64_t most_chunk_bytes = 256 * MIB;

struct gpu_fourier_plan {
    struct gpu_plan common;
    struct checked_fft *chunk, *rest; /* `rest` may be NULL */
    uint64_t arrays;
    double scale;
    double first_row_gain, first_column_gain; /* of a DCT */
};

static struct fourier_shape read_params(struct gpu_fourier_plan *plan)
{
    const spectrad_plan *common = &plan->common.common;
    if (common->kind == PLAN_FFT) {
        plan->arrays = common->params.fft.batch;
        plan->scale = fft_scale(&common->params.fft);
        return fourier_shape_of(&common->params.fft);
    }
    const spectrad_dct_params *params = &common->params.dct;
    bool inverse = params->flags & SPECTRAD_DCT_INVERSE;
    struct dct_gains across = dct_axis_gains(params->width, inverse);
    struct dct_gains down = dct_axis_gains(params->height, inverse);
    plan->arrays = params->planes;
    plan->scale = across.all * down.all;
    plan->first_column_gain = across.first;
    plan->first_row_gain = down.first;
    return (struct fourier_shape){
        .kind = inverse ? FOURIER_IDCT : FOURIER_DCT,
        .lengths = {params->width, params->height, 1},
        .batch = 1,
    };
}

static uint32_t choose_chunk(const struct gpu_fourier_plan *plan, uint64_t array_bytes)
{
    const struct gpu *gpu = plan->common.gpu;
    /* A quarter of a binding, because VkFFT pads some sizes so much in a buffer of its own. */
    uint64_t room = MIN(MIN(most_chunk_bytes, gpu->max_binding_bytes / 4), gpu->room_bytes / 8);
    uint64_t fit = MAX(1, room / array_bytes);
    if (plan->arrays <= fit)
        return (uint32_t)plan->arrays;
    return (uint32_t)(fit < 64 ? fit : fit / 64 * 64); /* so that every chunk is aligned */
}

static bool init(struct gpu_plan *common, spectrad_error *error)
{
    struct gpu_fourier_plan *plan = (struct gpu_fourier_plan *)common;
    struct fft_recipe recipe = {.shape = read_params(plan)};
    recipe.out_of_place = fft_can_be_out_of_place(&recipe.shape);
    recipe.shape.batch = choose_chunk(plan, fft_result_bytes(&recipe.shape));
    if (!recipe.out_of_place)
        common->scratch_bytes[RESULT] = fft_result_bytes(&recipe.shape);
    if (!(plan->chunk = checked_fft_take(common->gpu, &recipe, error)))
        return false;

    recipe.shape.batch = (uint32_t)(plan->arrays % recipe.shape.batch);
    if (recipe.shape.batch > 0 && !(plan->rest = checked_fft_take(common->gpu, &recipe, error)))
        return false;
    const struct shader *copy = recipe.shape.is_double ? &copy_doubles_shader : &copy_floats_shader;
    return plan_take_shader(common, COPY, copy, error);
}

static void clear(struct gpu_plan *common)
{
    struct gpu_fourier_plan *plan = (struct gpu_fourier_plan *)common;
    checked_fft_return(&plan->chunk);
    checked_fft_return(&plan->rest);
}

static uint64_t chunk_bytes(const struct gpu_fourier_plan *plan, struct block_slice all)
{
    return all.bytes / plan->arrays * plan->chunk->recipe.shape.batch;
}

/* Whether VkFFT can use every chunk of the caller's buffer where it lies. */
static bool is_direct(const struct gpu_fourier_plan *plan, const struct plan_run *run,
                      struct block_slice all)
{
    struct block_slice second = {all.block, all.offset + chunk_bytes(plan, all), 0};
    return plan->chunk->recipe.out_of_place && slice_lead_bytes(run->recorder, all) == 0 &&
           (chunk_bytes(plan, all) == all.bytes || slice_lead_bytes(run->recorder, second) == 0);
}

static void add_scratch(const struct gpu_plan *common, const struct plan_run *run, uint64_t *bytes)
{
    const struct gpu_fourier_plan *plan = (const struct gpu_fourier_plan *)common;
    if (!plan->chunk->recipe.out_of_place)
        return;
    if (!is_direct(plan, run, run->input))
        bytes[INPUT] = chunk_bytes(plan, run->input);
    if (!is_direct(plan, run, run->output))
        bytes[RESULT] = chunk_bytes(plan, run->output);
}

/* Records the copy before or after the transform, unless it would neither move nor scale. */
static void record_side(const struct gpu_fourier_plan *plan, struct command_recorder *recorder,
                        const struct fourier_shape *shape, struct row_copy copy, bool scales)
{
    copy.pipeline = plan->common.pipelines[COPY];
    copy.real_bytes = fourier_real_bytes(shape);
    copy.rows = fourier_rows(shape) * shape->batch;
    copy.scale = scales ? plan->scale : 1;
    if (scales && shape->kind >= FOURIER_DCT) {
        copy.plane_rows = shape->lengths[1];
        copy.first_row_gain = plan->first_row_gain;
        copy.first_column_gain = plan->first_column_gain;
    }
    bool moves = copy.source.slice.block != copy.target.slice.block;
    if (moves || copy.scale != 1)
        record_row_copy(recorder, &copy);
}

static void record_chunk(const struct gpu_fourier_plan *plan, const struct plan_run *run,
                         const struct checked_fft *checked, struct block_slice input,
                         struct block_slice output)
{
    const struct fourier_shape *shape = &checked->recipe.shape;
    uint64_t in = fourier_input_columns(shape), out = fourier_output_columns(shape);
    uint64_t pitch = fft_pitch(shape);
    struct block_slice result =
        is_direct(plan, run, run->output) ? output : whole_block(&run->scratch[RESULT]);
    struct row_layout start = {result, pitch, pitch};
    if (checked->recipe.out_of_place)
        start = (struct row_layout){
            is_direct(plan, run, run->input) ? input : whole_block(&run->scratch[INPUT]), in, in};

    bool scales_first = shape->kind == FOURIER_IDCT || shape->kind == FOURIER_REAL_INVERSE;
    record_side(plan, run->recorder, shape,
                (struct row_copy){.source = {input, in, in}, .target = start}, scales_first);
    fft_record(checked->fft, run->recorder, start.slice, result);
    record_side(plan, run->recorder, shape,
                (struct row_copy){.source = {result, pitch, out}, .target = {output, out, out}},
                !scales_first);
}

static void record(const struct gpu_plan *common, const struct plan_run *run)
{
    const struct gpu_fourier_plan *plan = (const struct gpu_fourier_plan *)common;
    uint64_t chunk = plan->chunk->recipe.shape.batch;
    struct block_slice input = run->input, output = run->output;
    for (uint64_t done = 0; done < plan->arrays; done += chunk) {
        record_chunk(plan, run, plan->arrays - done < chunk ? plan->rest : plan->chunk, input,
                     output);
        input.offset += chunk_bytes(plan, run->input);
        output.offset += chunk_bytes(plan, run->output);
    }
}

const struct gpu_operation fourier_operation = {
    .size = sizeof(struct gpu_fourier_plan),
    .init = init,
    .clear = clear,
    .add_scratch = add_scratch,
    .record = record,
};
