/* A source's samples and state: what its readers ask, what its input writes, and how a reload
 * resizes it. input_thread.c runs the input's thread. */
#include "audio/source.h"

#include "audio/input.h"
#include "audio/live_clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/macros.h"
#include "base/wipe.h"

#include <glib.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* ---- What all sources share ---- */

struct audio_system *audio_system_create(spectrad_error *error)
{
    struct audio_system *system = calloc(1, sizeof *system);
    if (!system) {
        fail_memory(error);
        return NULL;
    }
    system->references = 1;
    system->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (system->wake_fd >= 0)
        return system;
    fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot make an event descriptor");
    free(system);
    return NULL;
}

void audio_system_unref(struct audio_system **system)
{
    if (*system && --(*system)->references == 0) {
        close((*system)->wake_fd);
        free(*system);
    }
    *system = NULL;
}

int audio_system_wake_fd(const struct audio_system *system)
{
    return system->wake_fd;
}

/* ---- Creating and freeing ---- */

const char *source_state_name(enum source_state state)
{
    static const char *const names[] = {
        [SOURCE_WAITING] = "waiting",
        [SOURCE_RUNNING] = "running",
        [SOURCE_ENDED] = "ended",
    };
    return names[state];
}

static bool copy_settings(struct source_settings *copy, const struct source_settings *settings,
                          spectrad_error *error)
{
    *copy = *settings;
    copy->name = strdup(settings->name);
    copy->input.text = strdup(settings->input.text);
    copy->input.argument = strdup(settings->input.argument ? settings->input.argument : "");
    copy->input.folder = strdup(settings->input.folder ? settings->input.folder : "");
    copy->analysis = analysis_options_copy(settings->analysis, error);
    return (copy->name && copy->input.text && copy->input.argument && copy->input.folder &&
            copy->analysis) ||
           fail_memory(error);
}

struct source *source_create(struct audio_system *system, const struct source_settings *settings,
                             const struct input_driver *driver, spectrad_error *error)
{
    struct source *source = calloc(1, sizeof *source);
    if (!source) {
        fail_memory(error);
        return NULL;
    }
    system->references++;
    source->system = system;
    source->driver = driver;
    source->screen = screening_kernel_choose();
    source->references = 1;
    source->run_id = (uint64_t)g_random_int() << 32 | g_random_int();
    source->alarm = SOURCE_NEVER;
    source->earliest_hold = SOURCE_NEVER;
    source->earliest_watch = SOURCE_NEVER;
    source->overdue_s = INFINITY;
    source->interrupt_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pthread_mutex_init(&source->lock, NULL);
    pthread_mutex_init(&source->retention_lock, NULL);

    if (source->interrupt_fd < 0)
        fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot make an event descriptor");
    else if (copy_settings(&source->settings, settings, error))
        return source;
    source_unref(&source);
    return NULL;
}

struct source *source_ref(struct source *source)
{
    source->references++;
    return source;
}

void source_unref(struct source **handle)
{
    struct source *source = *handle;
    *handle = NULL;
    if (!source || --source->references > 0)
        return;
    ring_destroy(&source->ring);
    free(source->clipped);
    timeline_clear(&source->timeline);
    if (source->interrupt_fd >= 0)
        close(source->interrupt_fd);
    pthread_mutex_destroy(&source->lock);
    pthread_mutex_destroy(&source->retention_lock);
    analysis_options_destroy(&source->settings.analysis);
    wipe_free(source->settings.input.argument);
    free(source->settings.input.folder);
    free(source->settings.input.text);
    free(source->settings.name);
    free(source->driver_state);
    audio_system_unref(&source->system);
    free(source);
}

/* ---- Reading, on any thread ---- */

const char *source_name(const struct source *source)
{
    return source->settings.name;
}

uint64_t source_run_id(const struct source *source)
{
    return source->run_id;
}

/* Casts away const: taking the lock changes nothing that a caller can see. */
static pthread_mutex_t *lock_of(const struct source *source)
{
    return (pthread_mutex_t *)&source->lock;
}

static void count_missing_samples(const struct source *source, struct source_status *status)
{
    const struct timeline *timeline = &source->timeline;
    pthread_mutex_lock(lock_of(source));
    status->skipped_samples = timeline_skipped(timeline, status->samples);
    status->oldest_skipped = timeline_skipped(timeline, status->oldest_sample);
    status->keeps_time = isfinite(source->overdue_s);
    double now_s = (double)live_now_ns() / NS_PER_S + source->to_unix_s;
    double late_s = now_s - timeline_time(timeline, status->samples);
    if (late_s > source->overdue_s && status->samples > 0 && status->state != SOURCE_ENDED)
        status->owed_samples = (uint64_t)(late_s * timeline->rate_hz);
    pthread_mutex_unlock(lock_of(source));
    if (source->settings.input.kind == INPUT_PIPE && status->state == SOURCE_WAITING) {
        uint64_t buffered = (uint64_t)(LIVE_MOST_AHEAD_S * status->format.rate_hz);
        status->lost_samples = status->owed_samples - MIN(status->owed_samples, buffered);
    }
}

struct source_status source_status(const struct source *source)
{
    struct source_status status = {.state = source->state};
    status.has_format = source->has_format;
    status.is_stand_in = source->demo_stands_in;
    status.input = status.is_stand_in ? "demo" : source->settings.input.text;
    if (status.has_format) {
        status.format = source->format;
        status.history_samples = source->retention.history_samples;
        uint64_t history_first = source->history_first;
        status.samples = ring_end(source->ring);
        status.oldest_sample =
            status.samples - MIN(status.samples - history_first, status.history_samples);
        count_missing_samples(source, &status);
    }
    status.overruns = source->overruns;
    status.invalid_samples = source->invalid_samples;
    return status;
}

uint64_t source_clipped(const struct source *source, uint32_t channel)
{
    return source->clipped[channel];
}

uint64_t source_capacity(const struct source *source)
{
    return source->retention.live_samples;
}

uint64_t source_oldest(const struct source *source)
{
    uint64_t end = ring_end(source->ring);
    uint64_t overwritten = ring_oldest(source->ring);
    uint64_t too_late = end - MIN(end, source->retention.live_samples + source->max_claim_samples);
    return MAX(overwritten, too_late);
}

bool source_read(const struct source *source, uint64_t first, uint64_t count, void *destination)
{
    return ring_read(source->ring, first, count, destination);
}

struct source_details source_details(const struct source *source)
{
    pthread_mutex_lock(lock_of(source));
    struct source_details details = source->details;
    pthread_mutex_unlock(lock_of(source));
    return details;
}

double source_time(const struct source *source, uint64_t sample)
{
    pthread_mutex_lock(lock_of(source));
    double time_s = timeline_time(&source->timeline, sample);
    pthread_mutex_unlock(lock_of(source));
    return time_s;
}

struct source_now source_now(const struct source *source, const struct source_status *status)
{
    double rate_hz = status->format.rate_hz;
    double owed_s = (double)status->owed_samples / rate_hz;
    return (struct source_now){
        .time_s = source_time(source, status->samples) + owed_s,
        .elapsed_s = (double)(status->samples + status->skipped_samples) / rate_hz + owed_s,
    };
}

double source_stream_time(const struct source *source, uint64_t sample)
{
    pthread_mutex_lock(lock_of(source));
    double time_s = timeline_stream_time(&source->timeline, sample);
    pthread_mutex_unlock(lock_of(source));
    return time_s;
}

double source_sample_at(const struct source *source, double time_s)
{
    pthread_mutex_lock(lock_of(source));
    double sample = timeline_sample(&source->timeline, time_s);
    pthread_mutex_unlock(lock_of(source));
    return sample;
}

bool source_next_gap(const struct source *source, uint64_t sample, struct source_gap *gap)
{
    const struct timeline *timeline = &source->timeline;
    pthread_mutex_lock(lock_of(source));
    size_t index = timeline_find_gap(timeline, sample);
    bool is_found = index < timeline->gap_count;
    if (is_found)
        *gap = timeline->gaps[index];
    pthread_mutex_unlock(lock_of(source));
    return is_found;
}

bool source_list_gaps(const struct source *source, struct source_gap **gaps, size_t *count,
                      spectrad_error *error)
{
    const struct timeline *timeline = &source->timeline;
    pthread_mutex_lock(lock_of(source));
    size_t first = MAX(timeline_find_gap(timeline, ring_oldest(source->ring)), 1) - 1;
    *count = timeline->gap_count - first;
    *gaps = calloc(*count + 1, sizeof **gaps);
    if (*gaps)
        memcpy(*gaps, timeline->gaps + first, *count * sizeof **gaps);
    pthread_mutex_unlock(lock_of(source));
    return *gaps || fail_memory(error);
}

void source_set_alarm(struct source *source, uint64_t samples)
{
    source->alarm = samples;
    if (samples < source->sleeps_until)
        eventfd_write(source->interrupt_fd, 1);
}

bool source_can_be_held(const struct source *source)
{
    return source->driver->can_be_held;
}

bool source_is_live(const struct source *source)
{
    return !source->driver->can_be_held || source->is_paced;
}

/* After a change to the holds: finds the earliest again, unlocks, and wakes a writer that it frees.
 */
static void unlock_holds(struct source *source)
{
    uint64_t earliest = SOURCE_NEVER;
    const struct source_hold *hold;
    LIST_FOREACH (hold, &source->holds, link)
        earliest = MIN(earliest, hold->first);
    bool frees_writer = source->writer_is_held && earliest > source->earliest_hold;
    source->earliest_hold = earliest;
    pthread_mutex_unlock(&source->lock);
    if (frees_writer)
        eventfd_write(source->interrupt_fd, 1);
}

/* The writer claims room under the same lock, so it cannot overwrite `kept` before the hold is set.
 */
uint64_t source_hold_set(struct source *source, struct source_hold *hold, uint64_t first)
{
    pthread_mutex_lock(&source->lock);
    uint64_t oldest = source->has_format ? source_oldest(source) : 0;
    uint64_t kept = hold->first = MAX(first, oldest);
    if (!hold->is_set)
        LIST_INSERT_HEAD(&source->holds, hold, link);
    hold->is_set = true;
    unlock_holds(source);
    return kept;
}

void source_hold_release(struct source *source, struct source_hold *hold)
{
    pthread_mutex_lock(&source->lock);
    if (hold->is_set)
        LIST_REMOVE(hold, link);
    hold->is_set = false;
    unlock_holds(source);
}

static void unset_watch(struct source_watch *watch)
{
    if (watch->is_set)
        LIST_REMOVE(watch, link);
    watch->is_set = false;
}

static void wake_due_watches(struct source *source)
{
    uint64_t end = ring_end(source->ring);
    if (end < source->earliest_watch)
        return;
    pthread_mutex_lock(&source->lock);
    uint64_t earliest = SOURCE_NEVER;
    for (struct source_watch *watch = LIST_FIRST(&source->watches), *next; watch; watch = next) {
        next = LIST_NEXT(watch, link);
        if (watch->samples > end) {
            earliest = MIN(earliest, watch->samples);
        } else {
            unset_watch(watch);
            watch->wake(watch->user);
        }
    }
    source->earliest_watch = earliest;
    pthread_mutex_unlock(&source->lock);
}

void source_watch_set(struct source *source, struct source_watch *watch, uint64_t samples)
{
    pthread_mutex_lock(&source->lock);
    unset_watch(watch);
    watch->samples = samples;
    watch->is_set = true;
    LIST_INSERT_HEAD(&source->watches, watch, link);
    if (samples < source->earliest_watch)
        source->earliest_watch = samples;
    pthread_mutex_unlock(&source->lock);
    wake_due_watches(source); /* the writer may have passed that count, and now wait for room */
}

void source_watch_cancel(struct source *source, struct source_watch *watch)
{
    pthread_mutex_lock(&source->lock);
    unset_watch(watch);
    pthread_mutex_unlock(&source->lock);
}

/* ---- Writing, on the input's thread ---- */

#define MIN_RATE_HZ 1.0
#define MAX_RATE_HZ 100e6
#define MAX_CHANNELS 16384

#define MAX_CLAIM_BYTES MIB

static bool check_limits(const struct signal_format *format, spectrad_error *error)
{
    if (!(format->rate_hz >= MIN_RATE_HZ && format->rate_hz <= MAX_RATE_HZ))
        return fail(error, SPECTRAD_ERROR_LIMIT,
                    "the rate is %.10g Hz, but must be 1 Hz to 100 MHz", format->rate_hz);
    if (format->channels < 1 || format->channels > MAX_CHANNELS)
        return fail(error, SPECTRAD_ERROR_LIMIT, "there are %u channels, but must be 1 to %d",
                    format->channels, MAX_CHANNELS);
    return true;
}

static void wake_analysis(const struct source *source)
{
    eventfd_write(source->system->wake_fd, 1);
}

static bool make_ring(struct source *source, struct signal_format format, spectrad_error *error)
{
    source->format = format;
    source->sample_bytes = signal_sample_bytes(&format);
    source->max_claim_samples = MAX_CLAIM_BYTES / source->sample_bytes;
    if (!retention_choose(&source->retention, &source->settings, &format, error))
        return false;
    free(source->clipped);
    source->clipped = calloc(format.channels, sizeof *source->clipped);
    timeline_clear(&source->timeline);
    if (!source->clipped ||
        !timeline_init(&source->timeline, format.rate_hz, (double)unix_ns() / NS_PER_S))
        return fail_memory(error);
    source->ring = ring_create(source->retention.ring_samples + source->max_claim_samples,
                               source->sample_bytes, error);
    return source->ring != NULL;
}

bool source_set_format(struct source *source, struct signal_format format, spectrad_error *error)
{
    pthread_mutex_lock(&source->retention_lock);
    if (check_limits(&format, error) && make_ring(source, format, error)) {
        source->has_format = true;
        wake_analysis(source);
    }
    pthread_mutex_unlock(&source->retention_lock);
    return source->has_format;
}

static spectrad_error exchange_reason(struct source *source, spectrad_error reason)
{
    pthread_mutex_lock(&source->lock);
    spectrad_error before = source->details.reason;
    source->details.reason = reason;
    pthread_mutex_unlock(&source->lock);
    return before;
}

void source_set_state(struct source *source, enum source_state state)
{
    if (atomic_exchange(&source->state, state) == state)
        return;
    if (state == SOURCE_RUNNING && exchange_reason(source, (spectrad_error){0}).code != SPECTRAD_OK)
        log_info("source %s: %s is running", source_name(source), source_status(source).input);
    wake_analysis(source);
}

void source_set_folder_state(struct source *source, enum source_state state,
                             const spectrad_error *reason)
{
    exchange_reason(source, reason ? *reason : (spectrad_error){0});
    source_set_state(source, state);
}

void source_set_device(struct source *source, const char *name)
{
    pthread_mutex_lock(&source->lock);
    snprintf(source->details.device, sizeof source->details.device, "%s", name);
    pthread_mutex_unlock(&source->lock);
}

bool source_report_waiting(struct source *source, const spectrad_error *cause)
{
    bool is_news = strcmp(cause->message, exchange_reason(source, *cause).message) != 0;
    if (is_news)
        log_warning("source %s is waiting: %s", source_name(source), cause->message);
    source_set_state(source, SOURCE_WAITING);
    return is_news;
}

bool source_wait_any(struct source *source, const int *fds, size_t count, int64_t timeout_ns)
{
    struct pollfd watched[1 + SOURCE_WAIT_MOST_FDS] = {
        {.fd = source->interrupt_fd, .events = POLLIN}};
    for (size_t i = 0; i < count; i++)
        watched[1 + i] = (struct pollfd){.fd = fds[i], .events = POLLIN};
    struct timespec timeout = timespec_of(timeout_ns);
    if (source->has_format)
        ring_free_retired(source->ring);
    int ready =
        source->stopping ? 0 : ppoll(watched, 1 + count, timeout_ns < 0 ? NULL : &timeout, NULL);
    eventfd_t interrupts;
    if (watched[0].revents)
        eventfd_read(source->interrupt_fd, &interrupts);
    return ready > (watched[0].revents != 0);
}

bool source_wait(struct source *source, int fd, int64_t timeout_ns)
{
    return source_wait_any(source, &fd, 1, timeout_ns);
}

void source_lock_timeline(struct source *source)
{
    pthread_mutex_lock(&source->lock);
    source->timeline.oldest = ring_oldest(source->ring);
}

struct ring_span source_claim(struct source *source, uint64_t count)
{
    return ring_claim(source->ring, MIN(count, source->max_claim_samples));
}

static uint64_t room_before_hold(const struct source *source)
{
    uint64_t end = ring_end(source->ring);
    uint64_t held = source->earliest_hold < end ? end - source->earliest_hold : 0;
    uint64_t lead = source->retention.live_samples + source->max_claim_samples;
    return lead - MIN(held, lead);
}

struct ring_span source_claim_unheld(struct source *source)
{
    while (!source->stopping) {
        pthread_mutex_lock(&source->lock);
        struct ring_span span = source_claim(source, room_before_hold(source));
        source->writer_is_held = span.count == 0;
        pthread_mutex_unlock(&source->lock);
        if (span.count > 0)
            return span;
        source->writer_was_blocked = true;
        source_wait(source, -1, -1);
    }
    return (struct ring_span){0};
}

static void wake_readers(struct source *source)
{
    wake_due_watches(source);
    /* If the exchange fails, another alarm was just set, and whoever set it checks the count. */
    uint64_t alarm = source->alarm;
    if (ring_end(source->ring) >= alarm &&
        atomic_compare_exchange_strong(&source->alarm, &alarm, SOURCE_NEVER))
        wake_analysis(source);
}

void source_publish(struct source *source, struct ring_span filled)
{
    source->invalid_samples +=
        source->screen(&source->format, filled.bytes, filled.count, source->clipped);
    ring_publish(source->ring, filled.count);
    wake_readers(source);
}

void source_publish_silence(struct source *source, uint64_t count)
{
    while (count > 0 && !source->stopping) {
        uint64_t part =
            source_is_live(source) ? count : MIN(count, source_claim_unheld(source).count);
        ring_publish_silence(source->ring, part);
        wake_readers(source);
        count -= part;
    }
}

/* ---- Resizing, for a reload ---- */

static bool choose_retention(const struct source *source, const struct source_settings *settings,
                             struct retention *wanted, spectrad_error *error)
{
    wanted->live_samples = source->retention.live_samples;
    return retention_choose(wanted, settings, &source->format, error);
}

static bool resize_ring(struct source *source, uint64_t samples, spectrad_error *error)
{
    /* Only the writer moves to a resized ring, so that of an ended input would never be used. */
    if (samples == source->retention.ring_samples || source->state == SOURCE_ENDED)
        return true;
    if (!ring_resize(source->ring, samples + source->max_claim_samples, error))
        return false;
    source->retention.ring_samples = samples;
    return true;
}

static void allow_lag(struct source *source, uint64_t samples)
{
    if (atomic_exchange(&source->retention.live_samples, samples) != samples)
        eventfd_write(source->interrupt_fd, 1); /* a writer that is held has more room now */
}

bool source_check_settings(const struct source *source, const struct source_settings *settings,
                           spectrad_error *error)
{
    struct retention wanted = {0};
    return !source->has_format || choose_retention(source, settings, &wanted, error) ||
           fail_within(error, "source %s", source_name(source));
}

bool source_reserve_room(struct source *source, const struct source_settings *settings,
                         spectrad_error *error)
{
    struct retention wanted = {0};
    return !source->has_format ||
           (choose_retention(source, settings, &wanted, error) &&
            resize_ring(source, MAX(source->retention.ring_samples, wanted.live_samples), error)) ||
           fail_within(error, "source %s", source_name(source));
}

void source_commit_room(struct source *source, const struct source_settings *settings)
{
    struct retention wanted = {0};
    if (!source->has_format || !choose_retention(source, settings, &wanted, NULL))
        return;
    /* A device that opened after source_reserve_room has no room yet; source_adopt_settings makes
     * it. */
    if (wanted.live_samples <= source->retention.ring_samples || source->state == SOURCE_ENDED)
        allow_lag(source, wanted.live_samples);
}

void source_release_room(struct source *source)
{
    struct retention in_force = {0};
    if (source->has_format && choose_retention(source, &source->settings, &in_force, NULL))
        resize_ring(source, in_force.ring_samples, NULL);
}

static bool change_retention(struct source *source, spectrad_error *error)
{
    struct retention wanted = {0};
    if (!choose_retention(source, &source->settings, &wanted, error) ||
        !resize_ring(source, wanted.ring_samples, error))
        return false;
    source->history_first = source_status(source).oldest_sample;
    allow_lag(source, wanted.live_samples);
    source->retention.history_samples = wanted.history_samples;
    return true;
}

bool source_adopt_settings(struct source *source, const struct source_settings *settings,
                           spectrad_error *error)
{
    struct analysis_options *analysis = analysis_options_copy(settings->analysis, error);
    if (!analysis)
        return false;
    pthread_mutex_lock(&source->retention_lock);
    analysis_options_destroy(&source->settings.analysis);
    source->settings.analysis = analysis;
    source->settings.keep_sound_ns = settings->keep_sound_ns;
    source->settings.keep_overview_ns = settings->keep_overview_ns;
    source->settings.history_ns = settings->history_ns;
    source->settings.keep_sound_ns = settings->keep_sound_ns;
    source->settings.event_lookback_ns = settings->event_lookback_ns;
    source->settings.history_is_default = settings->history_is_default;
    bool is_adopted = !source->has_format || change_retention(source, error);
    pthread_mutex_unlock(&source->retention_lock);
    return is_adopted;
}
