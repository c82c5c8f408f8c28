#include "base/error.h"
#include "base/macros.h"
#include "engine/stft_shape.h"

static spectrad_stft_info describe(const struct stft_shape *shape)
{
    size_t value_bytes = shape->params.encoding == SPECTRAD_ENCODING_U8 ? 1 : sizeof(float);
    return (spectrad_stft_info){
        .size = sizeof(spectrad_stft_info),
        .frame_bytes = stft_frame_floats(shape) * value_bytes,
        .channels = shape->channels,
        .bins = shape->values,
    };
}

spectrad_stft *spectrad_stft_create(spectrad_context *context, const spectrad_stft_params *params,
                                    spectrad_error *error)
{
    if (!context_check(context, error))
        return NULL;

    spectrad_stft common = {.context = context};
    spectrad_stft *stft = NULL;
    if (stft_shape_init(&common.shape, params, error)) {
        common.info = describe(&common.shape);
        stft = context->backend->stft_create(&common, error);
    }
    if (!stft)
        stft_shape_clear(&common.shape);
    else if (!spectrad_stft_prepare(stft, stft->shape.params.expected_frames, error))
        spectrad_stft_destroy(&stft);
    return stft;
}

void spectrad_stft_destroy(spectrad_stft **handle)
{
    spectrad_stft *stft = handle ? *handle : NULL;
    if (!stft)
        return;
    *handle = NULL;
    struct stft_shape shape = stft->shape;
    stft->context->backend->stft_destroy(stft);
    stft_shape_clear(&shape);
}

const spectrad_stft_info *spectrad_stft_describe(const spectrad_stft *stft)
{
    return &stft->info;
}

static uint32_t clamp_frames(uint64_t frames)
{
    return (uint32_t)MIN(MAX(frames, 1), UINT32_MAX);
}

bool spectrad_stft_prepare(spectrad_stft *stft, uint64_t frames, spectrad_error *error)
{
    if (!stft)
        return fail(error, SPECTRAD_ERROR_INVALID, "the analysis is NULL");
    return context_check(stft->context, error) &&
           stft->context->backend->stft_prepare(stft, clamp_frames(frames), error);
}

bool spectrad_stft_is_prepared(const spectrad_stft *stft, uint64_t frames)
{
    return stft->context->backend->stft_is_prepared(stft, clamp_frames(frames));
}

uint64_t spectrad_stft_output_frames(const spectrad_stft *stft, uint64_t sample_count)
{
    return divide_up(stft_frames_within(&stft->shape, sample_count),
                     stft->shape.params.group_frames);
}
