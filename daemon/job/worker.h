/* A worker runs the daemon's jobs of one lane (uploads, history or summaries), on engine contexts
 * of its own. Fill a task, pass it to worker_submit, and read the result once `is_finished` is set.
 *
 * Each job that has begun has a thread. When its time slice is over, the job pauses in job_yield
 * until run_queue.h picks it again. A supervisor thread starts those threads, and reports a job
 * that hangs. */
#pragma once

#include "base/prometheus.h"
#include "job/engines.h"
#include "job/spool.h"

/* A job with its files. Allocate it with calloc. It owns whatever its members point to.
 * Thread-safety: from worker_submit until `is_finished` is set, it belongs to the worker, and its
 * owner may only read `is_finished` or call task_abandon. */
struct task {
    struct job *job;
    struct spool *parts[JOB_PART_COUNT]; /* NULL if not given */
    struct spool *answer;
    const struct settings *settings; /* a reference */
    struct source *source;           /* a reference, in place of the files; or NULL */
    struct source_archive *archive;  /* that source's; or NULL */

    /* Valid once it has finished. */
    bool has_succeeded;
    struct job_result result;
    spectrad_error error;

    /* Set by the worker. */
    struct worker *worker;
    struct queued_job *queued; /* NULL once it has finished */
    atomic_bool is_finished;
};

/* Frees a task in any state, and never waits. One that has not begun leaves the queue. One that has
 * is told to stop, and its thread frees it. */
void task_abandon(struct task **task);

struct waker;

struct worker_params {
    const char *name;    /* of its lane and its thread; at most 15 characters */
    size_t queue_length; /* it holds at most this many tasks and one more */
    /* Its jobs must keep up with the sound, so it runs at the streams' priority instead of a lower
     * one. Their answers stay in memory, and must be small. */
    bool is_live;
    struct job_engines engines; /* filled in, but not yet initialised */
    struct waker *waker;        /* woken when a task has finished; may be NULL */
};

/* Thread-safety: one thread at a time may call its functions. */
struct worker;

struct worker *worker_create(const struct worker_params *params, spectrad_error *error);

/* Abandon its tasks first. Returns false if a thread is still inside a job after `wait_ns`, or at
 * once if one is inside a trial. Then nothing that jobs use may be freed. */
bool worker_destroy(struct worker **worker, int64_t wait_ns);

bool worker_is_full(struct worker *worker);

enum task_outcome { TASK_SUCCEEDED, TASK_FAILED, TASK_ABANDONED, TASK_OUTCOME_COUNT };

/* Thread-safety: atomic; any thread may read it. */
struct worker_stats {
    _Atomic uint64_t outcomes[TASK_OUTCOME_COUNT];
    struct histogram duration_ns;
};

struct worker_status {
    const char *lane;
    size_t queued, running; /* a job that waits for its next slice is queued */
    enum compute_state state;
    const struct worker_stats *stats;        /* not a copy: it goes on counting */
    const struct engine_stats *engine_stats; /* the same */
    const struct recovery *recovery;         /* not a copy: read only its atomic members */
};

struct worker_status worker_status(struct worker *worker);

/* False if the queue is full. */
bool worker_submit(struct worker *worker, struct task *task);
