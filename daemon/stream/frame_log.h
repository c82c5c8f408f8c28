/* The frames of one analysis, stored once for all its subscribers in recycled chunks. The analysis
 * thread appends and the network thread reads.
 *
 * A frame has two numbers. Its `index` is its place in the signal (its first sample over the
 * step), and jumps where frames were skipped. Its `serial` is its place in the log, and never does.
 */
#pragma once

#include "base/macros.h"
#include "spectrad.h"

/* A reader loses the frames behind which more than this waits. */
#define FRAME_LOG_BACKLOG_BYTES (16 * MIB)

/* Bytes before any frame that the network thread may borrow, if it puts them back. */
#define FRAME_HEADROOM 64

struct frame_log;
struct frame_chunk;

struct frame_log *frame_log_create(size_t frame_bytes, spectrad_error *error);
void frame_log_destroy(struct frame_log **log);

/* ---- The writer ---- */

/* How many frames can be appended. It depends on the network thread, but on no client. */
uint64_t frame_log_room(const struct frame_log *log);

bool frame_log_append(struct frame_log *log, uint64_t first_index, uint64_t count,
                      const void *frames, int64_t now_ns, spectrad_error *error);

/* Says that no frame below `index` is still to come. False if that is not news. */
bool frame_log_settle(struct frame_log *log, uint64_t index);

/* ---- The reader ---- */

struct frame_log_view {
    uint64_t first, end; /* serials */
    uint64_t settled_index;
};

/* Brings the view up to date, and says whether that changed it. */
bool frame_log_refresh(struct frame_log *log);
const struct frame_log_view *frame_log_view(const struct frame_log *log);

uint64_t frame_log_index(const struct frame_log *log, uint64_t serial);

/* The first serial from `serial` on whose index is at least `index`, or the end. */
uint64_t frame_log_seek(const struct frame_log *log, uint64_t serial, uint64_t index);

/* The first serial from `serial` on that was appended at `since_ns` or later and has at most
 * `bytes` behind it. The newest frames pass whatever their age. */
uint64_t frame_log_skip_stale(const struct frame_log *log, uint64_t serial, int64_t since_ns,
                              uint64_t bytes);

/* Consecutive frames, side by side in memory. */
struct frame_run {
    struct frame_chunk *chunk;
    unsigned char *bytes;
    uint64_t index;
    uint32_t count;
};

/* At least one frame and at most `limit`. They stay valid until released, even if trimmed. */
struct frame_run frame_log_borrow(struct frame_log *log, uint64_t serial, uint64_t limit);
void frame_log_release(struct frame_log *log, struct frame_run *run);

/* Lets go of frames before `serial`. True if the writer may have been waiting for the room. */
bool frame_log_trim(struct frame_log *log, uint64_t serial);
