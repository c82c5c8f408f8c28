#include "base/error.h"
#include "engine/cpu/batch.h"
#include "engine/cpu/plan.h"
#include "engine/cpu/stft.h"

#include <stdlib.h>

/* Both kinds of memory are ordinary memory here. */
static spectrad_buffer *buffer_create(const spectrad_buffer *common, spectrad_error *error)
{
    struct region region;
    if (!region_create(common->context, &region, common->bytes, error))
        return NULL;
    spectrad_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer) {
        region_destroy(common->context, &region);
        fail_memory(error);
        return NULL;
    }
    *buffer = *common;
    buffer->data = region.data;
    return buffer;
}

static void buffer_destroy(spectrad_buffer *buffer)
{
    region_destroy(buffer->context, &(struct region){buffer->data, buffer->bytes});
    free(buffer);
}

/* A plan transforms one row, so it serves any number of frames. */
static bool stft_prepare(spectrad_stft *stft, uint32_t frames, spectrad_error *error)
{
    (void)stft, (void)frames, (void)error;
    return true;
}

static bool stft_is_prepared(const spectrad_stft *stft, uint32_t frames)
{
    (void)stft, (void)frames;
    return true;
}

const struct backend cpu_backend = {
    .list_devices = cpu_list_devices,
    .context_create = cpu_context_create,
    .context_destroy = cpu_context_destroy,

    .buffer_create = buffer_create,
    .buffer_destroy = buffer_destroy,

    .stft_create = cpu_stft_create,
    .stft_destroy = cpu_stft_destroy,
    .stft_prepare = stft_prepare,
    .stft_is_prepared = stft_is_prepared,

    .plan_create = cpu_plan_create,
    .plan_destroy = cpu_plan_destroy,

    .batch_create = cpu_batch_create,
    .batch_destroy = cpu_batch_destroy,
    .batch_reserve = cpu_batch_reserve,
    .batch_submit = cpu_batch_submit,
    .batch_collect = cpu_batch_collect,
};
