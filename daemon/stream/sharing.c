#include "stream/sharing.h"

#include "base/clock.h"
#include "base/error.h"

#include <inttypes.h>
#include <stdlib.h>

/* Frames kept after everyone has had them, for a client that changes over to this analysis. */
#define RECENT_NS (2 * NS_PER_S)
#define RECENT_BYTES MIB

#define FLEETING_NS (100 * NS_PER_MS)

static struct analysis *find_equal(const struct sharing *sharing, const struct source *source,
                                   const struct analysis_spec *spec)
{
    struct analysis *analysis;
    LIST_FOREACH (analysis, &sharing->analyses, hub_link) {
        if (analysis->source == source && analysis->state != ANALYSIS_FAILED &&
            analysis_spec_same_work(&analysis->spec, spec))
            return analysis;
    }
    return NULL;
}

static bool is_staying(const struct analysis *analysis)
{
    return analysis->feed_count > analysis->leaving_count;
}

static bool check_limit(const struct sharing *sharing, spectrad_error *error)
{
    size_t staying = 0;
    const struct analysis *analysis;
    LIST_FOREACH (analysis, &sharing->analyses, hub_link)
        staying += is_staying(analysis);
    if (staying >= sharing->limit || sharing->count / 2 >= sharing->limit)
        return fail(error, SPECTRAD_ERROR_LIMIT,
                    "the server runs as many different analyses as limits.analyses allows "
                    "(%" PRIu64 "); use the options of another client, or try later",
                    sharing->limit);
    return true;
}

static struct analysis *find_or_add(struct sharing *sharing, struct source *source,
                                    struct analysis_spec *spec, enum attachment how,
                                    spectrad_error *error)
{
    struct analysis *analysis = find_equal(sharing, source, spec);
    if (analysis)
        return analysis;
    if (how == ATTACH_UNLIMITED || check_limit(sharing, error))
        analysis = analysis_create(source, spec, error);
    if (analysis) {
        LIST_INSERT_HEAD(&sharing->analyses, analysis, hub_link);
        sharing->count++;
        analysis->plan_from_ns = how == ATTACH_FLEETING ? monotonic_ns() + FLEETING_NS : 0;
        registry_add(sharing->registry, analysis);
    }
    return analysis;
}

struct feed *sharing_attach(struct sharing *sharing, struct source *source,
                            struct analysis_spec *spec, enum attachment how,
                            struct subscriber *subscriber, spectrad_error *error)
{
    struct feed *feed = malloc(sizeof *feed);
    if (!feed) {
        fail_memory(error);
        return NULL;
    }
    struct analysis *analysis = find_or_add(sharing, source, spec, how, error);
    if (!analysis) {
        free(feed);
        return NULL;
    }
    feed_init(feed, subscriber, analysis);
    LIST_INSERT_HEAD(&analysis->feeds, feed, link);
    analysis->feed_count++;
    return feed;
}

void sharing_detach(struct sharing *sharing, struct feed **handle)
{
    struct feed *feed = *handle;
    if (!feed)
        return;
    struct analysis *analysis = feed->analysis;
    sharing_set_leaving(feed, false);
    feed_clear(feed);
    LIST_REMOVE(feed, link);
    free(feed);
    *handle = NULL;
    if (--analysis->feed_count == 0) {
        LIST_REMOVE(analysis, hub_link);
        sharing->count--;
        registry_retire(sharing->registry, analysis);
    }
}

void sharing_set_leaving(struct feed *feed, bool is_leaving)
{
    if (!feed || feed->is_leaving == is_leaving)
        return;
    feed->is_leaving = is_leaving;
    if (is_leaving)
        feed->analysis->leaving_count++;
    else
        feed->analysis->leaving_count--;
}

void sharing_catch_up(struct analysis *analysis)
{
    analysis->has_untold_frames |= frame_log_refresh(analysis->log);
}

void sharing_refresh(struct sharing *sharing, void (*touch)(struct subscriber *subscriber))
{
    int64_t now_ns = monotonic_ns();
    struct analysis *analysis;
    LIST_FOREACH (analysis, &sharing->analyses, hub_link) {
        enum analysis_state state = analysis->state;
        sharing_catch_up(analysis);
        if (!analysis->has_untold_frames && state == analysis->seen_state)
            continue;
        analysis->has_untold_frames = false;
        analysis->seen_state = state;

        uint64_t first = frame_log_view(analysis->log)->first;
        uint64_t needed =
            frame_log_skip_stale(analysis->log, first, now_ns - RECENT_NS, RECENT_BYTES);
        struct feed *feed;
        LIST_FOREACH (feed, &analysis->feeds, link) {
            if (feed_has_frames(feed, now_ns))
                needed = MIN(needed, feed->serial);
            touch(feed->subscriber);
        }
        if (frame_log_trim(analysis->log, needed))
            registry_wake_scheduler(sharing->registry);
    }
}
