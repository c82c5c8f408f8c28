#include "engine/vulkan/batch.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/validate.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/command_recorder.h"
#include "engine/vulkan/plan.h"
#include "engine/vulkan/stft.h"

#include <stdlib.h>

/* ---- Transfers ------------------------------------------------------------------------------- */

struct buffer_transfer {
    const struct gpu_buffer *buffer;
    size_t begin, end;
};

/* The parts of host buffers that a batch reads, or those that it writes. Overlapping ranges are
 * merged, so a byte that several analyses use is copied or flushed once. */
struct transfer_list {
    struct buffer_transfer *items;
    size_t count, capacity;
};

static bool transfers_reserve(struct transfer_list *list, size_t count, spectrad_error *error)
{
    if (count <= list->capacity)
        return true;
    struct buffer_transfer *items = reallocarray(list->items, 2 * count, sizeof *items);
    if (!items)
        return fail_memory(error);
    list->items = items;
    list->capacity = 2 * count;
    return true;
}

/* Ignores a buffer that stays on the device. Room must have been reserved. */
static void transfers_add(struct transfer_list *list, spectrad_buffer *buffer, size_t offset,
                          size_t bytes)
{
    struct buffer_transfer added = {gpu_buffer_of(buffer), offset, offset + bytes};
    if (bytes == 0 || buffer->memory != SPECTRAD_MEMORY_HOST)
        return;
    for (size_t i = list->count; i-- > 0;) {
        const struct buffer_transfer *other = &list->items[i];
        if (other->buffer != added.buffer || other->end < added.begin || added.end < other->begin)
            continue;
        added.begin = MIN(added.begin, other->begin);
        added.end = MAX(added.end, other->end);
        list->items[i] = list->items[--list->count];
    }
    list->items[list->count++] = added;
}

static uint64_t transfers_bytes(const struct transfer_list *list)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < list->count; i++)
        bytes += list->items[i].end - list->items[i].begin;
    return bytes;
}

static void record_transfer(struct command_recorder *recorder,
                            const struct buffer_transfer *transfer, const struct block *from,
                            const struct block *to)
{
    struct block_slice slice = {from, transfer->begin, transfer->end - transfer->begin};
    record_copy(recorder, slice, to, transfer->begin);
}

static void record_uploads(struct command_recorder *recorder, const struct transfer_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct buffer_transfer *item = &list->items[i];
        record_transfer(recorder, item, &item->buffer->staging, &item->buffer->block);
    }
}

static void record_downloads(struct command_recorder *recorder, const struct transfer_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct buffer_transfer *item = &list->items[i];
        record_transfer(recorder, item, &item->buffer->block, &item->buffer->staging);
    }
}

typedef bool cache_step(struct gpu *gpu, struct block_slice slice, spectrad_error *error);

/* What takes the place of copies where memory is unified. */
static bool transfers_sync(struct gpu *gpu, const struct transfer_list *list, cache_step *step,
                           spectrad_error *error)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct buffer_transfer *item = &list->items[i];
        struct block_slice slice = {&item->buffer->block, item->begin, item->end - item->begin};
        if (!step(gpu, slice, error))
            return false;
    }
    return true;
}

/* ---- Batches --------------------------------------------------------------------------------- */

static const uint64_t least_overlapped_bytes = 128 * KIB;

/* A batch's uploads, or its downloads. */
struct copy_direction {
    struct transfer_list transfers;
    struct command_recorder recorder;
    VkSemaphore semaphore; /* orders these copies and the compute */
};

struct gpu_batch {
    spectrad_batch common;
    struct gpu *gpu;
    struct command_recorder compute;
    struct copy_direction up, down;
    struct command_recorder *last; /* whose fence ends the batch */
    struct stft_scratch scratch;
    struct block plan_scratch[PLAN_SCRATCH_BLOCKS];
    VkQueryPool timestamps;
};

static bool create_semaphore(struct gpu *gpu, struct copy_direction *direction,
                             spectrad_error *error)
{
    VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO};
    return direction->semaphore ||
           VK_CALL(gpu, error, vkCreateSemaphore, gpu->device, &info, NULL, &direction->semaphore);
}

static bool create_timestamps(struct gpu_batch *batch, spectrad_error *error)
{
    struct gpu *gpu = batch->gpu;
    VkQueryPoolCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
        .queryType = VK_QUERY_TYPE_TIMESTAMP,
        .queryCount = 2,
    };
    return !gpu->timestamp_mask ||
           VK_CALL(gpu, error, vkCreateQueryPool, gpu->device, &info, NULL, &batch->timestamps);
}

spectrad_batch *vulkan_batch_create(const spectrad_batch *common, spectrad_error *error)
{
    struct gpu_batch *batch = calloc(1, sizeof *batch);
    if (!batch) {
        fail_memory(error);
        return NULL;
    }
    batch->common = *common;
    struct gpu *gpu = batch->gpu = gpu_of(common->context);
    if (command_recorder_create(&batch->compute, gpu, QUEUE_COMPUTE, error) &&
        command_recorder_create(&batch->up.recorder, gpu, QUEUE_UPLOAD, error) &&
        command_recorder_create(&batch->down.recorder, gpu, QUEUE_DOWNLOAD, error) &&
        create_timestamps(batch, error))
        return &batch->common;
    vulkan_batch_destroy(&batch->common);
    return NULL;
}

static void drop_semaphore(struct gpu *gpu, struct copy_direction *direction)
{
    vkDestroySemaphore(gpu->device, direction->semaphore, NULL);
    direction->semaphore = VK_NULL_HANDLE;
}

static void destroy_direction(struct gpu *gpu, struct copy_direction *direction)
{
    command_recorder_destroy(&direction->recorder);
    drop_semaphore(gpu, direction);
    free(direction->transfers.items);
}

void vulkan_batch_destroy(spectrad_batch *common)
{
    struct gpu_batch *batch = (struct gpu_batch *)common;
    command_recorder_destroy(&batch->compute);
    destroy_direction(batch->gpu, &batch->up);
    destroy_direction(batch->gpu, &batch->down);
    stft_scratch_destroy(batch->gpu, &batch->scratch);
    for (size_t i = 0; i < PLAN_SCRATCH_BLOCKS; i++)
        block_destroy(batch->gpu, &batch->plan_scratch[i]);
    vkDestroyQueryPool(batch->gpu->device, batch->timestamps, NULL);
    free(batch);
}

bool vulkan_batch_reserve(spectrad_batch *common, const struct batch_task *task,
                          spectrad_error *error)
{
    struct gpu_batch *batch = (struct gpu_batch *)common;
    return transfers_reserve(&batch->up.transfers, 2 * (common->task_count + 1), error) &&
           transfers_reserve(&batch->down.transfers, common->task_count + 1, error) &&
           (task->is_plan ? plan_reserve(&task->plan, &batch->compute, batch->plan_scratch, error)
                          : stft_reserve(&task->stft, &batch->scratch, error));
}

static void list_stft_transfers(struct gpu_batch *batch, const struct stft_task *task)
{
    const spectrad_stft_work *work = &task->work;
    transfers_add(&batch->up.transfers, work->input, work->input_offset, task->input_bytes);
    transfers_add(&batch->down.transfers, work->output, work->output_offset, task->output_bytes);
}

static void list_plan_transfers(struct gpu_batch *batch, const spectrad_plan_work *work)
{
    const spectrad_plan_info *info = &work->plan->info;
    transfers_add(&batch->up.transfers, work->input, work->input_offset, info->input_bytes);
    transfers_add(&batch->up.transfers, work->operand, work->operand_offset, info->operand_bytes);
    transfers_add(&batch->down.transfers, work->output, work->output_offset, info->output_bytes);
}

static void list_transfers(struct gpu_batch *batch)
{
    batch->up.transfers.count = batch->down.transfers.count = 0;
    for (size_t i = 0; i < batch->common.task_count; i++) {
        const struct batch_task *task = &batch->common.tasks[i];
        if (task->is_plan)
            list_plan_transfers(batch, &task->plan);
        else
            list_stft_transfers(batch, &task->stft);
    }
}

static void record_timestamp(struct gpu_batch *batch, uint32_t query)
{
    if (!batch->timestamps)
        return;
    if (query == 0)
        vkCmdResetQueryPool(batch->compute.commands, batch->timestamps, 0, 2);
    vkCmdWriteTimestamp(batch->compute.commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                        batch->timestamps, query);
}

static void record_compute(struct gpu_batch *batch, bool uploads, bool downloads)
{
    struct command_recorder *recorder = &batch->compute;
    record_barrier(recorder); /* earlier batches use the same plans */
    if (uploads && batch->up.transfers.count > 0) {
        record_uploads(recorder, &batch->up.transfers);
        record_barrier(recorder);
    }
    record_timestamp(batch, 0);
    for (size_t i = 0; i < batch->common.task_count; i++) {
        const struct batch_task *task = &batch->common.tasks[i];
        if (task->is_plan)
            plan_record(&task->plan, recorder, batch->plan_scratch);
        else
            stft_record(&task->stft, &batch->scratch, recorder);
    }
    record_timestamp(batch, 1);
    if (downloads && batch->down.transfers.count > 0) {
        record_barrier(recorder);
        record_downloads(recorder, &batch->down.transfers);
    }
    record_host_barrier(recorder,
                        VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT);
}

static bool submit_uploads(struct gpu *gpu, struct copy_direction *up, spectrad_error *error)
{
    if (!create_semaphore(gpu, up, error) || !command_recorder_begin(&up->recorder, error))
        return false;
    record_uploads(&up->recorder, &up->transfers);
    return command_recorder_submit(&up->recorder, VK_NULL_HANDLE, up->semaphore, error);
}

static bool submit_downloads(struct copy_direction *down, spectrad_error *error)
{
    if (!command_recorder_begin(&down->recorder, error))
        return false;
    record_downloads(&down->recorder, &down->transfers);
    record_host_barrier(&down->recorder, VK_PIPELINE_STAGE_TRANSFER_BIT);
    return command_recorder_submit(&down->recorder, down->semaphore, VK_NULL_HANDLE, error);
}

/* The outputs are flushed too: a line that the host left dirty would later overwrite results. */
static bool submit_in_place(struct gpu_batch *batch, spectrad_error *error)
{
    batch->last = &batch->compute;
    if (!transfers_sync(batch->gpu, &batch->up.transfers, slice_flush, error) ||
        !transfers_sync(batch->gpu, &batch->down.transfers, slice_flush, error) ||
        !command_recorder_begin(&batch->compute, error))
        return false;
    record_compute(batch, false, false);
    return command_recorder_submit(&batch->compute, VK_NULL_HANDLE, VK_NULL_HANDLE, error);
}

static bool submit_with_copies(struct gpu_batch *batch, spectrad_error *error)
{
    bool up_apart = transfers_bytes(&batch->up.transfers) >= least_overlapped_bytes;
    bool down_apart = transfers_bytes(&batch->down.transfers) >= least_overlapped_bytes;
    batch->last = down_apart ? &batch->down.recorder : &batch->compute;

    if ((up_apart && !submit_uploads(batch->gpu, &batch->up, error)) ||
        (down_apart && !create_semaphore(batch->gpu, &batch->down, error)) ||
        !command_recorder_begin(&batch->compute, error))
        return false;
    record_compute(batch, !up_apart, !down_apart);
    return command_recorder_submit(&batch->compute, up_apart ? batch->up.semaphore : VK_NULL_HANDLE,
                                   down_apart ? batch->down.semaphore : VK_NULL_HANDLE, error) &&
           (!down_apart || submit_downloads(&batch->down, error));
}

bool vulkan_batch_submit(spectrad_batch *common, spectrad_error *error)
{
    struct gpu_batch *batch = (struct gpu_batch *)common;
    list_transfers(batch);
    if (batch->gpu->memory.is_unified ? submit_in_place(batch, error)
                                      : submit_with_copies(batch, error))
        return true;

    /* Part of the batch may be running, and may signal a semaphore that nothing will wait for. */
    queue_wait_idle(batch->up.recorder.queue);
    queue_wait_idle(batch->compute.queue);
    drop_semaphore(batch->gpu, &batch->up);
    drop_semaphore(batch->gpu, &batch->down);
    return false;
}

static uint64_t read_compute_ns(const struct gpu_batch *batch)
{
    struct gpu *gpu = batch->gpu;
    uint64_t ticks[2];
    if (!batch->timestamps ||
        !VK_CALL(gpu, NULL, vkGetQueryPoolResults, gpu->device, batch->timestamps, 0, 2,
                 sizeof ticks, ticks, sizeof ticks[0], VK_QUERY_RESULT_64_BIT))
        return 0;
    return (uint64_t)((double)((ticks[1] - ticks[0]) & gpu->timestamp_mask) *
                      gpu->adapter.properties.limits.timestampPeriod);
}

bool vulkan_batch_collect(spectrad_batch *common, uint64_t timeout_ns, spectrad_error *error)
{
    struct gpu_batch *batch = (struct gpu_batch *)common;
    if (!command_recorder_wait(batch->last, timeout_ns, error) ||
        !transfers_sync(batch->gpu, &batch->down.transfers, slice_invalidate, error))
        return false;
    common->compute_ns = read_compute_ns(batch);
    return context_check(common->context, error);
}
