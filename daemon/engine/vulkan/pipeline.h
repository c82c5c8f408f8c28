/* Compute pipelines: a shader compiled for the device. Take one to get the context's shared copy
 * (see budget.h), and return it when done. */
#pragma once

#include "engine/budget.h"
#include "engine/vulkan/gpu.h"
#include "engine/vulkan/shaders.h"

enum { MAX_CONSTANTS = 12 };

struct pipeline_recipe {
    const struct shader *shader;
    uint32_t constants[MAX_CONSTANTS]; /* by constant_id */
};

/* Thread-safety: constant once taken, so any thread may record it. */
struct gpu_pipeline {
    struct plan_lru_entry entry;
    VkPipeline handle;
};

struct gpu_pipeline *pipeline_take(struct gpu *gpu, const struct pipeline_recipe *recipe,
                                   spectrad_error *error);
void pipeline_return(struct gpu_pipeline **pipeline);

/* ---- The driver's compiled code, kept between runs ------------------------------------------- */

/* Open a cache before creating pipelines and close it after, to load and store the driver's machine
 * code through the plan cache. That only saves time, so neither call can fail. */

struct pipeline_cache {
    VkPipelineCache handle; /* may be null */
    bool was_loaded;
    char description[256];
};

void pipeline_cache_open(struct pipeline_cache *cache, struct gpu *gpu, const char *description);
void pipeline_cache_close(struct pipeline_cache *cache, struct gpu *gpu, bool worth_keeping);
