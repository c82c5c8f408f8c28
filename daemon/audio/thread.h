/* Threads that may get stuck in a driver or a file system, and must not hold up the daemon's end.
 */
#pragma once

#include "spectrad.h"

#include <pthread.h>

/* The thread takes no signals. `name` has at most 15 characters. */
bool audio_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                        spectrad_error *error);

/* Waits a moment for the thread's end. If that does not come, detaches it and returns false. */
bool audio_thread_join_or_leave(pthread_t thread);

/* A deadline for pthread's timed waits. */
struct timespec audio_thread_deadline(int64_t wait_ns);
