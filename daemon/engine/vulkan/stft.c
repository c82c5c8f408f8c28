#include "engine/vulkan/stft.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/stft_shape.h"
#include "engine/vulkan/bands.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/planes.h"
#include "engine/vulkan/transform.h"

#include <float.h>
#include <stdlib.h>

/* ---- Creating an analysis, and sizing its work to the device --------------------------------- */

struct gpu_stft {
    spectrad_stft common;
    struct transform *transform;
    struct plane_stage planes;                     /* skipped if its pipeline is NULL */
    struct gpu_pipeline *average, *merge, *encode; /* NULL where the stage is skipped */
    struct band_stage bands;                       /* skipped if its pipeline is NULL */
    struct gpu_pipeline *cross;                    /* takes the place of the bands, or NULL */
    struct band_pieces pieces; /* takes their place too, if the transform makes the bands */
    uint32_t run_frames;       /* that the transform merges; 1 if it does not */
    struct block average_state;
    struct block carry;  /* the totals of the unfinished group, twice: see carry_bytes */
    uint32_t carry_side; /* which of the two was written last */
};

static const uint64_t max_scratch_bytes = 64 * MIB;

/* Longer runs would save little more memory traffic, and leave too few to fill a GPU. */
enum { MAX_RUN_FRAMES = 16 };

/* The form of the values that the last stage before encoding writes. */
static enum value_form stft_final_form(const struct stft_shape *shape)
{
    switch (shape->params.unit) {
    case SPECTRAD_UNIT_AMPLITUDE:
        return FORM_AMPLITUDE;
    case SPECTRAD_UNIT_COMPLEX:
    case SPECTRAD_UNIT_CROSS:
        return FORM_COMPLEX;
    case SPECTRAD_UNIT_POWER:
        return FORM_POWER;
    default:
        return FORM_DECIBELS;
    }
}

/* What the transform writes for one run. */
static uint64_t transformed_floats(const struct gpu_stft *stft)
{
    const struct stft_shape *shape = &stft->common.shape;
    return stft->pieces.counts.pieces ? stft_frame_floats(shape) : stft_spectrum_floats(shape);
}

/* The most that any stage writes for one run. */
static uint64_t run_float_bytes(const struct gpu_stft *stft)
{
    const struct stft_shape *shape = &stft->common.shape;
    uint64_t sections = (uint64_t)shape->channels * stft->bands.section_count;
    return MAX(MAX(transformed_floats(stft), stft_frame_floats(shape)), sections) * sizeof(float);
}

/* Four floats a value: each sum is kept with its rounding error, and the carry has two sides, of
 * which a dispatch reads one and writes the other. */
static uint64_t carry_bytes(const struct stft_shape *shape)
{
    return shape->params.group_frames > 1 ? 4 * sizeof(float) * stft_frame_floats(shape) : 0;
}

static uint64_t average_bytes(const struct stft_shape *shape)
{
    return shape->params.average_frames > 0 ? 2 * sizeof(float) * stft_spectrum_floats(shape) : 0;
}

/* Work is split between frames, so one frame has to fit. */
static bool check_frame_fits(const struct gpu_stft *stft, size_t stride, spectrad_error *error)
{
    const struct stft_shape *shape = &stft->common.shape;
    uint64_t bytes = MAX(MAX(stft_span_bytes(shape, 1, stride), run_float_bytes(stft)),
                         MAX(carry_bytes(shape), average_bytes(shape)));
    bytes = MAX(bytes, MAX(planes_bytes(shape, 1), reassigned_spectra_bytes(shape)));
    return gpu_check_binding(gpu_of(stft->common.context), bytes, false,
                             "one frame of all these channels", error);
}

/* Creates a stage and the block for its state. With no `state_bytes`, the stage is not needed. */
static bool create_stateful(struct gpu *gpu, const struct pipeline_recipe *recipe,
                            uint64_t state_bytes, struct gpu_pipeline **pipeline,
                            struct block *state, spectrad_error *error)
{
    return state_bytes == 0 || (block_create(gpu, state, BLOCK_DEVICE, state_bytes, error) &&
                                (*pipeline = pipeline_take(gpu, recipe, error)));
}

static const struct transform_kind *choose_transform(const struct gpu *gpu, uint32_t fft_size)
{
    bool may_fuse = !(gpu->common.params.flags & SPECTRAD_CONTEXT_ALWAYS_VKFFT);
    return may_fuse && fused_supports(gpu, fft_size) ? &fused_transform : &vkfft_transform;
}

/* Leaves bands and merging to the transform, as far as it offers and the order of stages allows. */
static bool take_offer(struct gpu *gpu, struct gpu_stft *stft, spectrad_error *error)
{
    const struct stft_shape *shape = &stft->common.shape;
    const spectrad_stft_params *params = &shape->params;
    const struct transform_kind *kind = choose_transform(gpu, params->fft_size);
    stft->run_frames = 1;
    if (!kind->offer || stft_keeps_phase(shape) || shape->reassignment || average_bytes(shape) > 0)
        return true;
    struct transform_offer offer = kind->offer(gpu, params->fft_size);
    /* Runs are merged before bands are made, which is the same for two maxima or two sums. */
    bool commutes = !shape->bands || (params->band_rule == SPECTRAD_BANDS_MAX) ==
                                         (params->merge == SPECTRAD_MERGE_MAX);
    if (offer.merges_runs && commutes) {
        uint64_t runs = (params->group_frames - 1) / MAX_RUN_FRAMES + 1;
        stft->run_frames = (uint32_t)((params->group_frames - 1) / runs + 1);
    }
    uint64_t pieces = count_pieces(shape);
    return pieces == 0 || pieces > offer.pieces ||
           band_pieces_init(&stft->pieces, gpu, shape, error);
}

static bool create_transform(struct gpu *gpu, struct gpu_stft *stft, spectrad_error *error)
{
    const struct stft_shape *shape = &stft->common.shape;
    enum value_form form = stft_final_form(shape);
    struct transform_recipe recipe = {
        .shape = shape,
        .format = planes_format(shape),
        .form = form != FORM_COMPLEX && (stft->bands.pipeline || stft->merge) ? FORM_POWER : form,
        .pieces = stft->pieces.counts.pieces ? &stft->pieces : NULL,
        .merges_runs = stft->run_frames > 1,
        .inner = choose_transform(gpu, shape->params.fft_size),
    };
    stft->common.info.transform = recipe.inner->name;
    stft->transform =
        (shape->reassignment ? &reassigned_transform : recipe.inner)->create(gpu, &recipe, error);
    return stft->transform;
}

enum { MERGE_LOADS = 8 };

/* An invocation of merge.comp loads several runs at once, or columns if a group has few runs. */
static uint32_t merged_columns(const struct gpu_stft *stft)
{
    return stft->common.shape.params.group_frames / stft->run_frames < MERGE_LOADS ? MERGE_LOADS
                                                                                   : 1;
}

static bool create_stages(struct gpu *gpu, struct gpu_stft *stft, spectrad_error *error)
{
    const struct stft_shape *shape = &stft->common.shape;
    struct pipeline_recipe average = {.shader = &average_shader};
    struct pipeline_recipe merge = {
        &merge_shader, {merged_columns(stft), merged_columns(stft) > 1 ? 1 : MERGE_LOADS}};
    struct pipeline_recipe encode = {.shader = &encode_shader};
    struct pipeline_recipe cross = {.shader = &cross_shader};
    bool encodes = shape->params.encoding == SPECTRAD_ENCODING_U8;
    /* The average gives power. If no merge follows to convert that to the unit, the bands' stage
     * does. */
    bool needs_bands = shape->power_gains || shape->bands || shape->values != shape->bins ||
                       (average_bytes(shape) > 0 && carry_bytes(shape) == 0);
    return check_frame_fits(stft, stft_packed_stride(shape), error) &&
           plane_stage_init(&stft->planes, gpu, shape, error) &&
           create_stateful(gpu, &average, average_bytes(shape), &stft->average,
                           &stft->average_state, error) &&
           (!stft_crosses(shape) || (stft->cross = pipeline_take(gpu, &cross, error))) &&
           (!needs_bands || stft->cross || stft->pieces.counts.pieces ||
            band_stage_init(&stft->bands, gpu, shape, error)) &&
           create_stateful(gpu, &merge, carry_bytes(shape), &stft->merge, &stft->carry, error) &&
           (!encodes || (stft->encode = pipeline_take(gpu, &encode, error))) &&
           create_transform(gpu, stft, error);
}

spectrad_stft *vulkan_stft_create(const spectrad_stft *common, spectrad_error *error)
{
    struct gpu *gpu = gpu_of(common->context);
    struct gpu_stft *stft = calloc(1, sizeof *stft);
    if (!stft) {
        fail_memory(error);
        return NULL;
    }
    stft->common = *common;
    if (!take_offer(gpu, stft, error) || !create_stages(gpu, stft, error)) {
        vulkan_stft_destroy(&stft->common);
        return NULL;
    }
    return &stft->common;
}

void vulkan_stft_destroy(spectrad_stft *common)
{
    struct gpu_stft *stft = (struct gpu_stft *)common;
    if (stft->transform)
        stft->transform->kind->destroy(stft->transform);
    plane_stage_clear(&stft->planes, gpu_of(common->context));
    pipeline_return(&stft->average);
    pipeline_return(&stft->cross);
    pipeline_return(&stft->merge);
    pipeline_return(&stft->encode);
    band_stage_clear(&stft->bands, gpu_of(common->context));
    block_destroy(gpu_of(common->context), &stft->average_state);
    block_destroy(gpu_of(common->context), &stft->carry);
    block_destroy(gpu_of(common->context), &stft->pieces.table);
    free(stft);
}

/* Counts the passes from the transform on. All but the last write to scratch. */
static unsigned stage_count(const struct gpu_stft *stft)
{
    return 1 + !!stft->average + !!stft->bands.section_count + !!stft->bands.pipeline +
           !!stft->cross + !!stft->merge + !!stft->encode;
}

/* Rounded down, so that dividing by it never gives too few runs. */
static uint64_t mean_run_frames(const struct gpu_stft *stft)
{
    uint64_t group = stft->common.shape.params.group_frames;
    return group / ((group - 1) / stft->run_frames + 1);
}

/* Frames that begin within a group may make one more. */
static uint64_t most_runs(const struct gpu_stft *stft, uint64_t frames)
{
    return MIN(frames, divide_up(frames, mean_run_frames(stft)) + 1);
}

/* The most frames that pass through the stages together, by the device's limits and the budget. */
static uint32_t stft_chunk_frames(const struct gpu_stft *stft, size_t stride)
{
    const struct gpu *gpu = gpu_of(stft->common.context);
    uint64_t scratch_bytes =
        MIN(MIN(max_scratch_bytes, gpu->max_binding_bytes), gpu->room_bytes / 16);

    uint64_t samples = gpu->max_binding_bytes / stride;
    uint64_t value_bytes = stage_count(stft) > 1 ? scratch_bytes : gpu->max_binding_bytes;
    uint64_t runs = MAX(value_bytes / MAX(run_float_bytes(stft), 1), 1);
    uint64_t frames = MAX(runs, (runs - 1) * mean_run_frames(stft));
    frames = MIN(frames, stft_frames_within(&stft->common.shape, samples));
    frames = MIN(frames, planes_frames_within(&stft->common.shape, scratch_bytes));
    if (stft->common.shape.reassignment)
        frames = MIN(frames, scratch_bytes / reassigned_spectra_bytes(&stft->common.shape));
    return (uint32_t)MAX(stft->merge || stft->average ? MIN(frames, MAX_SHADER_LOOPS) : frames, 1);
}

static uint64_t rows_of_chunk(const struct gpu_stft *stft, uint32_t frames)
{
    const struct stft_shape *shape = &stft->common.shape;
    uint64_t chunk_frames = MIN(frames, stft_chunk_frames(stft, stft_packed_stride(shape)));
    return chunk_frames * shape->channels;
}

bool vulkan_stft_prepare(spectrad_stft *common, uint32_t frames, spectrad_error *error)
{
    struct gpu_stft *stft = (struct gpu_stft *)common;
    const struct transform_kind *kind = stft->transform->kind;
    return !kind->prepare || kind->prepare(stft->transform, rows_of_chunk(stft, frames), error);
}

bool vulkan_stft_is_prepared(const spectrad_stft *common, uint32_t frames)
{
    const struct gpu_stft *stft = (const struct gpu_stft *)common;
    const struct transform_kind *kind = stft->transform->kind;
    return !kind->is_prepared || kind->is_prepared(stft->transform, rows_of_chunk(stft, frames));
}

bool stft_reserve(const struct stft_task *task, struct stft_scratch *scratch, spectrad_error *error)
{
    const struct gpu_stft *stft = (const struct gpu_stft *)task->work.stft;
    struct gpu *gpu = gpu_of(stft->common.context);
    const struct stft_shape *shape = &stft->common.shape;
    size_t stride = task->work.input_stride;
    uint64_t frames = MAX(1, MIN(task->work.frame_count, stft_chunk_frames(stft, stride)));
    uint64_t planes = planes_bytes(shape, frames);
    uint64_t between = most_runs(stft, frames) * run_float_bytes(stft);
    unsigned stages = stage_count(stft);
    return check_frame_fits(stft, stride, error) &&
           block_grow(gpu, &scratch->spectra, frames * reassigned_spectra_bytes(shape), error) &&
           block_grow(gpu, &scratch->sides[0], stages > 1 ? between : 0, error) &&
           block_grow(gpu, &scratch->sides[1], MAX(planes, stages > 2 ? between : 0), error);
}

void stft_scratch_destroy(struct gpu *gpu, struct stft_scratch *scratch)
{
    block_destroy(gpu, &scratch->sides[0]);
    block_destroy(gpu, &scratch->sides[1]);
    block_destroy(gpu, &scratch->spectra);
}

/* ---- Recording a task ------------------------------------------------------------------------ */

/* As many frames of a task as can pass through the stages together. */
struct stft_chunk {
    struct gpu_stft *stft;
    const struct stft_shape *shape;
    struct command_recorder *recorder;
    const struct stft_scratch *scratch;
    unsigned stages_done;
    uint32_t frames;
    struct runs runs;
    uint32_t run_count; /* the stages after the transform see each run as a frame */
    bool has_average;
    uint64_t carried_frames;
    uint32_t output_frames;
    bool leaves_a_group; /* unfinished */
    struct block_slice samples, output;
    uint32_t stride;
};

/* Where the next stage writes so many floats: the output if it is the last, or else scratch. */
static struct block_slice next_target(struct stft_chunk *chunk, bool is_last, uint64_t floats)
{
    if (is_last)
        return chunk->output;
    return (struct block_slice){&chunk->scratch->sides[chunk->stages_done++ % 2], 0,
                                floats * sizeof(float)};
}

static void record_transform(const struct stft_chunk *chunk, struct block_slice values)
{
    struct transform_chunk frames = {
        .samples = chunk->samples,
        .stride = chunk->stride,
        /* This overflows only for a hop so long that a chunk has one frame, which does not use
         * it. */
        .hop_bytes = (uint32_t)(chunk->shape->params.hop_samples * chunk->stride),
        .plane_bytes = (uint32_t)spectrad_sample_bytes(chunk->shape->params.sample_format),
        .frames = chunk->frames,
        .runs = chunk->runs,
        .values = values,
        .spectra = &chunk->scratch->spectra,
    };
    if (chunk->stft->planes.pipeline)
        plane_stage_record(&chunk->stft->planes, chunk->recorder, &frames,
                           &chunk->scratch->sides[1]);
    chunk->stft->transform->kind->record(chunk->stft->transform, chunk->recorder, &frames);
}

static struct block_slice record_average(struct stft_chunk *chunk, struct block_slice powers)
{
    struct {
        uint32_t width, frames, has_average;
        float old_weight, new_weight;
    } arguments = {
        .width = (uint32_t)stft_spectrum_floats(chunk->shape),
        .frames = chunk->frames,
        .has_average = chunk->has_average,
        .old_weight = (float)stft_average_old_weight(chunk->shape),
        .new_weight = (float)stft_average_new_weight(chunk->shape),
    };
    struct block_slice averages = next_target(chunk, false, powers.bytes / sizeof(float));
    struct dispatch dispatch = {
        .pipeline = chunk->stft->average,
        .bindings = {powers, averages, whole_block(&chunk->stft->average_state)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid(arguments.width),
    };
    record_dispatch(chunk->recorder, &dispatch);
    return averages;
}

static struct block_slice record_bands(struct stft_chunk *chunk, struct block_slice powers)
{
    const struct gpu_stft *stft = chunk->stft;
    struct band_pass pass = {.source = powers, .rows = chunk->run_count * chunk->shape->channels};
    if (stft->bands.section_count > 0) {
        pass.target = next_target(chunk, false, (uint64_t)pass.rows * stft->bands.section_count);
        band_stage_record_sections(&stft->bands, chunk->recorder, &pass);
        pass.source = pass.target;
    }
    pass.form = stft->merge ? FORM_POWER : stft_final_form(chunk->shape);
    pass.target = next_target(chunk, !stft->merge && !stft->encode,
                              chunk->run_count * stft_frame_floats(chunk->shape));
    band_stage_record(&stft->bands, chunk->recorder, &pass);
    return pass.target;
}

static struct block_slice record_cross(struct stft_chunk *chunk, struct block_slice spectra)
{
    const struct stft_shape *shape = chunk->shape;
    struct block_slice products =
        next_target(chunk, !chunk->stft->merge, chunk->frames * stft_frame_floats(shape));
    struct {
        uint32_t first_value, pairs, fft_size, first_bin, columns;
        float edge_gain;
    } arguments = {
        .first_value = slice_lead_bytes(chunk->recorder, products) / 4,
        .pairs = chunk->frames * (shape->channels / 2),
        .fft_size = shape->params.fft_size,
        .first_bin = shape->params.first_bin,
        .columns = shape->values,
        .edge_gain = shape->edge_gain,
    };
    struct dispatch dispatch = {
        .pipeline = chunk->stft->cross,
        .bindings = {spectra, products},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid((uint64_t)arguments.pairs * arguments.columns),
    };
    record_dispatch(chunk->recorder, &dispatch);
    return products;
}

static void record_merge(const struct stft_chunk *chunk, struct block_slice powers,
                         struct block_slice values)
{
    struct gpu_stft *stft = chunk->stft;
    const spectrad_stft_params *params = &chunk->shape->params;
    uint32_t width = (uint32_t)stft_frame_floats(chunk->shape);
    struct {
        uint32_t first_value, form, takes_mean;
        uint32_t width, run_count;
        struct runs runs;
        uint32_t groups, finished_groups;
        uint32_t carry_from, carry_to;
        float carried_frames;
    } arguments = {
        .first_value = slice_lead_bytes(chunk->recorder, values) / 4,
        .form = stft_final_form(chunk->shape),
        .takes_mean = params->merge == SPECTRAD_MERGE_MEAN,
        .width = width,
        .run_count = chunk->run_count,
        .runs = chunk->runs,
        .groups = chunk->output_frames + chunk->leaves_a_group,
        .finished_groups = chunk->output_frames,
        .carry_from = stft->carry_side * width,
        .carry_to = !stft->carry_side * width,
        .carried_frames = (float)chunk->carried_frames,
    };
    stft->carry_side = !stft->carry_side;
    struct dispatch dispatch = {
        .pipeline = stft->merge,
        /* With no frame to write, `values` may lie at the buffer's end, where it cannot be
         * bound. */
        .bindings = {powers, values.bytes ? values : powers, whole_block(&stft->carry)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid(arguments.groups * divide_up(width, merged_columns(stft))),
    };
    record_dispatch(chunk->recorder, &dispatch);
}

static void record_encode(const struct stft_chunk *chunk, struct block_slice decibels)
{
    const spectrad_stft_params *params = &chunk->shape->params;
    struct {
        uint32_t first_byte, count;
        float floor_db, steps_per_db;
    } arguments = {
        .first_byte = slice_lead_bytes(chunk->recorder, chunk->output),
        .count = (uint32_t)chunk->output.bytes,
        .floor_db = (float)params->floor_db,
        .steps_per_db = (float)MIN(255 / (params->ceiling_db - params->floor_db), FLT_MAX),
    };
    struct dispatch dispatch = {
        .pipeline = chunk->stft->encode,
        .bindings = {decibels, chunk->output},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid(divide_up(arguments.first_byte % 4 + arguments.count, 4)),
    };
    record_dispatch(chunk->recorder, &dispatch);
}

/* Records the stages before the merge, and returns where their result is. */
static struct block_slice record_frames(struct stft_chunk *chunk)
{
    const struct gpu_stft *stft = chunk->stft;
    bool is_last = !stft->bands.pipeline && !stft->cross && !stft->merge && !stft->encode;
    struct block_slice values =
        next_target(chunk, is_last, chunk->run_count * transformed_floats(stft));
    record_transform(chunk, values);
    if (stft->cross)
        return record_cross(chunk, values);
    if (stft->average)
        values = record_average(chunk, values);
    return stft->bands.pipeline ? record_bands(chunk, values) : values;
}

static struct runs runs_of(const struct stft_chunk *chunk)
{
    uint64_t group = chunk->shape->params.group_frames;
    struct runs runs = {
        .frames = chunk->frames,
        .run_frames = chunk->stft->run_frames,
        .first_frames = (uint32_t)MIN(group - chunk->carried_frames, chunk->frames),
        .group_frames = (uint32_t)MIN(group, chunk->frames),
    };
    runs.first_runs = (uint32_t)divide_up(runs.first_frames, runs.run_frames);
    runs.group_runs = (uint32_t)divide_up(runs.group_frames, runs.run_frames);
    return runs;
}

static void record_chunk(struct stft_chunk chunk)
{
    const struct gpu_stft *stft = chunk.stft;
    chunk.runs = runs_of(&chunk);
    chunk.run_count = count_runs(&chunk.runs);
    /* A task that only flushes the unfinished group has no frames. */
    struct block_slice values =
        chunk.frames > 0 ? record_frames(&chunk) : next_target(&chunk, false, 0);
    if (stft->merge) {
        struct block_slice powers = values;
        values = next_target(&chunk, !stft->encode,
                             chunk.output_frames * stft_frame_floats(chunk.shape));
        record_merge(&chunk, powers, values);
    }
    if (stft->encode && chunk.output_frames > 0)
        record_encode(&chunk, values);
}

void stft_record(const struct stft_task *task, const struct stft_scratch *scratch,
                 struct command_recorder *recorder)
{
    const spectrad_stft_work *work = &task->work;
    const struct stft_shape *shape = &work->stft->shape;
    struct stft_chunk chunk = {
        .stft = (struct gpu_stft *)work->stft,
        .shape = shape,
        .recorder = recorder,
        .scratch = scratch,
        .has_average = task->has_average,
        .carried_frames = task->carried_frames,
        .samples = {&gpu_buffer_of(work->input)->block, work->input_offset, 0},
        .output = {&gpu_buffer_of(work->output)->block, work->output_offset, 0},
        .stride = (uint32_t)work->input_stride,
    };
    uint32_t most_frames = stft_chunk_frames(chunk.stft, work->input_stride);
    uint32_t frames_left = work->frame_count;
    uint64_t group = shape->params.group_frames;
    do {
        chunk.frames = MIN(frames_left, most_frames);
        frames_left -= chunk.frames;
        uint64_t frames = chunk.carried_frames + chunk.frames;
        bool flushes = frames_left == 0 && work->flags & SPECTRAD_STFT_FLUSH;
        chunk.output_frames = (uint32_t)(flushes ? divide_up(frames, group) : frames / group);
        chunk.leaves_a_group = !flushes && frames % group != 0;
        chunk.samples.bytes = chunk.frames ? stft_span_bytes(shape, chunk.frames, chunk.stride) : 0;
        chunk.output.bytes = chunk.output_frames * work->stft->info.frame_bytes;

        record_chunk(chunk);

        chunk.has_average = true;
        chunk.carried_frames = frames % group;
        chunk.samples.offset += chunk.frames * shape->params.hop_samples * chunk.stride;
        chunk.output.offset += chunk.output.bytes;
    } while (frames_left > 0);
}
