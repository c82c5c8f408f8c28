/* One task of a batch, spread over the threads. */
#pragma once

#include "engine/cpu/stft.h"

/* The threads that a task may use. Worker n has the scratch memory from n * `scratch_pitch`. */
struct crew {
    struct pool *pool;
    unsigned workers;
    unsigned char *scratch;
    size_t scratch_pitch;
};

/* Work is counted in points of a transform, each about a nanosecond. A thread takes tens of
 * microseconds to wake, so it is not called for less than this. */
#define WORK_PER_THREAD 131072.0

double stft_task_work(const struct stft_task *task);
void stft_task_run(const struct stft_task *task, const struct crew *crew);
