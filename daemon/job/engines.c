#include "job/engines.h"

#include "base/error.h"

/* The processor's context has no budget: compute.memory is about a device's memory, and
 * limits.pixels already bounds what a job takes of the host's. */
static spectrad_context *cpu_context(struct job_engines *engines, spectrad_error *error)
{
    if (!engines->cpu) {
        struct compute_settings settings = *engines->settings;
        if (settings.backend != SPECTRAD_BACKEND_CPU)
            settings.device = NULL;
        settings.backend = SPECTRAD_BACKEND_CPU;
        engines->cpu = engines->open(&settings, NULL, error);
    }
    return engines->cpu;
}

static spectrad_context *first_choice(struct job_engines *engines, spectrad_error *error)
{
    if (engines->prefers_cpu || engines->settings->backend == SPECTRAD_BACKEND_CPU)
        return cpu_context(engines, error);
    if (engines->vulkan && spectrad_context_is_lost(engines->vulkan)) {
        slots_clear(&engines->slots);
        spectrad_context_destroy(&engines->vulkan);
    }
    if (!engines->vulkan)
        engines->vulkan = engines->open(engines->settings, engines->budget, error);
    if (!engines->vulkan ||
        spectrad_context_device(engines->vulkan)->backend != SPECTRAD_BACKEND_CPU)
        return engines->vulkan;
    spectrad_context_destroy(&engines->vulkan);
    engines->prefers_cpu = true;
    return cpu_context(engines, error);
}

static bool does_not_fit(spectrad_code code)
{
    return code == SPECTRAD_ERROR_LIMIT || code == SPECTRAD_ERROR_DEVICE_MEMORY ||
           code == SPECTRAD_ERROR_UNSUPPORTED;
}

static bool attempt(struct job_engines *engines, struct engine_work *work, bool *has_opened,
                    spectrad_error *error)
{
    spectrad_context *context = first_choice(engines, error);
    *has_opened = context != NULL;
    return context && work->attempt(work, context, error);
}

bool job_engines_run(struct job_engines *engines, struct engine_work *work, spectrad_error *error)
{
    if (!work->uses_slots)
        slots_clear(&engines->slots);
    bool has_opened;
    if (attempt(engines, work, &has_opened, error))
        return true;
    if (error->code == SPECTRAD_ERROR_DEVICE_LOST && !work->is_final &&
        attempt(engines, work, &has_opened, error))
        return true;
    if (!has_opened) {
        error->code = SPECTRAD_ERROR_SYSTEM; /* whatever the cause, the request is not at fault */
        return false;
    }
    if (work->is_final || !(does_not_fit(error->code) || error->code == SPECTRAD_ERROR_SELF_CHECK))
        return false;

    bool may_fall_back = engines->vulkan && engines->settings->backend == SPECTRAD_BACKEND_AUTO;
    if (may_fall_back && cpu_context(engines, NULL)) {
        if (work->attempt(work, engines->cpu, error))
            return true;
    } else if (engines->vulkan) {
        fail_within(error, "the Vulkan device cannot take this job, and the CPU back end "
                           "stands in only under compute.backend = auto");
    }
    if (does_not_fit(error->code))
        error->code = SPECTRAD_ERROR_LIMIT;
    return false;
}

void job_engines_close(struct job_engines *engines)
{
    slots_clear(&engines->slots);
    spectrad_context_destroy(&engines->vulkan);
    spectrad_context_destroy(&engines->cpu);
}
