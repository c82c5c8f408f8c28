/* What the files behind overview.h share: the overview's state, and the ways to change a month. */
#pragma once

#include "archive/overview/overview_tiers.h"
#include "base/macros.h"

#include <pthread.h>

/* What must outlive every month. It lies in a database of its own, and each month that is written
 * gets a copy, from which a lost one is made again. */
struct ledger {
    struct calibration_list calibrations;
    uint64_t last_event_id;
    int64_t expired_from_ms, expired_to_ms;
};

struct overview {
    struct source_archive *source;
    _Atomic int64_t outdated_from_ns;

    /* Held through each change, and so while waiting for the disk. Reads do not need it. */
    pthread_mutex_t lock;
    uint64_t epoch;        /* the archive's, for which the rest holds */
    struct month *current; /* the one being written, or NULL */
    struct tier_writer writer;
    bool has_ledger_copy; /* `current` has the ledger as it is now */
    bool has_uncommitted_seconds, is_unsynced;
    int64_t synced_ns;    /* monotonic */
    spectrad_error loss;  /* why seconds were lost, until overview_commit has told it */
    int64_t thinned_to_s; /* no minute before it can be thinned */
    int64_t written_s;    /* the latest second written, which need not be the newest */
    int64_t seconds_since_thinning;

    pthread_mutex_t open_events_lock; /* guards the next, and is taken before `lock` */
    bool has_ended_open_events;

    /* Changing the ledger takes both locks, and reading it either. This one is held briefly. */
    pthread_mutex_t ledger_lock;
    uint64_t ledger_epoch; /* 0 until it is loaded */
    struct ledger ledger;
};

/* Takes `lock` until the end of the scope. */
#define OVERVIEW_LOCKED(overview)                                                                  \
    CLEANUP(overview_unlock)                                                                       \
    __attribute__((unused)) struct overview *locked = overview_lock(overview)
struct overview *overview_lock(struct overview *overview);
void overview_unlock(struct overview **overview);

/* Whether a month that failed to open simply has nothing to give. */
static inline bool month_is_absent(const spectrad_error *cause)
{
    return cause->code == SPECTRAD_ERROR_NOT_FOUND || cause->code == SPECTRAD_ERROR_UNSUPPORTED;
}

/* Work on one month. Its `error` is never NULL. */
typedef bool month_work(struct month *month, void *user, spectrad_error *error);

/* ---- With the lock held (overview_access.c) ---- */

/* Makes the month the current one, and adds the work to its transaction. If the month is damaged,
 * the work is done again in a new one. */
bool overview_write_month(struct overview *overview, int number, month_work *work, void *user,
                          spectrad_error *error);

bool overview_commit_current(struct overview *overview, bool must_sync, spectrad_error *error);
void overview_close_current(struct overview *overview);

/* Closes a month after a failure. True if that was damage, and the month is now set aside. */
bool overview_abandon(struct overview *overview, struct month **month, spectrad_error *cause);

/* ---- With the lock held (overview_ledger.c) ---- */

bool ledger_load(struct overview *overview, spectrad_error *error);
bool ledger_copy_to(struct month *month, const struct ledger *ledger, spectrad_error *error);
bool ledger_note_expiry(struct overview *overview, int64_t from_ms, int64_t to_ms,
                        spectrad_error *error);

/* ---- Without it ---- */

bool ledger_expired(struct overview *overview, struct period *expired, spectrad_error *error);

/* Thins as much as what was written lately allows. */
void overview_thin_routinely(struct overview *overview);

/* Does work in a transaction of its own, and then frees the disk. A month that is absent, newer or
 * damaged is passed over, and one that is left empty is deleted. */
bool overview_change_month(struct overview *overview, int number, month_work *work, void *user,
                           spectrad_error *error);

/* Does work that only reads, on one state of the month. `*month` is NULL or a month that an
 * earlier call left open. One that is absent, newer or damaged is passed over. */
bool overview_read_month(struct overview *overview, struct month **month, int number,
                         month_work *work, void *user, spectrad_error *error);
