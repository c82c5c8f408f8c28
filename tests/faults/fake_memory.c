/* A library to preload, which gives lavapipe another device's table of memory. Every type is
 * really lavapipe's only one, but those that are not coherent get a cache that must be flushed.
 * tests/engine/test_memory.py reads and writes `fake`, and has one thread. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

enum { MAX_ALLOCATIONS = 256, LINE_BYTES = 64 };

struct {
    VkPhysicalDeviceMemoryProperties table;
    uint32_t device_type;
    uint32_t latest_type; /* that was allocated */
    uint64_t copied_bytes;
} fake;

static struct allocation {
    VkDeviceMemory memory;
    VkDeviceSize bytes;
    VkMemoryPropertyFlags flags;
    char *real;
    char *cache, *clean; /* what the host sees, and that as it was when last in step */
} allocations[MAX_ALLOCATIONS];

#define REAL(call) ((PFN_##call)dlsym(RTLD_NEXT, #call))

static struct allocation *find(VkDeviceMemory memory)
{
    for (size_t i = 0; i < MAX_ALLOCATIONS; i++) {
        if (allocations[i].memory == memory)
            return &allocations[i];
    }
    abort();
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice adapter, VkPhysicalDeviceProperties *properties)
{
    REAL(vkGetPhysicalDeviceProperties)(adapter, properties);
    properties->deviceType = fake.device_type;
}

void vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice adapter,
                                         VkPhysicalDeviceMemoryProperties *table)
{
    (void)adapter;
    *table = fake.table;
}

void vkGetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs)
{
    REAL(vkGetBufferMemoryRequirements)(device, buffer, needs);
    needs->memoryTypeBits = (1U << fake.table.memoryTypeCount) - 1;
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                          const VkAllocationCallbacks *allocator, VkDeviceMemory *memory)
{
    VkMemoryAllocateInfo real = *info;
    real.memoryTypeIndex = 0;
    VkResult result = REAL(vkAllocateMemory)(device, &real, allocator, memory);
    fake.latest_type = info->memoryTypeIndex;
    if (result == VK_SUCCESS)
        *find(VK_NULL_HANDLE) = (struct allocation){
            .memory = *memory,
            .bytes = info->allocationSize,
            .flags = fake.table.memoryTypes[info->memoryTypeIndex].propertyFlags,
        };
    return result;
}

void vkFreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *allocator)
{
    struct allocation *allocation = find(memory);
    free(allocation->cache);
    *allocation = (struct allocation){0};
    REAL(vkFreeMemory)(device, memory, allocator);
}

VkResult vkMapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                     VkMemoryMapFlags flags, void **data)
{
    struct allocation *allocation = find(memory);
    if (!(allocation->flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT))
        return VK_ERROR_MEMORY_MAP_FAILED;
    VkResult result = REAL(vkMapMemory)(device, memory, offset, size, flags, data);
    if (result != VK_SUCCESS || allocation->flags & VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)
        return result;
    allocation->real = *data;
    if (offset > 0 || !(allocation->cache = calloc(2, allocation->bytes)))
        abort();
    allocation->clean = allocation->cache + allocation->bytes;
    memset(allocation->real, 0, allocation->bytes);
    *data = allocation->cache;
    return VK_SUCCESS;
}

/* Writes back whole lines, as a processor does: those in which the host has changed a byte. */
static void write_back(const VkMappedMemoryRange *range)
{
    const struct allocation *allocation = find(range->memory);
    size_t end = range->offset + range->size;
    for (size_t at = range->offset; at < end; at += LINE_BYTES) {
        size_t bytes = end - at < LINE_BYTES ? end - at : LINE_BYTES;
        if (memcmp(allocation->cache + at, allocation->clean + at, bytes) != 0) {
            memcpy(allocation->real + at, allocation->cache + at, bytes);
            memcpy(allocation->clean + at, allocation->cache + at, bytes);
        }
    }
}

VkResult vkFlushMappedMemoryRanges(VkDevice device, uint32_t count,
                                   const VkMappedMemoryRange *ranges)
{
    for (uint32_t i = 0; i < count; i++)
        write_back(&ranges[i]);
    return REAL(vkFlushMappedMemoryRanges)(device, count, ranges);
}

/* A dirty line may be written back at any time, and this is the worst. */
VkResult vkInvalidateMappedMemoryRanges(VkDevice device, uint32_t count,
                                        const VkMappedMemoryRange *ranges)
{
    for (const VkMappedMemoryRange *range = ranges; range < ranges + count; range++) {
        const struct allocation *allocation = find(range->memory);
        write_back(range);
        memcpy(allocation->cache + range->offset, allocation->real + range->offset, range->size);
        memcpy(allocation->clean + range->offset, allocation->cache + range->offset, range->size);
    }
    return REAL(vkInvalidateMappedMemoryRanges)(device, count, ranges);
}

void vkCmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                     const VkBufferCopy *regions)
{
    for (uint32_t i = 0; i < count; i++)
        fake.copied_bytes += regions[i].size;
    REAL(vkCmdCopyBuffer)(commands, from, to, count, regions);
}
