/* Opens SQLite databases in the archive, runs statements, and sets damaged databases aside. All of
 * these calls wait for the disk, and a connection belongs to one thread at a time. */
#pragma once

#include "archive/archive.h"

#include <sqlite3.h>

struct database_schema {
    int version;     /* its user_version, from 1 */
    const char *sql; /* makes the tables of a new database */
    int page_bytes;  /* 0 for SQLite's default */
};

enum database_mode {
    DATABASE_READ,   /* changes nothing. NOT_FOUND if it is missing, and INVALID if damaged */
    DATABASE_UPDATE, /* NOT_FOUND if it is missing, or was damaged and is now set aside */
    DATABASE_CREATE, /* makes a new one in those two cases */
};

/* `path` is as for archive_open. The connection has a write-ahead log of bounded size, a busy
 * timeout and synchronous = NORMAL; a new database has auto_vacuum = INCREMENTAL. One of a newer
 * version is UNSUPPORTED, and is left alone. Never open(2) a database's file besides: closing that
 * would drop SQLite's locks. */
sqlite3 *database_open(struct archive *archive, const char *path,
                       const struct database_schema *schema, enum database_mode mode,
                       spectrad_error *error);

/* Close its statements first. */
void database_close(sqlite3 **database);

/* Fills `error` from the connection's last failure, and returns false. The code is INVALID if the
 * database is damaged, and else SYSTEM. */
bool database_fail(sqlite3 *database, spectrad_error *error);

/* The same, for damage that SQLite does not notice. */
bool database_fail_damaged(spectrad_error *error);

/* Runs any number of statements that have no parameters. */
bool database_run(sqlite3 *database, const char *sql, spectrad_error *error);

/* The one value of a query; 0 for NULL. */
bool database_number(sqlite3 *database, const char *sql, int64_t *value, spectrad_error *error);

/* A table or column that is missing counts as damage. */
sqlite3_stmt *database_prepare(sqlite3 *database, const char *sql, spectrad_error *error);
void statement_close(sqlite3_stmt **statement);

/* Runs a statement that gives no rows, and resets it. */
bool statement_run(sqlite3_stmt *statement, spectrad_error *error);

/* Moves the log into the database and empties it, which is when the files shrink. It waits for no
 * reader: TIMEOUT if one still needs the pages as they were. */
bool database_empty_log(sqlite3 *database, spectrad_error *error);

/* Whether the file was deleted or replaced since it was opened, so that writes to it are lost. */
bool database_has_moved(sqlite3 *database);

/* For damage that shows later. Renames the database and its log to PATH.damaged-N, under which
 * nothing is ever deleted, and logs that with the `reason`. Close your connection first. */
bool database_set_aside(struct archive *archive, const char *path, const char *reason,
                        spectrad_error *error);

/* Only renames it, to PATH.WORD-N. Returns the file's new name; free it. */
char *database_rename(struct archive *archive, const char *path, const char *word,
                      spectrad_error *error);

/* Deletes a database with its log. */
bool database_remove(struct archive *archive, const char *path, spectrad_error *error);
