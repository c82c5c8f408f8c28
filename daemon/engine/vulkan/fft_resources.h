/* Tracks what one VkFFT plan allocates. VkFFT leaks some kilobytes with every plan, and Vulkan
 * objects too when planning fails midway. So fft.c redirects its calls here, and whatever is left
 * is freed with the plan. */
#pragma once

#include "engine/vulkan/gpu.h"

#include <stddef.h>

/* ---- Host memory ----------------------------------------------------------------------------- */

/* The head of a circular list of allocations, and also the header before each of them. */
struct fft_heap {
    _Alignas(max_align_t) struct fft_heap *next;
    struct fft_heap *previous;
};

void fft_heap_init(struct fft_heap *heap);
void fft_heap_clear(struct fft_heap *heap);

/* This thread's allocations belong to `heap` from now on; with NULL, to none. */
void fft_heap_use(struct fft_heap *heap);

void *fft_heap_calloc(size_t count, size_t size);
void fft_heap_free(void *memory);

/* ---- Vulkan objects, whose memory counts against the budget ---------------------------------- */

enum { MAX_FFT_OBJECTS = 128 }; /* of each kind */

/* Set `gpu`, and zero the rest. */
struct fft_objects {
    struct gpu *gpu;
    struct allocation allocations[MAX_FFT_OBJECTS];
    VkBuffer buffers[MAX_FFT_OBJECTS];
    VkShaderModule shader; /* there is one at a time */
};

VkResult fft_allocate_memory(struct fft_objects *objects, const VkMemoryAllocateInfo *info,
                             VkDeviceMemory *memory, spectrad_error *error);
void fft_free_memory(struct fft_objects *objects, VkDeviceMemory memory);

VkResult fft_create_buffer(struct fft_objects *objects, const VkBufferCreateInfo *info,
                           VkBuffer *buffer);
void fft_destroy_buffer(struct fft_objects *objects, VkBuffer buffer);

VkResult fft_create_shader(struct fft_objects *objects, const VkShaderModuleCreateInfo *info,
                           VkShaderModule *shader);
void fft_destroy_shader(struct fft_objects *objects);

/* Destroys those that are left. */
void fft_objects_clear(struct fft_objects *objects);
