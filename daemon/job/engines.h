/* The engine contexts of one thread that runs jobs. Each is opened on first use, and again after
 * its device is lost. */
#pragma once

#include "base/settings.h"
#include "job/slots.h"

typedef spectrad_context *job_engine_opener(const struct compute_settings *settings,
                                            spectrad_budget *budget, spectrad_error *error);

/* Fill the first three members and zero the rest. What they point to must outlive it. */
struct job_engines {
    job_engine_opener *open;
    const struct compute_settings *settings;
    spectrad_budget *budget; /* of Vulkan's work; NULL for none */

    spectrad_context *vulkan, *cpu;
    bool prefers_cpu; /* `auto` found no GPU */
    struct slots slots;
};

void job_engines_close(struct job_engines *engines);

/* Work that can start afresh on another context. */
struct engine_work {
    bool (*attempt)(struct engine_work *work, spectrad_context *context, spectrad_error *error);
    bool is_final;   /* set by `attempt` once it has written, or has found a file at fault */
    bool uses_slots; /* otherwise they are cleared first, to leave it the whole budget */
};

/* Under `auto`, what Vulkan refuses for its size or precision goes to the processor; otherwise
 * that is a LIMIT. `error` must not be NULL. */
bool job_engines_run(struct job_engines *engines, struct engine_work *work, spectrad_error *error);
