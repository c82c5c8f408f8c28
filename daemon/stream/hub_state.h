/* What hub.c and subscriber.c know of each other. */
#pragma once

#include "stream/messages.h"
#include "stream/sharing.h"

struct hub {
    struct hub_params params;
    struct registry registry;
    struct planner *planner;
    struct scheduler *scheduler;

    struct sharing sharing;
    struct json_cache *json_cache;
    struct source_status *sources; /* as of the latest dispatch or subscription */

    LIST_HEAD(, subscriber) subscribers;
    size_t subscriber_count;
    TAILQ_HEAD(, subscriber) touched; /* to be looked at before the dispatch ends */
};

/* What a client has asked for, and what serves it. */
struct choice {
    struct analysis_options *options; /* NULL: there is no choice */
    size_t source;
    struct feed *feed; /* NULL while the source's rate is unknown */
};

/* A `set` goes through these stages, one `set` at a time. The old frames flow until the new plan
 * is known to work, and the client gets all of them before the new `format`. */
enum change_stage { CHANGE_NONE, CHANGE_PLANNING, CHANGE_DRAINING };

struct subscriber {
    struct hub *hub;
    void *owner;
    LIST_ENTRY(subscriber) link;
    TAILQ_ENTRY(subscriber) touched_link;
    bool is_touched;
    bool is_announced; /* to `has_output`, and not asked to send since */

    struct choice current, next;
    enum change_stage stage;
    struct delivery next_delivery;
    struct message *next_format;
    uint32_t last_id;

    struct message_queue requests, outbox;
    bool has_told_state;
    enum source_state told_state;
    enum send_result ending; /* SEND_DONE while the stream goes on */
};

/* Brings hub->sources up to date, and touches the subscribers of those that changed. */
void hub_refresh_sources(struct hub *hub);

/* Acts on whatever has happened. True if the subscriber then has something to send. */
bool subscriber_update(struct subscriber *subscriber, int64_t now_ns);
