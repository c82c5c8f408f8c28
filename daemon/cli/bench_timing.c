#include "cli/bench_timing.h"

#include "base/clock.h"

#include <stdlib.h>

enum { GPU_REPEATS = 9, PROCESSOR_REPEATS = 3, GPU_RUNS_PER_BATCH = 10 };

/* Under Vulkan a GPU reaches its full clock only under a steady load. */
static const double warm_up_seconds = 0.3;

bool bench_is_on_gpu(const spectrad_context *context)
{
    const spectrad_device_info *device = spectrad_context_device(context);
    return device->backend == SPECTRAD_BACKEND_VULKAN && !device->software;
}

spectrad_buffer *bench_buffer(spectrad_context *context, size_t bytes, spectrad_memory memory,
                              spectrad_error *error)
{
    spectrad_buffer_params params = {.size = sizeof params, .bytes = bytes, .memory = memory};
    return spectrad_buffer_create(context, &params, error);
}

void bench_fill(float *values, size_t count)
{
    unsigned short seed[3] = {1, 2, 3};
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(2 * erand48(seed) - 1);
}

double bench_seconds_since(int64_t start_ns)
{
    return (double)(monotonic_ns() - start_ns) / NS_PER_S;
}

static int compare_seconds(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

bool bench_median(const spectrad_context *context, bench_measure *measure, const void *row,
                  double *seconds, spectrad_error *error)
{
    double times[GPU_REPEATS];
    size_t count = bench_is_on_gpu(context) ? GPU_REPEATS : PROCESSOR_REPEATS;
    for (size_t i = 0; i < count; i++) {
        if (!measure(row, &times[i], error))
            return false;
    }
    qsort(times, count, sizeof times[0], compare_seconds);
    *seconds = times[count / 2];
    return true;
}

struct burst {
    spectrad_batch *batch;
    bench_add *add;
    const void *row;
    unsigned runs;
};

static bool time_burst(const void *argument, double *seconds, spectrad_error *error)
{
    const struct burst *burst = argument;
    for (unsigned i = 0; i < burst->runs; i++) {
        if (!burst->add(burst->row, burst->batch, error))
            return false;
    }
    int64_t start_ns = monotonic_ns();
    if (!spectrad_batch_submit(burst->batch, error) ||
        !spectrad_batch_collect(burst->batch, SPECTRAD_FOREVER, error))
        return false;
    uint64_t compute_ns = spectrad_batch_compute_ns(burst->batch);
    *seconds =
        (compute_ns ? (double)compute_ns / NS_PER_S : bench_seconds_since(start_ns)) / burst->runs;
    return true;
}

bool bench_device_seconds(spectrad_context *context, bench_add *add, const void *row,
                          double *seconds, spectrad_error *error)
{
    bool on_gpu = bench_is_on_gpu(context);
    struct burst burst = {spectrad_batch_create(context, error), add, row,
                          on_gpu ? GPU_RUNS_PER_BATCH : 1};
    bool ok = burst.batch;
    int64_t start_ns = monotonic_ns();
    while (ok && on_gpu && bench_seconds_since(start_ns) < warm_up_seconds)
        ok = time_burst(&burst, seconds, error);
    ok = ok && bench_median(context, time_burst, &burst, seconds, error);
    spectrad_batch_destroy(&burst.batch);
    return ok;
}
