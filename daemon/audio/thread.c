#include "audio/thread.h"

#include "base/clock.h"
#include "base/error.h"

#include <errno.h>
#include <signal.h>

#define JOIN_WAIT_NS (300 * NS_PER_MS)

bool audio_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                        spectrad_error *error)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int result = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result != 0) {
        errno = result;
        return fail_errno(error, SPECTRAD_ERROR_SYSTEM, "cannot start a thread");
    }
    pthread_setname_np(*thread, name);
    return true;
}

bool audio_thread_join_or_leave(pthread_t thread)
{
    struct timespec deadline = audio_thread_deadline(JOIN_WAIT_NS);
    if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
        return true;
    pthread_detach(thread);
    return false;
}

struct timespec audio_thread_deadline(int64_t wait_ns)
{
    int64_t deadline_ns = unix_ns() + wait_ns;
    return (struct timespec){deadline_ns / NS_PER_S, deadline_ns % NS_PER_S};
}
