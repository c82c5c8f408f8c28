#include "engine/vulkan/command_recorder.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/validate.h"

#include <stdlib.h>

enum { SETS_PER_POOL = 64 };

bool command_recorder_create(struct command_recorder *recorder, struct gpu *gpu,
                             enum queue_role role, spectrad_error *error)
{
    *recorder = (struct command_recorder){.gpu = gpu, .queue = gpu->queues[role]};
    VkCommandPoolCreateInfo pool = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
        .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
        .queueFamilyIndex = recorder->queue->family,
    };
    if (!VK_CALL(gpu, error, vkCreateCommandPool, gpu->device, &pool, NULL,
                 &recorder->command_pool))
        return false;
    VkCommandBufferAllocateInfo commands = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = recorder->command_pool,
        .commandBufferCount = 1,
    };
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    return VK_CALL(gpu, error, vkAllocateCommandBuffers, gpu->device, &commands,
                   &recorder->commands) &&
           VK_CALL(gpu, error, vkCreateFence, gpu->device, &fence, NULL, &recorder->fence);
}

void command_recorder_destroy(struct command_recorder *recorder)
{
    if (!recorder->gpu)
        return;
    VkDevice device = recorder->gpu->device;
    vkDestroyCommandPool(device, recorder->command_pool, NULL);
    vkDestroyFence(device, recorder->fence, NULL);
    for (size_t i = 0; i < recorder->pool_count; i++)
        vkDestroyDescriptorPool(device, recorder->pools[i], NULL);
    free(recorder->pools);
    recorder->gpu = NULL;
}

bool command_recorder_begin(struct command_recorder *recorder, spectrad_error *error)
{
    struct gpu *gpu = recorder->gpu;
    if (!VK_CALL(gpu, error, vkResetCommandPool, gpu->device, recorder->command_pool, 0))
        return false;
    for (size_t i = 0; i < divide_up(recorder->sets_used, SETS_PER_POOL); i++)
        vkResetDescriptorPool(gpu->device, recorder->pools[i], 0);
    recorder->sets_used = 0;
    recorder->failed = false;

    VkCommandBufferBeginInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
    };
    return VK_CALL(gpu, error, vkBeginCommandBuffer, recorder->commands, &info);
}

bool command_recorder_submit(struct command_recorder *recorder, VkSemaphore wait,
                             VkSemaphore signal, spectrad_error *error)
{
    struct gpu *gpu = recorder->gpu;
    if (recorder->failed)
        return fail_with(error, &recorder->failure);
    VkSubmitInfo submission = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .waitSemaphoreCount = wait ? 1 : 0,
        .pWaitSemaphores = &wait,
        .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
        .commandBufferCount = 1,
        .pCommandBuffers = &recorder->commands,
        .signalSemaphoreCount = signal ? 1 : 0,
        .pSignalSemaphores = &signal,
    };
    VkFence fence = signal ? VK_NULL_HANDLE : recorder->fence;
    return VK_CALL(gpu, error, vkEndCommandBuffer, recorder->commands) &&
           (signal || VK_CALL(gpu, error, vkResetFences, gpu->device, 1, &recorder->fence)) &&
           result_check(&gpu->common, queue_submit(recorder->queue, &submission, fence),
                        "vkQueueSubmit", error);
}

bool command_recorder_wait(struct command_recorder *recorder, uint64_t timeout_ns,
                           spectrad_error *error)
{
    struct gpu *gpu = recorder->gpu;
    VkResult result = vkWaitForFences(gpu->device, 1, &recorder->fence, VK_TRUE, timeout_ns);
    if (result < 0) /* the work may still run, and the caller is about to free its buffers */
        queue_wait_idle(recorder->queue);
    /* On a lost device a wait may succeed, with no results. */
    return result_check(&gpu->common, result, "vkWaitForFences", error) &&
           context_check(&gpu->common, error);
}

bool command_recorder_finish(struct command_recorder *recorder, spectrad_error *error)
{
    return command_recorder_submit(recorder, VK_NULL_HANDLE, VK_NULL_HANDLE, error) &&
           command_recorder_wait(recorder, UINT64_MAX, error);
}

static void barrier(VkCommandBuffer commands, VkPipelineStageFlags from, VkPipelineStageFlags to)
{
    VkMemoryBarrier memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
    };
    vkCmdPipelineBarrier(commands, from, to, 0, 1, &memory, 0, NULL, 0, NULL);
}

void record_barrier(struct command_recorder *recorder)
{
    VkPipelineStageFlags both =
        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    barrier(recorder->commands, both, both);
}

void record_shader_barrier(VkCommandBuffer commands)
{
    VkMemoryBarrier memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT,
    };
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    vkCmdPipelineBarrier(commands, stage, stage, 0, 1, &memory, 0, NULL, 0, NULL);
}

void record_host_barrier(struct command_recorder *recorder, VkPipelineStageFlags stages)
{
    barrier(recorder->commands, stages, VK_PIPELINE_STAGE_HOST_BIT);
}

void record_copy(struct command_recorder *recorder, struct block_slice from, const struct block *to,
                 VkDeviceSize to_offset)
{
    VkBufferCopy region = {from.offset, to_offset, from.bytes};
    vkCmdCopyBuffer(recorder->commands, from.block->buffer, to->buffer, 1, &region);
}

uint32_t slice_lead_bytes(const struct command_recorder *recorder, struct block_slice slice)
{
    const VkPhysicalDeviceLimits *limits = &recorder->gpu->adapter.properties.limits;
    return (uint32_t)(slice.offset % MAX(limits->minStorageBufferOffsetAlignment, 16));
}

struct dispatch_grid group_grid(uint64_t groups)
{
    uint64_t y = divide_up(groups, MAX_GROUPS);
    return (struct dispatch_grid){(uint32_t)divide_up(groups, y), (uint32_t)y, 1};
}

struct dispatch_grid flat_grid(uint64_t invocations)
{
    return group_grid(MAX(1, divide_up(invocations, GRID_GROUP_SIZE)));
}

static bool add_pool(struct command_recorder *recorder)
{
    struct gpu *gpu = recorder->gpu;
    VkDescriptorPool *pools =
        reallocarray(recorder->pools, recorder->pool_count + 1, sizeof(VkDescriptorPool));
    if (!pools)
        return fail_memory(&recorder->failure);
    recorder->pools = pools;

    VkDescriptorPoolSize size = {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                 SETS_PER_POOL * 2 * MAX_BINDINGS};
    VkDescriptorPoolCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = SETS_PER_POOL,
        .poolSizeCount = 1,
        .pPoolSizes = &size,
    };
    if (!VK_CALL(gpu, &recorder->failure, vkCreateDescriptorPool, gpu->device, &info, NULL,
                 &pools[recorder->pool_count]))
        return false;
    recorder->pool_count++;
    return true;
}

static bool allocate_set(struct command_recorder *recorder, VkDescriptorSetLayout layout,
                         VkDescriptorSet *set)
{
    struct gpu *gpu = recorder->gpu;
    size_t pool = recorder->sets_used / SETS_PER_POOL;
    if (pool == recorder->pool_count && !add_pool(recorder))
        return false;
    recorder->sets_used++;
    VkDescriptorSetAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorPool = recorder->pools[pool],
        .descriptorSetCount = 1,
        .pSetLayouts = &layout,
    };
    return VK_CALL(gpu, &recorder->failure, vkAllocateDescriptorSets, gpu->device, &info, set);
}

bool command_recorder_allocate_set(struct command_recorder *recorder, VkDescriptorSetLayout layout,
                                   VkDescriptorSet *set)
{
    recorder->failed = recorder->failed || !allocate_set(recorder, layout, set);
    return !recorder->failed;
}

static void write_set(struct command_recorder *recorder, VkDescriptorSet set,
                      const struct block_slice *slices)
{
    VkDescriptorBufferInfo buffers[MAX_BINDINGS];
    VkWriteDescriptorSet writes[MAX_BINDINGS];
    uint32_t count = 0;
    for (; count < MAX_BINDINGS && slices[count].block; count++) {
        struct block_slice slice = slices[count];
        uint32_t lead = slice_lead_bytes(recorder, slice);
        buffers[count] = (VkDescriptorBufferInfo){slice.block->buffer, slice.offset - lead,
                                                  round_up(MAX(lead + slice.bytes, 1), 16)};
        writes[count] = (VkWriteDescriptorSet){
            .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            .dstSet = set,
            .dstBinding = count,
            .descriptorCount = 1,
            .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
            .pBufferInfo = &buffers[count],
        };
    }
    vkUpdateDescriptorSets(recorder->gpu->device, count, writes, 0, NULL);
}

void record_overlapping_dispatch(struct command_recorder *recorder, const struct dispatch *dispatch)
{
    VkCommandBuffer commands = recorder->commands;
    VkPipelineLayout layout = recorder->gpu->pipeline_layout;
    if (dispatch->bindings[0].block) {
        VkDescriptorSet set;
        if (!command_recorder_allocate_set(recorder, recorder->gpu->set_layout, &set))
            return;
        write_set(recorder, set, dispatch->bindings);
        vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0,
                                NULL);
    }
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch->pipeline->handle);
    vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, dispatch->argument_bytes,
                       dispatch->arguments);
    vkCmdDispatch(commands, dispatch->grid.x, dispatch->grid.y, dispatch->grid.z);
}

void record_dispatch(struct command_recorder *recorder, const struct dispatch *dispatch)
{
    record_overlapping_dispatch(recorder, dispatch);
    record_shader_barrier(recorder->commands);
}
