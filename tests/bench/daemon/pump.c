#include "pump.h"

#include "base/clock.h"
#include "base/macros.h"
#include "subject.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

static bool write_all(int fd, const uint8_t *bytes, size_t length, spectrad_error *error)
{
    while (length > 0) {
        ssize_t written = write(fd, bytes, length);
        if (written > 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno != EAGAIN) {
            return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot write to the daemon");
        } else if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, PATIENCE_MS) == 0) {
            return fail(error, SPECTRAD_ERROR_TIMEOUT, "the daemon has stopped reading");
        }
    }
    return true;
}

bool pump_write(struct pump *pump, uint64_t samples, spectrad_error *error)
{
    const struct noise *noise = pump->noise;
    for (uint64_t end = pump->samples + samples; pump->samples < end;) {
        uint64_t place = pump->samples % NOISE_PERIOD;
        uint64_t count = MIN(end - pump->samples, NOISE_PERIOD - place);
        if (!write_all(pump->fd, (const uint8_t *)(noise->samples + place * noise->channels),
                       count * noise->channels * sizeof *noise->samples, error))
            return false;
        pump->samples += count;
    }
    return true;
}

int64_t pump_due_ns(const struct pump_run *run, uint64_t chunk_index)
{
    return run->start_ns + (int64_t)(chunk_index * run->chunk) * NS_PER_S / RATE_HZ;
}

void sleep_until(int64_t due_ns)
{
    const struct timespec due = timespec_of(due_ns);
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
}

static void *pump_chunks(void *argument)
{
    struct pump *pump = argument;
    for (uint64_t i = 0; monotonic_ns() < pump->run.end_ns; i++) {
        int64_t due_ns = pump->run.is_paced ? pump_due_ns(&pump->run, i) : monotonic_ns();
        sleep_until(due_ns);
        if (!pump_write(pump, pump->run.chunk, &pump->failure))
            break;
        int64_t lag_ns = monotonic_ns() - due_ns;
        pump->worst_lag_ns = MAX(pump->worst_lag_ns, lag_ns);
    }
    return NULL;
}

bool pump_start(struct pump *pump, struct pump_run run, spectrad_error *error)
{
    pump->run = run;
    pump->worst_lag_ns = 0;
    errno = pthread_create(&pump->thread, NULL, pump_chunks, pump);
    return errno == 0 || fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot start a thread");
}

bool pump_join(struct pump *pump, spectrad_error *error)
{
    pthread_join(pump->thread, NULL);
    return pump->failure.code == SPECTRAD_OK ||
           fail(error, pump->failure.code, "%s", pump->failure.message);
}
