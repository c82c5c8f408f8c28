/* Gives jobs an engine context to compute on. The jobs of one worker, or of one command, share a
 * Vulkan context and a CPU context. Each is opened on first use, and again after its device has
 * failed; compute/recovery.h decides when. A job computes by calling job_compute. */
#pragma once

#include "base/log.h"
#include "compute/recovery.h"
#include "job/job.h"
#include "job/slots.h"

#include <pthread.h>

struct shared_context;

/* Fill the first four members, zero the rest, and call job_engines_init. Whatever those members
 * point to must outlive the struct.
 * Thread-safety: any thread may call the functions between init and close. */
struct job_engines {
    compute_opener *open;
    const struct compute_settings *settings;
    spectrad_budget *budget;  /* limits the memory of Vulkan's work; may be NULL */
    struct recovery recovery; /* set its `user`, and its device if that is known */

    pthread_mutex_t lock; /* guards `recovery` and all below; not held while a device reopens */
    pthread_cond_t has_opened;
    bool is_opening;
    bool prefers_cpu; /* `auto` found no GPU */
    struct shared_context *vulkan, *cpu;
    struct log_throttle notices;
};

void job_engines_init(struct job_engines *engines);
void job_engines_close(struct job_engines *engines); /* once no job runs */

/* Frees the spare slots, and tries to reopen a failed device if that is due. */
void job_engines_maintain(struct job_engines *engines);

/* When a failed device should be tried next; INT64_MAX if there is nothing to try. */
int64_t job_engines_maintenance_due_ns(struct job_engines *engines);

/* The part of a job that uses the engine. If the device fails or cannot take it, `attempt` is
 * called again with another context. */
struct engine_work {
    bool (*attempt)(struct engine_work *work, spectrad_context *context, spectrad_error *error);
    bool cannot_restart; /* `attempt` sets it once it has written output, or an input was bad */
    bool uses_slots;     /* otherwise the spare ones are freed, to leave it the whole budget */
    bool blames_device;  /* `attempt` sets it if the engine fails after `cannot_restart` */
    struct slots *slots; /* for `attempt`, if it uses them */
};

/* Runs the work, and after a failure does what recovery_judge says. The error is a LIMIT if the
 * work is too large for Vulkan and may not go to the CPU. `error` must not be NULL. */
bool job_compute(const struct job_run *run, struct engine_work *work, spectrad_error *error);
