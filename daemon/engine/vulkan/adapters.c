#include "engine/vulkan/adapters.h"

#include "base/error.h"
#include "base/macros.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct adapter_list {
    uint32_t count;
    struct adapter adapters[MAX_ADAPTERS];
};

static bool fail_no_driver(spectrad_error *error)
{
    return fail(error, SPECTRAD_ERROR_NOT_FOUND,
                "no Vulkan 1.1 driver was found; install your GPU's, or Mesa's, which also runs "
                "without a GPU (the package mesa-vulkan-drivers on Debian and Ubuntu)");
}

bool instance_create(VkInstance *instance, spectrad_error *error)
{
    VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo =
            &(VkApplicationInfo){
                .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                .pEngineName = "libspectrad",
                .apiVersion = VK_API_VERSION_1_1,
            },
    };
    VkResult result = vkCreateInstance(&info, NULL, instance);
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        return fail_no_driver(error);
    return result_check(NULL, result, "vkCreateInstance", error);
}

void instance_release(VkInstance instance, bool was_driver_used)
{
    static _Atomic(VkInstance) kept;
    VkInstance none = VK_NULL_HANDLE;
    if (!was_driver_used || !atomic_compare_exchange_strong(&kept, &none, instance))
        vkDestroyInstance(instance, NULL);
}

bool adapter_has_extension(const struct adapter *adapter, const char *name)
{
    uint32_t count = 0;
    if (vkEnumerateDeviceExtensionProperties(adapter->handle, NULL, &count, NULL) < 0)
        return false;
    VkExtensionProperties *extensions = calloc(count + 1, sizeof *extensions);
    bool found = false;
    if (extensions &&
        vkEnumerateDeviceExtensionProperties(adapter->handle, NULL, &count, extensions) >= 0) {
        for (uint32_t i = 0; i < count && !found; i++)
            found = !strcmp(extensions[i].extensionName, name);
    }
    free(extensions);
    return found;
}

static bool read_adapter(VkPhysicalDevice handle, struct adapter *adapter)
{
    adapter->handle = handle;
    vkGetPhysicalDeviceProperties(handle, &adapter->properties);
    if (adapter->properties.apiVersion < VK_API_VERSION_1_1)
        return false;
    vkGetPhysicalDeviceMemoryProperties(handle, &adapter->memory);

    VkPhysicalDeviceDriverProperties driver = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES,
        .driverName = "unknown",
    };
    bool names_driver = adapter_has_extension(adapter, VK_KHR_DRIVER_PROPERTIES_EXTENSION_NAME);
    VkPhysicalDeviceMaintenance3Properties allocation = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES,
        .pNext = names_driver ? &driver : NULL,
    };
    VkPhysicalDeviceSubgroupProperties subgroup = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
        .pNext = &allocation,
    };
    VkPhysicalDeviceProperties2 properties = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
        .pNext = &subgroup,
    };
    vkGetPhysicalDeviceProperties2(handle, &properties);
    adapter->max_allocation_bytes = allocation.maxMemoryAllocationSize;
    adapter->subgroup_size = subgroup.subgroupSize;
    snprintf(adapter->driver, sizeof adapter->driver, "%s%s%s", driver.driverName,
             *driver.driverInfo ? " " : "", driver.driverInfo);
    return true;
}

static struct adapter_list *list_adapters(VkInstance instance, spectrad_error *error)
{
    struct adapter_list *list = calloc(1, sizeof *list);
    if (!list) {
        fail_memory(error);
        return NULL;
    }
    VkPhysicalDevice handles[MAX_ADAPTERS];
    uint32_t count = MAX_ADAPTERS;
    if (vkEnumeratePhysicalDevices(instance, &count, handles) < 0)
        count = 0; /* the loader fails like this if no installed driver has a device */
    for (uint32_t i = 0; i < count; i++) {
        struct adapter *adapter = &list->adapters[list->count];
        if (read_adapter(handles[i], adapter))
            adapter->index = list->count++;
    }
    if (list->count > 0)
        return list;
    free(list);
    fail_no_driver(error);
    return NULL;
}

spectrad_device_info adapter_describe(const struct adapter *adapter)
{
    spectrad_device_info info = {
        .size = sizeof info,
        .name = adapter->properties.deviceName,
        .driver = adapter->driver,
        .backend = SPECTRAD_BACKEND_VULKAN,
        .index = adapter->index,
        .software = adapter->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
    };
    for (uint32_t i = 0; i < adapter->memory.memoryHeapCount; i++) {
        const VkMemoryHeap *heap = &adapter->memory.memoryHeaps[i];
        if (heap->flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
            info.memory_bytes = MAX(info.memory_bytes, heap->size);
    }
    return info;
}

static int rank(const struct adapter *adapter)
{
    switch (adapter->properties.deviceType) {
    case VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU:
        return 3;
    case VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU:
        return 2;
    case VK_PHYSICAL_DEVICE_TYPE_CPU:
        return 0;
    default:
        return 1;
    }
}

static const struct adapter *find_adapter(const struct adapter_list *list, const char *wanted)
{
    /* A number that is no index, such as 4090, is part of a name. */
    if (wanted && !wanted[strspn(wanted, "0123456789")]) {
        unsigned long index = strtoul(wanted, NULL, 10);
        if (index < MAX_ADAPTERS)
            return index < list->count ? &list->adapters[index] : NULL;
    }
    const struct adapter *best = NULL;
    for (uint32_t i = 0; i < list->count; i++) {
        const struct adapter *adapter = &list->adapters[i];
        if ((!wanted || strcasestr(adapter->properties.deviceName, wanted)) &&
            (!best || rank(adapter) > rank(best)))
            best = adapter;
    }
    return best;
}

static void fail_unknown(const struct adapter_list *list, const char *wanted, spectrad_error *error)
{
    char names[768] = "";
    size_t length = 0;
    for (uint32_t i = 0; i < list->count && length < sizeof names; i++)
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%u \"%s\"",
                                   i ? ", " : "", i, list->adapters[i].properties.deviceName);
    fail(error, SPECTRAD_ERROR_NOT_FOUND,
         "no Vulkan device matches \"%.100s\"; give the index or part of the name of one of: %s",
         wanted, names);
}

bool adapter_choose(VkInstance instance, const char *wanted, struct adapter *adapter,
                    spectrad_error *error)
{
    struct adapter_list *list = list_adapters(instance, error);
    if (!list)
        return false;
    const struct adapter *found = find_adapter(list, wanted);
    if (found)
        *adapter = *found;
    else
        fail_unknown(list, wanted, error);
    free(list);
    return found;
}

bool vulkan_list_devices(spectrad_device_visitor *visit, void *user, spectrad_error *error)
{
    VkInstance instance;
    if (!instance_create(&instance, error))
        return false;
    struct adapter_list *list = list_adapters(instance, error);
    bool listed = list, has_hardware = false;
    for (uint32_t i = 0; listed && i < list->count; i++) {
        spectrad_device_info info = adapter_describe(&list->adapters[i]);
        has_hardware |= !info.software;
        visit(&info, user);
    }
    free(list);
    instance_release(instance, has_hardware);
    return listed;
}
