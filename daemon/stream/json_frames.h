/* The values of `frames` messages as text. It is made a short segment at a time, when a client is
 * ready for it, so that no frame of any size keeps the network thread from other clients. The
 * latest segments are kept, and clients that are in step share them. */
#pragma once

#include "stream/analysis.h"

#define JSON_SEGMENT_VALUES 2800

/* Bytes that the caller may write before and after a segment. */
#define JSON_HEADROOM 256
#define JSON_TAILROOM 8

struct json_cache;

struct json_cache *json_cache_create(spectrad_error *error);
void json_cache_destroy(struct json_cache **cache);

struct json_segment {
    char *text; /* valid until the next call */
    size_t length;
    size_t end_value; /* where the next one starts */
    bool is_last;
};

/* Part of the text of values[frame][channel][bin], from the run's `first_value` on. */
struct json_segment json_cache_segment(struct json_cache *cache, const struct analysis *analysis,
                                       const struct frame_run *run, size_t first_value);
