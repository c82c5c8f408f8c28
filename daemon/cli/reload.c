#include "cli/reload.h"

#include "audio/inputs/capture.h"
#include "base/error.h"
#include "base/macros.h"
#include "base/thread.h"
#include "cli/advice.h"
#include "cli/service_manager.h"
#include "mqtt/publishers.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#define STAND_IN_CHECK_MS 500

/* What the reload thread asks of the network thread. */
struct swap {
    struct source_set *source_set;
    struct credentials *credentials; /* NULL: they stay */
    bool is_done;
};

/* Thread-safety: shared by the reload and network threads. `lock` is held to change the members
 * after it. */
struct reloader {
    struct daemon *daemon;
    pthread_t thread;
    struct microphone_watch watch; /* the reload thread's */

    pthread_mutex_t lock;
    pthread_cond_t has_changed;
    struct swap *_Atomic waiting;
    atomic_bool is_stopping;
};

/* ---- On the reload thread ---- */

/* Does all that is slow or can fail. The steps that touch an input come after the checks. */
static struct source_set *prepare(const struct daemon *daemon, struct credentials *credentials,
                                  spectrad_error *error)
{
    const struct source_set *running = daemon->source_set;
    const struct settings *settings = settings_reload(daemon->origin, running->settings, error);
    struct source_set *source_set = NULL;
    if (settings && publishers_check(settings, error) &&
        credentials_renew(credentials, &settings->server, error))
        source_set = source_set_open(daemon->audio, settings, running, error);
    settings_unref(&settings);
    if (source_set && !source_set_make_room(source_set, running, error)) {
        source_set_stop(source_set, running);
        source_set_unref(&source_set);
    }
    return source_set;
}

/* Hands the new set to the network thread, and waits until it is in force. False if the daemon is
 * stopping. */
static bool swap_in(struct reloader *reloader, struct source_set *source_set,
                    struct credentials *credentials)
{
    struct swap swap = {.source_set = source_set, .credentials = credentials};
    pthread_mutex_lock(&reloader->lock);
    reloader->waiting = &swap;
    waker_wake(&reloader->daemon->waker);
    while (reloader->waiting && !reloader->is_stopping)
        pthread_cond_wait(&reloader->has_changed, &reloader->lock);
    reloader->waiting = NULL;
    pthread_mutex_unlock(&reloader->lock);
    return swap.is_done;
}

/* Old inputs close before new ones run, since two may want the same pipe or device. */
static bool put_in_force(struct reloader *reloader, const struct source_set *before,
                         struct source_set *after, struct credentials *credentials)
{
    if (!swap_in(reloader, after, credentials)) {
        source_set_stop(after, before);
        return false;
    }
    source_set_stop(before, after);
    source_set_run(after, before);
    return true;
}

static void log_changes(const struct source_set *before, const struct source_set *after)
{
    for (size_t i = 0; i < before->count; i++)
        if (!source_set_find_name(after, source_name(before->sources[i])))
            log_info("source %s is removed", source_name(before->sources[i]));
    for (size_t i = 0; i < after->count; i++) {
        const struct source *source = after->sources[i];
        const struct source *namesake = source_set_find_name(before, source_name(source));
        if (source != namesake)
            log_info("source %s %s %s", source_name(source),
                     namesake ? "starts again with" : "is added with", source_status(source).input);
    }
    const struct settings *settings = after->settings;
    advise_on_rules(settings);
    if (*settings->held_keys)
        log_warning("it takes a restart to change %s", settings->held_keys);
    log_info("reloaded %s", settings->path ? settings->path : "without a configuration file");
}

static void reload(struct reloader *reloader)
{
    struct daemon *daemon = reloader->daemon;
    spectrad_error error;
    CLEANUP(source_set_unref) struct source_set *before = source_set_ref(daemon->source_set);
    struct credentials credentials = {0};
    CLEANUP(source_set_unref) struct source_set *after = prepare(daemon, &credentials, &error);
    if (!after) {
        log_error("the reload failed, and nothing has changed: %s", error.message);
    } else if (put_in_force(reloader, before, after, &credentials)) {
        source_set_adopt(after, before);
        log_changes(before, after);
    }
    credentials_clear(&credentials);
}

/* A source's format never changes, so the microphone gets a new source, as in a reload. No file is
 * read again, since nobody has asked for that. */
static void replace_stand_ins(struct reloader *reloader)
{
    struct daemon *daemon = reloader->daemon;
    spectrad_error error;
    CLEANUP(source_set_unref) struct source_set *before = source_set_ref(daemon->source_set);
    CLEANUP(source_set_unref)
    struct source_set *after = source_set_replace_stand_ins(daemon->audio, before, &error);
    if (after) {
        log_info("a capture device has appeared, so the demo signal ends");
        put_in_force(reloader, before, after, NULL);
    } else {
        log_error("a capture device has appeared, but the demo signal goes on: %s", error.message);
    }
}

/* Waits for a request to reload; false if the daemon is stopping. Meanwhile it replaces the demo as
 * soon as there is a microphone. */
static bool await_request(struct reloader *reloader)
{
    const struct daemon *daemon = reloader->daemon;
    struct pollfd request = {daemon->reload_fd, POLLIN, 0};
    for (int wait_ms = 0; poll(&request, 1, wait_ms) <= 0;) {
        enum stand_in stand_in = source_set_stand_in(daemon->source_set);
        if (stand_in != STAND_IN_PLAYS)
            microphone_watch_stop(&reloader->watch);
        else if (microphone_watch_wait(&reloader->watch, daemon->reload_fd))
            replace_stand_ins(reloader);
        wait_ms = stand_in == STAND_IN_NONE ? -1 : STAND_IN_CHECK_MS;
    }
    eventfd_t requests;
    return eventfd_read(daemon->reload_fd, &requests) == 0 && !reloader->is_stopping;
}

static void *run(void *argument)
{
    struct reloader *reloader = argument;
    while (await_request(reloader)) {
        service_manager_reloading();
        reload(reloader);
        if (!reloader->is_stopping)
            service_manager_ready(reloader->daemon->listener.url);
    }
    microphone_watch_stop(&reloader->watch);
    return NULL;
}

/* ---- On the network thread ---- */

/* The disk that uploads and answers may take: this many of the largest upload, and one of the
 * largest answer, which has four complex channels. */
#define LARGEST_UPLOADS_AT_ONCE 4
#define ANSWER_BYTES_PER_PIXEL 32
#define ANSWER_SPARE_BYTES (64 * MIB)

void daemon_limit_spools(struct daemon *daemon)
{
    const struct limit_settings *limits = &daemon->source_set->settings->limits;
    spool_store_limit_disk(&daemon->uploads, LARGEST_UPLOADS_AT_ONCE * limits->upload_bytes);
    spool_store_limit_disk(&daemon->answers,
                           ANSWER_BYTES_PER_PIXEL * limits->pixels + ANSWER_SPARE_BYTES);
}

/* Puts a source set in force, and takes over `credentials` unless they are NULL. */
static void daemon_reconfigure(struct daemon *daemon, struct source_set *source_set,
                               struct credentials *credentials)
{
    if (credentials)
        server_take_credentials(daemon->server, source_set->settings, credentials);
    source_set_unref(&daemon->source_set);
    daemon->source_set = source_set_ref(source_set);
    daemon_limit_spools(daemon);
    archive_follow(daemon->archive, source_set->settings);
    server_follow(daemon->server, source_set);
    hub_follow(daemon->hub, source_set);
    monitor_follow(daemon->monitor, source_set);
}

static void free_reloader(struct reloader *reloader)
{
    pthread_cond_destroy(&reloader->has_changed);
    pthread_mutex_destroy(&reloader->lock);
    free(reloader);
}

struct reloader *reloader_start(struct daemon *daemon, spectrad_error *error)
{
    struct reloader *reloader = calloc(1, sizeof *reloader);
    if (!reloader) {
        fail_memory(error);
        return NULL;
    }
    reloader->daemon = daemon;
    pthread_mutex_init(&reloader->lock, NULL);
    pthread_cond_init(&reloader->has_changed, NULL);
    if (thread_start(&reloader->thread, "reload", run, reloader, error))
        return reloader;
    free_reloader(reloader);
    return NULL;
}

int64_t reloader_poll(struct reloader *reloader)
{
    struct swap *swap = reloader->waiting;
    if (!swap)
        return -1;
    if (!monitor_wind_down(reloader->daemon->monitor, swap->source_set))
        return MONITOR_WIND_DOWN_NS;
    daemon_reconfigure(reloader->daemon, swap->source_set, swap->credentials);
    swap->is_done = true;
    pthread_mutex_lock(&reloader->lock);
    reloader->waiting = NULL;
    pthread_cond_signal(&reloader->has_changed);
    pthread_mutex_unlock(&reloader->lock);
    return -1;
}

bool reloader_stop(struct reloader **handle, int64_t wait_ns)
{
    struct reloader *reloader = *handle;
    if (!reloader)
        return true;
    *handle = NULL;
    pthread_mutex_lock(&reloader->lock);
    reloader->is_stopping = true;
    pthread_cond_signal(&reloader->has_changed);
    pthread_mutex_unlock(&reloader->lock);
    eventfd_write(reloader->daemon->reload_fd, 1);

    if (!thread_join_or_leave(reloader->thread, thread_deadline(wait_ns)))
        return false;
    free_reloader(reloader);
    return true;
}
