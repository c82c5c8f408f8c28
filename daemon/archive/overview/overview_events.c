/* A source's events on disk. Each lies in the month of its start. */
#include "archive/overview/overview_state.h"

#include "base/clock.h"
#include "base/text.h"

#include <glib.h>

static int month_of_time(double time_s)
{
    return month_of((int64_t)floor(CLAMP(time_s, -FARTHEST_TIME_S, FARTHEST_TIME_S)));
}

/* ---- Storing ---- */

struct kept_event {
    const struct event *event;
    int64_t keep_s;
};

static bool put_event(struct month *month, void *user, spectrad_error *error)
{
    const struct kept_event *kept = user;
    const struct event *event = kept->event;
    CLEANUP(statement_close)
    sqlite3_stmt *insert = database_prepare(
        month->database, "REPLACE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)", error);
    if (!insert)
        return false;
    sqlite3_bind_int64(insert, 1, (int64_t)event->id);
    sqlite3_bind_text(insert, 2, event->rule, -1, SQLITE_STATIC);
    sqlite3_bind_int64(insert, 3, event->channel);
    sqlite3_bind_double(insert, 4, event->start_s);
    if (event->has_ended)
        sqlite3_bind_double(insert, 5, event->end_s);
    sqlite3_bind_double(insert, 6, event->level_db);
    sqlite3_bind_int64(insert, 7, kept->keep_s);
    sqlite3_bind_double(insert, 8, fmax(event->start_s, event->end_s));
    return statement_run(insert, error);
}

bool overview_write_event(struct overview *overview, const struct event *event, int64_t keep_s,
                          spectrad_error *error)
{
    enum { EVENT_BYTES = 256 };
    if (!archive_claim(overview->source, ARCHIVE_OVERVIEW, EVENT_BYTES, error) ||
        !overview_reserve_event_id(overview, event->id, error))
        return false;
    OVERVIEW_LOCKED(overview);
    struct kept_event kept = {event, keep_s};
    return overview_write_month(overview, month_of_time(event->start_s), put_event, &kept, error);
}

bool overview_put_event(struct overview *overview, const struct event *event, int64_t keep_s,
                        spectrad_error *error)
{
    if (!overview_write_event(overview, event, keep_s, error))
        return false;
    OVERVIEW_LOCKED(overview);
    /* While seconds are being written, a sync is never far off. */
    return overview_commit_current(overview, !overview->writer.has_written, error);
}

/* ---- Changing many ---- */

struct event_change {
    const char *sql;
    double values[4]; /* for as many parameters as it has */
};

static bool change_events(struct month *month, void *user, spectrad_error *error)
{
    const struct event_change *change = user;
    CLEANUP(statement_close)
    sqlite3_stmt *statement = database_prepare(month->database, change->sql, error);
    if (!statement)
        return false;
    for (int i = 0; i < sqlite3_bind_parameter_count(statement); i++)
        sqlite3_bind_double(statement, i + 1, change->values[i]);
    return statement_run(statement, error);
}

/* In the months that the span touches. */
static bool change_months(struct overview *overview, double from_s, double to_s,
                          struct event_change *change, spectrad_error *error)
{
    CLEANUP(month_list_clear) struct month_list months = {0};
    if (!month_list_read(overview->source, &months, error))
        return false;
    for (size_t i = 0; i < months.count; i++) {
        int number = months.numbers[i];
        if (number >= month_of_time(from_s) && number <= month_of_time(to_s) &&
            !overview_change_month(overview, number, change_events, change, error))
            return false;
    }
    return true;
}

bool overview_erase_events(struct overview *overview, double from_s, double to_s,
                           spectrad_error *error)
{
    struct event_change change = {"DELETE FROM events WHERE start_time >= ? AND start_time < ?",
                                  {from_s, to_s}};
    return change_months(overview, from_s, to_s, &change, error);
}

bool overview_expire_events(struct overview *overview, int64_t from_s, int64_t to_s, int64_t now_s,
                            int64_t keep_s, spectrad_error *error)
{
    double last_s = (double)now_s - (double)keep_s;
    struct event_change change = {"DELETE FROM events WHERE end_time >= ?1 AND end_time < ?2"
                                  " AND end_time <= ?3 AND end_time + keep <= ?4",
                                  {(double)from_s, (double)to_s, last_s, (double)now_s}};
    return change_months(overview, -INFINITY, fmin((double)to_s, last_s), &change, error);
}

static bool end_open_events(struct overview *overview, spectrad_error *error)
{
    /* Sound from far in the future was stored under a wrong clock. */
    int64_t tomorrow_s = (unix_ns() + NS_PER_DAY) / NS_PER_S;
    struct overview_survey past, all;
    CLEANUP(overview_reader_close)
    struct overview_reader *reader = overview_reader_open(overview, NULL, error);
    if (!reader || !overview_survey(reader, INT64_MIN, tomorrow_s, &past, error) ||
        !overview_survey(reader, INT64_MIN, INT64_MAX, &all, error))
        return false;
    overview_reader_close(&reader);
    struct event_change change = {
        "UPDATE events SET end_time = max(last_seen, CASE WHEN start_time < ? THEN ? ELSE ? END)"
        " WHERE end_time IS NULL",
        {(double)tomorrow_s, past.is_empty ? -INFINITY : (double)past.to_s,
         all.is_empty ? -INFINITY : (double)all.to_s}};
    return change_months(overview, -INFINITY, INFINITY, &change, error);
}

bool overview_end_open_events(struct overview *overview, spectrad_error *error)
{
    pthread_mutex_lock(&overview->open_events_lock);
    bool is_done = overview->has_ended_open_events || end_open_events(overview, error);
    overview->has_ended_open_events = is_done;
    pthread_mutex_unlock(&overview->open_events_lock);
    return is_done;
}

/* ---- Finding ---- */

struct search {
    const char *source;
    const struct event_query *query;
    GArray *found; /* of struct event */
};

/* NULL if the row is damaged. */
static const char *column_rule(sqlite3_stmt *query, int column)
{
    const char *rule = (const char *)sqlite3_column_text(query, column);
    return rule && text_is_utf8(rule) ? g_intern_string(rule) : NULL;
}

static bool find_events(struct month *month, void *user, spectrad_error *error)
{
    /* The first takes the newest that begin in the span from one index, and stops. The second takes
     * those that reach into it from the other, so that earlier months are not read through. */
    static const char *const queries[] = {
        "SELECT id, rule, channel, start_time, end_time, level FROM events"
        " WHERE start_time >= ?1 AND start_time < ?2 AND (?3 IS NULL OR rule = ?3)"
        " ORDER BY start_time DESC, id DESC LIMIT ?4",
        "SELECT id, rule, channel, start_time, end_time, level FROM events"
        " WHERE id IN (SELECT id FROM events WHERE end_time >= ?1"
        "              UNION ALL SELECT id FROM events WHERE end_time IS NULL)"
        " AND +start_time < min(?1, ?2) AND (?3 IS NULL OR rule = ?3)"
        " ORDER BY +start_time DESC, id DESC LIMIT ?4",
    };
    const struct search *search = user;
    const struct event_query *wanted = search->query;
    size_t count = wanted->from_s > (double)month->from_s ? 2 : 1;
    for (size_t i = 0; i < count && search->found->len < wanted->limit; i++) {
        CLEANUP(statement_close)
        sqlite3_stmt *query = database_prepare(month->database, queries[i], error);
        if (!query)
            return false;
        sqlite3_bind_double(query, 1, wanted->from_s);
        sqlite3_bind_double(query, 2, wanted->to_s);
        sqlite3_bind_text(query, 3, wanted->rule, -1, SQLITE_STATIC);
        sqlite3_bind_int64(query, 4, (int64_t)MIN(wanted->limit - search->found->len, INT32_MAX));
        int result;
        while ((result = sqlite3_step(query)) == SQLITE_ROW) {
            const char *rule = column_rule(query, 1);
            if (!rule)
                return database_fail_damaged(error);
            struct event event = {
                .id = (uint64_t)sqlite3_column_int64(query, 0),
                .rule = rule,
                .source = search->source,
                .channel = (uint32_t)sqlite3_column_int(query, 2),
                .has_ended = sqlite3_column_type(query, 4) != SQLITE_NULL,
                .start_s = sqlite3_column_double(query, 3),
                .end_s = sqlite3_column_double(query, 4),
                .level_db = sqlite3_column_double(query, 5),
            };
            g_array_append_val(search->found, event);
        }
        if (result != SQLITE_DONE)
            return database_fail(month->database, error);
    }
    return true;
}

bool overview_find_events(struct overview *overview, const char *source,
                          const struct event_query *query, struct event **events, size_t *count,
                          spectrad_error *error)
{
    *events = NULL;
    *count = 0;
    CLEANUP(month_list_clear) struct month_list months = {0};
    CLEANUP(month_close) struct month *month = NULL;
    if (!month_list_read(overview->source, &months, error))
        return false;
    g_autoptr(GArray) found = g_array_sized_new(false, false, sizeof(struct event), 1);
    struct search search = {source, query, found};
    for (size_t i = months.count; i-- > 0 && found->len < query->limit;)
        if (months.numbers[i] <= month_of_time(query->to_s) &&
            !overview_read_month(overview, &month, months.numbers[i], find_events, &search, error))
            return false;
    g_array_sort(found, event_compare);
    *count = found->len;
    *events = (void *)g_array_free(g_steal_pointer(&found), false);
    return true;
}

static bool count_events(struct month *month, void *user, spectrad_error *error)
{
    CLEANUP(statement_close)
    sqlite3_stmt *query = database_prepare(
        month->database, "SELECT rule, channel, count(*) FROM events GROUP BY rule, channel",
        error);
    if (!query)
        return false;
    int result;
    while ((result = sqlite3_step(query)) == SQLITE_ROW) {
        struct event_count count = {column_rule(query, 0), (uint32_t)sqlite3_column_int(query, 1),
                                    (uint64_t)sqlite3_column_int64(query, 2)};
        if (!count.rule)
            return database_fail_damaged(error);
        g_array_append_val(user, count);
    }
    return result == SQLITE_DONE || database_fail(month->database, error);
}

bool overview_count_events(struct overview *overview, GArray *counts, spectrad_error *error)
{
    CLEANUP(month_list_clear) struct month_list months = {0};
    CLEANUP(month_close) struct month *month = NULL;
    if (!month_list_read(overview->source, &months, error))
        return false;
    g_array_set_size(counts, 0);
    for (size_t i = 0; i < months.count; i++)
        if (!overview_read_month(overview, &month, months.numbers[i], count_events, counts, error))
            return false;
    return true;
}
