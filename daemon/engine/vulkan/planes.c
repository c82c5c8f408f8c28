#include "engine/vulkan/planes.h"

#include "base/macros.h"
#include "engine/stft_shape.h"
#include "engine/vulkan/buffer.h"

/* As in planes.comp. */
enum { TILE_WORDS = 2048, MOST_TILE_CHANNEL_BITS = 6 };

/* Each plane starts on a cache line. */
enum { PLANE_ALIGNMENT = 128 };

/* Plain stereo is read as it is, since a further pass would cost more than it saves. */
static bool needs_planes(const struct stft_shape *shape)
{
    uint32_t most_without = shape->params.select == SPECTRAD_SELECT_ALL ? 2 : 1;
    return shape->params.channel_count > most_without || shape->channels > most_without;
}

spectrad_sample_format planes_format(const struct stft_shape *shape)
{
    spectrad_sample_format given = shape->params.sample_format;
    bool is_kept = !needs_planes(shape) || (given == SPECTRAD_SAMPLE_S16 && !stft_mixes(shape));
    return is_kept ? given : SPECTRAD_SAMPLE_F32;
}

/* The samples between two windows that do not meet are left out. */
static uint32_t plane_hop(const struct stft_shape *shape)
{
    return (uint32_t)MIN(shape->params.hop_samples, shape->params.window_size);
}

static uint64_t plane_samples(const struct stft_shape *shape, uint64_t frames)
{
    return (frames - 1) * plane_hop(shape) + shape->params.window_size;
}

uint64_t planes_bytes(const struct stft_shape *shape, uint64_t frames)
{
    uint64_t bytes = plane_samples(shape, frames) * spectrad_sample_bytes(planes_format(shape));
    return needs_planes(shape) ? shape->channels * round_up(bytes, PLANE_ALIGNMENT) : 0;
}

uint64_t planes_frames_within(const struct stft_shape *shape, uint64_t bytes)
{
    if (!needs_planes(shape))
        return UINT64_MAX;
    uint64_t plane_bytes = bytes / shape->channels / PLANE_ALIGNMENT * PLANE_ALIGNMENT;
    uint64_t samples = plane_bytes / spectrad_sample_bytes(planes_format(shape));
    uint32_t window = shape->params.window_size;
    return samples < window ? 0 : 1 + (samples - window) / plane_hop(shape);
}

static uint32_t tile_channel_bits(const struct stft_shape *shape)
{
    uint32_t bits = 0;
    while (bits < MOST_TILE_CHANNEL_BITS && 1U << bits < shape->channels)
        bits++;
    return bits;
}

bool plane_stage_init(struct plane_stage *stage, struct gpu *gpu, const struct stft_shape *shape,
                      spectrad_error *error)
{
    stage->shape = shape;
    struct pipeline_recipe recipe = {stft_mixes(shape) ? &mix_shader : &planes_shader,
                                     {shape->params.sample_format,
                                      plane_hop(shape) < shape->params.hop_samples,
                                      tile_channel_bits(shape)}};
    return !needs_planes(shape) ||
           ((stft_mixes(shape) || table_create(gpu, &stage->sources, shape->sources,
                                               shape->channels * sizeof *shape->sources, error)) &&
            (stage->pipeline = pipeline_take(gpu, &recipe, error)));
}

void plane_stage_clear(struct plane_stage *stage, struct gpu *gpu)
{
    pipeline_return(&stage->pipeline);
    block_destroy(gpu, &stage->sources);
}

/* As in interleaved.glsl. */
struct interleaved {
    uint32_t first_byte, stride, count;
    uint32_t window_size, skipped_bytes;
};

static void record_mix(const struct plane_stage *stage, struct command_recorder *recorder,
                       struct interleaved input, struct block_slice from, struct block_slice to)
{
    const spectrad_stft_params *params = &stage->shape->params;
    bool side = params->select == SPECTRAD_SELECT_SIDE;
    struct {
        struct interleaved input;
        uint32_t channels;
        float second_sign;
    } arguments = {input, side ? 2 : params->channel_count, side ? -1.0F : 1.0F};
    struct dispatch dispatch = {
        .pipeline = stage->pipeline,
        .bindings = {from, to},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = flat_grid(input.count),
    };
    record_dispatch(recorder, &dispatch);
}

static void record_planes(const struct plane_stage *stage, struct command_recorder *recorder,
                          struct interleaved input, struct block_slice from, struct block_slice to)
{
    uint32_t channels = stage->shape->channels, bits = tile_channel_bits(stage->shape);
    struct {
        struct interleaved input;
        uint32_t channels, plane_words;
        uint32_t channel_tiles;
    } arguments = {
        .input = input,
        .channels = channels,
        .plane_words = (uint32_t)(to.bytes / channels / sizeof(uint32_t)),
        .channel_tiles = (uint32_t)divide_up(channels, 1U << bits),
    };
    struct dispatch dispatch = {
        .pipeline = stage->pipeline,
        .bindings = {from, to, whole_block(&stage->sources)},
        .arguments = &arguments,
        .argument_bytes = sizeof arguments,
        .grid = group_grid(arguments.channel_tiles *
                           divide_up(arguments.plane_words, TILE_WORDS >> bits)),
    };
    record_dispatch(recorder, &dispatch);
}

void plane_stage_record(const struct plane_stage *stage, struct command_recorder *recorder,
                        struct transform_chunk *chunk, const struct block *scratch)
{
    const struct stft_shape *shape = stage->shape;
    struct interleaved input = {
        .first_byte = slice_lead_bytes(recorder, chunk->samples),
        .stride = chunk->stride,
        .count = (uint32_t)plane_samples(shape, chunk->frames),
        .window_size = shape->params.window_size,
        .skipped_bytes = chunk->hop_bytes - plane_hop(shape) * chunk->stride,
    };
    struct block_slice planes = {scratch, 0, planes_bytes(shape, chunk->frames)};
    (stft_mixes(shape) ? record_mix : record_planes)(stage, recorder, input, chunk->samples,
                                                     planes);
    chunk->samples = planes;
    chunk->stride = (uint32_t)spectrad_sample_bytes(planes_format(shape));
    chunk->hop_bytes = plane_hop(shape) * chunk->stride;
    chunk->plane_bytes = (uint32_t)(planes.bytes / shape->channels);
}
