/* The stage of an analysis that applies gains, and makes bands or keeps a range of bins. */
#pragma once

#include "engine/vulkan/transform.h"

/* One invocation of the shader gathers one band. So a very wide band takes two passes: first its
 * sections of SECTION_BINS, and then those. */
struct band_stage {
    const struct stft_shape *shape;
    struct gpu_pipeline *pipeline;
    struct block gains, bands;
    struct block sections; /* may be empty; if not, `bands` gathers these */
    uint32_t section_count;
};

struct band_pass {
    struct block_slice source, target;
    uint32_t rows;
    enum value_form form;
};

/* Clear it afterwards, whether this succeeds or not. */
bool band_stage_init(struct band_stage *stage, struct gpu *gpu, const struct stft_shape *shape,
                     spectrad_error *error);
void band_stage_clear(struct band_stage *stage, struct gpu *gpu);

/* The first pass. Call it only if there are sections. */
void band_stage_record_sections(const struct band_stage *stage, struct command_recorder *recorder,
                                const struct band_pass *pass);
void band_stage_record(const struct band_stage *stage, struct command_recorder *recorder,
                       const struct band_pass *pass);
