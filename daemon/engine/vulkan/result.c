#include "engine/vulkan/result.h"

#include "base/error.h"
#include "engine/backend.h"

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
