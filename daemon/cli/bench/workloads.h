/* The analyses that the benchmark times, resolved as the daemon resolves a client's options. */
#pragma once

#include "analysis/spec.h"

enum { WORKLOAD_COUNT = 26 };

struct workload {
    char name[64]; /* such as stft/2048/s16/4096ch/log128 */
    struct analysis_spec spec;
    uint32_t windows;  /* of each channel, in whole groups */
    bool is_plain;     /* mono floats, a hop of a quarter, and every bin of every frame */
    bool is_from_host; /* whether it is also timed from host to host */
};

/* Makes a workload of about `usual` windowed samples. It has more if one frame needs them, and
 * fewer channels if that would pass `most`. Clear its spec afterwards. */
bool workload_make(struct workload *workload, size_t index, uint32_t usual, uint32_t most,
                   spectrad_error *error);

/* The frames that come out, after merging. */
static inline uint32_t workload_frames(const struct workload *workload)
{
    return (uint32_t)(workload->windows / workload->spec.stft.group_frames);
}

size_t workload_input_bytes(const struct workload *workload);
size_t workload_output_bytes(const struct workload *workload);
