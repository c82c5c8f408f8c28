#include "archive/database.h"

#include "archive/archive_folder.h"
#include "base/error.h"
#include "base/log.h"
#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { BUSY_WAIT_MS = 2000, DEFAULT_PAGE_BYTES = 4096, LOG_BYTES = 512 << 10 };

/* The files of one database. Its own comes last, so that a crash never leaves a log without it. */
static const char *const suffixes[] = {"-wal", "-shm", ""};

/* ---- Statements ---- */

/* The errno with which the disk refused the database or its log, or 0. */
static int find_disk_errno(sqlite3 *database)
{
    int reason = 0;
    sqlite3_file *log = NULL;
    sqlite3_file_control(database, "main", SQLITE_FCNTL_LAST_ERRNO, &reason);
    sqlite3_file_control(database, "main", SQLITE_FCNTL_JOURNAL_POINTER, (void *)&log);
    if (reason == 0 && log && log->pMethods)
        log->pMethods->xFileControl(log, SQLITE_FCNTL_LAST_ERRNO, &reason);
    return reason;
}

bool database_fail(sqlite3 *database, spectrad_error *error)
{
    int code = sqlite3_errcode(database) & 0xff, reason = sqlite3_system_errno(database);
    bool has_reason = reason != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN);
    const char *path = database ? sqlite3_db_filename(database, "main") : NULL;
    /* SQLite calls a database malformed if a read fails with EIO, which a loose cable or a file
     * server's time-out also gives. The next read may well succeed. */
    int disk_errno = code == SQLITE_CORRUPT ? find_disk_errno(database) : 0;
    if (disk_errno != 0)
        return fail(error, SPECTRAD_ERROR_SYSTEM, "cannot read %s: %s", path,
                    g_strerror(disk_errno));
    return fail(error,
                code == SQLITE_CORRUPT || code == SQLITE_NOTADB ? SPECTRAD_ERROR_INVALID
                                                                : SPECTRAD_ERROR_SYSTEM,
                "%s: %s%s%s", path ? path : "a database of the archive", sqlite3_errmsg(database),
                has_reason ? ": " : "", has_reason ? g_strerror(reason) : "");
}

bool database_fail_damaged(spectrad_error *error)
{
    return fail(error, SPECTRAD_ERROR_INVALID, "a table or a row is missing or malformed");
}

bool database_run(sqlite3 *database, const char *sql, spectrad_error *error)
{
    return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK ||
           database_fail(database, error);
}

sqlite3_stmt *database_prepare(sqlite3 *database, const char *sql, spectrad_error *error)
{
    sqlite3_stmt *statement = NULL;
    int result = sqlite3_prepare_v2(database, sql, -1, &statement, NULL);
    if (result == SQLITE_ERROR) /* the SQL is ours, so it is the tables that are wrong */
        database_fail_damaged(error);
    else if (result != SQLITE_OK)
        database_fail(database, error);
    return statement;
}

void statement_close(sqlite3_stmt **statement)
{
    sqlite3_finalize(g_steal_pointer(statement));
}

bool statement_run(sqlite3_stmt *statement, spectrad_error *error)
{
    bool ok = sqlite3_step(statement) == SQLITE_DONE ||
              database_fail(sqlite3_db_handle(statement), error);
    sqlite3_reset(statement);
    return ok;
}

bool database_number(sqlite3 *database, const char *sql, int64_t *value, spectrad_error *error)
{
    CLEANUP(statement_close) sqlite3_stmt *query = database_prepare(database, sql, error);
    if (!query)
        return false;
    if (sqlite3_step(query) != SQLITE_ROW)
        return database_fail(database, error);
    *value = sqlite3_column_int64(query, 0);
    return true;
}

bool database_empty_log(sqlite3 *database, spectrad_error *error)
{
    /* SQLite would keep every writer out for as long as it waited. */
    sqlite3_busy_timeout(database, 0);
    int result = sqlite3_wal_checkpoint_v2(database, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
    sqlite3_busy_timeout(database, BUSY_WAIT_MS);
    if (result == SQLITE_BUSY)
        return fail(error, SPECTRAD_ERROR_TIMEOUT,
                    "%s is being read, as by a backup, and gives no room back until that ends",
                    sqlite3_db_filename(database, "main"));
    return result == SQLITE_OK || database_fail(database, error);
}

/* ---- Opening ---- */

void database_close(sqlite3 **database)
{
    sqlite3_close_v2(g_steal_pointer(database));
}

bool database_has_moved(sqlite3 *database)
{
    int has_moved = 0;
    sqlite3_file_control(database, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    return has_moved;
}

static int open_parent(struct archive *archive, const char *path, int flags, spectrad_error *error)
{
    g_autofree char *parent = g_path_get_dirname(path);
    return archive_open(archive, parent, O_RDONLY | O_DIRECTORY | flags, error);
}

static bool exists(int folder, const char *name)
{
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Makes a missing file here, with the archive's mode, which SQLite then gives to the log too. A log
 * that an earlier database left does no harm: SQLite drops one beside an empty file. */
static bool prepare_file(struct archive *archive, const char *path, bool may_create,
                         spectrad_error *error)
{
    /* Closing the new file would drop the locks of a connection that another thread opened. */
    static pthread_mutex_t creating = PTHREAD_MUTEX_INITIALIZER;
    int folder = open_parent(archive, path, may_create ? O_CREAT : 0, error);
    if (folder < 0)
        return false;
    g_autofree char *name = g_path_get_basename(path), *whole = archive_path(archive, path);
    struct stat status;
    pthread_mutex_lock(&creating);
    int file = may_create && !exists(folder, name)
                   ? open_in_folder(folder, name, O_WRONLY | O_CREAT | O_EXCL)
                   : -2;
    bool is_ready = file != -1 || fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot make %s", whole);
    if (file >= 0)
        close(file);
    pthread_mutex_unlock(&creating);
    if (is_ready && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        is_ready =
            fail_errno(error, errno == ENOENT ? SPECTRAD_ERROR_NOT_FOUND : SPECTRAD_ERROR_SYSTEM,
                       "cannot open %s", whole);
    else if (is_ready && !S_ISREG(status.st_mode))
        is_ready =
            fail(error, SPECTRAD_ERROR_SYSTEM,
                 "%s is not a regular file, and the archive follows no link; remove it", whole);
    close(folder);
    return is_ready;
}

/* `*version` is 0 for a database that has no tables yet. */
static bool read_version(sqlite3 *database, const struct database_schema *schema, int *version,
                         spectrad_error *error)
{
    sqlite3_stmt *query = NULL;
    const char *sql = "SELECT user_version, (SELECT count(*) FROM sqlite_master) "
                      "FROM pragma_user_version";
    bool is_read = (sqlite3_prepare_v2(database, sql, -1, &query, NULL) == SQLITE_OK &&
                    sqlite3_step(query) == SQLITE_ROW) ||
                   database_fail(database, error);
    *version = is_read ? sqlite3_column_int(query, 0) : 0;
    bool has_tables = is_read && sqlite3_column_int(query, 1) > 0;
    sqlite3_finalize(query);
    const char *path = sqlite3_db_filename(database, "main");
    if (*version > schema->version)
        return fail(error, SPECTRAD_ERROR_UNSUPPORTED,
                    "%s has the newer version %d, and this release reads only version %d; upgrade "
                    "spectrad",
                    path, *version, schema->version);
    if (*version != schema->version && (*version != 0 || has_tables))
        return fail(error, SPECTRAD_ERROR_INVALID, "%s is not a database of spectrad's", path);
    return is_read;
}

static int page_bytes(const struct database_schema *schema)
{
    return schema->page_bytes > 0 ? schema->page_bytes : DEFAULT_PAGE_BYTES;
}

/* The version is read again in the transaction, since another connection may have come first. */
static bool make_tables(sqlite3 *database, const struct database_schema *schema,
                        spectrad_error *error)
{
    g_autofree char *begin =
        g_strdup_printf("PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL;"
                        "PRAGMA journal_mode = WAL; BEGIN IMMEDIATE",
                        page_bytes(schema));
    g_autofree char *make =
        g_strdup_printf("%s; PRAGMA user_version = %d", schema->sql, schema->version);
    int version;
    return database_run(database, begin, error) &&
           read_version(database, schema, &version, error) &&
           (version != 0 || database_run(database, make, error)) &&
           database_run(database, "COMMIT", error);
}

static bool configure(sqlite3 *database, const struct database_schema *schema,
                      enum database_mode mode, spectrad_error *error)
{
    sqlite3_busy_timeout(database, BUSY_WAIT_MS);
    int version;
    if (!read_version(database, schema, &version, error))
        return false;
    if (version == 0 && mode != DATABASE_CREATE)
        return fail(error, SPECTRAD_ERROR_NOT_FOUND, "%s is empty",
                    sqlite3_db_filename(database, "main"));
    g_autofree char *pragmas = g_strdup_printf(
        "PRAGMA synchronous = NORMAL; PRAGMA temp_store = MEMORY; PRAGMA trusted_schema = OFF;"
        "PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d; %s",
        LOG_BYTES / page_bytes(schema), LOG_BYTES,
        mode == DATABASE_READ ? "PRAGMA query_only = ON" : "PRAGMA journal_mode = WAL");
    return (version != 0 || make_tables(database, schema, error)) &&
           database_run(database, pragmas, error);
}

/* `query` holds SQLite's options, as in a URI. */
static sqlite3 *connect_to(const char *path, const char *query, spectrad_error *error)
{
    g_autofree char *escaped = g_uri_escape_string(path, "/", false);
    g_autofree char *uri = g_strdup_printf("file:%s?%s", escaped, query);
    const int flags =
        SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_URI;
    sqlite3 *database = NULL;
    if (sqlite3_open_v2(uri, &database, flags, NULL) != SQLITE_OK) {
        fail(error, SPECTRAD_ERROR_SYSTEM, "cannot open %s: %s", path, sqlite3_errmsg(database));
        database_close(&database);
    }
    return database;
}

static bool is_on_read_only_disk(const char *path)
{
    struct statvfs disk;
    return statvfs(path, &disk) == 0 && disk.f_flag & ST_RDONLY;
}

static bool has_empty_log(const char *path)
{
    g_autofree char *log = g_strconcat(path, suffixes[0], NULL);
    struct stat status;
    return lstat(log, &status) == 0 ? status.st_size == 0 : errno == ENOENT;
}

/* A reader too asks for writing, so that the last connection to close tidies the log away. */
static sqlite3 *try_to_open(struct archive *archive, const char *path,
                            const struct database_schema *schema, enum database_mode mode,
                            spectrad_error *error)
{
    if (!prepare_file(archive, path, mode == DATABASE_CREATE, error))
        return NULL;
    g_autofree char *whole = archive_path(archive, path);
    bool is_read_only = is_on_read_only_disk(whole);
    if (is_read_only && mode != DATABASE_READ) {
        fail(error, SPECTRAD_ERROR_SYSTEM, "cannot write %s: %s", whole, g_strerror(EROFS));
        return NULL;
    }
    sqlite3 *database = connect_to(whole, "", error);
    if (!database || configure(database, schema, mode, error))
        return database;
    bool is_full = sqlite3_extended_errcode(database) == SQLITE_IOERR_SHMSIZE;
    database_close(&database);
    if (mode != DATABASE_READ || !(is_read_only || is_full) || !has_empty_log(whole))
        return NULL;

    /* SQLite makes the log's files even to read, and this disk refuses them. But with nothing in
     * its log the database is complete, so it can be told to do without. */
    database = connect_to(whole, "immutable=1", error);
    if (database && !configure(database, schema, mode, error))
        database_close(&database);
    return database;
}

sqlite3 *database_open(struct archive *archive, const char *path,
                       const struct database_schema *schema, enum database_mode mode,
                       spectrad_error *error)
{
    spectrad_error first = {0};
    sqlite3 *database = try_to_open(archive, path, schema, mode, &first);
    if (!database && first.code == SPECTRAD_ERROR_INVALID && mode != DATABASE_READ)
        return database_set_aside(archive, path, first.message, error)
                   ? try_to_open(archive, path, schema, mode, error)
                   : NULL;
    if (!database)
        fail_with(error, &first);
    return database;
}

/* ---- Setting aside and deleting ---- */

static bool rename_all(int folder, const char *name, const char *aside)
{
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        g_autofree char *from = g_strconcat(name, suffixes[i], NULL);
        g_autofree char *to = g_strconcat(aside, suffixes[i], NULL);
        if (renameat(folder, from, folder, to) != 0 && errno != ENOENT)
            return false;
    }
    return true;
}

char *database_rename(struct archive *archive, const char *path, const char *word,
                      spectrad_error *error)
{
    int folder = open_parent(archive, path, 0, error);
    if (folder < 0)
        return NULL;
    g_autofree char *name = g_path_get_basename(path);
    char *aside = NULL;
    for (unsigned number = 1; !aside || exists(folder, aside); number++) {
        g_free(aside);
        aside = g_strdup_printf("%s.%s-%u", name, word, number);
    }
    if (!rename_all(folder, name, aside)) {
        fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot set the %s database %s aside", word, path);
        g_clear_pointer(&aside, g_free);
    }
    close(folder);
    return aside;
}

bool database_set_aside(struct archive *archive, const char *path, const char *reason,
                        spectrad_error *error)
{
    g_autofree char *aside = database_rename(archive, path, "damaged", error);
    if (aside)
        log_error("a damaged database is set aside as %s: %s", aside, reason);
    return aside != NULL;
}

bool database_remove(struct archive *archive, const char *path, spectrad_error *error)
{
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        g_autofree char *file = g_strconcat(path, suffixes[i], NULL);
        if (!archive_remove(archive, file, error))
            return false;
    }
    return true;
}
