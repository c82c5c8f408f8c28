/* The driver's machine code for one plan, by way of the plan cache. A cache only saves time, so
 * nothing here fails. */
#pragma once

#include "engine/vulkan/gpu.h"

struct pipeline_cache {
    VkPipelineCache handle; /* may be null */
    bool was_loaded;
    char description[256];
};

void pipeline_cache_open(struct pipeline_cache *cache, struct gpu *gpu, const char *description);
void pipeline_cache_close(struct pipeline_cache *cache, struct gpu *gpu, bool worth_keeping);
