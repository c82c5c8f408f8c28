#include "job/worker.h"

#include "audio/source.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/macros.h"
#include "base/thread.h"
#include "base/waker.h"
#include "job/run_queue.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* This gives a job a ninth of the processor time of a stream's thread. It is not the lowest
 * priority, because a job can hold a lock that the streams need to make their plans. */
#define NICENESS 10

#define SLICE_NS (10 * NS_PER_MS)

/* The memory that a worker's jobs share (see run_queue.h) is this fraction of the machine's, within
 * these bounds. */
#define MEMORY_SHARE 16
#define LEAST_SHARED_BYTES (128 * MIB)
#define MOST_SHARED_BYTES (512 * MIB)

/* A step is the work between two calls of job_yield. One that takes longer than STALL_NS counts as
 * a hang, unless job_expect_long_step announced it. The supervisor checks every WATCH_NS. */
#define STALL_NS (10 * NS_PER_S)
#define WATCH_NS NS_PER_S

/* A job that has waited so long for the archive's disk leaves its turn to others. Once so many
 * have, further jobs that need the disk are refused. */
#define DISK_WAIT_NS (NS_PER_S / 2)
enum { MOST_BLOCKED_JOBS = 8 };

/* How long an idle worker keeps the threads of its last jobs, and their buffers on a GPU. */
#define KEEP_THREAD_NS (10 * NS_PER_S)
#define KEEP_SLOTS_NS (120 * NS_PER_S)

/* The worker's record of a task, from submission to end. A call of job_engines_maintain is queued
 * like a job too, because opening a device can hang.
 * Thread-safety: the worker's lock guards all but the atomic members, and `control` and
 * `slice_end_ns`, which only the job's thread uses. */
struct queued_job {
    struct run_queue_entry entry;
    struct job_control control;
    struct worker *worker;
    struct task *task; /* NULL for the maintenance */
    pthread_cond_t may_run;
    bool has_thread;
    bool uses_disk;
    atomic_bool is_abandoned;

    int64_t slice_end_ns;
    _Atomic int64_t step_ns;       /* when its present step began */
    _Atomic int64_t step_limit_ns; /* how long that step may take */
};

struct worker {
    struct worker_params params;
    struct job_engines *engines;
    struct worker_stats stats;
    pthread_t supervisor;

    pthread_mutex_t lock;    /* guards all below */
    pthread_cond_t has_news; /* for the supervisor */
    pthread_cond_t has_work; /* for idle threads */
    struct run_queue queue;
    size_t wanted_tasks; /* those in the queue that were not abandoned */
    size_t threads, idle_threads;
    pthread_t ended_thread; /* the last job thread that ended; the next to end joins it */
    bool has_ended_thread;
    bool has_maintenance;
    int64_t clear_slots_ns; /* when to free the last jobs' buffers; INT64_MAX if there are none */
    bool is_stalled;

    bool stopping;
};

/* ---- A task's files ---- */

static bool open_files(struct task *task, struct job_run *run)
{
    for (size_t i = 0; i < JOB_PART_COUNT; i++) {
        if (!task->parts[i])
            continue;
        run->parts[i] = spool_open_reader(task->parts[i], &task->error);
        if (!run->parts[i])
            return false;
    }
    run->output = spool_open_writer(task->answer, &task->error);
    return run->output != NULL;
}

/* Runs the job once, from the start of its parts into an empty answer. */
static void task_run(struct task *task, struct job_engines *engines, struct job_control *control)
{
    struct job_run run = {
        .engines = engines,
        .control = control,
        .max_pixels = task->settings->limits.pixels,
        .max_output_bytes = spool_max_size(task->answer),
        .settings = task->settings,
        .source = task->source,
        .archive = task->archive,
    };
    spool_empty(task->answer);
    bool has_run = open_files(task, &run) && job_run(task->job, &run, &task->result, &task->error);
    if (run.output)
        fclose(run.output);
    task->has_succeeded = has_run && !spool_failure(task->answer);
    for (size_t i = 0; i < JOB_PART_COUNT; i++)
        if (run.parts[i])
            fclose(run.parts[i]);
}

static void task_drop_parts(struct task *task)
{
    for (size_t i = 0; i < JOB_PART_COUNT; i++)
        spool_destroy(&task->parts[i]);
}

static void task_destroy(struct task **handle)
{
    struct task *task = *handle;
    if (!task)
        return;
    task_drop_parts(task);
    spool_destroy(&task->answer);
    job_destroy(&task->job);
    settings_unref(&task->settings);
    source_unref(&task->source);
    free(task);
    *handle = NULL;
}

/* ---- The queue. Call these with the lock held ---- */

static struct queued_job *job_of(struct run_queue_entry *entry)
{
    return CONTAINER_OF(entry, struct queued_job, entry);
}

static void begin_step(struct queued_job *queued, int64_t now_ns)
{
    queued->step_ns = now_ns;
    queued->step_limit_ns = STALL_NS;
}

/* Wakes the jobs that the queue lets run now, or asks for a thread for those that have none. */
static void dispatch(struct worker *worker)
{
    int64_t now_ns = monotonic_ns();
    for (struct run_queue_entry *entry; (entry = run_queue_start_next(&worker->queue, now_ns));) {
        struct queued_job *queued = job_of(entry);
        begin_step(queued, now_ns);
        if (queued->has_thread) {
            pthread_cond_signal(&queued->may_run);
        } else {
            pthread_cond_signal(&worker->has_work);
            pthread_cond_signal(&worker->has_news);
        }
    }
}

static struct queued_job *add_job(struct worker *worker, struct task *task)
{
    struct queued_job *queued = calloc(1, sizeof *queued);
    if (!queued)
        return NULL;
    queued->worker = worker;
    queued->task = task;
    pthread_cond_init(&queued->may_run, NULL);
    run_queue_add(&worker->queue, &queued->entry);
    dispatch(worker);
    return queued;
}

/* Marks the task as finished for its owner. If the owner has abandoned it, it is returned instead,
 * for the caller to destroy outside the lock. */
static struct task *remove_job(struct queued_job *queued)
{
    struct worker *worker = queued->worker;
    struct task *task = queued->task;
    bool is_wanted = !queued->is_abandoned;
    run_queue_remove(&worker->queue, &queued->entry);
    pthread_cond_destroy(&queued->may_run);
    free(queued);
    dispatch(worker);
    pthread_cond_signal(&worker->has_news);
    if (!task) {
        worker->has_maintenance = false;
        return NULL;
    }
    enum task_outcome outcome = task->has_succeeded ? TASK_SUCCEEDED : TASK_FAILED;
    worker->stats.outcomes[is_wanted ? outcome : TASK_ABANDONED]++;
    worker->clear_slots_ns = monotonic_ns() + KEEP_SLOTS_NS;
    task->queued = NULL;
    if (!is_wanted)
        return task;
    worker->wanted_tasks--;
    task->is_finished = true;
    waker_wake(worker->params.waker);
    return NULL;
}

/* Ends the job's time slice, and waits for its next. An abandoned job does not wait, so that it
 * frees its memory at once. */
static void wait_for_slice(struct queued_job *queued)
{
    struct worker *worker = queued->worker;
    run_queue_pause(&worker->queue, &queued->entry, monotonic_ns());
    queued->entry.is_blocked = false;
    dispatch(worker);
    while (!queued->entry.is_running && !queued->is_abandoned)
        pthread_cond_wait(&queued->may_run, &worker->lock);
    queued->slice_end_ns = monotonic_ns() + SLICE_NS;
}

/* The oldest job that may run but has no thread yet, and how many such there are. */
static struct queued_job *find_unstarted(struct worker *worker, size_t *count)
{
    struct queued_job *first = NULL;
    *count = 0;
    struct run_queue_entry *entry;
    TAILQ_FOREACH (entry, &worker->queue.entries, link) {
        if (entry->is_running && !job_of(entry)->has_thread && ++*count == 1)
            first = job_of(entry);
    }
    return first;
}

/* False if the deadline has passed. INT64_MAX is no deadline. */
static bool wait_until(struct worker *worker, pthread_cond_t *condition, int64_t deadline_ns)
{
    if (deadline_ns == INT64_MAX)
        return pthread_cond_wait(condition, &worker->lock) == 0;
    struct timespec deadline = timespec_of(deadline_ns);
    return pthread_cond_clockwait(condition, &worker->lock, CLOCK_MONOTONIC, &deadline) == 0;
}

/* ---- A job's thread ---- */

static bool yield(struct job_control *control)
{
    struct queued_job *queued = CONTAINER_OF(control, struct queued_job, control);
    int64_t now_ns = monotonic_ns();
    begin_step(queued, now_ns);
    if (now_ns >= queued->slice_end_ns) {
        pthread_mutex_lock(&queued->worker->lock);
        wait_for_slice(queued);
        pthread_mutex_unlock(&queued->worker->lock);
    }
    return !queued->is_abandoned;
}

static bool reserve(struct job_control *control, uint64_t bytes)
{
    struct queued_job *queued = CONTAINER_OF(control, struct queued_job, control);
    struct worker *worker = queued->worker;
    pthread_mutex_lock(&worker->lock);
    if (!run_queue_take_memory(&worker->queue, &queued->entry, bytes)) {
        queued->entry.wanted_bytes = bytes;
        wait_for_slice(queued);
    }
    pthread_mutex_unlock(&worker->lock);
    return yield(control);
}

static void expect_long_step(struct job_control *control)
{
    struct queued_job *queued = CONTAINER_OF(control, struct queued_job, control);
    queued->step_limit_ns = MAX(STALL_NS, queued->task->settings->limits.job_time_ns);
}

static bool expect_disk(struct job_control *control)
{
    struct queued_job *queued = CONTAINER_OF(control, struct queued_job, control);
    struct worker *worker = queued->worker;
    size_t blocked = 0;
    pthread_mutex_lock(&worker->lock);
    queued->uses_disk = true;
    const struct run_queue_entry *entry;
    TAILQ_FOREACH (entry, &worker->queue.entries, link)
        blocked += entry->is_blocked;
    pthread_mutex_unlock(&worker->lock);
    return blocked < MOST_BLOCKED_JOBS;
}

static void prepare_retry(struct queued_job *queued)
{
    struct worker *worker = queued->worker;
    pthread_mutex_lock(&worker->lock);
    run_queue_return_memory(&worker->queue, &queued->entry);
    queued->entry.wants_all_memory = queued->control.was_crowded;
    wait_for_slice(queued);
    pthread_mutex_unlock(&worker->lock);
}

/* Runs the job again after a failure that may not repeat. If the source overwrote the job's
 * samples, the next try is likely to win the race: it cuts its span to what the ring still holds,
 * and finds its plan in the cache. */
static void run_task(struct queued_job *queued)
{
    struct task *task = queued->task;
    struct job_control *control = &queued->control;
    queued->slice_end_ns = monotonic_ns() + SLICE_NS;
    *control = (struct job_control){
        .yield = yield,
        .reserve = reserve,
        .expect_long_step = expect_long_step,
        .expect_disk = expect_disk,
    };
    for (int tries = 1;; tries++) {
        task_run(task, queued->worker->engines, control);
        bool may_do_better =
            task->result.is_overtaken || control->was_cut_short || control->was_crowded;
        if (task->has_succeeded || !may_do_better || tries == JOB_MOST_TRIES)
            break;
        prepare_retry(queued);
    }
    task_drop_parts(task);
}

/* Call it with the lock held. It releases the lock while the job runs. */
static void run_job(struct worker *worker, struct queued_job *queued)
{
    queued->has_thread = true;
    worker->idle_threads--;
    pthread_mutex_unlock(&worker->lock);
    if (queued->task) {
        run_task(queued);
    } else {
        job_engines_forget_timings(worker->engines);
        job_engines_maintain(worker->engines);
    }
    pthread_mutex_lock(&worker->lock);

    run_queue_pause(&worker->queue, &queued->entry, monotonic_ns());
    if (queued->task)
        histogram_add(&worker->stats.duration_ns, (uint64_t)queued->entry.run_ns);
    struct task *unwanted = remove_job(queued);
    if (unwanted) {
        pthread_mutex_unlock(&worker->lock);
        task_destroy(&unwanted);
        pthread_mutex_lock(&worker->lock);
    }
    worker->idle_threads++;
}

/* NULL when the thread is to end. */
static struct queued_job *wait_for_job(struct worker *worker)
{
    int64_t deadline_ns = monotonic_ns() + KEEP_THREAD_NS;
    for (bool has_time = true;; has_time = wait_until(worker, &worker->has_work, deadline_ns)) {
        size_t count;
        struct queued_job *queued = find_unstarted(worker, &count);
        if (queued || !has_time || worker->stopping)
            return queued;
    }
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    pthread_mutex_lock(&worker->lock);
    for (struct queued_job *queued; (queued = wait_for_job(worker));)
        run_job(worker, queued);

    pthread_t earlier = worker->ended_thread;
    bool has_earlier = worker->has_ended_thread;
    worker->ended_thread = pthread_self();
    worker->has_ended_thread = true;
    worker->idle_threads--;
    worker->threads--;
    bool is_stopping = worker->stopping;
    pthread_cond_signal(&worker->has_news);
    pthread_mutex_unlock(&worker->lock);
    if (has_earlier)
        pthread_join(earlier, NULL);
    if (!is_stopping) {
        job_engines_free_cpu_slots(worker->engines);
        heap_trim();
    }
    return NULL;
}

/* ---- The supervisor. It watches for hangs, so until it ends it never calls a driver ---- */

/* If a thread cannot be started, its job waits for the supervisor's next round, or for another
 * job's thread to come free. */
static void start_threads(struct worker *worker, struct log_throttle *throttle)
{
    size_t count;
    find_unstarted(worker, &count);
    for (; worker->idle_threads < count; worker->idle_threads++, worker->threads++) {
        pthread_t thread;
        spectrad_error error;
        if (!thread_start(&thread, worker->params.name, work, worker, &error)) {
            log_throttled(throttle, LOG_LEVEL_ERROR, "%s", error.message);
            return;
        }
    }
}

/* Queues the engines' maintenance if it is due, and returns when to look again. A failed device is
 * retried here even while no job comes, so that /healthz learns when it is back. */
static int64_t plan_maintenance(struct worker *worker, int64_t now_ns)
{
    if (worker->has_maintenance || worker->stopping)
        return INT64_MAX;
    int64_t due_ns = MIN(job_engines_maintenance_due_ns(worker->engines), worker->clear_slots_ns);
    if (now_ns < due_ns)
        return due_ns;
    worker->clear_slots_ns = INT64_MAX;
    worker->has_maintenance = add_job(worker, NULL) != NULL;
    return now_ns + WATCH_NS;
}

/* Such a job waits for a new slice at its next yield. */
static void pause_blocked_jobs(struct worker *worker, int64_t now_ns)
{
    struct run_queue_entry *entry;
    TAILQ_FOREACH (entry, &worker->queue.entries, link) {
        const struct queued_job *queued = job_of(entry);
        bool is_computing = queued->step_limit_ns > STALL_NS;
        if (entry->is_running && queued->uses_disk && !is_computing &&
            now_ns - queued->step_ns > DISK_WAIT_NS) {
            run_queue_pause(&worker->queue, entry, now_ns);
            entry->is_blocked = true;
        }
    }
    dispatch(worker);
}

static bool is_any_stalled(struct worker *worker, int64_t now_ns)
{
    struct run_queue_entry *entry;
    TAILQ_FOREACH (entry, &worker->queue.entries, link) {
        const struct queued_job *queued = job_of(entry);
        int64_t limit_ns = queued->step_limit_ns; /* first, since begin_step sets it last */
        if ((entry->is_running || entry->is_blocked || queued->is_abandoned) &&
            now_ns - queued->step_ns > limit_ns)
            return true;
    }
    return false;
}

/* Logs when a job begins or ceases to hang. Returns true if it did, since it releases the lock to
 * write. */
static bool watch(struct worker *worker, int64_t now_ns)
{
    bool is_stalled = is_any_stalled(worker, now_ns);
    if (is_stalled == worker->is_stalled)
        return false;
    worker->is_stalled = is_stalled;
    pthread_mutex_unlock(&worker->lock);
    if (is_stalled)
        log_error("%s: a job hangs, most likely in the compute device's driver or on a disk; if "
                  "that lasts, restart the daemon",
                  worker->params.name);
    else
        log_info("%s: no job hangs any more", worker->params.name);
    pthread_mutex_lock(&worker->lock);
    return true;
}

static void *supervise(void *argument)
{
    struct worker *worker = argument;
    /* On Linux each thread has its own priority, which the threads that it starts inherit. */
    id_t self = (id_t)gettid();
    if (!worker->params.is_live)
        setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + NICENESS);

    struct log_throttle throttle = {0};
    pthread_mutex_lock(&worker->lock);
    while (!worker->stopping || worker->threads > 0 || !TAILQ_EMPTY(&worker->queue.entries)) {
        int64_t now_ns = monotonic_ns();
        if (watch(worker, now_ns))
            continue;
        pause_blocked_jobs(worker, now_ns);
        /* A trial may find the device failed, which then needs maintenance. */
        bool is_in_trial = job_engines_is_in_trial(worker->engines);
        int64_t wake_ns = plan_maintenance(worker, now_ns);
        start_threads(worker, &throttle);
        if (is_in_trial || !TAILQ_EMPTY(&worker->queue.entries))
            wake_ns = MIN(wake_ns, now_ns + WATCH_NS);
        wait_until(worker, &worker->has_news, wake_ns);
    }
    pthread_mutex_unlock(&worker->lock);
    if (worker->has_ended_thread)
        pthread_join(worker->ended_thread, NULL);
    job_engines_close(worker->engines);
    return NULL;
}

/* ---- The owner's thread ---- */

static void free_worker(struct worker *worker)
{
    pthread_cond_destroy(&worker->has_work);
    pthread_cond_destroy(&worker->has_news);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

static uint64_t shared_bytes_for(const struct job_engines *engines)
{
    uint64_t machine_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t bytes = MIN(MAX(machine_bytes / MEMORY_SHARE, LEAST_SHARED_BYTES), MOST_SHARED_BYTES);
    /* On a GPU the jobs' buffers come out of compute.memory, which the streams need too. On a
     * discrete one they count twice. */
    return engines->recovery.device[0] ? MIN(bytes, engines->settings->memory_bytes / 8) : bytes;
}

struct worker *worker_create(const struct worker_params *params, spectrad_error *error)
{
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker) {
        fail_memory(error);
        return NULL;
    }
    worker->params = *params;
    worker->engines = &worker->params.engines;
    worker->engines->recovery.user = params->name;
    job_engines_init(worker->engines);
    worker->stats.duration_ns.scale = &histogram_long_times;
    worker->clear_slots_ns = INT64_MAX;
    run_queue_init(&worker->queue, shared_bytes_for(worker->engines));
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->has_news, NULL);
    pthread_cond_init(&worker->has_work, NULL);
    if (thread_start(&worker->supervisor, params->name, supervise, worker, error))
        return worker;
    job_engines_close(worker->engines);
    free_worker(worker);
    return NULL;
}

bool worker_destroy(struct worker **handle, int64_t wait_ns)
{
    struct worker *worker = *handle;
    if (!worker)
        return true;
    *handle = NULL;
    pthread_mutex_lock(&worker->lock);
    if (job_engines_is_in_trial(worker->engines)) /* it cannot be stopped, and is not needed */
        wait_ns = 0;
    worker->stopping = true;
    pthread_cond_signal(&worker->has_news);
    pthread_cond_broadcast(&worker->has_work);
    pthread_mutex_unlock(&worker->lock);

    if (!thread_join_or_leave(worker->supervisor, thread_deadline(wait_ns)))
        return false;
    free_worker(worker);
    return true;
}

struct worker_status worker_status(struct worker *worker)
{
    const struct recovery *recovery = &worker->engines->recovery;
    struct worker_status status = {
        .lane = worker->params.name,
        .stats = &worker->stats,
        .engine_stats = &worker->engines->stats,
        .recovery = recovery,
    };
    pthread_mutex_lock(&worker->lock);
    status.state = worker->is_stalled ? COMPUTE_STALLED : recovery->state;
    struct run_queue_entry *entry;
    TAILQ_FOREACH (entry, &worker->queue.entries, link) {
        if (job_of(entry)->task)
            ++*(entry->is_running ? &status.running : &status.queued);
    }
    pthread_mutex_unlock(&worker->lock);
    return status;
}

bool worker_is_full(struct worker *worker)
{
    pthread_mutex_lock(&worker->lock);
    bool is_full = worker->wanted_tasks > worker->params.queue_length;
    pthread_mutex_unlock(&worker->lock);
    return is_full;
}

bool worker_submit(struct worker *worker, struct task *task)
{
    if (worker_is_full(worker))
        return false;
    task->worker = worker;
    if (worker->params.is_live)
        spool_keep_in_memory(task->answer);
    pthread_mutex_lock(&worker->lock);
    task->queued = add_job(worker, task);
    bool is_taken = task->queued != NULL;
    worker->wanted_tasks += is_taken;
    pthread_mutex_unlock(&worker->lock);
    return is_taken;
}

/* Tells the task's job to stop. Returns false if a thread has begun it, and so will free it. */
static bool withdraw(struct worker *worker, struct task *task)
{
    pthread_mutex_lock(&worker->lock);
    struct queued_job *queued = task->queued;
    bool has_thread = queued && queued->has_thread;
    if (queued) {
        queued->is_abandoned = true;
        worker->wanted_tasks--;
        if (!queued->entry.is_running)
            begin_step(queued, monotonic_ns());
        pthread_cond_signal(&queued->may_run);
        if (!has_thread)
            remove_job(queued);
    }
    pthread_mutex_unlock(&worker->lock);
    return !has_thread;
}

void task_abandon(struct task **handle)
{
    struct task *task = *handle;
    *handle = NULL;
    if (task && (!task->worker || withdraw(task->worker, task)))
        task_destroy(&task);
}
