/* Making an analysis, and sizing its work to the device. */
#include "engine/vulkan/stft.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/stft_shape.h"
#include "engine/vulkan/fused_plan.h"

#include <stdlib.h>

static const uint64_t max_scratch_bytes = 32 * MIB;

enum value_form stft_final_form(const struct stft_shape *shape)
{
    switch (shape->params.unit) {
    case SPECTRAD_UNIT_AMPLITUDE:
        return FORM_AMPLITUDE;
    case SPECTRAD_UNIT_COMPLEX:
        return FORM_COMPLEX;
    default:
        return FORM_DECIBELS;
    }
}

static uint64_t frame_float_bytes(const struct stft_shape *shape)
{
    return stft_frame_floats(shape) * sizeof(float);
}

static uint64_t carry_bytes(const struct stft_shape *shape)
{
    return shape->params.group_frames > 1 ? 4 * frame_float_bytes(shape) : 0;
}

/* Work is split between frames, so one frame has to fit. */
static bool check_frame_fits(const struct gpu *gpu, const struct stft_shape *shape, size_t stride,
                             spectrad_error *error)
{
    uint64_t bytes =
        MAX(stft_span_bytes(shape, 1, stride), MAX(frame_float_bytes(shape), carry_bytes(shape)));
    return gpu_check_binding(gpu, bytes, false, "one frame of all these channels", error);
}

static bool create_stages(struct gpu *gpu, struct gpu_stft *stft, spectrad_error *error)
{
    const struct stft_shape *shape = &stft->common.shape;
    bool merges = shape->params.group_frames > 1;
    struct pipeline_recipe mix = {&mix_shader, {shape->params.sample_format}};
    struct pipeline_recipe merge = {.shader = &merge_shader};
    struct pipeline_recipe encode = {.shader = &encode_shader};
    struct transform_recipe transform = {
        .shape = shape,
        .format = stft_mixes(shape) ? SPECTRAD_SAMPLE_F32 : shape->params.sample_format,
        .form = merges ? FORM_POWER : stft_final_form(shape),
    };

    if (stft_mixes(shape) && !(stft->mix = pipeline_take(gpu, &mix, error)))
        return false;
    if (merges && (!block_create(gpu, &stft->carry, BLOCK_DEVICE, carry_bytes(shape), error) ||
                   !(stft->merge = pipeline_take(gpu, &merge, error))))
        return false;
    if (shape->params.encoding == SPECTRAD_ENCODING_U8 &&
        !(stft->encode = pipeline_take(gpu, &encode, error)))
        return false;
    bool fuses = !(gpu->common.params.flags & SPECTRAD_CONTEXT_ALWAYS_VKFFT) &&
                 fused_supports(gpu, shape->params.fft_size);
    stft->transform = (fuses ? &fused_transform : &vkfft_transform)->create(gpu, &transform, error);
    return stft->transform;
}

spectrad_stft *vulkan_stft_create(const spectrad_stft *common, spectrad_error *error)
{
    struct gpu *gpu = gpu_of(common->context);
    if (!check_frame_fits(gpu, &common->shape, stft_packed_stride(&common->shape), error))
        return NULL;
    struct gpu_stft *stft = calloc(1, sizeof *stft);
    if (!stft) {
        fail_memory(error);
        return NULL;
    }
    stft->common = *common;
    if (!create_stages(gpu, stft, error)) {
        vulkan_stft_destroy(&stft->common);
        return NULL;
    }
    stft->common.info.transform = stft->transform->kind->name;
    return &stft->common;
}

void vulkan_stft_destroy(spectrad_stft *common)
{
    struct gpu_stft *stft = (struct gpu_stft *)common;
    if (stft->transform)
        stft->transform->kind->destroy(stft->transform);
    pipeline_return(&stft->mix);
    pipeline_return(&stft->merge);
    pipeline_return(&stft->encode);
    block_destroy(gpu_of(common->context), &stft->carry);
    free(stft);
}

uint32_t stft_piece_frames(const struct gpu_stft *stft, size_t stride)
{
    const struct gpu *gpu = gpu_of(stft->common.context);
    const struct stft_shape *shape = &stft->common.shape;
    uint64_t scratch_bytes = MIN(MIN(max_scratch_bytes, gpu->max_binding_bytes),
                                 budget_limit(gpu->common.params.budget) / 16);

    uint64_t samples = gpu->max_binding_bytes / stride;
    if (stft->mix)
        samples = MIN(samples, scratch_bytes / sizeof(float));
    uint64_t value_bytes = stft->merge || stft->encode ? scratch_bytes : gpu->max_binding_bytes;
    uint64_t frames =
        MIN(stft_frames_within(shape, samples), value_bytes / frame_float_bytes(shape));
    return (uint32_t)MAX(stft->merge ? MIN(frames, MAX_SHADER_LOOPS) : frames, 1);
}

static uint64_t rows_of_piece(const struct gpu_stft *stft, uint32_t frames)
{
    const struct stft_shape *shape = &stft->common.shape;
    uint64_t piece_frames = MIN(frames, stft_piece_frames(stft, stft_packed_stride(shape)));
    return piece_frames * shape->channels;
}

bool vulkan_stft_prepare(spectrad_stft *common, uint32_t frames, spectrad_error *error)
{
    struct gpu_stft *stft = (struct gpu_stft *)common;
    const struct transform_kind *kind = stft->transform->kind;
    return !kind->prepare || kind->prepare(stft->transform, rows_of_piece(stft, frames), error);
}

bool vulkan_stft_is_prepared(const spectrad_stft *common, uint32_t frames)
{
    const struct gpu_stft *stft = (const struct gpu_stft *)common;
    const struct transform_kind *kind = stft->transform->kind;
    return !kind->is_prepared || kind->is_prepared(stft->transform, rows_of_piece(stft, frames));
}

bool stft_reserve(const struct stft_task *task, struct scratch *scratch, spectrad_error *error)
{
    const struct gpu_stft *stft = (const struct gpu_stft *)task->work.stft;
    struct gpu *gpu = gpu_of(stft->common.context);
    const struct stft_shape *shape = &stft->common.shape;
    size_t stride = task->work.input_stride;
    uint64_t frames = MAX(1, MIN(task->work.frame_count, stft_piece_frames(stft, stride)));
    uint64_t groups = MIN(frames, frames / shape->params.group_frames + 2);

    uint64_t mixed = stft->mix ? stft_span_samples(shape, frames) * sizeof(float) : 0;
    uint64_t powers = stft->merge ? frames * frame_float_bytes(shape) : 0;
    uint64_t decibels = stft->encode ? groups * frame_float_bytes(shape) : 0;
    return check_frame_fits(gpu, shape, stride, error) &&
           block_grow(gpu, &scratch->mixed, mixed, error) &&
           block_grow(gpu, &scratch->powers, powers, error) &&
           block_grow(gpu, &scratch->decibels, decibels, error);
}

void scratch_destroy(struct gpu *gpu, struct scratch *scratch)
{
    block_destroy(gpu, &scratch->mixed);
    block_destroy(gpu, &scratch->powers);
    block_destroy(gpu, &scratch->decibels);
}
