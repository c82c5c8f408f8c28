#include "cli/reload.h"

#include "base/error.h"
#include "base/thread.h"
#include "cli/service_manager.h"
#include "net/publish/publishers.h"

#include <stdlib.h>
#include <sys/eventfd.h>

/* What the reload thread asks of the network thread. */
struct swap {
    struct roster *roster;
    spectrad_error *error;
    bool has_succeeded;
};

struct reloader {
    struct daemon *daemon;
    pthread_t thread;

    pthread_mutex_t lock; /* held to change the rest */
    pthread_cond_t has_news;
    struct swap *_Atomic waiting;
    atomic_bool is_stopping;
};

/* ---- On the reload thread ---- */

/* Does all that is slow or likely to fail, and nothing that a client could notice. */
static struct roster *prepare(const struct daemon *daemon, spectrad_error *error)
{
    const struct roster *running = daemon->roster;
    const struct settings *settings = settings_reload(daemon->origin, running->settings, error);
    struct roster *roster = settings && publishers_check(settings, error)
                                ? roster_open(daemon->audio, settings, running, error)
                                : NULL;
    settings_unref(&settings);
    return roster;
}

static bool swap_in(struct reloader *reloader, struct roster *roster, spectrad_error *error)
{
    struct swap swap = {.roster = roster, .error = error};
    fail(error, SPECTRAD_ERROR_SYSTEM, "the daemon is stopping");
    pthread_mutex_lock(&reloader->lock);
    reloader->waiting = &swap;
    if (!reloader->is_stopping)
        server_wake(reloader->daemon->server);
    while (reloader->waiting && !reloader->is_stopping)
        pthread_cond_wait(&reloader->has_news, &reloader->lock);
    reloader->waiting = NULL;
    pthread_mutex_unlock(&reloader->lock);
    return swap.has_succeeded;
}

/* Old inputs close before new ones run, since two may want the same pipe or device. */
static void change_inputs(const struct roster *before, const struct roster *after)
{
    roster_stop(before, after);
    roster_run(after, before);
    roster_adopt(after, before);
}

static void log_changes(const struct roster *before, const struct roster *after)
{
    for (size_t i = 0; i < before->count; i++)
        if (!roster_find_name(after, source_name(before->sources[i])))
            log_info("source %s is removed", source_name(before->sources[i]));
    for (size_t i = 0; i < after->count; i++) {
        const struct source *source = after->sources[i];
        const struct source *namesake = roster_find_name(before, source_name(source));
        if (source != namesake)
            log_info("source %s %s %s", source_name(source),
                     namesake ? "starts again with" : "is added with", source_status(source).input);
    }
    const struct settings *settings = after->settings;
    if (*settings->held_keys)
        log_warning("it takes a restart to change %s", settings->held_keys);
    log_info("reloaded %s", settings->path ? settings->path : "without a configuration file");
}

static void reload(struct reloader *reloader)
{
    struct daemon *daemon = reloader->daemon;
    spectrad_error error;
    struct roster *before = roster_ref(daemon->roster);
    struct roster *after = prepare(daemon, &error);
    if (after && swap_in(reloader, after, &error)) {
        change_inputs(before, after);
        log_changes(before, after);
    } else {
        if (after)
            roster_stop(after, before);
        log_error("the reload failed, and nothing has changed: %s", error.message);
    }
    roster_unref(&after);
    roster_unref(&before);
}

static void *run(void *argument)
{
    struct reloader *reloader = argument;
    const struct daemon *daemon = reloader->daemon;
    eventfd_t requests;
    while (eventfd_read(daemon->reload_fd, &requests) == 0 && !reloader->is_stopping) {
        service_manager_reloading();
        reload(reloader);
        if (!reloader->is_stopping)
            service_manager_ready(daemon->listener.url);
    }
    return NULL;
}

/* ---- On the network thread ---- */

static void free_reloader(struct reloader *reloader)
{
    pthread_cond_destroy(&reloader->has_news);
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
    pthread_cond_init(&reloader->has_news, NULL);
    if (thread_start(&reloader->thread, "reload", run, reloader, error))
        return reloader;
    free_reloader(reloader);
    return NULL;
}

void reloader_tend(struct reloader *reloader)
{
    struct swap *swap = reloader->waiting;
    if (!swap)
        return;
    swap->has_succeeded = daemon_reconfigure(reloader->daemon, swap->roster, swap->error);
    pthread_mutex_lock(&reloader->lock);
    reloader->waiting = NULL;
    pthread_cond_signal(&reloader->has_news);
    pthread_mutex_unlock(&reloader->lock);
}

bool reloader_stop(struct reloader **handle, int64_t wait_ns)
{
    struct reloader *reloader = *handle;
    if (!reloader)
        return true;
    *handle = NULL;
    pthread_mutex_lock(&reloader->lock);
    reloader->is_stopping = true;
    pthread_cond_signal(&reloader->has_news);
    pthread_mutex_unlock(&reloader->lock);
    eventfd_write(reloader->daemon->reload_fd, 1);

    if (!thread_join_or_leave(reloader->thread, thread_deadline(wait_ns)))
        return false;
    free_reloader(reloader);
    return true;
}
