#include "stream/registry.h"

#include "base/clock.h"
#include "base/error.h"

#include <sys/eventfd.h>
#include <unistd.h>

/* A pipe also keeps this fraction of its capacity behind each analysis. After a `set`, the new
 * analysis starts on its own grid of frames, which can be a little before where the old one
 * stopped. */
#define LOOK_BACK_DIVISOR 4

struct analysis *analysis_create(struct source *source, struct analysis_spec *spec,
                                 spectrad_error *error)
{
    struct analysis *analysis = g_new0(struct analysis, 1);
    analysis->frame_bytes = frame_layout_bytes(&spec->layout);
    analysis->log = frame_log_create(analysis->frame_bytes, error);
    if (!analysis->log) {
        g_free(analysis);
        return NULL;
    }
    analysis->source = source_ref(source);
    analysis->grid = analysis_spec_grid(spec);
    analysis->sample_bytes = signal_sample_bytes(&spec->signal);
    analysis->cost = analysis_spec_cost(spec);
    analysis->window_cost = analysis->cost * (double)analysis->grid.hop / spec->signal.rate_hz;
    analysis->too_many_windows = UINT64_MAX;
    pace_init(&analysis->pace, analysis->grid, spec->signal.rate_hz);
    LIST_INIT(&analysis->cursors);

    analysis->spec = *spec;
    *spec = (struct analysis_spec){0};
    return analysis;
}

void analysis_destroy(struct analysis **handle)
{
    struct analysis *analysis = *handle;
    if (!analysis)
        return;
    spectrad_stft_destroy(&analysis->stft);
    frame_log_destroy(&analysis->log);
    analysis_spec_clear(&analysis->spec);
    source_unref(&analysis->source);
    g_free(analysis);
    *handle = NULL;
}

bool registry_init(struct registry *registry, struct waker *waker, spectrad_error *error)
{
    *registry = (struct registry){
        .scheduler_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .waker = waker,
        .stats = STREAM_STATS_INITIALIZER,
    };
    if (registry->scheduler_fd < 0)
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot make an event descriptor");
    pthread_mutex_init(&registry->lock, NULL);
    pthread_cond_init(&registry->planner_wakeup, NULL);
    TAILQ_INIT(&registry->wanted);
    TAILQ_INIT(&registry->discarded);
    return true;
}

void registry_stop(struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
    registry->is_stopping = true;
    pthread_cond_broadcast(&registry->planner_wakeup);
    pthread_mutex_unlock(&registry->lock);
    registry_wake_scheduler(registry);
}

void registry_clear(struct registry *registry)
{
    struct analysis *analysis = TAILQ_FIRST(&registry->discarded);
    while (analysis) {
        struct analysis *next = TAILQ_NEXT(analysis, link);
        analysis_destroy(&analysis);
        analysis = next;
    }
    source_set_unref(&registry->source_set);
    pthread_cond_destroy(&registry->planner_wakeup);
    pthread_mutex_destroy(&registry->lock);
    close(registry->scheduler_fd);
}

void registry_wake_scheduler(struct registry *registry)
{
    eventfd_write(registry->scheduler_fd, 1);
}

void registry_wake_network(struct registry *registry)
{
    if (!atomic_exchange(&registry->is_dispatch_due, true))
        waker_wake(registry->waker);
}

void registry_set_source_set(struct registry *registry, struct source_set *source_set)
{
    pthread_mutex_lock(&registry->lock);
    struct source_set *before = registry->source_set;
    registry->source_set = source_set_ref(source_set);
    pthread_mutex_unlock(&registry->lock);
    source_set_unref(&before);
    registry_wake_scheduler(registry);
}

struct source_set *registry_take_source_set(struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
    struct source_set *source_set = source_set_ref(registry->source_set);
    pthread_mutex_unlock(&registry->lock);
    return source_set;
}

/* Makes a pipe wait for the analysis for as long as that runs. Call it under the lock. */
static void update_hold(struct analysis *analysis)
{
    struct source *source = analysis->source;
    if (!source_can_be_held(source))
        return;
    uint64_t look_back = MIN(analysis->needed_sample, source_capacity(source) / LOOK_BACK_DIVISOR);
    if (analysis->is_started && !analysis->is_retired && analysis->state != ANALYSIS_FAILED)
        source_hold_set(source, &analysis->hold, analysis->needed_sample - look_back);
    else
        source_hold_release(source, &analysis->hold);
}

void registry_add(struct registry *registry, struct analysis *analysis)
{
    pthread_mutex_lock(&registry->lock);
    analysis->number = ++registry->last_number;
    analysis->references = 1;
    TAILQ_INSERT_TAIL(&registry->wanted, analysis, link);
    pthread_cond_broadcast(&registry->planner_wakeup);
    pthread_mutex_unlock(&registry->lock);
}

void registry_retire(struct registry *registry, struct analysis *analysis)
{
    pthread_mutex_lock(&registry->lock);
    TAILQ_REMOVE(&registry->wanted, analysis, link);
    analysis->is_retired = true;
    update_hold(analysis);
    pthread_mutex_unlock(&registry->lock);
    registry_release(registry, analysis);
    registry_wake_scheduler(registry);
}

/* Under the lock. */
static void start(struct registry *registry, struct analysis *analysis, uint64_t sample)
{
    if (analysis->is_started)
        return;
    analysis->is_started = true;
    analysis->start_index = sample / grid_step(&analysis->grid);
    analysis->needed_sample = analysis->start_index * grid_step(&analysis->grid);
    pace_jump(&analysis->pace, analysis->needed_sample);
    update_hold(analysis);
    registry_wake_scheduler(registry);
}

void registry_start(struct registry *registry, struct analysis *analysis, uint64_t sample)
{
    pthread_mutex_lock(&registry->lock);
    start(registry, analysis, sample);
    pthread_mutex_unlock(&registry->lock);
}

uint64_t registry_take_over(struct registry *registry, struct analysis *analysis,
                            const struct analysis *old, uint64_t sample)
{
    pthread_mutex_lock(&registry->lock);
    uint64_t reached = old->needed_sample - old->needed_sample % grid_step(&old->grid);
    sample = MIN(MAX(sample, reached), analysis_next_sample(analysis));
    start(registry, analysis, sample);
    pthread_mutex_unlock(&registry->lock);
    return sample;
}

void registry_take_runnable(struct registry *registry, GPtrArray *analyses)
{
    pthread_mutex_lock(&registry->lock);
    struct analysis *analysis;
    TAILQ_FOREACH (analysis, &registry->wanted, link) {
        if (analysis->is_started && analysis->state == ANALYSIS_READY) {
            analysis->references++;
            g_ptr_array_add(analyses, analysis);
        }
    }
    pthread_mutex_unlock(&registry->lock);
}

void registry_retain(struct registry *registry, struct analysis *analysis)
{
    pthread_mutex_lock(&registry->lock);
    analysis->references++;
    pthread_mutex_unlock(&registry->lock);
}

void registry_release(struct registry *registry, struct analysis *analysis)
{
    pthread_mutex_lock(&registry->lock);
    bool is_last = --analysis->references == 0;
    bool has_plan = analysis->stft != NULL;
    if (is_last && has_plan)
        TAILQ_INSERT_TAIL(&registry->discarded, analysis, link);
    if (has_plan && (is_last || analysis->state == ANALYSIS_FAILED))
        pthread_cond_signal(&registry->planner_wakeup);
    pthread_mutex_unlock(&registry->lock);
    if (is_last && !has_plan)
        analysis_destroy(&analysis);
}

void registry_advance(struct registry *registry, struct analysis *analysis, uint64_t needed_sample)
{
    pthread_mutex_lock(&registry->lock);
    if (analysis->needed_sample != needed_sample) {
        analysis->needed_sample = needed_sample;
        update_hold(analysis);
    }
    pthread_mutex_unlock(&registry->lock);
}

void registry_ask_to_prepare(struct registry *registry, struct analysis *analysis, uint64_t windows)
{
    pthread_mutex_lock(&registry->lock);
    analysis->preparing = windows;
    pthread_cond_signal(&registry->planner_wakeup);
    pthread_mutex_unlock(&registry->lock);
}

/* Under the lock. */
static void mark_failed(struct registry *registry, struct analysis *analysis,
                        const spectrad_error *cause)
{
    if (analysis->state == ANALYSIS_FAILED)
        return;
    analysis->failure = *cause;
    analysis->state = ANALYSIS_FAILED;
    update_hold(analysis);
    pthread_cond_signal(&registry->planner_wakeup);
}

/* Its memory goes with this, roughly. */
static uint64_t transform_values(const struct analysis *analysis)
{
    return (uint64_t)analysis->spec.stft.fft_size * analysis->spec.layout.rows;
}

void registry_ask_to_trim(struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
    registry->trim_ns = monotonic_ns();
    pthread_cond_signal(&registry->planner_wakeup);
    pthread_mutex_unlock(&registry->lock);
}

bool registry_is_freeing(struct registry *registry, uint64_t plans_ended)
{
    pthread_mutex_lock(&registry->lock);
    bool is_freeing = registry->plans_ended != plans_ended || registry->plans_ending > 0 ||
                      !TAILQ_EMPTY(&registry->discarded);
    const struct analysis *analysis;
    TAILQ_FOREACH (analysis, &registry->wanted, link)
        is_freeing |= analysis->stft && analysis->state == ANALYSIS_FAILED;
    pthread_mutex_unlock(&registry->lock);
    return is_freeing;
}

bool registry_evict(struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
    struct analysis *analysis, *largest = NULL;
    TAILQ_FOREACH (analysis, &registry->wanted, link) {
        if (analysis->stft && !analysis_is_tapped(analysis) &&
            (!largest || transform_values(analysis) > transform_values(largest)))
            largest = analysis;
    }
    if (largest) {
        spectrad_error cause;
        fail(
            &cause, SPECTRAD_ERROR_LIMIT,
            "the server needs this analysis's share of compute.memory for its rules; use a smaller "
            "window_size or fewer channels, or try later");
        mark_failed(registry, largest, &cause);
    }
    pthread_mutex_unlock(&registry->lock);
    registry_wake_network(registry);
    return largest != NULL;
}

void registry_fail(struct registry *registry, struct analysis *analysis,
                   const spectrad_error *cause)
{
    pthread_mutex_lock(&registry->lock);
    mark_failed(registry, analysis, cause);
    pthread_mutex_unlock(&registry->lock);
    registry_wake_network(registry);
}
