#include "stream/submission.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

#define FIRST_BUFFER_BYTES (64 * KIB)
#define ALIGNMENT 16

/* Memory that is not worth giving back: this much, and so many times what batches need. */
#define SMALL_BYTES (256 * KIB)
#define SLACK_FACTOR 4

/* The pause in which a planner frees the memory of a client that gives way. */
#define MAKE_WAY_US 1000

/* What one analysis has in the batch. */
struct batch_entry {
    struct analysis *analysis;
    uint64_t first_window, windows;
    uint64_t first_sample, end_sample;
    uint64_t copy_from; /* an earlier entry copies the samples before this */
    size_t input_offset, output_offset;
    uint32_t frames;
    int64_t timed_ns; /* as pace_timed_ns gives it */
    bool is_added;    /* to the engine's batch */
};

struct submission {
    struct registry *registry;
    struct live_engine *engine;
    struct copier *copier;
    spectrad_batch *batch;
    spectrad_buffer *input, *output;
    size_t most_bytes;   /* of both buffers, that a batch has used since they were empty */
    size_t recent_bytes; /* the same since the last submission_fit */
    struct batch_entry *entries;
    size_t entry_count, entry_capacity;
    int64_t submitted_ns;
    uint64_t plans_ended; /* the registry's count before this batch was laid out */
    struct log_throttle log_throttle;
};

struct submission *submission_create(struct live_engine *engine, struct copier *copier,
                                     spectrad_error *error)
{
    struct submission *submission = g_new0(struct submission, 1);
    submission->registry = engine->registry;
    submission->engine = engine;
    submission->copier = copier;
    submission->batch = spectrad_batch_create(engine->context, error);
    if (!submission->batch)
        submission_destroy(&submission);
    return submission;
}

static void release_entries(struct submission *submission)
{
    for (size_t i = 0; i < submission->entry_count; i++) {
        const struct batch_entry *entry = &submission->entries[i];
        entry->analysis->batches_in_flight--;
        entry->analysis->frames_in_flight -= entry->frames;
        registry_release(submission->registry, entry->analysis);
    }
    submission->entry_count = 0;
}

void submission_shrink(struct submission *submission)
{
    spectrad_buffer_destroy(&submission->input);
    spectrad_buffer_destroy(&submission->output);
    submission->most_bytes = submission->recent_bytes = 0;
}

size_t submission_recent_bytes(const struct submission *submission)
{
    return submission->recent_bytes;
}

bool submission_fit(struct submission *submission, size_t needed_bytes)
{
    submission->recent_bytes = 0;
    if (submission->most_bytes <= MAX(SLACK_FACTOR * needed_bytes, SMALL_BYTES))
        return false;
    submission_shrink(submission);
    /* A batch's working memory has grown with the buffers, and is freed only with it. */
    spectrad_batch *fresh = spectrad_batch_create(submission->engine->context, NULL);
    if (fresh) {
        spectrad_batch_destroy(&submission->batch);
        submission->batch = fresh;
    }
    return true;
}

void submission_destroy(struct submission **handle)
{
    struct submission *submission = *handle;
    if (!submission)
        return;
    spectrad_batch_destroy(&submission->batch);
    release_entries(submission);
    submission_shrink(submission);
    g_free(submission->entries);
    g_free(submission);
    *handle = NULL;
}

static void fail_analysis(struct submission *submission, struct analysis *analysis,
                          const spectrad_error *cause)
{
    log_throttled(&submission->log_throttle, LOG_LEVEL_ERROR, "source %s: an analysis stopped: %s",
                  source_name(analysis->source), cause->message);
    registry_fail(submission->registry, analysis, cause);
}

static void lose_batch(struct submission *submission, const spectrad_error *cause)
{
    bool will_recover = live_engine_recover_from(submission->engine, cause, NULL);
    for (size_t i = 0; i < submission->entry_count; i++) {
        const struct batch_entry *entry = &submission->entries[i];
        if (will_recover)
            pace_rewind(&entry->analysis->pace, entry->first_window);
        else
            fail_analysis(submission, entry->analysis, cause);
    }
}

/* Entries are sorted by source and first sample, so that those which overlap are neighbours. */
static bool comes_before(const struct batch_entry *a, const struct batch_entry *b)
{
    if (a->analysis->source != b->analysis->source)
        return (uintptr_t)a->analysis->source < (uintptr_t)b->analysis->source;
    return a->first_sample < b->first_sample;
}

void submission_add(struct submission *submission, struct analysis *analysis, uint64_t windows)
{
    if (submission->entry_count == submission->entry_capacity) {
        submission->entry_capacity = 2 * submission->entry_capacity + 8;
        submission->entries =
            g_renew(struct batch_entry, submission->entries, submission->entry_capacity);
    }
    uint64_t first = analysis->pace.next;
    struct batch_entry entry = {
        .analysis = analysis,
        .first_window = first,
        .windows = windows,
        .first_sample = first * analysis->grid.hop,
        .end_sample = grid_samples(&analysis->grid, first + windows),
    };
    size_t place = submission->entry_count++;
    for (; place > 0 && comes_before(&entry, &submission->entries[place - 1]); place--)
        submission->entries[place] = submission->entries[place - 1];
    submission->entries[place] = entry;
    analysis->batches_in_flight++;
    registry_retain(submission->registry, analysis);
}

static size_t input_bytes(const struct batch_entry *entry)
{
    const struct analysis *analysis = entry->analysis;
    uint64_t samples = (entry->windows - 1) * analysis_packed_hop(analysis) + analysis->grid.window;
    return samples * analysis->sample_bytes;
}

static size_t output_bytes(const struct batch_entry *entry)
{
    uint64_t group = entry->analysis->grid.group;
    uint64_t frames = (entry->first_window % group + entry->windows) / group;
    return round_up(frames * entry->analysis->frame_bytes, ALIGNMENT);
}

/* Places the entries in the input buffer so that those whose samples overlap share one copy of
 * them. It leaves out entries with sparse windows. Returns the bytes used. */
static size_t lay_out_stretches(struct submission *submission)
{
    size_t used = 0;
    const struct batch_entry *run_start = NULL;
    uint64_t end_sample = 0;
    for (size_t i = 0; i < submission->entry_count; i++) {
        struct batch_entry *entry = &submission->entries[i];
        const struct analysis *analysis = entry->analysis;
        if (grid_is_sparse(&analysis->grid))
            continue;
        if (run_start && run_start->analysis->source == analysis->source &&
            entry->first_sample < end_sample) {
            size_t distance =
                (entry->first_sample - run_start->first_sample) * analysis->sample_bytes;
            entry->input_offset = run_start->input_offset + distance;
        } else {
            run_start = entry;
            end_sample = entry->first_sample;
            entry->input_offset = round_up(used, ALIGNMENT);
        }
        entry->copy_from = MIN(end_sample, entry->end_sample);
        end_sample = MAX(end_sample, entry->end_sample);
        used = MAX(used, entry->input_offset + input_bytes(entry));
    }
    return used;
}

/* Makes the buffer at least so large. It rounds up to a power of two, so that it seldom has to
 * grow, and tries the exact size if that fails. */
static bool reserve(struct submission *submission, spectrad_buffer **buffer, size_t bytes,
                    spectrad_error *error)
{
    if (*buffer && spectrad_buffer_bytes(*buffer) >= bytes)
        return true;
    spectrad_buffer_destroy(buffer);
    spectrad_buffer_params params = {.size = sizeof params, .bytes = FIRST_BUFFER_BYTES};
    while (params.bytes < bytes)
        params.bytes *= 2;
    *buffer = spectrad_buffer_create(submission->engine->context, &params, error);
    if (!*buffer) {
        params.bytes = round_up(MAX(bytes, 1), ALIGNMENT);
        *buffer = spectrad_buffer_create(submission->engine->context, &params, error);
    }
    return *buffer != NULL;
}

static bool lay_out(struct submission *submission, spectrad_error *error)
{
    size_t input_used = lay_out_stretches(submission);
    size_t output_used = 0;
    for (size_t i = 0; i < submission->entry_count; i++) {
        struct batch_entry *entry = &submission->entries[i];
        if (grid_is_sparse(&entry->analysis->grid)) {
            entry->input_offset = round_up(input_used, ALIGNMENT);
            input_used = entry->input_offset + input_bytes(entry);
        }
        entry->output_offset = output_used;
        output_used += output_bytes(entry);
    }
    submission->recent_bytes = MAX(submission->recent_bytes, input_used + output_used);
    submission->most_bytes = MAX(submission->most_bytes, submission->recent_bytes);
    return reserve(submission, &submission->input, input_used, error) &&
           reserve(submission, &submission->output, output_used, error);
}

/* Whether `a` should be given up before `b`: a client's before a tapped one, and then the larger.
 */
static bool gives_way_to(const struct batch_entry *a, const struct batch_entry *b)
{
    if (analysis_is_tapped(a->analysis) != analysis_is_tapped(b->analysis))
        return analysis_is_tapped(b->analysis);
    return input_bytes(a) + output_bytes(a) > input_bytes(b) + output_bytes(b);
}

/* The largest entry, a client's if there is one, if each has only one window. NULL otherwise, since
 * the batch can still be made smaller. */
static const struct batch_entry *largest_single_window(const struct submission *submission)
{
    const struct batch_entry *largest = &submission->entries[0];
    for (size_t i = 0; i < submission->entry_count; i++) {
        const struct batch_entry *entry = &submission->entries[i];
        if (entry->windows > 1)
            return NULL;
        if (gives_way_to(entry, largest))
            largest = entry;
    }
    return largest;
}

/* After a failure that concerns one analysis: true if a client gives way to it, or the context is
 * being replaced. Its windows then stay ready for a later batch. */
static bool can_try_again(struct submission *submission, const struct analysis *analysis,
                          const spectrad_error *cause)
{
    if (!live_engine_make_way(submission->engine, analysis, cause, submission->plans_ended))
        return live_engine_recover_from(submission->engine, cause, analysis);
    g_usleep(MAKE_WAY_US);
    return true;
}

/* Handles a failure to allocate the buffers. Usually the scheduler just tries a smaller batch.
 * If each entry is one window already, either the context is replaced or the largest analysis
 * fails. */
static void make_room(struct submission *submission, spectrad_error *cause)
{
    const struct batch_entry *largest = largest_single_window(submission);
    if (cause->code == SPECTRAD_ERROR_DEVICE_LOST) {
        lose_batch(submission, cause);
    } else if (!largest && cause->code == SPECTRAD_ERROR_DEVICE_MEMORY) {
        recovery_count_fault(&submission->engine->recovery, cause);
        log_throttled(&submission->log_throttle, LOG_LEVEL_WARNING,
                      "streams: %s; trying smaller batches", cause->message);
    } else if (largest && !can_try_again(submission, largest->analysis, cause)) {
        fail_within(cause, "this analysis does not fit in compute.memory or the device");
        fail_analysis(submission, largest->analysis, cause);
    }
}

/* False if a live input has overwritten some of the samples. */
static bool copy_samples(struct copier *copier, const struct batch_entry *entry,
                         unsigned char *input)
{
    const struct analysis *analysis = entry->analysis;
    const struct grid *grid = &analysis->grid;
    unsigned char *start = input + entry->input_offset;
    if (!grid_is_sparse(grid)) {
        size_t present = (entry->copy_from - entry->first_sample) * analysis->sample_bytes;
        return entry->copy_from == entry->end_sample ||
               copier_read(copier, analysis->source, entry->copy_from,
                           entry->end_sample - entry->copy_from, analysis->sample_bytes,
                           start + present);
    }
    for (uint64_t i = 0; i < entry->windows; i++) {
        if (!copier_read(copier, analysis->source, entry->first_sample + i * grid->hop,
                         grid->window, analysis->sample_bytes,
                         start + i * grid->window * analysis->sample_bytes))
            return false;
    }
    return true;
}

static bool add_to_batch(struct submission *submission, struct batch_entry *entry)
{
    struct analysis *analysis = entry->analysis;
    spectrad_stft_work work = {
        .size = sizeof work,
        .stft = analysis->stft,
        .input = submission->input,
        .input_offset = entry->input_offset,
        .output = submission->output,
        .output_offset = entry->output_offset,
        .frame_count = (uint32_t)entry->windows,
        .flags = analysis->pace.has_jumped ? SPECTRAD_STFT_RESTART : 0,
    };
    spectrad_error error;
    if (!spectrad_batch_add_stft(submission->batch, &work, &entry->frames, &error)) {
        if (!can_try_again(submission, analysis, &error))
            fail_analysis(submission, analysis, &error);
        return false;
    }
    entry->is_added = true;
    entry->timed_ns = pace_timed_ns(&analysis->pace, entry->windows);
    analysis->frames_in_flight += entry->frames;
    pace_advance(&analysis->pace, entry->windows);
    registry_advance(submission->registry, analysis, analysis->pace.next * analysis->grid.hop);
    return true;
}

static bool fill(struct submission *submission)
{
    unsigned char *input = spectrad_buffer_data(submission->input);
    const struct source *overrun = NULL;
    bool has_work = false;
    for (size_t i = 0; i < submission->entry_count; i++) {
        struct batch_entry *entry = &submission->entries[i];
        if (entry->analysis->source == overrun)
            continue; /* it may share the lost samples, so it waits for the next batch */
        if (copy_samples(submission->copier, entry, input)) {
            has_work |= add_to_batch(submission, entry);
        } else {
            overrun = entry->analysis->source;
            submission->registry->stats.skipped_frames[SKIP_BEHIND] +=
                pace_jump(&entry->analysis->pace, entry->first_sample + 1);
        }
    }
    return has_work;
}

static enum submit_result try_submit(struct submission *submission)
{
    spectrad_error error;
    if (submission->entry_count == 0)
        return SUBMIT_NOTHING;
    submission->plans_ended = submission->registry->plans_ended;
    if (!lay_out(submission, &error)) {
        make_room(submission, &error);
        return SUBMIT_NO_ROOM;
    }
    if (!fill(submission))
        return SUBMIT_NOTHING;
    submission->submitted_ns = monotonic_ns();
    if (!spectrad_batch_submit(submission->batch, &error)) {
        lose_batch(submission, &error);
        return SUBMIT_NOTHING;
    }
    return SUBMIT_IN_FLIGHT;
}

enum submit_result submission_submit(struct submission *submission)
{
    enum submit_result result = try_submit(submission);
    if (result != SUBMIT_IN_FLIGHT)
        release_entries(submission);
    return result;
}

/* Updates the counters. This comes before the frames go out, so that the status is never behind
 * what a client has seen. */
static void account(struct submission *submission, int64_t now_ns, struct submission_report *report)
{
    struct stream_stats *stats = &submission->registry->stats;
    uint64_t transforms = 0;
    for (size_t i = 0; i < submission->entry_count; i++) {
        const struct batch_entry *entry = &submission->entries[i];
        if (!entry->is_added)
            continue;
        transforms += entry->windows * entry->analysis->spec.layout.rows;
        report->cost += (double)entry->windows * entry->analysis->window_cost;
        if (entry->timed_ns != PACE_NEVER)
            histogram_add(&stats->latency_ns, (uint64_t)(now_ns - entry->timed_ns));
    }
    stats->submissions++;
    stats->transforms += transforms;
    histogram_add(&stats->batch_transforms, transforms);
    histogram_add(&stats->compute_ns, (uint64_t)report->compute_ns);
}

static void append_frames(struct submission *submission, int64_t now_ns)
{
    const unsigned char *output = spectrad_buffer_data(submission->output);
    bool has_frames = false;
    for (size_t i = 0; i < submission->entry_count; i++) {
        const struct batch_entry *entry = &submission->entries[i];
        struct analysis *analysis = entry->analysis;
        if (!entry->is_added || analysis->state == ANALYSIS_FAILED)
            continue;
        if (entry->first_window >= analysis->pace.next)
            continue; /* it was rewound when another batch failed, and will be redone */
        analysis->has_run = true;
        spectrad_error error;
        if (!frame_log_append(analysis->log, entry->first_window / analysis->grid.group,
                              entry->frames, output + entry->output_offset, now_ns, &error))
            fail_analysis(submission, analysis, &error);
        has_frames |= entry->frames > 0;
    }
    if (has_frames)
        registry_wake_network(submission->registry);
}

bool submission_collect(struct submission *submission, int64_t timeout_ns, int64_t device_free_ns,
                        struct submission_report *report)
{
    spectrad_error error;
    *report = (struct submission_report){0};
    if (spectrad_batch_collect(submission->batch, (uint64_t)timeout_ns, &error)) {
        int64_t now_ns = monotonic_ns();
        report->compute_ns = now_ns - MAX(submission->submitted_ns, device_free_ns);
        account(submission, now_ns, report);
        append_frames(submission, now_ns);
    } else if (error.code == SPECTRAD_ERROR_TIMEOUT) {
        return false;
    } else {
        lose_batch(submission, &error);
    }
    release_entries(submission);
    return true;
}
