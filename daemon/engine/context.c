/* The calls of spectrad.h that list devices, and that open a context on the right back end. */
#include "base/error.h"
#include "base/macros.h"
#include "engine/backend.h"
#include "engine/budget.h"
#include "engine/validate.h"

#include <glob.h>
#include <stdlib.h>

ASSERT_NO_TAIL_PADDING(spectrad_context_params, flags);

#ifdef HAVE_FFTW
static const struct backend *const cpu_if_built = &cpu_backend;
#else
static const struct backend *const cpu_if_built = NULL;
#endif

const char *spectrad_version(void)
{
    return SPECTRAD_VERSION;
}

const char *spectrad_backend_name(spectrad_backend backend)
{
    switch (backend) {
    case SPECTRAD_BACKEND_AUTO:
        return "auto";
    case SPECTRAD_BACKEND_VULKAN:
        return "vulkan";
    case SPECTRAD_BACKEND_CPU:
        return "cpu";
    }
    return NULL;
}

bool spectrad_list_devices(spectrad_device_visitor *visit, void *user, spectrad_error *error)
{
    if (!visit)
        return fail(error, SPECTRAD_ERROR_INVALID, "the visitor is NULL");
    bool listed = vulkan_backend.list_devices(visit, user, error);
    return (!cpu_if_built || cpu_if_built->list_devices(visit, user, error)) && listed;
}

static spectrad_context *open_backend(spectrad_context common, spectrad_backend which,
                                      const char *device, spectrad_error *error)
{
    common.params.backend = which;
    common.backend = which == SPECTRAD_BACKEND_CPU ? cpu_if_built : &vulkan_backend;
    if (common.backend)
        return common.backend->context_create(&common, device, error);
    fail(error, SPECTRAD_ERROR_UNSUPPORTED,
         "this build has no back end cpu; choose auto or vulkan, or install FFTW and build with "
         "-Dfftw=enabled");
    return NULL;
}

/* Whether Vulkan is worth asking for a GPU. Asking loads every driver, and Mesa's load LLVM, which
 * costs a tenth of a second and 50 MB for good. Every GPU is reached through a device file, so a
 * machine with none of these has no GPU. */
static bool may_have_gpu(void)
{
    static const char *const signs[] = {
        "/dev/dri/renderD*", "/dev/nvidia*",
        "/dev/nvgpu*",       "/dev/nvhost*",
        "/dev/dxg",          "/dev/mali*",
        "/dev/kgsl*",        "/dev/galcore",
        "/dev/pvr*",         "/usr/bin/nvidia-modprobe", /* makes NVIDIA's files on first use */
    };
    bool found =
        getenv("VK_DRIVER_FILES") || getenv("VK_ADD_DRIVER_FILES") || getenv("VK_ICD_FILENAMES");
    for (size_t i = 0; i < COUNT_OF(signs) && !found; i++) {
        glob_t matches = {0};
        found = glob(signs[i], GLOB_NOSORT, NULL, &matches) != GLOB_NOMATCH;
        globfree(&matches);
    }
    return found;
}

static spectrad_context *choose_backend(const spectrad_context *common, const char *device,
                                        spectrad_error *error)
{
    if (common->params.backend != SPECTRAD_BACKEND_AUTO)
        return open_backend(*common, common->params.backend, device, error);
    /* A named device must be opened or refused, and never silently replaced by the processor. */
    if (device || !cpu_if_built)
        return open_backend(*common, SPECTRAD_BACKEND_VULKAN, device, error);
    spectrad_context *gpu =
        may_have_gpu() ? open_backend(*common, SPECTRAD_BACKEND_AUTO, NULL, NULL) : NULL;
    return gpu ? gpu : open_backend(*common, SPECTRAD_BACKEND_CPU, NULL, error);
}

spectrad_context *spectrad_context_create(const spectrad_context_params *given,
                                          spectrad_error *error)
{
    spectrad_context common = {0};
    spectrad_context_params *params = &common.params;
    if (!params_read(params, sizeof *params, given, error) ||
        !params_check_flags(params->flags, SPECTRAD_CONTEXT_ALWAYS_VKFFT, error))
        return NULL;
    if (!spectrad_backend_name(params->backend)) {
        fail(error, SPECTRAD_ERROR_INVALID, "%d is not a back end", params->backend);
        return NULL;
    }

    params->budget =
        params->budget ? budget_ref(params->budget) : spectrad_budget_create(UINT64_MAX, error);
    if (!params->budget)
        return NULL;
    const char *device = params->device && *params->device ? params->device : NULL;
    params->device = NULL;

    spectrad_context *context = choose_backend(&common, device, error);
    if (!context)
        spectrad_budget_destroy(&params->budget);
    return context;
}

void spectrad_context_destroy(spectrad_context **handle)
{
    spectrad_context *context = handle ? *handle : NULL;
    if (!context)
        return;
    *handle = NULL;
    spectrad_budget *budget = context->params.budget;
    plan_lru_clear(context);
    context->backend->context_destroy(context);
    spectrad_budget_destroy(&budget);
}

const spectrad_device_info *spectrad_context_device(const spectrad_context *context)
{
    return &context->device;
}

bool spectrad_context_is_lost(const spectrad_context *context)
{
    return context->lost;
}

uint64_t spectrad_context_dropped_plans(const spectrad_context *context)
{
    return context->dropped_plans;
}
