/* Chooses among a device's types of memory, from their table alone. */
#pragma once

#include <stdbool.h>
#include <vulkan/vulkan.h>

enum block_kind {
    BLOCK_DEVICE,  /* for shaders */
    BLOCK_UNIFIED, /* for shaders and the host, where memory `is_unified` */
    BLOCK_STAGING, /* for the host and copies; always coherent */
    BLOCK_KINDS,
};

struct memory_types {
    uint32_t of_kind[BLOCK_KINDS];
    bool is_unified;     /* the device uses the host's memory, so a copy would gain nothing */
    bool needs_flushing; /* unified blocks are not coherent */
};

/* `allowed` has a bit for each type that a buffer may have. False if a kind finds none. */
bool memory_types_choose(struct memory_types *types, VkPhysicalDeviceType device,
                         const VkPhysicalDeviceMemoryProperties *table, uint32_t allowed);

/* How much of a heap to use. The rest is for the driver, the display and other programs. */
VkDeviceSize heap_usable_bytes(const VkMemoryHeap *heap);
