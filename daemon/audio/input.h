/* The inside of a source, private to audio/: the driver that each kind of input implements, and the
 * functions with which a driver writes samples.
 *
 * To write, a driver claims room in the ring, fills it, and publishes it. Each kind of input is a
 * file in inputs/; docs/architecture.md lists the steps to add one. */
#pragma once

#include "audio/retention.h"
#include "audio/ring.h"
#include "audio/screening.h"
#include "audio/source_status.h"
#include "audio/timeline.h"
#include "base/clock.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

struct source;

struct input_driver {
    size_t state_bytes; /* of `state`, which starts as zeros */
    bool can_be_held;   /* it waits for slow readers, as a pipe does; else it overwrites */
    /* Runs on the thread that calls source_open, and fails only for what waiting cannot mend. It
     * must take no samples and start no user's program, since the source that this one replaces may
     * still be running. */
    bool (*open)(struct source *source, void *state, spectrad_error *error);
    /* On the source's thread, until the input ends or the source is stopping. */
    void (*run)(struct source *source, void *state);
    /* Is also called after an `open` that failed. May be NULL. */
    void (*close)(struct source *source, void *state);
};

extern const struct input_driver command_driver, demo_driver, device_driver, file_driver,
    folder_driver, pipe_driver;

#define INPUT_RETRY_NS (250 * NS_PER_MS)

/* Unlike the monotonic clock, this one runs on through a suspend, so a suspend shows as a gap. */
#define LIVE_CLOCK CLOCK_BOOTTIME

static inline int64_t live_now_ns(void)
{
    return clock_read_ns(LIVE_CLOCK);
}

/* Thread-safety: its members are atomic or constant. The owner and each source have a reference,
 * since the thread of a stuck input can outlive the owner. */
struct audio_system {
    atomic_int references;
    int wake_fd;
    atomic_bool has_captured; /* once true, the demo never stands in for a device */
};

/* Thread-safety: the input's thread writes, and any thread reads. Each member is atomic, constant,
 * or guarded as the comment on its group says. */
struct source {
    struct audio_system *system;
    struct source_settings settings;
    const struct input_driver *driver;
    uint64_t run_id;
    atomic_bool has_stopped;
    void *driver_state;
    pthread_t thread;
    atomic_int references;
    int interrupt_fd; /* interrupts `source_wait` */
    atomic_bool may_run, stopping;

    /* Guards the history and analysis in `settings`, and the choice of a retention from them. */
    pthread_mutex_t retention_lock;
    _Atomic uint64_t history_first; /* a lengthened history does not reach back before this */

    /* Written before `has_format`. Only `retention` changes afterwards. */
    struct signal_format format;
    size_t sample_bytes;        /* of all channels */
    struct retention retention; /* the ring has room for these and one claim */
    uint64_t max_claim_samples; /* the most that one claim takes */
    struct ring *ring;
    _Atomic uint64_t *clipped; /* a count of samples for each channel */
    screening_kernel *screen;
    atomic_bool has_format;

    _Atomic enum source_state state;
    atomic_bool demo_stands_in;
    atomic_bool is_paced; /* a command is delivering at the pace of real time */
    _Atomic uint64_t overruns, invalid_samples;
    _Atomic uint64_t writer_bytes; /* read so far from a pipe's present writer */
    _Atomic uint64_t alarm;        /* see source_set_alarm */
    _Atomic uint64_t sleeps_until; /* the sample at which a player wakes by itself; else 0 */
    bool writer_was_blocked;       /* by a hold; only the input's thread uses it */

    pthread_mutex_t lock; /* guards the rest */
    struct source_details details;
    struct timeline timeline;
    double overdue_s; /* once the newest sample is older than this, sound is missing */
    /* Added to LIVE_CLOCK, it gives the time as the timeline has it. After the system clock is set,
     * it changes only when the timeline does. */
    double to_unix_s;
    LIST_HEAD(, source_hold) holds;
    uint64_t earliest_hold; /* SOURCE_NEVER if none is set */
    bool writer_is_held;    /* the input is waiting for a hold to move on */
    LIST_HEAD(, source_watch) watches;
    _Atomic uint64_t earliest_watch; /* none is due before this; read without the lock */
};

/* A source with a copy of the settings, whose input is not open yet. For source_open. */
struct source *source_create(struct audio_system *system, const struct source_settings *settings,
                             const struct input_driver *driver, spectrad_error *error);

/* ---- For the drivers ---- */

/* Checks the format against the limits and the configured analysis, and makes the ring. Once. */
bool source_set_format(struct source *source, struct signal_format format, spectrad_error *error);
void source_set_state(struct source *source, enum source_state state);

/* Names the device that is open, or none with "". */
void source_set_device(struct source *source, const char *name);

/* Sets the state to waiting, and logs the cause unless it is the same as last time. Returns whether
 * it logged. */
bool source_report_waiting(struct source *source, const spectrad_error *cause);

/* Sleeps until `fd` can be read (then true), the time is up, or another thread interrupts or stops
 * the source. A negative `fd` or `timeout_ns` means none. */
bool source_wait(struct source *source, int fd, int64_t timeout_ns);

/* The same, until any of several descriptors can be read. */
enum { SOURCE_WAIT_MOST_FDS = 3 };
bool source_wait_any(struct source *source, const int *fds, size_t count, int64_t timeout_ns);

/* Takes `lock` for a change to the timeline, and lets the timeline forget the samples that the ring
 * has lost. */
void source_lock_timeline(struct source *source);

/* Claims room for 1 to `count` samples, overwriting the oldest. */
struct ring_span source_claim(struct source *source, uint64_t count);

/* Claims room without overwriting samples that a reader holds, and waits until there is some. The
 * room is empty if the source is stopping. */
struct ring_span source_claim_unheld(struct source *source);

/* Makes the filled part of a claim readable, with NaN and infinity turned to 0, and wakes the
 * analysis and the followers that have asked for these samples. */
void source_publish(struct source *source, struct ring_span filled);

/* Publishes zeros for a gap, which must be in the timeline already. Unless the source is live, it
 * waits for room. */
void source_publish_silence(struct source *source, uint64_t count);
