/* Plain Fourier transforms as a job's work: their plan and buffers, and their trial on a GPU. */
#pragma once

#include "job/workspace.h"

/* Fills `work` with a plan for one batch, and with buffers for all of them. */
bool fft_work_prepare(struct workspace *workspace, const spectrad_fft_params *params,
                      struct batching batching, spectrad_plan_work *work, spectrad_error *error);

/* For struct engine_work, whose units are then the batching's items. */
uint64_t fft_work_shape(const spectrad_fft_params *params);
struct engine_work *fft_work_make_trial(const struct job_run *run,
                                        const spectrad_fft_params *params,
                                        struct batching batching);
