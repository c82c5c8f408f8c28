#include "engine/vulkan/gpu.h"

#include "base/error.h"
#include "base/macros.h"
#include "engine/backend.h"

bool gpu_check_binding(const struct gpu *gpu, uint64_t bytes, bool is_aligned, const char *what,
                       spectrad_error *error)
{
    uint64_t limit = is_aligned ? gpu->max_aligned_binding_bytes : gpu->max_binding_bytes;
    return bytes <= limit ||
           fail(error, SPECTRAD_ERROR_LIMIT,
                "%s needs a buffer of %.4g MiB, and %s allows %.4g MiB", what, (double)bytes / MIB,
                gpu->common.device.name, (double)limit / MIB);
}

VkResult queue_submit(struct gpu_queue *queue, const VkSubmitInfo *submission, VkFence fence)
{
    pthread_mutex_lock(&queue->lock);
    VkResult result = vkQueueSubmit(queue->handle, 1, submission, fence);
    pthread_mutex_unlock(&queue->lock);
    return result;
}

void queue_wait_idle(struct gpu_queue *queue)
{
    pthread_mutex_lock(&queue->lock);
    vkQueueWaitIdle(queue->handle);
    pthread_mutex_unlock(&queue->lock);
}

/* ---- Errors ---------------------------------------------------------------------------------- */

bool result_check(spectrad_context *context, VkResult result, const char *call,
                  spectrad_error *error)
{
    switch (result) {
    case VK_SUCCESS:
        return true;
    case VK_TIMEOUT:
        return fail(error, SPECTRAD_ERROR_TIMEOUT, "the device has not finished yet");
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return fail(error, SPECTRAD_ERROR_HOST_MEMORY, "the driver is out of memory (%s)", call);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
    case VK_ERROR_TOO_MANY_OBJECTS:
        return fail(error, SPECTRAD_ERROR_DEVICE_MEMORY, "the device is out of memory (%s)", call);
    case VK_ERROR_DEVICE_LOST:
        if (context)
            context->lost = true;
        return fail(error, SPECTRAD_ERROR_DEVICE_LOST, "the Vulkan device was lost (%s)", call);
    default:
        return fail(error, SPECTRAD_ERROR_SYSTEM, "the Vulkan driver failed with VkResult %d (%s)",
                    result, call);
    }
}
