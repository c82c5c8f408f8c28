/* What all rows of the benchmark share: the device, the choice of rows, test data and timing. */
#pragma once

#include "spectrad.h"

#include <regex.h>

struct bench {
    spectrad_context *context;
    uint64_t memory_bytes; /* that the rows may take */
    const regex_t *choice; /* of rows, by their names */
    unsigned chosen_rows;  /* so far */
    int64_t busy_ns;       /* when the device was last under a steady load */
};

typedef bool bench_measure(const void *row, double *seconds, spectrad_error *error);
typedef bool bench_add(const void *row, spectrad_batch *batch, spectrad_error *error);

bool bench_is_on_gpu(const struct bench *bench);

/* Whether to run the row of this name. */
bool bench_choose(struct bench *bench, const char *name);

spectrad_buffer *bench_buffer(const struct bench *bench, size_t bytes, spectrad_memory memory,
                              spectrad_error *error);

/* The same floats from -1 to 1 every time. Read as 16-bit samples, they are white noise too. */
void bench_fill(float *values, size_t count);

double bench_seconds_since(int64_t start_ns);

/* The median of what `measure` gives, over more runs on a GPU than on a processor. */
bool bench_median(const struct bench *bench, bench_measure *measure, const void *row,
                  double *seconds, spectrad_error *error);

/* The median time, on the device's own clock, of the work that `add` adds. A GPU that has been
 * idle is warmed up first, so time rows one straight after another. */
bool bench_device_seconds(struct bench *bench, bench_add *add, const void *row, double *seconds,
                          spectrad_error *error);
