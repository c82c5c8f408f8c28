/* The overview's way to its months: writing to the current one, reading any, and setting damaged
 * ones aside.
 *
 * A commit reaches the kernel, so it survives a crash of the daemon. The log is synced only every
 * few seconds, which spares a memory card. */
#include "archive/overview/overview_state.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"

#include <glib.h>

#define SYNC_INTERVAL_NS (8 * NS_PER_S)

/* A channel's second, with its share of the tiers above. */
enum { SECOND_BYTES = 3000 };

static void *create(struct source_archive *source)
{
    struct overview *overview = g_new0(struct overview, 1);
    overview->source = source;
    overview->outdated_from_ns = INT64_MAX;
    overview->thinned_to_s = INT64_MIN;
    pthread_mutex_init(&overview->lock, NULL);
    pthread_mutex_init(&overview->open_events_lock, NULL);
    pthread_mutex_init(&overview->ledger_lock, NULL);
    return overview;
}

static void destroy(void *state)
{
    struct overview *overview = state;
    overview_close_current(overview);
    calibration_list_clear(&overview->ledger.calibrations);
    pthread_mutex_destroy(&overview->lock);
    pthread_mutex_destroy(&overview->open_events_lock);
    pthread_mutex_destroy(&overview->ledger_lock);
    g_free(overview);
}

struct overview *overview_of(struct source_archive *source)
{
    static const struct archive_part part = {create, destroy};
    return source_archive_part(source, &part);
}

void overview_set_outdated(struct overview *overview, int64_t from_ns)
{
    overview->outdated_from_ns = from_ns;
}

int64_t overview_outdated_from(const struct overview *overview)
{
    return overview->outdated_from_ns;
}

void overview_close_current(struct overview *overview)
{
    if (overview->has_uncommitted_seconds && overview->loss.code == SPECTRAD_OK)
        fail(&overview->loss, SPECTRAD_ERROR_SYSTEM,
             "the overview's database went away while it was being written");
    month_close(&overview->current);
    tier_writer_clear(&overview->writer);
    overview->has_ledger_copy = overview->has_uncommitted_seconds = overview->is_unsynced = false;
}

struct overview *overview_lock(struct overview *overview)
{
    pthread_mutex_lock(&overview->lock);
    uint64_t epoch = archive_epoch(source_archive_owner(overview->source));
    if (epoch != overview->epoch) {
        overview_close_current(overview);
        overview->epoch = epoch;
        overview->thinned_to_s = INT64_MIN;
    }
    return overview;
}

void overview_unlock(struct overview **overview)
{
    pthread_mutex_unlock(&(*overview)->lock);
}

/* ---- Damage ---- */

static void close_if_current(struct overview *overview, int number, const spectrad_error *cause)
{
    if (!overview->current || overview->current->number != number)
        return;
    if (overview->has_uncommitted_seconds)
        overview->loss = *cause;
    overview_close_current(overview);
}

bool overview_abandon(struct overview *overview, struct month **month, spectrad_error *cause)
{
    int number = (*month)->number;
    /* One that is read-only may have no lock, so the work of a writer can look like damage. */
    bool is_damaged =
        cause->code == SPECTRAD_ERROR_INVALID && !sqlite3_db_readonly((*month)->database, "main");
    /* Another thread may have come first, and then the name is that of a new, intact database. */
    bool has_moved = database_has_moved((*month)->database);
    if (*month == overview->current || (is_damaged && !has_moved))
        close_if_current(overview, number, cause);
    month_close(month);
    if (!is_damaged || has_moved)
        return is_damaged;
    g_autofree char *path = month_path(overview->source, number);
    const spectrad_error damage = *cause;
    return database_set_aside(source_archive_owner(overview->source), path, damage.message, cause);
}

/* ---- Writing ---- */

static bool is_in_transaction(const struct month *month)
{
    return !sqlite3_get_autocommit(month->database);
}

/* SQLite would do this itself only for every commit, or for none. */
static bool sync_log(struct month *month, spectrad_error *error)
{
    sqlite3_file *log = NULL;
    sqlite3_file_control(month->database, "main", SQLITE_FCNTL_JOURNAL_POINTER, &log);
    return !log || !log->pMethods || log->pMethods->xSync(log, SQLITE_SYNC_NORMAL) == SQLITE_OK ||
           fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot sync %s",
                      sqlite3_db_filename(month->database, "main"));
}

bool overview_commit_current(struct overview *overview, bool must_sync, spectrad_error *error)
{
    struct month *month = overview->current;
    if (!month)
        return true;
    spectrad_error cause;
    bool ok = !is_in_transaction(month) || database_run(month->database, "COMMIT", &cause);
    if (ok && overview->is_unsynced &&
        (must_sync || monotonic_ns() - overview->synced_ns >= SYNC_INTERVAL_NS)) {
        overview->synced_ns = monotonic_ns();
        overview->is_unsynced = false;
        ok = sync_log(month, &cause);
    }
    if (!ok) {
        overview_abandon(overview, &overview->current, &cause);
        return fail_with(error, &cause);
    }
    overview->has_uncommitted_seconds = false;
    return true;
}

static bool begin(struct overview *overview, spectrad_error *error)
{
    struct month *month = overview->current;
    overview->is_unsynced = true;
    if (!is_in_transaction(month) && !database_run(month->database, "BEGIN IMMEDIATE", error))
        return false;
    if (!overview->has_ledger_copy)
        overview->has_ledger_copy = ledger_copy_to(month, &overview->ledger, error);
    return overview->has_ledger_copy;
}

static bool finish_current(struct overview *overview, spectrad_error *error)
{
    if (!overview->current)
        return true;
    if (!overview_commit_current(overview, false, error))
        return false;
    spectrad_error cause;
    if (!begin(overview, &cause) || !tiers_merge_pending(overview->current, &cause))
        return overview_abandon(overview, &overview->current, &cause) || fail_with(error, &cause);
    bool ok = overview_commit_current(overview, true, error);
    overview_close_current(overview);
    return ok;
}

static bool make_current(struct overview *overview, int number, spectrad_error *error)
{
    const struct month *month = overview->current;
    if (month && !is_in_transaction(month) && database_has_moved(month->database))
        overview_close_current(overview);
    if (overview->current && overview->current->number == number)
        return true;
    if (!finish_current(overview, error) || !ledger_load(overview, error))
        return false;
    overview->current = month_open(overview->source, number, DATABASE_CREATE, error);
    return overview->current != NULL;
}

bool overview_write_month(struct overview *overview, int number, month_work *work, void *user,
                          spectrad_error *error)
{
    spectrad_error cause;
    for (int attempt = 0; attempt < 2; attempt++) {
        if (!make_current(overview, number, error))
            return false;
        if (begin(overview, &cause) && work(overview->current, user, &cause))
            return true;
        if (!overview_abandon(overview, &overview->current, &cause))
            break;
    }
    return fail_with(error, &cause);
}

struct addition {
    struct tier_writer *writer;
    const struct overview_second *second;
};

static bool add_second(struct month *month, void *user, spectrad_error *error)
{
    const struct addition *addition = user;
    return tiers_add_second(month, addition->writer, addition->second, error);
}

/* Call it without the lock, which whoever makes the room needs. */
static bool claim(struct overview *overview, uint64_t rows, spectrad_error *error)
{
    return archive_claim(overview->source, ARCHIVE_OVERVIEW, SECOND_BYTES * rows, error);
}

static bool write_second(struct overview *overview, const struct overview_second *second,
                         spectrad_error *error)
{
    if (second->start_s <= -FARTHEST_TIME_S || second->start_s >= FARTHEST_TIME_S)
        return fail(error, SPECTRAD_ERROR_LIMIT,
                    "the overview holds only the years 1685 to 2254; correct the time");
    if (second->seconds <= 0)
        return true;
    struct addition addition = {&overview->writer, second};
    if (!overview_write_month(overview, month_of(second->start_s), add_second, &addition, error)) {
        overview->loss.code = SPECTRAD_OK; /* this failure tells it */
        return false;
    }
    overview->has_uncommitted_seconds = true;
    overview->written_s = second->start_s;
    overview->thinned_to_s = MIN(overview->thinned_to_s, round_down(second->start_s, 60));
    overview->seconds_since_thinning++;
    return true;
}

bool overview_write(struct overview *overview, const struct overview_second *second,
                    spectrad_error *error)
{
    if (!claim(overview, second->channel_count, error))
        return false;
    OVERVIEW_LOCKED(overview);
    return write_second(overview, second, error);
}

/* Another thread's change, or its finding damage, can lose the writer's seconds. */
static bool tell_loss(struct overview *overview, bool ok, spectrad_error *error)
{
    if (ok && overview->loss.code != SPECTRAD_OK)
        ok = fail_with(error, &overview->loss);
    overview->loss.code = SPECTRAD_OK;
    return ok;
}

static bool write_and_commit(struct overview *overview, const struct overview_second *seconds,
                             size_t count, spectrad_error *error)
{
    OVERVIEW_LOCKED(overview);
    for (size_t i = 0; i < count; i++)
        if (!write_second(overview, &seconds[i], error))
            return false;
    return tell_loss(overview, overview_commit_current(overview, false, error), error);
}

static bool store(struct overview *overview, const struct overview_second *seconds, size_t count,
                  spectrad_error *error)
{
    if (!write_and_commit(overview, seconds, count, error))
        return false;
    overview_thin_routinely(overview);
    return true;
}

bool overview_commit(struct overview *overview, spectrad_error *error)
{
    return store(overview, NULL, 0, error);
}

bool overview_flush(struct overview *overview, spectrad_error *error)
{
    OVERVIEW_LOCKED(overview);
    return tell_loss(overview, finish_current(overview, error), error);
}

/* ---- Batches ---- */

enum { BATCH_ROWS = 300 };

struct overview_batch {
    struct overview *overview;
    struct overview_second seconds[BATCH_ROWS];
    struct overview_channel rows[BATCH_ROWS];
    size_t count, row_count;
};

struct overview_batch *overview_batch_create(struct overview *overview)
{
    struct overview_batch *batch = g_new0(struct overview_batch, 1);
    batch->overview = overview;
    return batch;
}

void overview_batch_destroy(struct overview_batch **batch)
{
    g_free(g_steal_pointer(batch));
}

bool overview_batch_flush(struct overview_batch *batch, spectrad_error *error)
{
    size_t count = batch->count, rows = batch->row_count;
    batch->count = batch->row_count = 0;
    return count == 0 || (claim(batch->overview, rows, error) &&
                          store(batch->overview, batch->seconds, count, error));
}

bool overview_batch_add(struct overview_batch *batch, const struct overview_second *second,
                        spectrad_error *error)
{
    uint32_t rows = second->channel_count;
    if (batch->row_count + rows > BATCH_ROWS && !overview_batch_flush(batch, error))
        return false;
    if (rows == 0 || rows > BATCH_ROWS)
        return claim(batch->overview, rows, error) && store(batch->overview, second, 1, error);
    struct overview_second *copy = &batch->seconds[batch->count++];
    *copy = *second;
    copy->channels =
        memcpy(batch->rows + batch->row_count, second->channels, rows * sizeof *batch->rows);
    batch->row_count += rows;
    return true;
}

/* ---- Reading ---- */

static struct month *open_to_read(struct overview *overview, int number, spectrad_error *cause)
{
    struct month *month = month_open(overview->source, number, DATABASE_READ, cause);
    if (month || cause->code != SPECTRAD_ERROR_INVALID)
        return month;
    OVERVIEW_LOCKED(overview);
    close_if_current(overview, number, cause);
    return month_open(overview->source, number, DATABASE_UPDATE, cause); /* sets it aside */
}

bool overview_read_month(struct overview *overview, struct month **month, int number,
                         month_work *work, void *user, spectrad_error *error)
{
    spectrad_error cause;
    if (*month && (*month)->number != number)
        month_close(month);
    if (!*month)
        *month = open_to_read(overview, number, &cause);
    if (!*month && cause.code == SPECTRAD_ERROR_UNSUPPORTED) {
        static struct log_throttle throttle;
        log_throttled(&throttle, LOG_LEVEL_WARNING, "%s", cause.message);
    }
    if (!*month)
        return month_is_absent(&cause) || fail_with(error, &cause);
    if (database_run((*month)->database, "BEGIN", &cause) && work(*month, user, &cause) &&
        database_run((*month)->database, "COMMIT", &cause))
        return true;
    OVERVIEW_LOCKED(overview);
    return overview_abandon(overview, month, &cause) || fail_with(error, &cause);
}
