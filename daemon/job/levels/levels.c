/* The levels job: a sound level meter's readings over a span of sound, in rows. It settles what the
 * report holds, and joins three parts: level_metering.c makes totals from the sound, or
 * stored_levels.c reads them from the archive's overview; level_table.c groups them into rows; and
 * a level_writer gives those their format. */
#include "analysis/meter/meter.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/macros.h"
#include "base/text.h"
#include "job/levels/level_metering.h"
#include "job/levels/level_sections.h"
#include "job/levels/stored_levels.h"

#define DEFAULT_SPAN_S 10

/* The Slow detector starts from this much sound, even if the span is shorter. */
#define SLOW_START_S 1.0

/* Times are counted in 64 bits of nanoseconds, which last for 292 years. */
#define LATEST_TIME_S 9e9

enum levels_format { LEVELS_JSON, LEVELS_CSV, LEVELS_PNG };

struct levels_options {
    struct span_options span;
    int64_t interval_ns;
    bool has_thirds, has_loudness;
    enum levels_format format;
};

static struct level_writer *(*const open_writer[])(const struct level_report *report,
                                                   spectrad_error *error) = {
    [LEVELS_JSON] = level_json_open,
    [LEVELS_CSV] = level_csv_open,
    [LEVELS_PNG] = level_figure_open,
};

/* Fills in all but what only the sound or the overview knows. */
static struct level_report begin_report(const struct job_run *run,
                                        const struct levels_options *options,
                                        const struct analysis_spec *spec, struct period span)
{
    struct level_report report = {
        .run = run,
        .spec = spec,
        .unit = analysis_spec_level_unit(spec),
        .span = span,
        .interval_ns = options->interval_ns,
        .third_count = options->has_thirds ? third_count_at(spec->signal.rate_hz) : 0,
        .has_thirds = options->has_thirds,
        .has_loudness = options->has_loudness,
        .has_day_levels = options->interval_ns == NS_PER_DAY,
    };
    if (options->format == LEVELS_PNG && !report.interval_ns)
        report.interval_ns = level_figure_choose_interval(&report);
    return report;
}

static void clear_report(struct level_report *report)
{
    json_decref(report->span_json);
}

/* The rows themselves take no memory, but their text must fit the room for answers. */
static bool check_size(const struct level_report *report, double seconds, spectrad_error *error)
{
    enum { BYTES_PER_VALUE = 8, BYTES_PER_NAME = 9 };
    const struct job_run *run = report->run;
    double rows = report->interval_ns ? ceil(seconds * NS_PER_S / (double)report->interval_ns) : 1;
    double lines = rows * report->spec->layout.rows;
    double values = lines * (READING_COUNT + report->third_count);
    double bytes = values * BYTES_PER_VALUE + lines * READING_COUNT * BYTES_PER_NAME;
    bool has_room = !run->max_output_bytes || bytes <= (double)run->max_output_bytes;
    return (has_room && (!run->max_pixels || values <= (double)run->max_pixels)) ||
           fail(error, SPECTRAD_ERROR_LIMIT,
                "%.0f rows with %.0f values are more than limits.pixels allows; ask for a longer "
                "interval, a shorter span or fewer channels",
                rows, values);
}

/* Where the totals come from. One of these is set. */
struct totals_origin {
    struct recording *recording;
    const struct level_sections *sections;
    const struct stored_levels *stored;
};

static bool fill_table(struct totals_origin origin, const struct level_report *report,
                       struct level_table *table, spectrad_error *error)
{
    if (origin.recording)
        return level_metering_run(report, origin.recording, table, error);
    return origin.sections ? level_sections_run(origin.sections, report, table, error)
                           : stored_levels_run(origin.stored, report, table, error);
}

static bool write_report(const struct level_report *report, enum levels_format format,
                         struct totals_origin origin, struct job_result *result,
                         spectrad_error *error)
{
    if (!report->span_json)
        return fail_memory(error);
    if (format == LEVELS_PNG && !level_figure_check(report, error)) {
        result->blames_options = true;
        return false;
    }
    uint64_t bytes = level_table_bytes(report) + level_metering_bytes(report) +
                     (origin.stored ? stored_levels_bytes(report) : 0);
    if ((format != LEVELS_PNG && !check_size(report, result->extent.seconds, error)) ||
        !job_reserve(report->run, bytes, error))
        return false;
    CLEANUP(level_writer_close) struct level_writer *writer = open_writer[format](report, error);
    if (!writer)
        return false;
    result->content_type = writer->content_type;
    CLEANUP(level_table_destroy) struct level_table *table = level_table_create(writer, error);
    return table && fill_table(origin, report, table, error) && level_table_finish(table, error);
}

/* ---- From sound ---- */

static bool answer_from_sound(const struct job *job, struct recording *recording,
                              spectrad_error *error)
{
    const struct levels_options *options = job_options(job);
    const struct reader *reader = recording->reader;
    CLEANUP(analysis_spec_clear) struct analysis_spec spec = {0};
    if (!recording_resolve_channels(recording, job_analysis(job), &spec, error))
        return false;
    if (options->has_loudness && !loudness_check(&spec, error)) {
        recording->result->blames_options = true;
        return false;
    }
    double start_s = reader_time(reader, recording->span.first);
    double end_s = reader_time(reader, recording->span.end);
    if (end_s > LATEST_TIME_S)
        return fail(error, SPECTRAD_ERROR_LIMIT,
                    "the span ends at %.6g s, but levels reach only to %g s; check the rate", end_s,
                    LATEST_TIME_S);
    recording_note_start(recording, recording->span.first, 0);
    struct period span = {llround(start_s * NS_PER_S), llround(end_s * NS_PER_S)};
    CLEANUP(clear_report)
    struct level_report report = begin_report(recording->run, options, &spec, span);
    report.name = reader->name;
    report.span_json = recording_span_json(recording);
    report.has_clock = reader->has_clock;
    report.is_demo = reader->is_demo;
    report.zone = recording_time_zone(recording);
    return write_report(&report, options->format, (struct totals_origin){.recording = recording},
                        recording->result, error);
}

static bool answer_from_sections(const struct job *job, const struct recording *first,
                                 spectrad_error *error)
{
    const struct levels_options *options = job_options(job);
    CLEANUP(level_sections_clear)
    struct level_sections sections = {
        .run = first->run,
        .asked = first->asked,
        .analysis = job_analysis(job),
        .result = first->result,
    };
    if (!level_sections_survey(&sections, error))
        return false;
    CLEANUP(clear_report)
    struct level_report report = begin_report(first->run, options, &sections.spec, sections.span);
    report.name = first->reader->name;
    report.span_json = span_json(&sections.extent, json_incref(sections.gaps));
    report.has_clock = true;
    report.zone = recording_time_zone(first);
    return write_report(&report, options->format, (struct totals_origin){.sections = &sections},
                        first->result, error);
}

static bool answer_from_recording(const struct job *job, struct recording *recording,
                                  spectrad_error *error)
{
    return recording->reader->change_s != 0 ? answer_from_sections(job, recording, error)
                                            : answer_from_sound(job, recording, error);
}

/* ---- From the overview ---- */

static bool answer_from_overview(const struct job *job, struct stored_span *span,
                                 const struct span_options *asked, spectrad_error *error)
{
    const struct levels_options *options = job_options(job);
    CLEANUP(stored_levels_clear) struct stored_levels stored = {0};
    if (!stored_span_resolve(span, NAMED_CHANNEL_OPTIONS, job_analysis(job), false, error) ||
        !stored_levels_open(&stored, span, asked, job_analysis(job), error))
        return false;
    CLEANUP(clear_report)
    struct level_report report = begin_report(span->run, options, &span->spec, stored.covered);
    report.name = span->source->name;
    report.span_json = span_json(&span->result->extent, json_incref(stored.gaps));
    report.has_clock = true;
    report.zone = span->source->time_zone;
    if (report.interval_ns) /* a figure may have chosen a shorter one */
        report.interval_ns = MAX(report.interval_ns, span->finest_step_s * NS_PER_S);
    return write_report(&report, options->format, (struct totals_origin){.stored = &stored},
                        span->result, error);
}

/* Why the overview cannot answer, or NULL if it can. */
static const char *find_obstacle(const struct job *job, const struct stored_span *span)
{
    const struct levels_options *options = job_options(job);
    struct analysis_options analysis =
        analysis_options_combine(span->source->analysis, job_analysis(job));
    if (options->span.from.form != MOMENT_UNSET && stored_span_has_expired(span))
        return "from reaches back to overview that has expired, so give a later one";
    if (span->survey.is_empty)
        return "the overview has no whole step with sound in the span";
    if (options->has_loudness)
        return "the overview has no loudness, so leave that out";
    if (channel_choice_mixes(&analysis.select))
        return "the overview has no mix or side, so select channels";
    if (options->interval_ns % (span->finest_step_s * NS_PER_S) == 0)
        return NULL;
    return span->finest_step_s == 1
               ? "the overview's steps are seconds, so give an interval of whole seconds"
               : "the overview's steps are minutes there, so give an interval of whole minutes";
}

/* The overview may know of earlier sound that the recording does not, since that has expired or is
 * private. A reading of the rest would seem to cover the whole span. */
static bool check_start_is_kept(const struct recording *recording, const struct stored_span *span,
                                spectrad_error *error)
{
    double known_s = INFINITY;
    if (stored_span_has_expired(span))
        known_s = fmax(span->times.from_s, seconds_from_ns(span->extent.expired.start_ns));
    else if (!span->survey.is_empty)
        known_s = (double)(span->survey.from_s + span->finest_step_s);
    double start_s = reader_time(recording->reader, recording->sound.spans[0].first);
    return recording->asked->from.form == MOMENT_UNSET || start_s <= known_s + FORGIVEN_EDGE_S ||
           recording_refuse_span(recording, "the sound at from is not kept", error);
}

static bool answer_from_archive(const struct job *job, const struct job_run *run,
                                const struct span_options *asked, struct job_result *result,
                                spectrad_error *error)
{
    CLEANUP(stored_span_clear) struct stored_span span = {0};
    bool lags;
    if (!stored_span_open(&span, run, asked, DEFAULT_SPAN_S, result, error) ||
        !stored_span_cut(&span, ROUND_INWARDS, error) || !stored_levels_lag(&span, &lags, error))
        return false;
    const char *obstacle = lags ? "the overview is still being made" : find_obstacle(job, &span);
    if (!obstacle)
        return answer_from_overview(job, &span, asked, error);

    CLEANUP(recording_close)
    struct recording *recording = recording_open(run, asked, DEFAULT_SPAN_S, result, error);
    if (recording && check_start_is_kept(recording, &span, error))
        return answer_from_recording(job, recording, error);
    if (!result->is_not_kept || (span.extent.is_empty && !stored_span_has_expired(&span)))
        return false;
    char reason[sizeof error->message] = "";
    text_append(reason, sizeof reason, "%s; and %s", error->message, obstacle);
    return stored_span_refuse(&span, reason, error);
}

/* ---- The job and its options ---- */

/* What the memory can answer never waits for the disk. */
static bool needs_archive(const struct job_run *run, const struct span_options *asked, bool *needs,
                          spectrad_error *error)
{
    *needs = run->archive && asked->rate_hz == 0;
    if (!*needs || folder_of_run(run))
        return true;
    struct span_times times;
    CLEANUP(reader_close) struct reader *ring = reader_open_source(run->source, false, error);
    if (!ring || !span_times_find(&times, run, asked, DEFAULT_SPAN_S, error))
        return false;
    /* An earlier run's sound can lie after now, if it outran the clock or the clock was set. */
    *needs = ring->kept.first == ring->kept.end || times.to_s > times.now_s + FORGIVEN_EDGE_S ||
             reader_position_at(ring, times.from_s) < (double)ring->kept.first;
    return true;
}

static bool run_levels(const struct job *job, const struct job_run *run, struct job_result *result,
                       spectrad_error *error)
{
    const struct levels_options *options = job_options(job);
    struct span_options span = options->span;
    span.must_be_kept = true;
    span.margin_before_s = METER_LEAD_IN_S;
    span.margin_after_s = MAX(METER_LEAD_OUT_S, SLOW_START_S);
    span.stops_at_change = folder_of_run(run) && !options->has_loudness; /* it cannot be summed */
    bool is_stored;
    if (!needs_archive(run, &span, &is_stored, error))
        return false;
    if (is_stored)
        return answer_from_archive(job, run, &span, result, error);
    CLEANUP(recording_close)
    struct recording *recording = recording_open(run, &span, DEFAULT_SPAN_S, result, error);
    return recording && answer_from_recording(job, recording, error);
}

static const char *const format_words[] = {"json", "csv", "png", NULL};

#define MEMBER(name) offsetof(struct levels_options, name)

static const struct option_row rows[] = {
    {"interval", &option_duration, MEMBER(interval_ns), .unset = "one row, or what suits a figure",
     .help = "The length of a row; rows count from local midnight, or from a file's start",
     .minimum = 100e6, .maximum = 366 * 86400e9},
    {"thirds", &option_flag, MEMBER(has_thirds), "false",
     .help = "Add unweighted third-octave levels"},
    {"loudness", &option_flag, MEMBER(has_loudness), "false",
     .help = "Add the loudness, its range and the true peak of all selected channels (EBU R 128)"},
    {"format", &option_word, MEMBER(format), "json", .help = "The kind of answer",
     .words = format_words},
};
static const struct option_table table = {rows, COUNT_OF(rows)};

static const struct job_operation operation = {
    .name = "levels",
    .summary = "the readings of a sound level meter",
    .tables = {&table},
};

const struct job_kind levels_jobs = {
    .name = "levels",
    .operations = &operation,
    .operation_count = 1,
    .common = &span_table,
    .options_size = sizeof(struct levels_options),
    .takes_analysis = true,
    .analysis_subset = NAMED_CHANNEL_OPTIONS,
    .takes_source = true,
    .run = run_levels,
};
