/* What frames.c needs in order to try an analysis on a GPU, and to carry it on there. */
#pragma once

#include "spectrad.h"

/* For struct engine_work: it ignores what changes neither the plans nor, by much, their speed. */
uint64_t stft_params_shape(const spectrad_stft_params *params);

/* Parameters of the same shape that own their tables. `channels` is how many are selected. */
spectrad_stft_params stft_params_copy(const spectrad_stft_params *params, uint32_t channels);
void stft_params_clear_copy(spectrad_stft_params *copy);

/* Some frames of a group, merged as the engine does it. */
struct group_part {
    float *values;
    uint64_t frames;
};

/* Makes `rest.values` what the engine would have given for the frames of both parts. */
void group_parts_merge(const spectrad_stft_params *params, struct group_part first,
                       struct group_part rest, size_t count);
