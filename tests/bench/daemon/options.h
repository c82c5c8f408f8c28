/* The command line that the benchmarks share, and their exit status. */
#pragma once

#include "base/error.h"

#define MAX_PIPES 32

struct options {
    const char *backend;
    const char *setting; /* one more for the daemon, or NULL */

    /* A benchmark takes those that it gives a default other than 0. */
    unsigned seconds, clients, channels, pipes, bands, runs;

    bool takes_modes, most, scaling;
};

/* Sets `is_met` to whether the targets hold. False if it could not measure. */
typedef bool benchmark(const struct options *options, bool *is_met, spectrad_error *error);

/* 0 if the targets hold, 1 if not, and 2 if nothing could be measured. */
int benchmark_main(benchmark *run, struct options defaults, int argc, char **argv);

/* Prints a figure beside its target, and says whether it is within it. */
bool judge(const char *what, double value, double limit, const char *unit);

/* Sorts `values`, and returns the one that so large a share of them does not pass. */
double quantile(double *values, size_t count, double share);
