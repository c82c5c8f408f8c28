/* One thread that runs jobs in the order of their submission, as a GPU's queue does. */
#pragma once

#include "spectrad.h"

struct runner_job {
    void (*run)(struct runner_job *job);
    struct runner_job *next;
    bool pending;
};

struct runner *runner_create(spectrad_error *error);
void runner_destroy(struct runner **runner); /* with no job pending */

/* Any thread may call these. */
bool runner_is_idle(struct runner *runner);
void runner_submit(struct runner *runner, struct runner_job *job);
bool runner_wait(struct runner *runner, const struct runner_job *job, uint64_t timeout_ns);
