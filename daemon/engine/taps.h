/* Taps: the weights of a resampling or of a block DCT along one axis. Each output is a weighted sum
 * of a run of neighbouring inputs. The weights are computed in double precision. */
#pragma once

#include "spectrad.h"

/* The inputs of one output. From one output to the next, neither end of the run moves back. */
struct tap_run {
    uint32_t first, count;
};

struct taps {
    uint32_t inputs, outputs;
    uint32_t longest_run;
    struct tap_run *runs;
    float *weights; /* [output][longest_run], and zero after a run's end */
};

/* The rows that a resampling's strip is made from. The taps `down` count from the first of them. */
struct tap_run resampling_input_rows(const spectrad_resample_params *params);

/* Clear them afterwards, whether these succeed or not. */
bool taps_for_resampling(struct taps *across, struct taps *down,
                         const spectrad_resample_params *params, spectrad_error *error);
bool taps_for_block_dct(struct taps *taps, uint32_t inputs, uint32_t block, bool inverse,
                        spectrad_error *error);
void taps_clear(struct taps *taps);
