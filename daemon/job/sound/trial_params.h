/* What the trial of an analysis on a GPU (job/engines.h) needs of its parameters. */
#pragma once

#include "spectrad.h"

/* For struct engine_work: it ignores what changes neither the plans nor, by much, their speed. */
uint64_t stft_params_shape(const spectrad_stft_params *params);

/* Parameters of the same shape that own their tables. `channels` is how many are selected. */
spectrad_stft_params stft_params_copy(const spectrad_stft_params *params, uint32_t channels);
void stft_params_clear_copy(spectrad_stft_params *copy);
