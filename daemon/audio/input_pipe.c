/* pipe:PATH and pipe:-. The kernel copies the samples straight into the ring. */
#include "audio/input.h"
#include "base/error.h"
#include "base/log.h"
#include "base/macros.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIPE_BUFFER_BYTES ((int)MIB) /* the most that Linux grants by default */

struct pipe_input {
    int fd; /* -1 while the FIFO is not there */
    bool is_stdin;
    size_t partial_bytes; /* of a sample that lies unpublished in the ring */
    struct log_throttle partial_throttle;
};

/* Fewer, larger reads. A refusal costs only speed. */
static void enlarge_buffer(int fd)
{
    if (fcntl(fd, F_GETPIPE_SZ) < PIPE_BUFFER_BYTES)
        fcntl(fd, F_SETPIPE_SZ, PIPE_BUFFER_BYTES);
}

static int open_fifo(const char *path, spectrad_error *error)
{
    struct stat file;
    if (stat(path, &file) == 0 && !S_ISFIFO(file.st_mode)) {
        fail(error, SPECTRAD_ERROR_INVALID,
             "%s is not a FIFO; make one with mkfifo, or give raw samples to pipe:- on standard "
             "input, or an audio file to file:",
             path);
        return -1;
    }
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
    if (fd >= 0)
        enlarge_buffer(fd);
    else if (errno == ENOENT)
        fail(error, SPECTRAD_ERROR_NOT_FOUND, "there is no FIFO %s yet; make it with mkfifo", path);
    else
        fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot open %s", path);
    return fd;
}

static bool take_stdin(struct pipe_input *input, spectrad_error *error)
{
    if (isatty(STDIN_FILENO))
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "pipe:- reads standard input, which is a terminal; pipe raw samples into it");
    input->is_stdin = true;
    input->fd = STDIN_FILENO;
    enlarge_buffer(input->fd);
    return true;
}

static bool pipe_open(struct source *source, void *state, spectrad_error *error)
{
    struct pipe_input *input = state;
    const struct source_settings *settings = &source->settings;
    input->fd = -1;
    if (settings->rate_hz == 0 || settings->channels == 0)
        return fail(error, SPECTRAD_ERROR_INVALID,
                    "%s carries raw samples, so it needs rate and channels", settings->input.text);
    struct signal_format format = {settings->rate_hz, (uint32_t)settings->channels,
                                   settings->sample_format};
    if (!source_set_format(source, format, error))
        return false;
    if (strcmp(settings->input.argument, "-") == 0)
        return take_stdin(input, error);

    spectrad_error cause;
    input->fd = open_fifo(settings->input.argument, &cause);
    if (input->fd >= 0)
        return true;
    if (cause.code != SPECTRAD_ERROR_NOT_FOUND)
        return fail(error, cause.code, "%s", cause.message);
    source_complain(source, &cause);
    return true;
}

static void accept_bytes(struct source *source, struct pipe_input *input, struct ring_span room,
                         size_t byte_count)
{
    size_t filled_bytes = input->partial_bytes + byte_count;
    input->partial_bytes = filled_bytes % source->sample_bytes;
    room.count = filled_bytes / source->sample_bytes;
    if (ring_end(source->ring) == 0)
        source_start_time(source);
    source_set_state(source, SOURCE_RUNNING);
    source_publish(source, room);
}

/* Reads until the writer leaves. The descriptor is ready on entry. */
static void read_from_writer(struct source *source, struct pipe_input *input)
{
    for (struct ring_span room; (room = source_claim_unheld(source)).count > 0;) {
        ssize_t got = read(input->fd, room.bytes + input->partial_bytes,
                           room.count * source->sample_bytes - input->partial_bytes);
        if (got > 0) {
            accept_bytes(source, input, room, (size_t)got);
        } else if (got == 0) {
            return;
        } else if (errno != EAGAIN && errno != EINTR) {
            spectrad_error cause;
            fail_errno(&cause, SPECTRAD_ERROR_SYSTEM, "cannot read %s",
                       source->settings.input.text);
            source_complain(source, &cause);
            return;
        }
        /* Standard input's flags are shared with other programs, so it stays blocking. */
        bool must_wait = got < 0 || input->is_stdin;
        while (must_wait && !source->stopping)
            must_wait = !source_wait(source, input->fd, -1);
    }
}

/* The next writer begins with a whole sample; a remnant would shift all its bytes. */
static void drop_partial_sample(struct source *source, struct pipe_input *input)
{
    if (input->partial_bytes > 0 && !source->stopping)
        log_throttled(&input->partial_throttle, LOG_LEVEL_WARNING,
                      "source %s: the writer left after %zu of a sample's %zu bytes; check "
                      "channels and sample_format",
                      source_name(source), input->partial_bytes, source->sample_bytes);
    input->partial_bytes = 0;
}

/* The new descriptor comes before the old one goes: with no reader, even for a moment, the next
 * writer would lose what it wrote. */
static void reopen_fifo(struct source *source, struct pipe_input *input)
{
    spectrad_error cause;
    int fd = open_fifo(source->settings.input.argument, &cause);
    if (fd < 0)
        source_complain(source, &cause);
    if (input->fd >= 0)
        close(input->fd);
    input->fd = fd;
}

static bool path_names_fifo(const char *path, int fd)
{
    struct stat named, opened;
    return fd >= 0 && stat(path, &named) == 0 && fstat(fd, &opened) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

static void serve_fifo(struct source *source, struct pipe_input *input)
{
    while (!source->stopping) {
        if (!source_wait(source, input->fd, INPUT_RETRY_NS)) {
            if (!path_names_fifo(source->settings.input.argument, input->fd))
                reopen_fifo(source, input);
            continue;
        }
        uint64_t before = ring_end(source->ring);
        read_from_writer(source, input);
        drop_partial_sample(source, input);
        reopen_fifo(source, input);
        source_set_state(source, SOURCE_WAITING);
        /* A shell's /dev/fd/N reports its end again after every opening. */
        if (ring_end(source->ring) == before)
            source_wait(source, -1, INPUT_RETRY_NS / 5);
    }
}

static void pipe_run(struct source *source, void *state)
{
    struct pipe_input *input = state;
    if (!input->is_stdin) {
        serve_fifo(source, input);
        return;
    }
    while (!source->stopping && !source_wait(source, input->fd, -1))
        continue;
    read_from_writer(source, input);
    drop_partial_sample(source, input);
}

static void pipe_close(struct source *source, void *state)
{
    (void)source;
    struct pipe_input *input = state;
    if (!input->is_stdin && input->fd >= 0)
        close(input->fd);
}

const struct input_driver pipe_driver = {
    .state_bytes = sizeof(struct pipe_input),
    .can_be_held = true,
    .open = pipe_open,
    .run = pipe_run,
    .close = pipe_close,
};
