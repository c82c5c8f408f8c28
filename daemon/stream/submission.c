#include "stream/submission.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

#include <stdlib.h>

#define FIRST_BUFFER_BYTES (64 * KIB)
#define ALIGNMENT 16

/* What one analysis has in the batch. */
struct part {
    struct analysis *analysis;
    uint64_t first_window, windows;
    uint64_t first_sample, end_sample;
    uint64_t copy_from; /* the samples before it are in the input already, for an earlier part */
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
    struct part *parts;
    size_t part_count, part_capacity;
    int64_t submitted_ns;
    struct log_throttle complaints;
};

struct submission *submission_create(struct live_engine *engine, struct copier *copier,
                                     spectrad_error *error)
{
    struct submission *submission = calloc(1, sizeof *submission);
    if (!submission) {
        fail_memory(error);
        return NULL;
    }
    submission->registry = engine->registry;
    submission->engine = engine;
    submission->copier = copier;
    submission->batch = spectrad_batch_create(engine->context, error);
    if (!submission->batch)
        submission_destroy(&submission);
    return submission;
}

static void release_parts(struct submission *submission)
{
    for (size_t i = 0; i < submission->part_count; i++) {
        const struct part *part = &submission->parts[i];
        part->analysis->parts_in_flight--;
        part->analysis->frames_in_flight -= part->frames;
        registry_release(submission->registry, part->analysis);
    }
    submission->part_count = 0;
}

void submission_shrink(struct submission *submission)
{
    spectrad_buffer_destroy(&submission->input);
    spectrad_buffer_destroy(&submission->output);
}

void submission_destroy(struct submission **handle)
{
    struct submission *submission = *handle;
    if (!submission)
        return;
    spectrad_batch_destroy(&submission->batch);
    release_parts(submission);
    submission_shrink(submission);
    free(submission->parts);
    free(submission);
    *handle = NULL;
}

static void give_up(struct submission *submission, struct analysis *analysis,
                    const spectrad_error *cause)
{
    log_throttled(&submission->complaints, LOG_LEVEL_ERROR, "source %s: an analysis stopped: %s",
                  source_name(analysis->source), cause->message);
    registry_fail(submission->registry, analysis, cause);
}

static void lose_batch(struct submission *submission, const spectrad_error *cause)
{
    bool is_excused = live_engine_excuses(submission->engine, cause, NULL);
    for (size_t i = 0; i < submission->part_count; i++) {
        const struct part *part = &submission->parts[i];
        if (is_excused)
            pace_rewind(&part->analysis->pace, part->first_window);
        else
            give_up(submission, part->analysis, cause);
    }
}

/* Parts are kept by source and first sample, so that those which overlap are neighbours. */
static bool comes_before(const struct part *a, const struct part *b)
{
    if (a->analysis->source != b->analysis->source)
        return (uintptr_t)a->analysis->source < (uintptr_t)b->analysis->source;
    return a->first_sample < b->first_sample;
}

void submission_add(struct submission *submission, struct analysis *analysis, uint64_t windows)
{
    if (submission->part_count == submission->part_capacity) {
        size_t capacity = 2 * submission->part_capacity + 8;
        struct part *parts = reallocarray(submission->parts, capacity, sizeof *parts);
        if (!parts) {
            spectrad_error error;
            fail_memory(&error);
            give_up(submission, analysis, &error);
            return;
        }
        submission->parts = parts;
        submission->part_capacity = capacity;
    }
    uint64_t first = analysis->pace.next;
    struct part part = {
        .analysis = analysis,
        .first_window = first,
        .windows = windows,
        .first_sample = first * analysis->grid.hop,
        .end_sample = grid_samples(&analysis->grid, first + windows),
    };
    size_t place = submission->part_count++;
    for (; place > 0 && comes_before(&part, &submission->parts[place - 1]); place--)
        submission->parts[place] = submission->parts[place - 1];
    submission->parts[place] = part;
    analysis->parts_in_flight++;
    registry_retain(submission->registry, analysis);
}

static size_t input_bytes(const struct part *part)
{
    const struct analysis *analysis = part->analysis;
    uint64_t samples = (part->windows - 1) * analysis_packed_hop(analysis) + analysis->grid.window;
    return samples * analysis->sample_bytes;
}

static size_t output_bytes(const struct part *part)
{
    uint64_t group = part->analysis->grid.group;
    uint64_t frames = (part->first_window % group + part->windows) / group;
    return round_up(frames * part->analysis->frame_bytes, ALIGNMENT);
}

/* Gives each run of overlapping parts one stretch of the input. Returns the bytes used. */
static size_t lay_out_stretches(struct submission *submission)
{
    size_t used = 0;
    const struct part *opener = NULL;
    uint64_t end_sample = 0;
    for (size_t i = 0; i < submission->part_count; i++) {
        struct part *part = &submission->parts[i];
        const struct analysis *analysis = part->analysis;
        if (grid_is_sparse(&analysis->grid))
            continue;
        if (opener && opener->analysis->source == analysis->source &&
            part->first_sample < end_sample) {
            size_t distance = (part->first_sample - opener->first_sample) * analysis->sample_bytes;
            part->input_offset = opener->input_offset + distance;
        } else {
            opener = part;
            end_sample = part->first_sample;
            part->input_offset = round_up(used, ALIGNMENT);
        }
        part->copy_from = MIN(end_sample, part->end_sample);
        end_sample = MAX(end_sample, part->end_sample);
        used = MAX(used, part->input_offset + input_bytes(part));
    }
    return used;
}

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
    for (size_t i = 0; i < submission->part_count; i++) {
        struct part *part = &submission->parts[i];
        if (grid_is_sparse(&part->analysis->grid)) {
            part->input_offset = round_up(input_used, ALIGNMENT);
            input_used = part->input_offset + input_bytes(part);
        }
        part->output_offset = output_used;
        output_used += output_bytes(part);
    }
    return reserve(submission, &submission->input, input_used, error) &&
           reserve(submission, &submission->output, output_used, error);
}

/* NULL if the batch could be smaller. */
static const struct part *largest_single_window(const struct submission *submission)
{
    const struct part *largest = &submission->parts[0];
    for (size_t i = 0; i < submission->part_count; i++) {
        const struct part *part = &submission->parts[i];
        if (part->windows > 1)
            return NULL;
        if (input_bytes(part) + output_bytes(part) > input_bytes(largest) + output_bytes(largest))
            largest = part;
    }
    return largest;
}

/* When even one window each is too much, the context or the analysis with the largest has to go. */
static void make_room(struct submission *submission, spectrad_error *cause)
{
    const struct part *largest = largest_single_window(submission);
    if (cause->code == SPECTRAD_ERROR_DEVICE_LOST) {
        lose_batch(submission, cause);
    } else if (!largest && cause->code == SPECTRAD_ERROR_DEVICE_MEMORY) {
        recovery_count_fault(&submission->engine->recovery, cause);
        log_throttled(&submission->complaints, LOG_LEVEL_WARNING,
                      "streams: %s; trying smaller batches", cause->message);
    } else if (largest && !live_engine_excuses(submission->engine, cause, largest->analysis)) {
        fail_within(cause, "this analysis does not fit in compute.memory or the device");
        give_up(submission, largest->analysis, cause);
    }
}

/* False if a live input has overwritten some of the samples. */
static bool copy_samples(struct copier *copier, const struct part *part, unsigned char *input)
{
    const struct analysis *analysis = part->analysis;
    const struct grid *grid = &analysis->grid;
    unsigned char *start = input + part->input_offset;
    if (!grid_is_sparse(grid)) {
        size_t present = (part->copy_from - part->first_sample) * analysis->sample_bytes;
        return part->copy_from == part->end_sample ||
               copier_read(copier, analysis->source, part->copy_from,
                           part->end_sample - part->copy_from, analysis->sample_bytes,
                           start + present);
    }
    for (uint64_t i = 0; i < part->windows; i++) {
        if (!copier_read(copier, analysis->source, part->first_sample + i * grid->hop, grid->window,
                         analysis->sample_bytes, start + i * grid->window * analysis->sample_bytes))
            return false;
    }
    return true;
}

static bool add_to_batch(struct submission *submission, struct part *part)
{
    struct analysis *analysis = part->analysis;
    spectrad_stft_work work = {
        .size = sizeof work,
        .stft = analysis->stft,
        .input = submission->input,
        .input_offset = part->input_offset,
        .output = submission->output,
        .output_offset = part->output_offset,
        .frame_count = (uint32_t)part->windows,
        .flags = analysis->pace.has_jumped ? SPECTRAD_STFT_RESTART : 0,
    };
    spectrad_error error;
    if (!spectrad_batch_add_stft(submission->batch, &work, &part->frames, &error)) {
        if (!live_engine_excuses(submission->engine, &error, analysis))
            give_up(submission, analysis, &error);
        return false;
    }
    part->is_added = true;
    part->timed_ns = pace_timed_ns(&analysis->pace, part->windows);
    analysis->frames_in_flight += part->frames;
    pace_advance(&analysis->pace, part->windows);
    registry_advance(submission->registry, analysis, analysis->pace.next * analysis->grid.hop);
    return true;
}

static bool fill(struct submission *submission)
{
    unsigned char *input = spectrad_buffer_data(submission->input);
    const struct source *overrun = NULL;
    bool has_work = false;
    for (size_t i = 0; i < submission->part_count; i++) {
        struct part *part = &submission->parts[i];
        if (part->analysis->source == overrun)
            continue; /* it may count on the samples that were lost, so it waits a turn */
        if (copy_samples(submission->copier, part, input)) {
            has_work |= add_to_batch(submission, part);
        } else {
            overrun = part->analysis->source;
            submission->registry->stats.skipped_frames[SKIP_BEHIND] +=
                pace_jump(&part->analysis->pace, part->first_sample + 1);
        }
    }
    return has_work;
}

static enum submit_result try_submit(struct submission *submission)
{
    spectrad_error error;
    if (submission->part_count == 0)
        return SUBMIT_NOTHING;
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
        release_parts(submission);
    return result;
}

/* Before the frames go out, so that the status is never behind what a client has seen. */
static void account(struct submission *submission, int64_t now_ns, struct submission_report *report)
{
    struct stream_stats *stats = &submission->registry->stats;
    uint64_t transforms = 0;
    for (size_t i = 0; i < submission->part_count; i++) {
        const struct part *part = &submission->parts[i];
        if (!part->is_added)
            continue;
        transforms += part->windows * part->analysis->spec.channels;
        report->cost += (double)part->windows * part->analysis->window_cost;
        if (part->timed_ns != PACE_NEVER)
            histogram_add(&stats->latency_ns, (uint64_t)(now_ns - part->timed_ns));
    }
    stats->submissions++;
    stats->transforms += transforms;
    histogram_add(&stats->batch_transforms, transforms);
    histogram_add(&stats->compute_ns, (uint64_t)report->compute_ns);
}

static void publish(struct submission *submission, int64_t now_ns)
{
    const unsigned char *output = spectrad_buffer_data(submission->output);
    bool has_frames = false;
    for (size_t i = 0; i < submission->part_count; i++) {
        const struct part *part = &submission->parts[i];
        struct analysis *analysis = part->analysis;
        if (!part->is_added || analysis->state == ANALYSIS_FAILED)
            continue;
        if (part->first_window >= analysis->pace.next)
            continue; /* it was wound back for another batch, and will be computed again */
        analysis->has_run = true;
        spectrad_error error;
        if (!frame_log_append(analysis->log, part->first_window / analysis->grid.group,
                              part->frames, output + part->output_offset, now_ns, &error))
            give_up(submission, analysis, &error);
        has_frames |= part->frames > 0;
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
        publish(submission, now_ns);
    } else if (error.code == SPECTRAD_ERROR_TIMEOUT) {
        return false;
    } else {
        lose_batch(submission, &error);
    }
    release_parts(submission);
    return true;
}
