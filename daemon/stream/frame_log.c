#include "stream/frame_log.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/heap.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES (128 * KIB)

/* A chunk has room for a copy of the end of the previous one, so that frames on both sides of
 * their border can go out as one message. With thousands of clients, a second message for each
 * would double the delay. */
#define PREFIX_BYTES (16 * KIB)

/* Room for one backlog, and for two more that the network thread has not seen yet. */
#define CAPACITY_BYTES (3 * FRAME_LOG_BACKLOG_BYTES)
#define EXTRA_CHUNKS 4

/* The chunks of a backlog that is over are freed once they have lain unused for so long. */
#define KEEP_SPARE_NS (3 * NS_PER_S)

/* A frame counts as at least so many bytes, the size of a message's header. Otherwise the stamps
 * of tiny frames would take far more memory than the limits allow for. */
#define MIN_FRAME_WEIGHT 32

struct frame_stamp {
    uint64_t index;
    int64_t appended_ns;
};

struct frame_chunk {
    struct frame_chunk *next_spare;
    int64_t spared_ns;
    unsigned references; /* the log's, and one for each borrowed run */
    bool has_prefix;
    unsigned char *frames;
    struct frame_stamp stamps[];
};

struct frame_log {
    size_t frame_bytes, frame_weight;
    uint64_t chunk_frames, prefix_frames, slot_count;

    _Atomic uint64_t written, settled_index; /* by the writer */
    _Atomic uint64_t trimmed;                /* by the reader; a multiple of chunk_frames */
    struct frame_log_view view;

    pthread_mutex_t spare_lock;
    struct frame_chunk *spares;  /* the most recently used first */
    struct frame_chunk *slots[]; /* a ring */
};

struct frame_log *frame_log_create(size_t frame_bytes, spectrad_error *error)
{
    size_t weight = MAX(frame_bytes, MIN_FRAME_WEIGHT);
    uint64_t chunk_frames = MAX(CHUNK_BYTES / weight, 1);
    uint64_t slot_count = CAPACITY_BYTES / (chunk_frames * weight) + EXTRA_CHUNKS;
    struct frame_log *log = calloc(1, sizeof *log + slot_count * sizeof(struct frame_chunk *));
    if (!log) {
        fail_memory(error);
        return NULL;
    }
    log->frame_bytes = frame_bytes;
    log->frame_weight = weight;
    log->chunk_frames = chunk_frames;
    log->prefix_frames = PREFIX_BYTES / weight;
    log->slot_count = slot_count;
    pthread_mutex_init(&log->spare_lock, NULL);
    return log;
}

static void free_spares(struct frame_chunk *chunk)
{
    for (struct frame_chunk *next; chunk; chunk = next) {
        next = chunk->next_spare;
        heap_return(chunk);
    }
}

void frame_log_destroy(struct frame_log **handle)
{
    struct frame_log *log = *handle;
    if (!log)
        return;
    for (uint64_t slot = 0; slot < log->slot_count; slot++)
        free(log->slots[slot]);
    free_spares(log->spares);
    pthread_mutex_destroy(&log->spare_lock);
    free(log);
    *handle = NULL;
}

static uint64_t slot_of(const struct frame_log *log, uint64_t serial)
{
    return serial / log->chunk_frames % log->slot_count;
}

static const struct frame_stamp *stamp_of(const struct frame_log *log, uint64_t serial)
{
    return &log->slots[slot_of(log, serial)]->stamps[serial % log->chunk_frames];
}

static struct frame_chunk *obtain_chunk(struct frame_log *log)
{
    pthread_mutex_lock(&log->spare_lock);
    struct frame_chunk *chunk = log->spares;
    if (chunk)
        log->spares = chunk->next_spare;
    pthread_mutex_unlock(&log->spare_lock);

    if (!chunk) {
        size_t bytes_a_frame = sizeof(struct frame_stamp) + log->frame_bytes;
        size_t headroom = FRAME_HEADROOM + log->prefix_frames * log->frame_bytes;
        chunk = malloc(sizeof *chunk + headroom + log->chunk_frames * bytes_a_frame);
        if (!chunk)
            return NULL;
        chunk->frames = (unsigned char *)&chunk->stamps[log->chunk_frames] + headroom;
    }
    chunk->references = 1;
    chunk->has_prefix = false;
    return chunk;
}

static void release_chunk(struct frame_log *log, struct frame_chunk *chunk)
{
    if (--chunk->references > 0)
        return;
    chunk->spared_ns = monotonic_ns();
    pthread_mutex_lock(&log->spare_lock);
    chunk->next_spare = log->spares;
    log->spares = chunk;
    struct frame_chunk **link = &chunk->next_spare;
    while (*link && chunk->spared_ns - (*link)->spared_ns < KEEP_SPARE_NS)
        link = &(*link)->next_spare;
    struct frame_chunk *unused = *link;
    *link = NULL;
    pthread_mutex_unlock(&log->spare_lock);
    free_spares(unused);
}

uint64_t frame_log_room(const struct frame_log *log)
{
    return log->trimmed + log->slot_count * log->chunk_frames - log->written;
}

bool frame_log_append(struct frame_log *log, uint64_t first_index, uint64_t count,
                      const void *frames, int64_t now_ns, spectrad_error *error)
{
    uint64_t serial = log->written;
    for (uint64_t done = 0; done < count;) {
        struct frame_chunk **slot = &log->slots[slot_of(log, serial)];
        if (!*slot)
            *slot = obtain_chunk(log);
        if (!*slot)
            return fail_memory(error);

        uint64_t place = serial % log->chunk_frames;
        uint64_t length = MIN(count - done, log->chunk_frames - place);
        memcpy((*slot)->frames + place * log->frame_bytes,
               (const unsigned char *)frames + done * log->frame_bytes, length * log->frame_bytes);
        for (uint64_t i = 0; i < length; i++)
            (*slot)->stamps[place + i] = (struct frame_stamp){first_index + done + i, now_ns};
        done += length;
        serial += length;
    }
    log->written = serial;
    return true;
}

bool frame_log_settle(struct frame_log *log, uint64_t index)
{
    if (index <= log->settled_index)
        return false;
    log->settled_index = index;
    return true;
}

bool frame_log_refresh(struct frame_log *log)
{
    struct frame_log_view *view = &log->view;
    uint64_t settled_index = log->settled_index; /* first, so that `end` covers it */
    uint64_t end = log->written;
    if (end > view->end)
        settled_index = MAX(settled_index, stamp_of(log, end - 1)->index + 1);
    if (end == view->end && settled_index <= view->settled_index)
        return false;
    view->end = end;
    view->settled_index = MAX(view->settled_index, settled_index);
    return true;
}

const struct frame_log_view *frame_log_view(const struct frame_log *log)
{
    return &log->view;
}

uint64_t frame_log_index(const struct frame_log *log, uint64_t serial)
{
    return stamp_of(log, serial)->index;
}

static bool reaches(const struct frame_stamp *stamp, struct frame_stamp least)
{
    return stamp->index >= least.index && stamp->appended_ns >= least.appended_ns;
}

/* Both members of a stamp only ever rise, so one bisection serves for either. */
static uint64_t first_reaching(const struct frame_log *log, uint64_t low, struct frame_stamp least)
{
    uint64_t high = log->view.end;
    if (low < high && reaches(stamp_of(log, low), least))
        return low;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (reaches(stamp_of(log, middle), least))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

uint64_t frame_log_seek(const struct frame_log *log, uint64_t serial, uint64_t index)
{
    return first_reaching(log, serial, (struct frame_stamp){index, INT64_MIN});
}

uint64_t frame_log_skip_stale(const struct frame_log *log, uint64_t serial, int64_t since_ns,
                              uint64_t bytes)
{
    uint64_t end = log->view.end;
    if (serial >= end)
        return serial;
    uint64_t most_frames = bytes / log->frame_weight + 1;
    if (end - serial > most_frames)
        serial = end - most_frames;
    int64_t newest_ns = stamp_of(log, end - 1)->appended_ns;
    return first_reaching(log, serial, (struct frame_stamp){0, MIN(since_ns, newest_ns)});
}

/* Returns the chunk after that of `serial`, with the end of the earlier one copied in front of
 * its frames. The reader must make this copy: the writer could catch a frame while a message's
 * header is written over it. */
static struct frame_chunk *prefix_next_chunk(struct frame_log *log, uint64_t serial)
{
    const struct frame_chunk *chunk = log->slots[slot_of(log, serial)];
    struct frame_chunk *next = log->slots[slot_of(log, serial + log->chunk_frames)];
    size_t bytes = log->prefix_frames * log->frame_bytes;
    if (!next->has_prefix)
        memcpy(next->frames - bytes, chunk->frames + log->chunk_frames * log->frame_bytes - bytes,
               bytes);
    next->has_prefix = true;
    return next;
}

struct frame_run frame_log_borrow(struct frame_log *log, uint64_t serial, uint64_t limit)
{
    uint64_t left = log->chunk_frames - serial % log->chunk_frames;
    limit = MIN(limit, log->view.end - serial);
    limit = MIN(limit, left <= log->prefix_frames ? left + log->chunk_frames : left);

    struct frame_run run = {.index = stamp_of(log, serial)->index, .count = 1};
    while (run.count < limit && stamp_of(log, serial + run.count)->index == run.index + run.count)
        run.count++;
    if (run.count > left) {
        run.chunk = prefix_next_chunk(log, serial);
        run.bytes = run.chunk->frames - left * log->frame_bytes;
    } else {
        run.chunk = log->slots[slot_of(log, serial)];
        run.bytes = run.chunk->frames + (log->chunk_frames - left) * log->frame_bytes;
    }
    run.chunk->references++;
    return run;
}

void frame_log_release(struct frame_log *log, struct frame_run *run)
{
    if (run->chunk)
        release_chunk(log, run->chunk);
    *run = (struct frame_run){0};
}

bool frame_log_trim(struct frame_log *log, uint64_t serial)
{
    struct frame_log_view *view = &log->view;
    uint64_t first_before = view->first;
    for (; view->first + log->chunk_frames <= serial; view->first += log->chunk_frames) {
        struct frame_chunk **slot = &log->slots[slot_of(log, view->first)];
        release_chunk(log, *slot);
        *slot = NULL;
    }
    log->trimmed = view->first;
    return log->written - first_before >= log->slot_count * log->chunk_frames;
}
