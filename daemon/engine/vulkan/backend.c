/* The Vulkan back end's table of functions, and the opening and closing of a context: its logical
 * device, queues and limits. */
#include "base/error.h"
#include "base/macros.h"
#include "engine/vulkan/adapters.h"
#include "engine/vulkan/batch.h"
#include "engine/vulkan/buffer.h"
#include "engine/vulkan/fft.h"
#include "engine/vulkan/gpu.h"
#include "engine/vulkan/plan.h"
#include "engine/vulkan/stft.h"

#include <stdlib.h>

/* ---- The context ----------------------------------------------------------------------------- */

enum { MAX_FAMILIES = 16, QUEUES_PER_FAMILY = 2 };

struct family_list {
    uint32_t count;
    VkQueueFamilyProperties families[MAX_FAMILIES];
};

static bool find_family(const struct family_list *list, VkQueueFlags with, VkQueueFlags without,
                        uint32_t *family)
{
    for (*family = 0; *family < list->count; ++*family) {
        if ((list->families[*family].queueFlags & (with | without)) == with)
            return true;
    }
    return false;
}

/* Chooses a queue family for compute and, if the device has dedicated copy engines, a second
 * one. */
static bool choose_families(struct gpu *gpu, uint32_t queue_counts[2], spectrad_error *error)
{
    struct family_list list = {.count = MAX_FAMILIES};
    vkGetPhysicalDeviceQueueFamilyProperties(gpu->adapter.handle, &list.count, list.families);
    if (!find_family(&list, VK_QUEUE_COMPUTE_BIT, VK_QUEUE_GRAPHICS_BIT, &gpu->families[0]) &&
        !find_family(&list, VK_QUEUE_COMPUTE_BIT, 0, &gpu->families[0]))
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED, "%s cannot run compute shaders",
                    gpu->common.device.name);
    bool copies = find_family(&list, VK_QUEUE_TRANSFER_BIT,
                              VK_QUEUE_COMPUTE_BIT | VK_QUEUE_GRAPHICS_BIT, &gpu->families[1]);
    gpu->family_count = copies ? 2 : 1;
    for (uint32_t i = 0; i < gpu->family_count; i++)
        queue_counts[i] = MIN(list.families[gpu->families[i]].queueCount, QUEUES_PER_FAMILY);

    uint32_t bits = list.families[gpu->families[0]].timestampValidBits;
    gpu->timestamp_mask = bits ? UINT64_MAX >> (64 - bits) : 0;
    return true;
}

static void assign_queues(struct gpu *gpu, const uint32_t queue_counts[2])
{
    for (uint32_t role = 0; role < QUEUE_ROLES; role++) {
        uint32_t family = role / QUEUES_PER_FAMILY, index = role % QUEUES_PER_FAMILY;
        if (index >= queue_counts[family]) {
            gpu->queues[role] = gpu->queues[index > 0 ? role - 1 : QUEUE_COMPUTE];
            continue;
        }
        struct gpu_queue *queue = gpu->queues[role] = &gpu->queue_storage[role];
        queue->family = gpu->families[family];
        vkGetDeviceQueue(gpu->device, queue->family, index, &queue->handle);
    }
}

static bool create_device(struct gpu *gpu, spectrad_error *error)
{
    uint32_t queue_counts[2] = {0};
    if (!choose_families(gpu, queue_counts, error))
        return false;

    static const float priorities[QUEUES_PER_FAMILY] = {1, 1};
    VkDeviceQueueCreateInfo queues[2];
    for (uint32_t i = 0; i < gpu->family_count; i++) {
        queues[i] = (VkDeviceQueueCreateInfo){
            .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
            .queueFamilyIndex = gpu->families[i],
            .queueCount = queue_counts[i],
            .pQueuePriorities = priorities,
        };
    }
    const char *extension = VK_KHR_BUFFER_DEVICE_ADDRESS_EXTENSION_NAME;
    /* A device that has the extension has this feature of it. */
    bool has_addresses = adapter_has_extension(&gpu->adapter, extension);
    VkPhysicalDeviceBufferDeviceAddressFeatures addresses = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_BUFFER_DEVICE_ADDRESS_FEATURES,
        .bufferDeviceAddress = VK_TRUE,
    };
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = has_addresses ? &addresses : NULL,
        .enabledExtensionCount = has_addresses,
        .ppEnabledExtensionNames = &extension,
        .queueCreateInfoCount = gpu->family_count,
        .pQueueCreateInfos = queues,
        .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderFloat64 = gpu->has_doubles},
    };
    if (!VK_CALL(gpu, error, vkCreateDevice, gpu->adapter.handle, &info, NULL, &gpu->device))
        return false;
    assign_queues(gpu, queue_counts);
    if (has_addresses)
        gpu->get_address = (PFN_vkGetBufferDeviceAddressKHR)vkGetDeviceProcAddr(
            gpu->device, "vkGetBufferDeviceAddressKHR");
    return true;
}

static bool create_layouts(struct gpu *gpu, spectrad_error *error)
{
    if (gpu->adapter.properties.limits.maxPerStageDescriptorStorageBuffers < MAX_BINDINGS)
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED, "%s cannot give a shader %d buffers",
                    gpu->common.device.name, MAX_BINDINGS);

    VkDescriptorSetLayoutBinding bindings[MAX_BINDINGS];
    for (uint32_t i = 0; i < MAX_BINDINGS; i++) {
        bindings[i] = (VkDescriptorSetLayoutBinding){
            .binding = i,
            .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
            .descriptorCount = 1,
            .stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
        };
    }
    VkDescriptorSetLayoutCreateInfo set = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = MAX_BINDINGS,
        .pBindings = bindings,
    };
    VkPushConstantRange arguments = {VK_SHADER_STAGE_COMPUTE_BIT, 0, MAX_ARGUMENT_BYTES};
    VkPipelineLayoutCreateInfo pipeline = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
        .setLayoutCount = 1,
        .pSetLayouts = &gpu->set_layout,
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &arguments,
    };
    return VK_CALL(gpu, error, vkCreateDescriptorSetLayout, gpu->device, &set, NULL,
                   &gpu->set_layout) &&
           VK_CALL(gpu, error, vkCreatePipelineLayout, gpu->device, &pipeline, NULL,
                   &gpu->pipeline_layout);
}

static void read_limits(struct gpu *gpu)
{
    /* Shaders address bytes with 32 bits. The slack lets a binding start at an aligned offset. */
    const uint64_t alignment_slack = 512;
    uint64_t range = MIN(gpu->adapter.properties.limits.maxStorageBufferRange, 2 * GIB);
    gpu->max_binding_bytes = range - alignment_slack;
    gpu->max_aligned_binding_bytes = range;
    VkPhysicalDeviceFeatures features;
    vkGetPhysicalDeviceFeatures(gpu->adapter.handle, &features);
    gpu->has_doubles = features.shaderFloat64;
}

/* Lets the tests make any device act as a small discrete GPU: with staged copies, small bindings
 * that split the work, and no doubles. */
static void act_small(struct gpu *gpu)
{
    gpu->max_binding_bytes = gpu->max_aligned_binding_bytes = 256 * KIB;
    gpu->memory.is_unified = gpu->memory.needs_flushing = gpu->has_doubles = false;
}

/* Tries a small allocation, so that `auto` passes over a device that other programs have filled. */
static bool check_memory(struct gpu *gpu, spectrad_error *error)
{
    struct block probe;
    spectrad_error cause;
    if (!block_create(gpu, &probe, BLOCK_DEVICE, 64 * KIB, &cause))
        return cause.code == SPECTRAD_ERROR_LIMIT || fail_with(error, &cause);
    block_destroy(gpu, &probe);
    return true;
}

static bool open_gpu(struct gpu *gpu, const char *device, spectrad_error *error)
{
    if (!instance_create(&gpu->instance, error) ||
        !adapter_choose(gpu->instance, device, &gpu->adapter, error))
        return false;
    gpu->common.device = adapter_describe(&gpu->adapter);
    if (gpu->common.device.software && gpu->common.params.backend == SPECTRAD_BACKEND_AUTO)
        return fail(error, SPECTRAD_ERROR_NOT_FOUND, "there is no hardware GPU");
    read_limits(gpu);
    if (!create_device(gpu, error) || !create_layouts(gpu, error) || !memory_prepare(gpu, error))
        return false;
    if (getenv("SPECTRAD_TEST_SMALL_GPU"))
        act_small(gpu);
    return check_memory(gpu, error);
}

static void context_destroy(spectrad_context *context)
{
    struct gpu *gpu = gpu_of(context);
    if (gpu->device) {
        vkDestroyPipelineLayout(gpu->device, gpu->pipeline_layout, NULL);
        vkDestroyDescriptorSetLayout(gpu->device, gpu->set_layout, NULL);
        vkDestroyDevice(gpu->device, NULL);
    }
    if (gpu->instance)
        instance_release(gpu->instance, gpu->device || !gpu->common.device.software);
    fft_compiler_release();
    for (size_t i = 0; i < QUEUE_ROLES; i++)
        pthread_mutex_destroy(&gpu->queue_storage[i].lock);
    free(gpu);
}

static spectrad_context *context_create(const spectrad_context *common, const char *device,
                                        spectrad_error *error)
{
    struct gpu *gpu = calloc(1, sizeof *gpu);
    if (!gpu) {
        fail_memory(error);
        return NULL;
    }
    gpu->common = *common;
    for (size_t i = 0; i < QUEUE_ROLES; i++)
        pthread_mutex_init(&gpu->queue_storage[i].lock, NULL);
    fft_compiler_retain();
    if (open_gpu(gpu, device, error))
        return &gpu->common;
    context_destroy(&gpu->common);
    return NULL;
}

/* ---- The table ------------------------------------------------------------------------------- */

static const struct gpu_operation *operation_for(const spectrad_plan *plan)
{
    static const struct gpu_operation *const operations[] = {
        [PLAN_FFT] = &fourier_operation,       [PLAN_VIEW] = &view_operation,
        [PLAN_DCT] = &fourier_operation,       [PLAN_RESAMPLE] = &resample_operation,
        [PLAN_CONVOLVE] = &convolve_operation, [PLAN_FILTER] = &filter_operation,
    };
    bool in_blocks = plan->kind == PLAN_DCT && plan->params.dct.block;
    return in_blocks ? &block_dct_operation : operations[plan->kind];
}

static spectrad_plan *plan_create(const spectrad_plan *common, spectrad_error *error)
{
    return vulkan_plan_create(common, operation_for(common), error);
}

const struct backend vulkan_backend = {
    .name = "vulkan",
    .list_devices = vulkan_list_devices,
    .context_create = context_create,
    .context_destroy = context_destroy,

    .buffer_create = vulkan_buffer_create,
    .buffer_destroy = vulkan_buffer_destroy,
    .buffer_write = vulkan_buffer_write,
    .buffer_read = vulkan_buffer_read,

    .stft_create = vulkan_stft_create,
    .stft_destroy = vulkan_stft_destroy,
    .stft_prepare = vulkan_stft_prepare,
    .stft_is_prepared = vulkan_stft_is_prepared,

    .plan_create = plan_create,
    .plan_destroy = vulkan_plan_destroy,

    .batch_create = vulkan_batch_create,
    .batch_destroy = vulkan_batch_destroy,
    .batch_reserve = vulkan_batch_reserve,
    .batch_submit = vulkan_batch_submit,
    .batch_collect = vulkan_batch_collect,
};
