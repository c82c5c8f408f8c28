#include "job/fft_work.h"

#include "base/digest.h"
#include "base/macros.h"

#include <glib.h>

bool fft_work_prepare(struct workspace *workspace, const spectrad_fft_params *params,
                      struct batching batching, spectrad_plan_work *work, spectrad_error *error)
{
    *work = (spectrad_plan_work){
        .plan = workspace_keep(workspace, spectrad_plan_fft(workspace->context, params, error)),
    };
    if (!work->plan)
        return false;
    const spectrad_plan_info *info = spectrad_plan_describe(work->plan);
    work->input = workspace_buffer(workspace, batching_total_bytes(batching, info->input_bytes),
                                   SPECTRAD_MEMORY_HOST, error);
    if (work->input)
        work->output =
            workspace_buffer(workspace, batching_total_bytes(batching, info->output_bytes),
                             SPECTRAD_MEMORY_HOST, error);
    return work->output != NULL;
}

uint64_t fft_work_shape(const spectrad_fft_params *params)
{
    const uint64_t words[] = {params->batch,      params->lengths[0], params->lengths[1],
                              params->lengths[2], params->kind,       params->norm,
                              params->precision};
    return digest_of_words(words, COUNT_OF(words));
}

struct fft_trial {
    struct engine_work work;
    const struct job_run *run;
    spectrad_fft_params params;
    struct batching batching;
};

static bool attempt_trial(struct engine_work *work, spectrad_context *context,
                          spectrad_error *error)
{
    const struct fft_trial *trial = CONTAINER_OF(work, struct fft_trial, work);
    CLEANUP(workspace_clear)
    struct workspace workspace = {.work = work, .run = trial->run, .context = context};
    spectrad_plan_work step;
    return fft_work_prepare(&workspace, &trial->params, trial->batching, &step, error) &&
           workspace_run(&workspace, trial->batching, step, (spectrad_plan_work){0}, error);
}

static void destroy_trial(struct engine_work *work)
{
    g_free(CONTAINER_OF(work, struct fft_trial, work));
}

struct engine_work *fft_work_make_trial(const struct job_run *run,
                                        const spectrad_fft_params *params, struct batching batching)
{
    struct fft_trial *trial = g_new(struct fft_trial, 1);
    *trial = (struct fft_trial){
        .work = {.attempt = attempt_trial, .destroy = destroy_trial, .units = batching.items},
        .run = run,
        .params = *params,
        .batching = batching,
    };
    return &trial->work;
}
