/* A context of the Vulkan back end, and what every other file needs of it: queues, blocks of
 * memory, and errors from Vulkan's results. backend.c opens and closes it. */
#pragma once

#include "engine/backend.h"
#include "engine/vulkan/memory_types.h"
#include "spectrad.h"

#include <pthread.h>
#include <vulkan/vulkan.h>

/* Every shader has the same layout: some storage buffers, and its arguments as push constants. */
enum { MAX_BINDINGS = 6, MAX_ARGUMENT_BYTES = 128 };

/* The most loop iterations for one invocation of a shader. Lavapipe silently stops at 65,535. */
enum { MAX_SHADER_LOOPS = 32768 };

enum { MAX_ADAPTERS = 32 };

/* A physical device. adapters.c lists and chooses them. */
struct adapter {
    VkPhysicalDevice handle;
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    VkDeviceSize max_allocation_bytes;
    uint32_t subgroup_size; /* a hint for speed; no shader depends on it */
    uint32_t index;
    char driver[VK_MAX_DRIVER_NAME_SIZE + VK_MAX_DRIVER_INFO_SIZE];
};

/* Thread-safety: any thread, through queue_submit and queue_wait_idle, which take `lock`. */
struct gpu_queue {
    VkQueue handle;
    uint32_t family;
    pthread_mutex_t lock;
};

enum queue_role { QUEUE_COMPUTE, QUEUE_PLANNING, QUEUE_UPLOAD, QUEUE_DOWNLOAD, QUEUE_ROLES };

/* Thread-safety: constant once opened, so any thread may use it. Each queue has its own lock. */
struct gpu {
    spectrad_context common;
    VkInstance instance;
    struct adapter adapter;
    VkDevice device;

    /* Roles share a queue where the device has too few. All analysis goes through QUEUE_COMPUTE,
     * where barriers order the batches that share a plan's memory. */
    struct gpu_queue *queues[QUEUE_ROLES];
    struct gpu_queue queue_storage[QUEUE_ROLES];
    uint32_t families[2], family_count;
    uint64_t timestamp_mask; /* 0 if the compute queue has no timestamps */

    VkDeviceSize max_binding_bytes; /* the most that a shader can be given, from any offset */
    VkDeviceSize max_aligned_binding_bytes;
    bool has_doubles;

    struct memory_types memory;
    uint64_t room_bytes; /* the budget or the usable heap, whichever is less: size scratch by it */

    PFN_vkGetBufferDeviceAddressKHR get_address; /* NULL if shaders cannot use addresses */

    VkDescriptorSetLayout set_layout;
    VkPipelineLayout pipeline_layout;
};

static inline struct gpu *gpu_of(spectrad_context *context)
{
    return (struct gpu *)context;
}

/* Fails with SPECTRAD_ERROR_LIMIT if `what` is too large for a shader to address. */
bool gpu_check_binding(const struct gpu *gpu, uint64_t bytes, bool is_aligned, const char *what,
                       spectrad_error *error);

VkResult queue_submit(struct gpu_queue *queue, const VkSubmitInfo *submission, VkFence fence);
void queue_wait_idle(struct gpu_queue *queue);

/* ---- Errors ---------------------------------------------------------------------------------- */

/* Turns a result into an error that names the call, and marks a lost device in `context`, which
 * may be NULL. */
bool result_check(spectrad_context *context, VkResult result, const char *call,
                  spectrad_error *error);

/* Calls a Vulkan function for a `struct gpu`, and is false if that failed. */
#define VK_CALL(gpu, error, function, ...)                                                         \
    result_check(&(gpu)->common, function(__VA_ARGS__), #function, error)

/* ---- Memory (memory.c) ----------------------------------------------------------------------- */

/* Sets `memory` and `room_bytes`, once the device is open. */
bool memory_prepare(struct gpu *gpu, spectrad_error *error);

/* All zeros is none. */
struct allocation {
    VkDeviceMemory memory;
    VkDeviceSize bytes;
    uint32_t heap;
};

/* Fails with SPECTRAD_ERROR_LIMIT if the budget or the heap has no room, even without the idle
 * plans. These also go if other programs have filled the device. */
bool memory_allocate(struct gpu *gpu, const VkMemoryAllocateInfo *info,
                     struct allocation *allocation, spectrad_error *error);
void memory_free(struct gpu *gpu, struct allocation *allocation);

/* A Vulkan buffer with its own memory. All zeros is an empty block. */
struct block {
    VkBuffer buffer;
    struct allocation allocation;
    VkDeviceSize bytes;
    VkDeviceAddress address; /* where the device has addresses */
    void *mapped;
};

/* A range of a block's bytes. */
struct block_slice {
    const struct block *block;
    VkDeviceSize offset, bytes;
};

static inline struct block_slice whole_block(const struct block *block)
{
    return (struct block_slice){block, 0, block->bytes};
}

/* The size is rounded up, so that a shader may touch all of the last 16 bytes. */
bool block_create(struct gpu *gpu, struct block *block, enum block_kind kind, uint64_t bytes,
                  spectrad_error *error);
void block_destroy(struct gpu *gpu, struct block *block);

/* Makes an idle device block at least so large, and does not keep its contents. A failure leaves
 * the block as it was. */
bool block_grow(struct gpu *gpu, struct block *block, uint64_t bytes, spectrad_error *error);

/* For a unified block: flush what the host has written before the device uses it, and invalidate
 * what the device has written before the host reads it. Coherent memory needs neither, and then
 * they do nothing. */
bool slice_flush(struct gpu *gpu, struct block_slice slice, spectrad_error *error);
bool slice_invalidate(struct gpu *gpu, struct block_slice slice, spectrad_error *error);
