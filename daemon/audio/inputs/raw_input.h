/* Reads raw interleaved samples from a descriptor, for pipes, commands and devices. The kernel
 * copies them straight into the ring, unless the live clock withholds them until it can date them.
 * Only the source's thread calls these functions. */
#pragma once

#include "audio/input.h"
#include "audio/live_clock.h"
#include "audio/source.h"
#include "base/log.h"

/* The longest wait between two calls of raw_poll while a device or a command is away. */
#define LIVE_TICK_NS (100 * NS_PER_MS)

/* Starts as all zeros. */
struct raw_input {
    bool is_present;    /* the present writer has sent something */
    int64_t arrived_ns; /* when samples last came, by live_now_ns; 0 if none have */

    struct live_clock clock;
    uint8_t *withheld; /* the withheld samples, then the first bytes of the next one */
    size_t withheld_bytes, withheld_capacity;
    bool has_relay;
    int relay[2]; /* a pipe of its own, for a wide source; it is empty between reads */
    int null_fd;  /* takes what the relay has copied out of the source's pipe */
    struct log_throttle partial_throttle;
};

void raw_input_clear(struct raw_input *raw);

/* Gives the source the format that its settings name. */
bool raw_set_format(struct source *source, spectrad_error *error);

/* Enlarges a pipe's buffer, for fewer and larger reads. A refusal costs only speed. */
void raw_enlarge_pipe(int fd);

enum raw_result {
    RAW_READ,   /* it has read, and set the source's state to running */
    RAW_EMPTY,  /* nothing yet; it has called raw_poll */
    RAW_ENDED,  /* the writer has left, or the source is stopping */
    RAW_FAILED, /* see errno */
};

/* Reads once, and publishes what the live clock releases. A pipe or a command first waits until the
 * ring has room that no source_hold covers. */
enum raw_result raw_read(struct source *source, struct raw_input *raw, int fd);

/* For when there is nothing to read: publishes what is due, such as more of a gap. */
void raw_poll(struct source *source, struct raw_input *raw);

/* How long the caller may sleep before the next raw_read or raw_poll. It is at most `most_ns`,
 * which is negative for no limit. */
int64_t raw_wait_ns(const struct raw_input *raw, int64_t most_ns);

/* Sleeps for `pause_ns`, or until the source is stopping, and calls raw_poll meanwhile. */
void raw_pause(struct source *source, struct raw_input *raw, int64_t pause_ns);

/* For when the driver reports that sound was lost after what has been read. It makes a gap, however
 * short. */
void raw_report_loss(struct source *source, struct raw_input *raw);

/* For when the writer has left. It drops an unfinished sample, which would shift the next writer's,
 * and returns how many bytes that had. */
size_t raw_end_writer(struct source *source, struct raw_input *raw);

/* The same, with a warning about an unfinished sample, which suggests a wrong format in the
 * settings. */
void raw_end_writer_or_warn(struct source *source, struct raw_input *raw);
