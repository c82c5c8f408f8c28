/* Records and submits a reusable command buffer for one queue, with the descriptors that its
 * dispatches need. The calls that record return no error: the first failure is kept, and reported
 * on submission. */
#pragma once

#include "engine/vulkan/gpu.h"
#include "engine/vulkan/pipeline.h"

struct command_recorder {
    struct gpu *gpu;
    struct gpu_queue *queue;
    VkCommandPool command_pool;
    VkCommandBuffer commands;
    VkFence fence;
    VkDescriptorPool *pools;
    size_t pool_count, sets_used;
    bool failed;
    spectrad_error failure;
};

/* Destroy it afterwards, whether this succeeds or not. */
bool command_recorder_create(struct command_recorder *recorder, struct gpu *gpu,
                             enum queue_role role, spectrad_error *error);
void command_recorder_destroy(struct command_recorder *recorder);

/* The last submission must have finished. */
bool command_recorder_begin(struct command_recorder *recorder, spectrad_error *error);

/* With `signal`, another submission must wait for that semaphore. Without, the fence is signalled,
 * and command_recorder_wait can wait for it. */
bool command_recorder_submit(struct command_recorder *recorder, VkSemaphore wait,
                             VkSemaphore signal, spectrad_error *error);
bool command_recorder_wait(struct command_recorder *recorder, uint64_t timeout_ns,
                           spectrad_error *error);

/* Submits and waits. */
bool command_recorder_finish(struct command_recorder *recorder, spectrad_error *error);

/* Orders all earlier shaders and copies on this queue before all later ones. */
void record_barrier(struct command_recorder *recorder);

/* The same between shaders only, which is cheaper. */
void record_shader_barrier(VkCommandBuffer commands);

/* Makes the results of earlier shaders or copies visible to the host. */
void record_host_barrier(struct command_recorder *recorder, VkPipelineStageFlags stages);

void record_copy(struct command_recorder *recorder, struct block_slice from, const struct block *to,
                 VkDeviceSize to_offset);

/* Allocates a descriptor set of at most twice MAX_BINDINGS buffers. It lasts until the next
 * command_recorder_begin. */
bool command_recorder_allocate_set(struct command_recorder *recorder, VkDescriptorSetLayout layout,
                                   VkDescriptorSet *set);

/* A binding must start at an aligned offset, which may lie before the slice. This is how many bytes
 * the shader has to skip. */
uint32_t slice_lead_bytes(const struct command_recorder *recorder, struct block_slice slice);

struct dispatch_grid {
    uint32_t x, y, z;
};

enum {
    GRID_GROUP_SIZE = 128,
    MAX_GROUPS = 65535, /* in one dimension, on every device */
};

/* How many workgroups to dispatch, folded as grid.glsl describes. */
struct dispatch_grid group_grid(uint64_t groups); /* may round the count up */
struct dispatch_grid flat_grid(uint64_t invocations);

struct dispatch {
    const struct gpu_pipeline *pipeline;
    struct block_slice bindings[MAX_BINDINGS];
    const void *arguments;
    uint32_t argument_bytes;
    struct dispatch_grid grid;
};

/* Records the dispatch, and a barrier before the shaders that follow. */
void record_dispatch(struct command_recorder *recorder, const struct dispatch *dispatch);

/* The same without the barrier, so that it may run at the same time as its neighbours. */
void record_overlapping_dispatch(struct command_recorder *recorder,
                                 const struct dispatch *dispatch);
