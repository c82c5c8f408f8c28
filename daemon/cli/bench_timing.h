/* What the benchmark's rows share: buffers, random data and timing. */
#pragma once

#include "spectrad.h"

bool bench_is_on_gpu(const spectrad_context *context);

spectrad_buffer *bench_buffer(spectrad_context *context, size_t bytes, spectrad_memory memory,
                              spectrad_error *error);

/* The same floats from -1 to 1 every time. */
void bench_fill(float *values, size_t count);

/* The median of what `measure` gives, over more runs on a GPU than on a processor. */
typedef bool bench_measure(const void *row, double *seconds, spectrad_error *error);
bool bench_median(const spectrad_context *context, bench_measure *measure, const void *row,
                  double *seconds, spectrad_error *error);

/* The median time on the device's own clock of the work that `add` adds, with the device warm. */
typedef bool bench_add(const void *row, spectrad_batch *batch, spectrad_error *error);
bool bench_device_seconds(spectrad_context *context, bench_add *add, const void *row,
                          double *seconds, spectrad_error *error);

double bench_seconds_since(int64_t start_ns);
