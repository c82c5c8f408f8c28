/* Owns the plans and buffers of one attempt at an image or array job, so that one call frees them,
 * and runs those plans in batches. */
#pragma once

#include "job/engines.h"

enum { WORKSPACE_MAX_PLANS = 2, WORKSPACE_MAX_BUFFERS = 4 };

/* Fill the first three members and zero the rest. */
struct workspace {
    struct engine_work *work;
    const struct job_run *run;
    spectrad_context *context;

    spectrad_batch *batch;
    spectrad_plan *plans[WORKSPACE_MAX_PLANS];
    spectrad_buffer *buffers[WORKSPACE_MAX_BUFFERS];
    size_t plan_count, buffer_count;
};

void workspace_clear(struct workspace *workspace);

/* Takes ownership of a plan, which may be NULL, and returns it. */
spectrad_plan *workspace_keep(struct workspace *workspace, spectrad_plan *plan);

spectrad_buffer *workspace_buffer(struct workspace *workspace, size_t bytes, spectrad_memory memory,
                                  spectrad_error *error);

/* About what a transform's tables and scratch take for each point of its longest axis, if that
 * length is prime. It matters only for data that is one long line. */
enum { WORKSPACE_BYTES_PER_LINE_POINT = 128 };

/* How independent items, such as a picture's planes, are cut into batches. A job can pause or stop
 * only between batches. */
struct batching {
    uint64_t items, items_per_batch;
};
struct batching batching_of(uint64_t items, uint64_t values_per_item);

/* The bytes of all items, from those of one batch. */
size_t batching_total_bytes(struct batching batching, size_t batch_bytes);

/* Runs `work`, whose plan is for one batch, over all items, and then `last` if it has a plan. */
bool workspace_run(struct workspace *workspace, struct batching batching, spectrad_plan_work work,
                   spectrad_plan_work last, spectrad_error *error);
