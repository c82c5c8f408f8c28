#include "monitor/rules/event_search.h"

#include "archive/archive_thread.h"
#include "archive/overview/overview.h"
#include "base/clock.h"
#include "base/error.h"

#include <glib.h>
#include <math.h>
#include <string.h>

#define MOST_WAITING 256
#define HUNG_NS (3 * NS_PER_S) /* the longest that reading one source's events is waited for */
#define LOOK_AGAIN_NS (250 * NS_PER_MS)

/* Thread-safety: the members up to `recent` never change. The searcher's lock guards the rest. */
struct event_search {
    struct event_searcher *searcher;
    struct event_query query; /* it owns the names */
    enum event_format format;
    const struct settings *settings; /* a reference */
    GPtrArray *sources;              /* of struct source_archive */
    size_t recent_count;
    struct event *recent; /* from memory */

    unsigned references; /* the caller, and the thread until it is done with it */
    bool is_finished;
    struct event_answer answer;
};

struct event_searcher {
    struct archive *archive;
    struct waker *waker;
    struct archive_thread *thread; /* this and the next are the network thread's */
    size_t search_count;

    pthread_mutex_t lock; /* guards the rest */
    GQueue waiting;
    int64_t reading_since_ns; /* 0 unless the thread is reading an overview */
};

/* ---- Joining ---- */

/* As event_compare. An event may have a copy from the disk and one from memory, and the newer comes
 * first: the one that has ended, or else the one with the later `end_s`. */
static int compare_copies(const void *a, const void *b)
{
    const struct event *first = a, *second = b;
    int order = event_compare(first, second);
    if (order == 0)
        order = second->has_ended - first->has_ended;
    return order ? order : (first->end_s < second->end_s) - (first->end_s > second->end_s);
}

/* Leaves each event that matches once, in order, and returns how many there are. */
static size_t select_events(struct event *events, size_t count, const struct event_query *query)
{
    if (count == 0)
        return 0;
    qsort(events, count, sizeof *events, compare_copies);
    size_t kept = 0;
    struct event previous = {0};
    for (size_t i = 0; i < count; i++) {
        bool is_repeat = event_compare(&events[i], &previous) == 0;
        previous = events[i];
        if (!is_repeat && event_matches(&previous, query))
            events[kept++] = previous;
    }
    size_t shown = MIN(kept, query->limit);
    memmove(events, events + (kept - shown), shown * sizeof *events);
    return shown;
}

static void add_events(GArray *events, const struct event *more, size_t count,
                       const struct event_query *query)
{
    g_array_append_vals(events, more, (guint)count);
    g_array_set_size(
        events, (guint)select_events((struct event *)(void *)events->data, events->len, query));
}

static const struct time_zone *find_zone(const void *settings, const char *name)
{
    const struct source_settings *source = settings_find_source(settings, name);
    return source ? source->time_zone : NULL;
}

static bool write_events(const struct event_search *search, const GArray *events, FILE *output)
{
    const struct event *items = (const void *)events->data;
    return search->format == EVENTS_CSV
               ? events_write_csv(items, events->len, find_zone, search->settings, output)
               : events_write_json(items, events->len, output);
}

/* `events` has those from the disk, if any. */
static struct event_answer make_answer(const struct event_search *search, GArray *events,
                                       bool is_incomplete)
{
    add_events(events, search->recent, search->recent_count, &search->query);
    struct event_answer answer = {.count = events->len, .is_incomplete = is_incomplete};
    FILE *output = open_memstream(&answer.text, &answer.length);
    bool is_written = output && write_events(search, events, output);
    if (!output || fclose(output) != 0 || !is_written)
        g_clear_pointer(&answer.text, free);
    return answer;
}

static GArray *new_event_array(void)
{
    return g_array_sized_new(false, false, sizeof(struct event), 1);
}

/* ---- The thread ---- */

static void unref_search(struct event_search *search)
{
    pthread_mutex_lock(&search->searcher->lock);
    bool is_last = --search->references == 0;
    pthread_mutex_unlock(&search->searcher->lock);
    if (!is_last)
        return;
    g_free((char *)search->query.source);
    g_free((char *)search->query.rule);
    settings_unref(&search->settings);
    g_ptr_array_unref(search->sources);
    free(search->recent);
    free(search->answer.text);
    g_free(search);
}

static void set_reading(struct event_searcher *searcher, int64_t since_ns)
{
    pthread_mutex_lock(&searcher->lock);
    searcher->reading_since_ns = since_ns;
    pthread_mutex_unlock(&searcher->lock);
}

static bool read_source(struct event_search *search, struct source_archive *source, GArray *events)
{
    struct event *found = NULL;
    size_t count = 0;
    spectrad_error error;
    set_reading(search->searcher, monotonic_ns());
    /* Just after a start, the writer may not have come to this yet. It reports any failure. */
    if (!source_archive_keeps(source).is_folder)
        (void)overview_end_open_events(overview_of(source), &error);
    bool is_read = overview_find_events(overview_of(source), source_archive_name(source),
                                        &search->query, &found, &count, &error);
    set_reading(search->searcher, 0);
    /* Of an event in progress, memory's copy must count as the newer. */
    for (size_t i = 0; is_read && i < count; i++)
        if (!found[i].has_ended)
            found[i].end_s = -INFINITY;
    if (is_read)
        add_events(events, found, count, &search->query);
    free(found);
    return is_read;
}

static int64_t step(void *user)
{
    struct event_searcher *searcher = user;
    pthread_mutex_lock(&searcher->lock);
    struct event_search *search = g_queue_pop_head(&searcher->waiting);
    pthread_mutex_unlock(&searcher->lock);
    if (!search)
        return -1;

    g_autoptr(GArray) events = new_event_array();
    bool is_incomplete = false;
    for (guint i = 0; i < search->sources->len; i++)
        is_incomplete |= !read_source(search, search->sources->pdata[i], events);
    struct event_answer answer = make_answer(search, events, is_incomplete);
    pthread_mutex_lock(&searcher->lock);
    search->answer = answer;
    search->is_finished = true;
    pthread_mutex_unlock(&searcher->lock);
    unref_search(search);
    waker_wake(searcher->waker);
    return 0;
}

static void free_searcher(void *user)
{
    struct event_searcher *searcher = user;
    pthread_mutex_destroy(&searcher->lock);
    g_free(searcher);
}

/* ---- For the network thread ---- */

struct event_searcher *event_searcher_create(struct archive *archive, struct waker *waker)
{
    struct event_searcher *searcher = g_new(struct event_searcher, 1);
    *searcher = (struct event_searcher){.archive = archive, .waker = waker};
    pthread_mutex_init(&searcher->lock, NULL);
    return searcher;
}

void event_searcher_destroy(struct event_searcher **handle)
{
    struct event_searcher *searcher = g_steal_pointer(handle);
    struct archive_thread *thread = searcher ? searcher->thread : NULL;
    if (thread)
        archive_thread_stop(&thread);
    else if (searcher)
        free_searcher(searcher);
}

int64_t event_searcher_wait_ns(const struct event_searcher *searcher)
{
    return searcher->search_count > 0 ? LOOK_AGAIN_NS : -1;
}

static GPtrArray *find_sources(struct archive *archive, const struct settings *settings,
                               const char *name)
{
    GPtrArray *sources = g_ptr_array_new();
    for (size_t i = 0; i < settings->source_count; i++) {
        const struct source_settings *source = &settings->sources[i];
        if (source->is_archived && (!name || strcmp(name, source->name) == 0))
            g_ptr_array_add(sources, archive_find_source(archive, source->name));
    }
    return sources;
}

static bool enqueue(struct event_searcher *searcher, struct event_search *search,
                    spectrad_error *error)
{
    const struct archive_thread_params params = {"event-search", step, free_searcher, searcher};
    if (!searcher->thread)
        searcher->thread = archive_thread_start(searcher->archive, &params, error);
    if (!searcher->thread)
        return false;
    pthread_mutex_lock(&searcher->lock);
    bool fits = searcher->waiting.length < MOST_WAITING;
    if (fits) {
        search->references++;
        g_queue_push_tail(&searcher->waiting, search);
    }
    pthread_mutex_unlock(&searcher->lock);
    archive_thread_wake(searcher->thread);
    return fits ||
           fail(error, SPECTRAD_ERROR_LIMIT,
                "the server is busy with %d searches for events; try again shortly", MOST_WAITING);
}

struct event_search *event_search_start(struct event_searcher *searcher,
                                        const struct event_log *log,
                                        const struct settings *settings,
                                        const struct event_query *query, enum event_format format,
                                        spectrad_error *error)
{
    struct event_search *search = g_new(struct event_search, 1);
    *search = (struct event_search){
        .searcher = searcher,
        .query = *query,
        .format = format,
        .settings = settings_ref(settings),
        .sources = find_sources(searcher->archive, settings, query->source),
        .references = 1,
    };
    searcher->search_count++;
    search->query.source = g_strdup(query->source);
    search->query.rule = g_strdup(query->rule);

    /* The disk may not have an event's end yet, so memory's is needed even if it lies too early. */
    struct event_query of_memory = *query;
    if (search->sources->len > 0) {
        of_memory.from_s = -INFINITY;
        of_memory.limit = UINT64_MAX;
    }
    search->recent = event_log_find(log, &of_memory, &search->recent_count);
    if (!(search->recent || fail_memory(error)) ||
        (search->sources->len > 0 && !enqueue(searcher, search, error)))
        event_search_end(&search);
    return search;
}

bool event_search_collect(struct event_search *search, bool is_late, struct event_answer *answer)
{
    struct event_searcher *searcher = search->searcher;
    pthread_mutex_lock(&searcher->lock);
    bool is_finished = search->is_finished;
    bool hangs =
        searcher->reading_since_ns > 0 && monotonic_ns() - searcher->reading_since_ns > HUNG_NS;
    *answer = search->answer;
    search->answer.text = NULL;
    pthread_mutex_unlock(&searcher->lock);
    if (is_finished)
        return true;
    bool needs_disk = search->sources->len > 0;
    if (needs_disk && !hangs && !is_late)
        return false;
    g_autoptr(GArray) events = new_event_array();
    *answer = make_answer(search, events, needs_disk);
    return true;
}

void event_search_end(struct event_search **handle)
{
    struct event_search *search = g_steal_pointer(handle);
    if (!search)
        return;
    search->searcher->search_count--;
    pthread_mutex_lock(&search->searcher->lock);
    search->references -= g_queue_remove(&search->searcher->waiting, search);
    pthread_mutex_unlock(&search->searcher->lock);
    unref_search(search);
}
