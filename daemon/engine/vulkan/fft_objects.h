/* The Vulkan objects of one VkFFT plan that it forgets when planning fails midway. Its calls to
 * make and destroy them come here instead, and its memory counts against the budget. */
#pragma once

#include "engine/vulkan/gpu.h"

enum { MAX_FFT_OBJECTS = 128 }; /* of each kind */

/* Set `gpu`, and zero the rest. */
struct fft_objects {
    struct gpu *gpu;
    struct {
        VkDeviceMemory memory;
        VkDeviceSize bytes;
    } charges[MAX_FFT_OBJECTS];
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
