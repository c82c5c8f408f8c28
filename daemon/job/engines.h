/* Gives jobs an engine context to compute on. The jobs of one worker, or of one command, share a
 * Vulkan context and a CPU context. Each is opened on first use, and again after its device has
 * failed; compute/recovery.h decides when. Under `auto`, compute/timings.h decides between the two,
 * and only a trial, on a thread of its own, waits for the GPU to open or compile. A job computes by
 * calling job_compute. */
#pragma once

#include "base/log.h"
#include "compute/recovery.h"
#include "compute/timings.h"
#include "job/job.h"
#include "job/slots.h"

#include <pthread.h>

struct shared_context;

/* Thread-safety: atomic; any thread may read it. */
struct engine_stats {
    _Atomic uint64_t cpu_attempts, vulkan_attempts; /* that jobs have begun */
    _Atomic uint64_t trials;                        /* that have ended */
};

/* Fill the first five members, zero the rest, and call job_engines_init. Whatever those members
 * point to must outlive the struct.
 * Thread-safety: any thread may call the functions between init and close. */
struct job_engines {
    compute_opener *open;
    const struct compute_settings *settings;
    spectrad_budget *budget;  /* limits the memory of Vulkan's work; may be NULL */
    struct recovery recovery; /* set its `user`, and its device if that is known */
    bool has_one_job;         /* as a command does, so no later one can gain by a trial */

    struct engine_stats stats;

    pthread_mutex_t lock; /* guards `recovery` and all below; not held while a device reopens */
    pthread_cond_t has_opened;
    bool is_opening;
    bool prefers_cpu; /* `auto` found no GPU */
    struct shared_context *vulkan, *cpu;
    struct log_throttle notices;
    struct timings timings;
    struct trial *trial; /* the latest, which may have ended; or NULL */
};

void job_engines_init(struct job_engines *engines);

/* Call it once no job runs. It waits for a trial, which may take seconds or hang. */
void job_engines_close(struct job_engines *engines);
bool job_engines_is_in_trial(struct job_engines *engines);

/* Frees the processor's spare slots. They are not pinned, and so are quick to allocate again. */
void job_engines_free_cpu_slots(struct job_engines *engines);

/* Frees the spare slots, and tries to reopen a failed device if that is due. */
void job_engines_maintain(struct job_engines *engines);

/* Makes all work begin on the CPU again. A timing leaves out the time to allocate slots, so call
 * this along with job_engines_maintain where someone waits for the jobs. */
void job_engines_forget_timings(struct job_engines *engines);

/* When a failed device should be tried next; INT64_MAX if there is nothing to try. */
int64_t job_engines_maintenance_due_ns(struct job_engines *engines);

/* The part of a job that uses the engine. If the device fails or cannot take it, or the work moves
 * to the GPU, `attempt` is called again with another context. */
struct engine_work {
    bool (*attempt)(struct engine_work *work, spectrad_context *context, spectrad_error *error);
    bool cannot_restart; /* `attempt` sets it once it has written output, or an input was bad */
    bool uses_slots;     /* otherwise the spare ones are freed, to leave it the whole budget */
    bool blames_device;  /* `attempt` sets it if the engine fails after `cannot_restart` */
    struct slots *slots; /* for `attempt`, if it uses them */

    /* Makes like work, on any data, that needs nothing of the job but `run` and writes nothing. It
     * has a `destroy`. Without this, the work never leaves the CPU under `auto`. */
    struct engine_work *(*make_trial)(const struct engine_work *work, const struct job_run *run);
    void (*destroy)(struct engine_work *trial);
    uint64_t shape, units; /* as in struct timing; the units are those still to do */
    uint64_t compute_ns;   /* `attempt` adds each batch's spectrad_batch_compute_ns */

    bool may_move, is_moving; /* for job_should_move */
};

/* Runs the work, and after a failure does what recovery_judge says. The error is a LIMIT if the
 * work is too large for Vulkan and may not go to the CPU. `error` must not be NULL. */
bool job_compute(const struct job_run *run, struct engine_work *work, spectrad_error *error);

/* For work that can be carried on by another attempt, between its batches. `done` units have been
 * computed in this one, and `left` are not yet submitted. If it returns true, finish what was
 * submitted, set `units`, and return true from `attempt`. */
bool job_should_move(const struct job_run *run, struct engine_work *work, uint64_t done,
                     uint64_t left);
