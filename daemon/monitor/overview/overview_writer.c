#include "monitor/overview/overview_writer.h"

#include "archive/archive_thread.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/macros.h"

#include <glib.h>
#include <pthread.h>
#include <string.h>

#define QUEUE_BYTES (16 * MIB)
#define SHORTEST_QUEUE 4
#define LONGEST_QUEUE 300
/* Seconds that were on their way when the input was told to wait must still fit. */
#define MOST_QUEUE_LENGTHS 4

#define MANY_EVENTS 1000
#define MOST_EVENTS 20000

/* A step writes at most so much, which keeps it short. */
#define STEP_CHANNEL_SECONDS 128
#define STEP_EVENTS 64

#define HUNG_NS (3 * NS_PER_S) /* after which an input no longer waits for a step */
#define REST_NS (3 * NS_PER_S) /* with nothing to write, after which the files are closed */
#define RETRY_NS NS_PER_S

struct queued_second {
    struct overview_second second;
    struct overview_channel channels[];
};

struct queued_event {
    struct event event;
    int64_t keep_s;
};

struct queued_calibration {
    const struct settings *settings; /* a reference, which keeps `options` */
    const struct analysis_options *options;
    int64_t from_ns;
};

struct overview_writer {
    struct source_archive *source;
    struct overview *overview;
    struct archive_thread *thread;
    struct log_throttle log_throttle;

    pthread_mutex_t lock; /* guards the next group, and is never held during a write */
    GQueue seconds, events, calibrations; /* oldest first */
    GHashTable *events_by_id;             /* those in `events` */
    int64_t busy_since_ns;                /* 0 between steps */
    bool is_failing;
    bool has_unwritten; /* seconds or events, in the queues or in the present step */

    /* The rest belongs to the thread. */
    int64_t started_ns;
    struct queued_calibration *calibration; /* the latest that was stored */
    int64_t last_second_s;
    int64_t rest_ns; /* when to close the files; 0 if they are closed */
};

static void free_calibration(void *user)
{
    struct queued_calibration *calibration = user;
    if (calibration)
        settings_unref(&calibration->settings);
    g_free(calibration);
}

size_t overview_queue_length(uint32_t channels)
{
    size_t affordable = QUEUE_BYTES / (channels * sizeof(struct overview_channel));
    return CLAMP(affordable, SHORTEST_QUEUE, LONGEST_QUEUE);
}

/* ---- The thread ---- */

static void *peek(struct overview_writer *writer, GQueue *queue)
{
    pthread_mutex_lock(&writer->lock);
    void *first = g_queue_peek_head(queue);
    pthread_mutex_unlock(&writer->lock);
    return first;
}

static void *pop(struct overview_writer *writer, GQueue *queue)
{
    pthread_mutex_lock(&writer->lock);
    void *first = g_queue_pop_head(queue);
    pthread_mutex_unlock(&writer->lock);
    return first;
}

static bool note_calibration(struct overview_writer *writer,
                             const struct queued_calibration *calibration, int64_t from_ns,
                             spectrad_error *error)
{
    struct analysis_options options = analysis_options_combine(calibration->options, NULL);
    return overview_note_calibration(writer->overview, from_ns, &options.calibration,
                                     options.calibration_unit, error);
}

static bool write_calibrations(struct overview_writer *writer, spectrad_error *error)
{
    for (struct queued_calibration *next; (next = peek(writer, &writer->calibrations));) {
        if (!note_calibration(writer, next, next->from_ns, error))
            return false;
        if (!writer->calibration) /* no sound of this run had another */
            next->from_ns = INT64_MIN;
        free_calibration(writer->calibration);
        writer->calibration = pop(writer, &writer->calibrations);
    }
    return true;
}

/* If the clock has jumped, the list may have another calibration for this second's time. Seconds
 * from before the latest change may still be queued, and keep the one that they had. */
static bool confirm_calibration(struct overview_writer *writer,
                                const struct overview_second *second, spectrad_error *error)
{
    struct queued_calibration *calibration = writer->calibration;
    int64_t start_ns = second->start_s * NS_PER_S + second->from_ms * NS_PER_MS;
    if (calibration && second->start_s < writer->last_second_s)
        calibration->from_ns = INT64_MIN;
    writer->last_second_s = second->start_s;
    return !calibration || start_ns < calibration->from_ns ||
           note_calibration(writer, calibration, start_ns, error);
}

/* Gives up the oldest seconds, all of them or those beyond one length of the queue. */
static void lose_seconds(struct overview_writer *writer, bool keeps_some)
{
    double lost_s = 0;
    pthread_mutex_lock(&writer->lock);
    for (struct queued_second *oldest; (oldest = g_queue_peek_head(&writer->seconds));) {
        size_t kept = keeps_some ? overview_queue_length(oldest->second.channel_count) : 0;
        if (writer->seconds.length <= kept)
            break;
        lost_s += oldest->second.seconds;
        g_free(g_queue_pop_head(&writer->seconds));
    }
    pthread_mutex_unlock(&writer->lock);
    archive_count_loss(writer->source, ARCHIVE_OVERVIEW, lost_s);
}

/* Moves the seconds that it writes from the queue to `taken`. */
static bool write_and_commit(struct overview_writer *writer, GQueue *taken, spectrad_error *error)
{
    for (size_t work = 0; work < STEP_CHANNEL_SECONDS;) {
        struct queued_second *queued = pop(writer, &writer->seconds);
        if (!queued)
            break;
        g_queue_push_tail(taken, queued);
        work += queued->second.channel_count;
        if (!confirm_calibration(writer, &queued->second, error) ||
            !overview_write(writer->overview, &queued->second, error))
            return false;
    }
    return overview_commit(writer->overview, error);
}

/* A failure puts the seconds back for the next try. Writing one twice does no harm. */
static bool write_seconds(struct overview_writer *writer, spectrad_error *error)
{
    int64_t last_second_s = writer->last_second_s;
    GQueue taken = G_QUEUE_INIT;
    if (write_and_commit(writer, &taken, error)) {
        g_queue_clear_full(&taken, g_free);
        return true;
    }
    writer->last_second_s = last_second_s; /* or that try would look like a step of the clock */
    pthread_mutex_lock(&writer->lock);
    while (taken.length > 0)
        g_queue_push_head(&writer->seconds, g_queue_pop_tail(&taken));
    pthread_mutex_unlock(&writer->lock);
    return false;
}

static struct queued_event *take_event(struct overview_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    struct queued_event *queued = g_queue_pop_head(&writer->events);
    if (queued)
        g_hash_table_remove(writer->events_by_id, &queued->event.id);
    pthread_mutex_unlock(&writer->lock);
    return queued;
}

/* Puts it back for the next try, unless a newer state of it waits. */
static void return_event(struct overview_writer *writer, struct queued_event *queued)
{
    pthread_mutex_lock(&writer->lock);
    if (g_hash_table_contains(writer->events_by_id, &queued->event.id)) {
        g_free(queued);
    } else {
        g_queue_push_head(&writer->events, queued);
        g_hash_table_insert(writer->events_by_id, &queued->event.id, queued);
    }
    pthread_mutex_unlock(&writer->lock);
}

static bool write_events(struct overview_writer *writer, spectrad_error *error)
{
    struct queued_event *queued;
    for (size_t count = 0; count < STEP_EVENTS && (queued = take_event(writer)); count++) {
        if (!overview_put_event(writer->overview, &queued->event, queued->keep_s, error)) {
            return_event(writer, queued);
            return false;
        }
        g_free(queued);
    }
    return true;
}

static bool write_some(struct overview_writer *writer, spectrad_error *error)
{
    if (overview_end_open_events(writer->overview, error) && write_calibrations(writer, error) &&
        write_seconds(writer, error))
        return write_events(writer, error);
    /* First the cause, since a loss without one is blamed on a slow disk. */
    archive_report(writer->source, ARCHIVE_OVERVIEW, error);
    lose_seconds(writer, true);
    return false;
}

static bool has_work(struct overview_writer *writer)
{
    return peek(writer, &writer->seconds) || peek(writer, &writer->events) ||
           peek(writer, &writer->calibrations);
}

static void set_state(struct overview_writer *writer, int64_t busy_since_ns, bool is_failing)
{
    pthread_mutex_lock(&writer->lock);
    writer->busy_since_ns = busy_since_ns;
    writer->is_failing = is_failing;
    writer->has_unwritten = writer->seconds.length > 0 || writer->events.length > 0;
    pthread_mutex_unlock(&writer->lock);
}

static int64_t step(void *user)
{
    struct overview_writer *writer = user;
    int64_t now_ns = monotonic_ns();
    /* After the reload that turns the archive on, its folder takes a moment to open. */
    int64_t grace_ns = writer->started_ns + HUNG_NS - now_ns;
    if (grace_ns > 0 && archive_epoch(source_archive_owner(writer->source)) == 0)
        return grace_ns;
    bool must_write = has_work(writer);
    if (!must_write && (writer->rest_ns == 0 || now_ns < writer->rest_ns))
        return writer->rest_ns == 0 ? -1 : writer->rest_ns - now_ns;

    spectrad_error error;
    set_state(writer, now_ns, writer->is_failing);
    bool is_done =
        must_write ? write_some(writer, &error) : overview_flush(writer->overview, &error);
    set_state(writer, 0, !is_done);
    /* Closing the files proves nothing about a disk that refused to write. */
    if (must_write || !is_done)
        archive_report(writer->source, ARCHIVE_OVERVIEW, is_done ? NULL : &error);
    writer->rest_ns = must_write ? now_ns + REST_NS : 0;
    return is_done ? 0 : RETRY_NS;
}

static void free_writer(struct overview_writer *writer)
{
    g_hash_table_unref(writer->events_by_id);
    g_queue_clear_full(&writer->seconds, g_free);
    g_queue_clear_full(&writer->events, g_free);
    g_queue_clear_full(&writer->calibrations, free_calibration);
    free_calibration(writer->calibration);
    pthread_mutex_destroy(&writer->lock);
    g_free(writer);
}

static void finish(void *user)
{
    struct overview_writer *writer = user;
    spectrad_error error;
    bool is_done = true;
    while (is_done && has_work(writer)) {
        archive_thread_go_on();
        is_done = write_some(writer, &error);
    }
    if (!is_done || !overview_flush(writer->overview, &error))
        archive_report(writer->source, ARCHIVE_OVERVIEW, &error);
    lose_seconds(writer, false);
    free_writer(writer);
}

/* ---- For those who feed it ---- */

struct overview_writer *overview_writer_start(struct source_archive *source, spectrad_error *error)
{
    struct overview_writer *writer = g_new(struct overview_writer, 1);
    *writer = (struct overview_writer){
        .source = source,
        .overview = overview_of(source),
        .events_by_id = g_hash_table_new(g_int64_hash, g_int64_equal),
        .started_ns = monotonic_ns(),
        .last_second_s = INT64_MIN,
    };
    pthread_mutex_init(&writer->lock, NULL);
    const struct archive_thread_params params = {"overview", step, finish, writer};
    writer->thread = archive_thread_start(source_archive_owner(source), &params, error);
    if (writer->thread)
        return writer;
    free_writer(writer);
    return NULL;
}

void overview_writer_stop(struct overview_writer **handle)
{
    struct overview_writer *writer = g_steal_pointer(handle);
    /* Taken out first, since the thread frees the writer as soon as it is stopped. */
    struct archive_thread *thread = writer ? writer->thread : NULL;
    archive_thread_stop(&thread);
}

void overview_writer_add_second(void *user, const struct overview_second *second)
{
    struct overview_writer *writer = user;
    size_t channel_bytes = second->channel_count * sizeof *second->channels;
    struct queued_second *queued = g_malloc(sizeof *queued + channel_bytes);
    queued->second = *second;
    queued->second.channels = memcpy(queued->channels, second->channels, channel_bytes);

    pthread_mutex_lock(&writer->lock);
    bool fits =
        writer->seconds.length < MOST_QUEUE_LENGTHS * overview_queue_length(second->channel_count);
    if (fits)
        g_queue_push_tail(&writer->seconds, queued);
    writer->has_unwritten = true;
    pthread_mutex_unlock(&writer->lock);
    if (fits) {
        archive_thread_wake(writer->thread);
    } else {
        archive_count_loss(writer->source, ARCHIVE_OVERVIEW, second->seconds);
        g_free(queued);
    }
}

/* With the lock held. */
static bool disk_works(const struct overview_writer *writer)
{
    bool hangs = writer->busy_since_ns > 0 && monotonic_ns() - writer->busy_since_ns > HUNG_NS;
    return !hangs && !writer->is_failing;
}

bool overview_writer_is_busy(struct overview_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    bool is_busy = writer->has_unwritten && disk_works(writer);
    pthread_mutex_unlock(&writer->lock);
    return is_busy;
}

bool overview_writer_is_behind(struct overview_writer *writer)
{
    pthread_mutex_lock(&writer->lock);
    const struct queued_second *newest = g_queue_peek_tail(&writer->seconds);
    bool is_long =
        writer->events.length >= MANY_EVENTS ||
        (newest && writer->seconds.length >= overview_queue_length(newest->second.channel_count));
    bool is_behind = is_long && disk_works(writer);
    pthread_mutex_unlock(&writer->lock);
    return is_behind;
}

void overview_writer_put_event(struct overview_writer *writer, const struct event *event,
                               int64_t keep_s)
{
    pthread_mutex_lock(&writer->lock);
    struct queued_event *queued = g_hash_table_lookup(writer->events_by_id, &event->id);
    bool is_new = !queued && writer->events.length < MOST_EVENTS;
    if (is_new)
        queued = g_new(struct queued_event, 1);
    if (queued)
        *queued = (struct queued_event){*event, keep_s};
    if (is_new) {
        g_queue_push_tail(&writer->events, queued);
        writer->has_unwritten = true;
        g_hash_table_insert(writer->events_by_id, &queued->event.id, queued);
    }
    pthread_mutex_unlock(&writer->lock);
    if (queued)
        archive_thread_wake(writer->thread);
    else
        log_throttled(&writer->log_throttle, LOG_LEVEL_ERROR,
                      "source %s: an event of rule %s is not stored, since %d wait for the disk "
                      "already; check the disk, or lengthen the rule's hold",
                      event->source, event->rule, MOST_EVENTS);
}

void overview_writer_set_calibration(struct overview_writer *writer,
                                     const struct settings *settings,
                                     const struct source_settings *source, int64_t from_ns)
{
    struct queued_calibration *queued = g_new(struct queued_calibration, 1);
    *queued = (struct queued_calibration){settings_ref(settings), source->analysis, from_ns};
    pthread_mutex_lock(&writer->lock);
    g_queue_push_tail(&writer->calibrations, queued);
    pthread_mutex_unlock(&writer->lock);
    archive_thread_wake(writer->thread);
}
