/* Memory on a Vulkan device, as gpu.h declares it: allocations, which count against the budget and
 * their heap, and the blocks that are made of them. */
#include "base/error.h"
#include "base/macros.h"
#include "engine/budget.h"
#include "engine/vulkan/gpu.h"

/* ---- Allocations ----------------------------------------------------------------------------- */

/* What this process holds of each heap, in all its contexts and budgets. Many drivers never refuse
 * an allocation, but page it out, or leave the kernel to end a process. */
static _Atomic uint64_t held_bytes[MAX_ADAPTERS][VK_MAX_MEMORY_HEAPS];

static bool heap_charge(const struct gpu *gpu, uint32_t heap, uint64_t bytes, spectrad_error *error)
{
    _Atomic uint64_t *held = &held_bytes[gpu->adapter.index][heap];
    uint64_t usable = heap_usable_bytes(&gpu->adapter.memory.memoryHeaps[heap]);
    while (!counter_try_add(held, usable, bytes)) {
        if (bytes > usable || !budget_evict(gpu->common.params.budget))
            return fail(error, SPECTRAD_ERROR_LIMIT,
                        "%.3g MiB more would pass the %.4g MiB that %s has room for, of which "
                        "%.4g MiB are in use",
                        (double)bytes / MIB, (double)usable / MIB, gpu->common.device.name,
                        (double)*held / MIB);
    }
    return true;
}

bool memory_allocate(struct gpu *gpu, const VkMemoryAllocateInfo *info,
                     struct allocation *allocation, spectrad_error *error)
{
    spectrad_budget *budget = gpu->common.params.budget;
    uint32_t heap = gpu->adapter.memory.memoryTypes[info->memoryTypeIndex].heapIndex;
    if (!budget_charge(budget, info->allocationSize, error))
        return false;
    if (!heap_charge(gpu, heap, info->allocationSize, error)) {
        budget_refund(budget, info->allocationSize);
        return false;
    }
    *allocation = (struct allocation){.bytes = info->allocationSize, .heap = heap};

    VkDeviceMemory memory;
    VkResult result;
    do
        result = vkAllocateMemory(gpu->device, info, NULL, &memory);
    while (result == VK_ERROR_OUT_OF_DEVICE_MEMORY && budget_evict(budget));
    if (result == VK_SUCCESS)
        allocation->memory = memory;
    else
        memory_free(gpu, allocation);
    return result_check(&gpu->common, result, "vkAllocateMemory", error);
}

void memory_free(struct gpu *gpu, struct allocation *allocation)
{
    vkFreeMemory(gpu->device, allocation->memory, NULL);
    held_bytes[gpu->adapter.index][allocation->heap] -= allocation->bytes;
    budget_refund(gpu->common.params.budget, allocation->bytes);
    *allocation = (struct allocation){0};
}

/* ---- Blocks ---------------------------------------------------------------------------------- */

static bool create_buffer(struct gpu *gpu, struct block *block, spectrad_error *error)
{
    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = block->bytes,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                 VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 (gpu->get_address ? VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT : 0),
        .sharingMode =
            gpu->family_count > 1 ? VK_SHARING_MODE_CONCURRENT : VK_SHARING_MODE_EXCLUSIVE,
        .queueFamilyIndexCount = gpu->family_count,
        .pQueueFamilyIndices = gpu->families,
    };
    return VK_CALL(gpu, error, vkCreateBuffer, gpu->device, &info, NULL, &block->buffer);
}

bool memory_prepare(struct gpu *gpu, spectrad_error *error)
{
    /* Buffers with the same usage may have the same types, whatever their size. */
    struct block probe = {.bytes = 16};
    if (!create_buffer(gpu, &probe, error))
        return false;
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(gpu->device, probe.buffer, &needs);
    block_destroy(gpu, &probe);

    const VkPhysicalDeviceMemoryProperties *table = &gpu->adapter.memory;
    if (!memory_types_choose(&gpu->memory, gpu->adapter.properties.deviceType, table,
                             needs.memoryTypeBits))
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED, "%s has no suitable type of memory",
                    gpu->common.device.name);
    uint32_t heap = table->memoryTypes[gpu->memory.of_kind[BLOCK_DEVICE]].heapIndex;
    gpu->room_bytes =
        MIN(budget_limit(gpu->common.params.budget), heap_usable_bytes(&table->memoryHeaps[heap]));
    return true;
}

static bool allocate(struct gpu *gpu, struct block *block, enum block_kind kind,
                     spectrad_error *error)
{
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(gpu->device, block->buffer, &needs);
    VkMemoryAllocateFlagsInfo addressed = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT,
    };
    VkMemoryAllocateInfo info = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .pNext = gpu->get_address ? &addressed : NULL,
        .allocationSize = needs.size,
        .memoryTypeIndex = gpu->memory.of_kind[kind],
    };
    if (!memory_allocate(gpu, &info, &block->allocation, error))
        return false;
    VkDeviceMemory memory = block->allocation.memory;
    return VK_CALL(gpu, error, vkBindBufferMemory, gpu->device, block->buffer, memory, 0) &&
           (kind == BLOCK_DEVICE || VK_CALL(gpu, error, vkMapMemory, gpu->device, memory, 0,
                                            VK_WHOLE_SIZE, 0, &block->mapped));
}

bool block_create(struct gpu *gpu, struct block *block, enum block_kind kind, uint64_t bytes,
                  spectrad_error *error)
{
    *block = (struct block){.bytes = round_up(bytes, 16)};
    bool created =
        block->bytes <= gpu->adapter.max_allocation_bytes
            ? create_buffer(gpu, block, error) && allocate(gpu, block, kind, error)
            : fail(error, SPECTRAD_ERROR_LIMIT, "%s allows buffers of %ju MiB, not of %ju MiB",
                   gpu->common.device.name, (uintmax_t)(gpu->adapter.max_allocation_bytes / MIB),
                   (uintmax_t)divide_up(bytes, MIB));
    if (!created) {
        block_destroy(gpu, block);
        return false;
    }
    VkBufferDeviceAddressInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
        .buffer = block->buffer,
    };
    if (gpu->get_address)
        block->address = gpu->get_address(gpu->device, &info);
    return true;
}

void block_destroy(struct gpu *gpu, struct block *block)
{
    vkDestroyBuffer(gpu->device, block->buffer, NULL);
    memory_free(gpu, &block->allocation);
    *block = (struct block){0};
}

bool block_grow(struct gpu *gpu, struct block *block, uint64_t bytes, spectrad_error *error)
{
    if (bytes <= block->bytes)
        return true;
    /* Grow by at least half, so that a slowly rising need does not allocate every time. */
    struct block larger;
    if (!block_create(gpu, &larger, BLOCK_DEVICE, MAX(bytes, block->bytes * 3 / 2), error))
        return false;
    block_destroy(gpu, block);
    *block = larger;
    return true;
}

/* ---- The host's caches ----------------------------------------------------------------------- */

/* Caches are flushed in whole atoms, except at the end of an allocation. */
static VkMappedMemoryRange mapped_range(const struct gpu *gpu, struct block_slice slice)
{
    VkDeviceSize atom = gpu->adapter.properties.limits.nonCoherentAtomSize;
    VkDeviceSize begin = slice.offset / atom * atom;
    VkDeviceSize end =
        MIN(round_up(slice.offset + slice.bytes, atom), slice.block->allocation.bytes);
    return (VkMappedMemoryRange){
        .sType = VK_STRUCTURE_TYPE_MAPPED_MEMORY_RANGE,
        .memory = slice.block->allocation.memory,
        .offset = begin,
        .size = end - begin,
    };
}

bool slice_flush(struct gpu *gpu, struct block_slice slice, spectrad_error *error)
{
    VkMappedMemoryRange range = mapped_range(gpu, slice);
    return !gpu->memory.needs_flushing || slice.bytes == 0 ||
           VK_CALL(gpu, error, vkFlushMappedMemoryRanges, gpu->device, 1, &range);
}

bool slice_invalidate(struct gpu *gpu, struct block_slice slice, spectrad_error *error)
{
    VkMappedMemoryRange range = mapped_range(gpu, slice);
    return !gpu->memory.needs_flushing || slice.bytes == 0 ||
           VK_CALL(gpu, error, vkInvalidateMappedMemoryRanges, gpu->device, 1, &range);
}
