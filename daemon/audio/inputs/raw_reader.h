/* Raw interleaved samples from a descriptor. The kernel copies them straight into the ring. */
#pragma once

#include "audio/input.h"
#include "base/log.h"

/* Starts as all zeros. */
struct raw_reader {
    size_t partial_bytes;    /* of a sample that lies unpublished in the ring */
    uint64_t partial_sample; /* its number */
    struct log_throttle partial_throttle;
};

/* Gives the source the format that its settings name. */
bool raw_set_format(struct source *source, spectrad_error *error);

/* Fewer, larger reads. A refusal costs only speed. */
void raw_enlarge_pipe(int fd);

enum raw_result {
    RAW_READ,   /* and the source is running */
    RAW_EMPTY,  /* nothing yet */
    RAW_ENDED,  /* the writer has left, or the source is stopping */
    RAW_FAILED, /* see errno */
};

/* Waits until the analysis leaves room, and reads once. */
enum raw_result raw_read(struct source *source, struct raw_reader *reader, int fd);

/* For when the writer has left. The next begins with a whole sample, which a remnant would shift.
 */
void raw_drop_partial_sample(struct source *source, struct raw_reader *reader);
