/* The stage of an analysis that turns interleaved channels into planes: a stretch of memory for
 * each selected channel, or one for their mix. A transform reads every sample several times, and
 * would otherwise fetch it from among those of all the other channels each time. */
#pragma once

#include "engine/vulkan/transform.h"

/* All zeros is a stage that is skipped. */
struct plane_stage {
    const struct stft_shape *shape;
    struct gpu_pipeline *pipeline;
    struct block sources;
};

/* Clear it afterwards, whether this succeeds or not. */
bool plane_stage_init(struct plane_stage *stage, struct gpu *gpu, const struct stft_shape *shape,
                      spectrad_error *error);
void plane_stage_clear(struct plane_stage *stage, struct gpu *gpu);

/* The format of the samples that the transform gets. */
spectrad_sample_format planes_format(const struct stft_shape *shape);

/* The scratch that so many frames need, and the most frames that need no more than `bytes`. */
uint64_t planes_bytes(const struct stft_shape *shape, uint64_t frames);
uint64_t planes_frames_within(const struct stft_shape *shape, uint64_t bytes);

/* Makes the planes of a chunk in `scratch`, and points the chunk at them. */
void plane_stage_record(const struct plane_stage *stage, struct command_recorder *recorder,
                        struct transform_chunk *chunk, const struct block *scratch);
