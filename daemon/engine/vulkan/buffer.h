/* The library's buffers on Vulkan, and copies between the host and a device block. */
#pragma once

#include "engine/vulkan/gpu.h"

struct gpu_buffer {
    spectrad_buffer common;
    struct block block;   /* what shaders use */
    struct block staging; /* what the host uses, where that cannot be the same */
};

static inline struct gpu_buffer *gpu_buffer_of(spectrad_buffer *buffer)
{
    return (struct gpu_buffer *)buffer;
}

spectrad_buffer *vulkan_buffer_create(const spectrad_buffer *common, spectrad_error *error);
void vulkan_buffer_destroy(spectrad_buffer *buffer);
bool vulkan_buffer_write(spectrad_buffer *buffer, size_t offset, const void *data, size_t bytes,
                         spectrad_error *error);
bool vulkan_buffer_read(spectrad_buffer *buffer, size_t offset, void *data, size_t bytes,
                        spectrad_error *error);

/* These copy between the host and a block, and wait until that is done. If the block is not mapped,
 * they go through staging, on the planning queue. */
bool slice_write(struct gpu *gpu, struct block_slice slice, const void *data,
                 spectrad_error *error);
bool slice_read(struct gpu *gpu, struct block_slice slice, void *data, spectrad_error *error);

/* A device block that holds `data` and then zeros. Destroy it whether this succeeds or not. */
bool table_create(struct gpu *gpu, struct block *block, const void *data, size_t bytes,
                  spectrad_error *error);
