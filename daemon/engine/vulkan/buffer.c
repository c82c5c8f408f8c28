#include "engine/vulkan/buffer.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/vulkan/command_recorder.h"

#include <stdlib.h>
#include <string.h>

/* A copy goes in pieces, so that its staging takes little of the budget. */
static uint64_t piece_bytes(const struct gpu *gpu)
{
    return MIN(16 * MIB, MAX(gpu->room_bytes / 16, 4 * KIB));
}

static bool copy_and_wait(struct command_recorder *recorder, struct block_slice from,
                          const struct block *to, VkDeviceSize to_offset, spectrad_error *error)
{
    if (!command_recorder_begin(recorder, error))
        return false;
    record_barrier(recorder);
    record_copy(recorder, from, to, to_offset);
    record_host_barrier(recorder, VK_PIPELINE_STAGE_TRANSFER_BIT);
    return command_recorder_finish(recorder, error);
}

/* One of `source` and `destination` is NULL. */
static bool transfer(struct gpu *gpu, struct block_slice slice, const char *source,
                     char *destination, spectrad_error *error)
{
    if (slice.bytes == 0)
        return true;
    struct command_recorder recorder;
    struct block staging = {0};
    bool ok = command_recorder_create(&recorder, gpu, QUEUE_PLANNING, error) &&
              block_create(gpu, &staging, BLOCK_STAGING, MIN(slice.bytes, piece_bytes(gpu)), error);

    for (VkDeviceSize done = 0; ok && done < slice.bytes; done += staging.bytes) {
        VkDeviceSize bytes = MIN(slice.bytes - done, staging.bytes), offset = slice.offset + done;
        if (source) {
            memcpy(staging.mapped, source + done, bytes);
            ok = copy_and_wait(&recorder, (struct block_slice){&staging, 0, bytes}, slice.block,
                               offset, error);
        } else {
            ok = copy_and_wait(&recorder, (struct block_slice){slice.block, offset, bytes},
                               &staging, 0, error);
            memcpy(destination + done, staging.mapped, bytes);
        }
    }
    command_recorder_destroy(&recorder);
    block_destroy(gpu, &staging);
    return ok;
}

bool slice_write(struct gpu *gpu, struct block_slice slice, const void *data, spectrad_error *error)
{
    if (!slice.block->mapped)
        return transfer(gpu, slice, data, NULL, error);
    /* The flush writes whole cache lines, whose other bytes the device may have changed. */
    if (!slice_invalidate(gpu, slice, error))
        return false;
    memcpy((char *)slice.block->mapped + slice.offset, data, slice.bytes);
    return slice_flush(gpu, slice, error);
}

bool slice_read(struct gpu *gpu, struct block_slice slice, void *data, spectrad_error *error)
{
    if (!slice.block->mapped)
        return transfer(gpu, slice, NULL, data, error);
    if (!slice_invalidate(gpu, slice, error))
        return false;
    memcpy(data, (const char *)slice.block->mapped + slice.offset, slice.bytes);
    return true;
}

bool table_create(struct gpu *gpu, struct block *block, const void *data, size_t bytes,
                  spectrad_error *error)
{
    /* Shaders read a table all the time, so it is mapped only if their best memory allows that. */
    const uint32_t *types = gpu->memory.of_kind;
    bool is_mapped = gpu->memory.is_unified && types[BLOCK_UNIFIED] == types[BLOCK_DEVICE];
    if (!block_create(gpu, block, is_mapped ? BLOCK_UNIFIED : BLOCK_DEVICE, bytes, error))
        return false;
    void *padded = calloc(1, block->bytes);
    if (!padded)
        return fail_memory(error);
    memcpy(padded, data, bytes);
    bool written = slice_write(gpu, whole_block(block), padded, error);
    free(padded);
    return written;
}

static bool create_blocks(struct gpu *gpu, struct gpu_buffer *buffer, spectrad_error *error)
{
    size_t bytes = buffer->common.bytes;
    if (gpu->memory.is_unified)
        return block_create(gpu, &buffer->block, BLOCK_UNIFIED, bytes, error);
    return block_create(gpu, &buffer->block, BLOCK_DEVICE, bytes, error) &&
           (buffer->common.memory == SPECTRAD_MEMORY_DEVICE ||
            block_create(gpu, &buffer->staging, BLOCK_STAGING, bytes, error));
}

spectrad_buffer *vulkan_buffer_create(const spectrad_buffer *common, spectrad_error *error)
{
    struct gpu_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer) {
        fail_memory(error);
        return NULL;
    }
    buffer->common = *common;
    if (!create_blocks(gpu_of(common->context), buffer, error)) {
        vulkan_buffer_destroy(&buffer->common);
        return NULL;
    }
    if (common->memory == SPECTRAD_MEMORY_HOST)
        buffer->common.data =
            buffer->staging.mapped ? buffer->staging.mapped : buffer->block.mapped;
    return &buffer->common;
}

void vulkan_buffer_destroy(spectrad_buffer *common)
{
    struct gpu_buffer *buffer = gpu_buffer_of(common);
    block_destroy(gpu_of(common->context), &buffer->block);
    block_destroy(gpu_of(common->context), &buffer->staging);
    free(buffer);
}

bool vulkan_buffer_write(spectrad_buffer *buffer, size_t offset, const void *data, size_t bytes,
                         spectrad_error *error)
{
    struct block_slice slice = {&gpu_buffer_of(buffer)->block, offset, bytes};
    return slice_write(gpu_of(buffer->context), slice, data, error);
}

bool vulkan_buffer_read(spectrad_buffer *buffer, size_t offset, void *data, size_t bytes,
                        spectrad_error *error)
{
    struct block_slice slice = {&gpu_buffer_of(buffer)->block, offset, bytes};
    return slice_read(gpu_of(buffer->context), slice, data, error);
}
