/* One subscriber's place in one analysis's log, and the messages that carry its frames. */
#pragma once

#include "stream/hub.h"
#include "stream/json_frames.h"

#define FEED_UNSET UINT64_MAX

/* What a client chooses without changing the work. */
struct delivery {
    uint32_t id;
    bool is_json;
    int64_t backlog_ns;
};

struct feed {
    LIST_ENTRY(feed) link;
    struct subscriber *subscriber;
    struct analysis *analysis;
    struct delivery delivery;
    bool is_leaving;

    uint64_t from_sample;    /* it answers for the signal from here on */
    uint64_t first_index;    /* FEED_UNSET until it is opened */
    uint64_t serial;         /* of the next frame to send */
    uint64_t end_index;      /* FEED_UNSET until it is closed */
    uint64_t end_serial;     /* FEED_UNSET until the log has reached that too */
    uint64_t expected_index; /* what `dropped` counts from; FEED_UNSET before the first frame */

    struct frame_run run; /* of a message that is partly sent */
    size_t progress;      /* through that: bytes, or values for JSON */
};

void feed_init(struct feed *feed, struct subscriber *subscriber, struct analysis *analysis);
void feed_clear(struct feed *feed);

/* Starts with the frame that holds `from_sample` in its step, or as near as the log allows. */
void feed_open(struct feed *feed, uint64_t from_sample);

/* Where an open feed's first frame begins, at the earliest. */
uint64_t feed_first_sample(const struct feed *feed);

/* Takes the frames that the log has now, and of those that the source has the samples for, the ones
 * that begin before `until_sample`. */
void feed_close(struct feed *feed, uint64_t until_sample);

/* The sample at which a successor must start, so that nothing is left out. */
uint64_t feed_resume_sample(const struct feed *feed);

/* Drops the frames that have waited too long. True if others wait. */
bool feed_has_frames(struct feed *feed, int64_t now_ns);

/* Between the last frame sent and the next. Needs feed_has_frames just before. */
uint64_t feed_missing_frames(const struct feed *feed);

/* Whether every frame that so many samples make has been sent, dropped or skipped. */
bool feed_has_finished(struct feed *feed, uint64_t samples, int64_t now_ns);

static inline bool feed_is_mid_message(const struct feed *feed)
{
    return feed->run.count > 0;
}

/* Whether a closed feed has all its frames in the log, as of the latest feed_has_frames. */
static inline bool feed_is_complete(const struct feed *feed)
{
    return feed->end_serial != FEED_UNSET;
}

/* Sends the next piece. Needs a message under way, or feed_has_frames just before. */
bool feed_send(struct feed *feed, struct json_cache *cache, struct stream_stats *stats,
               piece_sink *sink, void *user);
