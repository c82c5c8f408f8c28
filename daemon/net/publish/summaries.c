#include "net/publish/summaries.h"

#include "base/analysis/analysis_table.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/macros.h"

#include <math.h>
#include <stdlib.h>

/* No alarm tells this thread of a sample, so it looks again when that should have come. These
 * bound the wait, for a pipe that has stalled and for one that runs ahead of the clock. */
#define SHORTEST_WAIT_NS (20 * NS_PER_MS)
#define LONGEST_WAIT_NS (250 * NS_PER_MS)

enum { MOST_JOB_OPTIONS = 64 };

void summaries_follow(struct summaries *summaries, const struct publish_settings *publish,
                      struct source *source)
{
    if (source != summaries->source || publish->interval_ns == 0)
        summaries_clear(summaries);
    summaries->publish = publish;
    summaries->source = source;
    summaries->is_resolved = summaries->has_warned_of_history = false;
    summaries->fault = (spectrad_error){0};
}

void summaries_clear(struct summaries *summaries)
{
    task_abandon(&summaries->task);
    *summaries = (struct summaries){0};
}

static void note_fault(struct summaries *summaries, const spectrad_error *cause)
{
    if (!*summaries->fault.message)
        log_warning("publisher \"%s\": cannot make a summary: %s", summaries->publish->name,
                    cause->message);
    fail(&summaries->fault, cause->code, "cannot make a summary: %s", cause->message);
}

static uint64_t to_samples(int64_t duration_ns, double rate_hz)
{
    return (uint64_t)round_half_up((double)duration_ns * rate_hz / 1e9);
}

/* Of the intervals that ended within the backlog. The newest counts however old it is. */
static uint64_t oldest_fresh_end(const struct summaries *summaries, uint64_t samples)
{
    uint64_t interval = summaries->interval;
    uint64_t end = round_up(samples - MIN(samples, summaries->backlog), interval);
    return MIN(end, samples / interval * interval);
}

/* Leaves `interval` at 0 if the options do not suit the signal. */
static void resolve(struct summaries *summaries, const struct settings *settings,
                    const struct source_status *status)
{
    const struct publish_settings *publish = summaries->publish;
    uint64_t old_interval = summaries->interval;
    summaries->is_resolved = true;
    summaries->interval = 0;
    struct analysis_spec spec = {0};
    spectrad_error error;
    if (!analysis_spec_resolve(&spec, settings->sources[publish->source_index].analysis,
                               publish->analysis, &status->format, &error)) {
        note_fault(summaries, &error);
        return;
    }
    uint64_t interval = MAX(to_samples(publish->interval_ns, status->format.rate_hz), 1);
    summaries->interval = interval;
    summaries->window_size = spec.stft.window_size;
    summaries->hop = spec.stft.hop_samples;
    summaries->backlog = to_samples(spec.backlog_ns, status->format.rate_hz);
    analysis_spec_clear(&spec);

    /* It goes on from where it was. Sound from before it began is not owed, and so not dropped. */
    uint64_t end = old_interval > 0 ? summaries->next_end - old_interval + 1
                                    : oldest_fresh_end(summaries, status->samples);
    summaries->next_end = round_up(MAX(end, summaries->window_size), interval);
}

static void drop_stale(struct summaries *summaries, uint64_t samples)
{
    uint64_t end = oldest_fresh_end(summaries, samples);
    if (end > summaries->next_end) {
        summaries->dropped += (end - summaries->next_end) / summaries->interval;
        summaries->next_end = end;
    }
}

/* An interval too short for a whole frame reaches back to the latest one. */
static uint64_t first_sample(const struct summaries *summaries)
{
    uint64_t end = summaries->next_end;
    uint64_t last_frame = (end - summaries->window_size) / summaries->hop * summaries->hop;
    return MIN(end - summaries->interval, last_frame);
}

static struct job *create_job(const struct summaries *summaries, spectrad_error *error)
{
    const struct publish_settings *publish = summaries->publish;
    struct number_text from = number_format((double)first_sample(summaries));
    struct number_text to = number_format((double)summaries->next_end);
    struct number_text peaks = number_format((double)publish->peaks);
    struct job_option options[MOST_JOB_OPTIONS];
    size_t count = 0;
    for (size_t i = 0; i < analysis_table.count; i++) {
        const char *name = analysis_table.rows[i].name;
        options[count++] = (struct job_option){name, analysis_options_get(publish->analysis, name)};
    }
    options[count++] = (struct job_option){"unit", "dbfs"}; /* as peaks and levels are anyway */
    options[count++] = (struct job_option){"from", from.text};
    options[count++] = (struct job_option){"to", to.text};
    options[count++] = (struct job_option){"peaks", peaks.text};
    return job_create(&summary_jobs, NULL, options, count, error);
}

static bool order(struct summaries *summaries, const struct service *service, spectrad_error *error)
{
    struct task *task = summaries->task = calloc(1, sizeof *task);
    if (!task)
        return fail_memory(error);
    task->settings = settings_ref(service->settings);
    task->source = source_ref(summaries->source);
    task->job = create_job(summaries, error);
    task->answer = task->job ? spool_create(service->answers, error) : NULL;
    return task->answer && (worker_submit(service->workers[LANE_SUMMARIES], task) ||
                            fail(error, SPECTRAD_ERROR_LIMIT, "the queue of jobs is full"));
}

static void warn_of_short_history(struct summaries *summaries, const struct source_status *status)
{
    uint64_t kept = MAX(status->history_samples, source_capacity(summaries->source));
    if (summaries->has_warned_of_history || summaries->interval <= kept)
        return;
    summaries->has_warned_of_history = true;
    log_warning("publisher \"%s\": a summary covers only the last %.0f s of its interval; lengthen "
                "the history of source \"%s\"",
                summaries->publish->name, (double)kept / status->format.rate_hz,
                source_name(summaries->source));
}

int64_t summaries_tend(struct summaries *summaries, const struct service *service, bool is_wanted)
{
    struct source_status status = source_status(summaries->source);
    if (summaries->publish->interval_ns == 0 || !status.has_format)
        return -1;
    if (!summaries->is_resolved)
        resolve(summaries, service->settings, &status);
    if (summaries->interval == 0)
        return -1;
    warn_of_short_history(summaries, &status);
    drop_stale(summaries, status.samples);

    if (is_wanted && !summaries->task && summaries->next_end <= status.samples) {
        spectrad_error error;
        if (!order(summaries, service, &error)) {
            task_abandon(&summaries->task);
            note_fault(summaries, &error);
            summaries->dropped++;
        }
        summaries->next_end += summaries->interval;
    }
    if (status.state != SOURCE_RUNNING)
        return -1;
    uint64_t left = summaries->interval - status.samples % summaries->interval;
    return (int64_t)fmin(fmax((double)left / status.format.rate_hz * 1e9, SHORTEST_WAIT_NS),
                         LONGEST_WAIT_NS);
}

static struct letter *read_answer(struct task *task)
{
    size_t length = spool_size(task->answer);
    struct letter *letter = letter_create(SUBTOPIC_SUMMARY, NULL, length);
    if (letter && spool_read(task->answer, 0, letter->payload, length))
        return letter;
    free(letter);
    fail_errno(&task->error, SPECTRAD_ERROR_SYSTEM, "cannot fetch the result");
    return NULL;
}

struct letter *summaries_collect(struct summaries *summaries)
{
    struct task *task = summaries->task;
    if (!task || !task->is_finished)
        return NULL;
    struct letter *letter = task->has_succeeded ? read_answer(task) : NULL;
    if (letter)
        summaries->fault = (spectrad_error){0};
    else if (!task->result.is_not_kept) /* which only means that a fast pipe has outrun the job */
        note_fault(summaries, &task->error);
    summaries->dropped += !letter;
    task_abandon(&summaries->task);
    return letter;
}

bool summaries_are_owed(const struct summaries *summaries, uint64_t samples)
{
    if (summaries->publish->interval_ns == 0 || samples == 0)
        return false;
    return !summaries->is_resolved || summaries->task ||
           (summaries->interval > 0 && summaries->next_end <= samples);
}
