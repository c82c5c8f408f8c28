#include "job/workspace.h"

#include "base/macros.h"

/* This many values take a tenth of a second on one core, and are enough to fill a GPU. */
enum { BATCH_VALUES = 1 << 24 };

void workspace_clear(struct workspace *workspace)
{
    spectrad_batch_destroy(&workspace->batch);
    while (workspace->plan_count)
        spectrad_plan_destroy(&workspace->plans[--workspace->plan_count]);
    while (workspace->buffer_count)
        spectrad_buffer_destroy(&workspace->buffers[--workspace->buffer_count]);
}

spectrad_plan *workspace_keep(struct workspace *workspace, spectrad_plan *plan)
{
    if (plan)
        workspace->plans[workspace->plan_count++] = plan;
    return plan;
}

spectrad_buffer *workspace_buffer(struct workspace *workspace, size_t bytes, spectrad_memory memory,
                                  spectrad_error *error)
{
    spectrad_buffer_params params = {.size = sizeof params, .bytes = bytes, .memory = memory};
    spectrad_buffer *buffer = spectrad_buffer_create(workspace->context, &params, error);
    if (buffer)
        workspace->buffers[workspace->buffer_count++] = buffer;
    return buffer;
}

struct batching batching_of(uint64_t items, uint64_t values_per_item)
{
    uint64_t most = MAX(BATCH_VALUES / values_per_item, 1);
    uint64_t even = divide_up(items, divide_up(items, most));
    /* A last batch that is short repeats items of the one before (see workspace_run). If that would
     * waste more than a sixteenth of the work, each item is a batch instead. */
    uint64_t repeated = round_up(items, even) - items;
    return (struct batching){items, repeated * 16 > items ? 1 : even};
}

size_t batching_total_bytes(struct batching batching, size_t batch_bytes)
{
    return batch_bytes / batching.items_per_batch * batching.items;
}

bool workspace_run(struct workspace *workspace, struct batching batching, spectrad_plan_work work,
                   spectrad_plan_work last, spectrad_error *error)
{
    if (!workspace->batch)
        workspace->batch = spectrad_batch_create(workspace->context, error);
    spectrad_batch *batch = workspace->batch;
    if (!batch)
        return false;
    const spectrad_plan_info *info = spectrad_plan_describe(work.plan);
    const spectrad_device_info *device = spectrad_context_device(workspace->context);
    bool is_on_processor = device->backend == SPECTRAD_BACKEND_CPU || device->software;
    uint64_t step = batching.items_per_batch;
    work.size = last.size = sizeof work;
    for (uint64_t done = 0; done < batching.items; done += step) {
        /* The last batch starts early enough to be full, so that one plan serves all batches. */
        uint64_t first = MIN(done, batching.items - step);
        work.input_offset = info->input_bytes / step * first;
        work.output_offset = info->output_bytes / step * first;
        bool adds_last = last.plan && first + step == batching.items;
        if (!job_yield(workspace->run, error))
            return false;
        if (is_on_processor)
            job_expect_long_step(workspace->run);
        if (!spectrad_batch_add_plan(batch, &work, error) ||
            (adds_last && !spectrad_batch_add_plan(batch, &last, error)) ||
            !spectrad_batch_submit(batch, error) ||
            !spectrad_batch_collect(batch, SPECTRAD_FOREVER, error))
            return false;
        workspace->work->compute_ns += spectrad_batch_compute_ns(batch);
    }
    return job_yield(workspace->run, error);
}
