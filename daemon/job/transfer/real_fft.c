#include "job/transfer/real_fft.h"

#include "base/macros.h"
#include "job/fft_work.h"

struct transform {
    struct engine_work work;
    const struct job_run *run;
    spectrad_fft_params params;
    const void *input;
    void *output;
};

static bool compute(struct transform *transform, spectrad_context *context, spectrad_error *error)
{
    CLEANUP(workspace_clear)
    struct workspace workspace = {
        .work = &transform->work, .run = transform->run, .context = context};
    spectrad_plan *plan =
        workspace_keep(&workspace, spectrad_plan_fft(context, &transform->params, error));
    if (!plan)
        return false;
    const spectrad_plan_info *info = spectrad_plan_describe(plan);
    struct slot *slot =
        slots_take(transform->work.slots, context, 0, info->input_bytes, info->output_bytes, error);
    if (!slot)
        return false;
    memcpy(spectrad_buffer_data(slot->input), transform->input, info->input_bytes);
    spectrad_plan_work step = {.plan = plan, .input = slot->input, .output = slot->output};
    if (!workspace_run(&workspace, batching_of(1, 1), step, (spectrad_plan_work){0}, error))
        return false;
    memcpy(transform->output, spectrad_buffer_data(slot->output), info->output_bytes);
    return true;
}

static bool attempt(struct engine_work *work, spectrad_context *context, spectrad_error *error)
{
    bool is_done = compute(CONTAINER_OF(work, struct transform, work), context, error);
    if (!is_done)
        slots_clear(work->slots);
    return is_done;
}

static struct engine_work *make_trial(const struct engine_work *work, const struct job_run *run)
{
    return fft_work_make_trial(run, &CONTAINER_OF(work, struct transform, work)->params,
                               batching_of(1, 1));
}

static bool run_transform(const struct job_run *run, spectrad_fft_kind kind, uint32_t size,
                          const void *input, void *output, spectrad_error *error)
{
    struct transform transform = {
        .work = {.attempt = attempt, .uses_slots = true, .make_trial = make_trial, .units = 1},
        .run = run,
        .params = {.size = sizeof transform.params, .lengths = {size}, .kind = kind},
        .input = input,
        .output = output,
    };
    transform.work.shape = fft_work_shape(&transform.params);
    return job_compute(run, &transform.work, error);
}

bool job_rfft(const struct job_run *run, uint32_t size, const float *samples, float complex *bins,
              spectrad_error *error)
{
    return run_transform(run, SPECTRAD_FFT_REAL_FORWARD, size, samples, bins, error);
}

bool job_irfft(const struct job_run *run, uint32_t size, const float complex *bins, float *samples,
               spectrad_error *error)
{
    return run_transform(run, SPECTRAD_FFT_REAL_INVERSE, size, bins, samples, error);
}
