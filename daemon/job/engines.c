#include "job/engines.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/macros.h"
#include "base/thread.h"
#include "compute/context.h"

#include <glib.h>
#include <math.h>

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
static bool open_device(struct job_engines *engines, const struct compute_settings *settings,
                        bool must_pass_check, spectrad_error *error)
{
    engines->is_opening = true;
    pthread_mutex_unlock(&engines->lock);
    struct shared_context *shared =
        share(compute_reopen(engines->open, settings, engines->budget, must_pass_check, error));
    pthread_mutex_lock(&engines->lock);
    engines->vulkan = shared;
    engines->is_opening = false;
    pthread_cond_broadcast(&engines->has_opened);
    return shared != NULL;
}

static bool reopen_vulkan(struct job_engines *engines, spectrad_error *error)
{
    struct compute_settings settings =
        recovery_settings(&engines->recovery, engines->settings, STEP_REOPEN);
    return open_device(engines, &settings, engines->recovery.state == COMPUTE_FALLBACK, error);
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
    if (!open_device(engines, engines->settings, false, error))
        return NULL;
    const spectrad_device_info *device = spectrad_context_device(engines->vulkan->context);
    recovery_expect(&engines->recovery, device->backend, device->name);
    if (device->backend != SPECTRAD_BACKEND_CPU)
        return engines->vulkan;
    release(&engines->vulkan);
    engines->prefers_cpu = true;
    return cpu_context(engines, error);
}

/* The context that the settings name, or under `auto` the GPU's, however long that takes. While the
 * CPU stands in for a failed device, jobs do not retry the device: job_engines_maintain does. */
static struct shared_context *first_choice(struct job_engines *engines, spectrad_error *error)
{
    struct recovery *recovery = &engines->recovery;
    while (!recovery->device[0] && engines->is_opening)
        pthread_cond_wait(&engines->has_opened, &engines->lock);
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

/* ---- Attempts and their failures ---- */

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
    work->compute_ns = 0;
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
        engines->timings = (struct timings){0};
        shared->references--; /* the caller still has one */
    } else if (is_fault) {
        recovery_count_fault(recovery, error);
    }
    pthread_mutex_unlock(&engines->lock);
    if (verdict == VERDICT_REBUILD)
        free_spare(engines, shared);
    return verdict;
}

/* ---- Trials ---- */

/* A run of some work's like on the GPU, which leaves its plans there and a timing. One runs at a
 * time, and none waits: work that still needs one asks again.
 * Thread-safety: it belongs to its thread, but for `has_ended`, which the engines' lock guards. */
struct trial {
    pthread_t thread;
    struct job_run run;
    struct job_control control;
    struct engine_work *work;
    struct timing timing;
    bool has_ended;
};

/* The first attempt makes the plans and the slots, and the second is timed. */
static bool time_trial(struct trial *trial, struct shared_context *shared, spectrad_error *error)
{
    bool was_alone;
    if (!attempt(&trial->run, trial->work, shared, &was_alone, error))
        return false;
    trial->timing.dropped_plans = spectrad_context_dropped_plans(shared->context);
    int64_t start_ns = monotonic_ns();
    if (!attempt(&trial->run, trial->work, shared, &was_alone, error))
        return false;
    trial->timing.gpu_ns = (double)(monotonic_ns() - start_ns) / (double)trial->work->units;
    return true;
}

/* Returns true if the device failed, and another context may do better. */
static bool try_trial(struct trial *trial)
{
    struct job_engines *engines = trial->run.engines;
    spectrad_error error;
    pthread_mutex_lock(&engines->lock);
    struct shared_context *shared = retain(first_choice(engines, &error));
    pthread_mutex_unlock(&engines->lock);
    bool may_do_better = shared && is_vulkan(shared) && !time_trial(trial, shared, &error) &&
                         judge(engines, shared, &error) == VERDICT_REBUILD;

    pthread_mutex_lock(&engines->lock);
    if (shared && shared == engines->vulkan)
        timings_note_trial(&engines->timings, trial->timing);
    pthread_mutex_unlock(&engines->lock);
    release(&shared);
    return may_do_better;
}

static void *run_trial(void *argument)
{
    struct trial *trial = argument;
    struct job_engines *engines = trial->run.engines;
    for (int attempts = 0; attempts < MOST_ATTEMPTS && try_trial(trial); attempts++)
        continue;
    trial->work->destroy(trial->work);
    pthread_mutex_lock(&engines->lock);
    trial->has_ended = true;
    engines->stats.trials++;
    pthread_mutex_unlock(&engines->lock);
    return NULL;
}

static void join_trial(struct job_engines *engines)
{
    if (engines->trial)
        pthread_join(engines->trial->thread, NULL);
    g_free(engines->trial);
    engines->trial = NULL;
}

/* ---- Choosing under `auto`. Call these with the lock held ---- */

static bool is_in_trial(const struct job_engines *engines)
{
    return engines->trial && !engines->trial->has_ended;
}

static void start_trial(struct job_engines *engines, const struct engine_work *work,
                        const struct cpu_progress *progress)
{
    join_trial(engines);
    struct trial *trial = g_new0(struct trial, 1);
    trial->run = (struct job_run){.engines = engines, .control = &trial->control};
    trial->work = work->make_trial(work, &trial->run);
    trial->timing = (struct timing){
        .shape = work->shape,
        .cpu_ns = (double)progress->compute_ns / (double)progress->units_done,
        .gpu_ns = INFINITY,
    };
    if (thread_start(&trial->thread, "trial", run_trial, trial, NULL)) {
        engines->trial = trial;
        return;
    }
    trial->work->destroy(trial->work);
    g_free(trial);
}

static uint64_t dropped_plans(const struct job_engines *engines)
{
    return engines->vulkan ? spectrad_context_dropped_plans(engines->vulkan->context) : 0;
}

static bool is_gpu_sooner(const struct job_engines *engines, const struct engine_work *work,
                          uint64_t units)
{
    return engines->vulkan && work->make_trial &&
           timings_favour_gpu(&engines->timings, work->shape, units, dropped_plans(engines));
}

/* Notes the CPU's speed at the work, and starts a trial if that calls for one. */
static void note_cpu(struct job_engines *engines, const struct engine_work *work, uint64_t done,
                     uint64_t left)
{
    const struct cpu_progress progress = {
        .shape = work->shape,
        .units_done = done,
        .units_left = left,
        .compute_ns = work->compute_ns,
        .is_last_job = engines->has_one_job,
        .is_gpu_open = engines->vulkan != NULL,
    };
    if (timings_note_cpu(&engines->timings, &progress, dropped_plans(engines)) &&
        !is_in_trial(engines) && !engines->prefers_cpu &&
        engines->recovery.state != COMPUTE_FALLBACK)
        start_trial(engines, work, &progress);
}

/* A device that the user has named gets every job, as it does in a build with no CPU back end. */
static bool has_choice(struct job_engines *engines)
{
    return engines->settings->backend == SPECTRAD_BACKEND_AUTO && !engines->settings->device &&
           cpu_context(engines, NULL);
}

/* ---- Running ---- */

/* The caller gets a reference. */
static struct shared_context *choose_context(const struct job_run *run, struct engine_work *work,
                                             spectrad_error *error)
{
    struct job_engines *engines = run->engines;
    struct shared_context *shared;
    work->may_move = work->is_moving = false;
    pthread_mutex_lock(&engines->lock);
    if (run->control->needs_cpu) {
        shared = cpu_context(engines, error);
    } else if (!has_choice(engines)) {
        shared = first_choice(engines, error);
    } else if (is_gpu_sooner(engines, work, work->units)) {
        shared = engines->vulkan;
    } else {
        shared = engines->cpu;
        work->may_move = work->make_trial != NULL;
    }
    retain(shared);
    pthread_mutex_unlock(&engines->lock);
    return shared;
}

bool job_should_move(const struct job_run *run, struct engine_work *work, uint64_t done,
                     uint64_t left)
{
    if (!work->may_move)
        return false;
    pthread_mutex_lock(&run->engines->lock);
    note_cpu(run->engines, work, done, left);
    work->is_moving = is_gpu_sooner(run->engines, work, left);
    pthread_mutex_unlock(&run->engines->lock);
    return work->is_moving;
}

static void note_finished(struct job_engines *engines, const struct engine_work *work)
{
    pthread_mutex_lock(&engines->lock);
    if (work->may_move)
        note_cpu(engines, work, work->units, 0);
    pthread_mutex_unlock(&engines->lock);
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
    for (int failures = 0;;) {
        struct shared_context *shared = choose_context(run, work, error);
        if (!shared) {
            error->code = SPECTRAD_ERROR_SYSTEM; /* the request is never at fault for this */
            return false;
        }
        ++*(is_vulkan(shared) ? &engines->stats.vulkan_attempts : &engines->stats.cpu_attempts);
        bool was_alone, is_done = attempt(run, work, shared, &was_alone, error);
        bool is_judged = !is_done && may_be_the_device(work, shared, error);
        enum verdict verdict = is_judged ? judge(engines, shared, error) : VERDICT_REFUSE;
        release(&shared);
        if (is_done && work->is_moving)
            continue;
        if (is_done) {
            note_finished(engines, work);
            return true;
        }

        if (verdict == VERDICT_USE_CPU) {
            log_throttled(&engines->notices, LOG_LEVEL_INFO,
                          "%s: a job goes to the CPU back end: %s", engines->recovery.user,
                          error->message);
            control->needs_cpu = true;
        }
        if (verdict != VERDICT_REFUSE && !work->cannot_restart && ++failures < MOST_ATTEMPTS)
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

void job_engines_free_cpu_slots(struct job_engines *engines)
{
    pthread_mutex_lock(&engines->lock);
    struct shared_context *cpu = retain(engines->cpu);
    pthread_mutex_unlock(&engines->lock);
    free_spare(engines, cpu);
    release(&cpu);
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

void job_engines_forget_timings(struct job_engines *engines)
{
    pthread_mutex_lock(&engines->lock);
    engines->timings = (struct timings){0};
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

bool job_engines_is_in_trial(struct job_engines *engines)
{
    pthread_mutex_lock(&engines->lock);
    bool is_running = is_in_trial(engines);
    pthread_mutex_unlock(&engines->lock);
    return is_running;
}

void job_engines_close(struct job_engines *engines)
{
    join_trial(engines);
    release(&engines->vulkan);
    release(&engines->cpu);
    pthread_cond_destroy(&engines->has_opened);
    pthread_mutex_destroy(&engines->lock);
}
