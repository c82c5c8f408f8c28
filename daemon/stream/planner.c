#include "stream/planner.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/thread.h"

#include <math.h>

/* Two, so that while one thread compiles, the other can make the plans that the engine has
 * cached. */
#define THREAD_COUNT 2

/* The first plan is small, because that is quick to make. The scheduler asks for a larger one if
 * its batches outgrow it. */
#define FIRST_PLAN_MAX_COST 1e6
#define INPUT_PERIOD_NS (10 * NS_PER_MS)

/* So long after the last analysis was destroyed, the heap's free pages go back to the system. */
#define TRIM_AFTER_NS NS_PER_S

/* How long a tapped analysis waits for the memory of a client that gives way. */
#define MAKE_WAY_NS (20 * NS_PER_MS)

struct planner {
    struct registry *registry;
    struct live_engine *engine;
    struct log_throttle log_throttle;
    bool is_preparing; /* one thread enlarges a plan, so the other must not; under the lock */
    size_t thread_count;
    pthread_t threads[THREAD_COUNT];
};

/* How many windows a batch will usually hold, for the size of the first plan. */
static uint64_t expected_windows(const struct planner *planner, const struct analysis *analysis)
{
    double period_s =
        (double)MAX(planner->engine->settings->batch_wait_ns, INPUT_PERIOD_NS) / NS_PER_S;
    double windows = ceil(period_s * analysis->spec.signal.rate_hz / (double)analysis->grid.hop);
    windows = fmax(windows, (double)analysis->grid.group);
    return (uint64_t)fmax(1, fmin(windows, FIRST_PLAN_MAX_COST / analysis->window_cost));
}

static spectrad_stft *create_stft(const struct planner *planner, const struct analysis *analysis,
                                  spectrad_error *error)
{
    spectrad_stft_params params;
    if (!analysis_params_make(&params, &analysis->spec, error))
        return NULL;
    /* The average's weight is for each frame and was computed from the true hop, so this does
     * not affect it. */
    params.hop_samples = analysis_packed_hop(analysis);
    params.expected_frames = expected_windows(planner, analysis);
    spectrad_stft *stft = spectrad_stft_create(planner->engine->context, &params, error);
    analysis_params_clear(&params);
    return stft;
}

static void make_plan(struct planner *planner, struct analysis *analysis)
{
    spectrad_error error;
    uint64_t plans_ended = planner->registry->plans_ended;
    spectrad_stft *stft = create_stft(planner, analysis, &error);
    bool awaits_memory =
        !stft && live_engine_make_way(planner->engine, analysis, &error, plans_ended);
    if (!stft && !awaits_memory && !live_engine_recover_from(planner->engine, &error, analysis)) {
        if (error.code == SPECTRAD_ERROR_LIMIT)
            fail_within(&error, "this analysis does not fit in compute.memory or the device");
        log_throttled(&planner->log_throttle, LOG_LEVEL_WARNING, "source %s: no plan: %s",
                      source_name(analysis->source), error.message);
        registry_fail(planner->registry, analysis, &error);
    }
    pthread_mutex_lock(&planner->registry->lock);
    analysis->stft = stft;
    if (awaits_memory)
        analysis->plan_from_ns = monotonic_ns() + MAKE_WAY_NS;
    planner->engine->plans -= stft == NULL;
    if (analysis->state == ANALYSIS_PLANNING)
        analysis->state = stft ? ANALYSIS_READY : ANALYSIS_UNPLANNED;
    pthread_cond_broadcast(&planner->registry->planner_wakeup); /* clients may have waited for it */
    pthread_mutex_unlock(&planner->registry->lock);
    registry_wake_scheduler(planner->registry);
    registry_wake_network(planner->registry);
}

/* A failure costs only speed: the plan that exists takes any number of windows. */
static void enlarge_plan(struct analysis *analysis)
{
    uint64_t windows = analysis->preparing;
    if (!spectrad_stft_prepare(analysis->stft, windows, NULL))
        analysis->too_many_windows = windows / 2 + 1;
    analysis->preparing = 0;
}

/* ---- The kinds of work ----
 * Each is called under the registry's lock, releases it while it works, and returns whether it
 * found something to do. */

static bool destroy_one(struct planner *planner)
{
    struct registry *registry = planner->registry;
    struct analysis *analysis = TAILQ_FIRST(&registry->discarded);
    if (!analysis)
        return false;
    TAILQ_REMOVE(&registry->discarded, analysis, link);
    registry->plans_ending++;
    pthread_mutex_unlock(&registry->lock);
    analysis_destroy(&analysis);
    pthread_mutex_lock(&registry->lock);
    registry->plans_ending--;
    registry->plans_ended++;
    planner->engine->plans--;
    registry->trim_ns = monotonic_ns() + TRIM_AFTER_NS;
    return true;
}

static bool trim_if_due(struct planner *planner, int64_t *wake_ns)
{
    struct registry *registry = planner->registry;
    if (registry->trim_ns == 0)
        return false;
    if (monotonic_ns() < registry->trim_ns) {
        *wake_ns = MIN(*wake_ns, registry->trim_ns);
        return false;
    }
    registry->trim_ns = 0;
    pthread_mutex_unlock(&registry->lock);
    heap_trim();
    pthread_mutex_lock(&registry->lock);
    return true;
}

/* Destroys the plan of an analysis that no other thread is using. */
static void unplan(struct planner *planner, struct analysis *analysis)
{
    struct registry *registry = planner->registry;
    spectrad_stft *stft = analysis->stft;
    analysis->stft = NULL;
    analysis->preparing = 0;
    registry->plans_ending++;
    pthread_mutex_unlock(&registry->lock);
    spectrad_stft_destroy(&stft);
    pthread_mutex_lock(&registry->lock);
    registry->plans_ending--;
    registry->plans_ended++;
    planner->engine->plans--;
}

/* A client that has stopped reading may keep a failed analysis for long, but not its memory. */
static bool unplan_failed(struct planner *planner)
{
    struct analysis *analysis;
    TAILQ_FOREACH (analysis, &planner->registry->wanted, link) {
        if (analysis->state == ANALYSIS_FAILED && analysis->stft && analysis->references == 1) {
            unplan(planner, analysis);
            return true;
        }
    }
    return false;
}

/* Destroys one plan of a DRAINED context. In that phase the analysis thread touches no analysis. */
static bool unplan_one(struct planner *planner)
{
    struct analysis *analysis = TAILQ_FIRST(&planner->registry->wanted);
    while (analysis && !analysis->stft)
        analysis = TAILQ_NEXT(analysis, link);
    if (!analysis || planner->is_preparing)
        return false;
    if (analysis->state == ANALYSIS_READY)
        analysis->state = ANALYSIS_UNPLANNED;
    analysis->too_many_windows = UINT64_MAX;
    pace_rewind(&analysis->pace, analysis->pace.next); /* its unfinished group is lost too */
    unplan(planner, analysis);
    return true;
}

/* Whether a tapped analysis has no plan yet. Until it has, no client's is made, which could take
 * its turn or its memory. */
static bool is_tap_waiting(const struct registry *registry)
{
    const struct analysis *analysis;
    TAILQ_FOREACH (analysis, &registry->wanted, link) {
        if (analysis_is_tapped(analysis) &&
            (analysis->state == ANALYSIS_UNPLANNED || analysis->state == ANALYSIS_PLANNING))
            return true;
    }
    return false;
}

/* Plans the oldest analysis that needs it, tapped ones first. For one whose planning is delayed, it
 * lowers `wake_ns`. */
static bool plan_one(struct planner *planner, int64_t *wake_ns)
{
    struct registry *registry = planner->registry;
    int64_t now_ns = monotonic_ns();
    bool only_tapped = is_tap_waiting(registry);
    struct analysis *analysis;
    TAILQ_FOREACH (analysis, &registry->wanted, link) {
        if (analysis->state != ANALYSIS_UNPLANNED || (only_tapped && !analysis_is_tapped(analysis)))
            continue;
        if (analysis->plan_from_ns <= now_ns)
            break;
        *wake_ns = MIN(*wake_ns, analysis->plan_from_ns);
    }
    if (!analysis)
        return false;
    analysis->state = ANALYSIS_PLANNING;
    planner->engine->plans++;
    analysis->references++;
    pthread_mutex_unlock(&registry->lock);
    make_plan(planner, analysis);
    registry_release(registry, analysis);
    pthread_mutex_lock(&registry->lock);
    return true;
}

static bool enlarge_one(struct planner *planner)
{
    struct registry *registry = planner->registry;
    struct analysis *analysis = TAILQ_FIRST(&registry->wanted);
    while (analysis && !analysis->preparing)
        analysis = TAILQ_NEXT(analysis, link);
    if (!analysis || planner->is_preparing)
        return false;
    planner->is_preparing = true;
    analysis->references++;
    pthread_mutex_unlock(&registry->lock);
    enlarge_plan(analysis);
    registry_release(registry, analysis);
    pthread_mutex_lock(&registry->lock);
    planner->is_preparing = false;
    return true;
}

static bool work(struct planner *planner, int64_t *wake_ns)
{
    /* Destroying comes first, because it makes room in compute.memory. */
    if (destroy_one(planner) || unplan_failed(planner) ||
        live_engine_poll(planner->engine, wake_ns))
        return true;
    if (planner->engine->phase == ENGINE_SERVING)
        return plan_one(planner, wake_ns) || enlarge_one(planner) || trim_if_due(planner, wake_ns);
    return planner->engine->phase == ENGINE_DRAINED && unplan_one(planner);
}

static void wait_for_work(struct registry *registry, int64_t wake_ns)
{
    struct timespec deadline = timespec_of(wake_ns);
    if (wake_ns == INT64_MAX)
        pthread_cond_wait(&registry->planner_wakeup, &registry->lock);
    else
        pthread_cond_clockwait(&registry->planner_wakeup, &registry->lock, CLOCK_MONOTONIC,
                               &deadline);
}

static void *run(void *argument)
{
    struct planner *planner = argument;
    struct registry *registry = planner->registry;
    pthread_mutex_lock(&registry->lock);
    while (!registry->is_stopping) {
        int64_t wake_ns = INT64_MAX;
        if (!work(planner, &wake_ns))
            wait_for_work(registry, wake_ns);
    }
    pthread_mutex_unlock(&registry->lock);
    return NULL;
}

struct planner *planner_start(struct live_engine *engine, spectrad_error *error)
{
    struct planner *planner = g_new0(struct planner, 1);
    planner->registry = engine->registry;
    planner->engine = engine;
    while (planner->thread_count < THREAD_COUNT &&
           thread_start(&planner->threads[planner->thread_count], "planner", run, planner, error))
        planner->thread_count++;
    if (planner->thread_count == 0) {
        g_free(planner);
        return NULL;
    }
    return planner;
}

bool planner_join(struct planner **handle, struct timespec deadline)
{
    struct planner *planner = *handle;
    if (!planner)
        return true;
    bool have_all_ended = true;
    for (size_t i = 0; i < planner->thread_count; i++)
        have_all_ended &= thread_join_or_leave(planner->threads[i], deadline);
    if (!have_all_ended)
        return false;
    g_free(planner);
    *handle = NULL;
    return true;
}
