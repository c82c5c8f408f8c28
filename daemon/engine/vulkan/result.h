#pragma once

#include "spectrad.h"

#include <vulkan/vulkan.h>

/* Turns a result into an error that names the call, and marks a lost device in `context`, which
 * may be NULL. */
bool result_check(spectrad_context *context, VkResult result, const char *call,
                  spectrad_error *error);

/* Calls a Vulkan function for a `struct gpu`, and is false if that failed. */
#define VK_CALL(gpu, error, function, ...)                                                         \
    result_check(&(gpu)->common, function(__VA_ARGS__), #function, error)
