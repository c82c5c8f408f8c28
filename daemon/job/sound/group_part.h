/* Joins the parts of a group of merged frames that a move to the GPU has cut in two. */
#pragma once

#include "spectrad.h"

/* Some frames of a group, merged as the engine does it. */
struct group_part {
    float *values;
    uint64_t frames;
};

/* Makes `rest.values` what the engine would have given for the frames of both parts. */
void group_parts_merge(const spectrad_stft_params *params, struct group_part first,
                       struct group_part rest, size_t count);
