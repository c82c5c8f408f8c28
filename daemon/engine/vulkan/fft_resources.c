#include "engine/vulkan/fft_resources.h"

#include "engine/vulkan/gpu.h"

#include <stdlib.h>

/* ---- Host memory ----------------------------------------------------------------------------- */

/* The heap of the plan that this thread is making. A call of malloc has no argument to find it
 * by. */
static _Thread_local struct fft_heap *current;

void fft_heap_init(struct fft_heap *heap)
{
    heap->next = heap->previous = heap;
}

void fft_heap_clear(struct fft_heap *heap)
{
    for (struct fft_heap *node = heap->next, *next; node != heap; node = next) {
        next = node->next;
        free(node);
    }
    fft_heap_init(heap);
}

void fft_heap_use(struct fft_heap *heap)
{
    current = heap;
}

void *fft_heap_calloc(size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) ||
        __builtin_add_overflow(bytes, sizeof(struct fft_heap), &bytes))
        return NULL;
    struct fft_heap *node = calloc(1, bytes);
    if (!node)
        return NULL;
    fft_heap_init(node);
    if (current) {
        node->next = current->next;
        node->previous = current;
        node->next->previous = current->next = node;
    }
    return node + 1;
}

void fft_heap_free(void *memory)
{
    if (!memory)
        return;
    struct fft_heap *node = (struct fft_heap *)memory - 1;
    node->next->previous = node->previous;
    node->previous->next = node->next;
    free(node);
}

/* ---- Vulkan objects -------------------------------------------------------------------------- */

VkResult fft_allocate_memory(struct fft_objects *objects, const VkMemoryAllocateInfo *info,
                             VkDeviceMemory *memory, spectrad_error *error)
{
    size_t slot = 0;
    while (slot < MAX_FFT_OBJECTS && objects->allocations[slot].memory)
        slot++;

    /* For its tables and scratch VkFFT takes the first local type, however small its heap. */
    struct gpu *gpu = objects->gpu;
    VkMemoryAllocateInfo chosen = *info;
    if (!(gpu->adapter.memory.memoryTypes[info->memoryTypeIndex].propertyFlags &
          VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT))
        chosen.memoryTypeIndex = gpu->memory.of_kind[BLOCK_DEVICE];
    if (slot == MAX_FFT_OBJECTS ||
        !memory_allocate(gpu, &chosen, &objects->allocations[slot], error))
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    *memory = objects->allocations[slot].memory;
    return VK_SUCCESS;
}

void fft_free_memory(struct fft_objects *objects, VkDeviceMemory memory)
{
    for (size_t slot = 0; memory && slot < MAX_FFT_OBJECTS; slot++) {
        if (objects->allocations[slot].memory == memory)
            memory_free(objects->gpu, &objects->allocations[slot]);
    }
}

VkResult fft_create_buffer(struct fft_objects *objects, const VkBufferCreateInfo *info,
                           VkBuffer *buffer)
{
    for (size_t slot = 0; slot < MAX_FFT_OBJECTS; slot++) {
        if (objects->buffers[slot])
            continue;
        VkResult result = vkCreateBuffer(objects->gpu->device, info, NULL, buffer);
        if (result == VK_SUCCESS)
            objects->buffers[slot] = *buffer;
        return result;
    }
    return VK_ERROR_TOO_MANY_OBJECTS;
}

void fft_destroy_buffer(struct fft_objects *objects, VkBuffer buffer)
{
    for (size_t slot = 0; buffer && slot < MAX_FFT_OBJECTS; slot++) {
        if (objects->buffers[slot] == buffer) {
            vkDestroyBuffer(objects->gpu->device, buffer, NULL);
            objects->buffers[slot] = VK_NULL_HANDLE;
        }
    }
}

VkResult fft_create_shader(struct fft_objects *objects, const VkShaderModuleCreateInfo *info,
                           VkShaderModule *shader)
{
    fft_destroy_shader(objects);
    VkResult result = vkCreateShaderModule(objects->gpu->device, info, NULL, shader);
    if (result == VK_SUCCESS)
        objects->shader = *shader;
    return result;
}

void fft_destroy_shader(struct fft_objects *objects)
{
    vkDestroyShaderModule(objects->gpu->device, objects->shader, NULL);
    objects->shader = VK_NULL_HANDLE;
}

void fft_objects_clear(struct fft_objects *objects)
{
    fft_destroy_shader(objects);
    for (size_t slot = 0; slot < MAX_FFT_OBJECTS; slot++)
        fft_destroy_buffer(objects, objects->buffers[slot]);
    for (size_t slot = 0; slot < MAX_FFT_OBJECTS; slot++)
        fft_free_memory(objects, objects->allocations[slot].memory);
}
