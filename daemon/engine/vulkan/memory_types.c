#include "engine/vulkan/memory_types.h"

#include "base/macros.h"

enum {
    LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
    VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT,
    COHERENT = VISIBLE | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
    CACHED = VISIBLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
    /* Any other property makes a type slow, or needs a feature that is not enabled. */
    PLAIN = LOCAL | COHERENT | CACHED,

    MOST_WISHES = 5,
    SMALL_HEAP_DIVISOR = 4,
};

/* The best first. Vulkan guarantees a type with the last. The host reads uncached memory many times
 * more slowly, so being cached comes first, even at the price of flushing. */
static const VkMemoryPropertyFlags wishes[BLOCK_KINDS][MOST_WISHES] = {
    [BLOCK_DEVICE] = {LOCAL}, /* and then any */
    [BLOCK_UNIFIED] = {CACHED | COHERENT | LOCAL, CACHED | COHERENT, CACHED, COHERENT | LOCAL,
                       COHERENT},
    [BLOCK_STAGING] = {CACHED | COHERENT, COHERENT},
};

/* Drivers list the fastest types first. */
static bool find_type(const VkPhysicalDeviceMemoryProperties *table, uint32_t allowed,
                      VkMemoryPropertyFlags wanted, uint32_t *type)
{
    for (*type = 0; *type < table->memoryTypeCount; ++*type) {
        VkMemoryPropertyFlags flags = table->memoryTypes[*type].propertyFlags;
        if (allowed >> *type & 1 && (flags & wanted) == wanted && !(flags & ~PLAIN))
            return true;
    }
    return false;
}

static bool choose_type(const VkPhysicalDeviceMemoryProperties *table, uint32_t allowed,
                        enum block_kind kind, uint32_t *type)
{
    for (size_t i = 0; i < MOST_WISHES && (wishes[kind][i] || kind == BLOCK_DEVICE); i++) {
        if (find_type(table, allowed, wishes[kind][i], type))
            return true;
    }
    return false;
}

static bool is_local(const VkMemoryHeap *heap)
{
    return heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT;
}

/* A type that is both local and visible proves nothing: a card with a resizable BAR has one, across
 * the bus. A virtual device may stand for any kind, but a card always has a heap on the host. */
static bool is_unified(VkPhysicalDeviceType device, const VkPhysicalDeviceMemoryProperties *table)
{
    if (device == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU || device == VK_PHYSICAL_DEVICE_TYPE_CPU)
        return true;
    bool is_all_local = true;
    for (uint32_t i = 0; i < table->memoryHeapCount; i++)
        is_all_local &= is_local(&table->memoryHeaps[i]);
    return is_all_local && device != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

/* Leaves out the types whose heap is a small part of a larger memory, such as a card's BAR window,
 * or what the firmware sets aside for an APU. */
static uint32_t roomy_types(const VkPhysicalDeviceMemoryProperties *table, bool is_one_memory)
{
    uint32_t roomy = UINT32_MAX;
    for (uint32_t type = 0; type < table->memoryTypeCount; type++) {
        const VkMemoryHeap *own = &table->memoryHeaps[table->memoryTypes[type].heapIndex];
        for (uint32_t i = 0; i < table->memoryHeapCount; i++) {
            const VkMemoryHeap *other = &table->memoryHeaps[i];
            if ((is_one_memory || is_local(own) == is_local(other)) &&
                own->size < other->size / SMALL_HEAP_DIVISOR)
                roomy &= ~(1U << type);
        }
    }
    return roomy;
}

bool memory_types_choose(struct memory_types *types, VkPhysicalDeviceType device,
                         const VkPhysicalDeviceMemoryProperties *table, uint32_t allowed)
{
    types->is_unified = is_unified(device, table);
    uint32_t roomy = roomy_types(table, types->is_unified);
    for (enum block_kind kind = 0; kind < BLOCK_KINDS; kind++) {
        if (!choose_type(table, allowed & roomy, kind, &types->of_kind[kind]) &&
            !choose_type(table, allowed, kind, &types->of_kind[kind]))
            return false;
    }
    VkMemoryPropertyFlags flags = table->memoryTypes[types->of_kind[BLOCK_UNIFIED]].propertyFlags;
    types->needs_flushing = types->is_unified && (flags & COHERENT) != COHERENT;
    return true;
}

VkDeviceSize heap_usable_bytes(const VkMemoryHeap *heap)
{
    return heap->size - MIN(heap->size / 4, 512 * MIB);
}
