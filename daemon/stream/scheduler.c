#include "stream/scheduler.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/heap.h"
#include "base/log.h"
#include "base/thread.h"
#include "stream/batch_quota.h"
#include "stream/submission.h"

#include <poll.h>
#include <sys/eventfd.h>

#define SUBMISSION_COUNT 2

/* How long the thread waits for the device before it looks at its sources again. */
#define COLLECT_TIMEOUT_NS (50 * NS_PER_MS)

/* With batch_wait = 0, the thread polls a GPU for so long before it blocks, because waking on
 * the driver's interrupt takes about as long as a small batch. */
#define POLL_DEVICE_NS (NS_PER_MS / 2)

/* A pass, a batch or a step of a recovery that takes this long counts as hung. */
#define STALL_NS (10 * NS_PER_S)

/* Between attempts to make batches when the host has no memory for them. */
#define BATCH_RETRY_NS (100 * NS_PER_MS)

/* The batches' memory follows what they needed in about this time. */
#define FIT_MEMORY_NS (3 * NS_PER_S)

/* A plan is enlarged only once so many recent batches have been too large for it. Enlarging takes
 * seconds, which one burst is not worth. */
#define OUTGROWN_BATCHES_BEFORE_PREPARING 8

/* An analysis that a live input has overtaken resumes this fraction of the source's capacity
 * after the oldest sample, so that it is not overtaken again at once. */
#define OVERRUN_MARGIN_DIVISOR 8

/* A tapped analysis would rather be late than miss sound, so it skips only when it is this fraction
 * of the source's capacity behind. */
#define TAPPED_LAG_FRACTION 0.5

/* Copying so much takes about as long as submitting and collecting a batch. */
#define COSTLY_OVERLAP_BYTES MIB

/* More threads copy sooner but slow each other down, which a stream pays for all the time: eight
 * take two thirds more processor time than two. */
#define MOST_COPY_HELPERS 1

struct watched_source {
    struct source *source;
    struct source_status status;
};

struct scheduler {
    struct registry *registry;
    struct live_engine *engine;
    struct audio_system *audio;
    pthread_t thread;

    struct source_set *source_set; /* keeps the sources alive */
    struct watched_source sources[MOST_SOURCES];
    size_t source_count;

    GPtrArray *analyses;    /* those that run in this pass, each with a reference */
    size_t first_to_gather; /* the first that the last batch had no room for */
    size_t client_analyses; /* how many of them were not tapped, at the latest review_memory */
    struct contention contention;
    struct batch_quota quota;

    struct copier *copier;
    struct submission *submissions[SUBMISSION_COUNT];
    size_t oldest, in_flight; /* the index of the first submission in flight, and their count */
    int64_t collected_ns, poll_until_ns, fitted_ns;
    _Atomic int64_t progress_ns; /* when it last made progress; PACE_NEVER while it sleeps */

    struct log_throttle log_throttle;
};

static void adopt_source_set(struct scheduler *scheduler)
{
    struct source_set *source_set = registry_take_source_set(scheduler->registry);
    if (source_set == scheduler->source_set) {
        source_set_unref(&source_set);
        return;
    }
    for (size_t i = 0; i < source_set->count; i++)
        scheduler->sources[i] =
            (struct watched_source){source_set->sources[i], source_status(source_set->sources[i])};

    source_set_unref(&scheduler->source_set);
    scheduler->source_set = source_set;

    scheduler->source_count = source_set->count;
    registry_wake_network(scheduler->registry); /* a new source's state may have changed already */
}

/* Takes the status of each source, and wakes the network thread if a state has changed. */
static void watch_sources(struct scheduler *scheduler)
{
    adopt_source_set(scheduler);
    for (size_t i = 0; i < scheduler->source_count; i++) {
        struct watched_source *watched = &scheduler->sources[i];
        struct source_status before = watched->status;
        watched->status = source_status(watched->source);
        if (watched->status.state != before.state ||
            watched->status.has_format != before.has_format)
            registry_wake_network(scheduler->registry);
    }
}

static struct analysis *analysis_at(const struct scheduler *scheduler, size_t index)
{
    return g_ptr_array_index(scheduler->analyses, index);
}

static void release_analyses(struct scheduler *scheduler)
{
    for (size_t i = 0; i < scheduler->analyses->len; i++)
        registry_release(scheduler->registry, analysis_at(scheduler, i));
    g_ptr_array_set_size(scheduler->analyses, 0);
}

/* Skips the frames whose samples were overwritten or lie in a gap. Returns the end of the
 * unbroken sound that follows. */
static uint64_t pass_missing_samples(struct analysis *analysis, uint64_t end_sample,
                                     struct stream_stats *stats)
{
    struct pace *pace = &analysis->pace;
    const struct source *source = analysis->source;
    uint64_t oldest = source_oldest(source);
    if (pace->next * pace->grid.hop < oldest) {
        bool is_live = source_is_live(source);
        stats->skipped_frames[SKIP_BEHIND] += pace_jump(
            pace, oldest + (is_live ? source_capacity(source) / OVERRUN_MARGIN_DIVISOR : 0));
    }
    /* A pipe's gaps hold no samples. Its frames go on unbroken, and only their time steps. */
    struct source_gap gap;
    while (source_next_gap(source, pace->next * pace->grid.hop, &gap) && gap.first < gap.end) {
        if (grid_windows(&pace->grid, gap.first) > pace->next)
            return MIN(end_sample, gap.first);
        stats->skipped_frames[SKIP_INPUT_GAP] += pace_jump(pace, gap.end);
    }
    return end_sample;
}

/* Brings an analysis's pace up to date with a source that has the samples before `end_sample`. */
static void update_pace(struct scheduler *scheduler, struct analysis *analysis, uint64_t end_sample,
                        int64_t now_ns)
{
    struct pace *pace = &analysis->pace;
    struct stream_stats *stats = &scheduler->registry->stats;
    uint64_t next_before = pace->next;
    pace_observe(pace, pass_missing_samples(analysis, end_sample, stats), now_ns);
    if (source_is_live(analysis->source)) {
        /* A larger plan may let it catch up, so wait for that, unless it has had to skip before. */
        bool is_plan_growing = analysis->preparing && pace->overloaded_until_ns == 0;
        double capacity_s = (double)source_capacity(analysis->source) / pace->rate_hz;
        pace->tolerated_lag_s = analysis_is_tapped(analysis) ? TAPPED_LAG_FRACTION * capacity_s : 0;
        stats->skipped_frames[SKIP_BEHIND] += pace_keep_up(pace, is_plan_growing, now_ns);
    }
    if (pace->next != next_before)
        registry_advance(scheduler->registry, analysis, pace->next * pace->grid.hop);
    if (pace->has_jumped && analysis->batches_in_flight == 0 &&
        frame_log_settle(analysis->log, pace->next / pace->grid.group))
        registry_wake_network(scheduler->registry);
    contention_add(&scheduler->contention, analysis);
}

static void update_paces(struct scheduler *scheduler, int64_t now_ns)
{
    scheduler->contention = (struct contention){0};
    for (size_t s = 0; s < scheduler->source_count; s++) {
        const struct watched_source *watched = &scheduler->sources[s];
        for (size_t i = 0; i < scheduler->analyses->len; i++) {
            if (analysis_at(scheduler, i)->source == watched->source)
                update_pace(scheduler, analysis_at(scheduler, i), watched->status.samples, now_ns);
        }
    }
}

static uint64_t quota_windows(const struct scheduler *scheduler, const struct analysis *analysis)
{
    return batch_quota_windows(&scheduler->quota, &scheduler->contention, analysis);
}

/* Whether batch_wait would cost a wake-up and gather nothing. That is so while only the daemon's
 * own analyses of one source run, and none of them would get a second window in that time. */
static bool is_waiting_in_vain(const struct scheduler *scheduler)
{
    double wait_s = (double)scheduler->engine->settings->batch_wait_ns / NS_PER_S;
    for (size_t i = 0; i < scheduler->analyses->len; i++) {
        const struct analysis *analysis = analysis_at(scheduler, i);
        if (!analysis_is_tapped(analysis) ||
            analysis->source != analysis_at(scheduler, 0)->source ||
            (double)analysis->grid.hop <= wait_s * analysis->pace.rate_hz)
            return false;
    }
    return true;
}

static int64_t first_due_ns(const struct scheduler *scheduler)
{
    int64_t wait_ns =
        is_waiting_in_vain(scheduler) ? 0 : scheduler->engine->settings->batch_wait_ns;
    int64_t first_ns = PACE_NEVER;
    for (size_t i = 0; i < scheduler->analyses->len; i++) {
        const struct analysis *analysis = analysis_at(scheduler, i);
        int64_t due_ns = pace_due_ns(&analysis->pace, quota_windows(scheduler, analysis), wait_ns);
        first_ns = MIN(first_ns, due_ns);
    }
    return first_ns;
}

static void consider_larger_plan(struct scheduler *scheduler, struct analysis *analysis,
                                 uint64_t windows)
{
    if (analysis->preparing)
        return;
    windows = MIN(windows, analysis->too_many_windows - 1);
    if (windows == 0 || spectrad_stft_is_prepared(analysis->stft, windows)) {
        analysis->outgrown_batches -= analysis->outgrown_batches > 0;
    } else if (++analysis->outgrown_batches >= OUTGROWN_BATCHES_BEFORE_PREPARING) {
        analysis->outgrown_batches = 0;
        registry_ask_to_prepare(scheduler->registry, analysis, windows);
    }
}

static bool is_source_due(const struct scheduler *scheduler, const struct source *source,
                          int64_t now_ns)
{
    for (size_t i = 0; i < scheduler->analyses->len; i++) {
        const struct analysis *analysis = analysis_at(scheduler, i);
        if (analysis->source == source &&
            pace_due_ns(&analysis->pace, quota_windows(scheduler, analysis), 0) <= now_ns)
            return true;
    }
    return false;
}

/* Whether an analysis should stay out of a batch that other sources have called for. Each batch
 * copies again what its first window shares with the one before, and with thousands of channels
 * that costs more than a batch of its own does, later. */
static bool waits_for_own_batch(const struct scheduler *scheduler, const struct analysis *analysis,
                                int64_t now_ns)
{
    uint64_t overlap = analysis->grid.window - MIN(analysis->grid.hop, analysis->grid.window);
    return overlap * analysis->sample_bytes >= COSTLY_OVERLAP_BYTES &&
           !is_source_due(scheduler, analysis->source, now_ns);
}

/* Adds each analysis's ready windows to the submission, as far as its buffer allows. The first
 * analysis that does not fit goes first next time. */
static void gather(struct scheduler *scheduler, struct submission *submission, int64_t now_ns)
{
    size_t first = scheduler->first_to_gather;
    uint64_t used_bytes = 0;
    bool is_full = false;
    for (size_t i = 0; i < scheduler->analyses->len; i++) {
        size_t place = (first + i) % scheduler->analyses->len;
        struct analysis *analysis = analysis_at(scheduler, place);
        uint64_t windows =
            pace_portion(&analysis->pace, quota_windows(scheduler, analysis), now_ns);
        if (windows == 0 || waits_for_own_batch(scheduler, analysis, now_ns))
            continue;
        uint64_t bytes = batch_quota_bytes(analysis, windows);
        if (used_bytes == 0 || used_bytes + bytes <= scheduler->quota.buffer_bytes) {
            used_bytes += bytes;
            consider_larger_plan(scheduler, analysis, windows);
            submission_add(submission, analysis, windows);
        } else if (!is_full) {
            is_full = true;
            scheduler->first_to_gather = place;
        }
    }
}

/* Only on a hardware GPU: otherwise polling would take a core from the computation. */
static bool polls_device(const struct scheduler *scheduler)
{
    const spectrad_device_info *device = spectrad_context_device(scheduler->engine->context);
    return scheduler->engine->settings->batch_wait_ns == 0 &&
           device->backend == SPECTRAD_BACKEND_VULKAN && !device->software;
}

static void submit(struct scheduler *scheduler, int64_t now_ns)
{
    size_t slot = (scheduler->oldest + scheduler->in_flight) % SUBMISSION_COUNT;
    struct submission *submission = scheduler->submissions[slot];
    gather(scheduler, submission, now_ns);
    enum submit_result result = submission_submit(submission);
    if (polls_device(scheduler))
        scheduler->poll_until_ns = monotonic_ns() + POLL_DEVICE_NS;
    if (result == SUBMIT_IN_FLIGHT)
        scheduler->in_flight++;
    else if (result == SUBMIT_NO_ROOM)
        batch_quota_tighten(&scheduler->quota);
}

static void collect(struct scheduler *scheduler)
{
    struct submission_report report;
    int64_t timeout_ns = monotonic_ns() < scheduler->poll_until_ns ? 0 : COLLECT_TIMEOUT_NS;
    if (!submission_collect(scheduler->submissions[scheduler->oldest], timeout_ns,
                            scheduler->collected_ns, &report))
        return;
    /* Restarting at slot 0 means that under light load the second submission never allocates
     * buffers. */
    scheduler->in_flight--;
    scheduler->oldest = scheduler->in_flight ? (scheduler->oldest + 1) % SUBMISSION_COUNT : 0;

    scheduler->progress_ns = scheduler->collected_ns = monotonic_ns();
    if (report.cost > 0)
        batch_quota_learn(&scheduler->quota, report.cost, report.compute_ns);
}

/* Asks each source for a wake-up when it has the samples that an analysis waits for. False if a
 * source has them already, so that the thread must not sleep. */
static bool set_alarms(struct scheduler *scheduler)
{
    bool all_ahead = true;
    for (size_t s = 0; s < scheduler->source_count; s++) {
        const struct watched_source *watched = &scheduler->sources[s];
        uint64_t alarm = SOURCE_NEVER;
        for (size_t i = 0; i < scheduler->analyses->len; i++) {
            const struct analysis *analysis = analysis_at(scheduler, i);
            uint64_t windows =
                analysis->source == watched->source ? quota_windows(scheduler, analysis) : 0;
            uint64_t wanted = windows > 0 ? pace_alarm(&analysis->pace, windows) : SOURCE_NEVER;
            /* If the source has those samples already, the analysis has stopped at a gap, and a
             * wake-up for more samples would not help. */
            if (wanted > watched->status.samples)
                alarm = MIN(alarm, wanted);
        }
        if (!watched->status.has_format)
            continue;
        source_set_alarm(watched->source, alarm);
        all_ahead &= source_status(watched->source).samples < alarm;
    }
    return all_ahead;
}

static void sleep_until(struct scheduler *scheduler, int64_t due_ns)
{
    struct pollfd events[] = {
        {.fd = scheduler->registry->scheduler_fd, .events = POLLIN},
        {.fd = audio_system_wake_fd(scheduler->audio), .events = POLLIN},
    };
    int64_t now_ns = monotonic_ns();
    int64_t wait_ns = MAX(due_ns, now_ns) - now_ns;
    struct timespec timeout = timespec_of(wait_ns);
    scheduler->progress_ns = PACE_NEVER;
    ppoll(events, COUNT_OF(events), due_ns == PACE_NEVER ? NULL : &timeout, NULL);
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        eventfd_t ignored;
        if (events[i].revents & POLLIN)
            eventfd_read(events[i].fd, &ignored);
    }
}

static void give_memory_back(struct scheduler *scheduler)
{
    for (size_t i = 0; i < SUBMISSION_COUNT; i++)
        submission_shrink(scheduler->submissions[i]);
    batch_quota_reset(&scheduler->quota);
}

/* Tapped analyses run for good, so the buffers that clients needed go when the last of those does.
 * And when any leaves, there may be room again for larger batches. */
static void review_memory(struct scheduler *scheduler, bool is_idle)
{
    size_t count = 0;
    for (size_t i = 0; i < scheduler->analyses->len; i++)
        count += !analysis_is_tapped(analysis_at(scheduler, i));
    bool has_one_left = count < scheduler->client_analyses;
    if (count == 0 && !is_idle)
        return;
    if (count == 0 && (has_one_left || scheduler->analyses->len == 0))
        give_memory_back(scheduler);
    else if (has_one_left)
        batch_quota_loosen(&scheduler->quota);
    scheduler->client_analyses = count;
}

/* Otherwise the daemon would stay as large as its worst stall made it. */
static void fit_memory(struct scheduler *scheduler, int64_t now_ns)
{
    if (now_ns - scheduler->fitted_ns < FIT_MEMORY_NS)
        return;
    scheduler->fitted_ns = now_ns;
    /* One need for all, or a submission that is seldom used would allocate each time. */
    size_t needed_bytes = 0;
    for (size_t i = 0; i < SUBMISSION_COUNT; i++)
        needed_bytes = MAX(needed_bytes, submission_recent_bytes(scheduler->submissions[i]));
    bool has_freed = false;
    for (size_t i = 0; i < SUBMISSION_COUNT; i++)
        has_freed |= submission_fit(scheduler->submissions[i], needed_bytes);
    if (has_freed) {
        heap_trim_own();
        registry_ask_to_trim(scheduler->registry);
    }
}

/* One pass of the loop: looks at the sources, and then submits a batch, collects one, or sleeps. */
static void run_pass(struct scheduler *scheduler)
{
    registry_take_runnable(scheduler->registry, scheduler->analyses);
    watch_sources(scheduler);
    int64_t now_ns = monotonic_ns();
    update_paces(scheduler, now_ns);
    int64_t due_ns = first_due_ns(scheduler);

    bool may_sleep = false;
    if (due_ns <= now_ns && scheduler->in_flight < SUBMISSION_COUNT) {
        submit(scheduler, now_ns);
    } else {
        /* Alarms are set even when busy, because a file's player also uses them to deliver on
         * time. */
        may_sleep = set_alarms(scheduler) && scheduler->in_flight == 0;
        if (scheduler->in_flight > 0)
            collect(scheduler);
    }

    review_memory(scheduler, may_sleep);
    release_analyses(scheduler);
    if (may_sleep) {
        fit_memory(scheduler, now_ns);
        sleep_until(scheduler, due_ns);
    }
}

static void destroy_submissions(struct scheduler *scheduler)
{
    for (size_t i = 0; i < SUBMISSION_COUNT; i++)
        submission_destroy(&scheduler->submissions[i]);
}

static bool create_submissions(struct scheduler *scheduler, spectrad_error *error)
{
    const struct live_engine *engine = scheduler->engine;
    uint64_t device_bytes = spectrad_context_device(engine->context)->memory_bytes;
    batch_quota_init(&scheduler->quota, MIN(engine->settings->memory_bytes, device_bytes));
    for (size_t i = 0; i < SUBMISSION_COUNT; i++) {
        scheduler->submissions[i] = submission_create(scheduler->engine, scheduler->copier, error);
        if (!scheduler->submissions[i]) {
            destroy_submissions(scheduler);
            return false;
        }
    }
    return true;
}

/* Keeps watching the sources, so that clients still learn of their states. */
static void wait_for_engine(struct scheduler *scheduler, int64_t until_ns)
{
    watch_sources(scheduler);
    sleep_until(scheduler, until_ns);
}

static void attach_to_engine(struct scheduler *scheduler)
{
    spectrad_error error;
    if (create_submissions(scheduler, &error) ||
        live_engine_recover_from(scheduler->engine, &error, NULL))
        return;
    log_throttled(&scheduler->log_throttle, LOG_LEVEL_ERROR, "cannot make a batch: %s",
                  error.message);
    wait_for_engine(scheduler, monotonic_ns() + BATCH_RETRY_NS);
}

static void drain_engine(struct scheduler *scheduler)
{
    if (scheduler->in_flight > 0) {
        watch_sources(scheduler);
        collect(scheduler);
    } else {
        destroy_submissions(scheduler);
        live_engine_mark_drained(scheduler->engine);
    }
}

static void step(struct scheduler *scheduler)
{
    if (scheduler->in_flight == 0) /* with a batch in flight, only its end counts as progress */
        scheduler->progress_ns = monotonic_ns();
    enum engine_phase phase = scheduler->engine->phase;
    if (phase == ENGINE_DRAINING)
        drain_engine(scheduler);
    else if (phase == ENGINE_DRAINED)
        wait_for_engine(scheduler, PACE_NEVER);
    else if (!scheduler->submissions[0])
        attach_to_engine(scheduler);
    else
        run_pass(scheduler);
}

static void *run(void *argument)
{
    struct scheduler *scheduler = argument;
    while (!scheduler->registry->is_stopping)
        step(scheduler);
    /* This can block on a hung device, so it is done here and not by the thread that joins this
     * one. */
    destroy_submissions(scheduler);
    return NULL;
}

static void destroy(struct scheduler **handle)
{
    struct scheduler *scheduler = *handle;
    copier_destroy(&scheduler->copier);
    g_ptr_array_unref(scheduler->analyses);
    source_set_unref(&scheduler->source_set);
    g_free(scheduler);
    *handle = NULL;
}

static bool set_up(struct scheduler *scheduler, spectrad_error *error)
{
    scheduler->copier = copier_create(MIN(copier_usual_helpers(), MOST_COPY_HELPERS), error);
    return scheduler->copier && thread_start(&scheduler->thread, "analysis", run, scheduler, error);
}

struct scheduler *scheduler_start(struct live_engine *engine, struct audio_system *audio,
                                  spectrad_error *error)
{
    struct scheduler *scheduler = g_new0(struct scheduler, 1);
    scheduler->analyses = g_ptr_array_new();
    scheduler->registry = engine->registry;
    scheduler->engine = engine;
    scheduler->audio = audio;
    scheduler->progress_ns = monotonic_ns();
    if (!set_up(scheduler, error))
        destroy(&scheduler);
    return scheduler;
}

bool scheduler_is_alive(const struct scheduler *scheduler)
{
    return monotonic_ns() - STALL_NS < MIN(scheduler->progress_ns, scheduler->engine->step_ns);
}

bool scheduler_join(struct scheduler **scheduler, struct timespec deadline)
{
    if (!*scheduler)
        return true;
    if (!thread_join_or_leave((*scheduler)->thread, deadline))
        return false;
    destroy(scheduler);
    return true;
}
