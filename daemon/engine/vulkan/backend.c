#include "engine/vulkan/batch.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/plan.h"
#include "engine/vulkan/stft.h"

const struct backend vulkan_backend = {
    .list_devices = vulkan_list_devices,
    .context_create = vulkan_context_create,
    .context_destroy = vulkan_context_destroy,

    .buffer_create = vulkan_buffer_create,
    .buffer_destroy = vulkan_buffer_destroy,
    .buffer_write = vulkan_buffer_write,
    .buffer_read = vulkan_buffer_read,

    .stft_create = vulkan_stft_create,
    .stft_destroy = vulkan_stft_destroy,
    .stft_prepare = vulkan_stft_prepare,
    .stft_is_prepared = vulkan_stft_is_prepared,

    .plan_create = vulkan_plan_create,
    .plan_destroy = vulkan_plan_destroy,

    .batch_create = vulkan_batch_create,
    .batch_destroy = vulkan_batch_destroy,
    .batch_reserve = vulkan_batch_reserve,
    .batch_submit = vulkan_batch_submit,
    .batch_collect = vulkan_batch_collect,
};
