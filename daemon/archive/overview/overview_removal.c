/* Thinning, erasing and expiry of the overview. They work in short transactions, between which the
 * writer gets its turn, and each one gives its pages back to the file system. */
#include "archive/overview/overview_state.h"

#include "archive/overview/overview_stretches.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

#include <glib.h>

enum {
    ROWS_AT_ONCE = 8192,
    ROUTINE_INTERVAL_S = 300,
    MINUTES_THINNED_FOR_ROOM = 5,
    MINUTES_ERASED_FOR_ROOM = 15,
    READER_WAIT_MS = 2000,
    READER_POLL_MS = 20,
};

enum purpose { AS_ASKED, AS_ROUTINE, FOR_ROOM };

/* ---- Changing a month ---- */

static bool remove_month(struct overview *overview, struct month **month, spectrad_error *error)
{
    g_autofree char *path = month_path(overview->source, (*month)->number);
    if (*month == overview->current)
        overview_close_current(overview);
    month_close(month);
    return database_remove(source_archive_owner(overview->source), path, error);
}

/* The month being written may keep some free pages, which it will soon use: giving them back moves
 * as many others, and so would double what a card has to write. */
static bool shrink(struct month *month, bool may_keep_some, spectrad_error *error)
{
    int64_t free_pages, pages;
    if (!database_number(month->database, "PRAGMA freelist_count", &free_pages, error) ||
        !database_number(month->database, "PRAGMA page_count", &pages, error))
        return false;
    if (free_pages <= (may_keep_some ? pages / 64 : 0))
        return true;
    /* If a reader is in the way, a later checkpoint shrinks the file. */
    return database_run(month->database, "PRAGMA incremental_vacuum", error) &&
           (database_empty_log(month->database, error) || error->code == SPECTRAD_ERROR_TIMEOUT);
}

static bool transact(struct month *month, month_work *work, void *user, bool *has_changed,
                     spectrad_error *error)
{
    int changes = sqlite3_total_changes(month->database);
    /* Some builds of SQLite write zeros over each page that is freed. */
    if (!database_run(month->database, "PRAGMA secure_delete = FAST; BEGIN IMMEDIATE", error) ||
        !work(month, user, error) || !database_run(month->database, "COMMIT", error))
        return false;
    *has_changed = sqlite3_total_changes(month->database) != changes;
    return true;
}

static bool change_month(struct overview *overview, int number, enum purpose purpose,
                         month_work *work, void *user, spectrad_error *error)
{
    static const char has_rows_sql[] =
        "SELECT EXISTS (SELECT 1 FROM stretches UNION ALL SELECT 1 FROM events)";
    spectrad_error cause;
    overview_commit_current(overview, false, NULL); /* the writer is told of a failure */
    bool is_current = overview->current && overview->current->number == number;
    CLEANUP(month_close)
    struct month *other =
        is_current ? NULL : month_open(overview->source, number, DATABASE_UPDATE, &cause);
    struct month **month = is_current ? &overview->current : &other;
    if (!*month)
        return month_is_absent(&cause) || fail_with(error, &cause);

    /* Under a reader, deleting frees nothing and makes the log grow. The room would stay short, and
     * so more and more would go. */
    if (purpose == FOR_ROOM && !database_empty_log((*month)->database, &cause))
        return (cause.code != SPECTRAD_ERROR_TIMEOUT &&
                overview_abandon(overview, month, &cause)) ||
               fail_with(error, &cause);

    bool has_changed;
    int64_t has_rows;
    if (!transact(*month, work, user, &has_changed, &cause) ||
        !database_number((*month)->database, has_rows_sql, &has_rows, &cause) ||
        (has_changed && has_rows && !shrink(*month, purpose == AS_ROUTINE && is_current, &cause)))
        return overview_abandon(overview, month, &cause) || fail_with(error, &cause);
    if (is_current && has_changed) {
        tier_writer_clear(&overview->writer);
        overview->is_unsynced = true;
    }
    return has_rows || remove_month(overview, month, error);
}

bool overview_change_month(struct overview *overview, int number, month_work *work, void *user,
                           spectrad_error *error)
{
    OVERVIEW_LOCKED(overview);
    return change_month(overview, number, AS_ASKED, work, user, error);
}

/* ---- Going through the minutes of a span ---- */

enum removal_kind { THIN, FIND_SECONDS, ERASE, EXPIRE };

struct removal {
    enum removal_kind kind;
    enum purpose purpose;
    int64_t from_s, to_s; /* whole minutes; `from_s` advances */
    int64_t most_minutes;

    const struct calibration_list *calibrations;
    int64_t minutes;       /* done so far */
    bool has_more;         /* the month needs another transaction */
    struct stretch erased; /* by the latest one */
};

static int64_t minute_down(int64_t time_s)
{
    return round_down(limit_time_s(time_s), 60);
}

static int64_t minute_up(int64_t time_s)
{
    return minute_down(limit_time_s(time_s) + 59);
}

static bool calibration_changes_within(const struct calibration_list *list, int64_t minute_s)
{
    for (size_t i = 1; i < list->count; i++) {
        int64_t from_ns = list->entries[i].from_ns;
        if (from_ns >= (minute_s + 1) * NS_PER_S && from_ns < (minute_s + 60) * NS_PER_S)
            return true;
    }
    return false;
}

static bool thin_some(struct month *month, void *user, spectrad_error *error)
{
    struct removal *removal = user;
    for (uint32_t rows = 0; rows < ROWS_AT_ONCE && removal->minutes < removal->most_minutes;) {
        struct period_cursor cursor =
            month_periods(month, TIER_SECOND, removal->from_s, removal->to_s);
        if (!month_next(month, &cursor, error))
            return !cursor.has_failed;
        int64_t minute_s = round_down(cursor.period.start_s, 60);
        removal->from_s = minute_s + 60;
        if (calibration_changes_within(removal->calibrations, minute_s))
            continue;
        if (removal->kind == FIND_SECONDS)
            removal->from_s = minute_s;
        else if (!tiers_thin_minute(month, minute_s, error))
            return false;
        removal->minutes++;
        rows += 60 * month->formats[cursor.period.format].channels;
    }
    removal->has_more = true;
    return true;
}

static bool erase_some(struct month *month, void *user, spectrad_error *error)
{
    struct removal *removal = user;
    struct period_cursor cursor = month_periods(month, TIER_MINUTE, removal->from_s, removal->to_s);
    int64_t from_s = MAX(removal->from_s, month->from_s), to_s = from_s;
    uint32_t rows = 0;
    while (!removal->has_more && month_next(month, &cursor, error)) {
        const struct stored_period *minute = &cursor.period;
        rows +=
            (minute->state == PERIOD_THINNED ? 1 : 60) * month->formats[minute->format].channels;
        removal->minutes += minute->start_s >= to_s;
        to_s = minute->start_s + 60;
        removal->has_more = rows >= ROWS_AT_ONCE || removal->minutes == removal->most_minutes;
    }
    if (cursor.has_failed || to_s == from_s)
        return !cursor.has_failed;
    removal->from_s = to_s;
    return stretches_around(month, 1000 * from_s, 1000 * to_s, &removal->erased, error) &&
           tiers_erase(month, from_s, to_s, error);
}

/* A month that goes altogether, and has no events, is deleted as a file, which is far quicker. */
static bool erase_whole(struct overview *overview, int number, struct removal *removal,
                        bool *is_done, spectrad_error *error)
{
    *is_done = false;
    if (removal->most_minutes != INT64_MAX || removal->from_s > month_start_s(number) ||
        removal->to_s < month_start_s(number + 1))
        return true;
    overview_commit_current(overview, false, NULL);
    if (overview->current && overview->current->number == number)
        overview_close_current(overview);
    /* A failure here comes again in erase_some, which deals with it. */
    CLEANUP(month_close)
    struct month *month = month_open(overview->source, number, DATABASE_UPDATE, NULL);
    int64_t has_events;
    *is_done =
        month &&
        database_number(month->database, "SELECT EXISTS (SELECT 1 FROM events)", &has_events,
                        NULL) &&
        !has_events &&
        stretches_around(month, 1000 * month->from_s, 1000 * month->to_s, &removal->erased, NULL);
    return !*is_done || remove_month(overview, &month, error);
}

static bool erase_step(struct overview *overview, int number, struct removal *removal,
                       spectrad_error *error)
{
    bool is_done;
    removal->erased = (struct stretch){0};
    if (!erase_whole(overview, number, removal, &is_done, error) ||
        (!is_done && !change_month(overview, number, removal->purpose, erase_some, removal, error)))
        return false;
    return removal->kind != EXPIRE ||
           ledger_note_expiry(overview, removal->erased.from_ms, removal->erased.to_ms, error);
}

/* `thinned_to_s` spares each call from opening all the months that have long been thinned. */
static bool thin_step(struct overview *overview, int number, struct removal *removal,
                      spectrad_error *error)
{
    removal->from_s = MAX(removal->from_s, overview->thinned_to_s);
    int64_t end_s = MIN(removal->to_s, month_start_s(number + 1));
    bool starts_at_oldest = removal->from_s == MAX(overview->thinned_to_s, minute_down(INT64_MIN));
    if (removal->from_s >= end_s)
        return true;
    removal->calibrations = &overview->ledger.calibrations;
    if (!change_month(overview, number, removal->purpose, thin_some, removal, error))
        return false;
    if (!removal->has_more)
        removal->from_s = end_s;
    if (starts_at_oldest)
        overview->thinned_to_s = removal->from_s;
    return true;
}

static bool step(struct overview *overview, int number, struct removal *removal,
                 spectrad_error *error)
{
    OVERVIEW_LOCKED(overview);
    removal->has_more = false;
    /* A month that goes may have the last copy of the ledger. */
    if (!ledger_load(overview, error))
        return false;
    return removal->kind == ERASE || removal->kind == EXPIRE
               ? erase_step(overview, number, removal, error)
               : thin_step(overview, number, removal, error);
}

static bool run(struct overview *overview, struct removal *removal, spectrad_error *error)
{
    CLEANUP(month_list_clear) struct month_list months = {0};
    if (!month_list_read(overview->source, &months, error))
        return false;
    for (size_t i = 0; i < months.count; i++) {
        int number = months.numbers[i];
        removal->has_more =
            month_start_s(number) < removal->to_s && month_start_s(number + 1) > removal->from_s;
        while (removal->has_more && removal->from_s < removal->to_s &&
               removal->minutes < removal->most_minutes)
            if (!step(overview, number, removal, error))
                return false;
    }
    return true;
}

/* For the whole minutes in a span. */
static struct removal removal_of(enum removal_kind kind, int64_t from_s, int64_t to_s,
                                 int64_t most_minutes)
{
    return (struct removal){.kind = kind,
                            .from_s = minute_up(from_s),
                            .to_s = minute_down(to_s),
                            .most_minutes = most_minutes};
}

bool overview_erase(struct overview *overview, int64_t from_s, int64_t to_s, spectrad_error *error)
{
    struct removal removal = removal_of(ERASE, minute_down(from_s), minute_up(to_s), INT64_MAX);
    return from_s >= to_s || run(overview, &removal, error);
}

bool overview_set_aside(struct overview *overview, spectrad_error *error)
{
    OVERVIEW_LOCKED(overview);
    CLEANUP(month_list_clear) struct month_list months = {0};
    if (!ledger_load(overview, error) || !overview_commit_current(overview, true, error) ||
        !month_list_read(overview->source, &months, error))
        return false;
    overview_close_current(overview);
    for (size_t i = 0; i < months.count; i++) {
        g_autofree char *path = month_path(overview->source, months.numbers[i]);
        g_autofree char *aside =
            database_rename(source_archive_owner(overview->source), path, "earlier", error);
        if (!aside)
            return false;
    }
    return true;
}

bool overview_expire(struct overview *overview, int64_t from_s, int64_t to_s, spectrad_error *error)
{
    struct removal removal = removal_of(EXPIRE, from_s, to_s, INT64_MAX);
    return run(overview, &removal, error);
}

bool overview_thin(struct overview *overview, int64_t from_s, int64_t to_s, spectrad_error *error)
{
    struct removal removal = removal_of(THIN, from_s, to_s, INT64_MAX);
    return run(overview, &removal, error);
}

/* The daemon's own reads are short, so it waits for a reader, and meanwhile the writer goes on. */
static bool make_room(struct overview *overview, enum removal_kind kind, int64_t minutes,
                      bool *has_freed, spectrad_error *error)
{
    struct removal removal = removal_of(kind, INT64_MIN, INT64_MAX, minutes);
    removal.purpose = FOR_ROOM;
    *has_freed = false;
    spectrad_error cause;
    for (int waited_ms = 0; !run(overview, &removal, &cause); waited_ms += READER_POLL_MS) {
        if (cause.code != SPECTRAD_ERROR_TIMEOUT || waited_ms >= READER_WAIT_MS)
            return fail_with(error, &cause);
        g_usleep(READER_POLL_MS * 1000UL);
    }
    *has_freed = removal.minutes > 0;
    return true;
}

bool overview_free_seconds(struct overview *overview, bool *has_freed, spectrad_error *error)
{
    return make_room(overview, THIN, MINUTES_THINNED_FOR_ROOM, has_freed, error);
}

bool overview_free_minutes(struct overview *overview, bool *has_freed, spectrad_error *error)
{
    return make_room(overview, EXPIRE, MINUTES_ERASED_FOR_ROOM, has_freed, error);
}

bool overview_oldest_seconds(struct overview *overview, int64_t *start_s, spectrad_error *error)
{
    struct removal removal = removal_of(FIND_SECONDS, INT64_MIN, INT64_MAX, 1);
    bool ok = run(overview, &removal, error);
    *start_s = removal.minutes > 0 ? removal.from_s : INT64_MAX;
    return ok;
}

/* It counts from what is being written, and not from the newest second: one wrong date in the
 * future must not turn all that follows into minutes. */
static struct removal take_routine_work(struct overview *overview)
{
    OVERVIEW_LOCKED(overview);
    int64_t written = overview->seconds_since_thinning;
    if (written < ROUTINE_INTERVAL_S)
        return (struct removal){0};
    overview->seconds_since_thinning = 0;
    struct removal removal = removal_of(
        THIN, INT64_MIN, overview->written_s - OVERVIEW_SECONDS_KEPT_S, 2 * written / 60);
    removal.purpose = AS_ROUTINE;
    return removal;
}

void overview_thin_routinely(struct overview *overview)
{
    static struct log_throttle throttle;
    struct removal removal = take_routine_work(overview);
    spectrad_error error;
    if (removal.most_minutes > 0 && !run(overview, &removal, &error))
        log_throttled(&throttle, LOG_LEVEL_WARNING, "cannot turn old seconds into minutes: %s",
                      error.message);
}
