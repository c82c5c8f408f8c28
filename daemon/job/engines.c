#include "job/engines.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/macros.h"
#include "compute/context.h"

#include <glib.h>

/* One on the present context, one on a reopened device, and one on the CPU. */
#define MOST_ATTEMPTS 3

/* A context is counted by reference, because a failed one is replaced at once while paused jobs
 * still have plans in it.
 * Thread-safety: the counters are atomic, the engines' lock guards `spare_slots`, and the engine
 * allows a context many threads. */
struct shared_context {
    spectrad_context *context;
    atomic_uint references;
    atomic_uint attempts, ended_attempts; /* totals, which tell a job whether it ran alone */
    struct slots spare_slots;
};

/* ---- Shared contexts, and the spare slots ---- */

/* Takes ownership of a context, and returns its first reference. NULL gives NULL. */
static struct shared_context *share(spectrad_context *context)
{
    if (!context)
        return NULL;
    struct shared_context *shared = g_new0(struct shared_context, 1);
    shared->context = context;
    shared->references = 1;
    return shared;
}

static struct shared_context *retain(struct shared_context *shared)
{
    if (shared)
        shared->references++;
    return shared;
}

/* Do not hold the lock, since destroying a context can take long. */
static void release(struct shared_context **handle)
{
    if (*handle && --(*handle)->references == 0) {
        slots_clear(&(*handle)->spare_slots);
        spectrad_context_destroy(&(*handle)->context);
        g_free(*handle);
    }
    *handle = NULL;
}

static struct slots take_spare(struct job_engines *engines, struct shared_context *shared)
{
    pthread_mutex_lock(&engines->lock);
    struct slots slots = shared->spare_slots;
    shared->spare_slots = (struct slots){0};
    pthread_mutex_unlock(&engines->lock);
    return slots;
}

static void free_spare(struct job_engines *engines, struct shared_context *shared)
{
    if (!shared)
        return;
    struct slots slots = take_spare(engines, shared);
    slots_clear(&slots);
}

static void keep_as_spare(struct job_engines *engines, struct shared_context *shared,
                          struct slots slots)
{
    struct slots unwanted = slots;
    pthread_mutex_lock(&engines->lock);
    if (slots.context && (shared == engines->vulkan || shared == engines->cpu)) {
        unwanted = shared->spare_slots;
        shared->spare_slots = slots;
    }
    pthread_mutex_unlock(&engines->lock);
    slots_clear(&unwanted);
}

/* ---- Opening contexts. Call these with the lock held ---- */

/* The processor's context has no budget: compute.memory is about a device's memory, and
 * limits.pixels already bounds what a job takes of the host's. */
static struct shared_context *cpu_context(struct job_engines *engines, spectrad_error *error)
{
    if (!engines->cpu) {
        struct compute_settings settings =
            recovery_settings(&engines->recovery, engines->settings, STEP_FALL_BACK);
        engines->cpu = share(engines->open(&settings, NULL, error));
    }
    return engines->cpu;
}

/* Releases the lock while the driver works. */
static bool reopen_vulkan(struct job_engines *engines, spectrad_error *error)
{
    struct compute_settings settings =
        recovery_settings(&engines->recovery, engines->settings, STEP_REOPEN);
    bool must_pass_check = engines->recovery.state == COMPUTE_FALLBACK;
    engines->is_opening = true;
    pthread_mutex_unlock(&engines->lock);
    struct shared_context *shared =
        share(compute_reopen(engines->open, &settings, engines->budget, must_pass_check, error));
    pthread_mutex_lock(&engines->lock);
    engines->vulkan = shared;
    engines->is_opening = false;
    pthread_cond_broadcast(&engines->has_opened);
    return shared != NULL;
}

/* Takes the next step of recovery. Returns false if none is due. */
static bool take_step(struct job_engines *engines, int64_t now_ns)
{
    enum recovery_step step = recovery_next_step(&engines->recovery, engines->settings, now_ns);
    if (step == STEP_NONE || engines->is_opening)
        return false;
    spectrad_error error;
    bool is_open =
        step == STEP_REOPEN ? reopen_vulkan(engines, &error) : cpu_context(engines, &error) != NULL;
    recovery_note_step(&engines->recovery, step, is_open ? NULL : &error, monotonic_ns());
    return true;
}

/* Opens the first context of an offline command. Unlike a worker, it does not know beforehand
 * which device there is. */
static struct shared_context *discover(struct job_engines *engines, spectrad_error *error)
{
    engines->vulkan = share(engines->open(engines->settings, engines->budget, error));
    if (!engines->vulkan)
        return NULL;
    const spectrad_device_info *device = spectrad_context_device(engines->vulkan->context);
    recovery_expect(&engines->recovery, device->backend, device->name);
    if (device->backend != SPECTRAD_BACKEND_CPU)
        return engines->vulkan;
    release(&engines->vulkan);
    engines->prefers_cpu = true;
    return cpu_context(engines, error);
}

/* The context for a job that can use either back end. While the CPU stands in for a failed device,
 * jobs do not retry the device: job_engines_maintain does. */
static struct shared_context *first_choice(struct job_engines *engines, spectrad_error *error)
{
    struct recovery *recovery = &engines->recovery;
    if (engines->prefers_cpu || engines->settings->backend == SPECTRAD_BACKEND_CPU)
        return cpu_context(engines, error);
    if (!recovery->device[0])
        return discover(engines, error);
    /* Read once. If an opening took long to fail, a fresh time would make the next one due already,
     * and the loop would never end. */
    int64_t now_ns = monotonic_ns();
    while (!engines->vulkan && recovery->state != COMPUTE_FALLBACK) {
        if (engines->is_opening) {
            pthread_cond_wait(&engines->has_opened, &engines->lock);
        } else if (recovery->state == COMPUTE_READY) {
            if (!reopen_vulkan(engines, error))
                recovery_note_fault(recovery, error, now_ns);
        } else if (!take_step(engines, now_ns)) {
            fail(error, SPECTRAD_ERROR_SYSTEM,
                 "the compute device has failed, and is being tried again: %s",
                 recovery->failure.message);
            return NULL;
        }
    }
    return engines->vulkan ? engines->vulkan : engines->cpu;
}

/* ---- Running ---- */

/* The caller gets a reference. */
static struct shared_context *choose_context(struct job_engines *engines, bool wants_cpu,
                                             spectrad_error *error)
{
    pthread_mutex_lock(&engines->lock);
    struct shared_context *shared =
        retain(wants_cpu ? cpu_context(engines, error) : first_choice(engines, error));
    pthread_mutex_unlock(&engines->lock);
    return shared;
}

/* Sets `was_alone` to whether no other job was in the context meanwhile. */
static bool attempt(const struct job_run *run, struct engine_work *work,
                    struct shared_context *shared, bool *was_alone, spectrad_error *error)
{
    unsigned ended_before = shared->ended_attempts;
    shared->attempts++;
    struct slots slots = take_spare(run->engines, shared);
    if (!work->uses_slots)
        slots_clear(&slots);
    work->slots = &slots;
    job_expect_long_step(run); /* it begins by planning */
    bool is_done = work->attempt(work, shared->context, error);
    work->slots = NULL;
    keep_as_spare(run->engines, shared, slots);
    *was_alone = shared->attempts == ended_before + 1;
    shared->ended_attempts++;
    return is_done;
}

static bool is_vulkan(const struct shared_context *shared)
{
    return spectrad_context_device(shared->context)->backend == SPECTRAD_BACKEND_VULKAN;
}

/* Whether an error may come from the Vulkan device, and not from a file or the job's client. */
static bool may_be_the_device(const struct engine_work *work, const struct shared_context *shared,
                              const spectrad_error *error)
{
    return is_vulkan(shared) && (!work->cannot_restart || work->blames_device ||
                                 error->code == SPECTRAD_ERROR_DEVICE_MEMORY ||
                                 spectrad_context_is_lost(shared->context));
}

/* Decides what follows a failure on Vulkan, and retires the context if it must be rebuilt. */
static enum verdict judge(struct job_engines *engines, struct shared_context *shared,
                          spectrad_error *error)
{
    compute_blame_lost_device(shared->context, error);
    struct recovery *recovery = &engines->recovery;
    int64_t now_ns = monotonic_ns();
    pthread_mutex_lock(&engines->lock);
    enum verdict verdict = recovery_judge(recovery, engines->settings, error->code, now_ns);
    if (verdict == VERDICT_USE_CPU && !cpu_context(engines, NULL))
        verdict = VERDICT_REFUSE;
    bool is_fault = recovery_is_fault(error->code);
    if (is_fault && shared != engines->vulkan) {
        verdict = VERDICT_REBUILD; /* another job has already replaced the context */
    } else if (verdict == VERDICT_REBUILD) {
        recovery_note_fault(recovery, error, now_ns);
        engines->vulkan = NULL;
        shared->references--; /* the caller still has one */
    } else if (is_fault) {
        recovery_count_fault(recovery, error);
    }
    pthread_mutex_unlock(&engines->lock);
    if (verdict == VERDICT_REBUILD)
        free_spare(engines, shared);
    return verdict;
}

/* Whether the request is too large. A lack of device memory does not count, since other programs
 * may hold that. */
static bool does_not_fit(spectrad_code code)
{
    return code == SPECTRAD_ERROR_LIMIT || code == SPECTRAD_ERROR_UNSUPPORTED;
}

bool job_compute(const struct job_run *run, struct engine_work *work, spectrad_error *error)
{
    struct job_engines *engines = run->engines;
    struct job_control *control = run->control;
    for (int attempts = 1;; attempts++) {
        struct shared_context *shared = choose_context(engines, control->needs_cpu, error);
        if (!shared) {
            error->code = SPECTRAD_ERROR_SYSTEM; /* the request is never at fault for this */
            return false;
        }
        bool was_alone, is_done = attempt(run, work, shared, &was_alone, error);
        bool is_judged = !is_done && may_be_the_device(work, shared, error);
        enum verdict verdict = is_judged ? judge(engines, shared, error) : VERDICT_REFUSE;
        release(&shared);
        if (is_done)
            return true;

        if (verdict == VERDICT_USE_CPU) {
            log_throttled(&engines->notices, LOG_LEVEL_INFO,
                          "%s: a job goes to the CPU back end: %s", engines->recovery.user,
                          error->message);
            control->needs_cpu = true;
        }
        if (verdict != VERDICT_REFUSE && !work->cannot_restart && attempts < MOST_ATTEMPTS)
            continue;
        control->was_cut_short = verdict != VERDICT_REFUSE && work->cannot_restart;
        if (verdict == VERDICT_REFUSE && is_judged &&
            (does_not_fit(error->code) || error->code == SPECTRAD_ERROR_DEVICE_MEMORY)) {
            control->was_crowded = !was_alone;
            fail_within(error, "the Vulkan device cannot take this job, and the CPU back end "
                               "stands in only under compute.backend = auto");
        }
        if (!work->cannot_restart && does_not_fit(error->code))
            error->code = SPECTRAD_ERROR_LIMIT;
        return false;
    }
}

void job_engines_maintain(struct job_engines *engines)
{
    pthread_mutex_lock(&engines->lock);
    struct shared_context *contexts[] = {retain(engines->vulkan), retain(engines->cpu)};
    pthread_mutex_unlock(&engines->lock);
    for (size_t i = 0; i < COUNT_OF(contexts); i++) {
        free_spare(engines, contexts[i]);
        release(&contexts[i]);
    }

    int64_t now_ns = monotonic_ns();
    pthread_mutex_lock(&engines->lock);
    while (take_step(engines, now_ns))
        continue;
    pthread_mutex_unlock(&engines->lock);
}

int64_t job_engines_maintenance_due_ns(struct job_engines *engines)
{
    if (engines->recovery.state == COMPUTE_READY)
        return INT64_MAX;
    pthread_mutex_lock(&engines->lock);
    int64_t due_ns = engines->is_opening ? INT64_MAX : recovery_retry_ns(&engines->recovery);
    pthread_mutex_unlock(&engines->lock);
    return due_ns;
}

void job_engines_init(struct job_engines *engines)
{
    pthread_mutex_init(&engines->lock, NULL);
    pthread_cond_init(&engines->has_opened, NULL);
}

void job_engines_close(struct job_engines *engines)
{
    release(&engines->vulkan);
    release(&engines->cpu);
    pthread_cond_destroy(&engines->has_opened);
    pthread_mutex_destroy(&engines->lock);
}
