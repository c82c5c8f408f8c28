/* The process at the other end of capture.h. */
#include "audio/inputs/capture_devices.h"
#include "audio/inputs/capture_stream.h"
#include "base/thread.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct capture_process {
    const char *device;
    int samples_fd;
    bool has_list;
    int64_t hardware_stamp; /* of the list */
    bool is_list_stale;
    struct capture_stream *stream;
};

static void tell(const struct capture_message *message)
{
    send(HELPER_CONTROL_FD, message, sizeof *message, MSG_NOSIGNAL);
}

static void tell_news(enum capture_news news)
{
    tell(&(struct capture_message){.news = news});
}

/* A new list probes every device, and so waits for any that is frozen. The old one serves for as
 * long as it may still be right. */
static bool refresh_list(struct capture_process *process, spectrad_error *error)
{
    int64_t stamp = capture_devices_hardware_stamp();
    if (process->has_list && stamp == process->hardware_stamp && !process->is_list_stale &&
        capture_devices_find(process->device, NULL) != paNoDevice)
        return true;
    if (process->has_list)
        Pa_Terminate();
    process->hardware_stamp = stamp;
    process->is_list_stale = false;
    process->has_list = capture_devices_scan(error);
    return process->has_list;
}

static void list_devices(struct capture_process *process)
{
    struct capture_message message = {.news = CAPTURE_NO_DEVICES};
    if (!refresh_list(process, &message.error)) {
        tell(&message);
        return;
    }
    struct capture_device device;
    for (PaDeviceIndex index = 0; index < Pa_GetDeviceCount(); index++) {
        if (!capture_devices_describe(index, &device))
            continue;
        message = (struct capture_message){
            .news = CAPTURE_DEVICE,
            .format = {.rate_hz = device.rate_hz, .channels = device.channels},
            .is_default = device.is_default,
        };
        snprintf(message.name, sizeof message.name, "%s", device.name);
        snprintf(message.host_api, sizeof message.host_api, "%s", device.host_api);
        tell(&message);
    }
    tell_news(CAPTURE_LISTED);
}

static enum capture_news open_stream(struct capture_process *process, struct signal_format *format,
                                     spectrad_error *error)
{
    if (!refresh_list(process, error))
        return CAPTURE_NO_DEVICES;
    PaDeviceIndex index = capture_devices_find(process->device, error);
    if (index == paNoDevice)
        return error->code == SPECTRAD_ERROR_NOT_FOUND ? CAPTURE_NO_DEVICES : CAPTURE_FAILED;
    process->stream = capture_stream_open(index, format, error);
    /* ALSA opens a device by its name each time. JACK's connection is made with the list. */
    process->is_list_stale =
        !process->stream && Pa_GetHostApiInfo(Pa_GetDeviceInfo(index)->hostApi)->type != paALSA;
    return process->stream ? CAPTURE_OPENED : CAPTURE_FAILED;
}

static void answer(struct capture_process *process, struct capture_request request)
{
    if (request.verb == CAPTURE_LIST) {
        list_devices(process);
    } else if (request.verb == CAPTURE_OPEN) {
        struct capture_message message = {
            .format = {.rate_hz = request.rate_hz, .channels = request.channels}};
        capture_stream_close(&process->stream);
        message.news = open_stream(process, &message.format, &message.error);
        tell(&message);
    } else if (process->stream) {
        while (capture_stream_deliver(process->stream, process->samples_fd))
            tell_news(CAPTURE_OVERRAN);
        tell_news(CAPTURE_FINISHED);
        capture_stream_close(&process->stream); /* at once, or a replugged card gets a new number */
    }
}

/* The other thread may be stuck in PortAudio when the daemon is killed. */
static void *end_with_daemon(void *unused)
{
    while (poll(&(struct pollfd){.fd = HELPER_CONTROL_FD}, 1, -1) <= 0)
        continue;
    _exit(EXIT_SUCCESS);
    return unused;
}

/* ALSA, JACK and PortAudio print a page at every probe, some of it on standard output. */
static bool silence_libraries(void)
{
    int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return null_fd >= 0 && dup2(null_fd, STDOUT_FILENO) >= 0 && dup2(null_fd, STDERR_FILENO) >= 0;
}

static int serve(char **arguments)
{
    struct capture_process process = {
        .device = arguments[0],
        .samples_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0),
    };
    pthread_t watcher;
    if (!process.device || process.samples_fd < 0 || !silence_libraries() ||
        !thread_start(&watcher, "lifeline", end_with_daemon, NULL, NULL))
        return EXIT_FAILURE;
    struct capture_request request;
    while (recv(HELPER_CONTROL_FD, &request, sizeof request, 0) == sizeof request)
        answer(&process, request);
    return EXIT_SUCCESS;
}

const struct helper_role capture_role = {"spectrad-device", serve};
