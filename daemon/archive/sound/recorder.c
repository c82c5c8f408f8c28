/* The recorder's thread writes the first span that is due (backlog.h), one block in each step.
 * Samples stay due until they are committed to a file, so after a failure it simply begins a new
 * file with the first sample that is still due. */
#include "archive/sound/recorder.h"

#include "archive/archive_thread.h"
#include "archive/sound/backlog.h"
#include "archive/sound/sound_closer.h"
#include "audio/follower.h"
#include "audio/live_clock.h"
#include "audio/source.h"
#include "base/clock.h"
#include "base/macros.h"

#include <pthread.h>

#define TICK_NS (250 * NS_PER_MS)
#define SHORT_WAIT_NS (20 * NS_PER_MS)
#define RETRY_NS NS_PER_S
#define LEAST_BLOCK_BYTES (128 * KIB)

/* So many failures in a row are tried again soon, and not reported: closing a file often makes the
 * room for the next. */
#define QUIET_FAILURES 2

#define STUCK_NS (5 * NS_PER_S) /* how long a fast pipe waits for a recorder that is stuck */
#define PAUSE_NS (2 * NS_PER_S) /* a source that is quiet for so long ends an event's file */
#define CLOCK_JUMP_S 0.04       /* the timeline's steps are all larger, and its drift is smaller */
#define MOST_FILES_REMEMBERED 4096 /* four weeks, of an event that lasts so long */

struct recorded_file {
    struct sound_path path;
    struct span samples; /* for the open file, with those that are not yet committed */
    double keep_until_s;
    bool is_clip;
};

struct recorder {
    struct source_archive *archive;
    struct source *source;
    bool is_device;

    /* It guards the members of this group, and is never held while the disk is used. */
    pthread_mutex_t lock;
    struct archive_thread *thread;
    struct backlog backlog;
    bool is_continuous;
    uint64_t undecided; /* see recorder_await_events */
    struct source_hold hold;
    int64_t progress_ns; /* when the thread last wrote, or had nothing to write */

    /* The rest is the thread's. */
    struct sound_closer *closer;
    struct follower *follower;
    struct source_status status; /* at the start of this step */
    int64_t grown_ns;            /* when its count of samples last changed */
    void *block;
    uint64_t block_samples;
    struct sound_writer *writer; /* NULL between files */
    struct recorded_file file;   /* the writer's */
    double last_sample_s;        /* the time that its last sample had when it was read */
    GArray *closed_files;
    unsigned failures;
    int64_t retry_ns;
};

/* ---- The backlog, and a fast pipe ---- */

/* Keeps a fast pipe from overwriting what may yet be recorded. The follower's own hold would not
 * do: it covers neither what is read and not committed, nor the sound before an event to come. */
static void update_hold_and_unlock(struct recorder *recorder)
{
    struct source *source = recorder->source;
    uint64_t first = MIN(backlog_next(&recorder->backlog).first, recorder->undecided);
    if (source_can_be_held(source) && first != SOURCE_NEVER && !source_status(source).keeps_time &&
        monotonic_ns() - recorder->progress_ns < STUCK_NS)
        source_hold_set(source, &recorder->hold, first);
    else if (recorder->hold.is_set)
        source_hold_release(source, &recorder->hold);
    pthread_mutex_unlock(&recorder->lock);
}

static void note_progress(struct recorder *recorder)
{
    pthread_mutex_lock(&recorder->lock);
    recorder->progress_ns = monotonic_ns();
    update_hold_and_unlock(recorder);
}

static uint64_t mark_done(struct recorder *recorder, struct span samples)
{
    pthread_mutex_lock(&recorder->lock);
    uint64_t count = backlog_mark_done(&recorder->backlog, samples);
    update_hold_and_unlock(recorder);
    return count;
}

/* Gives the new marks to the files that have been begun. */
static void mark_files(struct recorder *recorder)
{
    pthread_mutex_lock(&recorder->lock);
    for (struct keep_mark mark; backlog_take_new_mark(&recorder->backlog, &mark);) {
        if (recorder->writer && spans_overlap(recorder->file.samples, mark.samples))
            recorder->file.keep_until_s = fmax(recorder->file.keep_until_s, mark.until_s);
        for (guint i = 0; i < recorder->closed_files->len; i++) {
            struct recorded_file *file =
                &g_array_index(recorder->closed_files, struct recorded_file, i);
            if (spans_overlap(file->samples, mark.samples) && file->keep_until_s < mark.until_s) {
                file->keep_until_s = mark.until_s;
                sound_closer_keep(recorder->closer, file->path, mark.until_s);
            }
        }
    }
    pthread_mutex_unlock(&recorder->lock);
}

/* ---- Files ---- */

static bool open_file(struct recorder *recorder, uint64_t sample,
                      const struct follower_block *block, spectrad_error *error)
{
    struct sound_tags tags = {
        .format = recorder->status.format,
        .run = source_run_id(recorder->source),
        .position = block->span.first,
        .sample = sample,
        .start_s = block->time_s,
    };
    pthread_mutex_lock(&recorder->lock);
    tags.is_clip = !recorder->is_continuous &&
                   backlog_keep_until(&recorder->backlog, (struct span){sample, sample + 1}) > 0;
    pthread_mutex_unlock(&recorder->lock);
    if (recorder->is_device)
        tags.format.sample_format = SPECTRAD_SAMPLE_S24;
    recorder->file = (struct recorded_file){.samples = {sample, sample}, .is_clip = tags.is_clip};
    recorder->writer =
        sound_writer_create(recorder->archive, &tags, recorder->status.format.sample_format, error);
    return recorder->writer != NULL;
}

static struct span committed_samples(const struct recorder *recorder)
{
    uint64_t first = recorder->file.samples.first;
    return (struct span){first, first + sound_writer_committed(recorder->writer)};
}

static bool commit(struct recorder *recorder, spectrad_error *error)
{
    struct recorded_file *file = &recorder->file;
    pthread_mutex_lock(&recorder->lock);
    file->keep_until_s =
        fmax(file->keep_until_s, backlog_keep_until(&recorder->backlog, file->samples));
    pthread_mutex_unlock(&recorder->lock);

    /* The ring may have forgotten the time of any sample before the last that was read. */
    uint64_t held_back =
        file->samples.end - file->samples.first - sound_writer_encoded(recorder->writer);
    double end_s =
        recorder->last_sample_s + (1 - (double)held_back) / recorder->status.format.rate_hz;
    uint64_t before = sound_writer_committed(recorder->writer);
    bool is_committed = sound_writer_commit(recorder->writer, end_s, file->keep_until_s, error);
    if (sound_writer_committed(recorder->writer) > before) {
        recorder->failures = 0;
        mark_done(recorder, committed_samples(recorder));
    }
    if (is_committed && sound_writer_begin_sync(recorder->writer))
        sound_closer_sync(recorder->closer, recorder->writer);
    return is_committed;
}

/* Closes the file with what has been committed so far. */
static void hand_file_to_closer(struct recorder *recorder)
{
    struct recorded_file file = recorder->file;
    file.path = sound_writer_path(recorder->writer);
    file.samples = committed_samples(recorder);
    sound_closer_close(recorder->closer, &recorder->writer);
    if (file.samples.first == file.samples.end)
        return;
    if (recorder->failures > 0 && file.keep_until_s > 0) /* the failed commit had the mark */
        sound_closer_keep(recorder->closer, file.path, file.keep_until_s);
    if (recorder->closed_files->len == MOST_FILES_REMEMBERED)
        g_array_remove_index(recorder->closed_files, 0);
    g_array_append_val(recorder->closed_files, file);
}

static bool close_file(struct recorder *recorder, spectrad_error *error)
{
    if (!recorder->writer)
        return true;
    if (!sound_writer_finish(recorder->writer, error) || !commit(recorder, error))
        return false;
    hand_file_to_closer(recorder);
    return true;
}

/* ---- Time, which runs evenly within a file ---- */

/* How much more time passes from one sample to another than the rate says. */
static double excess_s(const struct recorder *recorder, uint64_t from, uint64_t to)
{
    return fabs(source_time(recorder->source, to) - source_time(recorder->source, from) -
                (double)(to - from) / recorder->status.format.rate_hz);
}

/* The first of the samples after `from`, and before `end`, at which the clock was set; or `end`. */
static uint64_t find_clock_step(const struct recorder *recorder, uint64_t from, uint64_t end)
{
    uint64_t to = end - 1;
    while (excess_s(recorder, from, to) > CLOCK_JUMP_S) {
        uint64_t low = from, high = to;
        while (high - low > 1) {
            uint64_t middle = low + (high - low) / 2;
            if (excess_s(recorder, low, middle) > excess_s(recorder, middle, high))
                high = middle;
            else
                low = middle;
        }
        if (excess_s(recorder, low, high) <= CLOCK_JUMP_S)
            break; /* it is only drift */
        end = high;
        to = low; /* a smaller step may lie before it */
    }
    return end;
}

/* A pipe's first seconds are dated back once it proves to be live. Then their file has the wrong
 * name and time, and is written anew. */
static void redo_file_if_redated(struct recorder *recorder)
{
    struct recorded_file *file = &recorder->file;
    if (!recorder->writer || file->samples.first < source_oldest(recorder->source) ||
        fabs(source_time(recorder->source, file->samples.end - 1) - recorder->last_sample_s) <
            CLOCK_JUMP_S)
        return;
    pthread_mutex_lock(&recorder->lock);
    backlog_repeat(&recorder->backlog, file->samples, file->keep_until_s);
    update_hold_and_unlock(recorder);
    sound_closer_discard(recorder->closer, &recorder->writer);
}

/* ---- The thread ---- */

/* Writes a block of sound that begins at `first`, up to any step of the clock in it. */
static bool write_sound(struct recorder *recorder, uint64_t first,
                        const struct follower_block *block, spectrad_error *error)
{
    uint64_t block_end = follower_sample(recorder->follower);
    uint64_t end = find_clock_step(recorder, recorder->writer ? first - 1 : first, block_end);
    if (end == first)
        return close_file(recorder, error);
    if (!recorder->writer && !open_file(recorder, first, block, error))
        return false;
    end = MIN(end, first + sound_writer_room(recorder->writer));
    if (!sound_writer_append(recorder->writer, recorder->block, end - first, error))
        return false;
    recorder->file.samples.end = end;
    recorder->last_sample_s = source_time(recorder->source, end - 1);
    return sound_writer_room(recorder->writer) > 0 ? commit(recorder, error)
                                                   : close_file(recorder, error);
}

/* The source has the first of these samples, or has had it. */
static bool record_block(struct recorder *recorder, struct span samples, spectrad_error *error)
{
    struct follower *follower = recorder->follower;
    struct follower_block block;
    follower_read(follower, recorder->block,
                  MIN(samples.end - samples.first, recorder->block_samples), &block);
    follower_release(follower);
    if (block.kind == FOLLOWER_SOUND)
        return write_sound(recorder, samples.first, &block, error);

    samples.end = follower_sample(follower);
    if (!close_file(recorder, error))
        return false;
    uint64_t count = mark_done(recorder, samples);
    if (block.kind == FOLLOWER_MISSED)
        archive_count_loss(recorder->archive, ARCHIVE_SOUND,
                           (double)count / recorder->status.format.rate_hz);
    return true;
}

/* The samples to write next. `*ends_file` says that no later ones can continue the open file. */
static struct span choose_samples(struct recorder *recorder, bool *ends_file)
{
    const struct source_status *status = &recorder->status;
    pthread_mutex_lock(&recorder->lock);
    struct span due = backlog_next(&recorder->backlog);
    size_t due_count = recorder->backlog.due->len;
    uint64_t undecided = recorder->undecided;
    *ends_file = recorder->writer && recorder->file.is_clip && recorder->is_continuous;
    pthread_mutex_unlock(&recorder->lock);
    if (!recorder->writer || *ends_file)
        return due;

    uint64_t end = recorder->file.samples.end;
    bool is_next_in_file = due.first == committed_samples(recorder).end;
    if (is_next_in_file && due.end > end) {
        /* A live input that has been away for this long can only come back after a gap. */
        bool is_away = (double)status->owed_samples > LIVE_MOST_AHEAD_S * status->format.rate_hz;
        *ends_file = end >= status->samples && (is_away || status->state == SOURCE_ENDED);
        return (struct span){end, due.end};
    }
    *ends_file = due_count > (is_next_in_file ? 1 : 0) || undecided > end ||
                 monotonic_ns() - recorder->grown_ns > PAUSE_NS;
    return (struct span){SOURCE_NEVER, SOURCE_NEVER};
}

static void wake(void *user)
{
    archive_thread_wake(user);
}

static bool advance(struct recorder *recorder, int64_t *wait_ns, spectrad_error *error)
{
    redo_file_if_redated(recorder);
    bool ends_file;
    struct span samples = choose_samples(recorder, &ends_file);
    *wait_ns = 0;
    if (ends_file)
        return close_file(recorder, error);

    uint64_t first = MIN(samples.first, recorder->status.samples);
    if (first != follower_sample(recorder->follower))
        follower_seek(recorder->follower, first);
    if (first < recorder->status.samples)
        return record_block(recorder, samples, error);
    *wait_ns = TICK_NS;
    return !recorder->writer || commit(recorder, error); /* for a new mark, or a sync */
}

/* Whether the source has sound to record. A demo that stands in for a microphone has none. */
static bool look_at_source(struct recorder *recorder)
{
    struct source_status status = source_status(recorder->source);
    if (status.samples != recorder->status.samples)
        recorder->grown_ns = monotonic_ns();
    recorder->status = status;
    if (status.samples == 0 || status.is_stand_in)
        return false;
    if (!recorder->follower) {
        size_t sample_bytes = signal_sample_bytes(&status.format);
        /* About a tick of sound. The rest of a larger block would stay resident after a stall. */
        size_t tick_bytes = (size_t)(status.format.rate_hz * TICK_NS / NS_PER_S) * sample_bytes;
        size_t bytes = MIN(MAX(tick_bytes, LEAST_BLOCK_BYTES), SOUND_WRITER_MOST_BYTES);
        recorder->block_samples = bytes / sample_bytes;
        recorder->block = g_malloc(bytes);
        recorder->follower = follower_create(recorder->source, 0);
        follower_release(recorder->follower);
    }
    return true;
}

static int64_t note_failure(struct recorder *recorder, const spectrad_error *error)
{
    bool is_lasting = ++recorder->failures > QUIET_FAILURES;
    if (recorder->writer)
        hand_file_to_closer(recorder);
    if (is_lasting)
        archive_report(recorder->archive, ARCHIVE_SOUND, error);
    int64_t wait_ns =
        is_lasting ? RETRY_NS : recorder->failures * recorder->failures * SHORT_WAIT_NS;
    recorder->retry_ns = monotonic_ns() + wait_ns;
    return wait_ns;
}

/* Returns the nanoseconds until there may be more to do, which is TICK_NS if all is written. */
static int64_t work(struct recorder *recorder)
{
    mark_files(recorder);
    int64_t wait_ns = TICK_NS;
    if (look_at_source(recorder)) {
        if (!recorder->writer && sound_closer_is_behind(recorder->closer))
            return SHORT_WAIT_NS;
        spectrad_error error;
        if (!advance(recorder, &wait_ns, &error))
            return note_failure(recorder, &error);
    }
    if (recorder->failures == 0 || (wait_ns > 0 && !recorder->writer))
        note_progress(recorder);
    return wait_ns;
}

static int64_t step(void *user)
{
    struct recorder *recorder = user;
    int64_t wait_ns = recorder->retry_ns - monotonic_ns();
    if (wait_ns > 0)
        return wait_ns;
    wait_ns = work(recorder);

    /* A fast pipe would fill the ring long before the next tick. */
    pthread_mutex_lock(&recorder->lock);
    uint64_t due = backlog_next(&recorder->backlog).first;
    if (wait_ns == TICK_NS && due != SOURCE_NEVER && recorder->follower)
        follower_set_alarm(recorder->follower, wake, recorder->thread);
    pthread_mutex_unlock(&recorder->lock);
    return wait_ns;
}

static void destroy(struct recorder *recorder)
{
    sound_closer_stop(&recorder->closer);
    follower_destroy(&recorder->follower);
    source_hold_release(recorder->source, &recorder->hold);
    source_unref(&recorder->source);
    backlog_clear(&recorder->backlog);
    g_array_free(recorder->closed_files, true);
    pthread_mutex_destroy(&recorder->lock);
    g_free(recorder->block);
    g_free(recorder);
}

static void finish(void *user)
{
    struct recorder *recorder = user;
    for (;;) {
        bool has_all_samples = source_has_stopped(recorder->source);
        archive_thread_go_on();
        int64_t wait_ns = work(recorder);
        if (has_all_samples && wait_ns >= TICK_NS) /* all is written, or the failure lasts */
            break;
        g_usleep((gulong)MIN(wait_ns, SHORT_WAIT_NS) / 1000);
    }
    spectrad_error error;
    if (!close_file(recorder, &error))
        note_failure(recorder, &error);
    uint64_t lost = mark_done(recorder, (struct span){0, recorder->status.samples});
    if (lost > 0 && !recorder->status.is_stand_in)
        archive_count_loss(recorder->archive, ARCHIVE_SOUND,
                           (double)lost / recorder->status.format.rate_hz);
    destroy(recorder);
}

/* ---- For the owner ---- */

struct recorder *recorder_start(struct source_archive *archive, struct source *source,
                                bool is_device, spectrad_error *error)
{
    struct recorder *recorder = g_new(struct recorder, 1);
    *recorder = (struct recorder){
        .archive = archive,
        .source = source_ref(source),
        .is_device = is_device,
        .undecided = SOURCE_NEVER,
        .progress_ns = monotonic_ns(),
        .closer = sound_closer_start(archive, error),
        .closed_files = g_array_new(false, false, sizeof(struct recorded_file)),
    };
    pthread_mutex_init(&recorder->lock, NULL);
    backlog_init(&recorder->backlog);
    const struct archive_thread_params params = {"recorder", step, finish, recorder};
    pthread_mutex_lock(&recorder->lock);
    if (recorder->closer)
        recorder->thread = archive_thread_start(source_archive_owner(archive), &params, error);
    pthread_mutex_unlock(&recorder->lock);
    if (recorder->thread)
        return recorder;
    destroy(recorder);
    return NULL;
}

void recorder_stop(struct recorder **recorder)
{
    if (*recorder)
        archive_thread_stop(&(struct archive_thread *){g_steal_pointer(recorder)->thread});
}

void recorder_record_all(struct recorder *recorder, bool is_continuous)
{
    if (is_continuous == recorder->is_continuous)
        return;
    pthread_mutex_lock(&recorder->lock);
    recorder->is_continuous = is_continuous;
    uint64_t next = source_status(recorder->source).samples;
    if (is_continuous)
        backlog_add(&recorder->backlog, (struct span){next, SOURCE_NEVER}, 0);
    else
        backlog_withdraw(&recorder->backlog, next);
    update_hold_and_unlock(recorder);
}

void recorder_keep(struct recorder *recorder, struct span samples, double until_s)
{
    pthread_mutex_lock(&recorder->lock);
    backlog_add(&recorder->backlog, samples, until_s);
    bool may_be_waited_for = recorder->hold.is_set;
    update_hold_and_unlock(recorder);
    if (may_be_waited_for)
        archive_thread_wake(recorder->thread);
}

void recorder_await_events(struct recorder *recorder, uint64_t sample)
{
    pthread_mutex_lock(&recorder->lock);
    recorder->undecided = sample;
    update_hold_and_unlock(recorder);
}

bool recorder_is_busy(struct recorder *recorder)
{
    pthread_mutex_lock(&recorder->lock);
    bool is_busy =
        backlog_next(&recorder->backlog).first < source_status(recorder->source).samples &&
        monotonic_ns() - recorder->progress_ns < STUCK_NS;
    pthread_mutex_unlock(&recorder->lock);
    return is_busy;
}
