/* The real transform of one row, on FFTW. Plans are shared through the shelf, and any number of
 * threads may run one at once. */
#pragma once

#include "spectrad.h"

const char *fft_library_version(void);

/* Charges the budget for an FFTW plan, and sets what to refund. */
bool fft_charge_plan(spectrad_context *context, uint32_t size, size_t real_bytes,
                     uint64_t *charged_bytes, spectrad_error *error);

struct real_fft *real_fft_take(spectrad_context *context, uint32_t size, spectrad_error *error);
void real_fft_return(struct real_fft **fft);

/* Both arrays below have so many floats, and start on a cache line. */
size_t real_fft_row_floats(uint32_t size);

/* Both take the samples in `row`, overwrite both arrays, and return the one that holds the result:
 * size / 2 + 1 complex values, or their powers. */
float *real_fft_spectrum(const struct real_fft *fft, float *row, float *spare);
float *real_fft_power(const struct real_fft *fft, float *row, float *spare);
