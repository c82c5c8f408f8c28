/* A library to preload, which makes Vulkan calls fail on request. The test and the daemon share a
 * struct control through the file that $VULKAN_FAULTS names; harness/faults.py is the other half.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

enum { RULES = 8, MAX_DEVICES = 64, HANG_STEP_US = 5000, PATIENT_WAIT_NS = 1000000000 };

struct rule {
    char call[32];          /* or "*" for any */
    _Atomic int32_t result; /* VK_TIMEOUT hangs the call; VK_SUCCESS only delays it */
    _Atomic int32_t delay_us;
    _Atomic int32_t spare; /* so many calls go unharmed first */
    _Atomic int32_t times; /* that it has yet to strike; the test sets this last */
    _Atomic int32_t strikes;
};

struct control {
    struct rule rules[RULES];
    _Atomic int32_t devices, allocations; /* that exist now */
    _Atomic int32_t largest_allocation;   /* in bytes; 0 for no limit */
    _Atomic int32_t hides_software;       /* lavapipe passes for an integrated GPU */
    _Atomic int32_t buffer_range;         /* the device's limit, in bytes; 0 for its own */
    _Atomic int32_t shared_memory;        /* the same, for a workgroup's shared memory */
};

static struct control *control;
static _Atomic(VkDevice) lost_devices[MAX_DEVICES];

/* Some calls do not name their device. Each thread of the daemon uses one device at a time. */
static _Thread_local VkDevice latest_device;

__attribute__((constructor)) static void map_control(void)
{
    const char *path = getenv("VULKAN_FAULTS");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (control == MAP_FAILED)
        abort();
    close(fd);
}

static void replace_lost(VkDevice old, VkDevice new)
{
    for (size_t i = 0; i < MAX_DEVICES; i++) {
        VkDevice expected = old;
        if (atomic_compare_exchange_strong(&lost_devices[i], &expected, new))
            return;
    }
}

static bool is_lost(VkDevice device)
{
    for (size_t i = 0; device && i < MAX_DEVICES; i++) {
        if (lost_devices[i] == device)
            return true;
    }
    return false;
}

static bool take_one(_Atomic int32_t *count)
{
    int32_t left = *count;
    while (left > 0 && !atomic_compare_exchange_weak(count, &left, left - 1))
        continue;
    return left > 0;
}

static VkResult follow_rules(const char *call)
{
    for (struct rule *rule = control->rules; rule < control->rules + RULES; rule++) {
        if (rule->times == 0 || (strcmp(rule->call, call) != 0 && strcmp(rule->call, "*") != 0) ||
            take_one(&rule->spare) || !take_one(&rule->times))
            continue;
        rule->strikes++;
        usleep(rule->result == VK_TIMEOUT ? HANG_STEP_US : (useconds_t)rule->delay_us);
        return rule->result;
    }
    return VK_SUCCESS;
}

/* `device` is NULL for a call that comes before there is one. */
static VkResult verdict(const char *call, VkDevice device, bool may_time_out)
{
    if (device)
        latest_device = device;
    VkResult result;
    do
        result = follow_rules(call);
    while (result == VK_TIMEOUT && !may_time_out);
    if (result == VK_ERROR_DEVICE_LOST && device && !is_lost(device))
        replace_lost(NULL, device);
    return result;
}

/* As on real hardware, a lost device goes on failing, but only in the calls that wait for it. */
static VkResult verdict_on_work(const char *call, VkDevice device, bool may_time_out)
{
    return is_lost(device) ? VK_ERROR_DEVICE_LOST : verdict(call, device, may_time_out);
}

#define REAL(call) ((PFN_##call)dlsym(RTLD_NEXT, #call))
#define UNLESS_FAULT(call, device, ...)                                                            \
    ({                                                                                             \
        VkResult injected = verdict(#call, device, false);                                         \
        injected != VK_SUCCESS ? injected : REAL(call)(__VA_ARGS__);                               \
    })

void vkGetPhysicalDeviceProperties(VkPhysicalDevice adapter, VkPhysicalDeviceProperties *properties)
{
    REAL(vkGetPhysicalDeviceProperties)(adapter, properties);
    if (control->hides_software && properties->deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU)
        properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    if (control->buffer_range)
        properties->limits.maxStorageBufferRange = (uint32_t)control->buffer_range;
    if (control->shared_memory)
        properties->limits.maxComputeSharedMemorySize = (uint32_t)control->shared_memory;
}

VkResult vkCreateDevice(VkPhysicalDevice adapter, const VkDeviceCreateInfo *info,
                        const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkResult result = UNLESS_FAULT(vkCreateDevice, NULL, adapter, info, allocator, device);
    control->devices += result == VK_SUCCESS;
    return result;
}

void vkDestroyDevice(VkDevice device, const VkAllocationCallbacks *allocator)
{
    replace_lost(device, NULL);
    REAL(vkDestroyDevice)(device, allocator);
    control->devices--;
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                          const VkAllocationCallbacks *allocator, VkDeviceMemory *memory)
{
    VkDeviceSize limit = (VkDeviceSize)control->largest_allocation;
    if (limit > 0 && info->allocationSize > limit)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkResult result = UNLESS_FAULT(vkAllocateMemory, device, device, info, allocator, memory);
    control->allocations += result == VK_SUCCESS;
    return result;
}

void vkFreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks *allocator)
{
    REAL(vkFreeMemory)(device, memory, allocator);
    control->allocations -= memory != VK_NULL_HANDLE;
}

VkResult vkCreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                  const VkComputePipelineCreateInfo *infos,
                                  const VkAllocationCallbacks *allocator, VkPipeline *pipelines)
{
    memset(pipelines, 0, count * sizeof(VkPipeline));
    return UNLESS_FAULT(vkCreateComputePipelines, device, device, cache, count, infos, allocator,
                        pipelines);
}

VkResult vkCreateCommandPool(VkDevice device, const VkCommandPoolCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkCommandPool *pool)
{
    return UNLESS_FAULT(vkCreateCommandPool, device, device, info, allocator, pool);
}

/* A dispatch cannot fail. One that a rule strikes is left out, so that the results are wrong. */
void vkCmdDispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
    if (verdict("vkCmdDispatch", NULL, false) == VK_SUCCESS)
        REAL(vkCmdDispatch)(commands, x, y, z);
}

/* Every submission follows this, which tells whose it is. */
VkResult vkResetCommandPool(VkDevice device, VkCommandPool pool, VkCommandPoolResetFlags flags)
{
    return UNLESS_FAULT(vkResetCommandPool, device, device, pool, flags);
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *submissions,
                       VkFence fence)
{
    VkResult injected = verdict_on_work("vkQueueSubmit", latest_device, false);
    return injected != VK_SUCCESS ? injected
                                  : REAL(vkQueueSubmit)(queue, count, submissions, fence);
}

/* The real work ends first, so each batch meets the rules once, and its memory is safe to free. */
VkResult vkWaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                         uint64_t timeout_ns)
{
    VkResult result = REAL(vkWaitForFences)(device, count, fences, all, timeout_ns);
    return result != VK_SUCCESS
               ? result
               : verdict_on_work("vkWaitForFences", device, timeout_ns < PATIENT_WAIT_NS);
}

/* Rules can also delay or hang the CPU back end, so that lavapipe is the faster of the two. */
void fftwf_execute_dft(void *plan, void *input, void *output);
void fftwf_execute_dft(void *plan, void *input, void *output)
{
    verdict("fftwf_execute_dft", NULL, false);
    ((void (*)(void *, void *, void *))dlsym(RTLD_NEXT, "fftwf_execute_dft"))(plan, input, output);
}
