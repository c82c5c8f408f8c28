#include "engine/vulkan/pipeline_cache.h"

#include "engine/plan_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void pipeline_cache_open(struct pipeline_cache *cache, struct gpu *gpu, const char *description)
{
    snprintf(cache->description, sizeof cache->description, "pipelines %" PRIx64 " of %s",
             plan_cache_digest(gpu->adapter.properties.pipelineCacheUUID, VK_UUID_SIZE),
             description);
    VkPipelineCacheCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    void *stored = plan_cache_load(&gpu->common, cache->description, &info.initialDataSize);
    info.pInitialData = stored;
    cache->was_loaded = stored;
    if (vkCreatePipelineCache(gpu->device, &info, NULL, &cache->handle) != VK_SUCCESS)
        cache->handle = VK_NULL_HANDLE;
    free(stored);
}

static void store(const struct pipeline_cache *cache, struct gpu *gpu)
{
    size_t bytes;
    /* Lavapipe gives only the header, and keeps its code in Mesa's own cache. */
    if (vkGetPipelineCacheData(gpu->device, cache->handle, &bytes, NULL) != VK_SUCCESS ||
        bytes <= sizeof(VkPipelineCacheHeaderVersionOne))
        return;
    void *data = malloc(bytes);
    if (data && vkGetPipelineCacheData(gpu->device, cache->handle, &bytes, data) == VK_SUCCESS)
        plan_cache_store(&gpu->common, cache->description, data, bytes);
    free(data);
}

void pipeline_cache_close(struct pipeline_cache *cache, struct gpu *gpu, bool worth_keeping)
{
    if (cache->handle && worth_keeping && !cache->was_loaded)
        store(cache, gpu);
    vkDestroyPipelineCache(gpu->device, cache->handle, NULL);
    cache->handle = VK_NULL_HANDLE;
}
