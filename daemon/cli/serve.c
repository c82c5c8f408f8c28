/* `spectrad serve`. The daemon starts, runs and stops on the network thread. The main thread only
 * waits for signals, so it can end the process on time whatever a driver or compiler is doing. */
#include "archive/archive.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/macros.h"
#include "base/thread.h"
#include "cli/advice.h"
#include "cli/commands.h"
#include "cli/reload.h"
#include "cli/service_manager.h"
#include "compute/context.h"
#include "mqtt/publishers.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

/* The docs promise an exit within two seconds. The other second is for the kernel to free the
 * process. */
#define STOP_WAIT_MS 1000
#define FAST_PIPE_WAIT_MS 8000 /* more, to finish its sound; the units allow 10 s in all */
#define PLAN_WAIT_NS (500 * NS_PER_MS)
#define BROKER_WAIT_NS (300 * NS_PER_MS)
#define ARCHIVE_WAIT_NS (700 * NS_PER_MS)
#define JOB_WAIT_NS (300 * NS_PER_MS)
#define RELOAD_WAIT_NS (500 * NS_PER_MS)

#define UPLOAD_QUEUE_LENGTH 32
#define HISTORY_QUEUE_LENGTH 256 /* these hold no files, and viewers that zoom send many */

static bool open_archive(struct daemon *daemon, spectrad_error *error)
{
    daemon->archive = archive_create(daemon->settings, error);
    return daemon->archive != NULL;
}

static bool open_engine(struct daemon *daemon, spectrad_error *error)
{
    const struct compute_settings *settings = &daemon->settings->compute;
    daemon->budget = spectrad_budget_create(settings->memory_bytes, error);
    daemon->engine = daemon->budget ? compute_open(settings, daemon->budget, error) : NULL;
    if (!daemon->engine)
        return false;
    const spectrad_device_info *device = spectrad_context_device(daemon->engine);
    log_info("computing with %s on %s", spectrad_backend_name(device->backend), device->name);
    if (device->software)
        log_warning("this is software Vulkan, which is slow: enough for a few channels, but more "
                    "need a GPU and its Vulkan driver, or backend = cpu");
    else if (device->backend == SPECTRAD_BACKEND_CPU && settings->backend == SPECTRAD_BACKEND_AUTO)
        log_info("no hardware GPU could be opened; if there is one, try it with backend = vulkan");
    return true;
}

static bool open_sources(struct daemon *daemon, spectrad_error *error)
{
    daemon->audio = audio_system_create(error);
    if (!daemon->audio)
        return false;
    daemon->source_set = source_set_open(daemon->audio, daemon->settings, NULL, error);
    if (!daemon->source_set &&
        (error->code == SPECTRAD_ERROR_UNSUPPORTED || error->code == SPECTRAD_ERROR_LIMIT))
        error->code =
            SPECTRAD_ERROR_INVALID; /* an input of the wrong kind or size was configured */
    return daemon->source_set != NULL;
}

static bool start_hub(struct daemon *daemon, spectrad_error *error)
{
    const struct hub_params params = {
        .compute = &daemon->settings->compute,
        .engine = daemon->engine,
        .open_engine = compute_open,
        .budget = daemon->budget,
        .audio = daemon->audio,
        .waker = &daemon->waker,
    };
    daemon->engine = NULL;
    daemon->hub = hub_create(&params, daemon->source_set, error);
    return daemon->hub != NULL;
}

/* Engines for the device that the streams have. */
static struct job_engines make_engines(const struct daemon *daemon)
{
    struct compute_status compute = hub_status(daemon->hub).compute;
    struct job_engines engines = {
        .open = compute_open, .settings = &daemon->settings->compute, .budget = daemon->budget};
    recovery_expect(&engines.recovery, compute.backend, compute.device);
    return engines;
}

/* The sources run only once the monitor follows them, or a fast pipe would get ahead of it. */
static void start_monitor(struct daemon *daemon)
{
    const struct job_engines engines = make_engines(daemon);
    const struct monitor_params params = {
        .hub = daemon->hub,
        .archive = daemon->archive,
        .engines = &engines,
        .waker = &daemon->waker,
        .needs_stop_time = &daemon->needs_stop_time,
    };
    daemon->monitor = monitor_create(&params, daemon->source_set);
    source_set_run(daemon->source_set, NULL);
}

static bool start_workers(struct daemon *daemon, spectrad_error *error)
{
    const char *folder = spool_choose_folder();
    spool_store_init(&daemon->uploads, "uploads", folder);
    spool_store_init(&daemon->answers, "answers", folder);
    daemon_limit_spools(daemon);
    daemon->disk_writer = daemon->uploads.disk_writer = daemon->answers.disk_writer =
        disk_writer_create(error);
    if (!daemon->disk_writer)
        return false;

    static const struct worker_params lanes[LANE_COUNT] = {
        [LANE_UPLOADS] = {.name = "uploads", .queue_length = UPLOAD_QUEUE_LENGTH},
        [LANE_HISTORY] = {.name = "history", .queue_length = HISTORY_QUEUE_LENGTH},
        [LANE_SUMMARIES] = {.name = "summaries", .queue_length = MOST_PUBLISHERS, .is_live = true},
    };
    for (size_t lane = 0; lane < LANE_COUNT; lane++) {
        struct worker_params params = {
            .name = lanes[lane].name,
            .queue_length = lanes[lane].queue_length,
            .is_live = lanes[lane].is_live,
            .waker = &daemon->waker,
            .engines = make_engines(daemon),
        };
        daemon->workers[lane] = worker_create(&params, error);
        if (!daemon->workers[lane])
            return false;
    }
    return true;
}

static int64_t poll_daemon(void *user)
{
    struct daemon *daemon = user;
    int64_t wait_ns = reloader_poll(daemon->reloader);
    wait_ns = shorter_wait(wait_ns, archive_poll(daemon->archive));
    return shorter_wait(wait_ns, watchdog_poll(&daemon->watchdog, hub_is_alive(daemon->hub)));
}

static void wake_server(void *server)
{
    server_wake(server);
}

static bool start_server(struct daemon *daemon, spectrad_error *error)
{
    daemon->publishers = publishers_create(&(struct publishers_params){
        .hub = daemon->hub,
        .events = monitor_events(daemon->monitor),
        .rules = monitor_rules(daemon->monitor),
        .worker = daemon->workers[LANE_SUMMARIES],
        .answers = &daemon->answers,
        .waker = &daemon->waker,
    });
    const struct service service = {
        .settings = daemon->settings,
        .hub = daemon->hub,
        .archive = daemon->archive,
        .monitor = daemon->monitor,
        .sources = daemon->source_set->sources,
        .workers = daemon->workers,
        .publishers = daemon->publishers,
        .uploads = &daemon->uploads,
        .answers = &daemon->answers,
        .job_failures = &daemon->job_failures,
        .responses = &daemon->responses,
        .budget = daemon->budget,
    };
    const struct server_params params = {
        .service = service,
        .listener = &daemon->listener,
        .stop_fd = daemon->stop_fd,
        .poll = poll_daemon,
        .user = daemon,
    };
    daemon->server = server_create(&params, error);
    if (!daemon->server)
        return false;
    waker_set(&daemon->waker, wake_server, daemon->server);
    log_info("listening on %s", daemon->listener.url);
    service_manager_ready(daemon->listener.url);
    daemon->watchdog = watchdog_from_environment();
    daemon->reloader = reloader_start(daemon, error);
    return daemon->reloader != NULL;
}

/* The port is opened first, as the likeliest failure and the quickest to find. The sources start
 * after it, the archive and the engine, so that a second daemon takes no samples from the first,
 * and a file does not start playing before it can be analysed. */
static bool start(struct daemon *daemon, spectrad_error *error)
{
    if (!publishers_check(daemon->settings, error) ||
        !server_listen(&daemon->listener, &daemon->settings->server, error) ||
        !open_archive(daemon, error) || !open_engine(daemon, error) ||
        !open_sources(daemon, error) || !start_hub(daemon, error))
        return false;
    advise_on_rules(daemon->settings);
    start_monitor(daemon);
    return start_workers(daemon, error) && start_server(daemon, error);
}

/* Stops and frees the parts. False if a thread is still busy (compiling a plan, running a job,
 * reloading, waiting for the archive's disk or talking to a broker), so that what it uses could not
 * be freed. */
static bool stop_parts(struct daemon *daemon)
{
    bool has_reloader_ended = reloader_stop(&daemon->reloader, RELOAD_WAIT_NS);
    waker_set(&daemon->waker, NULL, NULL);
    server_destroy(&daemon->server);
    if (!has_reloader_ended)
        return false;
    listener_close(&daemon->listener);
    bool have_publishers_ended = publishers_destroy(&daemon->publishers, BROKER_WAIT_NS);
    if (daemon->source_set) /* first, so that the archive gets their last samples */
        source_set_stop(daemon->source_set, NULL);
    monitor_destroy(&daemon->monitor);
    bool has_archive_finished = archive_finish(daemon->archive, ARCHIVE_WAIT_NS);
    if (daemon->hub && !hub_destroy(&daemon->hub, PLAN_WAIT_NS))
        return false;
    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        if (!worker_destroy(&daemon->workers[lane], JOB_WAIT_NS))
            return false;
    disk_writer_destroy(&daemon->disk_writer);
    if (!has_archive_finished || !archive_destroy(&daemon->archive, 0))
        return false;
    source_set_unref(&daemon->source_set);
    audio_system_unref(&daemon->audio);
    spectrad_context_destroy(&daemon->engine);
    spectrad_budget_destroy(&daemon->budget);
    return have_publishers_ended;
}

static void *run_network_thread(void *argument)
{
    struct daemon *daemon = argument;
    spectrad_error error = {0};
    if (!start(daemon, &error) || !server_run(daemon->server, &error)) {
        log_error("%s", error.message);
        daemon->status = error.code == SPECTRAD_ERROR_INVALID ? EXIT_USAGE : EXIT_RUNTIME;
    }
    daemon->has_stopped_cleanly = stop_parts(daemon);
    eventfd_write(daemon->finished_fd, 1);
    return NULL;
}

static sigset_t handled_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    return signals;
}

void serve_hold_signals(void)
{
    sigset_t signals = handled_signals();
    pthread_sigmask(SIG_BLOCK, &signals, NULL); /* and so in every thread that starts later */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* an upload past `ulimit -f` must fail alone */
}

/* Returns true if a signal says to stop, and false if the daemon has finished by itself. */
static bool wait_for_stop_signal(const struct daemon *daemon)
{
    for (;;) {
        struct pollfd events[] = {{daemon->signal_fd, POLLIN, 0}, {daemon->finished_fd, POLLIN, 0}};
        poll(events, COUNT_OF(events), -1);
        if (events[1].revents)
            return false;
        struct signalfd_siginfo received;
        if (read(daemon->signal_fd, &received, sizeof received) != sizeof received)
            continue;
        if (received.ssi_signo != SIGHUP)
            return true;
        eventfd_write(daemon->reload_fd, 1);
    }
}

static bool stop_in_time(const struct daemon *daemon)
{
    service_manager_stopping();
    eventfd_write(daemon->stop_fd, 1);
    struct pollfd finished = {daemon->finished_fd, POLLIN, 0};
    return poll(&finished, 1, STOP_WAIT_MS) > 0 ||
           (daemon->needs_stop_time && poll(&finished, 1, FAST_PIPE_WAIT_MS) > 0);
}

/* Waits for the daemon to stop. If a thread is still inside a driver or the shader compiler,
 * returning from `main` would run their destructors while it uses them, so in that case the process
 * ends here. It uses quick_exit, since after _exit ThreadSanitizer would report the remaining
 * threads as leaks. */
static enum exit_status supervise(struct daemon *daemon, pthread_t network_thread)
{
    if (wait_for_stop_signal(daemon) && !stop_in_time(daemon))
        quick_exit(EXIT_OK);
    pthread_join(network_thread, NULL);
    if (!daemon->has_stopped_cleanly)
        quick_exit((int)daemon->status);
    return daemon->status;
}

static bool launch(struct daemon *daemon, pthread_t *network_thread, spectrad_error *error)
{
    sigset_t signals = handled_signals();
    daemon->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    daemon->stop_fd = eventfd(0, EFD_CLOEXEC);
    daemon->reload_fd = eventfd(0, EFD_CLOEXEC);
    daemon->finished_fd = eventfd(0, EFD_CLOEXEC);
    if (daemon->signal_fd < 0 || daemon->stop_fd < 0 || daemon->reload_fd < 0 ||
        daemon->finished_fd < 0)
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot prepare to wait for signals");
    return log_start_thread(error) &&
           thread_start(network_thread, "network", run_network_thread, daemon, error);
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

enum exit_status command_serve(const struct invocation *invocation)
{
    serve_hold_signals();
    struct daemon daemon = {
        .origin = &invocation->origin,
        .settings = invocation->settings,
        .waker = WAKER_INITIALIZER,
    };
    enum exit_status status = EXIT_RUNTIME;
    pthread_t network_thread = 0;
    spectrad_error error;
    if (launch(&daemon, &network_thread, &error))
        status = supervise(&daemon, network_thread);
    else
        log_error("%s", error.message);
    close_if_open(daemon.signal_fd);
    close_if_open(daemon.stop_fd);
    close_if_open(daemon.reload_fd);
    close_if_open(daemon.finished_fd);
    return status;
}
