#include "job/sound/recording.h"

#include "audio/copier.h"
#include "base/error.h"
#include "base/macros.h"
#include "base/rfc3339.h"
#include "base/text.h"
#include "codec/sound/audio_reader.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* A pipe can run through its whole ring while a plan is made, so a short span is copied at once. */
#define SNAPSHOT_MAX_BYTES (8 * MIB)

struct recording {
    const struct job_run *run;
    struct job_result *result;
    const struct analysis_options *configured;
    struct signal_format format;
    size_t sample_bytes;
    struct span kept, span;

    uint8_t *snapshot; /* of a source's span, or NULL */

    pthread_mutex_t lock;        /* guards the rest */
    struct copier *copier;       /* of a source */
    struct audio_reader *reader; /* of a file */
    uint64_t position;
};

/* Marks the error as one of a span that is not there. Returns false. */
static bool blame_span(const struct recording *recording)
{
    if (recording_is_source(recording))
        recording->result->is_not_kept = true;
    else
        recording->result->blames_options = recording->kept.end > 0;
    return false;
}

/* Appends what there is, so that the user can ask better. */
static bool fail_span(const struct recording *recording, const char *reason, spectrad_error *error)
{
    struct span kept = recording->kept;
    if (recording_is_source(recording))
        fail(error, SPECTRAD_ERROR_INVALID,
             "%s; source \"%s\" keeps from sample %" PRIu64 " (%s) to %" PRIu64 " (%s)", reason,
             recording_name(recording), kept.first,
             rfc3339_format(recording_time(recording, kept.first)).text, kept.end,
             rfc3339_format(recording_time(recording, kept.end)).text);
    else
        fail(error, SPECTRAD_ERROR_INVALID, "%s; the file has %" PRIu64 " samples (%.6g s)", reason,
             kept.end, recording_time(recording, kept.end));
    return blame_span(recording);
}

static bool open_source(struct recording *recording, const struct span_options *asked,
                        spectrad_error *error)
{
    const struct source *source = recording->run->source;
    const struct source_settings *settings =
        settings_find_source(recording->run->settings, source_name(source));
    struct source_status status = source_status(source);
    recording->configured = settings->analysis;
    recording->format = status.format;
    recording->kept = (struct span){status.oldest_sample, status.samples};
    if (asked->reaches_past_history && status.has_format)
        recording->kept.first = MIN(status.oldest_sample, source_oldest(source));
    if (recording->kept.first < status.samples) {
        recording->copier = copier_create(copier_usual_helpers(), error);
        return recording->copier != NULL;
    }
    fail(error, SPECTRAD_ERROR_INVALID, "source \"%s\" %s", source_name(source),
         status.samples == 0 && settings->history_ns > 0
             ? "has delivered no samples yet"
             : "keeps no history; set history in its section of the configuration");
    return blame_span(recording);
}

static bool open_file(struct recording *recording, spectrad_error *error)
{
    const struct job_run *run = recording->run;
    recording->configured = run->settings->analysis;
    recording->reader = audio_reader_open_stream(run->parts[JOB_PART_FILE], "the file", error);
    if (!recording->reader)
        return false;
    recording->format = audio_reader_format(recording->reader);
    struct progress progress = job_progress(run);
    if (!audio_reader_length(recording->reader, &progress, &recording->kept.end, error))
        return false;
    return recording->kept.end > 0 ||
           fail(error, SPECTRAD_ERROR_INVALID, "the file holds no samples");
}

/* The number of the sample that a moment means, which may lie anywhere outside the recording. */
static double locate(const struct recording *recording, struct moment moment)
{
    double samples = round_half_up(fmin(moment.value * recording->format.rate_hz / 1e9, 0x1p64));
    switch (moment.form) {
    case MOMENT_BEFORE_NOW:
        return (double)recording->kept.end - samples;
    case MOMENT_AFTER_START:
        return samples;
    case MOMENT_SAMPLE:
        return moment.value;
    case MOMENT_CLOCK:
        return source_sample_at(recording->run->source, moment.value);
    default:
        return (double)recording->kept.end;
    }
}

static bool cut_span(struct recording *recording, const struct span_options *asked,
                     double default_s, spectrad_error *error)
{
    bool is_source = recording_is_source(recording);
    if (!is_source && (asked->from.form == MOMENT_CLOCK || asked->to.form == MOMENT_CLOCK)) {
        recording->result->blames_options = true;
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "%s is a clock time, which a file does not have; give a duration from its "
                    "start (90s) or before its end (-30s), or a count of samples",
                    asked->from.form == MOMENT_CLOCK ? "from" : "to");
    }
    bool has_from = asked->from.form != MOMENT_UNSET;
    struct moment usual = is_source ? (struct moment){MOMENT_BEFORE_NOW, default_s * 1e9}
                                    : (struct moment){MOMENT_SAMPLE, 0};
    double from = locate(recording, has_from ? asked->from : usual);
    double to = locate(recording, asked->to);
    double oldest = (double)recording->kept.first, now = (double)recording->kept.end;

    char reason[160] = "";
    if (from >= now)
        text_append(reason, sizeof reason, "from lies at or after the newest sample");
    else if (to <= oldest)
        text_append(reason, sizeof reason, "to lies at or before the oldest sample");
    else if (from >= to)
        text_append(reason, sizeof reason, "from (sample %.0f) is not before to (sample %.0f)",
                    from, to);
    if (*reason && from >= to && !has_from && is_source)
        text_append(reason, sizeof reason, ", and from is -%gs unless it is given", default_s);
    if (*reason)
        return fail_span(recording, reason, error);
    recording->span = (struct span){(uint64_t)fmax(from, oldest), (uint64_t)fmin(to, now)};
    return true;
}

static bool take_snapshot(struct recording *recording, spectrad_error *error)
{
    const struct source *source = recording->run->source;
    uint64_t count = recording->span.end - recording->span.first;
    if (!source || !source_can_be_held(source) || source_status(source).state == SOURCE_ENDED ||
        count * recording->sample_bytes > SNAPSHOT_MAX_BYTES)
        return true;
    uint8_t *snapshot = malloc(count * recording->sample_bytes);
    if (!snapshot)
        return fail_memory(error);
    bool is_intact = recording_read(recording, recording->span.first, count, snapshot, error);
    recording->snapshot = snapshot;
    return is_intact;
}

struct recording *recording_open(const struct job_run *run, const struct span_options *asked,
                                 double default_s, struct job_result *result, spectrad_error *error)
{
    struct recording *recording = calloc(1, sizeof *recording);
    if (!recording) {
        fail_memory(error);
        return NULL;
    }
    recording->run = run;
    recording->result = result;
    pthread_mutex_init(&recording->lock, NULL);
    if (run->source ? open_source(recording, asked, error) : open_file(recording, error)) {
        recording->sample_bytes =
            recording->format.channels * spectrad_sample_bytes(recording->format.sample_format);
        if (cut_span(recording, asked, default_s, error) && take_snapshot(recording, error))
            return recording;
    }
    recording_close(&recording);
    return NULL;
}

void recording_close(struct recording **handle)
{
    struct recording *recording = *handle;
    if (!recording)
        return;
    audio_reader_close(&recording->reader);
    copier_destroy(&recording->copier);
    pthread_mutex_destroy(&recording->lock);
    free(recording->snapshot);
    free(recording);
    *handle = NULL;
}

struct signal_format recording_format(const struct recording *recording)
{
    return recording->format;
}

struct span recording_span(const struct recording *recording)
{
    return recording->span;
}

const char *recording_name(const struct recording *recording)
{
    const struct job_run *run = recording->run;
    if (run->source)
        return source_name(run->source);
    return run->file_name ? run->file_name : "";
}

bool recording_is_source(const struct recording *recording)
{
    return recording->run->source != NULL;
}

double recording_time(const struct recording *recording, uint64_t sample)
{
    const struct source *source = recording->run->source;
    return source ? source_time(source, sample) : (double)sample / recording->format.rate_hz;
}

bool recording_resolve_analysis(const struct recording *recording,
                                const struct analysis_options *asked, struct analysis_spec *spec,
                                spectrad_error *error)
{
    /* The encoding is for streams, and must not stand in the way of a unit. */
    struct analysis_options *options = analysis_options_copy(asked, error);
    bool is_resolved =
        options && analysis_options_set(options, "encoding", "f32", error) &&
        analysis_spec_resolve(spec, recording->configured, options, &recording->format, error);
    analysis_options_destroy(&options);
    if (!is_resolved) {
        recording->result->blames_options = true;
        return false;
    }
    if (spec->stft.unit != SPECTRAD_UNIT_COMPLEX || !recording_is_source(recording) ||
        !server_is_open(&recording->run->settings->server))
        return true;
    analysis_spec_clear(spec);
    recording->result->is_forbidden = true;
    return fail(error, SPECTRAD_ERROR_INVALID,
                "unit=complex gives the sound itself, so a public server refuses it; use dbfs, psd "
                "or amplitude");
}

unsigned recording_channel_number(const struct analysis_spec *spec, unsigned channel)
{
    const spectrad_stft_params *stft = &spec->stft;
    return 1 + (stft->select == SPECTRAD_SELECT_LIST ? stft->channel_list[channel] : channel);
}

bool recording_find_frames(const struct recording *recording, uint32_t window_size, uint64_t hop,
                           struct frame_range *frames, spectrad_error *error)
{
    struct span span = recording->span;
    uint64_t first = divide_up(span.first, hop);
    uint64_t end = span.end < window_size ? 0 : (span.end - window_size) / hop + 1;
    if (first < end) {
        *frames = (struct frame_range){first, end - first};
        return true;
    }
    char reason[256] = "";
    text_append(reason, sizeof reason,
                "the %" PRIu64 " samples from %" PRIu64 " hold no whole frame, which takes "
                "window_size = %u samples from a multiple of hop = %" PRIu64,
                span.end - span.first, span.first, window_size, hop);
    return fail_span(recording, reason, error);
}

static bool read_history(struct recording *recording, uint64_t first, uint64_t count,
                         void *destination, spectrad_error *error)
{
    if (copier_read(recording->copier, recording->run->source, first, count,
                    recording->sample_bytes, destination))
        return true;
    recording->result->is_overtaken = true;
    fail(error, SPECTRAD_ERROR_INVALID,
         "source \"%s\" overwrote sample %" PRIu64 " before it could be read; ask for a later or "
         "shorter span, or lengthen its history",
         recording_name(recording), first);
    return blame_span(recording);
}

static bool decode(struct recording *recording, uint64_t first, uint64_t count, void *destination,
                   spectrad_error *error)
{
    struct progress progress = job_progress(recording->run);
    uint64_t decoded = 0;
    bool is_read = (first == recording->position ||
                    audio_reader_seek(recording->reader, first, &progress, error)) &&
                   audio_reader_read(recording->reader, destination, count, &decoded, error);
    recording->position = is_read ? first + decoded : UINT64_MAX;
    return is_read && (decoded == count || fail(error, SPECTRAD_ERROR_INVALID,
                                                "the file is damaged: it ends after %" PRIu64
                                                " of its %" PRIu64 " samples",
                                                first + decoded, recording->kept.end));
}

bool recording_read(struct recording *recording, uint64_t first, uint64_t count, void *destination,
                    spectrad_error *error)
{
    struct span span = recording->span;
    if (first < span.first || first > span.end || count > span.end - first)
        return fail(error, SPECTRAD_ERROR_SYSTEM, "a job read outside its span");
    if (recording->snapshot) {
        memcpy(destination, recording->snapshot + (first - span.first) * recording->sample_bytes,
               count * recording->sample_bytes);
        return true;
    }
    pthread_mutex_lock(&recording->lock);
    bool is_read = recording_is_source(recording)
                       ? read_history(recording, first, count, destination, error)
                       : decode(recording, first, count, destination, error);
    pthread_mutex_unlock(&recording->lock);
    return is_read;
}

void recording_add_headers(const struct recording *recording, uint64_t sample,
                           uint64_t step_samples)
{
    struct job_result *result = recording->result;
    size_t capacity = sizeof result->headers[0];
    snprintf(result->headers[JOB_HEADER_SAMPLE], capacity, "%" PRIu64, sample);
    snprintf(result->headers[JOB_HEADER_TIME], capacity, "%.31s",
             number_format(recording_time(recording, sample)).text);
    if (step_samples > 0)
        snprintf(result->headers[JOB_HEADER_STEP], capacity, "%" PRIu64, step_samples);
}
