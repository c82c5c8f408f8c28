#include "stream/hub_state.h"

#include "base/clock.h"
#include "base/error.h"
#include "stream/admission.h"

#include <inttypes.h>
#include <stdlib.h>

#define CONGESTED_MESSAGES 32
#define CONGESTED_BYTES (128 * KIB)

/* Only a caller that goes on reading from a congested client gets here. */
#define OVERFLOW_BYTES (4 * MIB)

/* A `set` with so many behind it is answered without waiting for its plan, which it would never
 * get to use. So a dragged slider does not queue minutes of compiling. */
#define SUPERSEDING_REQUESTS 3

static void clear_choice(struct subscriber *subscriber, struct choice *choice)
{
    sharing_detach(&subscriber->hub->sharing, &choice->feed);
    analysis_options_destroy(&choice->options);
    source_unref(&choice->source);
    settings_unref(&choice->settings);
}

static void post(struct subscriber *subscriber, struct message *message)
{
    if (message)
        message_queue_push(&subscriber->outbox, message);
    else
        subscriber->ending = SEND_CLOSE_LIMIT; /* out of memory, and no text may go missing */
}

static void end_stream(struct subscriber *subscriber, const spectrad_error *cause)
{
    bool is_limit = cause->code == SPECTRAD_ERROR_LIMIT ||
                    cause->code == SPECTRAD_ERROR_HOST_MEMORY ||
                    cause->code == SPECTRAD_ERROR_DEVICE_MEMORY;
    subscriber->ending = is_limit ? SEND_CLOSE_LIMIT : SEND_CLOSE_REFUSED;
    message_queue_clear(&subscriber->requests);
    post(subscriber, message_error(cause->message));
}

/* ---- Changing options. Joining is a change from nothing. ---- */

static void abandon_change(struct subscriber *subscriber)
{
    clear_choice(subscriber, &subscriber->next);
    free(subscriber->next_format);
    subscriber->next_format = NULL;
    subscriber->stage = CHANGE_NONE;
    subscriber->is_renewing = false;
    sharing_set_leaving(subscriber->current.feed, false);
}

static bool is_superseded(const struct subscriber *subscriber)
{
    return subscriber->requests.count >= SUPERSEDING_REQUESTS;
}

/* Whether the current feed, where it stands, can serve the next choice too. */
static bool keeps_analysis(const struct subscriber *subscriber)
{
    const struct feed *old = subscriber->current.feed, *new = subscriber->next.feed;
    return old && new && old->analysis == new->analysis;
}

/* Makes `next` a choice of this source, or of the first for NULL, under the settings in force. */
static bool choose_source(struct subscriber *subscriber, const char *name, spectrad_error *error)
{
    const struct roster *roster = subscriber->hub->registry.roster;
    struct choice *next = &subscriber->next;
    if (!admit_source(roster->settings, name, &next->index, error))
        return false;
    next->source = source_ref(roster->sources[next->index]);
    next->names_source = name != NULL;
    next->settings = settings_ref(roster->settings);
    return true;
}

static const char *named_source(const struct choice *choice)
{
    return choice->names_source ? source_name(choice->source) : NULL;
}

static const struct analysis_options *configured_options(const struct choice *choice)
{
    return settings_find_source(choice->settings, source_name(choice->source))->analysis;
}

static bool is_served_already(const struct subscriber *subscriber, const struct analysis_spec *spec)
{
    const struct choice *current = &subscriber->current;
    struct analysis_spec served = {0};
    if (!current->feed || current->source != subscriber->next.source ||
        !analysis_spec_resolve(&served, configured_options(current), current->options,
                               &spec->signal, NULL))
        return false;
    bool is_equal = analysis_spec_equal(&served, spec);
    analysis_spec_clear(&served);
    return is_equal;
}

static enum attachment next_attachment(const struct subscriber *subscriber)
{
    if (!subscriber->owner || (subscriber->is_renewing && subscriber->current.feed))
        return ATTACH_UNLIMITED;
    return is_superseded(subscriber) ? ATTACH_FLEETING : ATTACH_USUAL;
}

static bool attach_next(struct subscriber *subscriber, struct analysis_spec *spec,
                        spectrad_error *error)
{
    struct choice *next = &subscriber->next;
    subscriber->next_delivery = (struct delivery){
        .id = subscriber->last_id + 1,
        .is_json = spec->encoding == STREAM_ENCODING_JSON,
        .backlog_ns = spec->backlog_ns,
    };
    subscriber->next_format =
        message_format(subscriber->next_delivery.id, source_name(next->source), spec);
    if (!subscriber->next_format)
        return fail_memory(error);
    next->feed = sharing_attach(&subscriber->hub->sharing, next->source, spec,
                                next_attachment(subscriber), subscriber, error);
    if (next->feed)
        next->feed->delivery = subscriber->next_delivery;
    return next->feed != NULL;
}

/* Ends a change that has turned out to change nothing. The feed does not notice. */
static void keep_feed(struct subscriber *subscriber)
{
    struct choice unfed = subscriber->current;
    subscriber->current = subscriber->next;
    subscriber->current.feed = unfed.feed;
    unfed.feed = NULL;
    subscriber->next = unfed;
    abandon_change(subscriber);
}

static bool admit_next(struct subscriber *subscriber, spectrad_error *error)
{
    const struct choice *next = &subscriber->next;
    struct analysis_spec spec = {0};
    if (!admit_analysis(&spec, next->settings, next->index, next->source, next->options, error))
        return false;
    bool is_admitted = true;
    if (subscriber->is_renewing && is_served_already(subscriber, &spec))
        keep_feed(subscriber);
    else
        is_admitted = attach_next(subscriber, &spec, error);
    analysis_spec_clear(&spec);
    return is_admitted;
}

/* Checks subscriber->next, and has its plan made. After a failure, abandon the change. */
static bool begin_change(struct subscriber *subscriber, spectrad_error *error)
{
    struct hub *hub = subscriber->hub;
    const struct choice *next = &subscriber->next;
    sharing_set_leaving(subscriber->current.feed, true);
    subscriber->stage = CHANGE_PLANNING;
    if (hub->sources[next->index].has_format)
        return admit_next(subscriber, error);
    return analysis_options_check(configured_options(next), next->options, error);
}

/* Whether the next feed must go on from the current one's last sample. */
static bool continues_signal(const struct subscriber *subscriber)
{
    return subscriber->current.source == subscriber->next.source &&
           !(subscriber->has_told_state && subscriber->told_state == SOURCE_ENDED);
}

/* Returns the sample up to which the current feed must go, for the next to follow without a gap. */
static uint64_t open_next_feed(struct subscriber *subscriber)
{
    struct registry *registry = &subscriber->hub->registry;
    struct feed *old = subscriber->current.feed, *new = subscriber->next.feed;
    if (old && continues_signal(subscriber)) {
        feed_open(new, registry_take_over(registry, new->analysis, old->analysis,
                                          feed_resume_sample(old)));
        return feed_first_sample(new);
    }
    bool has_waited_for_format = !old && subscriber->current.source == subscriber->next.source;
    feed_open(new, has_waited_for_format ? 0 : analysis_next_sample(new->analysis));
    registry_start(registry, new->analysis, new->from_sample);
    return 0;
}

static void hand_over(struct subscriber *subscriber)
{
    subscriber->stage = CHANGE_DRAINING;
    if (keeps_analysis(subscriber))
        return;
    uint64_t until_sample = subscriber->next.feed ? open_next_feed(subscriber) : 0;
    if (subscriber->current.feed)
        feed_close(subscriber->current.feed, until_sample);
}

static void await_plan(struct subscriber *subscriber)
{
    const struct feed *old = subscriber->current.feed, *new = subscriber->next.feed;
    enum analysis_state state = new ? new->analysis->state : ANALYSIS_READY;
    bool old_flows = old && subscriber->current.index != ROSTER_ABSENT;
    if (state == ANALYSIS_FAILED && old) {
        if (subscriber->is_renewing)
            end_stream(subscriber, &new->analysis->failure);
        else
            post(subscriber, message_error(new->analysis->failure.message));
        abandon_change(subscriber);
    } else if (state == ANALYSIS_READY || !old_flows || keeps_analysis(subscriber) ||
               is_superseded(subscriber) || subscriber->hub->engine.is_away) {
        hand_over(subscriber);
    }
}

static void finish_change(struct subscriber *subscriber)
{
    struct choice *current = &subscriber->current, *next = &subscriber->next;
    if (keeps_analysis(subscriber)) {
        sharing_detach(&subscriber->hub->sharing, &next->feed);
        next->feed = current->feed;
        current->feed = NULL;
        next->feed->delivery = subscriber->next_delivery;
        next->feed->expected_index = FEED_UNSET; /* `dropped` counts within one id */
    }
    if (next->source != current->source)
        subscriber->has_told_state = false;
    clear_choice(subscriber, current);
    *current = *next;
    *next = (struct choice){0};
    sharing_set_leaving(current->feed, false);
    subscriber->stage = CHANGE_NONE;
    subscriber->is_renewing = false;

    if (subscriber->next_format) {
        subscriber->last_id = subscriber->next_delivery.id;
        post(subscriber, subscriber->next_format);
        subscriber->next_format = NULL;
    }
}

static bool is_drained(struct subscriber *subscriber, int64_t now_ns)
{
    struct feed *old = subscriber->current.feed;
    if (!old)
        return true;
    if (feed_is_mid_message(old))
        return false;
    if (keeps_analysis(subscriber))
        return true;
    bool can_go_on =
        old->analysis->state == ANALYSIS_READY && subscriber->current.index != ROSTER_ABSENT;
    return !feed_has_frames(old, now_ns) && (feed_is_complete(old) || !can_go_on);
}

/* True once no change is under way. */
static bool advance_change(struct subscriber *subscriber, int64_t now_ns)
{
    if (subscriber->stage == CHANGE_PLANNING)
        await_plan(subscriber);
    if (subscriber->stage == CHANGE_DRAINING && is_drained(subscriber, now_ns))
        finish_change(subscriber);
    return subscriber->stage == CHANGE_NONE;
}

static bool copy_options(struct subscriber *subscriber, spectrad_error *error)
{
    subscriber->next.options = analysis_options_copy(subscriber->current.options, error);
    return subscriber->next.options != NULL;
}

static void take_request(struct subscriber *subscriber)
{
    struct message *request = message_queue_pop(&subscriber->requests);
    if (request->is_answer) {
        post(subscriber, request);
        return;
    }
    json_t *source = NULL;
    spectrad_error error;
    if (!copy_options(subscriber, &error) ||
        !message_parse_set(request, subscriber->next.options, &source, &error) ||
        !choose_source(subscriber,
                       source ? json_string_value(source) : named_source(&subscriber->current),
                       &error) ||
        !begin_change(subscriber, &error)) {
        abandon_change(subscriber);
        post(subscriber, message_error(error.message));
    }
    json_decref(source);
    free(request);
}

static bool check_source_remains(struct subscriber *subscriber, spectrad_error *error)
{
    const char *name = named_source(&subscriber->current);
    if (!name || roster_find_name(subscriber->hub->registry.roster, name))
        return true;
    if (!subscriber->has_told_state || subscriber->told_state != SOURCE_ENDED)
        post(subscriber, message_source(name, SOURCE_ENDED));
    return fail(error, SPECTRAD_ERROR_NOT_FOUND, "source \"%s\" was removed from the configuration",
                name);
}

/* Serves what the client has asked for afresh: after a reload, or once the source has a format. */
static void renew(struct subscriber *subscriber)
{
    subscriber->is_outdated = false;
    subscriber->is_renewing = true;
    spectrad_error error;
    if (!check_source_remains(subscriber, &error) || !copy_options(subscriber, &error) ||
        !choose_source(subscriber, named_source(&subscriber->current), &error) ||
        !begin_change(subscriber, &error)) {
        abandon_change(subscriber);
        end_stream(subscriber, &error);
    }
}

void subscriber_outdate(struct subscriber *subscriber)
{
    const struct roster *roster = subscriber->hub->registry.roster;
    subscriber->current.index = roster_find(roster, subscriber->current.source);
    subscriber->next.index = roster_find(roster, subscriber->next.source);
    subscriber->is_outdated = true;
}

/* ---- What to send ---- */

static void tell_state(struct subscriber *subscriber, int64_t now_ns)
{
    const struct choice *current = &subscriber->current;
    if (current->index == ROSTER_ABSENT)
        return;
    const struct source_status *status = &subscriber->hub->sources[current->index];
    enum source_state state = status->state;
    if (subscriber->has_told_state && state == subscriber->told_state)
        return;
    if (state == SOURCE_ENDED && current->feed &&
        (subscriber->stage != CHANGE_NONE ||
         !feed_has_finished(current->feed, status->samples, now_ns)))
        state = SOURCE_RUNNING; /* as far as this client has heard it */
    if (subscriber->has_told_state && state == subscriber->told_state)
        return;
    subscriber->has_told_state = true;
    subscriber->told_state = state;
    post(subscriber, message_source(source_name(current->source), state));
}

static bool is_outbox_full(const struct subscriber *subscriber)
{
    return subscriber->outbox.count >= CONGESTED_MESSAGES ||
           subscriber->outbox.bytes >= CONGESTED_BYTES;
}

static void work_through_requests(struct subscriber *subscriber, int64_t now_ns)
{
    while (subscriber->ending == SEND_DONE && advance_change(subscriber, now_ns)) {
        const struct choice *current = &subscriber->current;
        if (subscriber->ending != SEND_DONE || is_outbox_full(subscriber))
            return;
        if (subscriber->is_outdated ||
            (!current->feed && subscriber->hub->sources[current->index].has_format)) {
            renew(subscriber);
            continue;
        }
        struct turns *turns = &subscriber->hub->turns;
        if (subscriber->requests.count == 0 || !turns_begin(turns, &subscriber->turn))
            return;
        take_request(subscriber);
        turns_end(turns);
    }
}

bool subscriber_update(struct subscriber *subscriber, int64_t now_ns)
{
    work_through_requests(subscriber, now_ns);
    if (subscriber->ending != SEND_DONE)
        return true;
    /* A client that reads nothing gets the latest state when it does, not a year of changes. */
    if (!is_outbox_full(subscriber))
        tell_state(subscriber, now_ns);

    struct feed *feed = subscriber->current.feed;
    if (feed && (feed_is_mid_message(feed) || feed_has_frames(feed, now_ns)))
        return true;
    if (feed && feed->analysis->seen_state == ANALYSIS_FAILED && subscriber->stage == CHANGE_NONE &&
        subscriber->requests.count == 0)
        end_stream(subscriber, &feed->analysis->failure);
    return subscriber->outbox.count > 0 || subscriber->ending != SEND_DONE;
}

/* One round of thousands of sockets outlasts a frame. Frames that came since it began go out with
 * this message, or they would wait for the rest of this round and then for the next. */
static void catch_up(struct subscriber *subscriber)
{
    const struct feed *feed = subscriber->current.feed;
    if (feed && subscriber->has_told_state && subscriber->told_state == SOURCE_RUNNING)
        sharing_catch_up(feed->analysis);
}

enum send_result subscriber_send(struct subscriber *subscriber, piece_sink *sink, void *user)
{
    int64_t now_ns = monotonic_ns();
    subscriber->is_announced = false;
    catch_up(subscriber);
    if (!subscriber_update(subscriber, now_ns))
        return SEND_DONE;

    struct feed *feed = subscriber->current.feed;
    bool is_mid_frames = feed && feed_is_mid_message(feed);
    bool sent;
    if (!is_mid_frames && subscriber->outbox.count > 0)
        sent = message_queue_send(&subscriber->outbox, sink, user);
    else if (!is_mid_frames && subscriber->ending != SEND_DONE)
        return subscriber->ending;
    else
        sent = feed_send(feed, subscriber->hub->json_cache, &subscriber->hub->registry.stats, sink,
                         user);

    if (!sent)
        return SEND_FAILED;
    return subscriber_update(subscriber, now_ns) ? SEND_MORE : SEND_DONE;
}

uint64_t subscriber_missing_frames(struct subscriber *subscriber)
{
    struct feed *feed = subscriber->current.feed;
    return feed && feed_has_frames(feed, monotonic_ns()) ? feed_missing_frames(feed) : 0;
}

/* ---- Coming, going and asking ---- */

static bool join(struct subscriber *subscriber, const char *source, spectrad_error *error)
{
    struct hub *hub = subscriber->hub;
    const struct settings *settings = hub->registry.roster->settings;
    if (subscriber->owner && hub->subscriber_count > settings->limits.clients)
        return fail(error, SPECTRAD_ERROR_LIMIT,
                    "the server has as many clients as limits.clients allows (%" PRIu64
                    "); try later",
                    settings->limits.clients);
    if (!subscriber->next.options) {
        subscriber->next.options = analysis_options_copy(NULL, error);
        if (!subscriber->next.options)
            return false;
    }
    if (!choose_source(subscriber, source, error) || !begin_change(subscriber, error))
        return false;
    subscriber_update(subscriber, monotonic_ns());
    return true;
}

static struct subscriber *subscribe(struct hub *hub, const char *source,
                                    struct analysis_options *options, void *owner, uint32_t last_id,
                                    spectrad_error *error)
{
    struct subscriber *subscriber = calloc(1, sizeof *subscriber);
    if (!subscriber) {
        analysis_options_destroy(&options);
        fail_memory(error);
        return NULL;
    }
    hub_refresh_sources(hub);
    subscriber->hub = hub;
    subscriber->owner = owner;
    subscriber->last_id = last_id;
    subscriber->next.options = options;
    subscriber->ending = SEND_DONE;
    message_queue_init(&subscriber->requests);
    message_queue_init(&subscriber->outbox);
    LIST_INSERT_HEAD(&hub->subscribers, subscriber, link);
    hub->subscriber_count += owner != NULL;
    if (!join(subscriber, source, error))
        hub_unsubscribe(&subscriber);
    return subscriber;
}

struct subscriber *hub_subscribe(struct hub *hub, const char *source,
                                 struct analysis_options *options, void *owner,
                                 spectrad_error *error)
{
    return subscribe(hub, source, options, owner, 0, error);
}

struct subscriber *hub_subscribe_publisher(struct hub *hub, const char *source,
                                           struct analysis_options *options, uint32_t last_id,
                                           spectrad_error *error)
{
    return subscribe(hub, source, options, NULL, last_id, error);
}

void hub_unsubscribe(struct subscriber **handle)
{
    struct subscriber *subscriber = *handle;
    if (!subscriber)
        return;
    struct hub *hub = subscriber->hub;
    abandon_change(subscriber);
    clear_choice(subscriber, &subscriber->current);
    message_queue_clear(&subscriber->requests);
    message_queue_clear(&subscriber->outbox);
    if (subscriber->is_touched)
        TAILQ_REMOVE(&hub->touched, subscriber, touched_link);
    turns_leave(&hub->turns, &subscriber->turn);
    LIST_REMOVE(subscriber, link);
    hub->subscriber_count -= subscriber->owner != NULL;
    free(subscriber);
    *handle = NULL;
}

/* Requests are answered in the order they came, the bad ones too. */
static void enqueue(struct subscriber *subscriber, struct message *request)
{
    if (subscriber->ending != SEND_DONE) {
        free(request);
    } else if (!request || subscriber->requests.bytes > OVERFLOW_BYTES) {
        free(request);
        spectrad_error error;
        fail(&error, SPECTRAD_ERROR_LIMIT,
             "too many messages wait for their answers; read the answers before sending more");
        end_stream(subscriber, &error);
    } else {
        message_queue_push(&subscriber->requests, request);
        subscriber_update(subscriber, monotonic_ns());
    }
}

void subscriber_receive(struct subscriber *subscriber, const char *text, size_t length)
{
    enqueue(subscriber, message_from_text(text, length));
}

void subscriber_report(struct subscriber *subscriber, const spectrad_error *error)
{
    enqueue(subscriber, message_error(error->message));
}

bool subscriber_is_congested(const struct subscriber *subscriber)
{
    return is_outbox_full(subscriber) || subscriber->requests.count >= CONGESTED_MESSAGES ||
           subscriber->requests.bytes >= CONGESTED_BYTES;
}
