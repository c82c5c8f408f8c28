/* The list of live analyses that the network, analysis and planner threads share, with their
 * reference counts and the means by which those threads wake each other.
 *
 * The network thread adds an analysis, and starts it once it knows the first sample. A planner
 * makes its plan. The analysis thread runs it when it is both started and planned. After
 * registry_retire, the last reference hands it to a planner, because destroying a plan is slow. */
#pragma once

#include "audio/source_set.h"
#include "base/waker.h"
#include "stream/analysis.h"
#include "stream/stats.h"

#include <glib.h>
#include <pthread.h>

TAILQ_HEAD(analysis_queue, analysis);

/* Thread-safety: any thread may call the functions. `lock` guards the lists, the source set and
 * a part of each analysis. Nothing slow is done under it. */
struct registry {
    pthread_mutex_t lock;
    struct analysis_queue wanted;    /* those with subscribers, oldest first */
    struct analysis_queue discarded; /* for the planner to destroy */
    size_t plans_ending;             /* that a planner is destroying now */
    _Atomic uint64_t plans_ended;    /* so far; it may be read without the lock */
    struct source_set *source_set;   /* a reference to the one in force */
    uint64_t last_number;
    int64_t trim_ns; /* when a planner is to call heap_trim, or 0 */
    _Atomic bool is_stopping;

    pthread_cond_t planner_wakeup;
    int scheduler_fd;             /* an eventfd */
    struct waker *waker;          /* the network thread's */
    _Atomic bool is_dispatch_due; /* hub_dispatch has work to do */

    struct stream_stats stats;
};

/* On success it takes over `spec`, and leaves it zeroed. */
struct analysis *analysis_create(struct source *source, struct analysis_spec *spec,
                                 spectrad_error *error);
void analysis_destroy(struct analysis **analysis); /* with its plan, so it may take long */

bool registry_init(struct registry *registry, struct waker *waker, spectrad_error *error);
void registry_stop(struct registry *registry);  /* asks the threads to end */
void registry_clear(struct registry *registry); /* once they have */

void registry_wake_scheduler(struct registry *registry);
void registry_wake_network(struct registry *registry);

/* Only the network thread sets the source set, so it may read the member without the lock. */
void registry_set_source_set(struct registry *registry, struct source_set *source_set);
struct source_set *registry_take_source_set(struct registry *registry); /* with a reference */

/* Queues the analysis for a planner. The caller's reference lasts until registry_retire. */
void registry_add(struct registry *registry, struct analysis *analysis);
void registry_retire(struct registry *registry, struct analysis *analysis);

/* Starts the analysis at the last frame that begins at or before `sample`, unless it has started
 * already. From now on a pipe waits for it. */
void registry_start(struct registry *registry, struct analysis *analysis, uint64_t sample);

/* Starts an analysis that replaces `old`, and returns the sample that it chose: `sample`, or the
 * place that `old` has reached if that is later, but no later than the new analysis's next
 * frame. Choosing and starting are one step under the lock, or `old` could move on in between
 * and let a pipe overwrite those samples. */
uint64_t registry_take_over(struct registry *registry, struct analysis *analysis,
                            const struct analysis *old, uint64_t sample);

/* Appends the analyses that are started and have a plan, each with a reference. */
void registry_take_runnable(struct registry *registry, GPtrArray *analyses);
void registry_retain(struct registry *registry, struct analysis *analysis);
void registry_release(struct registry *registry, struct analysis *analysis);

/* Lets a pipe overwrite what the analysis no longer needs. */
void registry_advance(struct registry *registry, struct analysis *analysis, uint64_t needed_sample);

/* Asks a planner to enlarge the plan, so that it takes so many windows in one batch efficiently. */
void registry_ask_to_prepare(struct registry *registry, struct analysis *analysis,
                             uint64_t windows);

/* Asks a planner to give the heap's free pages back to the system. */
void registry_ask_to_trim(struct registry *registry);

/* Whether a plan's memory has come free since `plans_ended` had this value, or soon will. */
bool registry_is_freeing(struct registry *registry, uint64_t plans_ended);

/* Fails the largest planned analysis that is not tapped, and a planner then frees its memory. False
 * if there is none. */
bool registry_evict(struct registry *registry);

/* Ends the analysis for good; its subscribers are told why. */
void registry_fail(struct registry *registry, struct analysis *analysis,
                   const spectrad_error *cause);
