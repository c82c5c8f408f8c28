#include "audio/inputs/raw_input.h"

#include "base/error.h"
#include "base/heap.h"
#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PIPE_BUFFER_BYTES ((int)MIB) /* the most that Linux grants by default */
#define RELAY_BYTES ((int)(MIB / 2)) /* a read and its source then stay in a core's cache */
#define RELAYED_BYTES_PER_S 32e6     /* below this, a relay saves less than it costs */
#define MOST_WITHHELD_BYTES (32 * MIB)
#define WITHHOLDING_TICK_NS (20 * NS_PER_MS)
#define OVERDUE_S 0.5 /* this long after a chunk was due, sound counts as missing */

void raw_input_clear(struct raw_input *raw)
{
    free(raw->withheld);
    if (raw->has_relay) {
        close(raw->relay[0]);
        close(raw->relay[1]);
        close(raw->null_fd);
    }
    *raw = (struct raw_input){0};
}

bool raw_set_format(struct source *source, spectrad_error *error)
{
    const struct source_settings *settings = &source->settings;
    if (settings->rate_hz == 0 || settings->channels == 0)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "%s carries raw samples, so it needs rate and channels", settings->input.text);
    struct signal_format format = {settings->rate_hz, (uint32_t)settings->channels,
                                   settings->sample_format};
    return source_set_format(source, format, error);
}

void raw_enlarge_pipe(int fd)
{
    if (fcntl(fd, F_GETPIPE_SZ) < PIPE_BUFFER_BYTES)
        fcntl(fd, F_SETPIPE_SZ, PIPE_BUFFER_BYTES);
}

/* Without one, reading only costs more. */
static void open_relay(const struct source *source, struct raw_input *raw)
{
    if (source->format.rate_hz * (double)source->sample_bytes < RELAYED_BYTES_PER_S ||
        (raw->null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC)) < 0)
        return;
    raw->has_relay = pipe2(raw->relay, O_CLOEXEC | O_NONBLOCK) == 0;
    if (raw->has_relay)
        fcntl(raw->relay[1], F_SETPIPE_SZ, RELAY_BYTES);
    else
        close(raw->null_fd);
}

/* As read. Linux locks a pipe while either end copies, and the other end spins meanwhile. So the
 * relay borrows the pages, and is copied from. They leave the pipe only after that, because a
 * writer that gave them with vmsplice may then change them. */
static ssize_t read_through_relay(const struct raw_input *raw, int fd, uint8_t *bytes, size_t most)
{
    ssize_t lent = raw->has_relay ? tee(fd, raw->relay[1], most, SPLICE_F_NONBLOCK) : -1;
    if (lent < 0 && (!raw->has_relay || errno != EAGAIN))
        return read(fd, bytes, most); /* only a pipe can lend its pages */
    for (ssize_t done = 0, got; done < lent; done += got) {
        got = read(raw->relay[0], bytes + done, (size_t)(lent - done));
        if (got < 0)
            return got;
    }
    return lent > 0 ? splice(fd, NULL, raw->null_fd, NULL, (size_t)lent, SPLICE_F_NONBLOCK) : lent;
}

static bool resize_withheld(struct raw_input *raw, size_t bytes)
{
    uint8_t *moved = realloc(raw->withheld, bytes);
    if (!moved)
        return false;
    raw->withheld = moved;
    raw->withheld_capacity = bytes;
    return true;
}

/* Sizes the buffer for the withheld samples and one more read, and at the first call opens the
 * relay and starts the live clock. Pages of the buffer that are not used take no memory. */
static bool prepare(struct source *source, struct raw_input *raw)
{
    size_t least_bytes = (source->max_claim_samples + 1) * source->sample_bytes;
    size_t bytes = least_bytes + raw->clock.withheld * source->sample_bytes;
    if (bytes != raw->withheld_capacity && !resize_withheld(raw, bytes))
        return false;
    if (raw->clock.timeline)
        return true;
    open_relay(source, raw);
    enum input_kind kind = source->settings.input.kind;
    live_clock_init(&raw->clock,
                    kind == INPUT_PIPE      ? LIVE_PIPE
                    : kind == INPUT_COMMAND ? LIVE_COMMAND
                                            : LIVE_DEVICE,
                    &source->timeline, MOST_WITHHELD_BYTES / source->sample_bytes);
    /* After a reload, the previous source may have stopped in the middle of a sample. */
    raw->withheld_bytes = source->writer_bytes % source->sample_bytes;
    memset(raw->withheld, 0, raw->withheld_bytes);
    return true;
}

static struct live_time lock_clock(struct source *source)
{
    struct clock_pair now = clock_read_pair(LIVE_CLOCK);
    source_lock_timeline(source);
    return (struct live_time){(double)now.steady_ns / NS_PER_S, (double)now.unix_ns / NS_PER_S};
}

static void unlock_clock(struct source *source, const struct live_clock *clock)
{
    if (!clock->is_live)
        source->overdue_s = INFINITY;
    else
        source->overdue_s = clock->is_away ? 0 : live_clock_chunk_s(clock) + OVERDUE_S;
    source->to_unix_s = clock->to_unix_s;
    source->is_paced = clock->is_live && clock->kind == LIVE_COMMAND;
    pthread_mutex_unlock(&source->lock);
}

static const uint8_t *publish_from(struct source *source, const uint8_t *bytes, uint64_t count)
{
    const uint8_t *end = bytes + count * source->sample_bytes;
    for (struct ring_span room; count > 0 && (room = source_claim_unheld(source)).count > 0;) {
        room.count = MIN(room.count, count);
        memcpy(room.bytes, end - count * source->sample_bytes, room.count * source->sample_bytes);
        source_publish(source, room);
        count -= room.count;
    }
    return end;
}

static void publish_withheld(struct source *source, struct raw_input *raw,
                             struct live_release release)
{
    const uint8_t *rest = publish_from(source, raw->withheld, release.before);
    source_publish_silence(source, release.silence);
    rest = publish_from(source, rest, release.after);
    if (rest == raw->withheld)
        return;
    size_t bytes = (size_t)(rest - raw->withheld);
    raw->withheld_bytes -= bytes;
    memmove(raw->withheld, rest, raw->withheld_bytes);
    /* So much is the backlog of a stall, whose pages would stay resident. */
    const double backlog_s = 0.25;
    if ((double)(release.before + release.after) > backlog_s * source->format.rate_hz)
        heap_discard(raw->withheld + raw->withheld_bytes, bytes);
}

static struct live_release receive(struct source *source, struct raw_input *raw, uint64_t count)
{
    raw->is_present = true;
    raw->arrived_ns = live_now_ns();
    source_set_state(source, SOURCE_RUNNING);
    if (count == 0)
        return (struct live_release){0};
    struct live_release release =
        live_clock_receive(&raw->clock, lock_clock(source), count, source->writer_was_blocked);
    source->writer_was_blocked = false;
    unlock_clock(source, &raw->clock);
    return release;
}

/* While nothing is withheld, it reads straight into the ring, and moves only what the clock then
 * withholds into the buffer. Otherwise it appends to the buffer. */
enum raw_result raw_read(struct source *source, struct raw_input *raw, int fd)
{
    if (!prepare(source, raw))
        return RAW_FAILED;
    size_t sample_bytes = source->sample_bytes;
    size_t partial_bytes = raw->withheld_bytes % sample_bytes;
    bool is_direct = raw->clock.withheld == 0;
    struct ring_span room = {raw->withheld + raw->withheld_bytes - partial_bytes,
                             source->max_claim_samples};
    if (is_direct)
        room = source_claim_unheld(source);
    if (source->stopping)
        return RAW_ENDED;
    if (is_direct)
        memcpy(room.bytes, raw->withheld, partial_bytes);

    ssize_t got = read_through_relay(raw, fd, room.bytes + partial_bytes,
                                     room.count * sample_bytes - partial_bytes);
    if (got == 0)
        return RAW_ENDED;
    if (got < 0 && errno != EAGAIN && errno != EINTR)
        return RAW_FAILED;
    if (got < 0) {
        raw_poll(source, raw);
        return RAW_EMPTY;
    }
    source->writer_bytes += (size_t)got;
    raw->withheld_bytes += (size_t)got;
    room.count = (partial_bytes + (size_t)got) / sample_bytes;
    struct live_release release = receive(source, raw, room.count);

    if (is_direct) {
        room.count = release.before;
        raw->withheld_bytes -= room.count * sample_bytes;
        memcpy(raw->withheld, room.bytes + room.count * sample_bytes, raw->withheld_bytes);
        source_publish(source, room);
        release.before = 0;
    }
    publish_withheld(source, raw, release);
    return RAW_READ;
}

typedef struct live_release clock_event(struct live_clock *clock, struct live_time now);

static void report(struct source *source, struct raw_input *raw, clock_event *event)
{
    if (!raw->clock.timeline)
        return;
    struct live_release release = event(&raw->clock, lock_clock(source));
    unlock_clock(source, &raw->clock);
    publish_withheld(source, raw, release);
}

void raw_poll(struct source *source, struct raw_input *raw)
{
    report(source, raw, live_clock_poll);
}

int64_t raw_wait_ns(const struct raw_input *raw, int64_t most_ns)
{
    return raw->clock.withheld > 0 ? shorter_wait(WITHHOLDING_TICK_NS, most_ns) : most_ns;
}

void raw_pause(struct source *source, struct raw_input *raw, int64_t pause_ns)
{
    int64_t until_ns = live_now_ns() + pause_ns;
    for (; pause_ns > 0 && !source->stopping; pause_ns = until_ns - live_now_ns()) {
        raw_poll(source, raw);
        source_wait(source, -1, MIN(pause_ns, LIVE_TICK_NS));
    }
}

void raw_report_loss(struct source *source, struct raw_input *raw)
{
    report(source, raw, live_clock_lose);
}

size_t raw_end_writer(struct source *source, struct raw_input *raw)
{
    if (source->stopping) /* after a reload, a new source may go on with this writer */
        return 0;
    report(source, raw, live_clock_leave);
    size_t partial_bytes = raw->withheld_bytes;
    source->writer_bytes = 0;
    raw->is_present = false;
    raw->withheld_bytes = 0;
    return partial_bytes;
}

void raw_end_writer_or_warn(struct source *source, struct raw_input *raw)
{
    size_t partial_bytes = raw_end_writer(source, raw);
    if (partial_bytes > 0)
        log_throttled(&raw->partial_throttle, LOG_LEVEL_WARNING,
                      "source %s: the writer left after %zu of a sample's %zu bytes; check "
                      "channels and sample_format",
                      source_name(source), partial_bytes, source->sample_bytes);
}
