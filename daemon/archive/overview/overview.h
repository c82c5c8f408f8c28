/* A source's overview on disk: each channel's spectrum and meter readings for every second or
 * minute, its events, and its dated calibrations. docs/archive-format.md describes the files.
 *
 * Times that end in `_s` are whole Unix seconds, and a span leaves out its end. Every call may wait
 * for the disk, unless it says otherwise. A damaged month is set aside and logged, and then counts
 * as empty; a month of a newer format is not read, and writing to it fails. */
#pragma once

#include "analysis/calibration.h"
#include "analysis/event.h"
#include "analysis/meter/totals.h"
#include "analysis/overview_spec.h"
#include "archive/archive.h"
#include "base/calendar.h"

#include <glib.h>

/* For so long the overview has seconds. Before that it has minutes. */
#define OVERVIEW_SECONDS_KEPT_S INT64_C(604800)

/* Thread-safety: any thread may call. Changes take turns, and reads run beside them. */
struct overview;

/* It lasts as long as the archive. This touches no disk. */
struct overview *overview_of(struct source_archive *source);

/* ---- Writing ---- */

/* One channel in one second, with the correction but no calibration. */
struct overview_channel {
    float largest_db[OVERVIEW_BANDS]; /* of its frames, in `dbfs` */
    float mean_db[OVERVIEW_BANDS];    /* of their powers, in `psd` */
    struct meter_totals totals;
    struct level_histogram histogram;
};

/* The sound in one second of the clock, or in a part of one. */
struct overview_second {
    int64_t start_s;
    uint32_t from_ms, to_ms; /* where in the second the sound lies: 0 and 1000 for all of it */
    double seconds;          /* of sound */
    uint32_t frames;         /* in the spectra; with none, they are not looked at */
    double rate_hz;
    uint32_t channel_count;
    const struct overview_channel *channels;
};

/* Seconds may come in any order. One that overlaps stored sound is left out, and parts of a second
 * that do not overlap add up. Nothing is stored until overview_commit; a failure loses all that
 * was written since the last one. Seconds that lie OVERVIEW_SECONDS_KEPT_S before those written
 * become minutes, but only twice as fast as new ones come, in case the clock has jumped. This
 * claims its own room in the archive; reporting a failure is left to the caller. */
bool overview_write(struct overview *overview, const struct overview_second *second,
                    spectrad_error *error);

/* Makes what was written visible to reads, and safe from a crash of the daemon. Call it after each
 * live second. Every few seconds it also syncs. */
bool overview_commit(struct overview *overview, spectrad_error *error);

/* For writing in bulk, from any number of threads. A batch gathers seconds, and writes and commits
 * them in one turn, so that threads do not jump between each other's times, nor lose each other's
 * seconds in a failure. Thread-safety: one thread at a time. */
struct overview_batch;

struct overview_batch *overview_batch_create(struct overview *overview);
void overview_batch_destroy(struct overview_batch **batch);

/* Copies the second, and flushes the batch when it is full. A failure empties it. */
bool overview_batch_add(struct overview_batch *batch, const struct overview_second *second,
                        spectrad_error *error);
bool overview_batch_flush(struct overview_batch *batch, spectrad_error *error);

/* Commits, makes all safe from a power cut, and closes the files until the next write. Call it
 * when writing pauses, and before noting elsewhere that some time is done. */
bool overview_flush(struct overview *overview, spectrad_error *error);

/* ---- Removing. Each of these commits, and gives the space back to the file system. ---- */

/* Removes the spectra and levels of every minute that the span touches, so that it can be written
 * again. INT64_MIN and INT64_MAX leave an end open. */
bool overview_erase(struct overview *overview, int64_t from_s, int64_t to_s, spectrad_error *error);

/* Empties the overview and deletes nothing: each month is renamed to MONTH.db.earlier-N. */
bool overview_set_aside(struct overview *overview, spectrad_error *error);

/* While a folder is read again under new settings, the time from which its overview may still be
 * that of the old ones; else INT64_MAX. It is not stored, and neither call waits. */
void overview_set_outdated(struct overview *overview, int64_t from_ns);
int64_t overview_outdated_from(const struct overview *overview);

/* Removes the events that begin in the span. Their ids are not used again. */
bool overview_erase_events(struct overview *overview, double from_s, double to_s,
                           spectrad_error *error);

/* Turns seconds into minutes, for the whole minutes in the span. A minute in which the calibration
 * changes keeps its seconds, since one gain would be wrong for a part of it. */
bool overview_thin(struct overview *overview, int64_t from_s, int64_t to_s, spectrad_error *error);

/* Removes the spectra and levels of the whole minutes in the span. */
bool overview_expire(struct overview *overview, int64_t from_s, int64_t to_s,
                     spectrad_error *error);

/* Removes the events that ended in the span, if the longer of `keep_s` and their own keep has
 * passed from their end to `now_s`. */
bool overview_expire_events(struct overview *overview, int64_t from_s, int64_t to_s, int64_t now_s,
                            int64_t keep_s, spectrad_error *error);

/* One step of making room: thins the oldest 5 minutes that have seconds, or removes the oldest 15
 * minutes. `*has_freed` is false if there were none. TIMEOUT if a reader keeps their file from
 * shrinking. */
bool overview_free_seconds(struct overview *overview, bool *has_freed, spectrad_error *error);
bool overview_free_minutes(struct overview *overview, bool *has_freed, spectrad_error *error);

/* The start of the minute at which overview_free_seconds would begin, or INT64_MAX. */
bool overview_oldest_seconds(struct overview *overview, int64_t *start_s, spectrad_error *error);

/* ---- Reading ---- */

struct overview_extent {
    /* From the first to the last sound that has expired or has made room; zeros for none. */
    struct period expired;

    bool is_empty;          /* if so, the rest is 0 */
    int64_t from_ns, to_ns; /* of the first and the last sound, to the millisecond */
    double rate_hz;         /* of the last sound */
    uint32_t channel_count; /* likewise */
};

bool overview_extent(struct overview *overview, struct overview_extent *extent,
                     spectrad_error *error);

/* What a span holds. The times are those of whole seconds or minutes that touch it. */
struct overview_survey {
    bool is_empty;          /* if so, the rest is 0 */
    int64_t from_s, to_s;   /* around its sound */
    int64_t minutes_to_s;   /* the end of the last minute that has no seconds, or INT64_MIN */
    double rate_hz;         /* of its last sound */
    uint32_t channel_count; /* likewise */
};

/* Reads for one request. It keeps a month open, so go forwards in time, and close it soon.
 * Thread-safety: one thread at a time. */
struct overview_reader;

/* What is read is on the scale of the dated calibrations, or of `calibration` if that is not NULL
 * (one with a count of 0 gives the stored values). It must outlive the reader. */
struct overview_reader *overview_reader_open(struct overview *overview,
                                             const struct calibration *calibration,
                                             spectrad_error *error);
void overview_reader_close(struct overview_reader **reader);

bool overview_survey(struct overview_reader *reader, int64_t from_s, int64_t to_s,
                     struct overview_survey *survey, spectrad_error *error);

/* The first `capacity` times without sound in the span, those at its ends too, in order. */
bool overview_list_gaps(struct overview_reader *reader, int64_t from_s, int64_t to_s,
                        struct period *gaps, size_t capacity, size_t *count, spectrad_error *error);

/* A column or a row. A minute without seconds counts, whole, for the span that holds its start.
 * Any span is cheap, and cheapest if its ends are multiples of a long step: 15 s, a minute,
 * 15 minutes, 3 hours or a day are kept ready, and each costs a few microseconds to read. */
struct overview_span {
    int64_t from_s, to_s;
    const uint32_t *channels; /* counted from 0; one that the sound lacked has no sound */
    uint32_t channel_count;
};

enum overview_merge { OVERVIEW_LARGEST, OVERVIEW_MEAN };

/* Fills `values_db[channel][band]` in the bands of `rate_hz`, with NaN where nothing was measured.
 * `*seconds` is the sound in the span. */
bool overview_read_spectra(struct overview_reader *reader, const struct overview_span *span,
                           enum overview_merge merge, double rate_hz, float *values_db,
                           double *seconds, spectrad_error *error);

/* Adds the span to `totals[channel]`, and to `histograms[channel]` unless that is NULL. Seconds
 * have histograms too, so percentiles hold for any span. A third that only some of the sound had,
 * for its rate, is scaled so that it reads as the level of that sound. */
bool overview_read_levels(struct overview_reader *reader, const struct overview_span *span,
                          struct meter_totals *totals, struct level_histogram *histograms,
                          spectrad_error *error);

/* ---- Events. A change commits; a later overview_commit or overview_flush syncs it. ---- */

/* Stores an event, or its new level and end. It belongs to the month of its start, which must not
 * change. `keep_s` is its rule's `keep`. While it is open, `end_s` may tell how far it has
 * come: a crash then ends it no earlier, even if the source stores no seconds. */
bool overview_put_event(struct overview *overview, const struct event *event, int64_t keep_s,
                        spectrad_error *error);

/* The same for events in bulk: nothing is stored until overview_commit. */
bool overview_write_event(struct overview *overview, const struct event *event, int64_t keep_s,
                          spectrad_error *error);

/* Ends the events that a crash left open, at the last stored second. Call it before the first
 * overview_write of a run, and before showing events. Once it has succeeded, it does nothing. */
bool overview_end_open_events(struct overview *overview, spectrad_error *error);

/* No id that was ever stored or reserved here is higher than this one, whatever has expired or was
 * damaged since. Ids are reserved by the hundred, so most calls to reserve one touch no disk. */
bool overview_last_event_id(struct overview *overview, uint64_t *id, spectrad_error *error);
bool overview_reserve_event_id(struct overview *overview, uint64_t id, spectrad_error *error);

/* The matching events in order of their starts, each with `source` as its source; that of the query
 * is not looked at. Free `*events` with free(). The rules' names last as long as the process. */
bool overview_find_events(struct overview *overview, const char *source,
                          const struct event_query *query, struct event **events, size_t *count,
                          spectrad_error *error);

struct event_count {
    const char *rule; /* it lasts as long as the process */
    uint32_t channel;
    uint64_t count;
};

/* Replaces the contents of `counts`, an array of struct event_count, with those of each month. */
bool overview_count_events(struct overview *overview, GArray *counts, spectrad_error *error);

/* ---- Calibrations ---- */

struct dated_calibration {
    int64_t from_ns; /* the first also covers all earlier time */
    struct calibration calibration;
    char *unit;
};

struct calibration_list {
    struct dated_calibration *entries; /* in order of time */
    size_t count;
};

/* Notes the calibration that holds from this time on, unless it already does. "None" is noted only
 * after another, so the first real calibration covers the time before it. Call it before each
 * second, in case the clock has jumped: it touches the disk only for a change. */
bool overview_note_calibration(struct overview *overview, int64_t from_ns,
                               const struct calibration *calibration, const char *unit,
                               spectrad_error *error);

/* Whether the list has been loaded from the disk. This never waits. */
bool overview_knows_calibrations(struct overview *overview);

/* Gives a copy. It waits only if the list has yet to be loaded. */
bool overview_calibrations(struct overview *overview, struct calibration_list *list,
                           spectrad_error *error);
void calibration_list_clear(struct calibration_list *list);

/* NULL if the list is empty. */
const struct dated_calibration *calibration_list_at(const struct calibration_list *list,
                                                    int64_t time_ns);
