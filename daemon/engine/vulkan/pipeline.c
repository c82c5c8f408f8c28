#include "engine/vulkan/pipeline.h"

#include "base/error.h"

#include <stdlib.h>

static bool compile(struct gpu *gpu, const struct pipeline_recipe *recipe, VkPipeline *pipeline,
                    spectrad_error *error)
{
    VkShaderModuleCreateInfo code = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
        .codeSize = recipe->shader->bytes,
        .pCode = recipe->shader->words,
    };
    VkShaderModule module;
    if (!VK_CALL(gpu, error, vkCreateShaderModule, gpu->device, &code, NULL, &module))
        return false;

    VkSpecializationMapEntry entries[MAX_CONSTANTS];
    for (uint32_t i = 0; i < MAX_CONSTANTS; i++)
        entries[i] = (VkSpecializationMapEntry){i, i * sizeof(uint32_t), sizeof(uint32_t)};
    VkSpecializationInfo constants = {MAX_CONSTANTS, entries, sizeof recipe->constants,
                                      recipe->constants};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage =
            {
                .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = "main",
                .pSpecializationInfo = &constants,
            },
        .layout = gpu->pipeline_layout,
    };
    bool compiled = VK_CALL(gpu, error, vkCreateComputePipelines, gpu->device, VK_NULL_HANDLE, 1,
                            &info, NULL, pipeline);
    vkDestroyShaderModule(gpu->device, module, NULL);
    return compiled;
}

static struct shelf_item *create(spectrad_context *context, const void *recipe,
                                 spectrad_error *error)
{
    struct pipeline *pipeline = calloc(1, sizeof *pipeline);
    if (!pipeline) {
        fail_memory(error);
        return NULL;
    }
    if (compile(gpu_of(context), recipe, &pipeline->handle, error))
        return &pipeline->item;
    free(pipeline);
    return NULL;
}

static void destroy(struct shelf_item *item)
{
    struct pipeline *pipeline = (struct pipeline *)item;
    vkDestroyPipeline(gpu_of(item->context)->device, pipeline->handle, NULL);
    free(pipeline);
}

struct pipeline *pipeline_take(struct gpu *gpu, const struct pipeline_recipe *recipe,
                               spectrad_error *error)
{
    static const struct shelf_kind kind = {create, destroy};
    struct shelf_key key = {{(uintptr_t)recipe->shader}};
    for (size_t i = 0; i < MAX_CONSTANTS; i++)
        key.words[1 + i] = recipe->constants[i];
    return (struct pipeline *)shelf_take(&gpu->common, &kind, &key, recipe, error);
}

void pipeline_return(struct pipeline **pipeline)
{
    shelf_return((struct shelf_item *)*pipeline);
    *pipeline = NULL;
}
